package codegen

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// pairSums adds neighbors along the rows of an array, in a loop of some kind over the rows.
func (c *testCase) pairSums(rows ir.LoopKind, width int) {
	input, output := c.wholeNumbers(ir.Float32, 2*width+1, 100), c.buffer(ir.Float32, 2*width)
	c.kernel.Body = c.loop(rows, 2, func(y *ir.Expr) ir.Stmt {
		return c.tiled(width, 16, func(x *ir.Expr) ir.Stmt {
			at := arith.Add(x, arith.Times(y, int64(width)))
			return c.store(output, at, add(c.load(input, at), c.load(input, arith.Plus(at, 1))))
		})
	})
}

func TestPrefetchingPastTheEndIsHarmless(t *testing.T) {
	onEveryMachine(t, 1, func(s *suite) { s.newCase().pairSums(ir.Parallel, 2048) })
}

func TestOnlyLongRowsInTasksArePrefetched(t *testing.T) {
	prefetches := func(rows ir.LoopKind, width int) int {
		s := newSuite(machine{}, 0)
		s.newCase().pairSums(rows, width)
		return strings.Count(s.sources(t)[0].Text, "__builtin_prefetch")
	}
	assert.Equal(t, 2, prefetches(ir.Parallel, 2048), "one for the input and one for the output")
	assert.Zero(t, prefetches(ir.Parallel, 64))
	assert.Zero(t, prefetches(ir.Serial, 2048))
}
