package codegen

import (
	"math"

	"halgo/internal/ir"
)

// The circular and hyperbolic functions of float32s, and their inverses. They work in float64, whose spare bits
// cost less than the care that float32 would need.

var inFloat64 = map[string]func(x *ir.Expr) *ir.Expr{
	"sin": func(x *ir.Expr) *ir.Expr { return periodic("sin", x, sine(widened(x), false)) },
	"cos": func(x *ir.Expr) *ir.Expr { return periodic("cos", x, sine(widened(x), true)) },
	"tan": func(x *ir.Expr) *ir.Expr {
		return periodic("tan", x, ir.Div(sine(widened(x), false), sine(widened(x), true)))
	},
	"atan": func(x *ir.Expr) *ir.Expr { return withSign(narrowed(angle(magnitude(x), f64(1))), x) },
	"asin": func(x *ir.Expr) *ir.Expr { return withSign(narrowed(angle(magnitude(x), otherSide(x))), x) },
	"acos": func(x *ir.Expr) *ir.Expr { return narrowed(mirrored(angle(otherSide(x), magnitude(x)), x)) },
	"sinh": sinh, "cosh": cosh, "asinh": asinh, "acosh": acosh, "atanh": atanh,
}

// Beyond is the intrinsic (x, approximation) that gives a function of the C library in place of the approximation,
// if the size of x exceeds [MostApproximated]. The function's name follows this text.
const Beyond = "beyond "

// MostApproximated is the largest angle from which two float64s can take multiples of pi.
const MostApproximated = 1 << 20

func widened(x *ir.Expr) *ir.Expr   { return Converted(ir.Float64, x) }
func narrowed(x *ir.Expr) *ir.Expr  { return ir.Cast(ir.Float32, x) }
func magnitude(x *ir.Expr) *ir.Expr { return widened(ir.Math("abs", x)) }

func periodic(name string, x, result *ir.Expr) *ir.Expr {
	return Intrinsic(Beyond+name, ir.Float32, x, narrowed(result))
}

// sine is that of x, or of a quarter turn more. It takes away the nearest multiple of pi, whose parity gives the sign.
func sine(x *ir.Expr, isCosine bool) *ir.Expr {
	const (
		wholeNumbers = 3 << 51
		piHigh       = 0x1.921fb544p1 // of 31 bits, so that its multiples are exact
		piLow        = math.Pi - piHigh
	)
	biased := multiplyAdd(x, f64(1/math.Pi), f64(wholeNumbers))
	turns := With(ir.OpSub, biased, wholeNumbers)
	if isCosine {
		biased = With(ir.OpAdd, multiplyAdd(x, f64(1/math.Pi), f64(0.5)), wholeNumbers)
		turns = ir.Sub(With(ir.OpSub, biased, wholeNumbers), f64(0.5))
	}
	r := multiplyAdd(turns, f64(-piLow), multiplyAdd(turns, f64(-piHigh), x))
	ratio := polynomial(ir.Mul(r, r), 1, -0.1666665954455, 0.008333066082176, -0.0001980959005924, 2.605750595691e-06)
	sign := Shifted(ShiftLeft, ir.Reinterpret(ir.UInt64, biased), 63)
	return ir.Mul(ir.Reinterpret(ir.Float64, ir.Xor(ir.Reinterpret(ir.UInt64, r), sign)), ratio)
}

// angle is atan2 of sides that are not negative, and not both zero or infinite.
func angle(y, x *ir.Expr) *ir.Expr {
	ratio := ir.Div(ordered(ir.OpMin, x, y), ordered(ir.OpMax, y, x)) // NaN if either is
	lesser := ir.Mul(ratio, splitPolynomial(ir.Mul(ratio, ratio), 0, 1, -0.3333329908905, 0.1999854828159,
		-0.1426424164615, 0.109521855689, -0.08403449646218, 0.05795758057829, -0.03117783164699, 0.01091459747042,
		-0.001793619716677))
	return ir.Select(ir.Apply(ir.OpLT, x, y), ir.Sub(f64(math.Pi/2), lesser), lesser)
}

// mirrored moves an angle to the second quadrant if a float32 has its sign bit set.
func mirrored(angle, x *ir.Expr) *ir.Expr {
	sign := widened(withSign(f32(1), x))
	return multiplyAdd(sign, angle, multiplyAdd(sign, f64(-math.Pi/2), f64(math.Pi/2)))
}

// otherSide completes a right triangle whose hypotenuse is 1.
func otherSide(x *ir.Expr) *ir.Expr {
	return ir.Math("sqrt", ir.Sub(f64(1), ir.Mul(magnitude(x), magnitude(x))))
}

func atan2(y, x *ir.Expr) *ir.Expr {
	height, width := ir.Math("abs", y), ir.Math("abs", x)
	tie := ir.Apply(ir.OpEQ, height, width)
	height, width = ir.Select(ir.And(tie, With(ir.OpNE, y, 0)), f32(1), height), ir.Select(tie, f32(1), width)
	return withSign(narrowed(mirrored(angle(widened(height), widened(width)), x)), y)
}

// exponentials gives half of e**|x|, and half of its inverse.
func exponentials(x *ir.Expr) (rising, falling *ir.Expr) {
	rising = exp2(multiplyAdd(magnitude(x), f64(math.Log2E), f64(-1)))
	return rising, ir.Div(f64(0.25), rising)
}

func cosh(x *ir.Expr) *ir.Expr { return narrowed(ir.Add(exponentials(x))) }

func sinh(x *ir.Expr) *ir.Expr {
	size, square := ir.Math("abs", x), ir.Mul(x, x)
	near := multiplyAdd(ir.Mul(polynomial(square, 0.1666666745183, 0.008333141866906, 0.0001997369918863), square),
		size, size)
	return withSign(ir.Select(ir.Apply(ir.OpLT, size, f32(0.5)), near, narrowed(ir.Sub(exponentials(x)))), x)
}

// tiny is the size below which an odd function with a slope of 1 rounds to its argument.
const tiny = 0x1p-12

func scaledLog(x *ir.Expr, factor float64) *ir.Expr {
	return narrowed(ir.Mul(log2(x), f64(factor*math.Ln2)))
}

// logOfRoot is log(|x| + sqrt(x**2 + offset)), for a finite x.
func logOfRoot(x *ir.Expr, offset float64) *ir.Expr {
	size := magnitude(x)
	return scaledLog(ir.Add(size, ir.Math("sqrt", multiplyAdd(size, size, f64(offset)))), 1)
}

func asinh(x *ir.Expr) *ir.Expr {
	isOrdinary := ir.And(ir.Apply(ir.OpLT, f32(tiny), ir.Math("abs", x)), ir.Math("is_finite", x))
	return ir.Select(isOrdinary, withSign(logOfRoot(x, 1), x), x)
}

func acosh(x *ir.Expr) *ir.Expr {
	return orNaN(With(ir.OpLT, x, 1), ir.Select(ir.Math("is_finite", x), logOfRoot(x, -1), x))
}

func atanh(x *ir.Expr) *ir.Expr {
	size := ir.Math("abs", x)
	result := scaledLog(ir.Div(ir.Add(f64(1), magnitude(x)), ir.Sub(f64(1), magnitude(x))), 0.5)
	result = ir.Select(With(ir.OpLT, size, 1), result, orNaN(With(ir.OpNE, size, 1), f32(math.Inf(1))))
	return withSign(ir.Select(ir.Apply(ir.OpLT, size, f32(tiny)), size, result), x)
}
