package idiom

import (
	"slices"

	"halgo/internal/ir"
)

// Window is a reduction whose neighbouring points fold the same terms, but for those at the ends. Its terms depend
// on a counter r and a dimension x only through r + Stride*x.
//
// In f(x, y) += a(x+r, y) * b(x+r+1, y) the stride is 1. Reading at x-r makes it -1, and at 2*x+r, 2.
// With a factor of weights(r) there is no window.
type Window struct {
	Dim    int
	Stride int64
	Folds  []Fold // one for each tuple element
}

// Window recognises one along a counter, or gives nil. The update's place must be its pure variables.
func (u *Update) Window(counter *ir.Expr) *Window {
	special := func(e *ir.Expr) bool { return e.Has(ir.HasEffect | ir.HasUndef) }
	if u.ReadsSelf(u.Conditions...) || slices.ContainsFunc(slices.Concat(u.Values, u.Conditions), special) {
		return nil
	}
	folds := make([]Fold, len(u.Values))
	for i := range folds {
		if folds[i], _ = u.Fold(i); folds[i].Operand == nil {
			return nil
		}
	}
	for dim, x := range u.Place {
		s := shift{x: x.Ref, r: counter.Ref, done: map[*ir.Expr]rates{}}
		if s.absorb(u.Conditions...); s.stride != 0 {
			continue
		}
		for _, fold := range folds {
			s.absorb(fold.Operand)
		}
		if s.stride != 0 && !s.isBroken {
			return &Window{dim, s.stride, folds}
		}
	}
	return nil
}

// rates is how fast an integer grows with x and with r.
type rates struct{ x, r int64 }

// shift finds the one stride for which expressions depend on x and r only through r + stride*x.
type shift struct {
	x, r     ir.Referent
	stride   int64 // 0 until an expression depends on either
	isBroken bool  // there is no such stride
	done     map[*ir.Expr]rates
}

// absorb takes in expressions that are not part of a larger sum.
func (s *shift) absorb(exprs ...*ir.Expr) {
	for _, e := range exprs {
		switch own := s.ratesOf(e); {
		case own == rates{}:
		case own.x == 0 || own.r == 0 || own.x%own.r != 0 || s.stride != 0 && s.stride != own.x/own.r:
			s.isBroken = true
		default:
			s.stride = own.x / own.r
		}
	}
}

func (s *shift) ratesOf(e *ir.Expr) rates {
	own, known := s.done[e]
	if !known {
		const mostRate = 1 << 20 // so that no product overflows
		if own = s.derive(e); max(own.x, -own.x, own.r, -own.r) > mostRate {
			own, s.isBroken = rates{}, true
		}
		s.done[e] = own
	}
	return own
}

func (s *shift) derive(e *ir.Expr) rates {
	switch {
	case e.Op == ir.OpVar && e.Ref == s.x:
		return rates{x: 1}
	case e.Op == ir.OpVar && e.Ref == s.r:
		return rates{r: 1}
	case e.Type != ir.Int32:
	case e.Op == ir.OpAdd:
		a, b := s.ratesOf(e.Args[0]), s.ratesOf(e.Args[1])
		return rates{a.x + b.x, a.r + b.r}
	case e.Op == ir.OpSub:
		a, b := s.ratesOf(e.Args[0]), s.ratesOf(e.Args[1])
		return rates{a.x - b.x, a.r - b.r}
	case e.Op == ir.OpMul:
		for i, arg := range e.Args {
			if factor, isConstant := arg.AsInt(); isConstant {
				other := s.ratesOf(e.Args[1-i])
				return rates{factor * other.x, factor * other.r}
			}
		}
	}
	s.absorb(e.Args...)
	return rates{}
}
