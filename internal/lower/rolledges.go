package lower

import "halgo/internal/ir"

const (
	// largeKernel is the operations, once unrolled, above which NVRTC takes about a second for a kernel.
	largeKernel = 12_000
	// leastBranchedTurn is the fewest operations that a GPU branches round. It predicates fewer.
	leastBranchedTurn = 48
)

// rollEdges saves compile time in large GPU kernels, half of which are edges. A loop whose turns each lie under a guard
// of their own gains nothing by unrolling, since no load or value passes from one branch to the next.
func (l *lowering) rollEdges(s ir.Stmt) ir.Stmt {
	launch, ok := s.(*ir.Launch)
	if !ok {
		return ir.MapChildren(s, nil, l.rollEdges)
	}
	var findEdges func(ir.Stmt) ir.Stmt
	findEdges = func(s ir.Stmt) ir.Stmt {
		if choice, ok := s.(*ir.If); ok && choice.Then != nil && choice.Else != nil {
			return &ir.If{Cond: choice.Cond, Then: choice.Then, Else: l.rollGuarded(choice.Else, map[*ir.Buffer]bool{})}
		}
		return ir.MapChildren(s, nil, findEdges)
	}
	if unrolledSize(launch.Kernel.Body) > largeKernel {
		launch.Kernel.Body = findEdges(launch.Kernel.Body)
	}
	return s
}

// rollGuarded works on an edge, and notes the arrays that are its own.
func (l *lowering) rollGuarded(s ir.Stmt, own map[*ir.Buffer]bool) ir.Stmt {
	if a, ok := s.(*ir.Allocate); ok {
		own[a.Buffer] = true
	}
	s = ir.MapChildren(s, nil, func(inner ir.Stmt) ir.Stmt { return l.rollGuarded(inner, own) })
	if loop, ok := s.(*ir.For); ok && (isUnrolled(loop.Kind) || loop.Kind == ir.Serial) && guardsEachTurn(loop) &&
		unrolledSize(loop.Body) >= leastBranchedTurn && !usesOuterArray(loop, own) && !l.indexesRegisters(loop) {
		loop.Kind, loop.StaysRolled = ir.Serial, true
	}
	return s
}

func guardsEachTurn(loop *ir.For) bool {
	guard, ok := loop.Body.(*ir.If)
	return ok && guard.Else == nil && guard.Cond.Uses(loop.Var)
}

// usesOuterArray finds an array that the interior shares, and which a rolled loop would move out of its registers.
func usesOuterArray(loop *ir.For, own map[*ir.Buffer]bool) (found bool) {
	accessesIn(loop.Body, func(buffer *ir.Buffer, _ []*ir.Expr) {
		found = found || buffer.Memory == ir.Stack && !own[buffer]
	})
	return found
}
