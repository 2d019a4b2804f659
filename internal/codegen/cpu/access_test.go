package cpu_test

import (
	"maps"
	"slices"
	"testing"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/codegen/kerneltest"
	"halgo/internal/ir"
)

// indexings gives ways to make an offset from a coordinate.
func indexings(c *kerneltest.Case) map[string]func(x *ir.Expr) *ir.Expr {
	number, shift, step, limit := ir.Int, c.Opaque(c.Random.IntN(7)), c.Opaque(3), c.Opaque(70)
	table := c.WholeNumbers(ir.UInt8, 128, 200)
	factor := c.Scalar(ir.Float32, ir.FloatValue(ir.Float32, kerneltest.OneOf(c.Suite, 0.25, 0.5, 1.375, 2.5, 5, -0.5)))
	moved := func(x *ir.Expr) *ir.Expr { return arith.Add(x, shift) }
	clamped := func(x *ir.Expr) *ir.Expr { return arith.Clamp(arith.Plus(x, -9), number(0), limit) }
	strided := func(stride int64) func(*ir.Expr) *ir.Expr {
		return func(x *ir.Expr) *ir.Expr { return arith.Times(moved(x), stride) }
	}
	return map[string]func(*ir.Expr) *ir.Expr{
		"dense": moved, "reversed": strided(-1), "stride 2": strided(2), "stride 3": strided(3), "stride -4": strided(-4),
		"stride 21":        strided(21),
		"unknown stride":   func(x *ir.Expr) *ir.Expr { return arith.Mul(x, step) },
		"uniform":          func(*ir.Expr) *ir.Expr { return shift },
		"aligned half":     func(x *ir.Expr) *ir.Expr { return arith.Div(x, number(2)) },
		"half":             func(x *ir.Expr) *ir.Expr { return arith.Div(moved(x), number(2)) },
		"falling eighth":   func(x *ir.Expr) *ir.Expr { return arith.Times(arith.Div(moved(x), number(8)), -1) },
		"clamped":          clamped,
		"clamped stride 2": func(x *ir.Expr) *ir.Expr { return clamped(arith.Times(x, 2)) },
		"clamped stride 7": func(x *ir.Expr) *ir.Expr { return arith.Times(clamped(x), 7) },
		"clamped stride 3": func(x *ir.Expr) *ir.Expr { return arith.Times(clamped(x), 3) },
		"zigzag": func(x *ir.Expr) *ir.Expr {
			return clamped(arith.Add(arith.Div(moved(x), number(2)), arith.Times(arith.Mod(moved(x), number(2)), 2)))
		},
		"resampled": func(x *ir.Expr) *ir.Expr {
			return arith.Times(arith.Cast(ir.Int32, arith.Mul(arith.Cast(ir.Float32, x), factor)), 3)
		},
		"wrapped": func(x *ir.Expr) *ir.Expr { return arith.Mod(moved(x), number(5)) },
		"table":   func(x *ir.Expr) *ir.Expr { return ir.Cast(ir.Int32, c.Load(table, x)) },
	}
}

// snug returns a buffer that has just the elements that an indexing reaches from [0, size), and their offsets.
func snug(
	c *kerneltest.Case, t ir.Type, size int, indexing func(*ir.Expr) *ir.Expr,
) (*ir.Buffer, func(*ir.Expr) *ir.Expr) {
	offsets := kerneltest.Sequence(size, func(x int) int64 { return c.Evaluate(indexing(ir.Int(int64(x)))).Int() })
	least := c.Opaque(int(slices.Min(offsets)))
	return c.Buffer(t, int(slices.Max(offsets)-slices.Min(offsets))+1), func(x *ir.Expr) *ir.Expr {
		return arith.Sub(indexing(x), least)
	}
}

func TestVectorAccessesTouchOnlyTheirElements(t *testing.T) {
	kerneltest.OnEveryMachine(t, 5, func(s *kerneltest.Suite) {
		s.WideOffsets = s.Compiler == "clang" && slices.Contains(s.Features, "sse41")
		for _, name := range slices.Sorted(maps.Keys(indexings(kerneltest.NewSuite(s.Machine, 0).NewCase()))) {
			for _, t := range kerneltest.Sizes {
				for _, size := range []int{128, 67 + s.Random.IntN(60)} {
					lanes := s.Lanes()
					c := s.NewCase(name, t, "in", lanes, "lanes, up to", size)
					indexing, end := indexings(c)[name], c.Opaque(size)
					source, from := snug(c, t, size, indexing)
					target, to := snug(c, t, size, indexing)
					gathered, scattered := c.Buffer(t, size), c.Buffer(t, size)
					c.Kernel.Body = c.Tiled(128, lanes, func(x *ir.Expr) ir.Stmt {
						body := ir.Block{c.Store(gathered, x, c.Load(source, from(x))), c.Store(target, to(x), c.Load(scattered, x))}
						if size == 128 {
							return body
						}
						return &ir.If{Cond: arith.LT(x, end), Then: body}
					})
				}
			}
		}
	})
}

func TestSmallTablesAreReadWithinTheirBounds(t *testing.T) {
	kerneltest.OnEveryMachine(t, 2, func(s *kerneltest.Suite) {
		for _, t := range kerneltest.Sizes {
			for _, entries := range []int{3, 16, 33, 64, 100, 129, 256, 300} {
				for _, missing := range []int{0, 1} { // the range of the index may promise more than there is
					c := s.NewCase(entries, "entries of", t, "less", missing)
					table, indices := c.Buffer(t, 2*entries-missing), c.WholeNumbers(ir.Int32, 256, entries-missing)
					table.Elements = 2*entries - missing
					end := kerneltest.OneOf(s, ir.Int(256), c.Opaque(251))
					c.Kernel.Body = c.Loop(ir.Serial, 2, func(row *ir.Expr) ir.Stmt {
						return c.Tiled(256, s.Lanes(), func(x *ir.Expr) ir.Stmt {
							column := arith.Clamp(arith.Plus(c.Load(indices, x), -2), ir.Int(-2), ir.Int(int64(entries-3)))
							entry := c.Load(table, arith.Add(arith.Plus(column, 2), arith.Times(row, int64(entries))))
							return &ir.If{
								Cond: arith.LT(x, end), Then: c.Store(c.Buffer(t, 512), arith.Add(x, arith.Times(row, 256)), entry),
							}
						})
					})
				}
			}
		}
	})
}

func TestNeighboringGathersShareLoads(t *testing.T) {
	kerneltest.OnEveryMachine(t, 1, func(s *kerneltest.Suite) {
		for count := 2; count <= 5; count++ {
			c := s.NewCase(count, "neighbors")
			table, indices := c.Buffer(ir.Int32, 4+count), c.WholeNumbers(ir.Int32, 64, 5)
			c.Kernel.Body = c.Tiled(64, s.Lanes(), func(x *ir.Expr) ir.Stmt {
				mixed := ir.Int(0)
				for _, i := range s.Random.Perm(count) {
					mixed = ir.Add(codegen.With(ir.OpMul, mixed, 3),
						c.Load(table, arith.Plus(arith.Clamp(c.Load(indices, x), ir.Int(0), ir.Int(4)), int64(i))))
				}
				return c.Store(c.Buffer(ir.Int32, 64), x, mixed)
			})
		}
	})
}

func TestChannelsInterleave(t *testing.T) {
	kerneltest.OnEveryMachine(t, 2, func(s *kerneltest.Suite) {
		for _, t := range append(kerneltest.Sizes, ir.Bool) {
			for channels := 2; channels <= 5; channels++ {
				c := s.NewCase(channels, "channels of", t)
				output, order := c.Buffer(t, 64*channels), s.Random.Perm(channels)
				c.Kernel.Body = c.Tiled(64, s.Lanes(), func(x *ir.Expr) ir.Stmt {
					return ir.Block(ir.Map(order, func(channel int) ir.Stmt {
						pixel := arith.Times(x, int64(channels))
						source := kerneltest.OneOf(s, c.Load(c.Buffer(t, 64), x), c.Load(c.Buffer(t, 64), x), c.Load(output, pixel))
						return c.Store(output, arith.Plus(pixel, int64(channel)), source)
					}))
				})
			}
		}
	})
}

func TestNeighboringColumnsAreTransposed(t *testing.T) {
	kerneltest.OnEveryMachine(t, 1, func(s *kerneltest.Suite) {
		for _, t := range kerneltest.Sizes {
			for _, columns := range []int{16 / t.Bytes(), 16/t.Bytes() + 1} {
				c := s.NewCase(columns, "columns of", t)
				source, pitch := c.Buffer(t, 64*columns), kerneltest.OneOf(s, c.Opaque(columns), ir.Int(int64(columns)))
				c.Kernel.Body = c.Tiled(64, s.Lanes(), func(x *ir.Expr) ir.Stmt {
					return ir.Block(ir.Map(s.Random.Perm(columns), func(column int) ir.Stmt {
						return c.Store(c.Buffer(t, 64), x, c.Load(source, arith.Plus(arith.Mul(x, pitch), int64(column))))
					}))
				})
			}
		}
	})
}
