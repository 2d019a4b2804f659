package arith

import (
	"slices"

	"halgo/internal/ir"
)

// Simplifies integer quotients and remainders.

func reduceDivision(e *ir.Expr) *ir.Expr {
	a, b := e.Args[0], e.Args[1]
	k := positiveConstant(b)
	switch {
	case e.Has(ir.HasEffect):
		return e
	case e.Op == ir.OpDiv && k == 1:
		return a
	case b.Is(0):
		return b
	case !isIndexType(e.Type):
		return e
	case k == 0:
		if NonNegative(a) && atMost(a, b, -1, quickBudget) {
			return pick(e.Op == ir.OpMod, a, ir.Number(e.Type, 0))
		}
		if whole := lastQuotient(a, b); whole != nil && e.Op == ir.OpDiv {
			return whole
		}
		return e
	case e.Op == ir.OpDiv:
		return quotient(Linearize(a), k, e.Type)
	}
	return remainder(Linearize(a), k, e.Type)
}

// lastQuotient recognises (b*q - 1) / b for a positive b: the last row of a fused loop. It gives
// q - 1, or nil.
func lastQuotient(a, b *ir.Expr) *ir.Expr {
	if !isIndexArithmetic(a) || !isIndexArithmetic(b) || spanOf(b).lo < 1 {
		return nil
	}
	product, divisor := Linearize(a).shifted(1), Linearize(b)
	if len(product.Terms) == 0 || len(divisor.Terms) == 0 {
		return nil
	}
	first := product.Terms[0]
	k := first.Coefficient / divisor.Terms[0].Coefficient
	if rest := product.Plus(divisor, -k); len(rest.Terms) == 0 && rest.Constant == 0 {
		return ir.Number(a.Type, k-1)
	}
	if i := slices.Index(first.Atom.Args, b); i >= 0 && first.Atom.Op == ir.OpMul && len(product.Terms) == 1 &&
		product.Constant == 0 {
		return Plus(Times(first.Atom.Args[1-i], first.Coefficient), -1)
	}
	return nil
}

// separate writes l as k*whole + aligned + rest. The terms of aligned add up to a multiple of k,
// though their coefficients do not show it, and rest has a constant in [0, k).
func separate(l Linear, k int64) (whole, aligned, rest Linear) {
	rest.Constant = l.Constant
	for _, term := range l.Terms {
		known := residueOf(term.Atom)
		switch {
		case term.Coefficient%k == 0:
			whole.Terms = append(whole.Terms, Term{term.Atom, term.Coefficient / k})
		case known.modulus*term.Coefficient%k == 0:
			offset := floorMod(known.remainder*term.Coefficient, k)
			aligned.Terms = append(aligned.Terms, term)
			aligned.Constant -= offset
			rest.Constant += offset
		default:
			rest.Terms = append(rest.Terms, term)
		}
	}
	whole.Constant, rest.Constant = floorDiv(rest.Constant, k), floorMod(rest.Constant, k)
	return whole, aligned, rest
}

func quotient(l Linear, k int64, t ir.Type) *ir.Expr {
	whole, aligned, rest := separate(l, k)
	for _, part := range []Linear{aligned, rest} {
		if !isSafeToBuild(part, t) {
			return ir.Div(l.Expr(t), ir.Number(t, k))
		}
		whole = whole.Plus(Modular(plainQuotient(part, k, t)), 1)
	}
	return whole.Expr(t)
}

// isSafeToBuild reports whether part of a sum that does not wrap is sure not to wrap either.
func isSafeToBuild(part Linear, t ir.Type) bool {
	e := part.Expr(t)
	return part.isSmall() && !wrapsInside(e)
}

func plainQuotient(l Linear, k int64, t ir.Type) *ir.Expr {
	if s := l.span(); floorDiv(s.lo, k) == floorDiv(s.hi, k) {
		return ir.Number(t, floorDiv(s.lo, k))
	}
	l = withoutFraction(l, k)
	common := k
	for _, term := range l.Terms {
		common = gcd(common, term.Coefficient)
	}
	if common > 1 {
		reduced := Linear{Constant: floorDiv(l.Constant, common)}
		for _, term := range l.Terms {
			reduced.Terms = append(reduced.Terms, Term{term.Atom, term.Coefficient / common})
		}
		return Div(reduced.Expr(t), ir.Number(t, k/common))
	}
	if inner := l.Terms[0].Atom; len(l.Terms) == 1 && l.Terms[0].Coefficient == 1 && inner.Op == ir.OpDiv {
		if m := positiveConstant(inner.Args[1]); m > 0 && m*k <= 1<<16 && isIndexArithmetic(inner) {
			return Div(Plus(inner.Args[0], l.Constant*m), ir.Number(t, m*k))
		}
	}
	return ir.Div(l.Expr(t), ir.Number(t, k))
}

// withoutFraction drops terms that are too small to change l / k. In (8*n + lane) / 32, which is n / 4, a vector's
// lanes then all have the same quotient.
func withoutFraction(l Linear, k int64) Linear {
	for _, term := range l.Terms {
		step := gcd(k, term.Coefficient)
		coarse, fine := l.Split(func(t Term) bool { return t.Coefficient%step == 0 })
		if s := fine.span(); len(fine.Terms) > 0 && floorDiv(s.lo, step) == floorDiv(s.hi, step) {
			return Linear{coarse.Terms, floorDiv(s.lo, step) * step}
		}
	}
	return l
}

func remainder(l Linear, k int64, t ir.Type) *ir.Expr {
	_, _, rest := separate(l, k)
	if !isSafeToBuild(rest, t) {
		rest = l
	}
	if s := rest.span(); floorDiv(s.lo, k) == floorDiv(s.hi, k) {
		return rest.shifted(-k * floorDiv(s.lo, k)).Expr(t)
	}
	return ir.Mod(rest.Expr(t), ir.Number(t, k))
}
