package codegen_test

import (
	"math"
	"testing"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/codegen/kerneltest"
	"halgo/internal/ir"
)

func event(site ir.Value, value, condition *ir.Expr) *ir.Expr {
	return ir.New(ir.Expr{Op: ir.OpEvent, Type: value.Type, Value: site, Args: []*ir.Expr{value, condition, value}})
}

// inlineSum is a loop body that sums a run of the input in memory of its own.
func inlineSum(c *kerneltest.Case, input, output *ir.Buffer, memory ir.Memory, x, first, last *ir.Expr) ir.Stmt {
	total, r, slot := c.Pool.Buffer("total", input.Type, memory), c.Pool.Variable("r", ir.Int32, ir.Known{}), ir.Int(1)
	return &ir.Allocate{Buffer: total, Size: ir.Number(ir.Int64, 2), Body: ir.Block{
		c.Store(total, slot, ir.Number(input.Type, 0)),
		&ir.For{Var: r, Min: first, Max: last, Body: c.Store(total, slot, ir.Add(c.Load(total, slot), c.Load(input, r)))},
		c.Store(output, x, c.Load(total, slot)),
	}}
}

// countUp is a loop body that raises a value in memory of its own until it is large enough.
func countUp(c *kerneltest.Case, input, output *ir.Buffer, x *ir.Expr) ir.Stmt {
	state, slot := c.Pool.Buffer("state", input.Type, ir.Stack), ir.Int(0)
	flag, old := c.Pool.Variable("proceed", ir.Bool, ir.Known{}).Symbol(), c.Load(state, slot)
	step := &ir.If{
		Cond: codegen.With(ir.OpLT, old, 8),
		Then: ir.Block{&ir.Proceed{Flag: flag}, c.Store(state, slot, codegen.With(ir.OpAdd, old, 3))},
	}
	return &ir.Allocate{Buffer: state, Size: ir.Number(ir.Int64, 1), Body: ir.Block{
		c.Store(state, slot, c.Load(input, x)),
		c.Loop(ir.Serial, 9, func(*ir.Expr) ir.Stmt { return &ir.Turn{Flag: flag, Body: step} }),
		c.Store(output, x, old),
	}}
}

func TestStatementsInsideVectorLoops(t *testing.T) {
	bodies := []func(c *kerneltest.Case, input, output *ir.Buffer, x *ir.Expr) ir.Stmt{
		func(c *kerneltest.Case, input, output *ir.Buffer, x *ir.Expr) ir.Stmt {
			return inlineSum(c, input, output, ir.Stack, x, x, arith.Add(x, c.Opaque(3)))
		},
		func(c *kerneltest.Case, input, output *ir.Buffer, x *ir.Expr) ir.Stmt {
			return inlineSum(c, input, output, ir.Stack, x, ir.Int(5), x)
		},
		func(c *kerneltest.Case, input, output *ir.Buffer, x *ir.Expr) ir.Stmt {
			return inlineSum(c, input, output, map[bool]ir.Memory{false: ir.Heap, true: ir.Stack}[c.CUDA], x, x, x)
		},
		func(c *kerneltest.Case, input, output *ir.Buffer, x *ir.Expr) ir.Stmt {
			old, next := c.Pool.Variable("old", input.Type, ir.Known{}), c.Pool.Variable("next", ir.Int32, ir.Known{})
			return ir.Block{
				&ir.Let{Var: old, Value: c.Load(output, x)}, &ir.Let{Var: next, Value: arith.Plus(x, 1)},
				c.Store(output, x, c.Load(input, next)),
				&ir.Let{Var: next, Value: arith.Plus(x, 2)},
				&ir.If{
					Cond: codegen.With(ir.OpLT, old, 5),
					Then: &ir.If{Cond: codegen.With(ir.OpLT, x, 50), Then: c.Store(output, x, ir.Add(old, c.Load(output, x)))},
					Else: inlineSum(c, input, output, ir.Stack, x, ir.Cast(ir.Int32, old), next),
				},
			}
		},
		func(c *kerneltest.Case, input, output *ir.Buffer, x *ir.Expr) ir.Stmt {
			return &ir.If{Cond: arith.LT(x, c.Opaque(0)), Then: c.Store(output, x, c.Load(input, c.Opaque(-1)))}
		},
		countUp,
	}
	kerneltest.OnEveryMachine(t, 2, func(s *kerneltest.Suite) {
		for i, body := range bodies {
			for _, t := range kerneltest.Sizes {
				lanes := kerneltest.OneOf(s, 1, 3, 8, 16, 23, 32, 64, 96)
				c := s.NewCase("body", i, t, "in", lanes, "lanes")
				input, output := c.WholeNumbers(t, 200, 10), c.WholeNumbers(t, 2*lanes, 10)
				c.Kernel.Body = c.Tiled(2*lanes, lanes, func(x *ir.Expr) ir.Stmt { return body(c, input, output, x) })
			}
		}
	})
}

func TestAtomicUpdates(t *testing.T) {
	kerneltest.OnEveryMachine(t, 6, func(s *kerneltest.Suite) {
		for _, t := range kerneltest.AllTypes {
			for _, op := range []ir.Op{ir.OpAdd, ir.OpSub, ir.OpMin, ir.OpMax, ir.OpAnd, ir.OpOr, ir.OpXor} {
				if t.IsFloat() && op >= ir.OpAnd {
					continue
				}
				c, rows := s.NewCase(op, t), 200
				if codegen.IsHalf(t) {
					rows = 3 // keeps the sums exact
				}
				input, bins, output := c.WholeNumbers(t, 32*rows, 3), c.WholeNumbers(ir.Int32, 32, 8), c.WholeNumbers(t, 8, 3)
				c.Kernel.Body = c.Loop(kerneltest.OneOf(s, ir.Parallel, ir.Parallel, ir.Serial), rows, func(y *ir.Expr) ir.Stmt {
					return c.Tiled(32, kerneltest.OneOf(s, 1, 8, 32), func(x *ir.Expr) ir.Stmt {
						bin := kerneltest.OneOf(s, ir.Int(5), c.Load(bins, x), arith.Mod(x, ir.Int(8)))
						operand := c.Load(input, arith.Add(arith.Times(y, 32), x))
						update := c.Store(output, bin, ir.Apply(op, c.Load(output, bin), operand))
						update.Atomic = true
						// The second form hides the operator, and so needs compare-and-swap.
						update.Value = kerneltest.OneOf(s, update.Value, update.Value,
							ir.Select(c.Scalar(ir.Bool, 1), update.Value, operand))
						return update
					})
				})
			}
		}
	})
}

func TestLoadsStayWhereTheyAreSafeAndFresh(t *testing.T) {
	kerneltest.OnEveryMachine(t, 1, func(s *kerneltest.Suite) {
		c := s.NewCase("invariant loads")
		data, i := c.WholeNumbers(ir.Int32, 4, 100), s.Pool.Variable("i", ir.Int32, ir.Known{})
		never, outside, first := c.Opaque(-1), c.Load(c.Buffer(ir.Int32, 1), c.Opaque(-1)), c.Load(data, ir.Int(0))
		c.Kernel.Body = ir.Block{
			c.Store(data, ir.Int(1), first),
			c.Loop(ir.Serial, 3, func(*ir.Expr) ir.Stmt {
				return ir.Block{
					&ir.For{Var: i, Min: ir.Int(0), Max: never, Body: c.Store(data, i, outside)},
					&ir.If{Cond: codegen.With(ir.OpEQ, never, 0), Then: c.Store(data, ir.Int(2), outside)},
					c.Store(data, ir.Int(0), ir.Add(first, first)),
				}
			}),
			c.Store(data, ir.Int(3), first),
		}
	})
}

func TestTasksEventsAndFailures(t *testing.T) {
	kerneltest.OnEveryMachine(t, 1, func(s *kerneltest.Suite) {
		c := s.NewCase("scalars of every type reach nested tasks")
		c.Kernel.Body = c.Loop(ir.Parallel, 3, func(y *ir.Expr) ir.Stmt {
			return c.Loop(ir.Parallel, 2, func(x *ir.Expr) ir.Stmt {
				return ir.Block(ir.Map(kerneltest.AllTypes, func(t ir.Type) ir.Stmt {
					return c.Store(c.Buffer(t, 6), arith.Add(arith.Times(y, 2), x), c.Scalar(t, c.Value(t)))
				}))
			})
		})
		if s.CUDA {
			return
		}
		allocating := func(size int64, body ir.Stmt) ir.Stmt {
			return &ir.Allocate{Buffer: s.Pool.Buffer("scratch", ir.Int32, ir.Heap), Size: ir.Number(ir.Int64, size), Body: body}
		}

		c = s.NewCase("events happen once each, in order, up to a failure")
		output := c.Buffer(ir.Int32, 8)
		c.Kernel.Body = allocating(9, c.Loop(ir.Parallel, 1, func(*ir.Expr) ir.Stmt {
			return allocating(0, c.Tiled(8, 4, func(x *ir.Expr) ir.Stmt {
				printed := event(1, ir.Int(5), ir.Truth(true))
				return c.Store(output, x, ir.Add(ir.Add(printed, printed),
					event(100, event(2, x, codegen.With(ir.OpLT, x, 3)), codegen.With(ir.OpEQ, x, 6))))
			}))
		}))

		c = s.NewCase("a failed allocation frees the others")
		c.Kernel.Body, c.Want = allocating(1, allocating(1<<20, nil)), &kerneltest.Outcome{Status: 7}

		c = s.NewCase("a long loop sees a request to stop")
		c.Kernel.Body = allocating(1, c.Loop(ir.Serial, math.MaxInt32, func(*ir.Expr) ir.Stmt {
			return &ir.Evaluate{Value: event(kerneltest.LastPassingSite, ir.Int(4), ir.Truth(true))}
		}))
		c.Want = &kerneltest.Outcome{Status: kerneltest.LastPassingSite, Events: []uint64{kerneltest.LastPassingSite, 4}}
	})
}
