// Package kerneltest serves the tests of the printer and its dialects. It builds kernels, runs what is printed for
// them with every compiler and instruction set at hand, and compares the results with an oracle's.
package kerneltest

import (
	"fmt"
	"math"
	"math/rand/v2"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// AllTypes lists the types that a kernel computes with.
var AllTypes = []ir.Type{
	ir.Bool, ir.Int8, ir.Int16, ir.Int32, ir.Int64, ir.UInt8, ir.UInt16, ir.UInt32, ir.UInt64,
	ir.Float16, ir.BFloat16, ir.Float32, ir.Float64,
}

// Sizes has a type of each size.
var Sizes = []ir.Type{ir.UInt8, ir.Int16, ir.Float32, ir.Int64}

// Case is a kernel with its arguments.
type Case struct {
	*Suite
	Kernel   *ir.Kernel
	Contents map[*ir.Buffer][]ir.Value
	scalars  []ir.Value
	ULPs     float64  // the error allowed in floats
	Want     *Outcome // if not the oracle's
}

// Suite is cases that are compiled together.
type Suite struct {
	Machine
	Pool   *ir.Pool
	Random *rand.Rand
	Cases  []*Case
}

// NewCase adds a case with an empty kernel.
func (s *Suite) NewCase(label ...any) *Case {
	c := &Case{Suite: s, Contents: map[*ir.Buffer][]ir.Value{}}
	c.Kernel = &ir.Kernel{Name: fmt.Sprint("k", len(s.Cases)), Label: fmt.Sprintln(label...)}
	if s.CUDA {
		c.Kernel.CUDA = &ir.CUDAKernel{}
	}
	s.Cases = append(s.Cases, c)
	return c
}

// OneOf picks an item at random.
func OneOf[T any](s *Suite, items ...T) T { return items[s.Random.IntN(len(items))] }

// Value favors the numbers at which operations change their behavior.
func (s *Suite) Value(t ir.Type) ir.Value {
	power := s.Random.IntN(65)
	if !t.IsFloat() {
		small := int64(s.Random.IntN(int(t.Bits)+8) - 4)
		return ir.IntValue(t, OneOf(s, s.Random.Int64()-s.Random.Int64(), small, 1<<(power%int(t.Bits))+small%2,
			OneOf(s, 0, -1, t.Lowest().Int(), t.Highest().Int())))
	}
	size := OneOf(s, ir.FromStored(t, s.Random.Uint64()).Float(), s.Random.Float64(), s.Random.Float64()*120,
		float64(s.Random.IntN(20))/2, math.Ldexp(1+s.Random.Float64(), -power/2),
		math.Ldexp(OneOf(s, 1, 1-0x1p-24, 1+0x1p-8, 1+0x1p-11), OneOf(s, 7, 8, 15, 16, 31, 32, 63, 64)),
		OneOf(s, 0, 1, math.Inf(1), math.NaN()))
	if math.IsNaN(size) { // whose sign and payload nothing promises to keep
		return ir.FloatValue(t, math.NaN())
	}
	return ir.FloatValue(t, size*OneOf(s, 1.0, 1, -1))
}

// Buffer adds an argument with random contents.
func (c *Case) Buffer(t ir.Type, size int) *ir.Buffer {
	buffer := c.Pool.Buffer("*/ buffer", t, ir.External)
	c.Kernel.Buffers = append(c.Kernel.Buffers, ir.Access{Buffer: buffer, Read: true, Write: true})
	c.Contents[buffer] = Sequence(size, func(int) ir.Value { return c.Value(t) })
	return buffer
}

// WholeNumbers adds an argument that holds numbers below a limit, on which even float sums are exact.
func (c *Case) WholeNumbers(t ir.Type, size, limit int) *ir.Buffer {
	buffer := c.Buffer(t, 0)
	c.Contents[buffer] = Sequence(size, func(int) ir.Value { return ir.Number(t, int64(c.Random.IntN(limit))).Value })
	return buffer
}

// Scalar adds a scalar argument.
func (c *Case) Scalar(t ir.Type, v ir.Value) *ir.Expr {
	scalar := c.Pool.Variable("*/ scalar", t, ir.Known{})
	c.Kernel.Scalars, c.scalars = append(c.Kernel.Scalars, scalar), append(c.scalars, v)
	return scalar
}

// Opaque is a number that the printer cannot see.
func (c *Case) Opaque(n int) *ir.Expr { return c.Scalar(ir.Int32, ir.Value(n)) }

// Index is an offset in the type that lowering gives it on this machine.
func (c *Case) Index(offset *ir.Expr) []*ir.Expr {
	if c.CUDA {
		return []*ir.Expr{offset}
	}
	return []*ir.Expr{arith.Cast(ir.Int64, offset)}
}

// Load reads an element.
func (c *Case) Load(buffer *ir.Buffer, offset *ir.Expr) *ir.Expr {
	return ir.Load(buffer, c.Index(offset)...)
}

// Store writes an element.
func (c *Case) Store(buffer *ir.Buffer, offset, value *ir.Expr) *ir.Store {
	return &ir.Store{Buffer: buffer, Index: c.Index(offset), Value: value}
}

// Loop is a loop from 0, which on the GPU is always serial.
func (c *Case) Loop(kind ir.LoopKind, extent int, body func(i *ir.Expr) ir.Stmt) ir.Stmt {
	if c.CUDA {
		kind = ir.Serial
	}
	i := c.Pool.Variable("counter", ir.Int32, ir.Known{Min: ir.Int(0), Max: ir.Int(int64(extent - 1))})
	return &ir.For{Var: i, Min: ir.Int(0), Max: ir.Int(int64(extent - 1)), Kind: kind, Body: body(i)}
}

// Tiled runs body for x from 0 to size-1, a multiple of lanes, in vectors.
func (c *Case) Tiled(size, lanes int, body func(x *ir.Expr) ir.Stmt) ir.Stmt {
	return c.Loop(ir.Serial, size/lanes, func(outer *ir.Expr) ir.Stmt {
		return c.Loop(ir.Vectorized, lanes, func(lane *ir.Expr) ir.Stmt {
			return body(arith.Add(arith.Times(outer, int64(lanes)), lane))
		})
	})
}

// Lanes picks a vector size, so that small, native and oversized vectors all come up.
func (s *Suite) Lanes() int { return OneOf(s, 2, 4, 8, 8, 16, 16, 32, 64) }

// Elementwise adds a case that applies an operation to random elements, in vectors and again in a plain loop.
func (s *Suite) Elementwise(label any, types []ir.Type, operation func(c *Case, args ...*ir.Expr) *ir.Expr) *Case {
	const size = 512
	lanes := s.Lanes()
	c := s.NewCase(label, types, "in", lanes, "lanes")
	inputs := ir.Map(types, func(t ir.Type) *ir.Buffer { return c.Buffer(t, size) })
	body := func(x *ir.Expr) ir.Stmt {
		result := operation(c, ir.Map(inputs, func(input *ir.Buffer) *ir.Expr { return c.Load(input, x) })...)
		return c.Store(c.Buffer(result.Type, size), x, result)
	}
	if c.Kernel.Body = c.Loop(ir.Serial, size, body); !s.CUDA {
		c.Kernel.Body = ir.Block{c.Kernel.Body, c.Tiled(size, lanes, body)}
	}
	return c
}

// AddEveryCast adds cases that between them use most of the printer.
func (s *Suite) AddEveryCast() {
	for i, t := range AllTypes {
		s.Elementwise("cast", []ir.Type{t}, func(_ *Case, args ...*ir.Expr) *ir.Expr {
			x := ir.Math("exp", ir.Cast(ir.Float32, args[0]))
			return ir.Cast(AllTypes[(i+5)%len(AllTypes)], ir.Apply(ir.OpStrict, ir.Apply(ir.OpMul, x, x)))
		})
	}
}

// Saturated limits an integer to the range of a narrower type.
func Saturated(e *ir.Expr, to ir.Type) *ir.Expr {
	if e = ir.Min(e, ir.Number(e.Type, to.Highest().Int())); e.Type.IsInt() {
		return ir.Max(e, ir.Number(e.Type, to.Lowest().Int()))
	}
	return e
}

// Sequence lists item(0) to item(n-1).
func Sequence[T any](n int, item func(int) T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = item(i)
	}
	return items
}
