package codegen

import (
	"fmt"
	"math"
	"math/rand/v2"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

var allTypes = []ir.Type{
	ir.Bool, ir.Int8, ir.Int16, ir.Int32, ir.Int64, ir.UInt8, ir.UInt16, ir.UInt32, ir.UInt64,
	ir.Float16, ir.BFloat16, ir.Float32, ir.Float64,
}

// testCase is a kernel with its arguments.
type testCase struct {
	*suite
	kernel   *ir.Kernel
	contents map[*ir.Buffer][]ir.Value
	scalars  []ir.Value
	ulps     float64  // the error allowed in floats
	want     *outcome // if not the oracle's
}

// suite is cases that are compiled together.
type suite struct {
	machine
	pool   *ir.Pool
	random *rand.Rand
	cases  []*testCase
}

func (s *suite) newCase(label ...any) *testCase {
	c := &testCase{suite: s, contents: map[*ir.Buffer][]ir.Value{}}
	c.kernel = &ir.Kernel{Name: fmt.Sprint("k", len(s.cases)), Label: fmt.Sprintln(label...)}
	if s.cuda {
		c.kernel.CUDA = &ir.CUDAKernel{}
	}
	s.cases = append(s.cases, c)
	return c
}

func oneOf[T any](s *suite, items ...T) T { return items[s.random.IntN(len(items))] }

// value favors the numbers at which operations change their behavior.
func (s *suite) value(t ir.Type) ir.Value {
	power := s.random.IntN(65)
	if !t.IsFloat() {
		small := int64(s.random.IntN(int(t.Bits)+8) - 4)
		return ir.IntValue(t, oneOf(s, s.random.Int64()-s.random.Int64(), small, 1<<(power%int(t.Bits))+small%2,
			oneOf(s, 0, -1, t.Lowest().Int(), t.Highest().Int())))
	}
	size := oneOf(s, ir.FromStored(t, s.random.Uint64()).Float(), s.random.Float64(), s.random.Float64()*120,
		float64(s.random.IntN(20))/2, math.Ldexp(1+s.random.Float64(), -power/2),
		math.Ldexp(oneOf(s, 1, 1-0x1p-24, 1+0x1p-8, 1+0x1p-11), oneOf(s, 7, 8, 15, 16, 31, 32, 63, 64)),
		oneOf(s, 0, 1, math.Inf(1), math.NaN()))
	if math.IsNaN(size) { // whose sign and payload nothing promises to keep
		return ir.FloatValue(t, math.NaN())
	}
	return ir.FloatValue(t, size*oneOf(s, 1.0, 1, -1))
}

// buffer adds an argument with random contents.
func (c *testCase) buffer(t ir.Type, size int) *ir.Buffer {
	buffer := c.pool.Buffer("*/ buffer", t, ir.External)
	c.kernel.Buffers = append(c.kernel.Buffers, ir.Access{Buffer: buffer, Read: true, Write: true})
	c.contents[buffer] = sequence(size, func(int) ir.Value { return c.value(t) })
	return buffer
}

// wholeNumbers adds an argument that holds numbers below a limit, on which even float sums are exact.
func (c *testCase) wholeNumbers(t ir.Type, size, limit int) *ir.Buffer {
	buffer := c.buffer(t, 0)
	c.contents[buffer] = sequence(size, func(int) ir.Value { return ir.Number(t, int64(c.random.IntN(limit))).Value })
	return buffer
}

func (c *testCase) scalar(t ir.Type, v ir.Value) *ir.Expr {
	scalar := c.pool.Variable("*/ scalar", t, ir.Known{})
	c.kernel.Scalars, c.scalars = append(c.kernel.Scalars, scalar), append(c.scalars, v)
	return scalar
}

// opaque is a number that the printer cannot see.
func (c *testCase) opaque(n int) *ir.Expr { return c.scalar(ir.Int32, ir.Value(n)) }

func (c *testCase) index(offset *ir.Expr) []*ir.Expr {
	if c.cuda {
		return []*ir.Expr{offset}
	}
	return []*ir.Expr{arith.Cast(ir.Int64, offset)}
}

func (c *testCase) load(buffer *ir.Buffer, offset *ir.Expr) *ir.Expr {
	return ir.Load(buffer, c.index(offset)...)
}

func (c *testCase) store(buffer *ir.Buffer, offset, value *ir.Expr) *ir.Store {
	return &ir.Store{Buffer: buffer, Index: c.index(offset), Value: value}
}

// loop is a loop from 0, which on the GPU is always serial.
func (c *testCase) loop(kind ir.LoopKind, extent int, body func(i *ir.Expr) ir.Stmt) ir.Stmt {
	if c.cuda {
		kind = ir.Serial
	}
	i := counter(c.pool, extent)
	return &ir.For{Var: i, Min: ir.Int(0), Max: ir.Int(int64(extent - 1)), Kind: kind, Body: body(i)}
}

// tiled runs body for x from 0 to size-1, a multiple of lanes, in vectors.
func (c *testCase) tiled(size, lanes int, body func(x *ir.Expr) ir.Stmt) ir.Stmt {
	return c.loop(ir.Serial, size/lanes, func(outer *ir.Expr) ir.Stmt {
		return c.loop(ir.Vectorized, lanes, func(lane *ir.Expr) ir.Stmt {
			return body(arith.Add(arith.Times(outer, int64(lanes)), lane))
		})
	})
}

// lanes picks a vector size, so that small, native and oversized vectors all come up.
func (s *suite) lanes() int { return oneOf(s, 2, 4, 8, 8, 16, 16, 32, 64) }
