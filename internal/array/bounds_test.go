package array

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"halgo/internal/ir"
)

func TestAnIndexIsCheckedUnlessItSurelyFits(t *testing.T) {
	toByte := func(x *ir.Expr) *ir.Expr { return ir.Cast(ir.UInt8, x) }
	wide := func(x *ir.Expr) *ir.Expr { return ir.Cast(ir.Int64, x) }
	for name, each := range map[string]struct {
		index     func(x *ir.Expr, size Size) *ir.Expr
		size      int64
		isChecked bool
	}{
		"any":                {func(x *ir.Expr, _ Size) *ir.Expr { return x }, 10, true},
		"a byte":             {func(x *ir.Expr, _ Size) *ir.Expr { return toByte(x) }, 256, false},
		"a byte into 255":    {func(x *ir.Expr, _ Size) *ir.Expr { return toByte(x) }, 255, true},
		"a remainder":        {func(x *ir.Expr, n Size) *ir.Expr { return ir.Mod(wide(x), n.Value()) }, 10, false},
		"clipped":            {func(x *ir.Expr, _ Size) *ir.Expr { return clamp(x, Constant(10)) }, 10, false},
		"clipped one beyond": {func(x *ir.Expr, _ Size) *ir.Expr { return clamp(x, Constant(11)) }, 10, true},
		"clipped above only": {func(x *ir.Expr, _ Size) *ir.Expr { return ir.Min(x, ir.Int(9)) }, 10, true},
		"a difference that wraps": {func(x *ir.Expr, _ Size) *ir.Expr {
			return ir.Sub(ir.Min(toByte(x), ir.Number(ir.UInt8, 5)), ir.Number(ir.UInt8, 1))
		}, 10, true},
	} {
		t.Run(name, func(t *testing.T) {
			g := newTraced(t)
			size := g.input("n", each.size).shape[0]
			g.each(func(x ...*ir.Expr) *ir.Expr { return each.index(x[0], size) }, g.input("m", 4)).Positions(size, true, "")
			assert.Equal(t, each.isChecked, len(g.Checks()) > 0)
		})
	}
}

func TestAnUncheckedIndexGuardsTheSizeThatItFits(t *testing.T) {
	g := newTraced(t)
	table, values := g.input("n", 300), g.input("m", 4)
	g.each(func(x ...*ir.Expr) *ir.Expr { return ir.Cast(ir.UInt8, x[0]) }, values).Positions(table.shape[0], true, "")
	assert.True(t, g.serves(counting(256), counting(9)))
	assert.False(t, g.serves(counting(255), counting(9)))
}

func TestABadIndexFailsAndReadsNothingOutside(t *testing.T) {
	g := newTraced(t)
	table, index := g.input("n", 4), g.input("m", 3)
	taken := table.Gather(index.shape, []int{-1}, []*Array{index.Positions(table.shape[0], true, "out of range")})
	assert.Equal(t, vector(30, 10, 20), g.run(taken, vector(10, 20, 30), vector(-1, -3, 1)))
	assert.Equal(t, []int32{0}, g.run(g.Failure(), counting(3), vector(2)).elements)
	for _, bad := range []int32{3, -4, 1 << 30} {
		inputs := []dense{counting(3), vector(0, bad)}
		_, err := g.try(taken, inputs...)
		assert.ErrorContains(t, err, "out of range")
		assert.Equal(t, []int32{1}, g.run(g.Failure(), inputs...).elements)
		_, err = g.interpret(g.Lower("unchecked", []*Array{taken}, 0, nil).Funcs[0], []int64{2}, inputs)
		assert.NoError(t, err)
	}
}
