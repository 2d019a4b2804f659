package array

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"halgo/internal/ir"
)

func add(x ...*ir.Expr) *ir.Expr { return ir.Add(x[0], x[1]) }

func TestReductionsAndScans(t *testing.T) {
	g := newTraced(t)
	a, given := g.input("nm", 4, 5), dense{[]int64{2, 3}, []int32{4, 9, 9, 7, -1, 2}}
	narrow := func(x ...*ir.Expr) *ir.Expr { return ir.Cast(ir.Int32, x[0]) }
	assert.Equal(t, vector(11, 8, 11), g.run(a.Fold("add", []int{0}), given))
	assert.Equal(t, []int32{-1}, g.run(a.Fold("minimum", []int{0, 1}), given).elements)
	assert.Equal(t, vector(1, 0), g.run(g.each(narrow, a.Locate("maximum", []int{1})), given))
	assert.Equal(t, []int32{4}, g.run(g.each(narrow, a.Locate("minimum", []int{0, 1})), given).elements)
	assert.Equal(t, []int32{4, 13, 22, 7, 6, 8}, g.run(a.Scan("add", 1), given).elements)
}

func TestAnEmptyReduction(t *testing.T) {
	g := newTraced(t)
	a := g.input("nm", 0, 2)
	assert.Equal(t, vector(1, 1, 1), g.run(a.Fold("multiply", []int{0}), counting(0, 3)))
	assert.False(t, g.serves(counting(1, 3)))
	assert.ErrorContains(t, errorOf(func() { a.Fold("maximum", []int{0}) }), "zero-size array")
}

func TestJoinsPadsAndScatters(t *testing.T) {
	g := newTraced(t)
	a, b := g.input("n", 6), g.input("m", 2)
	inputs := []dense{vector(1, 2, 3), vector(2, 0, 2)}
	assert.Equal(t, vector(1, 2, 3, 2, 0, 2), g.run(g.Concatenate([]*Array{a, b}, 0), inputs...))
	padded := a.Extended(0, Constant(-2), a.shape[0].offset(3), "mirror_interior")
	assert.Equal(t, vector(3, 2, 1, 2, 3, 2), g.run(padded, inputs...))
	a.Scatter("add", b.shape, []int{-1}, []*Array{b.Positions(a.shape[0], true, "")}, g.Fill(ir.Int(10), nil))
	assert.Equal(t, vector(11, 2, 23), g.run(a, inputs...))
}

func TestManySmallAssignments(t *testing.T) {
	g := newTraced(t)
	a, want := g.input("n", 40), counting(30)
	for i := range int64(2 * mostSelects) {
		a.At(0, Constant(i)).Assign(g.Fill(ir.Int(-i), nil))
		want.elements[i] = int32(-i)
	}
	assert.Equal(t, want, g.run(a, counting(30)))
}

func TestOnlyWhatIsReadAtSeveralPlacesGetsAFunc(t *testing.T) {
	g := newTraced(t)
	a := g.input("n", 8)
	doubled := g.each(add, a, a)
	funcs := func(result *Array) int {
		return len(snapshot(g.Lower("result", []*Array{result}, 0, nil).Funcs[0]).Funcs)
	}
	neighbours := g.each(add, slice(doubled, 0, 1, open, 1), slice(doubled, 0, open, -1, 1))
	assert.Equal(t, 1, funcs(g.each(add, doubled, doubled)))
	assert.Equal(t, 2, funcs(neighbours))
	assert.Equal(t, vector(2, 6, 10), g.run(neighbours, counting(4)))
	assert.True(t, doubled.Equals(g.each(add, a, a)))
}
