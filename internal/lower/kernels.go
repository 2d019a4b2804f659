package lower

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"halgo/internal/ir"
	"halgo/internal/plan"
)

// stackBudget is what a CPU kernel may allocate on the stack. The rest is for the C compiler's temporaries.
const stackBudget = plan.StackBytes * 3 / 4

// extractCPUKernels leaves to the host the root's allocations and the loops around launches, and
// makes a kernel of each other statement.
func (l *lowering) extractCPUKernels(s ir.Stmt) ir.Stmt {
	switch s := s.(type) {
	case nil, *ir.Launch, *ir.Extern:
		return s
	case *ir.Memoized:
		return ir.MapChildren(s, nil, l.extractCPUKernels)
	case *ir.Evaluate:
		if !s.Value.Has(ir.ReadsMemory) {
			return s
		}
	case *ir.Allocate:
		if s.Buffer.Memory == ir.Heap || contains(s, needsHost) {
			s.Buffer.Memory = ir.Heap
			return ir.MapChildren(s, nil, l.extractCPUKernels)
		}
	case ir.Block:
		if !slices.ContainsFunc(s, isLet) {
			return ir.MapChildren(s, nil, l.extractCPUKernels)
		}
	}
	if contains(s, needsHost) {
		if block, ok := s.(ir.Block); ok && slices.ContainsFunc(block, isLet) {
			if parts := letScopes(block); len(parts) > 1 {
				return ir.Sequence(ir.Map(parts, l.extractCPUKernels)...)
			}
			fail("An inline Func with GPU loops is called at an index that depends on data, or by a Func with a Tuple. " +
				"Give it a compute_root.")
		}
		return ir.MapChildren(s, nil, l.extractCPUKernels)
	}
	spillStack(s)
	return &ir.Launch{Kernel: &ir.Kernel{Label: producedIn(s), Body: s}}
}

func needsHost(s ir.Stmt) bool {
	switch s.(type) {
	case *ir.Launch, *ir.Extern, *ir.Memoized:
		return true
	}
	return false
}

func isLet(s ir.Stmt) bool {
	_, ok := s.(*ir.Let)
	return ok
}

// spillStack moves to the heap the buffers that a kernel's stack has no room for.
func spillStack(body ir.Stmt) {
	var used int64
	counted := map[*ir.Buffer]bool{}
	ir.WalkStmts(body, func(s ir.Stmt) bool {
		if a, ok := s.(*ir.Allocate); ok && a.Buffer.Memory == ir.Stack && !counted[a.Buffer] {
			count, _ := a.Size.AsInt()
			if bytes := count * int64(a.Buffer.Type.Bytes()); used+bytes > stackBudget {
				a.Buffer.Memory = ir.Heap
			} else {
				used, counted[a.Buffer] = used+bytes, true
			}
		}
		return true
	})
}

// producedIn names the Funcs that a kernel's body writes.
func producedIn(body ir.Stmt) string {
	var names []string
	ir.WalkStmts(body, func(s ir.Stmt) bool {
		if store, ok := s.(*ir.Store); ok && !slices.Contains(names, store.Buffer.Name) {
			names = append(names, store.Buffer.Name)
		}
		return true
	})
	return strings.Join(names, ", ")
}

// close names a finished kernel and lists what it takes from the host.
func (l *lowering) close(kernel *ir.Kernel) {
	kernel.Name = fmt.Sprintf("halgo_kernel_%d", len(l.program.Kernels))
	l.program.Kernels = append(l.program.Kernels, kernel)
	accesses, variables := map[*ir.Buffer]ir.Access{}, map[*ir.Expr]bool{}
	visit := ir.Visitor(func(e *ir.Expr) bool {
		if e.Op == ir.OpVar {
			variables[e] = true
		} else if buffer := e.Buffer(); buffer != nil {
			accesses[buffer] = ir.Access{Buffer: buffer, Read: true, Write: accesses[buffer].Write}
		}
		return true
	})
	var ownBuffers []*ir.Buffer
	var ownVariables []*ir.Expr
	ir.WalkStmts(kernel.Body, func(s ir.Stmt) bool {
		ir.Children(s, visit, nil)
		switch s := s.(type) {
		case *ir.Store:
			accesses[s.Buffer] = ir.Access{Buffer: s.Buffer, Read: accesses[s.Buffer].Read, Write: true}
		case *ir.Allocate:
			ownBuffers = append(ownBuffers, s.Buffer)
		case *ir.For:
			ownVariables = append(ownVariables, s.Var)
		case *ir.Let:
			ownVariables = append(ownVariables, s.Var)
		}
		return true
	})
	if gpu := kernel.CUDA; gpu != nil {
		ownVariables = slices.Concat(ownVariables, gpu.BlockIndex[:], gpu.ThreadIndex[:])
		for _, shared := range gpu.Shared {
			ownBuffers = append(ownBuffers, shared.Buffer)
			visit(shared.Offset)
		}
	}
	for _, buffer := range ownBuffers {
		delete(accesses, buffer)
	}
	for _, variable := range ownVariables {
		delete(variables, variable)
	}
	kernel.Buffers = slices.SortedFunc(maps.Values(accesses), func(a, b ir.Access) int {
		return cmp.Compare(a.Buffer.ID, b.Buffer.ID)
	})
	kernel.Scalars = slices.SortedFunc(maps.Keys(variables), func(a, b *ir.Expr) int {
		return cmp.Compare(a.Symbol().ID, b.Symbol().ID)
	})
}
