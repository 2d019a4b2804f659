package codegen

import (
	"math"

	"halgo/internal/ir"
)

func f32(x float64) *ir.Expr { return ir.Float(ir.Float32, x) }

func multiplyAdd(a, b, c *ir.Expr) *ir.Expr { return ir.Apply(ir.OpAdd, ir.Apply(ir.OpMul, a, b), c) }

func (f *function) expandFloat(e *ir.Expr) *ir.Expr {
	x := e.Args[0]
	infinity := ir.Const(x.Type, x.Type.Highest())
	switch {
	case e.Op == ir.OpMod:
		multiple := ir.Apply(ir.OpMul, e.Args[1], ir.Math("floor", ir.Apply(ir.OpDiv, x, e.Args[1])))
		return ir.Apply(ir.OpSub, x, ir.Apply(ir.OpStrict, multiple))
	case isHalf(x.Type):
		return ir.Cast(e.Type, inType(ir.Float32, e))
	case e.Text == "is_nan":
		return ir.Apply(ir.OpNE, x, x)
	case e.Text == "is_inf":
		return ir.Apply(ir.OpEQ, ir.Math("abs", x), infinity)
	case e.Text == "is_finite":
		return ir.Apply(ir.OpLT, ir.Math("abs", x), infinity)
	case e.Text == "exp" && x.Type == ir.Float32 && !f.cuda:
		return exp(x, f.isa.level == avx512 && f.chunk != nil && f.chunk.varies(x))
	case e.Text == "log" && x.Type == ir.Float32 && !f.cuda:
		return log(x)
	}
	return e
}

func (f *function) expandStrict(e *ir.Expr) *ir.Expr {
	product := e.Args[0]
	switch {
	case f.StrictFloat || product.Op != ir.OpMul || !isNativeFloat(e.Type):
		return product
	case f.cuda && e.Type == ir.Float32:
		return intrinsic("__fmul_rn", e.Type, product.Args...)
	case f.cuda:
		return intrinsic("__dmul_rn", e.Type, product.Args...)
	}
	return e
}

// polynomial has the given coefficients, starting with the constant.
func polynomial(x *ir.Expr, coefficients ...float64) *ir.Expr {
	if len(coefficients) == 1 {
		return f32(coefficients[0])
	}
	return multiplyAdd(polynomial(x, coefficients[1:]...), x, f32(coefficients[0]))
}

// ln 2 in two parts; multiples of the first by an exponent are exact.
const (
	ln2High = 0.693359375
	ln2Low  = math.Ln2 - ln2High
)

// exp is 2**n * exp(r) for the whole n that makes r least. The polynomials here and in log are minimax
// fits of the relative error. Both ways of scaling round once, and so give the same bits.
func exp(x *ir.Expr, hasScale bool) *ir.Expr {
	const wholeNumbers = 3 << 22 // adding this rounds to an integer, which lands in the low bits
	// In this order the clamp lets NaN through.
	x = ir.Apply(ir.OpMax, f32(-104), ir.Apply(ir.OpMin, f32(89), x))
	biased := multiplyAdd(x, f32(math.Log2E), f32(wholeNumbers))
	n := ir.Apply(ir.OpSub, biased, f32(wholeNumbers))
	r := multiplyAdd(n, f32(-ln2Low), multiplyAdd(n, f32(-ln2High), x))
	result := polynomial(r, 1, 1, 0.499999934, 0.166665204, 0.04166839, 0.00836873971, 0.0013814574)
	if hasScale {
		return intrinsic(scale, ir.Float32, result, n)
	}
	// 2**n may not be a normal float, but its two halves are.
	exponents := with(ir.OpAdd, ir.Reinterpret(ir.UInt32, biased), 2*127)
	half := shifted(shiftRight, exponents, 1)
	for _, exponent := range []*ir.Expr{half, ir.Apply(ir.OpSub, exponents, half)} {
		result = ir.Apply(ir.OpMul, result, ir.Reinterpret(ir.Float32, shifted(shiftLeft, exponent, 23)))
	}
	return result
}

// log is n * ln 2 + log(1 + r), with 1 + r between the square roots of 1/2 and 2.
func log(x *ir.Expr) *ir.Expr {
	const rootOfHalf = 0x3f3504f3
	subnormal := ir.Apply(ir.OpLT, x, f32(0x1p-126))
	normal := choose(subnormal, ir.Apply(ir.OpMul, x, f32(0x1p23)), x)
	word := with(ir.OpSub, ir.Reinterpret(ir.UInt32, normal), rootOfHalf)
	n := ir.Cast(ir.Float32, shifted(shiftRight, ir.Cast(ir.Int32, word), 23))
	n = ir.Apply(ir.OpSub, n, choose(subnormal, f32(23), f32(0)))
	r := with(ir.OpSub, ir.Reinterpret(ir.Float32, with(ir.OpAdd, with(ir.OpAnd, word, 1<<23-1), rootOfHalf)), 1)
	tail := polynomial(r, -0.499999883, 0.333333256, -0.250015837, 0.200019771, -0.166090668, 0.141817571,
		-0.132430523, 0.12904891, -0.076221752)
	result := multiplyAdd(n, f32(ln2High), multiplyAdd(ir.Apply(ir.OpMul, r, r), tail, multiplyAdd(n, f32(ln2Low), r)))

	result = choose(ir.Apply(ir.OpLT, x, f32(math.Inf(1))), result, x)
	return choose(with(ir.OpLE, x, 0), choose(with(ir.OpEQ, x, 0), f32(math.Inf(-1)), f32(math.NaN())), result)
}

// expandHalfCast converts between float32 and a 16-bit format by integer operations, unless hardware can.
func (f *function) expandHalfCast(e *ir.Expr) *ir.Expr {
	const firstBFloatArchitecture = 80
	x := e.Args[0]
	switch {
	case x.Type == ir.BFloat16:
		return ir.Reinterpret(ir.Float32, shifted(shiftLeft, halfBits(x), 16))
	case e.Type == ir.BFloat16 && (!f.cuda || f.Architecture < firstBFloatArchitecture):
		return ir.Reinterpret(e.Type, ir.Cast(ir.UInt16, roundToBFloat(x)))
	case f.cuda || f.isa.f16c:
		return e
	case x.Type == ir.Float16:
		return widenHalf(halfBits(x))
	}
	return ir.Reinterpret(e.Type, ir.Cast(ir.UInt16, roundToHalf(x)))
}

func halfBits(x *ir.Expr) *ir.Expr { return ir.Cast(ir.UInt32, ir.Reinterpret(ir.UInt16, x)) }

// dropBits shifts a word right, rounding ties to even.
func dropBits(word *ir.Expr, count int) *ir.Expr {
	odd := with(ir.OpAnd, shifted(shiftRight, word, count), 1)
	return shifted(shiftRight, ir.Apply(ir.OpAdd, with(ir.OpAdd, word, 1<<(count-1)-1), odd), count)
}

func roundToBFloat(x *ir.Expr) *ir.Expr {
	return choose(ir.Apply(ir.OpEQ, x, x), dropBits(ir.Reinterpret(ir.UInt32, x), 16), ir.Number(ir.UInt32, 0x7fc0))
}

// halfBiasGap is the difference of the two formats' exponent biases, in a float32's exponent field.
const halfBiasGap = (127 - 15) << 23

func widenHalf(word *ir.Expr) *ir.Expr {
	size := with(ir.OpAnd, word, 0x7fff)
	normal := with(ir.OpAdd, shifted(shiftLeft, size, 13), halfBiasGap)
	subnormal := ir.Reinterpret(ir.UInt32, ir.Apply(ir.OpMul, ir.Cast(ir.Float32, ir.Cast(ir.Int32, size)), f32(0x1p-24)))
	result := choose(with(ir.OpLT, size, 0x7c00), normal, with(ir.OpAdd, normal, halfBiasGap))
	result = choose(with(ir.OpLT, size, 0x400), subnormal, result)
	return ir.Reinterpret(ir.Float32, ir.Apply(ir.OpOr, result, shifted(shiftLeft, with(ir.OpAnd, word, 0x8000), 16)))
}

func roundToHalf(x *ir.Expr) *ir.Expr {
	size := ir.Math("abs", x)
	normal := with(ir.OpMin, dropBits(with(ir.OpSub, ir.Reinterpret(ir.UInt32, size), halfBiasGap), 13), 0x7c00)
	// Floats just above 1/2 are as far apart as subnormal halves.
	subnormal := with(ir.OpAnd, ir.Reinterpret(ir.UInt32, ir.Apply(ir.OpAdd, size, f32(0.5))), 0x7ff)
	result := choose(ir.Apply(ir.OpLT, size, f32(0x1p-14)), subnormal, normal)
	result = choose(ir.Apply(ir.OpEQ, x, x), result, ir.Number(ir.UInt32, 0x7e00))
	return ir.Apply(ir.OpOr, result, with(ir.OpAnd, shifted(shiftRight, ir.Reinterpret(ir.UInt32, x), 16), 0x8000))
}
