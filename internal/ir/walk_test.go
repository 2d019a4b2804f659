package ir_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"halgo/internal/ir"
)

// doubled is a graph that has 2^times leaves as a tree.
func doubled(e *ir.Expr, times int) *ir.Expr {
	for range times {
		e = ir.Apply(ir.OpAdd, e, e)
	}
	return e
}

func TestWalksMeetASharedNodeOnce(t *testing.T) {
	pool := ir.NewPool()
	x, y := pool.Variable("x", ir.Int32, ir.Known{}), pool.Variable("y", ir.Int32, ir.Known{})
	e := doubled(ir.Apply(ir.OpMul, x, y), 3000)

	visits := 0
	ir.Visitor(func(*ir.Expr) bool { visits++; return true })(e)
	assert.Equal(t, 3003, visits)

	square := ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e == y {
			return x
		}
		return e.MapArgs(recur)
	})
	assert.Same(t, doubled(ir.Apply(ir.OpMul, x, x), 3000), square(e))

	assert.True(t, e.Uses(y))
	assert.False(t, e.Uses(ir.Apply(ir.OpMul, y, x)))
}
