package array

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSizesHaveANormalForm(t *testing.T) {
	g := newTraced(t)
	n, m := g.symbol("n", 5), g.symbol("m", 3)
	assert.True(t, n.Plus(m).Times(n.Minus(m)).isSame(n.Times(n).Minus(m.Times(m))))
	assert.True(t, n.offset(2).Minus(n).is(2))
	assert.Equal(t, "n * m + n * 2 + -1", m.offset(2).Times(n).offset(-1).String())
	assert.EqualValues(t, 24, m.offset(2).Times(n).offset(-1).Hint())
	assert.Empty(t, g.Guards())
}

func TestQuotients(t *testing.T) {
	g := newTraced(t)
	n, m := g.symbol("n", 7), g.symbol("m", 3)
	assert.True(t, g.Quotient(n.Times(m).scaled(4), m.scaled(2)).isSame(n.scaled(2)))
	assert.True(t, g.Quotient(n, m).isSame(g.Quotient(n, m)))
	assert.EqualValues(t, -3, g.Quotient(n.scaled(-1), m).Hint())
	assert.EqualValues(t, -4, g.Quotient(n, Constant(-2)).Hint())
}

func TestOnlyASizeThatIsItselfTooLargeOverflows(t *testing.T) {
	g := newTraced(t)
	n := g.symbol("n", 1<<30+3)
	rest := n.Minus(g.Quotient(n, Constant(4)).scaled(4))
	assert.EqualValues(t, 81, volume([]Size{rest, rest, rest, rest}).Hint())
	assert.ErrorIs(t, errorOf(func() { volume([]Size{n, n, n}).Hint() }), errSizeOverflow)
	assert.ErrorContains(t, errorOf(func() { n.Times(n).Coordinate() }), "the limit is 2^31 - 1")
}

func TestADecisionLeavesItsStrongestGuard(t *testing.T) {
	g := newTraced(t)
	n := g.symbol("n", 10)
	assert.True(t, g.atMost(Constant(2), n))
	assert.True(t, g.atMost(Constant(4), n))
	assert.True(t, g.atMost(Constant(3), n))
	assert.False(t, g.atMost(Constant(64), n))
	assert.Equal(t, []string{"n + -4 >= 0", "n * -1 + 63 >= 0"}, g.guardTexts())
}

func TestEqualSizesBecomeOne(t *testing.T) {
	g := newTraced(t)
	n, m, k := g.symbol("n", 4), g.symbol("m", 4), g.symbol("k", 5)
	assert.False(t, g.equal(n, k))
	assert.Empty(t, g.Guards())
	assert.True(t, g.equal(n, m))
	assert.True(t, n.Times(k).isSame(m.Times(k)))
	g.Specialize(m)
	assert.True(t, n.is(4))
	assert.Equal(t, []string{"n + m * -1 == 0", "n + -4 == 0"}, g.guardTexts())
}

func TestABroadcastServesOnlyCallsThatStretchAlike(t *testing.T) {
	g := newTraced(t)
	a, b := g.input("nm", 2, 3), g.input("pq", 1, 3)
	assert.Equal(t, "(2,3)", shapeText(g.CommonShape([][]Size{a.shape, b.shape})))
	assert.True(t, g.serves(counting(5, 7), counting(1, 7)))
	assert.False(t, g.serves(counting(5, 7), counting(5, 7)))
	assert.False(t, g.serves(counting(5, 7), counting(1, 6)))
	err := errorOf(func() { g.CommonShape([][]Size{a.shape, sizes(4)}) })
	assert.ErrorAs(t, err, &ShapeError{})
	assert.ErrorContains(t, err, "shapes (2,3) (4,)")
}
