package halgo

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parsed(t *testing.T, text string) Target {
	target, err := ParseTarget(text)
	require.NoError(t, err)
	return target
}

func TestTargetsPrintInCanonicalForm(t *testing.T) {
	for text, want := range map[string]string{
		"linux-64-x86-sse41-avx-sse41":                           "x86-64-linux-avx-sse41",
		"arm-64-linux-tune_k8-trace_all":                         "arm-64-linux-tune_k8-trace_all",
		"x86-32-osx-trace_stores-trace_loads-trace_realizations": "x86-32-osx-trace_all",
		"arm-64-android-vector_bits_256-sve2-tune_generic":       "arm-64-android-sve2-vector_bits_256",
		"arch_unknown-0-os_unknown":                              Target{}.String(),
		"hexagon-32-qurt-hvx":                                    "hexagon-32-qurt-hvx-hvx_128",
		"host":                                                   HostTarget().String(),
		"":                                                       HostTarget().String(),
	} {
		assert.Equal(t, want, parsed(t, text).String())
	}
	assert.True(t, parsed(t, "host-cuda").HasGPUFeature())
	assert.Equal(t, HostTarget(), parsed(t, "host-cuda").Without("cuda"))
	assert.Empty(t, parsed(t, "hexagon-32-qurt-hvx").Without("hvx_128").Features())
}

func TestMalformedTargetsAreRefused(t *testing.T) {
	for _, text := range []string{
		"cuda", "x86-64", "cuda-host", "host-arm", "x86-0-linux", "host-", "host-cudo", "host-vector_bits_",
	} {
		_, err := ParseTarget(text)
		assert.ErrorContains(t, err, "Did not understand Halide target "+text)
	}
	_, err := HostTarget().With("cudo")
	assert.ErrorContains(t, err, "cudo")
}

func TestNaturalVectorSize(t *testing.T) {
	for features, want := range map[string][2]int{
		"": {16, 4}, "-avx": {16, 8}, "-avx2": {32, 8}, "-avx512": {32, 16}, "-avx512_skylake": {64, 16},
	} {
		target := parsed(t, "x86-64-linux"+features)
		assert.Equal(t, want, [2]int{target.NaturalVectorSize(UInt8), target.NaturalVectorSize(Float32)}, features)
	}
}

func TestTargetsMapToOptions(t *testing.T) {
	options, err := parsed(t, "host-strict_float-trace_all-large_buffers").options()
	require.NoError(t, err)
	assert.True(t, options.StrictFloat && options.TraceLoads && !options.TracePipeline)
	assert.Equal(t, HostTarget().Features(), options.CPUFeatures)

	options, err = Target{}.options()
	require.NoError(t, err)
	assert.Nil(t, options.CPUFeatures)

	for text, named := range map[string]string{
		"host-opencl": "opencl", "host-avx512_knl": "avx512_knl", "wasm-32-wasmrt": "wasm",
	} {
		_, err := parsed(t, text).options()
		assert.ErrorContains(t, err, named)
	}
}

func FuzzParseTarget(f *testing.F) {
	for _, seed := range []string{
		"host-cuda", "x86-64-linux-tune_k8-trace_all-vector_bits_128", "arch_unknown-0-os_unknown-jit", "-",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if target, err := ParseTarget(text); err == nil {
			assert.Equal(t, target, parsed(t, target.String()))
		}
	})
}
