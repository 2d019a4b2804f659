package halgo

import "slices"

// TargetFeature is a feature that a Target can name.
type TargetFeature struct {
	Enum string // as Halide's enumeration spells it
	Name string // as a target's string does
}

// TargetFeatures lists all the features, including those that halgo refuses to compile for.
func TargetFeatures() []TargetFeature { return slices.Clone(allFeatures) }

var allFeatures = func() []TargetFeature {
	all := slices.Concat(honouredFeatures, harmlessFeatures, missingFeatures)
	for _, set := range instructionSets {
		all = append(all, set.TargetFeature)
	}
	return all
}()

var honouredFeatures = []TargetFeature{
	{"Debug", "debug"}, {"CUDA", "cuda"}, {"StrictFloat", "strict_float"}, {"ASAN", "asan"},
	{"TraceLoads", "trace_loads"}, {"TraceStores", "trace_stores"}, {"TraceRealizations", "trace_realizations"},
	{"TracePipeline", "trace_pipeline"},
}

// instructionSets come with the flags of /proc/cpuinfo that they need.
var instructionSets = []struct {
	TargetFeature
	cpuFlags string
}{
	{TargetFeature{"SSE41", "sse41"}, "sse4_1"},
	{TargetFeature{"AVX", "avx"}, "avx"},
	{TargetFeature{"AVX2", "avx2"}, "avx2 fma f16c"},
	{TargetFeature{"AVXVNNI", "avxvnni"}, "avx_vnni"},
	{TargetFeature{"FMA", "fma"}, "fma"},
	{TargetFeature{"FMA4", "fma4"}, "fma4"},
	{TargetFeature{"F16C", "f16c"}, "f16c"},
	{TargetFeature{"AVX512", "avx512"}, "avx512f avx512cd avx512bw avx512dq avx512vl"},
	{TargetFeature{"AVX512_KNL", "avx512_knl"}, "avx512f avx512er"},
	{TargetFeature{"AVX512_Skylake", "avx512_skylake"}, "avx512f avx512bw avx512dq avx512vl"},
	{TargetFeature{"AVX512_Cannonlake", "avx512_cannonlake"}, "avx512vbmi avx512ifma"},
	{TargetFeature{"AVX512_SapphireRapids", "avx512_sapphirerapids"}, "avx512_bf16 amx_tile"},
	{TargetFeature{"AVX512_Zen4", "avx512_zen4"}, "avx512_bf16 avx512vbmi sse4a"},
	{TargetFeature{"AVX512_Zen5", "avx512_zen5"}, "avx512_vp2intersect avx512_bf16 sse4a"},
	{TargetFeature{"ARMDotProd", "arm_dot_prod"}, "asimddp"},
	{TargetFeature{"ARMFp16", "arm_fp16"}, "asimdhp"},
}

// harmlessFeatures change nothing: halgo always does what they ask, or has nothing they apply to.
var harmlessFeatures = []TargetFeature{
	{"JIT", "jit"}, {"EnableBacktraces", "enable_backtraces"}, {"NoAsserts", "no_asserts"},
	{"NoBoundsQuery", "no_bounds_query"}, {"UserContext", "user_context"}, {"NoRuntime", "no_runtime"},
	{"CPlusPlusMangling", "c_plus_plus_name_mangling"}, {"LargeBuffers", "large_buffers"},
	{"EnableLLVMLoopOpt", "enable_llvm_loop_opt"}, {"LLVMLargeCodeModel", "llvm_large_code_model"},
	{"CUDACapability30", "cuda_capability_30"}, {"CUDACapability32", "cuda_capability_32"},
	{"CUDACapability35", "cuda_capability_35"}, {"CUDACapability50", "cuda_capability_50"},
	{"CUDACapability61", "cuda_capability_61"}, {"CUDACapability70", "cuda_capability_70"},
	{"CUDACapability75", "cuda_capability_75"}, {"CUDACapability80", "cuda_capability_80"},
	{"CUDACapability86", "cuda_capability_86"}, {"ARMv8a", "armv8a"}, {"ARMv81a", "armv81a"},
	{"ARMv82a", "armv82a"}, {"ARMv83a", "armv83a"}, {"ARMv84a", "armv84a"}, {"ARMv85a", "armv85a"},
	{"ARMv86a", "armv86a"}, {"ARMv87a", "armv87a"}, {"ARMv88a", "armv88a"}, {"ARMv89a", "armv89a"},
	{"CUDACapability89", "cuda_capability_89"}, {"CUDACapability90", "cuda_capability_90"},
	{"CUDACapability100", "cuda_capability_100"}, {"CUDACapability120", "cuda_capability_120"},
}

var missingFeatures = []TargetFeature{
	{"ARMv7s", "armv7s"}, {"NoNEON", "no_neon"}, {"VSX", "vsx"}, {"POWER_ARCH_2_07", "power_arch_2_07"},
	{"OpenCL", "opencl"}, {"CLDoubles", "cl_doubles"}, {"CLHalf", "cl_half"}, {"CLAtomics64", "cl_atomics64"},
	{"EGL", "egl"}, {"Profile", "profile"}, {"Metal", "metal"}, {"HexagonDma", "hexagon_dma"},
	{"HVX_128", "hvx_128"}, {"HVX", "hvx"}, {"HVX_v62", "hvx_v62"}, {"HVX_v65", "hvx_v65"}, {"HVX_v66", "hvx_v66"},
	{"HVX_v68", "hvx_v68"}, {"FuzzFloatStores", "fuzz_float_stores"}, {"SoftFloatABI", "soft_float_abi"},
	{"MSAN", "msan"}, {"D3D12Compute", "d3d12compute"}, {"TSAN", "tsan"},
	{"CheckUnsafePromises", "check_unsafe_promises"}, {"EmbedBitcode", "embed_bitcode"},
	{"WasmMvpOnly", "wasm_mvponly"}, {"WasmSimd128", "wasm_simd128"}, {"WasmThreads", "wasm_threads"},
	{"WasmBulkMemory", "wasm_bulk_memory"}, {"WebGPU", "webgpu"}, {"SVE", "sve"}, {"SVE2", "sve2"}, {"RVV", "rvv"},
	{"SanitizerCoverage", "sanitizer_coverage"}, {"ProfileByTimer", "profile_by_timer"}, {"SPIRV", "spirv"},
	{"Vulkan", "vulkan"}, {"VulkanInt8", "vk_int8"}, {"VulkanInt16", "vk_int16"}, {"VulkanInt64", "vk_int64"},
	{"VulkanFloat16", "vk_float16"}, {"VulkanFloat64", "vk_float64"}, {"VulkanV10", "vk_v10"},
	{"VulkanV12", "vk_v12"}, {"VulkanV13", "vk_v13"}, {"Semihosting", "semihosting"}, {"AVX10_1", "avx10_1"},
	{"X86APX", "x86apx"}, {"Simulator", "simulator"}, {"SME2", "sme2"}, {"SME_SVL128", "sme_svl128"},
	{"SME_SVL256", "sme_svl256"}, {"SME_SVL512", "sme_svl512"}, {"SME_SVL1024", "sme_svl1024"},
	{"SME_SVL2048", "sme_svl2048"}, {"HLSL_SM60", "hlsl_sm60"}, {"HLSL_SM61", "hlsl_sm61"},
	{"HLSL_SM62", "hlsl_sm62"}, {"HLSL_SM63", "hlsl_sm63"}, {"HLSL_SM64", "hlsl_sm64"}, {"HLSL_SM65", "hlsl_sm65"},
	{"HLSL_SM66", "hlsl_sm66"}, {"HLSL_SM67", "hlsl_sm67"}, {"HLSL_SM68", "hlsl_sm68"}, {"HLSL_SM69", "hlsl_sm69"},
}
