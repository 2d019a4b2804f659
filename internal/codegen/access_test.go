package codegen

import (
	"maps"
	"slices"
	"testing"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

var sizes = []ir.Type{ir.UInt8, ir.Int16, ir.Float32, ir.Int64}

// indexings gives ways to make an offset from a coordinate.
func indexings(c *testCase) map[string]func(x *ir.Expr) *ir.Expr {
	number, shift, step, limit := ir.Int, c.opaque(c.random.IntN(7)), c.opaque(3), c.opaque(70)
	table := c.wholeNumbers(ir.UInt8, 128, 200)
	factor := c.scalar(ir.Float32, ir.FloatValue(ir.Float32, oneOf(c.suite, 0.25, 0.5, 1.375, 2.5, 5, -0.5)))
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
		"table":   func(x *ir.Expr) *ir.Expr { return ir.Cast(ir.Int32, c.load(table, x)) },
	}
}

// snug returns a buffer that has just the elements that an indexing reaches from [0, size), and their offsets.
func (c *testCase) snug(t ir.Type, size int, indexing func(*ir.Expr) *ir.Expr) (*ir.Buffer, func(*ir.Expr) *ir.Expr) {
	o := newOracle(c)
	offsets := sequence(size, func(x int) int64 { return o.eval(indexing(ir.Int(int64(x)))).Int() })
	least := c.opaque(int(slices.Min(offsets)))
	return c.buffer(t, int(slices.Max(offsets)-slices.Min(offsets))+1), func(x *ir.Expr) *ir.Expr { return arith.Sub(indexing(x), least) }
}

func TestVectorAccessesTouchOnlyTheirElements(t *testing.T) {
	onEveryMachine(t, 5, func(s *suite) {
		s.options.WideOffsets = s.compiler == "clang" && slices.Contains(s.options.Features, "sse41")
		for _, name := range slices.Sorted(maps.Keys(indexings(newSuite(s.machine, 0).newCase()))) {
			for _, t := range sizes {
				for _, size := range []int{128, 67 + s.random.IntN(60)} {
					lanes := s.lanes()
					c := s.newCase(name, t, "in", lanes, "lanes, up to", size)
					indexing, end := indexings(c)[name], c.opaque(size)
					source, from := c.snug(t, size, indexing)
					target, to := c.snug(t, size, indexing)
					gathered, scattered := c.buffer(t, size), c.buffer(t, size)
					c.kernel.Body = c.tiled(128, lanes, func(x *ir.Expr) ir.Stmt {
						body := ir.Block{c.store(gathered, x, c.load(source, from(x))), c.store(target, to(x), c.load(scattered, x))}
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
	onEveryMachine(t, 2, func(s *suite) {
		for _, t := range sizes {
			for _, entries := range []int{3, 16, 33, 64, 100, 129, 256, 300} {
				for _, missing := range []int{0, 1} { // the range of the index may promise more than there is
					c := s.newCase(entries, "entries of", t, "less", missing)
					table, indices := c.buffer(t, 2*entries-missing), c.wholeNumbers(ir.Int32, 256, entries-missing)
					table.Elements = 2*entries - missing
					end := oneOf(s, ir.Int(256), c.opaque(251))
					c.kernel.Body = c.loop(ir.Serial, 2, func(row *ir.Expr) ir.Stmt {
						return c.tiled(256, s.lanes(), func(x *ir.Expr) ir.Stmt {
							column := arith.Clamp(arith.Plus(c.load(indices, x), -2), ir.Int(-2), ir.Int(int64(entries-3)))
							entry := c.load(table, arith.Add(arith.Plus(column, 2), arith.Times(row, int64(entries))))
							return &ir.If{Cond: arith.LT(x, end), Then: c.store(c.buffer(t, 512), arith.Add(x, arith.Times(row, 256)), entry)}
						})
					})
				}
			}
		}
	})
}

func TestNeighboringGathersShareLoads(t *testing.T) {
	onEveryMachine(t, 1, func(s *suite) {
		for count := 2; count <= 5; count++ {
			c := s.newCase(count, "neighbors")
			table, indices := c.buffer(ir.Int32, 4+count), c.wholeNumbers(ir.Int32, 64, 5)
			c.kernel.Body = c.tiled(64, s.lanes(), func(x *ir.Expr) ir.Stmt {
				mixed := ir.Int(0)
				for _, i := range s.random.Perm(count) {
					mixed = add(with(ir.OpMul, mixed, 3), c.load(table, arith.Plus(arith.Clamp(c.load(indices, x), ir.Int(0), ir.Int(4)), int64(i))))
				}
				return c.store(c.buffer(ir.Int32, 64), x, mixed)
			})
		}
	})
}

func TestChannelsInterleave(t *testing.T) {
	onEveryMachine(t, 2, func(s *suite) {
		for _, t := range append(sizes, ir.Bool) {
			for channels := 2; channels <= 5; channels++ {
				c := s.newCase(channels, "channels of", t)
				output, order := c.buffer(t, 64*channels), s.random.Perm(channels)
				c.kernel.Body = c.tiled(64, s.lanes(), func(x *ir.Expr) ir.Stmt {
					return ir.Block(ir.Map(order, func(channel int) ir.Stmt {
						pixel := arith.Times(x, int64(channels))
						source := oneOf(s, c.load(c.buffer(t, 64), x), c.load(c.buffer(t, 64), x), c.load(output, pixel))
						return c.store(output, arith.Plus(pixel, int64(channel)), source)
					}))
				})
			}
		}
	})
}

func TestMergedCUDAAccessesKeepTheirOrder(t *testing.T) {
	s := newSuite(machines()[0], 0)
	for i := range 8 * len(allTypes) {
		t := allTypes[i%len(allTypes)]
		c := s.newCase(i, t)
		buffers := []*ir.Buffer{c.buffer(t, 96), c.buffer(t, 96)}
		for _, buffer := range buffers {
			buffer.Alignment = max(t.Bytes(), oneOf(s, 4, 16, 16))
		}
		rows := sequence(2, func(int) *ir.Expr { return arith.Times(c.opaque(s.random.IntN(3)), oneOf[int64](s, 1, 2, 16, 16)) })
		var body ir.Block
		for range 3 {
			target, source, to, from := oneOf(s, buffers...), oneOf(s, buffers...), oneOf(s, rows...), oneOf(s, rows...)
			first, shift := oneOf[int64](s, 0, 0, 3), oneOf[int64](s, 0, 0, 1, 16)
			for _, x := range oneOf(s, s.random.Perm(18)[:15], sequence(18, func(x int) int { return x })) {
				offset := first + int64(x)
				body = append(body, c.store(target, arith.Plus(to, offset), c.load(source, arith.Plus(from, offset+shift))))
			}
		}
		c.kernel.Body = body
	}
	s.check(t)
}
