package cpu_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"halgo/internal/arith"
	"halgo/internal/codegen/kerneltest"
	"halgo/internal/ir"
)

// pairSums adds neighbors along the rows of an array, in a loop of some kind over the rows.
func pairSums(c *kerneltest.Case, rows ir.LoopKind, width int) {
	input, output := c.WholeNumbers(ir.Float32, 2*width+1, 100), c.Buffer(ir.Float32, 2*width)
	c.Kernel.Body = c.Loop(rows, 2, func(y *ir.Expr) ir.Stmt {
		return c.Tiled(width, 16, func(x *ir.Expr) ir.Stmt {
			at := arith.Add(x, arith.Times(y, int64(width)))
			return c.Store(output, at, ir.Add(c.Load(input, at), c.Load(input, arith.Plus(at, 1))))
		})
	})
}

func TestPrefetchingPastTheEndIsHarmless(t *testing.T) {
	kerneltest.OnEveryMachine(t, 1, func(s *kerneltest.Suite) { pairSums(s.NewCase(), ir.Parallel, 2048) })
}

func TestOnlyLongRowsInTasksArePrefetched(t *testing.T) {
	prefetches := func(rows ir.LoopKind, width int) int {
		s := kerneltest.NewSuite(kerneltest.Machine{}, 0)
		pairSums(s.NewCase(), rows, width)
		return strings.Count(s.Sources(t)[0].Text, "__builtin_prefetch")
	}
	assert.Equal(t, 2, prefetches(ir.Parallel, 2048), "one for the input and one for the output")
	assert.Zero(t, prefetches(ir.Parallel, 64))
	assert.Zero(t, prefetches(ir.Serial, 2048))
}
