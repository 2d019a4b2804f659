package arith

import (
	"cmp"
	"slices"

	"halgo/internal/ir"
)

// Term is a multiple of an expression that is not itself a sum or a constant multiple.
type Term struct {
	Atom        *ir.Expr
	Coefficient int64
}

// Linear is a sum of terms and a constant. Terms of outer loops come first, so that the partial
// sums of the rebuilt expression can be hoisted. A Linear is never changed in place.
type Linear struct {
	Terms    []Term
	Constant int64
}

// Linearize writes an int32 or int64 expression as a sum that holds over the unbounded integers.
// Anything else, and arithmetic that may wrap, is one term.
func Linearize(e *ir.Expr) Linear {
	if !e.Has(ir.ReadsMemory) && !IsHash(e) || !Wraps(e) && !slices.ContainsFunc(e.Args, wrapsInside) {
		return Modular(e)
	}
	return atom(e)
}

func wrapsInside(e *ir.Expr) bool {
	return isSum(e) && e.Has(ir.ReadsMemory) && (Wraps(e) || slices.ContainsFunc(e.Args, wrapsInside))
}

func isSum(e *ir.Expr) bool {
	return e.Op == ir.OpAdd || e.Op == ir.OpSub ||
		e.Op == ir.OpMul && (e.Args[0].Op == ir.OpConst || e.Args[1].Op == ir.OpConst)
}

// Modular is Linearize for uses that hold in wrapping arithmetic too, such as comparing offsets.
func Modular(e *ir.Expr) Linear {
	if n, ok := e.AsInt(); ok {
		return Linear{Constant: n}
	}
	if !isIndexType(e.Type) || !isSum(e) {
		return atom(e)
	}
	m := memoOf(e)
	if m.linear == nil {
		sum := combine(e.Op, Modular(e.Args[0]), Modular(e.Args[1]))
		if !sum.isSmall() || len(sum.Terms) > mostTerms {
			sum = atom(e)
		}
		m.linear = &sum
	}
	return *m.linear
}

// mostTerms keeps a long sum from costing quadratic time.
const mostTerms = 48

func combine(op ir.Op, a, b Linear) Linear {
	switch {
	case op == ir.OpAdd:
		return a.Plus(b, 1)
	case op == ir.OpSub:
		return a.Plus(b, -1)
	case len(a.Terms) == 0:
		return Linear{}.Plus(b, a.Constant)
	}
	return Linear{}.Plus(a, b.Constant)
}

func atom(e *ir.Expr) Linear { return Linear{Terms: []Term{{e, 1}}} }

// isSmall reports whether every number in l fits an int32, so that none has overflowed.
func (l Linear) isSmall() bool {
	limits := span{-1<<31 + 1, 1<<31 - 1}
	fits := func(n int64) bool { return span{n, n}.within(limits) }
	return fits(l.Constant) && !slices.ContainsFunc(l.Terms, func(t Term) bool { return !fits(t.Coefficient) })
}

func compareAtoms(a, b *ir.Expr) int {
	if a == b {
		return 0
	}
	return cmp.Or(cmp.Compare(Newest(a), Newest(b)), cmp.Compare(a.Hash(), b.Hash()))
}

// Plus is l + other*scale. Its numbers saturate.
func (l Linear) Plus(other Linear, scale int64) Linear {
	add := func(a, b int64) int64 {
		if b = times(b, scale); a == MinusInfinity || b == MinusInfinity {
			return MinusInfinity
		}
		return plusUp(a, b)
	}
	sum := Linear{Terms: l.Terms, Constant: add(l.Constant, other.Constant)}
	if len(other.Terms) == 0 || scale == 0 {
		return sum
	}
	sum.Terms = make([]Term, 0, len(l.Terms)+len(other.Terms))
	mine := l.Terms
	for _, term := range other.Terms {
		for len(mine) > 0 && compareAtoms(mine[0].Atom, term.Atom) < 0 {
			sum.Terms, mine = append(sum.Terms, mine[0]), mine[1:]
		}
		var coefficient int64
		if len(mine) > 0 && ir.Equal(mine[0].Atom, term.Atom) {
			coefficient, mine = mine[0].Coefficient, mine[1:]
		}
		if coefficient = add(coefficient, term.Coefficient); coefficient != 0 {
			sum.Terms = append(sum.Terms, Term{term.Atom, coefficient})
		}
	}
	sum.Terms = append(sum.Terms, mine...)
	return sum
}

// Split separates the terms that pass a test from the others and the constant.
func (l Linear) Split(test func(Term) bool) (passing, rest Linear) {
	rest.Constant = l.Constant
	for _, term := range l.Terms {
		if test(term) {
			passing.Terms = append(passing.Terms, term)
		} else {
			rest.Terms = append(rest.Terms, term)
		}
	}
	return passing, rest
}

func (l Linear) without(i int) Linear {
	return Linear{slices.Concat(l.Terms[:i], l.Terms[i+1:]), l.Constant}
}

// replacing is l with the atom of term i replaced by e.
func (l Linear) replacing(i int, e *ir.Expr) Linear {
	return l.without(i).Plus(Linearize(e), l.Terms[i].Coefficient)
}

func (l Linear) shifted(by int64) Linear { return l.Plus(Linear{Constant: by}, 1) }

func (l Linear) span() span {
	s := span{l.Constant, l.Constant}
	for _, term := range l.Terms {
		s = s.plus(spanOf(term.Atom).corners(span{term.Coefficient, term.Coefficient}, times))
	}
	return s
}

// Expr builds the canonical expression of l, whose atoms have type t.
func (l Linear) Expr(t ir.Type) *ir.Expr {
	var sum *ir.Expr
	constant := l.Constant
	for _, term := range l.Terms {
		op, factor := ir.OpAdd, term.Coefficient
		if factor < 0 {
			op, factor = ir.OpSub, -factor
		}
		product := term.Atom
		if factor != 1 {
			product = ir.Apply(ir.OpMul, product, ir.Number(t, factor))
		}
		switch {
		case sum != nil:
			sum = ir.Apply(op, sum, product)
		case op == ir.OpAdd:
			sum = product
		default:
			sum = ir.Apply(op, ir.Number(t, 0), product)
		}
	}
	switch {
	case sum == nil:
		return ir.Number(t, constant)
	case constant != 0:
		return ir.Apply(ir.OpAdd, sum, ir.Number(t, constant))
	}
	return sum
}
