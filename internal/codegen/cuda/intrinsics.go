package cuda

import (
	"fmt"
	"math"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// shieldNegations works around ptxas 13.0, which for sm_90 folds a negation wrongly into
// max(max(a, -b), c) and into (-b >> k) + c. Adding a zero that it cannot see keeps the negation apart.
func (f *function) shieldNegations(e *ir.Expr, args []value) {
	for i, arg := range e.Args {
		if e.Type.IsInteger() && e.Type.Bits <= 32 && mayBecomeNegation(arg, 4) {
			f.Need("#ifdef HALGO_HOST_EMULATION\nstatic\n#endif\n__constant__ int unseen_zero;")
			args[i] = f.Define(codegen.ScalarType(e.Type), "(u32)%s + unseen_zero", args[i])
		}
	}
}

// mayBecomeNegation reports whether e could turn into -b once loops are unrolled and constants folded.
func mayBecomeNegation(e *ir.Expr, depth int) bool {
	switch e.Op {
	case ir.OpSub, ir.OpNot:
		return true
	case ir.OpMul:
		return slices.ContainsFunc(e.Args, func(factor *ir.Expr) bool { return !codegen.Within(factor, 0, math.MaxInt32) }) &&
			!slices.ContainsFunc(e.Args, func(factor *ir.Expr) bool { return codegen.Within(factor, 2, math.MaxInt32) })
	case ir.OpAdd, ir.OpCast, ir.OpSelect:
		return depth == 0 || slices.ContainsFunc(e.Args, func(arg *ir.Expr) bool {
			return arg.Type.IsInteger() && mayBecomeNegation(arg, depth-1)
		})
	}
	return false
}

// truncation uses the instructions that saturate, and turn NaN into 0.
func truncation(x *ir.Expr, to ir.Type) *ir.Expr {
	word := codegen.Intrinsic("__float2uint_rz", ir.UInt32, x)
	if to.IsInt() {
		word = codegen.Intrinsic("__float2int_rz", ir.Int32, x)
	}
	if to.Bits < 32 {
		word = codegen.With(ir.OpMax, codegen.With(ir.OpMin, word, to.Highest().Int()), to.Lowest().Int())
	}
	return ir.Cast(to, word)
}

// roundedProduct is a product that is not fused with an addition.
func roundedProduct(product *ir.Expr) *ir.Expr {
	if product.Type == ir.Float32 {
		return codegen.Intrinsic("__fmul_rn", product.Type, product.Args...)
	}
	return codegen.Intrinsic("__dmul_rn", product.Type, product.Args...)
}

// hasConversion reports whether one instruction converts between float32 and a 16-bit format.
func (f *function) hasConversion(from, to ir.Type) bool {
	return from != ir.BFloat16 && (to != ir.BFloat16 || f.architecture >= firstWithBFloat)
}

// halfConversion names a function that is that instruction.
func (f *function) halfConversion(from, to ir.Type) string {
	name := fmt.Sprintf("%s_to_%s", from, to)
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
	f.NeedFunction(`%[1]s %[2]s(%[3]s x) {
  %[1]s r;
#ifdef HALGO_HOST_EMULATION
  %[4]s
#else
  asm("%[5]s %%0, %%1;" : %[6]s);
#endif
  return r;
}`, codegen.StoredType(to), name, codegen.StoredType(from), emulation, instruction, registers)
	return name
}

// smallQuotient divides a small number by a constant with a 32-bit product, where NVRTC may take a 64-bit one.
func smallQuotient(e *ir.Expr) *ir.Expr {
	divisor, constant := e.Args[1].AsInt()
	if !constant || divisor < 1 || divisor > math.MaxUint16 || !codegen.Within(e.Args[0], 0, math.MaxUint16) {
		return e
	}
	_, most := arith.Range(e.Args[0])
	for shift := range 32 {
		factor := (1<<shift + divisor - 1) / divisor
		if excess := factor*divisor - 1<<shift; excess*most < 1<<shift && factor*most <= math.MaxUint32 {
			return ir.Cast(e.Type, codegen.Shifted(codegen.ShiftRight,
				codegen.With(ir.OpMul, ir.Cast(ir.UInt32, e.Args[0]), factor), shift))
		}
	}
	return e
}

// roughInverse names a function that is the instruction for float32.
func (f *function) roughInverse() string {
	f.NeedFunction(`f32 rough_inverse(f32 x) {
#ifdef HALGO_HOST_EMULATION
  return 1 / x;
#else
  asm("rcp.approx.ftz.f32 %%0, %%0;" : "+f"(x));
  return x;
#endif
}`)
	return "rough_inverse"
}

// extremum names a function that is the instruction for float32.
func (f *function) extremum(op ir.Op) string {
	name := map[ir.Op]string{ir.OpMin: "min", ir.OpMax: "max"}[op]
	f.NeedFunction(`f32 %[1]s_nan(f32 a, f32 b) {
  f32 r;
#ifdef HALGO_HOST_EMULATION
  r = a != a || a %[2]s b || (a == b && 1 / a %[2]s 1 / b) ? a : b;
#else
  asm("%[1]s.NaN.f32 %%0, %%1, %%2;" : "=f"(r) : "f"(a), "f"(b));
#endif
  return r;
}`, name, codegen.Operators[op])
	return name + "_nan"
}
