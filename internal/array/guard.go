package array

import (
	"fmt"

	"halgo/internal/ir"
)

// guard says that a size is zero, or that it is not negative.
type guard struct {
	size   Size
	isZero bool
}

// Guard is a condition on the symbols, under which the graph is right.
type Guard struct {
	Text      string // in Python
	Condition *ir.Expr
}

// Guards lists them. Lowering may add more.
func (g *Graph) Guards() []Guard {
	return ir.Map(g.guards, func(each guard) Guard {
		operator, op := ">=", ir.OpGE
		if each.isZero {
			operator, op = "==", ir.OpEQ
		}
		condition := ir.Apply(op, each.size.spelledIn(ir.Int64), ir.Number(ir.Int64, 0))
		return Guard{fmt.Sprint(each.size, " ", operator, " 0"), condition}
	})
}

// record keeps only the strongest of the guards that differ by a constant.
func (g *Graph) record(size Size, isZero bool) {
	if size = size.settled(); size.isConstant() {
		return
	}
	symbolic := size
	if last := len(size.terms) - 1; len(size.terms[last].atoms) == 0 {
		symbolic = Size{size.terms[:last]}
	}
	key := fmt.Sprint(isZero, symbolic)
	if at, known := g.guarded[key]; !known {
		g.guarded[key], g.guards = len(g.guards), append(g.guards, guard{size, isZero})
	} else if size.Hint() < g.guards[at].size.Hint() {
		g.guards[at].size = size
	}
}

// atMost decides whether a <= b.
func (g *Graph) atMost(a, b Size) bool {
	gap := b.Minus(a)
	holds := gap.Hint() >= 0
	if !holds {
		gap = gap.scaled(-1).offset(-1)
	}
	g.record(gap, false)
	return holds
}

func (g *Graph) within(s Size, low, high int64) bool {
	return g.atMost(Constant(low), s) && g.atMost(s, Constant(high))
}

// equal reports whether a and b are equal in the example, and if so keeps them so. A false answer has no guard.
func (g *Graph) equal(a, b Size) bool {
	if a.Hint() != b.Hint() || g.isExact && !a.isSame(b) {
		return false
	}
	a, b = a.settled(), b.settled()
	g.record(a.Minus(b), true)
	x, y := a.loneAtom(), b.loneAtom()
	switch {
	case x != nil && (b.isConstant() || y != nil && y.id < x.id):
		x.equal = &b
	case y != nil && (a.isConstant() || x != nil && x.id < y.id):
		y.equal = &a
	}
	return true
}

func (s Size) loneAtom() *atom {
	if len(s.terms) == 1 && s.terms[0].factor == 1 && len(s.terms[0].atoms) == 1 {
		return s.terms[0].atoms[0]
	}
	return nil
}

// Specialize keeps a size at its value in the example.
func (g *Graph) Specialize(s Size) int64 {
	g.equal(s, Constant(s.Hint()))
	return s.Hint()
}

func (g *Graph) least(a, b Size) Size {
	if g.atMost(a, b) {
		return a
	}
	return b
}

func (g *Graph) greatest(a, b Size) Size {
	if g.atMost(b, a) {
		return a
	}
	return b
}
