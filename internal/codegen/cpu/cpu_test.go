package cpu_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/codegen/cpu"
	"halgo/internal/codegen/kerneltest"
	"halgo/internal/ir"
)

func cpuSuite(t *testing.T, features ...string) *kerneltest.Suite {
	if runtime.GOARCH != "amd64" && len(features) > 0 {
		t.Skip("x86 features have no effect here")
	}
	return kerneltest.NewSuite(kerneltest.CPU("gcc", features...), 0)
}

func TestPortableCodeCompilesForARM(t *testing.T) {
	s := cpuSuite(t)
	s.AddEveryCast()
	for _, source := range s.Sources(t) {
		path := filepath.Join(t.TempDir(), "kernels.c")
		require.NoError(t, os.WriteFile(path, []byte(source.Text), 0o600))
		kerneltest.Execute(t, "clang",
			append(source.Flags, "--target=aarch64-linux-gnu", "-O1", "-S", "-o", path+".s", path)...)
	}
}

func TestVectorBytes(t *testing.T) {
	cpuSuite(t, "sse41")
	for features, bytes := range map[string]int{
		"": 16, "sse41 avx": 16, "avx2": 32, "avx512 avx512_knl": 32, "avx512_zen4": 64,
	} {
		assert.Equal(t, bytes, cpu.VectorBytes(append([]string{}, strings.Fields(features)...)), features)
	}
}

func TestAccessesTakeTheCheapestForm(t *testing.T) {
	for name, form := range map[string]string{
		"dense": "*(unaligned_f32x8 *)", "stride 2": "pshufb", "stride 3": "shufps", "aligned half": "vbroadcasti128",
		"half": "permd", "zigzag": "permd", "clamped": "permd", "resampled": "permd",
	} {
		s := cpuSuite(t, "avx2")
		c := s.NewCase()
		c.Kernel.Body = c.Tiled(64, 8, func(x *ir.Expr) ir.Stmt {
			return c.Store(c.Buffer(ir.Float32, 0), x, c.Load(c.Buffer(ir.Float32, 0), indexings(c)[name](x)))
		})
		assert.Contains(t, s.Sources(t)[0].Text, form, name)
	}
}

func TestChunksFillOneRegisterWithTheirWidestType(t *testing.T) {
	s := cpuSuite(t, "avx2")
	c := s.NewCase()
	c.Kernel.Body = c.Tiled(64, 64, func(x *ir.Expr) ir.Stmt {
		return c.Store(c.Buffer(ir.UInt16, 0), x, ir.Cast(ir.UInt16, c.Load(c.Buffer(ir.UInt8, 0), x)))
	})
	assert.Equal(t, 4, strings.Count(s.Sources(t)[0].Text, "*(unaligned_u16x16 *)"))
}
