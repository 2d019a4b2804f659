package codegen

import (
	"math"

	"halgo/internal/ir"
)

// The exponential and the logarithm of float64s. Each adds its small terms first, and so rounds about once.

// ln 2 in two parts; multiples of the first by an exponent are exact.
const (
	ln2High64 = 0x1.62e42fefp-1
	ln2Low64  = math.Ln2 - ln2High64
)

var ofFloat64 = map[string]func(x *ir.Expr) *ir.Expr{"exp": exp64, "log": log64}

func exp64(x *ir.Expr) *ir.Expr {
	const wholeNumbers = 3<<51 + 2*1023 // adding this leaves two biases in the low bits
	x = limited(x, -746, 710)
	biased := multiplyAdd(x, f64(math.Log2E), f64(wholeNumbers))
	n := ir.Sub(biased, f64(wholeNumbers))
	high, low := multiplyAdd(n, f64(-ln2High64), x), ir.Apply(ir.OpStrict, ir.Mul(n, f64(-ln2Low64)))
	r := ir.Add(high, low)
	tail := splitPolynomial(r, 1, 0.5000000000000001, 0.16666666666666669, 0.04166666666662413, 0.008333333333330119,
		0.0013888888917212058, 0.0001984126986285429, 2.4801521298531945e-05, 2.7557268713189895e-06,
		2.762008721933076e-07, 2.5100279999516943e-08)
	result := ir.Add(ir.Add(multiplyAdd(ir.Mul(r, r), tail, low), high), f64(1))

	exponents := ir.Reinterpret(ir.UInt64, biased)
	half := Shifted(ShiftRight, exponents, 1)
	for _, exponent := range []*ir.Expr{half, ir.Sub(exponents, half)} {
		result = ir.Mul(result, ir.Reinterpret(ir.Float64, Shifted(ShiftLeft, exponent, 52)))
	}
	return result
}

// log64 has log(1 + r) as r - s * (r - tail), since that is 2 * atanh(s) for s = r / (2 + r), and 2s = r - rs.
func log64(x *ir.Expr) *ir.Expr {
	subnormal := ir.Apply(ir.OpLT, x, f64(0x1p-1022))
	n, m := takeApart64(ir.Select(subnormal, ir.Mul(x, f64(0x1p52)), x))
	n = ir.Sub(n, ir.Select(subnormal, f64(52), f64(0)))
	r := With(ir.OpSub, m, 1)
	s := ir.Div(r, With(ir.OpAdd, r, 2))
	square := ir.Mul(s, s)
	tail := splitPolynomial(square, 0, 0.666666666666667, 0.3999999999989949, 0.2857142862598255, 0.22222211133642084,
		0.18182889209266595, 0.15331718808280068, 0.1461648419836665)
	// Half the square of r is most of rs, and carries no error of the quotient.
	halfSquare := ir.Apply(ir.OpStrict, ir.Mul(ir.Mul(r, f64(0.5)), r))
	small := multiplyAdd(s, multiplyAdd(square, tail, halfSquare), ir.Apply(ir.OpStrict, ir.Mul(n, f64(ln2Low64))))
	result := multiplyAdd(n, f64(ln2High64), ir.Add(ir.Sub(small, halfSquare), r))
	return withLogsOfExtremes(x, result)
}

// takeApart64 writes a positive float64 that is not subnormal as 2**n * m, with m between the roots of 1/2 and 2.
func takeApart64(x *ir.Expr) (n, m *ir.Expr) {
	const rootOfHalf, bias, wholeNumbers = 0x3fe6a09e667f3bcd, 1023, 1 << 52
	word := With(ir.OpAdd, ir.Reinterpret(ir.UInt64, x), bias<<52-rootOfHalf)
	biased := With(ir.OpOr, Shifted(ShiftRight, word, 52), int64(math.Float64bits(wholeNumbers)))
	return With(ir.OpSub, ir.Reinterpret(ir.Float64, biased), wholeNumbers+bias),
		ir.Reinterpret(ir.Float64, With(ir.OpAdd, With(ir.OpAnd, word, 1<<52-1), rootOfHalf))
}
