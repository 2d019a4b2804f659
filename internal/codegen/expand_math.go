package codegen

import (
	"math"

	"halgo/internal/ir"
)

// Scaler is x * 2**n for a whole float n, by one instruction.
type Scaler func(x, n *ir.Expr) *ir.Expr

// Approximate gives the float32 functions that pipelines use most as arithmetic, which vectors can do and the
// C library cannot. The polynomials are minimax fits of the result's relative error. No sum has two products,
// so that scalars and vectors fuse alike. It returns nil for any other function. Scale may be nil.
func Approximate(e *ir.Expr, scale Scaler) *ir.Expr {
	x := e.Args[0]
	switch e.Text {
	case "exp":
		return exp(x, scale)
	case "log":
		return log(x)
	case "tanh":
		return tanh(x, scale)
	case "erf":
		return erf(x, scale)
	case "pow":
		return pow(x, e.Args[1])
	}
	return nil
}

func multiplyAdd(a, b, c *ir.Expr) *ir.Expr { return ir.Apply(ir.OpAdd, ir.Apply(ir.OpMul, a, b), c) }

// limited clamps a float and lets NaN through.
func limited(x *ir.Expr, low, high float64) *ir.Expr {
	return ordered(ir.OpMax, ir.Float(x.Type, low), ordered(ir.OpMin, ir.Float(x.Type, high), x))
}

// withSign gives a float32 that is not negative the sign of another.
func withSign(size, sign *ir.Expr) *ir.Expr {
	bit := With(ir.OpAnd, ir.Reinterpret(ir.UInt32, sign), 1<<31)
	return ir.Reinterpret(ir.Float32, ir.Apply(ir.OpOr, ir.Reinterpret(ir.UInt32, size), bit))
}

// polynomial has the given coefficients, starting with the constant.
func polynomial(x *ir.Expr, coefficients ...float64) *ir.Expr {
	if len(coefficients) == 1 {
		return ir.Float(x.Type, coefficients[0])
	}
	return multiplyAdd(polynomial(x, coefficients[1:]...), x, ir.Float(x.Type, coefficients[0]))
}

// ln 2 in two parts; multiples of the first by an exponent are exact.
const (
	ln2High = 0.693359375
	ln2Low  = math.Ln2 - ln2High
)

// exp is 2**n * exp(r) for the whole n that makes r least. Both ways of scaling round once, and so give the
// same bits.
func exp(x *ir.Expr, scale Scaler) *ir.Expr {
	const wholeNumbers = 3 << 22 // adding this rounds to an integer, which lands in the low bits
	x = limited(x, -104, 89)
	biased := multiplyAdd(x, f32(math.Log2E), f32(wholeNumbers))
	n := ir.Apply(ir.OpSub, biased, f32(wholeNumbers))
	r := multiplyAdd(n, f32(-ln2Low), multiplyAdd(n, f32(-ln2High), x))
	result := polynomial(r, 1, 1, 0.499999934, 0.166665204, 0.04166839, 0.00836873971, 0.0013814574)
	if scale != nil {
		return scale(result, n)
	}
	// 2**n may not be a normal float, but its two halves are.
	exponents := With(ir.OpAdd, ir.Reinterpret(ir.UInt32, biased), 2*127)
	half := Shifted(ShiftRight, exponents, 1)
	for _, exponent := range []*ir.Expr{half, ir.Apply(ir.OpSub, exponents, half)} {
		result = ir.Apply(ir.OpMul, result, ir.Reinterpret(ir.Float32, Shifted(ShiftLeft, exponent, 23)))
	}
	return result
}

// log is n * ln 2 + log(1 + r), with 1 + r between the square roots of 1/2 and 2.
func log(x *ir.Expr) *ir.Expr {
	const rootOfHalf = 0x3f3504f3
	subnormal := ir.Apply(ir.OpLT, x, f32(0x1p-126))
	normal := ir.Select(subnormal, ir.Apply(ir.OpMul, x, f32(0x1p23)), x)
	word := With(ir.OpSub, ir.Reinterpret(ir.UInt32, normal), rootOfHalf)
	n := ir.Cast(ir.Float32, Shifted(ShiftRight, ir.Cast(ir.Int32, word), 23))
	n = ir.Apply(ir.OpSub, n, ir.Select(subnormal, f32(23), f32(0)))
	r := With(ir.OpSub, ir.Reinterpret(ir.Float32, With(ir.OpAdd, With(ir.OpAnd, word, 1<<23-1), rootOfHalf)), 1)
	tail := polynomial(r, -0.499999883, 0.333333256, -0.250015837, 0.200019771, -0.166090668, 0.141817571,
		-0.132430523, 0.12904891, -0.076221752)
	result := multiplyAdd(n, f32(ln2High), multiplyAdd(ir.Apply(ir.OpMul, r, r), tail, multiplyAdd(n, f32(ln2Low), r)))

	result = ir.Select(ir.Apply(ir.OpLT, x, f32(math.Inf(1))), result, x)
	return ir.Select(With(ir.OpLE, x, 0), ir.Select(With(ir.OpEQ, x, 0), f32(math.Inf(-1)), f32(math.NaN())), result)
}

func tanh(x *ir.Expr, scale Scaler) *ir.Expr {
	size, square := ir.Math("abs", x), ir.Apply(ir.OpMul, x, x)
	tail := polynomial(square, -0.333332819, 0.13331442, -0.0537396957, 0.0206390205, -0.00570490891)
	near := multiplyAdd(ir.Apply(ir.OpMul, tail, square), size, size)
	far := ir.Apply(ir.OpSub, f32(1),
		ir.Apply(ir.OpDiv, f32(2), With(ir.OpAdd, exp(With(ir.OpMul, limited(size, 0, 10), 2), scale), 1)))
	return withSign(ir.Select(ir.Apply(ir.OpLT, size, f32(0.625)), near, far), x)
}

func erf(x *ir.Expr, scale Scaler) *ir.Expr {
	size := limited(ir.Math("abs", x), 0, 4)
	near := multiplyAdd(size, polynomial(ir.Apply(ir.OpMul, size, size),
		0.128379166, -0.376126258, 0.112835851, -0.0268538106, 0.00518832506, -0.000801016899, 7.85377437e-05), size)
	logOfRest := polynomial(With(ir.OpSub, size, 1),
		-1.84960552, -2.63896688, -0.843117604, -0.0415035086, 0.00989547621, -0.00182939356, 0.000186381674)
	return withSign(ir.Select(With(ir.OpLT, size, 1), near, ir.Apply(ir.OpSub, f32(1), exp(logOfRest, scale))), x)
}

// pow works in float64, since the exponent multiplies the logarithm's error.
func pow(x, y *ir.Expr) *ir.Expr {
	size := ir.Math("abs", x)
	exponent := ir.Cast(ir.Float64, limited(y, -math.MaxFloat32, math.MaxFloat32)) // finite, for a base of -1
	result := ir.Cast(ir.Float32, exp2(ir.Apply(ir.OpMul, exponent, log2(ir.Cast(ir.Float64, size)))))

	isWhole := func(n *ir.Expr) *ir.Expr { return ir.Apply(ir.OpEQ, ir.Math("floor", n), n) }
	isOdd := ir.Apply(ir.OpAnd, isWhole(y), ir.Apply(ir.OpNot, isWhole(ir.Apply(ir.OpMul, y, f32(0.5)))))
	result = ir.Select(isOdd, withSign(result, x), result)
	isNegative := ir.Apply(ir.OpAnd, With(ir.OpLT, x, 0), ir.Math("is_finite", x))
	result = ir.Select(ir.Apply(ir.OpAnd, isNegative, ir.Apply(ir.OpNot, isWhole(y))), f32(math.NaN()), result)
	return ir.Select(ir.Apply(ir.OpOr, With(ir.OpEQ, x, 1), With(ir.OpEQ, y, 0)), f32(1), result)
}

func f64(x float64) *ir.Expr { return ir.Float(ir.Float64, x) }

// log2 is good to 36 bits, for a float64 that is neither negative nor subnormal.
func log2(x *ir.Expr) *ir.Expr {
	const rootOfHalf, bias, wholeNumbers = 0x3fe6a09e667f3bcd, 1023, 1 << 52
	word := With(ir.OpAdd, ir.Reinterpret(ir.UInt64, x), bias<<52-rootOfHalf)
	biased := With(ir.OpOr, Shifted(ShiftRight, word, 52), int64(math.Float64bits(wholeNumbers)))
	n := With(ir.OpSub, ir.Reinterpret(ir.Float64, biased), wholeNumbers+bias)
	m := ir.Reinterpret(ir.Float64, With(ir.OpAdd, With(ir.OpAnd, word, 1<<52-1), rootOfHalf))
	s := ir.Apply(ir.OpDiv, With(ir.OpSub, m, 1), With(ir.OpAdd, m, 1))
	result := multiplyAdd(s, polynomial(ir.Apply(ir.OpMul, s, s),
		2.885390081789518, 0.9617966735466489, 0.5770835648623351, 0.4116734457955402, 0.3407215238929499), n)
	return ir.Select(With(ir.OpEQ, x, 0), f64(math.Inf(-1)), ir.Select(ir.Math("is_finite", x), result, x))
}

// exp2 is good to 28 bits, for a float64 result that will be rounded to float32.
func exp2(x *ir.Expr) *ir.Expr {
	const wholeNumbers = 3<<51 + 1023 // adding this leaves a biased exponent in the low bits
	x = limited(x, -200, 200)
	biased := With(ir.OpAdd, x, wholeNumbers)
	result := polynomial(ir.Apply(ir.OpSub, x, With(ir.OpSub, biased, wholeNumbers)),
		1, 0.69314720286193, 0.24022647913247, 0.055503324550123, 0.0096184373494713, 0.0013398881173454, 0.00015353380694618)
	return ir.Apply(ir.OpMul, result,
		ir.Reinterpret(ir.Float64, Shifted(ShiftLeft, ir.Reinterpret(ir.UInt64, biased), 52)))
}
