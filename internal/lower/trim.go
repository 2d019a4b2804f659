package lower

import (
	"halgo/internal/arith"
	"halgo/internal/ir"
)

// trimLoops moves into a serial loop's bounds the conditions that only cut off its ends.
func (l *lowering) trimLoops(s ir.Stmt) ir.Stmt {
	if loop, ok := s.(*ir.For); ok && loop.Kind == ir.Serial {
		if trimmed, ok := l.trim(loop); ok {
			s = trimmed
		}
	}
	return ir.MapChildren(s, nil, l.trimLoops)
}

func (l *lowering) trim(loop *ir.For) (ir.Stmt, bool) {
	guard, ok := loop.Body.(*ir.If)
	if !ok || guard.Else != nil {
		return nil, false
	}
	over := arith.Interval{Min: loop.Min, Max: loop.Max}
	var kept []*ir.Expr
	conds := conjuncts(guard.Cond)
	for _, cond := range conds {
		excesses, ok := arith.Excesses(cond)
		if ok && len(excesses) == 1 && arith.IsLinearIn(excesses[0], loop.Var) {
			if limits := arith.Limits(cond, loop.Var); limits != (arith.Interval{}) {
				over = over.Intersect(limits)
				continue
			}
		}
		kept = append(kept, cond)
	}
	if len(kept) == len(conds) {
		return nil, false
	}
	rest := *loop
	rest.Body = branch(arith.All(kept...), guard.Then, nil)
	r := l.rebinder(nil, nil)
	return r.loop(&rest, over.Min, over.Max, r.stmt), true
}
