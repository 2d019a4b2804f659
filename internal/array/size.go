package array

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"halgo/internal/ir"
	"halgo/internal/lang"
	"halgo/internal/unwind"
)

// Size is an integer that is known when a pipeline is called: a polynomial in symbols and quotients.
// The zero Size is 0.
type Size struct{ terms []term } // by descending degree; none is zero

type term struct {
	factor int64
	atoms  []*atom // by id
}

// atom is a symbol, or a quotient that was rounded down.
type atom struct {
	graph             *Graph
	id                int
	text              string
	hint              int64
	symbol            *ir.Expr
	dividend, divisor Size
	equal             *Size // what a guard has shown it to be
}

// Constant is a Size with no symbols.
func Constant(n int64) Size { return polynomial([]term{{factor: n}}) }

// Symbol is an integer expression of the parameters. Guards print it as name, and hint is its value in the example.
func (g *Graph) Symbol(name string, value *ir.Expr, hint int64) Size {
	return g.newAtom(atom{text: name, hint: hint, symbol: value}).size()
}

func (g *Graph) newAtom(a atom) *atom {
	g.atoms++
	a.graph, a.id = g, g.atoms
	return &a
}

func (a *atom) size() Size { return Size{[]term{{1, []*atom{a}}}} }

func compareAtoms(a, b *atom) int { return cmp.Compare(a.id, b.id) }

func compareTerms(a, b term) int {
	return cmp.Or(cmp.Compare(len(b.atoms), len(a.atoms)), slices.CompareFunc(a.atoms, b.atoms, compareAtoms))
}

var errSizeOverflow = errors.New("a size or an index does not fit 64 bits")

// product and sum refuse to overflow.
func product(a, b int64) int64 {
	if a != 0 && (a*b/a != b || a == -1 && b == math.MinInt64) {
		unwind.If(errSizeOverflow)
	}
	return a * b
}

func sum(a, b int64) int64 {
	if (a+b > a) != (b > 0) {
		unwind.If(errSizeOverflow)
	}
	return a + b
}

func polynomial(terms []term) Size {
	slices.SortStableFunc(terms, compareTerms)
	var merged []term
	for _, t := range terms {
		if last := len(merged) - 1; last >= 0 && compareTerms(merged[last], t) == 0 {
			merged[last].factor = sum(merged[last].factor, t.factor)
		} else {
			merged = append(merged, t)
		}
	}
	return Size{slices.DeleteFunc(merged, func(t term) bool { return t.factor == 0 })}
}

// Plus is s + other.
func (s Size) Plus(other Size) Size { return polynomial(slices.Concat(s.terms, other.terms)) }

// Minus is s - other.
func (s Size) Minus(other Size) Size { return s.Plus(other.scaled(-1)) }

// Times is s * other.
func (s Size) Times(other Size) Size {
	var terms []term
	for _, a := range s.terms {
		for _, b := range other.terms {
			atoms := slices.Concat(a.atoms, b.atoms)
			slices.SortFunc(atoms, compareAtoms)
			terms = append(terms, term{product(a.factor, b.factor), atoms})
		}
	}
	return polynomial(terms)
}

func (s Size) scaled(factor int64) Size { return s.Times(Constant(factor)) }
func (s Size) offset(n int64) Size      { return s.Plus(Constant(n)) }

func volume(sizes []Size) Size {
	total := Constant(1)
	for _, size := range sizes {
		total = total.Times(size)
	}
	return total
}

// Sum is a + b. It and the next two serve a front, which has no Size for a constant to call a method on.
func (*Graph) Sum(a, b Size) Size { return a.Plus(b) }

// Difference is a - b.
func (*Graph) Difference(a, b Size) Size { return a.Minus(b) }

// Product is a * b.
func (*Graph) Product(a, b Size) Size { return a.Times(b) }

// Quotient is a / b, rounded down. The divisor must not be zero in the example.
func (g *Graph) Quotient(a, b Size) Size {
	if !g.atMost(Constant(1), b) {
		a, b = a.scaled(-1), b.scaled(-1)
		g.atMost(Constant(1), b)
	}
	if exact, ok := a.dividedBy(b); ok {
		return exact
	}
	a, b = a.settled(), b.settled()
	hint, _ := ir.Euclid(a.Hint(), b.Hint())
	if a.isConstant() && b.isConstant() {
		return Constant(hint)
	}
	text := fmt.Sprintf("((%v) // (%v))", a, b)
	if g.quotients[text] == nil {
		g.quotients[text] = g.newAtom(atom{text: text, hint: hint, dividend: a, divisor: b})
	}
	return g.quotients[text].size()
}

// dividedBy is long division, which succeeds if it leaves nothing whatever the symbols are.
func (s Size) dividedBy(divisor Size) (quotient Size, ok bool) {
	s, divisor = s.settled(), divisor.settled()
	if len(divisor.terms) == 0 {
		return Size{}, false
	}
	for lead := divisor.terms[0]; len(s.terms) > 0; {
		atoms := slices.Clone(s.terms[0].atoms)
		for _, a := range lead.atoms {
			at := slices.Index(atoms, a)
			if at < 0 {
				return Size{}, false
			}
			atoms = slices.Delete(atoms, at, at+1)
		}
		if s.terms[0].factor%lead.factor != 0 {
			return Size{}, false
		}
		part := Size{[]term{{s.terms[0].factor / lead.factor, atoms}}}
		quotient, s = quotient.Plus(part), s.Minus(part.Times(divisor))
	}
	return quotient, true
}

// settled replaces the atoms that guards have shown to be something simpler.
func (s Size) settled() Size {
	isKnown := func(a *atom) bool { return a.equal != nil }
	if !slices.ContainsFunc(s.terms, func(t term) bool { return slices.ContainsFunc(t.atoms, isKnown) }) {
		return s
	}
	var total Size
	for _, t := range s.terms {
		total = total.Plus(volume(ir.Map(t.atoms, func(a *atom) Size {
			if isKnown(a) {
				return a.equal.settled()
			}
			return a.size()
		})).scaled(t.factor))
	}
	return total
}

// Hint is the value in the example.
func (s Size) Hint() int64 {
	var total, value, factor big.Int // the terms of a small size, such as a power of n % 4, can be huge
	for _, t := range s.terms {
		value.SetInt64(t.factor)
		for _, a := range t.atoms {
			value.Mul(&value, factor.SetInt64(a.hint))
		}
		total.Add(&total, &value)
	}
	if !total.IsInt64() {
		unwind.If(errSizeOverflow)
	}
	return total.Int64()
}

// AsConstant gives the value of a Size that has only one.
func (s Size) AsConstant() (int64, bool) { return s.Hint(), s.isConstant() }

// These hold whatever the symbols are, and so need no guard.
func (s Size) isConstant() bool {
	s = s.settled()
	return len(s.terms) == 0 || len(s.terms[0].atoms) == 0
}
func (s Size) is(n int64) bool       { return s.isConstant() && s.Hint() == n }
func (s Size) isSame(t Size) bool    { return s.Minus(t).is(0) }
func (s Size) isAtMost(to Size) bool { gap := to.Minus(s); return gap.isConstant() && gap.Hint() >= 0 }

// String is s as a Python expression.
func (s Size) String() string {
	if len(s.terms) == 0 {
		return "0"
	}
	return strings.Join(ir.Map(s.terms, func(t term) string {
		parts := ir.Map(t.atoms, func(a *atom) string { return a.text })
		if t.factor != 1 || len(parts) == 0 {
			parts = append(parts, fmt.Sprint(t.factor))
		}
		return strings.Join(parts, " * ")
	}), " + ")
}

// Value is s as an int64. The bounds of a formula that uses this very expression are found in terms of s.
func (s Size) Value() *ir.Expr {
	value := s.exprIn(ir.Int64)
	if s = s.settled(); !s.isConstant() {
		s.graph().sizeExprs[value] = s
	}
	return value
}

func (s Size) graph() *Graph { return s.terms[0].atoms[0].graph }

// Coordinate is s as an int32.
func (s Size) Coordinate() *ir.Expr {
	if s = s.settled(); s.isNarrow() {
		return s.exprIn(ir.Int32)
	}
	if s.isConstant() || !s.graph().within(s, -math.MaxInt32, math.MaxInt32) {
		unwind.If(fmt.Errorf("an axis or an index reaches %d, but the limit is 2^31 - 1; keep more axes apart", s.Hint()))
	}
	return ir.Cast(ir.Int32, s.exprIn(ir.Int64))
}

// isNarrow reports whether s can be computed in 32 bits, where the pipeline checks for overflow by itself.
func (s Size) isNarrow() bool {
	return !slices.ContainsFunc(s.settled().terms, func(t term) bool {
		if len(t.atoms) > 1 || t.factor != int64(int32(t.factor)) {
			return true
		}
		return slices.ContainsFunc(t.atoms, func(a *atom) bool { return a.expr().Type != ir.Int32 })
	})
}

func (a *atom) expr() *ir.Expr {
	switch {
	case a.symbol != nil && lang.CanRepresent(ir.Int32, a.symbol.Type):
		return lang.Convert(ir.Int32, a.symbol)
	case a.symbol != nil:
		return a.symbol
	case a.dividend.isNarrow() && a.divisor.isNarrow():
		a.symbol = ir.Div(a.dividend.exprIn(ir.Int32), a.divisor.exprIn(ir.Int32))
	default:
		a.symbol = ir.Div(a.dividend.exprIn(ir.Int64), a.divisor.exprIn(ir.Int64))
	}
	return a.symbol
}

func (s Size) exprIn(t ir.Type) *ir.Expr { return s.settled().spelledIn(t) }

func (s Size) spelledIn(t ir.Type) *ir.Expr {
	total := ir.Number(t, 0)
	for _, each := range s.terms {
		value := ir.Number(t, 1)
		for _, a := range each.atoms {
			value = times(value, lang.Convert(t, a.expr()))
		}
		total = plus(total, times(value, ir.Number(t, each.factor)))
	}
	return total
}

// plus and times leave out what changes nothing, so that equal coordinates look alike.
func plus(a, b *ir.Expr) *ir.Expr {
	switch {
	case a.Is(0):
		return b
	case b.Is(0):
		return a
	}
	return ir.Add(a, b)
}

func times(a, b *ir.Expr) *ir.Expr {
	switch {
	case a.Is(1) || b.Is(0):
		return b
	case b.Is(1) || a.Is(0):
		return a
	}
	return ir.Mul(a, b)
}
