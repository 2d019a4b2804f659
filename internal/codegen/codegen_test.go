package codegen

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/arith"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

func cpuSuite(t *testing.T, features ...string) *suite {
	if runtime.GOARCH != "amd64" && len(features) > 0 {
		t.Skip("x86 features have no effect here")
	}
	return newSuite(machine{compiler: "gcc", options: Options{Features: append([]string{}, features...)}}, 0)
}

// addEveryCast adds cases that between them use most of the printer.
func (s *suite) addEveryCast() {
	for i, t := range allTypes {
		s.elementwise("cast", []ir.Type{t}, func(_ *testCase, args ...*ir.Expr) *ir.Expr {
			x := ir.Math("exp", ir.Cast(ir.Float32, args[0]))
			return ir.Cast(allTypes[(i+5)%len(allTypes)], ir.Apply(ir.OpStrict, ir.Apply(ir.OpMul, x, x)))
		})
	}
}

func TestSourcesAreRepeatableAndHoldNoNames(t *testing.T) {
	for _, m := range machines() {
		s := newSuite(m, 0)
		s.addEveryCast()
		sources, kernels := s.sources(t), 0
		assert.Equal(t, sources, s.sources(t))
		for _, source := range sources {
			assert.NotContains(t, source.Text, "*/ buffer")
			kernels += len(source.Kernels)
		}
		assert.Len(t, s.cases, kernels)
		assert.True(t, m.cuda || len(sources) > 1, "this much code is split")
	}
}

func TestPortableCodeCompilesForARM(t *testing.T) {
	s := cpuSuite(t)
	s.addEveryCast()
	for _, source := range s.sources(t) {
		path := filepath.Join(t.TempDir(), "kernels.c")
		require.NoError(t, os.WriteFile(path, []byte(source.Text), 0o600))
		execute(t, "clang", append(source.Flags, "--target=aarch64-linux-gnu", "-O1", "-S", "-o", path+".s", path)...)
	}
}

func TestVectorBytes(t *testing.T) {
	cpuSuite(t, "sse41")
	for features, bytes := range map[string]int{"": 16, "sse41 avx": 16, "avx2": 32, "avx512 avx512_knl": 32, "avx512_zen4": 64} {
		assert.Equal(t, bytes, VectorBytes(append([]string{}, strings.Fields(features)...)), features)
	}
}

func TestAccessesTakeTheCheapestForm(t *testing.T) {
	for name, form := range map[string]string{
		"dense": "*(unaligned_f32x8 *)", "stride 3": "SHUFFLE(", "aligned half": "SHUFFLE(",
		"half": "permd", "zigzag": "permd", "clamped": "permd", "resampled": "permd",
	} {
		s := cpuSuite(t, "avx2")
		c := s.newCase()
		c.kernel.Body = c.tiled(64, 8, func(x *ir.Expr) ir.Stmt {
			return c.store(c.buffer(ir.Float32, 0), x, c.load(c.buffer(ir.Float32, 0), indexings(c)[name](x)))
		})
		assert.Contains(t, s.sources(t)[0].Text, form, name)
	}
}

func TestChunksFillOneRegisterWithTheirWidestType(t *testing.T) {
	s := cpuSuite(t, "avx2")
	c := s.newCase()
	c.kernel.Body = c.tiled(64, 64, func(x *ir.Expr) ir.Stmt {
		return c.store(c.buffer(ir.UInt16, 0), x, ir.Cast(ir.UInt16, c.load(c.buffer(ir.UInt8, 0), x)))
	})
	assert.Equal(t, 4, strings.Count(s.sources(t)[0].Text, "*(unaligned_u16x16 *)"))
}

func TestInvariantsLeaveLoopsAndAreComputedOnce(t *testing.T) {
	s := cpuSuite(t)
	c := s.newCase()
	input, output := c.buffer(ir.Float32, 0), c.buffer(ir.Float32, 0)
	invariant := ir.Math("sin", c.load(input, ir.Int(0)))
	c.kernel.Body = c.loop(ir.Serial, 9, func(x *ir.Expr) ir.Stmt {
		return ir.Block{c.store(output, x, invariant), c.store(output, arith.Plus(x, 9), invariant)}
	})
	before, inside, _ := strings.Cut(strings.TrimPrefix(s.sources(t)[0].Text, plan.ABI), "for (")
	assert.Equal(t, 1, strings.Count(before, "sinf"))
	assert.NotContains(t, inside, "sinf")
}

func TestAlignedCUDANeighborsMerge(t *testing.T) {
	for _, element := range sizes {
		s, count := newSuite(machines()[0], 0), 32/element.Bytes()
		c := s.newCase()
		input, output, row := c.buffer(element, 0), c.buffer(element, 0), arith.Times(c.opaque(0), 16)
		input.Alignment, output.Alignment = 16, 16
		c.kernel.Body = ir.Block(sequence(count, func(i int) ir.Stmt {
			at := func(shift int) *ir.Expr { return c.load(input, arith.Plus(row, int64(i+shift))) }
			return c.store(output, arith.Plus(row, int64(i)), add(at(-1), at(1)))
		}))
		text := s.sources(t)[0].Text
		assert.Equal(t, 2, strings.Count(text, "*(const uint4 *)"), element)
		assert.Equal(t, 2, strings.Count(text, "*(uint4 *)"), element)
	}
}

func TestCUDALoadsOverreachOnlyInThePipelinesOwnBuffers(t *testing.T) {
	for memory, wideLoads := range map[ir.Memory]int{ir.External: 1, ir.Heap: 3} {
		s := newSuite(machines()[0], 0)
		c, sum := s.newCase(), f32(0)
		input := c.buffer(ir.Float32, 0)
		input.Alignment, input.Memory = 16, memory
		for x := int64(1); x <= 10; x++ {
			sum = add(sum, c.load(input, ir.Int(x)))
		}
		c.kernel.Body = c.store(c.buffer(ir.Float32, 0), ir.Int(0), sum)
		assert.Equal(t, wideLoads, strings.Count(s.sources(t)[0].Text, "*(const uint4 *)"))
	}
}

func TestMalformedKernelsAreRefused(t *testing.T) {
	s := cpuSuite(t)
	c := s.newCase("brighten")
	output := c.buffer(ir.Int32, 0)
	for _, body := range []ir.Stmt{
		c.store(output, ir.Int(0), s.pool.Variable("unbound", ir.Int32, ir.Known{})),
		c.store(output, ir.Int(0), ir.Apply(ir.OpLikely, c.opaque(0))),
		&ir.Store{Buffer: output, Index: slices.Repeat(c.index(ir.Int(0)), 2), Value: ir.Int(0)},
		&ir.Assert{Cond: ir.Truth(true)},
	} {
		c.kernel.Body = body
		_, err := CPU([]*ir.Kernel{c.kernel}, Options{})
		assert.ErrorContains(t, err, "brighten")
	}
}
