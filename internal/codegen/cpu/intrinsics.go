package cpu

import (
	"fmt"
	"math"
	"strings"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// The intrinsics that only AVX-512 vectors have.
const (
	scale    = "scale"    // (x, n): x * 2**n for a whole float n
	majority = "majority" // of three words, bit by bit
)

func scaled(x, n *ir.Expr) *ir.Expr { return codegen.Intrinsic(scale, x.Type, x, n) }

func majorityOf(a, b, c *ir.Expr) *ir.Expr { return codegen.Intrinsic(majority, a.Type, a, b, c) }

// bitCounts have vectors of up to 32 bits an element count bits by arithmetic.
var bitCounts = map[string]func(*ir.Expr) *ir.Expr{
	"popcount": countBits, "count_leading_zeros": countLeadingZeros, "count_trailing_zeros": countTrailingZeros,
}

const exponentOfOne = 127

// signAndExponent is the top nine bits of the float32 that is nearest to a word, taken as signed.
func signAndExponent(word *ir.Expr) *ir.Expr {
	float := ir.Cast(ir.Float32, ir.Cast(ir.Int32, word))
	return codegen.Shifted(codegen.ShiftRight, ir.Reinterpret(ir.UInt32, float), 23)
}

func wordOf(e *ir.Expr) *ir.Expr { return ir.Cast(ir.UInt32, ir.Cast(codegen.BitsOf(e.Type), e)) }

func countLeadingZeros(e *ir.Expr) *ir.Expr {
	word, width := wordOf(e), int64(e.Type.Bits)
	// With the bit after the highest cleared, rounding cannot reach the next power of two.
	word = ir.Apply(ir.OpAnd, word, codegen.With(ir.OpXor, codegen.Shifted(codegen.ShiftRight, word, 1), 1<<32-1))
	zeros := ir.Sub(ir.Int(exponentOfOne+width-1), ir.Cast(ir.Int32, signAndExponent(word)))
	return ir.Cast(e.Type, ir.Max(ir.Min(zeros, ir.Int(width)), ir.Int(0)))
}

func countTrailingZeros(e *ir.Expr) *ir.Expr {
	word := wordOf(e)
	lowest := ir.Apply(ir.OpAnd, word, ir.Sub(ir.Number(ir.UInt32, 0), word))
	zeros := codegen.With(ir.OpSub, codegen.With(ir.OpAnd, signAndExponent(lowest), 0xff), exponentOfOne)
	return ir.Cast(e.Type, codegen.With(ir.OpMin, zeros, int64(e.Type.Bits))) // for no bit at all, it has wrapped
}

// countBits is popcount for the lanes of a vector, which adds up ever wider fields.
func countBits(e *ir.Expr) *ir.Expr {
	t := codegen.BitsOf(e.Type)
	x := ir.Cast(t, e)
	down := func(bits int) *ir.Expr { return codegen.Shifted(codegen.ShiftRight, x, bits) }
	masked := func(e *ir.Expr, mask int64) *ir.Expr { return codegen.With(ir.OpAnd, e, mask&t.Highest().Int()) }
	x = ir.Sub(x, masked(down(1), 0x55555555))
	x = ir.Add(masked(x, 0x33333333), masked(down(2), 0x33333333))
	x = masked(ir.Add(x, down(4)), 0x0f0f0f0f)
	for bits := 8; bits < int(t.Bits); bits *= 2 {
		x = ir.Add(x, down(bits))
	}
	if t.Bits > 8 {
		x = masked(x, 0xff)
	}
	return ir.Cast(e.Type, x)
}

// isAVX512Vector reports whether e is about to be printed as one.
func (f *function) isAVX512Vector(e *ir.Expr) bool {
	return f.isa.level == avx512 && f.chunk != nil && f.chunk.varies(e)
}

// isX86Vector reports whether e is about to be printed as a vector with x86's own instructions.
func (f *function) isX86Vector(e *ir.Expr) bool {
	return f.isa.level > portable && f.chunk != nil && f.chunk.varies(e)
}

// wrappingTruncation is x86's conversion of float32 to int32, which gives the least int32 for what does not fit.
const wrappingTruncation = "cvttps2dq"

// saturatedTruncation corrects that where it must.
func saturatedTruncation(e *ir.Expr) *ir.Expr {
	x := e.Args[0]
	result := codegen.Intrinsic(wrappingTruncation, ir.Int32, x)
	if _, high := arith.Range(e); high == math.MaxInt32 {
		result = ir.Xor(result, ir.Select(ir.Apply(ir.OpLE, ir.Float(x.Type, 1<<31), x), ir.Int(-1), ir.Int(0)))
	}
	if arith.MayBeNaN(x) {
		result = ir.Select(ir.Apply(ir.OpEQ, x, x), result, ir.Int(0))
	}
	return result
}

// divisionInFloats is exact, since no quotient that is not whole lies near enough to a whole number to round to it.
// It gives nil for a constant divisor, by which compilers multiply, and for 64 bits.
func divisionInFloats(e *ir.Expr) *ir.Expr {
	a, b, t := e.Args[0], e.Args[1], e.Type
	if b.Op == ir.OpConst || t.Bits > 32 {
		return nil
	}
	float, whole := ir.Float64, t
	if t.Bits < 32 {
		float, whole = ir.Float32, ir.Int32
	}
	quotient := ir.Cast(t, codegen.Intrinsic(codegen.Truncate, whole, ir.Div(ir.Cast(float, a), ir.Cast(float, b))))
	if e.Text == codegen.Remainder {
		return ir.Sub(a, ir.Mul(quotient, b))
	}
	return quotient
}

func isBeyond(e *ir.Expr) bool {
	return e.Op == codegen.OpIntrinsic && strings.HasPrefix(e.Text, codegen.Beyond)
}

// orLibrary prints [codegen.Beyond] for scalars.
func orLibrary(e *ir.Expr, x, approximation value) value {
	return codegen.Inline("__builtin_fabsf(%[1]s) > %[2]d ? __builtin_%[3]sf(%[1]s) : %[4]s", x, codegen.MostApproximated,
		strings.TrimPrefix(e.Text, codegen.Beyond), approximation)
}

// vectorBeyond prints it for vectors, which leave the loop only if a lane needs the library.
func (f *function) vectorBeyond(e *ir.Expr) value {
	x, approximation, ctype := f.vector(e.Args[0]), f.vector(e.Args[1]), f.vectorType(e.Type)
	name := fmt.Sprint(strings.ReplaceAll(e.Text, " ", "_"), f.chunk.lanes)
	f.Need("static __attribute__((cold, noinline)) %[1]s %[2]s(%[1]s x, %[1]s r) {\n"+
		"  for (int i = 0; i < %[3]d; i++) r[i] = %[4]s;\n  return r;\n}",
		ctype, name, f.chunk.lanes, orLibrary(e, value{Text: "x[i]"}, value{Text: "r[i]"}))
	isLarge := f.vector(ir.Apply(ir.OpLT, ir.Float(e.Type, codegen.MostApproximated), ir.Math("abs", e.Args[0])))
	return f.defineVector(e.Type, "__builtin_expect(%s, 1) ? %s : %[3]s(%[4]s, %[2]s)", f.isAllZero(isLarge),
		approximation, name, x)
}

// halfConversion names a function that converts between float32 and float16 in hardware.
func (f *function) halfConversion(from, to ir.Type) string {
	name := fmt.Sprintf("%s_to_%s", from, to)
	if to == ir.Float32 {
		f.NeedFunction(`f32 %s(i32 x) { f32 r; __asm__("vcvtph2ps %%1, %%0" : "=x"(r) : "x"(x)); return r; }`, name)
	} else {
		f.NeedFunction(`u16 %s(f32 x) { i32 r; __asm__("vcvtps2ph $0, %%1, %%0" : "=x"(r) : "x"(x)); return r; }`, name)
	}
	return name
}

// opaque names an identity function that a C compiler cannot fuse operations across.
func (f *function) opaque(ctype string) string {
	f.Need(`#if defined(__x86_64__)
#define IN_PLACE "+v"
#elif defined(__aarch64__)
#define IN_PLACE "+w"
#else
#define IN_PLACE "+m"
#endif`)
	f.NeedFunction(`%[1]s opaque_%[1]s(%[1]s x) { __asm__("" : IN_PLACE(x)); return x; }`, ctype)
	return "opaque_" + ctype
}
