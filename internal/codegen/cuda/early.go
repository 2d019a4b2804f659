package cuda

import (
	"slices"

	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// Makes loads early. An exact division or square root branches to a slow path, and the assembler moves no load
// ahead of a branch, so each point of an unrolled step would wait for main memory in its turn.

// mostFetchedEarly is how many values wait in registers.
const mostFetchedEarly = 16

func branches(s ir.Stmt) (found bool) {
	ir.WalkExprs(s, func(e *ir.Expr) bool {
		found = found || e.Type.IsFloat() && (e.Op == ir.OpDiv || e.Op == ir.OpMath && e.Text == "sqrt")
		return !found
	})
	return found
}

// fetchEarly prints the loads from main memory of the first few statements of a run, and returns how many those are.
func (f *function) fetchEarly(stmts []ir.Stmt) int {
	effects := codegen.EffectsOf(ir.Block(stmts))
	var loads, unbound []*ir.Expr
	for i, s := range stmts {
		before := len(loads)
		ir.WalkExprs(s, func(e *ir.Expr) bool {
			if e.Op == ir.OpLoad && isInMainMemory(e.Buffer()) && !effects.Writes[e.Buffer()] && codegen.IsPure(e.Args[0]) &&
				!slices.ContainsFunc(unbound, e.Uses) && !slices.Contains(loads, e) {
				loads = append(loads, e)
			}
			return e.Has(ir.ReadsMemory)
		})
		if len(loads) > mostFetchedEarly {
			return max(i, 1)
		}
		for _, load := range loads[before:] {
			f.Scalar(load)
		}
		if let, ok := s.(*ir.Let); ok {
			unbound = append(unbound, let.Var)
		}
	}
	return len(stmts)
}

func isInMainMemory(b *ir.Buffer) bool { return b.Memory == ir.External || b.Memory == ir.Heap }
