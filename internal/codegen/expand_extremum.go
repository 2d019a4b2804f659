package codegen

import (
	"math"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// The minimum and maximum of floats, which keep NaN and put -0 below +0.

// ordered is a < b ? a : b, or the same with >, so it gives b on a tie or if either is NaN. x86 has it as one instruction.
func ordered(op ir.Op, a, b *ir.Expr) *ir.Expr {
	if op == ir.OpMin {
		return intrinsic(lesser, a.Type, a, b)
	}
	return intrinsic(greater, a.Type, a, b)
}

// expandExtremum corrects an ordered one where its first operand should have won.
func (f *function) expandExtremum(e *ir.Expr) *ir.Expr {
	const firstKeepingNaN = 80
	if f.cuda && e.Type == ir.Float32 && f.Architecture >= firstKeepingNaN {
		return intrinsic(f.cudaExtremum(e.Op), e.Type, e.Args...)
	}
	a, b := e.Args[1], e.Args[0] // a reduction's total tends to come first, and should wait for little
	if b.Op == ir.OpConst || arith.MayBeNaN(a) && !arith.MayBeNaN(b) {
		a, b = b, a
	}
	losesNaN, losesZero := arith.MayBeNaN(a), mayBeMinusZero(a)
	if e.Op == ir.OpMax {
		losesZero = mayBeMinusZero(b) && (a.Op != ir.OpConst || a.Value == 0)
	}
	if !losesNaN && !losesZero {
		return ordered(e.Op, a, b)
	}

	t := bitsOf(e.Type)
	bits := func(x *ir.Expr) *ir.Expr { return ir.Reinterpret(t, x) }
	result, swapped, allButSign := bits(ordered(e.Op, a, b)), bits(ordered(e.Op, b, a)), ir.Const(t, t.Highest()>>1)
	switch {
	case e.Op == ir.OpMin: // a NaN stays one whatever other bits are set
		return ir.Reinterpret(e.Type, ir.Or(result, swapped))
	case losesNaN && f.isAVX512Vector(e):
		return ir.Reinterpret(e.Type, intrinsic(majority, t, allButSign, swapped, result))
	case losesZero:
		result = ir.And(result, ir.Or(bits(a), allButSign))
	}
	if losesNaN {
		result = ir.Or(result, choose(ir.Apply(ir.OpNE, a, a), ir.Const(t, t.Highest()), ir.Number(t, 0)))
	}
	return ir.Reinterpret(e.Type, result)
}

func mayBeMinusZero(e *ir.Expr) bool {
	switch {
	case e.Op == ir.OpConst:
		return e.Value.Float() == 0 && math.Signbit(e.Value.Float())
	case e.Op == ir.OpCast:
		return e.Args[0].Type.IsFloat()
	}
	return e.Text != "abs"
}

// cudaExtremum names a function that is the instruction for float32.
func (u *unit) cudaExtremum(op ir.Op) string {
	name := map[ir.Op]string{ir.OpMin: "min", ir.OpMax: "max"}[op]
	u.needFunction(`f32 %[1]s_nan(f32 a, f32 b) {
  f32 r;
#ifdef HALGO_HOST_EMULATION
  r = a != a || a %[2]s b || (a == b && 1 / a %[2]s 1 / b) ? a : b;
#else
  asm("%[1]s.NaN.f32 %%0, %%1, %%2;" : "=f"(r) : "f"(a), "f"(b));
#endif
  return r;
}`, name, operators[op])
	return name + "_nan"
}
