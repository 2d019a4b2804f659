package codegen

import (
	"math"
	"testing"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

func add(a, b *ir.Expr) *ir.Expr { return ir.Apply(ir.OpAdd, a, b) }

func event(site ir.Value, value, condition *ir.Expr) *ir.Expr {
	return ir.New(ir.Expr{Op: ir.OpEvent, Type: value.Type, Value: site, Args: []*ir.Expr{value, condition, value}})
}

// inlineSum is a loop body that sums a run of the input in memory of its own.
func (c *testCase) inlineSum(input, output *ir.Buffer, memory ir.Memory, x, first, last *ir.Expr) ir.Stmt {
	total, r, slot := c.pool.Buffer("total", input.Type, memory), c.pool.Variable("r", ir.Int32, ir.Known{}), ir.Int(1)
	return &ir.Allocate{Buffer: total, Size: ir.Number(ir.Int64, 2), Body: ir.Block{
		c.store(total, slot, ir.Number(input.Type, 0)),
		&ir.For{Var: r, Min: first, Max: last, Body: c.store(total, slot, add(c.load(total, slot), c.load(input, r)))},
		c.store(output, x, c.load(total, slot)),
	}}
}

func TestStatementsInsideVectorLoops(t *testing.T) {
	bodies := []func(c *testCase, input, output *ir.Buffer, x *ir.Expr) ir.Stmt{
		func(c *testCase, input, output *ir.Buffer, x *ir.Expr) ir.Stmt {
			return c.inlineSum(input, output, ir.Stack, x, x, arith.Add(x, c.opaque(3)))
		},
		func(c *testCase, input, output *ir.Buffer, x *ir.Expr) ir.Stmt {
			return c.inlineSum(input, output, ir.Stack, x, ir.Int(5), x)
		},
		func(c *testCase, input, output *ir.Buffer, x *ir.Expr) ir.Stmt {
			return c.inlineSum(input, output, map[bool]ir.Memory{false: ir.Heap, true: ir.Stack}[c.cuda], x, x, x)
		},
		func(c *testCase, input, output *ir.Buffer, x *ir.Expr) ir.Stmt {
			old, next := c.pool.Variable("old", input.Type, ir.Known{}), c.pool.Variable("next", ir.Int32, ir.Known{})
			return ir.Block{
				&ir.Let{Var: old, Value: c.load(output, x)}, &ir.Let{Var: next, Value: arith.Plus(x, 1)},
				c.store(output, x, c.load(input, next)),
				&ir.Let{Var: next, Value: arith.Plus(x, 2)},
				&ir.If{
					Cond: with(ir.OpLT, old, 5),
					Then: &ir.If{Cond: with(ir.OpLT, x, 50), Then: c.store(output, x, add(old, c.load(output, x)))},
					Else: c.inlineSum(input, output, ir.Stack, x, ir.Cast(ir.Int32, old), next),
				},
			}
		},
		func(c *testCase, input, output *ir.Buffer, x *ir.Expr) ir.Stmt {
			return &ir.If{Cond: arith.LT(x, c.opaque(0)), Then: c.store(output, x, c.load(input, c.opaque(-1)))}
		},
	}
	onEveryMachine(t, 2, func(s *suite) {
		for i, body := range bodies {
			for _, t := range sizes {
				lanes := oneOf(s, 1, 3, 8, 16, 23, 32, 64, 96)
				c := s.newCase("body", i, t, "in", lanes, "lanes")
				input, output := c.wholeNumbers(t, 200, 10), c.wholeNumbers(t, 2*lanes, 10)
				c.kernel.Body = c.tiled(2*lanes, lanes, func(x *ir.Expr) ir.Stmt { return body(c, input, output, x) })
			}
		}
	})
}

func TestAtomicUpdates(t *testing.T) {
	onEveryMachine(t, 6, func(s *suite) {
		for _, t := range allTypes {
			for _, op := range []ir.Op{ir.OpAdd, ir.OpSub, ir.OpMin, ir.OpMax, ir.OpAnd, ir.OpOr, ir.OpXor} {
				if t.IsFloat() && op >= ir.OpAnd {
					continue
				}
				c, rows := s.newCase(op, t), 200
				if isHalf(t) {
					rows = 3 // keeps the sums exact
				}
				input, bins, output := c.wholeNumbers(t, 32*rows, 3), c.wholeNumbers(ir.Int32, 32, 8), c.wholeNumbers(t, 8, 3)
				c.kernel.Body = c.loop(oneOf(s, ir.Parallel, ir.Parallel, ir.Serial), rows, func(y *ir.Expr) ir.Stmt {
					return c.tiled(32, oneOf(s, 1, 8, 32), func(x *ir.Expr) ir.Stmt {
						bin := oneOf(s, ir.Int(5), c.load(bins, x), arith.Mod(x, ir.Int(8)))
						operand := c.load(input, arith.Add(arith.Times(y, 32), x))
						update := c.store(output, bin, ir.Apply(op, c.load(output, bin), operand))
						update.Atomic = true
						// The second form hides the operator, and so needs compare-and-swap.
						update.Value = oneOf(s, update.Value, update.Value, choose(c.scalar(ir.Bool, 1), update.Value, operand))
						return update
					})
				})
			}
		}
	})
}

func TestLoadsStayWhereTheyAreSafeAndFresh(t *testing.T) {
	onEveryMachine(t, 1, func(s *suite) {
		c := s.newCase("invariant loads")
		data, i := c.wholeNumbers(ir.Int32, 4, 100), s.pool.Variable("i", ir.Int32, ir.Known{})
		never, outside, first := c.opaque(-1), c.load(c.buffer(ir.Int32, 1), c.opaque(-1)), c.load(data, ir.Int(0))
		c.kernel.Body = ir.Block{
			c.store(data, ir.Int(1), first),
			c.loop(ir.Serial, 3, func(*ir.Expr) ir.Stmt {
				return ir.Block{
					&ir.For{Var: i, Min: ir.Int(0), Max: never, Body: c.store(data, i, outside)},
					&ir.If{Cond: with(ir.OpEQ, never, 0), Then: c.store(data, ir.Int(2), outside)},
					c.store(data, ir.Int(0), add(first, first)),
				}
			}),
			c.store(data, ir.Int(3), first),
		}
	})
}

func TestTasksEventsAndFailures(t *testing.T) {
	onEveryMachine(t, 1, func(s *suite) {
		c := s.newCase("scalars of every type reach nested tasks")
		c.kernel.Body = c.loop(ir.Parallel, 3, func(y *ir.Expr) ir.Stmt {
			return c.loop(ir.Parallel, 2, func(x *ir.Expr) ir.Stmt {
				return ir.Block(ir.Map(allTypes, func(t ir.Type) ir.Stmt {
					return c.store(c.buffer(t, 6), arith.Add(arith.Times(y, 2), x), c.scalar(t, c.value(t)))
				}))
			})
		})
		if s.cuda {
			return
		}
		allocating := func(size int64, body ir.Stmt) ir.Stmt {
			return &ir.Allocate{Buffer: s.pool.Buffer("scratch", ir.Int32, ir.Heap), Size: ir.Number(ir.Int64, size), Body: body}
		}

		c = s.newCase("events happen once each, in order, up to a failure")
		output := c.buffer(ir.Int32, 8)
		c.kernel.Body = allocating(9, c.loop(ir.Parallel, 1, func(*ir.Expr) ir.Stmt {
			return allocating(0, c.tiled(8, 4, func(x *ir.Expr) ir.Stmt {
				printed := event(1, ir.Int(5), ir.Truth(true))
				return c.store(output, x, add(add(printed, printed), event(100, event(2, x, with(ir.OpLT, x, 3)), with(ir.OpEQ, x, 6))))
			}))
		}))

		c = s.newCase("a failed allocation frees the others")
		c.kernel.Body, c.want = allocating(1, allocating(1<<20, nil)), &outcome{status: 7}

		c = s.newCase("a long loop sees a request to stop")
		c.kernel.Body = allocating(1, c.loop(ir.Serial, math.MaxInt32, func(*ir.Expr) ir.Stmt {
			return &ir.Evaluate{Value: event(lastPassingSite, ir.Int(4), ir.Truth(true))}
		}))
		c.want = &outcome{status: lastPassingSite, events: []uint64{lastPassingSite, 4}}
	})
}
