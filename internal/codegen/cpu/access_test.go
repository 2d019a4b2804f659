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
		"wrapped":           func(x *ir.Expr) *ir.Expr { return arith.Mod(moved(x), number(5)) },
		"wrapped by a size": func(x *ir.Expr) *ir.Expr { return arith.Mod(arith.Plus(x, -9), limit) },
		"table":             func(x *ir.Expr) *ir.Expr { return ir.Cast(ir.Int32, c.Load(table, x)) },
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

func TestClampedNeighborsAreGatheredWithinTheirBounds(t *testing.T) {
	kerneltest.OnEveryMachine(t, 3, func(s *kerneltest.Suite) {
		for _, t := range kerneltest.Sizes[:3] {
			for _, taps := range []int{1, 2, 4, 7} {
				for _, channels := range []int{1, 3} {
					c := s.NewCase(taps, "taps of", channels, "channels of", t)
					table, jumps, last := c.Buffer(t, 100*channels), c.WholeNumbers(ir.Int32, 128, 3), c.Opaque(99)
					factor := c.Scalar(ir.Float32, ir.FloatValue(ir.Float32, kerneltest.OneOf(s, 0.4, 0.9, 2.5)))
					followsData := s.Random.IntN(2) == 0
					c.Kernel.Body = c.Tiled(128, s.Lanes(), func(x *ir.Expr) ir.Stmt {
						first := arith.Cast(ir.Int32, arith.Mul(arith.Cast(ir.Float32, x), factor))
						if followsData {
							first = arith.Sub(first, c.Load(jumps, x))
						}
						return ir.Block(ir.Map(s.Random.Perm(taps*channels), func(i int) ir.Stmt {
							tap := arith.Clamp(arith.Plus(first, int64(i/channels-2)), ir.Int(0), last)
							element := c.Load(table, arith.Plus(arith.Times(tap, int64(channels)), int64(i%channels)))
							return c.Store(c.Buffer(t, 128), x, element)
						}))
					})
				}
			}
		}
	})
}

func TestTablesOfBytesAreShuffled(t *testing.T) {
	kerneltest.OnEveryMachine(t, 1, func(s *kerneltest.Suite) {
		for _, entries := range []int{16, 40, 48, 144, 256} {
			c := s.NewCase(entries, "entries")
			table := c.Buffer(ir.UInt8, entries)
			table.Elements = entries
			c.Kernel.Body = c.Tiled(512, kerneltest.OneOf(s, 8, 32, 64), func(x *ir.Expr) ir.Stmt {
				index := codegen.With(ir.OpMin, c.Load(c.WholeNumbers(ir.UInt8, 512, 256), x), int64(entries-1))
				return c.Store(c.Buffer(ir.UInt8, 512), x, c.Load(table, ir.Cast(ir.Int32, index)))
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

func TestChannelsAreWidenedAndNarrowedAsTheyMove(t *testing.T) {
	kerneltest.OnEveryMachine(t, 3, func(s *kerneltest.Suite) {
		for _, t := range []ir.Type{ir.UInt8, ir.UInt8, ir.Int8, ir.UInt16, ir.Int16} {
			for channels := 1; channels <= 4; channels++ {
				for _, saturates := range []bool{false, true} {
					lanes, read, shrink := s.Lanes(), 1+s.Random.IntN(channels), kerneltest.OneOf[int64](s, 1, 1, 2)
					c := s.NewCase(read, "of", channels, "channels of", t, "in", lanes, "lanes", saturates, shrink)
					input, output := c.Buffer(t, (64/int(shrink)-1)*channels+read), c.Buffer(t, 64*channels)
					factor := kerneltest.OneOf[int64](s, 3, -70001)
					c.Kernel.Body = c.Tiled(64, lanes, func(x *ir.Expr) ir.Stmt {
						pixel := arith.Times(arith.Div(x, ir.Int(shrink)), int64(channels))
						return ir.Block(ir.Map(s.Random.Perm(channels), func(channel int) ir.Stmt {
							element := ir.Cast(ir.Int32, c.Load(input, arith.Plus(pixel, int64(channel%read))))
							result := codegen.With(ir.OpShr, codegen.With(ir.OpMul, element, factor), max(-factor%16, 0)*12)
							if result = kerneltest.OneOf(s, result, result, result, element, ir.Int(100)); saturates {
								result = kerneltest.Saturated(result, t)
							}
							return c.Store(output, arith.Plus(arith.Times(x, int64(channels)), int64(channel)), ir.Cast(t, result))
						}))
					})
				}
			}
		}
	})
}

func TestCoordinatesAreComparedInNarrowLanes(t *testing.T) {
	kerneltest.OnEveryMachine(t, 2, func(s *kerneltest.Suite) {
		for op := ir.OpEQ; op <= ir.OpLE; op++ {
			for _, step := range []int64{1, -1, 3} {
				c := s.NewCase(op, step)
				limit := c.Opaque(kerneltest.OneOf(s, 36, 36, -36, 1<<30, -1<<30))
				c.Kernel.Body = c.Tiled(128, kerneltest.OneOf(s, 32, 64), func(x *ir.Expr) ir.Stmt {
					isOdd := codegen.With(ir.OpEQ, arith.Mod(arith.Add(x, c.Opaque(s.Random.IntN(4)-2)), ir.Int(2)), 1)
					holds := ir.Apply(op, arith.Times(x, step), limit)
					holds = kerneltest.OneOf(s, holds, ir.Xor(holds, isOdd))
					chosen := ir.Select(holds, c.Load(c.Buffer(ir.UInt8, 128), x), ir.Number(ir.UInt8, 7))
					return c.Store(c.Buffer(ir.UInt8, 128), x, chosen)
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

func TestRunningSumsOfIntegersAgreeWithFold(t *testing.T) {
	kerneltest.OnEveryMachine(t, 1, func(s *kerneltest.Suite) {
		for form := range 5 {
			t, last := kerneltest.OneOf(s, ir.Int32, ir.UInt32), kerneltest.OneOf(s, 2, 16, 32, 75, 75)
			c := s.NewCase("form", form, "of", t, "up to", last)
			sums, bytes := c.Buffer(t, last+1), c.Buffer(ir.Int8, last+1)
			i := c.Pool.Variable("i", ir.Int32, ir.Known{})
			before, own, other := c.Load(sums, arith.Plus(i, -1)), c.Load(sums, i), ir.Cast(t, c.Load(bytes, i))
			value := []*ir.Expr{
				ir.Add(own, before), ir.Sub(ir.Add(before, own), other), ir.Add(before, ir.Number(t, 3)),
				ir.Sub(own, before), ir.Add(before, ir.Xor(before, other)), // which are none
			}[form]
			c.Kernel.Body = &ir.For{Var: i, Min: ir.Int(1), Max: c.Opaque(last), Body: c.Store(sums, i, value)}
		}
	})
}
