package codegen

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"halgo/internal/arith"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

func (u *unit) cudaKernel() {
	f, k := u.newFunction(), u.kernel
	var declarations []string
	synchronizes := effectsOf(k.Body).barrier
	for _, access := range k.Buffers {
		format := "const %s *__restrict__ %s"
		if access.Write && access.Read && synchronizes {
			format = "%s *%s" // restrict would let accesses cross the barriers
		} else if access.Write {
			format = "%s *__restrict__ %s"
		}
		declarations = append(declarations, fmt.Sprintf(format, storedType(access.Buffer.Type), f.lookup(access.Buffer)))
	}
	for _, scalar := range k.Scalars {
		declarations = append(declarations, fmt.Sprintf("%s %s", storedType(scalar.Type), f.scalar(scalar)))
	}
	declarations = append(declarations, "i32 first_y", "i32 first_z")

	for axis, name := range []string{"x", "y", "z"} {
		if index := k.CUDA.BlockIndex[axis]; index != nil {
			f.bind(index.Ref, f.define("i32", "blockIdx.%s%s", name, []string{"", " + first_y", " + first_z"}[axis]))
		}
		if index := k.CUDA.ThreadIndex[axis]; index != nil {
			f.bind(index.Ref, f.define("i32", "threadIdx.%s", name))
		}
	}
	f.placeShared(k.CUDA.Shared)
	f.stmt(k.Body)
	f.checkCaptures(kernelParameters(k))

	// Without a bound, the compiler may take more registers than the largest block can have.
	threads := cmp.Or(k.CUDA.MaxThreads, 1024)
	bounds := fmt.Sprint(threads)
	if blocks := blocksAt64Registers(k, threads); blocks > 1 {
		macro := plan.ResidencyMacro(k.Name)
		fmt.Fprintf(&u.text, "\n#ifndef %s\n#define %[1]s , %d\n#endif", macro, blocks)
		bounds += " " + macro
	}
	fmt.Fprintf(&u.text, "\nextern \"C\" __global__ void __launch_bounds__(%s) %s(%s) {\n%s}\n",
		bounds, k.Name, strings.Join(declarations, ", "), f.scope.text.String())
}

// blocksAt64Registers is the number of blocks on a multiprocessor that leaves each thread 64 registers, or 0 to let the
// compiler choose. Left to itself, it squeezes a kernel into 32 by making its loads one after another. That is right
// for one with few loads, or that waits on shuffles. One with large arrays needs more than 64.
func blocksAt64Registers(k *ir.Kernel, threads int) int {
	const residentThreads, mostBlocks, fewLoads, largeArrays = 1024, 16, 12, 40
	loads, shuffles := 0, false
	ir.WalkExprs(k.Body, func(e *ir.Expr) bool {
		if e.Op == ir.OpLoad && isInMainMemory(e.Buffer()) {
			loads++
		}
		shuffles = shuffles || e.Op == ir.OpShuffle
		return true
	})
	if loads < fewLoads || shuffles || arrayElements(k.Body) > largeArrays {
		return 0
	}
	return min(residentThreads/threads, mostBlocks)
}

// arrayElements is the most that a thread's own arrays hold at once.
func arrayElements(s ir.Stmt) (most int64) {
	ir.Children(s, nil, func(inner ir.Stmt) { most = max(most, arrayElements(inner)) })
	if a, ok := s.(*ir.Allocate); ok {
		size, _ := a.Size.AsInt()
		most += size
	}
	return most
}

func (f *function) placeShared(buffers []ir.SharedBuffer) {
	if len(buffers) == 0 {
		return
	}
	f.need(`#ifndef HALGO_SHARED_MEMORY
#define HALGO_SHARED_MEMORY(name) extern __shared__ __align__(16) unsigned char name[]
#endif`)
	f.line("HALGO_SHARED_MEMORY(shared);")
	for _, shared := range buffers {
		pointer, offset := f.here(f.newName("b"), false), f.scalar(shared.Offset)
		f.line("%[1]s *const %[2]s = (%[1]s *)(shared + %[3]s);", storedType(shared.Buffer.Type), pointer, offset)
		f.bind(shared.Buffer, pointer)
	}
}

// shieldNegations works around ptxas 13.0, which for sm_90 folds a negation wrongly into
// max(max(a, -b), c) and into (-b >> k) + c. Adding a zero that it cannot see keeps the negation apart.
func (f *function) shieldNegations(e *ir.Expr, args []value) {
	for i, arg := range e.Args {
		if e.Type.IsInteger() && e.Type.Bits <= 32 && mayBecomeNegation(arg, 4) {
			f.need("#ifdef HALGO_HOST_EMULATION\nstatic\n#endif\n__constant__ int unseen_zero;")
			args[i] = f.define(scalarType(e.Type), "(u32)%s + unseen_zero", args[i])
		}
	}
}

// mayBecomeNegation reports whether e could turn into -b once loops are unrolled and constants folded.
func mayBecomeNegation(e *ir.Expr, depth int) bool {
	switch e.Op {
	case ir.OpSub, ir.OpNot:
		return true
	case ir.OpMul:
		return slices.ContainsFunc(e.Args, func(factor *ir.Expr) bool { return !within(factor, 0, math.MaxInt32) }) &&
			!slices.ContainsFunc(e.Args, func(factor *ir.Expr) bool { return within(factor, 2, math.MaxInt32) })
	case ir.OpAdd, ir.OpCast, ir.OpSelect:
		return depth == 0 || slices.ContainsFunc(e.Args, func(arg *ir.Expr) bool {
			return arg.Type.IsInteger() && mayBecomeNegation(arg, depth-1)
		})
	}
	return false
}

// cudaTruncation uses the instructions that saturate, and turn NaN into 0.
func cudaTruncation(x *ir.Expr, to ir.Type) *ir.Expr {
	word := intrinsic("__float2uint_rz", ir.UInt32, x)
	if to.IsInt() {
		word = intrinsic("__float2int_rz", ir.Int32, x)
	}
	if to.Bits < 32 {
		word = with(ir.OpMax, with(ir.OpMin, word, to.Highest().Int()), to.Lowest().Int())
	}
	return ir.Cast(to, word)
}

func (u *unit) cudaHalfConversion(name string, from, to ir.Type) {
	instruction, registers := "cvt.rn.f16.f32", `"=h"(r) : "f"(x)`
	emulation := "r = __builtin_bit_cast(u16, (_Float16)x);"
	switch to {
	case ir.Float32:
		instruction, registers = "cvt.f32.f16", `"=f"(r) : "h"(x)`
		emulation = "r = __builtin_bit_cast(_Float16, x);"
	case ir.BFloat16:
		instruction = "cvt.rn.bf16.f32"
		emulation = "const u32 w = __builtin_bit_cast(u32, x);\n  r = x == x ? (w + 0x7fff + (w >> 16 & 1)) >> 16 : 0x7fff;"
	}
	u.needFunction(`%[1]s %[2]s(%[3]s x) {
  %[1]s r;
#ifdef HALGO_HOST_EMULATION
  %[4]s
#else
  asm("%[5]s %%0, %%1;" : %[6]s);
#endif
  return r;
}`, storedType(to), name, storedType(from), emulation, instruction, registers)
}

// cudaQuotient divides a small number by a constant with a 32-bit product, where NVRTC may take a 64-bit one.
func cudaQuotient(e *ir.Expr) *ir.Expr {
	divisor, constant := e.Args[1].AsInt()
	if !constant || divisor < 1 || divisor > math.MaxUint16 || !within(e.Args[0], 0, math.MaxUint16) {
		return e
	}
	_, most := arith.Range(e.Args[0])
	for shift := range 32 {
		factor := (1<<shift + divisor - 1) / divisor
		if excess := factor*divisor - 1<<shift; excess*most < 1<<shift && factor*most <= math.MaxUint32 {
			return ir.Cast(e.Type, shifted(shiftRight, with(ir.OpMul, ir.Cast(ir.UInt32, e.Args[0]), factor), shift))
		}
	}
	return e
}
