package halgo_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	hl "halgo/pkg/halgo"
)

func TestWhileLoopCountsDoublings(t *testing.T) {
	isSmall := func(state []hl.Expr) any { return hl.Apply("<", state[0], vx) }
	double := func(state []hl.Expr) []any { return []any{state[0].Mul(2.0), state[1].Add(1)} }
	final, err := hl.WhileLoop(isSmall, double, []any{1, 0}, 3)
	require.NoError(t, err)
	assert.Equal(t, hl.Float32, final[0].Type())
	assert.Equal(t, []int32{0, 1, 2, 2, 3, 3, 3, 3, 3, 3}, interpret(t, defined("steps", final[1]), 1, 10))

	_, err = hl.WhileLoop(isSmall, double, []any{vx, 0}, 3)
	require.ErrorContains(t, err, "from int32 to float32")
	_, err = hl.DefineLoop([]hl.Expr{{}}, []any{0}, true, []any{0}, 3)
	assert.ErrorContains(t, err, "LoopState")
}
