package codegen_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"halgo/internal/arith"
	"halgo/internal/codegen/cpu"
	"halgo/internal/codegen/kerneltest"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

func TestSourcesAreRepeatableAndHoldNoNames(t *testing.T) {
	for _, m := range kerneltest.Machines() {
		s := kerneltest.NewSuite(m, 0)
		s.AddEveryCast()
		sources, kernels := s.Sources(t), 0
		assert.Equal(t, sources, s.Sources(t))
		for _, source := range sources {
			assert.NotContains(t, source.Text, "*/ buffer")
			kernels += len(source.Kernels)
		}
		assert.Len(t, s.Cases, kernels)
		assert.True(t, m.CUDA || len(sources) > 1, "this much code is split")
	}
}

func TestInvariantsLeaveLoopsAndAreComputedOnce(t *testing.T) {
	s := kerneltest.NewSuite(kerneltest.CPU("gcc"), 0)
	c := s.NewCase()
	input, output := c.Buffer(ir.Float32, 0), c.Buffer(ir.Float32, 0)
	invariant := ir.Math("sin", c.Load(input, ir.Int(0)))
	c.Kernel.Body = c.Loop(ir.Serial, 9, func(x *ir.Expr) ir.Stmt {
		return ir.Block{c.Store(output, x, invariant), c.Store(output, arith.Plus(x, 9), invariant)}
	})
	before, inside, _ := strings.Cut(strings.TrimPrefix(s.Sources(t)[0].Text, plan.ABI), "for (")
	assert.Equal(t, 1, strings.Count(before, "sinf"))
	assert.NotContains(t, inside, "sinf")
}

func TestMalformedKernelsAreRefused(t *testing.T) {
	s := kerneltest.NewSuite(kerneltest.CPU("gcc"), 0)
	c := s.NewCase("brighten")
	output := c.Buffer(ir.Int32, 0)
	for _, body := range []ir.Stmt{
		c.Store(output, ir.Int(0), s.Pool.Variable("unbound", ir.Int32, ir.Known{})),
		c.Store(output, ir.Int(0), ir.Apply(ir.OpLikely, c.Opaque(0))),
		&ir.Store{Buffer: output, Index: slices.Repeat(c.Index(ir.Int(0)), 2), Value: ir.Int(0)},
		&ir.Assert{Cond: ir.Truth(true)},
	} {
		c.Kernel.Body = body
		_, err := cpu.Sources([]*ir.Kernel{c.Kernel}, cpu.Options{})
		assert.ErrorContains(t, err, "brighten")
	}
}
