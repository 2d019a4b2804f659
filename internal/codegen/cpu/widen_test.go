package cpu_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"halgo/internal/arith"
	"halgo/internal/codegen/kerneltest"
	"halgo/internal/ir"
)

// narrowRow is a loop over a row of unknown length, in vectors whose last is shifted inwards.
func narrowRow(c *kerneltest.Case, length, lanes int, body func(x, turn *ir.Expr) ir.Stmt) ir.Stmt {
	size, first := c.Opaque(length), kerneltest.OneOf(c.Suite, ir.Int(0), c.Opaque(1))
	last := arith.Div(arith.Plus(size, -1), ir.Int(int64(lanes)))
	turn := c.Pool.Variable("turn", ir.Int32, ir.Known{Min: first, Max: last})
	return &ir.For{Var: turn, Min: first, Max: last, Body: c.Loop(ir.Vectorized, lanes, func(lane *ir.Expr) ir.Stmt {
		return body(arith.Add(arith.Min(arith.Times(turn, int64(lanes)), arith.Plus(size, int64(-lanes))), lane), turn)
	})}
}

// narrowBodies gives bodies for a row of some length, in up to 8 lanes.
func narrowBodies(c *kerneltest.Case, t ir.Type, length int) map[string]func(x, turn *ir.Expr) ir.Stmt {
	input, output := c.WholeNumbers(t, length+1, 100), c.WholeNumbers(t, length, 100)
	twice := func(distance int) func(x, _ *ir.Expr) ir.Stmt {
		planes := c.Buffer(t, length+max(distance, -distance))
		earlier, later := c.Opaque(max(-distance, 0)), c.Opaque(max(distance, 0))
		return func(x, _ *ir.Expr) ir.Stmt {
			return ir.Block{
				c.Store(planes, arith.Add(x, earlier), c.Load(input, x)), c.Store(planes, arith.Add(x, later), c.Load(output, x)),
			}
		}
	}
	return map[string]func(x, turn *ir.Expr) ir.Stmt{
		"stencil": func(x, _ *ir.Expr) ir.Stmt {
			return c.Store(output, x, ir.Add(c.Load(input, x), c.Load(input, arith.Plus(x, 1))))
		},
		"upsampling": func(x, _ *ir.Expr) ir.Stmt { return c.Store(output, x, c.Load(input, arith.Div(x, ir.Int(8)))) },
		"by turn": func(x, turn *ir.Expr) ir.Stmt {
			return c.Store(output, x, ir.Add(c.Load(input, x), c.Load(input, turn)))
		},
		"reading back": func(x, _ *ir.Expr) ir.Stmt {
			return c.Store(output, x, ir.Add(c.Load(output, x), c.Load(input, x)))
		},
		"planes": twice(length), "overlapping ahead": twice(9), "overlapping behind": twice(-9),
	}
}

func TestNarrowVectorsGiveTheSameWhenWidened(t *testing.T) {
	kerneltest.OnEveryMachine(t, 2, func(s *kerneltest.Suite) {
		for _, name := range slices.Sorted(maps.Keys(narrowBodies(kerneltest.NewSuite(s.Machine, 0).NewCase(),
			ir.UInt8, 1))) {
			for _, t := range kerneltest.Sizes {
				for _, length := range []int{8 + s.Random.IntN(9), 64 + s.Random.IntN(200)} {
					lanes := kerneltest.OneOf(s, 2, 4, 8)
					c := s.NewCase(name, t, "in", lanes, "lanes, up to", length)
					c.Kernel.Body = narrowRow(c, length, lanes, narrowBodies(c, t, length)[name])
				}
			}
		}
	})
}

func TestOnlyTurnsThatMatchAreWidened(t *testing.T) {
	for name, widened := range map[string]bool{
		"stencil": true, "upsampling": true, "planes": true, "by turn": false, "reading back": false,
	} {
		s := kerneltest.NewSuite(kerneltest.CPU("gcc"), 0)
		c := s.NewCase(name)
		c.Kernel.Body = narrowRow(c, 100, 2, narrowBodies(c, ir.Float32, 100)[name])
		assert.Equal(t, widened, strings.Contains(s.Sources(t)[0].Text, "*(unaligned_f32x4 *)"), name)
	}
}
