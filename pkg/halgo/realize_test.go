package halgo

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/pkg/runtime"
	"halgo/tests/handplan"
)

func TestMain(m *testing.M) { handplan.Main(m) }

func realized(t *testing.T, f Func, options RunOptions, sizes ...int) []float32 {
	outputs, err := f.Pipeline().Realize(options, sizes...)
	require.NoError(t, err)
	return handplan.Values(t, outputs[0], options.Options)
}

// scaledShift is out(x, y) = source(x+1, y) * gain.
func scaledShift() (out Func, pure Stage, source ImageParam, gain Param) {
	x, y := NewVar("x"), NewVar("y")
	out, source, gain = NewFunc("out"), NewImageParam(Float32, 2, "source"), NewParam(Float32, "gain")
	return out, out.Ref(x, y).Set(source.At(x.Expr().Add(1), y).Mul(gain)), source, gain
}

func TestGoroutinesRealizeOnePipelineWithTheirOwnParams(t *testing.T) {
	out, _, source, gain := scaledShift()
	var callers sync.WaitGroup
	for _, g := range []float32{1, 2, 3, 4} {
		callers.Go(func() {
			options := RunOptions{Params: map[Input]any{source: handplan.Image(t, 3, 2), gain: g}}
			assert.Equal(t, []float32{g, 2 * g, 4 * g, 5 * g}, realized(t, out, options, 2, 2))
		})
	}
	callers.Wait()
}

func TestTheTargetOrTheArraysCanAskForCUDA(t *testing.T) {
	driver := handplan.UseStandIn(t)
	out, _, source, gain := scaledShift()
	resident := handplan.Image(t, 3, 1)
	require.NoError(t, resident.CopyToDevice(runtime.Options{}))
	defer func() { assert.NoError(t, resident.DeviceFree(runtime.Options{})) }()
	for target, image := range map[Target]*runtime.Buffer{parsed(t, "host-cuda"): handplan.Image(t, 3, 1), {}: resident} {
		driver.ClearCalls()
		assert.Equal(t, []float32{2, 4},
			realized(t, out, RunOptions{Target: target, Params: map[Input]any{source: image, gain: 2}}, 2, 1))
		assert.NotEmpty(t, driver.Calls())
	}
	realized(t, out, RunOptions{Params: map[Input]any{source: handplan.Image(t, 3, 1), gain: 2}}, 2, 1)
	assert.Empty(t, driver.Calls())
}

func TestJITRecompilesOnlyAfterAChange(t *testing.T) {
	out, pure, _, _ := scaledShift()
	jit := func() *Callable {
		callable, err := out.Pipeline().JIT(Target{})
		require.NoError(t, err)
		return callable
	}
	first := jit()
	out.Pipeline().Handlers().Set(runtime.Handlers{Print: runtime.DefaultPrint})
	assert.Same(t, first, jit())
	pure.Vectorize(NewVar("x"), 4)
	second := jit()
	assert.NotSame(t, first, second)
	out.Pipeline().InvalidateCache()
	assert.NotSame(t, second, jit())
}

func TestRealizeComputesTheLargerRegionAndCrops(t *testing.T) {
	x, f := NewVar("x"), NewFunc("f")
	f.Ref(x).Set(Cast(Float32, x)).Vectorize(x, 8, RoundUp)
	assert.Equal(t, handplan.Ramp(11), realized(t, f, RunOptions{}, 11))
	assert.Empty(t, realized(t, f, RunOptions{}, 0))
	tight, err := runtime.NewBuffer(Float32, 11)
	require.NoError(t, err)
	assert.ErrorContains(t, f.Pipeline().RealizeInto(RunOptions{}, tight), "15")
}

func TestRealizeFollowsADeclaredLayout(t *testing.T) {
	x, c, f := NewVar("x"), NewVar("c"), NewFunc("f")
	f.Ref(x, c).Set(Cast(Float32, c.Expr().Mul(4).Add(x)))
	f.OutputBuffers()[0].Dim(0).SetStride(3)
	f.OutputBuffers()[0].Dim(1).SetStride(1).SetBounds(0, 3)
	assert.Equal(t, handplan.Ramp(8), realized(t, f, RunOptions{}, 4, 2))
}

func TestInferInputBounds(t *testing.T) {
	out, _, source, gain := scaledShift()
	regions, err := out.Pipeline().InferInputBounds(RunOptions{Params: map[Input]any{gain: 1}}, 5, 3)
	require.NoError(t, err)
	assert.Equal(t, map[ImageParam][]runtime.Dim{source: {{Min: 1, Extent: 5, Stride: 1}, {Extent: 3, Stride: 5}}},
		regions)
}

func TestCallsNameTheirFaultyArgument(t *testing.T) {
	out, _, source, gain := scaledShift()
	callable, err := out.Pipeline().Compile(HostTarget(), gain, source)
	require.NoError(t, err)
	image := handplan.Image(t, 3, 2)
	for want, args := range map[string][]any{
		"takes 3 arguments (gain, source, out)": {2},
		"gain must be a float32, not a string":  {"2", image, image},
		"source must be a *runtime.Buffer":      {2, nil, image},
		"source is accessed at 3":               {2, image, image},
	} {
		assert.ErrorContains(t, callable.Call(runtime.Options{}, args...), want)
	}
	_, err = out.Pipeline().Realize(RunOptions{}, 2, 2)
	assert.ErrorContains(t, err, "is not bound")
	_, err = out.Pipeline().Compile(HostTarget(), nil)
	assert.ErrorContains(t, err, "input 0 of the callable is undefined")
}
