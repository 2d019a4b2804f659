package def

import (
	"halgo/internal/idiom"
	"halgo/internal/ir"
)

// update describes s for the recognisers.
func (s *Stage) update() *idiom.Update {
	element := func(e *ir.Expr) int {
		if e.Op == ir.OpCall && e.Ref == s.Func {
			return int(e.Value)
		}
		return -1
	}
	u := &idiom.Update{Place: s.Args, Values: s.Values, Conditions: s.Predicates, Element: element}
	for i := range s.Domain {
		u.Counters = append(u.Counters, RVar{s.RDom, i}.Expr())
	}
	return u
}

// MergesInAnyOrder reports whether s is a reduction that RFactor may cut up in any way with no change of result,
// rounding aside.
func (s *Stage) MergesInAnyOrder() bool {
	monoid := s.Reduction()
	return monoid != nil && monoid.Commutes &&
		(!monoid.BreaksTies || s.Index == 1 && monoid.MergesWith(s.Func.Stages[0].Values))
}

// MatrixProduct recognises a sum of products that tensor cores can work out, or gives nil.
func (s *Stage) MatrixProduct() *idiom.MatrixProduct {
	if len(s.Domain) == 0 || s.Reduction() == nil {
		return nil
	}
	if product := s.update().MatrixProduct(); product != nil && product.IsExact() {
		return product
	}
	return nil
}

// Reduction is the Operator of s, unless strict_float leaves its order to the user's own directives.
func (s *Stage) Reduction() *idiom.Monoid {
	if monoid := s.Operator(); monoid != nil && !s.update().KeepsOrder() {
		return monoid
	}
	return nil
}

// Operator recognises the one that s folds with, or gives nil.
func (s *Stage) Operator() *idiom.Monoid {
	if s.Index == 0 || s.Scatters() || s.Linking != ir.NoLinking {
		return nil
	}
	return s.update().Monoid()
}
