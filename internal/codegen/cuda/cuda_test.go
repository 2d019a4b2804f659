package cuda_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/codegen/kerneltest"
	"halgo/internal/ir"
)

func TestSmallQuotientsAreExact(t *testing.T) {
	s := kerneltest.NewSuite(kerneltest.GPU, 0)
	for _, divisor := range []int64{3, 7, 9, 25, 255, 641, 65535} {
		for _, most := range []int{255, 2295, math.MaxUint16} {
			c := s.NewCase(most, "by", divisor)
			c.Kernel.Body = c.Loop(ir.Serial, 700, func(x *ir.Expr) ir.Stmt { // errors grow with the numerator
				numerator := arith.Max(arith.Sub(ir.Int(int64(most)), x), ir.Int(0))
				return c.Store(c.Buffer(ir.Int32, 700), x, codegen.With(ir.OpDiv, numerator, divisor))
			})
		}
	}
	s.Check(t)
}

func TestAlignedNeighborsMerge(t *testing.T) {
	for _, element := range kerneltest.Sizes {
		s, count := kerneltest.NewSuite(kerneltest.GPU, 0), 32/element.Bytes()
		c := s.NewCase()
		input, output, row := c.Buffer(element, 0), c.Buffer(element, 0), arith.Times(c.Opaque(0), 16)
		input.Alignment, output.Alignment = 16, 16
		c.Kernel.Body = ir.Block(kerneltest.Sequence(count, func(i int) ir.Stmt {
			at := func(shift int) *ir.Expr { return c.Load(input, arith.Plus(row, int64(i+shift))) }
			return c.Store(output, arith.Plus(row, int64(i)), ir.Add(at(-1), at(1)))
		}))
		text := s.Sources(t)[0].Text
		assert.Equal(t, 2, strings.Count(text, "*(const uint4 *)"), element)
		assert.Equal(t, 2, strings.Count(text, "*(uint4 *)"), element)
	}
}

func TestLoadsOverreachOnlyInThePipelinesOwnBuffers(t *testing.T) {
	for memory, wideLoads := range map[ir.Memory]int{ir.External: 1, ir.Heap: 3} {
		s := kerneltest.NewSuite(kerneltest.GPU, 0)
		c, sum := s.NewCase(), ir.Float(ir.Float32, 0)
		input := c.Buffer(ir.Float32, 0)
		input.Alignment, input.Memory = 16, memory
		for x := int64(1); x <= 10; x++ {
			sum = ir.Add(sum, c.Load(input, ir.Int(x)))
		}
		c.Kernel.Body = c.Store(c.Buffer(ir.Float32, 0), ir.Int(0), sum)
		assert.Equal(t, wideLoads, strings.Count(s.Sources(t)[0].Text, "*(const uint4 *)"))
	}
}

func TestMergedAccessesKeepTheirOrder(t *testing.T) {
	s := kerneltest.NewSuite(kerneltest.GPU, 0)
	for i := range 8 * len(kerneltest.AllTypes) {
		t := kerneltest.AllTypes[i%len(kerneltest.AllTypes)]
		c := s.NewCase(i, t)
		buffers := []*ir.Buffer{c.Buffer(t, 96), c.Buffer(t, 96)}
		for _, buffer := range buffers {
			buffer.Alignment = max(t.Bytes(), kerneltest.OneOf(s, 4, 16, 16))
		}
		rows := kerneltest.Sequence(2, func(int) *ir.Expr {
			return arith.Times(c.Opaque(s.Random.IntN(3)), kerneltest.OneOf[int64](s, 1, 2, 16, 16))
		})
		var body ir.Block
		for range 3 {
			target, source, to, from := kerneltest.OneOf(s, buffers...), kerneltest.OneOf(s, buffers...),
				kerneltest.OneOf(s, rows...), kerneltest.OneOf(s, rows...)
			first, shift := kerneltest.OneOf[int64](s, 0, 0, 3), kerneltest.OneOf[int64](s, 0, 0, 1, 16)
			for _, x := range kerneltest.OneOf(s, s.Random.Perm(18)[:15],
				kerneltest.Sequence(18, func(x int) int { return x })) {
				offset := first + int64(x)
				body = append(body, c.Store(target, arith.Plus(to, offset), c.Load(source, arith.Plus(from, offset+shift))))
			}
		}
		c.Kernel.Body = body
	}
	s.Check(t)
}

func TestTheArmsOfABranchKeepTheirOwnAccesses(t *testing.T) {
	s := kerneltest.NewSuite(kerneltest.GPU, 0)
	c := s.NewCase()
	output, row := c.Buffer(ir.Int32, 0), c.Opaque(0)
	store := func(value int64) ir.Stmt { return c.Store(output, arith.Times(row, 9), ir.Int(value)) }
	c.Kernel.Body = &ir.If{Cond: arith.EQ(row, ir.Int(0)), Then: store(1), Else: store(2)}
	assert.Contains(t, s.Sources(t)[0].Text, `asm volatile("");`)
}
