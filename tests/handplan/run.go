package handplan

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"halgo/internal/ir"
	"halgo/pkg/runtime"
	"halgo/tests/standin"
)

// Main runs a package's tests with a disk cache of their own.
func Main(m *testing.M) {
	folder, err := os.MkdirTemp("", "halgo-test-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(folder)
	settings := runtime.CurrentSettings()
	settings.CacheDir, settings.Threads = folder, 4
	runtime.Configure(settings)
	m.Run()
}

// Configure changes the settings until the test ends.
func Configure(t testing.TB, change func(*runtime.Settings)) {
	before, after := runtime.CurrentSettings(), runtime.CurrentSettings()
	change(&after)
	runtime.Configure(after)
	t.Cleanup(func() { runtime.Configure(before) })
}

// UseStandIn makes the stand-in the CUDA driver and NVRTC.
func UseStandIn(t *testing.T) *standin.Driver {
	driver := standin.Load(t)
	Configure(t, func(s *runtime.Settings) { s.CUDADriver, s.NVRTC = driver.Path, []string{driver.Path} })
	return driver
}

// Executable makes the chain runnable.
func (c *Chain) Executable() *runtime.Executable {
	return runtime.NewExecutable(c, runtime.Config{Name: "chain"})
}

// Apply computes what the chain should.
func (c *Chain) Apply(values []float32, gain float32) []float32 {
	return ir.Map(values, func(x float32) float32 {
		for range c.Stages {
			x = x*gain + 1
		}
		return x
	})
}

// Request is a call of a chain.
func Request(in *runtime.Buffer, gain float32, out *runtime.Buffer, options runtime.Options) *runtime.Request {
	scalar, _ := runtime.Scalar(ir.Float32, gain)
	return &runtime.Request{
		Args: []runtime.Arg{in.Arg(), scalar, out.Arg()}, Buffers: []*runtime.Buffer{in, nil, out}, Options: options,
	}
}

// Ramp lists 0, 1, 2 and so on.
func Ramp(count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(i)
	}
	return values
}

// Image is a dense Buffer that holds a ramp.
func Image(t testing.TB, width, height int) *runtime.Buffer {
	buffer, err := runtime.FromSlice(Ramp(width*height), width, height)
	require.NoError(t, err)
	return buffer
}

// Values reads a Buffer from wherever it is current.
func Values(t testing.TB, buffer *runtime.Buffer, options runtime.Options) []float32 {
	host, err := buffer.HostCopy(options)
	require.NoError(t, err)
	values, err := runtime.ToSlice[float32](host)
	require.NoError(t, err)
	return values
}

// Allocations counts the Go allocations of work. It takes the fewest of several runs, since under
// the race detector a sync.Pool drops items at random.
func Allocations(work func()) float64 {
	return slices.Min(ir.Map(make([]int, 30), func(int) float64 { return testing.AllocsPerRun(1, work) }))
}
