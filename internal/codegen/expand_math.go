package codegen

import (
	"math"

	"halgo/internal/ir"
)

// Scaler is x * 2**n for a whole float n, by one instruction.
type Scaler func(x, n *ir.Expr) *ir.Expr

// Instructions is what a processor has that approximations gain by.
type Instructions struct {
	Scale Scaler // or nil
	FMA   bool
}

// Approximate gives a function as arithmetic, which vectors can do and the C library cannot: any of float32s that is
// not exact, and two of float64s. The polynomials are minimax fits of the result's relative error. No sum has two
// products, so that scalars and vectors fuse alike. It returns nil for any other function.
func Approximate(e *ir.Expr, has Instructions) *ir.Expr {
	if e.Type != ir.Float32 {
		if function := ofFloat64[e.Text]; function != nil && e.Type == ir.Float64 {
			return function(e.Args[0])
		}
		return nil
	}
	switch x := e.Args[0]; e.Text {
	case "exp":
		return exp(x, has.Scale)
	case "log":
		return log(x)
	case "tanh":
		return tanh(x, has.Scale)
	case "erf":
		return erf(x, has.Scale)
	case "pow":
		return pow(x, e.Args[1], has)
	case "atan2":
		return atan2(x, e.Args[1])
	}
	if function := inFloat64[e.Text]; function != nil {
		return function(e.Args[0])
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

// splitPolynomial sums the terms after the first few in two chains, the even and the odd, which do not wait for
// each other. The first terms decide the error, and stay in order.
func splitPolynomial(x *ir.Expr, first int, coefficients ...float64) *ir.Expr {
	if first > 0 {
		return multiplyAdd(splitPolynomial(x, first-1, coefficients[1:]...), x, ir.Float(x.Type, coefficients[0]))
	}
	var chains [2][]float64
	for i, coefficient := range coefficients {
		chains[i%2] = append(chains[i%2], coefficient)
	}
	square := ir.Mul(x, x)
	return multiplyAdd(polynomial(square, chains[1]...), x, polynomial(square, chains[0]...))
}

// ln 2 in two parts; multiples of the first by an exponent are exact.
const (
	ln2High = 0.693359375
	ln2Low  = math.Ln2 - ln2High
)

// exp is 2**n * exp(r) for the whole n that makes r least. Both ways of scaling round once, and so give the
// same bits.
func exp(x *ir.Expr, scale Scaler) *ir.Expr {
	x = limited(x, -104, 89)
	biased := multiplyAdd(x, f32(math.Log2E), f32(wholeNumbers))
	n := ir.Apply(ir.OpSub, biased, f32(wholeNumbers))
	r := multiplyAdd(n, f32(-ln2Low), multiplyAdd(n, f32(-ln2High), x))
	result := polynomial(r, 1, 1, 0.499999934, 0.166665204, 0.04166839, 0.00836873971, 0.0013814574)
	if scale != nil {
		return scale(result, n)
	}
	return scaleInHalves(result, biased)
}

// wholeNumbers, when added to a float32, rounds it to an integer, which lands in the low bits.
const wholeNumbers = 3 << 22

// scaleInHalves multiplies by 2**n, given n + wholeNumbers.
func scaleInHalves(result, biased *ir.Expr) *ir.Expr {
	// 2**n may not be a normal float, but its two halves are.
	exponents := With(ir.OpAdd, ir.Reinterpret(ir.UInt32, biased), 2*127)
	half := Shifted(ShiftRight, exponents, 1)
	for _, exponent := range []*ir.Expr{half, ir.Apply(ir.OpSub, exponents, half)} {
		result = ir.Apply(ir.OpMul, result, ir.Reinterpret(ir.Float32, Shifted(ShiftLeft, exponent, 23)))
	}
	return result
}

// takeApart writes a positive float32 as 2**n * (1 + r), with 1 + r between the square roots of 1/2 and 2.
// Unless it minds subnormals, it takes those and zero for about 2**-127.
func takeApart(x *ir.Expr, mindsSubnormals bool) (n, r *ir.Expr) {
	const rootOfHalf = 0x3f3504f3
	subnormal := ir.Apply(ir.OpLT, x, f32(0x1p-126))
	if mindsSubnormals {
		x = ir.Select(subnormal, ir.Mul(x, f32(0x1p23)), x)
	}
	word := With(ir.OpSub, ir.Reinterpret(ir.UInt32, x), rootOfHalf)
	if n = ir.Cast(ir.Float32, Shifted(ShiftRight, ir.Cast(ir.Int32, word), 23)); mindsSubnormals {
		n = ir.Sub(n, ir.Select(subnormal, f32(23), f32(0)))
	}
	return n, With(ir.OpSub, ir.Reinterpret(ir.Float32, With(ir.OpAdd, With(ir.OpAnd, word, 1<<23-1), rootOfHalf)), 1)
}

// logTail is the polynomial for (log(1 + r) - r) / r**2.
var logTail = []float64{
	-0.499999883, 0.333333256, -0.250015837, 0.200019771, -0.166090668, 0.141817571, -0.132430523, 0.12904891,
	-0.076221752,
}

// log is n * ln 2 + log(1 + r).
func log(x *ir.Expr) *ir.Expr {
	n, r := takeApart(x, true)
	tail := polynomial(r, logTail...)
	result := multiplyAdd(n, f32(ln2High), multiplyAdd(ir.Apply(ir.OpMul, r, r), tail, multiplyAdd(n, f32(ln2Low), r)))
	return withLogsOfExtremes(x, result)
}

func withLogsOfExtremes(x, result *ir.Expr) *ir.Expr {
	number := func(n float64) *ir.Expr { return ir.Float(x.Type, n) }
	result = ir.Select(ir.Apply(ir.OpLT, x, number(math.Inf(1))), result, x)
	return ir.Select(With(ir.OpLE, x, 0), ir.Select(With(ir.OpEQ, x, 0), number(math.Inf(-1)), number(math.NaN())), result)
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
