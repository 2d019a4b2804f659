package codegen

import (
	"math"

	"halgo/internal/ir"
)

// Powers of float32s.

// mostShortExponent is the largest constant that multiplies a float32 logarithm without spoiling the result.
const mostShortExponent = 2.5

// pow works in float64 unless the exponent is a small constant, since it multiplies the logarithm's error.
func pow(x, y *ir.Expr, has Instructions) *ir.Expr {
	size := ir.Math("abs", x)
	if y.Op == ir.OpConst && math.Abs(y.Value.Float()) < 1<<23 {
		return constantPower(x, y.Value.Float(), has)
	}
	exponent := widened(limited(y, -math.MaxFloat32, math.MaxFloat32)) // finite, for a base of -1
	result := narrowed(exp2(ir.Mul(exponent, log2(widened(size)))))
	result = ir.Select(isOrdinary(size), result, ir.Select(ir.Math("is_nan", y), y, powerOfExtreme(size, y)))

	isWhole := func(n *ir.Expr) *ir.Expr { return ir.Apply(ir.OpEQ, ir.Math("floor", n), n) }
	isOdd := ir.And(isWhole(y), ir.Apply(ir.OpNot, isWhole(ir.Mul(y, f32(0.5)))))
	result = ir.Select(isOdd, withSign(result, x), result)
	isNegative := ir.And(With(ir.OpLT, x, 0), ir.Math("is_finite", x))
	result = orNaN(ir.And(isNegative, ir.Apply(ir.OpNot, isWhole(y))), result)
	return ir.Select(ir.Or(With(ir.OpEQ, x, 1), With(ir.OpEQ, y, 0)), f32(1), result)
}

// isOrdinary reports whether a float that is not negative is none of zero, infinity and NaN.
func isOrdinary(size *ir.Expr) *ir.Expr { return ir.Apply(ir.OpLT, size, ir.Add(size, size)) }

// powerOfExtreme raises zero, infinity or NaN.
func powerOfExtreme(size, y *ir.Expr) *ir.Expr {
	if y.Op == ir.OpConst && y.Value.Float() > 0 {
		return size
	}
	inverse := ir.Select(With(ir.OpEQ, size, 0), f32(math.Inf(1)), orNaN(ir.Math("is_nan", size), f32(0)))
	return ir.Select(With(ir.OpLT, y, 0), inverse, size)
}

// orNaN is NaN where a condition holds, and else a float32.
func orNaN(condition, x *ir.Expr) *ir.Expr {
	ones := ir.Select(condition, ir.Number(ir.UInt32, math.MaxInt32), ir.Number(ir.UInt32, 0))
	return ir.Reinterpret(ir.Float32, ir.Or(ir.Reinterpret(ir.UInt32, x), ones))
}

func constantPower(x *ir.Expr, y float64, has Instructions) *ir.Expr {
	size := ir.Math("abs", x)
	var result *ir.Expr
	switch {
	case y == 0:
		return f32(1)
	case y == 1:
		return x
	case y == -1:
		return ir.Div(f32(1), x)
	case y == 2:
		return ir.Apply(ir.OpStrict, ir.Mul(x, x))
	case y == 0.5:
		result = ir.Math("sqrt", size)
	case has.FMA && math.Abs(y) <= mostShortExponent:
		result = shortPower(size, y, has.Scale)
	default:
		result = narrowed(exp2(ir.Mul(log2(widened(size)), f64(y))))
	}
	if y != math.Floor(y) {
		result = orNaN(With(ir.OpLT, x, 0), result)
	}
	if result = ir.Select(isOrdinary(size), result, powerOfExtreme(size, f32(y))); math.Abs(math.Mod(y, 2)) == 1 {
		return withSign(result, x)
	}
	return result
}

// shortPower is 2**k * 2**rest, for the whole k that is nearest to y * (n + log2(1 + r)). Fused products take
// the large parts of that away with no rounding.
func shortPower(size *ir.Expr, y float64, scale Scaler) *ir.Expr {
	const (
		underflows  = 1.2  // the exponent from which all subnormals give zero
		staysNormal = 0.83 // that up to which no result is subnormal or infinite
	)
	n, r := takeApart(size, y < underflows)
	slope := y * math.Log2E
	high := float64(float32(slope))
	coefficients := append([]float64{slope - high}, ir.Map(logTail, func(c float64) float64 { return c * slope })...)
	// Times r, this is what the line of the high slope leaves.
	bend := splitPolynomial(r, 3, coefficients...)
	roughly := ir.Mul(r, polynomial(r, slope*1.0017, slope*-0.5227, slope*0.3085)) // so that k need not wait for bend
	biased := ir.Add(ir.Math("fma", n, f32(y), roughly), f32(wholeNumbers))
	line := ir.Math("fma", r, f32(high), ir.Math("fma", n, f32(y), ir.Sub(f32(wholeNumbers), biased)))
	result := splitPolynomial(ir.Math("fma", bend, r, line), 2, powersOfTwo...)
	switch {
	case math.Abs(y) <= staysNormal:
		exponent := Shifted(ShiftLeft, ir.Reinterpret(ir.UInt32, biased), 23)
		return ir.Reinterpret(ir.Float32, ir.Add(ir.Reinterpret(ir.UInt32, result), exponent))
	case scale != nil:
		return scale(result, ir.Sub(biased, f32(wholeNumbers)))
	}
	return scaleInHalves(result, limited(biased, wholeNumbers-200, wholeNumbers+200))
}

// powersOfTwo is the polynomial for 2**x, from -1/2 to 1/2.
var powersOfTwo = []float64{
	1, 0.69314720286193, 0.24022647913247, 0.055503324550123, 0.0096184373494713, 0.0013398881173454,
	0.00015353380694618,
}

func f64(x float64) *ir.Expr { return ir.Float(ir.Float64, x) }

// log2 is good to 36 bits, for a positive float64 that is finite and not subnormal.
func log2(x *ir.Expr) *ir.Expr {
	n, m := takeApart64(x)
	s := ir.Apply(ir.OpDiv, With(ir.OpSub, m, 1), With(ir.OpAdd, m, 1))
	return multiplyAdd(s, polynomial(ir.Apply(ir.OpMul, s, s),
		2.885390081789518, 0.9617966735466489, 0.5770835648623351, 0.4116734457955402, 0.3407215238929499), n)
}

// exp2 is good to 28 bits, for a float64 result that will be rounded to float32.
func exp2(x *ir.Expr) *ir.Expr {
	const wholeNumbers = 3<<51 + 1023 // adding this leaves a biased exponent in the low bits
	x = limited(x, -200, 200)
	biased := With(ir.OpAdd, x, wholeNumbers)
	result := splitPolynomial(ir.Apply(ir.OpSub, x, With(ir.OpSub, biased, wholeNumbers)), 0, powersOfTwo...)
	return ir.Apply(ir.OpMul, result,
		ir.Reinterpret(ir.Float64, Shifted(ShiftLeft, ir.Reinterpret(ir.UInt64, biased), 52)))
}
