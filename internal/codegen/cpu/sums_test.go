package cpu_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/arith"
	"halgo/internal/codegen/kerneltest"
	"halgo/internal/ir"
	"halgo/internal/lang"
)

// term is a function of two elements, with the instruction that sums it on x86, if there is one.
type term struct {
	from, to    ir.Type
	of          func(a, b *ir.Expr, to ir.Type) *ir.Expr
	instruction string
}

func product(a, b *ir.Expr, to ir.Type) *ir.Expr { return ir.Mul(ir.Cast(to, a), ir.Cast(to, b)) }

func distance(a, b *ir.Expr, to ir.Type) *ir.Expr {
	e, _ := lang.Apply("absd", lang.Of(a), lang.Of(b))
	return ir.Cast(to, e)
}

func magnitude(a, b *ir.Expr, to ir.Type) *ir.Expr {
	return ir.Cast(to, lang.Abs(ir.Sub(ir.Cast(ir.Int32, a), ir.Cast(ir.Int32, b))))
}

func square(a, b *ir.Expr, to ir.Type) *ir.Expr {
	difference := ir.Sub(ir.Cast(to, a), ir.Cast(to, b))
	return ir.Mul(difference, difference)
}

func differingBits(a, b *ir.Expr, to ir.Type) *ir.Expr {
	return ir.Cast(to, ir.Math("popcount", ir.Apply(ir.OpXor, a, b)))
}

var terms = []term{
	{ir.UInt8, ir.UInt16, distance, "psadbw"}, {ir.UInt8, ir.Int64, distance, "psadbw"},
	{ir.UInt8, ir.Int32, magnitude, "psadbw"}, {ir.Int8, ir.Int32, distance, "psadbw"}, {ir.Int8, ir.Int32, magnitude, ""},
	{ir.UInt8, ir.Int32, square, "pmaddwd"}, {ir.Int8, ir.Int32, product, "pmaddwd"},
	{ir.Int16, ir.Int32, product, "pmaddwd"}, {ir.Int16, ir.Int32, square, ""}, {ir.UInt16, ir.UInt32, product, ""},
	{ir.UInt8, ir.Float32, distance, ""}, {ir.UInt8, ir.Int32, differingBits, "psadbw"},
	{ir.UInt32, ir.UInt32, differingBits, ""},
}

// imported is an expression as lowering leaves it.
func imported(e *ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op == ir.OpNamed {
			return recur(e.Args[0])
		}
		return arith.Reduce(e.MapArgs(recur))
	})(e)
}

// addRowSums adds a case that sums some rows of terms into a private element, in vectors along each row.
func addRowSums(s *kerneltest.Suite, each term, lanes int) {
	const rows = 5
	c := s.NewCase(each.from, each.to, "in", lanes, "lanes")
	a, b, output := c.Buffer(each.from, rows*lanes), c.Buffer(each.from, rows*lanes), c.Buffer(each.to, 1)
	total, zero := c.Pool.Buffer("total", each.to, ir.Stack), ir.Int(0)
	total.Elements = 1
	sum := c.Tiled(rows*lanes, lanes, func(x *ir.Expr) ir.Stmt {
		operand := imported(each.of(c.Load(a, x), c.Load(b, x), each.to))
		update := c.Store(total, zero, ir.Add(c.Load(total, zero), operand))
		update.Atomic = true
		return update
	})
	body := ir.Block{c.Store(total, zero, ir.Number(each.to, 1)), sum, c.Store(output, zero, c.Load(total, zero))}
	c.Kernel.Body = &ir.Allocate{Buffer: total, Size: ir.Number(ir.Int64, 1), Body: body}
}

func TestLanesAddUpToTheSerialSum(t *testing.T) {
	kerneltest.OnEveryMachine(t, 1, func(s *kerneltest.Suite) {
		for _, each := range terms {
			if !s.CUDA {
				addRowSums(s, each, kerneltest.OneOf(s, 2, 4, 8, 12))
				addRowSums(s, each, kerneltest.OneOf(s, 16, 23, 32, 64, 160))
			}
		}
	})
}

func TestNarrowTermsAreSummedAsTheyAreMade(t *testing.T) {
	for _, each := range terms {
		s := cpuSuite(t, "avx2")
		addRowSums(s, each, 16)
		sources := s.Sources(t)
		require.Len(t, sources, 1)
		for _, instruction := range []string{"psadbw", "pmaddwd"} {
			if instruction == each.instruction {
				assert.Contains(t, sources[0].Text, instruction, each)
			} else {
				assert.NotContains(t, sources[0].Text, instruction, each)
			}
		}
	}
}
