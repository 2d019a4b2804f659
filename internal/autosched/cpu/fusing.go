package cpu

import (
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// Short rows that follow each other with no gap are fused into one axis, so that vectors run on from one to the next.
// Lowering then takes the divisions out of the addresses, but only out of those of arguments.

// fused is the nest of a stage with its innermost axes as one, if they are short and every access allows it.
func (c *target) fused(s *model.Stage, n *nest) *nest {
	const (
		longRow    = 256
		mostPoints = 1 << 30 // that a fused loop may count
	)
	if c.isStrided || len(s.Predicates) > 0 || len(n.axes) < 2 || n.axes[0].isRacy && n.isOrdered {
		return n
	}
	if n.commutes && !n.axes[0].isRacy { // its partial results would have gaps between their rows
		return n
	}
	count, row, bound := 1, n.axes[0], n.axes[0].bound()
	for ; count < len(n.axes) && row.extent < longRow; count++ {
		next := n.axes[count]
		if bound *= next.bound(); bound > mostPoints || !n.continues(s, n.axes[count-1], next) {
			break
		}
		row.extent, row.isConstant = row.extent*next.extent, row.isConstant && next.isConstant
	}
	if count == 1 || computesWithCoordinates(s) {
		return n
	}
	row.v.Name += "_rows"
	joined := n.with([]axis{row}, n.axes[count:])
	joined.fusion = append(ir.Map(n.axes[:count], func(a axis) def.Var { return a.v }), row.v)
	return joined
}

// continues reports whether each row along one axis ends where the next axis starts another, as far as estimates tell.
func (n *nest) continues(s *model.Stage, a, next axis) bool {
	if a.isRacy != next.isRacy || a.v.Reduction != a.isRacy || next.v.Reduction != next.isRacy || next.extent == 1 ||
		(a.dim == swept) != (next.dim == swept) {
		return false
	}
	for k, u := range accessesOf(s) {
		if a.strides[k] == 0 && next.strides[k] == 0 {
			continue
		}
		inner, outer := dimAlong(u, a.v), dimAlong(u, next.v)
		// Lowering bounds what a fused loop reads of an input, but would overstate that of another output.
		isBounded := u.To.IsInput() || u.To == s.Owner && u.To.IsArgument()
		if n.accesses[k].array == nil || !isBounded || n.accesses[k].isGather || inner < 0 || outer <= inner ||
			u.To.Extent(inner) != a.extent {
			return false
		}
		// Estimates are rounded down, but the smallest are exact.
		pitch, isExact := a.extent*a.strides[k], next.strides[k] <= model.ChannelCount*u.To.Widest
		if isExact && pitch != next.strides[k] || next.strides[k] < pitch/2 || next.strides[k] >= 4*pitch {
			return false
		}
	}
	return true
}

// dimAlong is the one dimension of an array that moves with a variable, and with nothing else; or -1.
func dimAlong(u *model.Use, v def.Var) int {
	variable := slices.IndexFunc(counting(len(u.From.Vars)), func(i int) bool { return u.From.LoopVar(i) == v })
	for d := range u.Dims {
		if followed, ok := u.Follows(d); ok && followed == variable && u.Stride(variable) == u.To.Pitch(d) {
			return d
		}
	}
	return -1
}

// computesWithCoordinates reports whether a stage, or a Func that is inlined into it, has a variable that is no index.
func computesWithCoordinates(s *model.Stage) (found bool) {
	var visit func(*ir.Expr)
	visit = ir.Visitor(func(e *ir.Expr) bool {
		if e.Op != ir.OpCall {
			_, isVar := def.VarOf(e)
			found = found || isVar
			return !found
		}
		callee, isFunc := e.Ref.(*def.Func)
		isStored := func(u *model.Use) bool { return u.To.Func == callee }
		if isFunc && callee != s.Func && !slices.ContainsFunc(s.Uses, isStored) {
			for _, stage := range callee.Stages {
				for _, value := range stage.Values {
					visit(value)
				}
			}
		}
		return false
	})
	for _, value := range s.Values {
		visit(value)
	}
	return found
}

// writeFusion must come before a nest's other directives. It fuses from the outside in, which keeps each axis a
// remainder of a quotient.
func (n *nest) writeFusion(at directive.Cursor) {
	if n.fusion == nil {
		return
	}
	last := len(n.fusion) - 1
	outer := n.fusion[last-1]
	for i := last - 2; i > 0; i-- {
		outer = at.Fuse(n.fusion[i], outer)
	}
	at.FuseAs(n.fusion[0], outer, n.fusion[last])
}
