package array

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"halgo/internal/ir"
)

// dividesACoordinate ignores quotients of sizes, which are found once.
func dividesACoordinate(e *ir.Expr) bool {
	var usesCoordinate func(*ir.Expr) bool
	usesCoordinate = func(e *ir.Expr) bool {
		return slices.ContainsFunc([]int{0, 1, 2, 3, 4}, func(i int) bool { return ir.Equal(e, variable(i)) }) ||
			slices.ContainsFunc(e.Args, usesCoordinate)
	}
	return (e.Op == ir.OpDiv || e.Op == ir.OpMod) && usesCoordinate(e) || slices.ContainsFunc(e.Args, dividesACoordinate)
}

func TestAReshapeDividesOnlyWhereItsAxesCannotBeSplit(t *testing.T) {
	for name, each := range map[string]struct {
		shape   func(h, w Size) []Size
		splits  int
		divides bool
	}{
		"flat":               {func(_, _ Size) []Size { return sizes(-1) }, 1, false},
		"flat in one axis":   {func(_, _ Size) []Size { return sizes(-1) }, 0, true},
		"rows of four":       {func(_, _ Size) []Size { return sizes(-1, 4) }, 1, false},
		"pairs in each row":  {func(h, _ Size) []Size { return []Size{h, Constant(-1), Constant(2)} }, 0, false},
		"the sizes reversed": {func(h, w Size) []Size { return []Size{w, h} }, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			g := newTraced(t)
			a := g.input("hw", 3, 8)
			reshaped := a.Reshape(each.shape(a.shape[0], a.shape[1]))
			f := g.Lower("result", []*Array{reshaped}, each.splits, nil).Funcs[0]
			assert.Equal(t, each.divides, dividesACoordinate(f.Stages[0].Values[0]))
			assert.Equal(t, counting(60).elements, g.run(reshaped, counting(5, 12)).elements)
		})
	}
}

func TestPixelsAreListedWithNoDivision(t *testing.T) {
	g := newTraced(t)
	pixels := g.input("hwc", 4, 5, 3).Reshape(sizes(-1, 3))
	assert.False(t, dividesACoordinate(g.Lower("result", []*Array{pixels}, 1, nil).Funcs[0].Stages[0].Values[0]))
	assert.Equal(t, counting(14, 3), g.run(pixels, counting(2, 7, 3)))
}

func TestAReshapeGuardsThatItsPartsDivide(t *testing.T) {
	g := newTraced(t)
	a := g.input("n", 12)
	a.Reshape(sizes(-1, 4))
	assert.True(t, g.serves(counting(20)))
	assert.False(t, g.serves(counting(18)))
	assert.ErrorContains(t, errorOf(func() { a.Reshape(sizes(-1, 5)) }), "size 12 into shape (-1,5)")
	assert.ErrorContains(t, errorOf(func() { a.Reshape(sizes(-1, -1)) }), "one unknown dimension")
}

func TestAFactorMayTurnOutToBeOne(t *testing.T) {
	g := newTraced(t)
	a := g.input("nmk", 2, 1, 3)
	flat := g.each(func(x ...*ir.Expr) *ir.Expr { return ir.Add(x[0], x[0]) }, a.Reshape(sizes(-1)))
	g.Specialize(a.shape[1])
	assert.Equal(t, vector(0, 2, 4, 6), g.run(flat, counting(2, 1, 2)))
}

func TestAReshapeIsAViewOnlyWhereNumPysSurelyIs(t *testing.T) {
	g := newTraced(t)
	a, nine := g.input("nm", 2, 3), g.Fill(ir.Int(9), nil)
	a.Reshape(sizes(-1)).At(0, Constant(4)).Assign(nine)
	assert.True(t, g.NeedsLayout())
	assert.Equal(t, []int32{0, 1, 2, 3, 9, 5}, g.run(a, counting(2, 3)).elements)

	b := a.Copy(true)
	b.Rearrange([]int{1, 0}).Reshape(sizes(-1)).Assign(nine)
	assert.ErrorIs(t, errorOf(func() { b.node() }), errSpoiled)
}
