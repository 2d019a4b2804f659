package def

import (
	"halgo/internal/idiom"
	"halgo/internal/ir"
)

// update describes s for the recognisers.
func (s *Stage) update() *idiom.Update {
	return &idiom.Update{Place: s.Args, Values: s.Values, Conditions: s.Predicates, Element: func(e *ir.Expr) int {
		if e.Op == ir.OpCall && e.Ref == s.Func {
			return int(e.Value)
		}
		return -1
	}}
}

// Reduction recognises the operator that s folds with, or gives nil.
func (s *Stage) Reduction() *idiom.Monoid {
	if s.Index == 0 || s.Scatters() {
		return nil
	}
	return s.update().Monoid()
}
