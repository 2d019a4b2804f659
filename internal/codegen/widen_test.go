package codegen

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// narrowRow is a loop over a row of unknown length, in vectors whose last is shifted inwards.
func (c *testCase) narrowRow(length, lanes int, body func(x, turn *ir.Expr) ir.Stmt) ir.Stmt {
	size, first := c.opaque(length), oneOf(c.suite, ir.Int(0), c.opaque(1))
	last := arith.Div(arith.Plus(size, -1), ir.Int(int64(lanes)))
	turn := c.pool.Variable("turn", ir.Int32, ir.Known{Min: first, Max: last})
	return &ir.For{Var: turn, Min: first, Max: last, Body: c.loop(ir.Vectorized, lanes, func(lane *ir.Expr) ir.Stmt {
		return body(arith.Add(arith.Min(arith.Times(turn, int64(lanes)), arith.Plus(size, int64(-lanes))), lane), turn)
	})}
}

// narrowBodies gives bodies for a row of some length, in up to 8 lanes.
func narrowBodies(c *testCase, t ir.Type, length int) map[string]func(x, turn *ir.Expr) ir.Stmt {
	input, output := c.wholeNumbers(t, length+1, 100), c.wholeNumbers(t, length, 100)
	twice := func(distance int) func(x, _ *ir.Expr) ir.Stmt {
		planes := c.buffer(t, length+max(distance, -distance))
		earlier, later := c.opaque(max(-distance, 0)), c.opaque(max(distance, 0))
		return func(x, _ *ir.Expr) ir.Stmt {
			return ir.Block{c.store(planes, arith.Add(x, earlier), c.load(input, x)), c.store(planes, arith.Add(x, later), c.load(output, x))}
		}
	}
	return map[string]func(x, turn *ir.Expr) ir.Stmt{
		"stencil": func(x, _ *ir.Expr) ir.Stmt {
			return c.store(output, x, add(c.load(input, x), c.load(input, arith.Plus(x, 1))))
		},
		"upsampling": func(x, _ *ir.Expr) ir.Stmt { return c.store(output, x, c.load(input, arith.Div(x, ir.Int(8)))) },
		"by turn":    func(x, turn *ir.Expr) ir.Stmt { return c.store(output, x, add(c.load(input, x), c.load(input, turn))) },
		"reading back": func(x, _ *ir.Expr) ir.Stmt {
			return c.store(output, x, add(c.load(output, x), c.load(input, x)))
		},
		"planes": twice(length), "overlapping ahead": twice(9), "overlapping behind": twice(-9),
	}
}

func TestNarrowVectorsGiveTheSameWhenWidened(t *testing.T) {
	onEveryMachine(t, 2, func(s *suite) {
		for _, name := range slices.Sorted(maps.Keys(narrowBodies(newSuite(s.machine, 0).newCase(), ir.UInt8, 1))) {
			for _, t := range sizes {
				for _, length := range []int{8 + s.random.IntN(9), 64 + s.random.IntN(200)} {
					lanes := oneOf(s, 2, 4, 8)
					c := s.newCase(name, t, "in", lanes, "lanes, up to", length)
					c.kernel.Body = c.narrowRow(length, lanes, narrowBodies(c, t, length)[name])
				}
			}
		}
	})
}

func TestOnlyTurnsThatMatchAreWidened(t *testing.T) {
	for name, widened := range map[string]bool{"stencil": true, "upsampling": true, "planes": true, "by turn": false, "reading back": false} {
		s := newSuite(machine{}, 0)
		c := s.newCase(name)
		c.kernel.Body = c.narrowRow(100, 2, narrowBodies(c, ir.Float32, 100)[name])
		wide, _ := (&target{}).newUnit(c.kernel).newFunction().widen(c.kernel.Body.(*ir.For))
		assert.Equal(t, widened, wide != nil, name)
	}
}
