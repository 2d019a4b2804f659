package halgo_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	hl "halgo/pkg/halgo"
	"halgo/pkg/runtime"
)

func TestErrorsOfDefinitionsAndDirectivesSayWhere(t *testing.T) {
	source, wrong, right := hl.NewImageParam(hl.UInt8, 1, "source"), hl.NewFunc("wrong"), hl.NewFunc("right")
	wrong.Ref(vx).Set(source.At(vx, vx))
	_, err := wrong.Pipeline().Compile(hl.HostTarget(), source)
	assert.Regexp(t, `origin_test.go:\d+: Buffer "source" was called with 2 arguments`, err)

	right.Ref(vx).Set(source.At(vx)).Vectorize(hl.NewVar("missing"), 4)
	assert.Regexp(t, `origin_test.go:\d+: .*right`, right.Err())
}

func TestErrorsOfCallsNameTheDefinitionAndHoldNoData(t *testing.T) {
	source, gain, out := hl.NewImageParam(hl.UInt8, 1, "source"), hl.NewParam(hl.Float32, "gain"), hl.NewFunc("out")
	out.Ref(vx).Set(source.At(vx.Expr().Add(1)).Mul(gain))
	callable, err := out.Pipeline().Compile(hl.HostTarget(), source, gain)
	require.NoError(t, err)
	pixels := make([]uint8, 1000)
	input, err := runtime.FromSlice(pixels, len(pixels))
	require.NoError(t, err)
	output, err := runtime.NewBuffer(hl.Float32, len(pixels))
	require.NoError(t, err)

	assert.Regexp(t, `read by Func "out" \(.*origin_test.go:\d+\)`, callable.Call(runtime.Options{}, input, 1.0, output))
	assert.ErrorContains(t, callable.Call(runtime.Options{}, input, 1e50, output),
		"gain is 1e+50, which does not fit a float32")
	assert.EqualError(t, callable.Call(runtime.Options{}, pixels, 1.0, output),
		"the argument source must be a *runtime.Buffer that is not nil, not a []uint8: wrap a slice with runtime.FromSlice")
}

func TestAnUpdateMayNotDropTheConditionOnItsValues(t *testing.T) {
	f, r := defined("f", vx), box(100)
	r.Where(f.At(vx).LT(10))
	f.Ref(vx).Accumulate("+", 1)
	_, err := f.Pipeline().Compile(hl.HostTarget())
	assert.ErrorContains(t, err, "would run once")
}
