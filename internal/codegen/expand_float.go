package codegen

import (
	"math"

	"halgo/internal/ir"
)

func f32(x float64) *ir.Expr { return ir.Float(ir.Float32, x) }

func expandFloat(e *ir.Expr) *ir.Expr {
	x := e.Args[0]
	infinity := ir.Const(x.Type, x.Type.Highest())
	switch {
	case e.Op == ir.OpMod:
		multiple := ir.Apply(ir.OpMul, e.Args[1], ir.Math("floor", ir.Apply(ir.OpDiv, x, e.Args[1])))
		return ir.Apply(ir.OpSub, x, ir.Apply(ir.OpStrict, multiple))
	case IsHalf(x.Type):
		return ir.Cast(e.Type, InType(ir.Float32, e))
	case e.Op == ir.OpMin || e.Op == ir.OpMax:
		return ExpandExtremum(e, nil)
	case e.Text == ir.RoughInverse:
		return ir.Div(ir.Number(x.Type, 1), x)
	case e.Text == "tf32":
		unit := int64(1) << ir.TF32Excess(x.Type)
		rounded := With(ir.OpAnd, With(ir.OpAdd, ir.Reinterpret(BitsOf(x.Type), x), unit/2), -unit)
		// A quiet NaN, since tensor cores would read as infinity one whose payload is all in the excess.
		return ir.Select(ir.Apply(ir.OpNE, x, x), ir.Float(x.Type, math.NaN()), ir.Reinterpret(x.Type, rounded))
	case e.Text == "hypot":
		return hypot(x, e.Args[1])
	case e.Text == "is_nan":
		return ir.Apply(ir.OpNE, x, x)
	case e.Text == "is_inf":
		return ir.Apply(ir.OpEQ, ir.Math("abs", x), infinity)
	case e.Text == "is_finite":
		return ir.Apply(ir.OpLT, ir.Math("abs", x), infinity)
	}
	return e
}

// hypot scales by a power of two the sides whose squares would overflow or underflow.
func hypot(x, y *ir.Expr) *ir.Expr {
	extreme, shift := 50, 100
	if x.Type == ir.Float64 {
		extreme, shift = 450, 600
	}
	power := func(n int) *ir.Expr { return ir.Float(x.Type, math.Ldexp(1, n)) }
	longer := ordered(ir.OpMax, ir.Math("abs", x), ir.Math("abs", y))
	factor := func(n int) *ir.Expr {
		return ir.Select(ir.Apply(ir.OpLT, longer, power(-extreme)), power(n),
			ir.Select(ir.Apply(ir.OpLT, power(extreme), longer), power(-n), power(0)))
	}
	a, b := ir.Mul(x, factor(shift)), ir.Mul(y, factor(shift))
	length := ir.Mul(ir.Math("sqrt", multiplyAdd(a, a, ir.Apply(ir.OpStrict, ir.Mul(b, b)))), factor(-shift))
	isInfinite := ir.Or(ir.Math("is_inf", x), ir.Math("is_inf", y))
	return ir.Select(isInfinite, ir.Const(x.Type, x.Type.Highest()), length) // even beside NaN
}

// IsStrictProduct reports whether e is a product that the compiler would fuse with an addition, and must not.
func (t *Target) IsStrictProduct(e *ir.Expr) bool {
	return e.Op == ir.OpStrict && !t.StrictFloat && e.Args[0].Op == ir.OpMul && IsNativeFloat(e.Type)
}

// IsHalfCast reports whether e converts between float32 and a 16-bit format.
func IsHalfCast(e *ir.Expr) bool {
	if e.Op != ir.OpCast {
		return false
	}
	from, to := e.Args[0].Type, e.Type
	return IsHalf(from) && to == ir.Float32 || IsHalf(to) && from == ir.Float32
}

// expandHalfCast converts between float32 and a 16-bit format by integer operations.
func expandHalfCast(e *ir.Expr) *ir.Expr {
	x := e.Args[0]
	switch {
	case x.Type == ir.BFloat16:
		return ir.Reinterpret(ir.Float32, Shifted(ShiftLeft, halfBits(x), 16))
	case e.Type == ir.BFloat16:
		return ir.Reinterpret(e.Type, ir.Cast(ir.UInt16, roundToBFloat(x)))
	case x.Type == ir.Float16:
		return widenHalf(halfBits(x))
	}
	return ir.Reinterpret(e.Type, ir.Cast(ir.UInt16, roundToHalf(x)))
}

func halfBits(x *ir.Expr) *ir.Expr { return ir.Cast(ir.UInt32, ir.Reinterpret(ir.UInt16, x)) }

// dropBits shifts a word right, rounding ties to even.
func dropBits(word *ir.Expr, count int) *ir.Expr {
	odd := With(ir.OpAnd, Shifted(ShiftRight, word, count), 1)
	return Shifted(ShiftRight, ir.Apply(ir.OpAdd, With(ir.OpAdd, word, 1<<(count-1)-1), odd), count)
}

func roundToBFloat(x *ir.Expr) *ir.Expr {
	return ir.Select(ir.Apply(ir.OpEQ, x, x), dropBits(ir.Reinterpret(ir.UInt32, x), 16), ir.Number(ir.UInt32, 0x7fc0))
}

// halfBiasGap is the difference of the two formats' exponent biases, in a float32's exponent field.
const halfBiasGap = (127 - 15) << 23

func widenHalf(word *ir.Expr) *ir.Expr {
	size := With(ir.OpAnd, word, 0x7fff)
	normal := With(ir.OpAdd, Shifted(ShiftLeft, size, 13), halfBiasGap)
	subnormal := ir.Reinterpret(ir.UInt32, ir.Apply(ir.OpMul, ir.Cast(ir.Float32, ir.Cast(ir.Int32, size)), f32(0x1p-24)))
	result := ir.Select(With(ir.OpLT, size, 0x7c00), normal, With(ir.OpAdd, normal, halfBiasGap))
	result = ir.Select(With(ir.OpLT, size, 0x400), subnormal, result)
	return ir.Reinterpret(ir.Float32, ir.Apply(ir.OpOr, result, Shifted(ShiftLeft, With(ir.OpAnd, word, 0x8000), 16)))
}

func roundToHalf(x *ir.Expr) *ir.Expr {
	size := ir.Math("abs", x)
	normal := With(ir.OpMin, dropBits(With(ir.OpSub, ir.Reinterpret(ir.UInt32, size), halfBiasGap), 13), 0x7c00)
	// Floats just above 1/2 are as far apart as subnormal halves.
	subnormal := With(ir.OpAnd, ir.Reinterpret(ir.UInt32, ir.Apply(ir.OpAdd, size, f32(0.5))), 0x7ff)
	result := ir.Select(ir.Apply(ir.OpLT, size, f32(0x1p-14)), subnormal, normal)
	result = ir.Select(ir.Apply(ir.OpEQ, x, x), result, ir.Number(ir.UInt32, 0x7e00))
	return ir.Apply(ir.OpOr, result, With(ir.OpAnd, Shifted(ShiftRight, ir.Reinterpret(ir.UInt32, x), 16), 0x8000))
}
