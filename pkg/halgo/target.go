package halgo

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"halgo/internal/compile"
	"halgo/internal/toolchain"
)

// Target is a machine and a set of features, in Halide's terms. Targets can be compared. Compiling
// for the zero Target compiles for the host.
type Target struct {
	Arch       string // such as "x86" or "arm"; empty if unknown
	Bits       int
	OS         string // empty if unknown
	Processor  string // such as "tune_znver4"; empty for any
	VectorBits int

	features string // sorted, each after a hyphen
}

var (
	architectures    = strings.Fields("arm hexagon powerpc riscv wasm x86")
	operatingSystems = strings.Fields("android fuchsia ios linux noos osx qurt wasmrt windows")
	processors       = strings.Fields("tune_amdfam10 tune_bdver1 tune_bdver2 tune_bdver3 tune_bdver4 tune_btver1 " +
		"tune_btver2 tune_k8 tune_k8_sse3 tune_znver1 tune_znver2 tune_znver3 tune_znver4 tune_znver5")
	traceAll = []string{"trace_loads", "trace_realizations", "trace_stores"}
)

// HostTarget describes this machine's CPU.
func HostTarget() Target { return hostTarget() }

var hostTarget = sync.OnceValue(func() Target {
	arch := map[string]string{"amd64": "x86", "arm64": "arm", "ppc64le": "powerpc", "riscv64": "riscv"}[runtime.GOARCH]
	var features []string
	for _, set := range instructionSets {
		lacking := func(flag string) bool { return !slices.Contains(toolchain.HostCPUFlags(), flag) }
		if !slices.ContainsFunc(strings.Fields(set.cpuFlags), lacking) {
			features = append(features, set.Name)
		}
	}
	return Target{Arch: arch, Bits: 64, OS: runtime.GOOS}.withFeatures(features)
})

// ParseTarget reads arch-bits-os[-processor][-feature...], in which "host" may stand for the start.
func ParseTarget(text string) (Target, error) {
	if text == "" {
		return HostTarget(), nil
	}
	var t Target
	var features []string
	given := map[string]bool{}
	for i, word := range strings.Split(text, "-") {
		part := ""
		digits, isVectorBits := strings.CutPrefix(word, "vector_bits_")
		number, numberErr := strconv.ParseUint(digits, 10, 16)
		switch {
		case word == "host" && i == 0:
			t, features = HostTarget(), HostTarget().Features()
			part, given["arch"], given["bits"], given["os"] = "host", true, true, true
		case word == "arch_unknown" || slices.Contains(architectures, word):
			part, t.Arch = "arch", strings.TrimPrefix(word, "arch_unknown")
		case word == "0" || word == "32" || word == "64":
			part, t.Bits = "bits", int(number)
		case word == "os_unknown" || slices.Contains(operatingSystems, word):
			part, t.OS = "os", strings.TrimPrefix(word, "os_unknown")
		case word == "tune_generic" || slices.Contains(processors, word):
			part, t.Processor = "processor", strings.TrimPrefix(word, "tune_generic")
		case isVectorBits && numberErr == nil:
			part, t.VectorBits = "vector_bits", int(number)
		case word == "trace_all":
			features = append(features, traceAll...)
		case isFeature(word):
			features = append(features, word)
		default:
			return Target{}, targetError(text, fmt.Sprintf("%q is no architecture, operating system or feature", word))
		}
		if part != "" && given[part] {
			return Target{}, targetError(text, "it gives its "+part+" twice")
		}
		given[part] = true
	}
	switch {
	case !given["arch"] || !given["bits"] || !given["os"]:
		return Target{}, targetError(text, "it lacks its arch, bits or os")
	case t.Bits == 0 && (t.Arch != "" || t.OS != ""):
		return Target{}, targetError(text, "its bits must be 32 or 64")
	}
	return t.withFeatures(features), nil
}

func targetError(text, reason string) error {
	return fmt.Errorf("%s %s: %s. The format is arch-bits-os-processor-feature1-feature2-..., or host-feature1-..., "+
		"as in host-cuda. The host is %v", "Did not understand Halide target", text, reason, HostTarget())
}

func isFeature(name string) bool { return inFeatures(allFeatures, name) }

func inFeatures(features []TargetFeature, name string) bool {
	return slices.ContainsFunc(features, func(f TargetFeature) bool { return f.Name == name })
}

func (t Target) String() string {
	words := []string{cmp.Or(t.Arch, "arch_unknown"), strconv.Itoa(t.Bits), cmp.Or(t.OS, "os_unknown")}
	if t.Processor != "" {
		words = append(words, t.Processor)
	}
	if slices.ContainsFunc(traceAll, func(name string) bool { return !t.Has(name) }) {
		words = append(words, t.Features()...)
	} else {
		words = append(append(words, t.Without(traceAll...).Features()...), "trace_all")
	}
	if t.VectorBits != 0 {
		words = append(words, fmt.Sprint("vector_bits_", t.VectorBits))
	}
	return strings.Join(words, "-")
}

// Features lists the names of t's features in alphabetical order.
func (t Target) Features() []string { return strings.Split(t.features, "-")[1:] }

// hvxNames are two names of one feature. A target has both or neither.
var hvxNames = []string{"hvx", "hvx_128"}

func withSynonyms(names []string) []string {
	if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(hvxNames, name) }) {
		return slices.Concat(names, hvxNames)
	}
	return names
}

func (t Target) withFeatures(names []string) Target {
	t.features = strings.Join(append([]string{""}, slices.Compact(slices.Sorted(slices.Values(withSynonyms(names))))...),
		"-")
	return t
}

// Has reports whether t has a feature.
func (t Target) Has(feature string) bool { return slices.Contains(t.Features(), feature) }

// With is t with more features.
func (t Target) With(features ...string) (Target, error) {
	for _, name := range features {
		if !isFeature(name) {
			return t, fmt.Errorf("%q is not a target feature", name)
		}
	}
	return t.withFeatures(append(t.Features(), features...)), nil
}

// Without is t with fewer features.
func (t Target) Without(features ...string) Target {
	features = withSynonyms(features)
	return t.withFeatures(slices.DeleteFunc(t.Features(), func(name string) bool {
		return slices.Contains(features, name)
	}))
}

func (t Target) hasAny(features ...string) bool { return slices.ContainsFunc(features, t.Has) }

// HasGPUFeature reports whether t names any GPU API.
func (t Target) HasGPUFeature() bool {
	return t.hasAny("cuda", "opencl", "metal", "d3d12compute", "vulkan", "webgpu")
}

// SupportsType follows Halide in denying 64-bit types to the GPU APIs that lack them.
func (t Target) SupportsType(element Type) bool {
	switch {
	case element.Bits != 64:
		return true
	case t.Has("webgpu"):
		return false
	case element.IsFloat():
		return !t.hasAny("metal", "d3d12compute") && (!t.Has("opencl") || t.Has("cl_doubles")) &&
			(!t.Has("vulkan") || t.Has("vk_float64"))
	}
	return !t.hasAny("metal", "d3d12compute") && (!t.Has("vulkan") || t.Has("vk_int64"))
}

// NaturalVectorSize is the number of elements that fill a vector register.
func (t Target) NaturalVectorSize(element Type) int {
	bytes := 16
	switch {
	case t.Arch == "hexagon" && t.Has("hvx"):
		bytes = 128
	case t.VectorBits != 0 && t.hasAny("sve", "sve2", "rvv"):
		bytes = t.VectorBits / 8
	case t.Arch != "x86":
	case t.hasAny("avx512_skylake", "avx512_cannonlake", "avx512_sapphirerapids", "avx512_zen4", "avx512_zen5"),
		element.IsFloat() && t.hasAny("avx512", "avx512_knl"):
		bytes = 64
	case t.hasAny("avx2", "avx512", "avx512_knl"), element.IsFloat() && t.Has("avx"):
		bytes = 32
	}
	return bytes / max(element.Bytes(), 1)
}

// Supported reports whether halgo can compile for t and run the result here.
func (t Target) Supported() bool {
	_, err := t.options()
	return err == nil
}

// options checks that code for t can run here.
func (t Target) options() (compile.Options, error) {
	host := HostTarget()
	options := compile.Options{
		StrictFloat: t.Has("strict_float"), Sanitize: t.Has("asan"), Features: t.Features(),
		TraceLoads: t.Has("trace_loads"), TraceStores: t.Has("trace_stores"),
		TraceRealizations: t.Has("trace_realizations"), TracePipeline: t.Has("trace_pipeline"),
	}
	if t.Arch != "" || t.OS != "" || t.Bits != 0 {
		if t.Arch != host.Arch || t.OS != host.OS || t.Bits != host.Bits {
			return options, fmt.Errorf("halgo compiles only for the machine that it runs on, %v, and not for the target %v",
				host, t)
		}
		options.CPUFeatures = []string{}
	} else {
		options.Features = append(options.Features, host.Features()...)
	}
	for _, name := range t.Features() {
		switch {
		case inFeatures(missingFeatures, name):
			return options, fmt.Errorf("halgo does not support the target feature %s; remove it from the target", name)
		case inFeatures(honouredFeatures, name), inFeatures(harmlessFeatures, name):
		case !host.Has(name):
			return options, fmt.Errorf("the target feature %s needs instructions that this CPU lacks; the host is %v", name,
				host)
		case options.CPUFeatures != nil:
			options.CPUFeatures = append(options.CPUFeatures, name)
		}
	}
	return options, nil
}
