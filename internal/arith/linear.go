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
	m := memoOf(e)
	if !m.hasLinear {
		m.linear, m.hasLinear = deriveLinear(e), true
	}
	return m.linear
}

func deriveLinear(e *ir.Expr) Linear {
	if isIndexType(e.Type) && isSum(e) {
		if sum := combine(e.Op, Modular(e.Args[0]), Modular(e.Args[1])); sum.isManageable() {
			return sum
		}
	}
	return atom(e)
}

// mostTerms keeps a long sum from costing quadratic time.
const mostTerms = 48

func (l Linear) isManageable() bool { return l.isSmall() && len(l.Terms) <= mostTerms }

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
	return cmp.Or(cmp.Compare(a.Newest(), b.Newest()), cmp.Compare(a.Hash(), b.Hash()))
}

// Plus is l + other*scale. Its numbers saturate.
func (l Linear) Plus(other Linear, scale int64) Linear {
	if len(other.Terms) == 0 || scale == 0 {
		return Linear{l.Terms, plusScaled(l.Constant, other.Constant, scale)}
	}
	return l.plusIn(make([]Term, 0, len(l.Terms)+len(other.Terms)), other, scale)
}

// scratch holds the terms of a short-lived Linear on the stack. More than fit go to the heap.
type scratch [8]Term

// plusIn is Plus with the terms put in room.
func (l Linear) plusIn(room []Term, other Linear, scale int64) Linear {
	terms, mine := room[:0], l.Terms
	for _, term := range other.Terms {
		for len(mine) > 0 && compareAtoms(mine[0].Atom, term.Atom) < 0 {
			terms, mine = append(terms, mine[0]), mine[1:]
		}
		var coefficient int64
		if len(mine) > 0 && ir.Equal(mine[0].Atom, term.Atom) {
			coefficient, mine = mine[0].Coefficient, mine[1:]
		}
		if coefficient = plusScaled(coefficient, term.Coefficient, scale); coefficient != 0 {
			terms = append(terms, Term{term.Atom, coefficient})
		}
	}
	return Linear{append(terms, mine...), plusScaled(l.Constant, other.Constant, scale)}
}

func plusScaled(a, b, scale int64) int64 {
	if b = times(b, scale); a == MinusInfinity || b == MinusInfinity {
		return MinusInfinity
	}
	return plusUp(a, b)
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

// without is l less term i, with the terms put in room.
func (l Linear) without(room []Term, i int) Linear {
	return Linear{append(append(room[:0], l.Terms[:i]...), l.Terms[i+1:]...), l.Constant}
}

// replacing is l with the atom of term i replaced by e, and the terms put in room.
func (l Linear) replacing(room []Term, i int, e *ir.Expr) Linear {
	var rest scratch
	return l.without(rest[:], i).plusIn(room, Linearize(e), l.Terms[i].Coefficient)
}

func (l Linear) shifted(by int64) Linear { return Linear{l.Terms, plusScaled(l.Constant, by, 1)} }

func (l Linear) span() span {
	s := span{l.Constant, l.Constant}
	for _, term := range l.Terms {
		s = s.plus(spanOf(term.Atom).scaled(term.Coefficient))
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
			product = ir.Mul(product, ir.Number(t, factor))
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
		return ir.Add(sum, ir.Number(t, constant))
	}
	return sum
}
