package ir

import (
	"math"
	"math/bits"
)

// MathFunction describes one OpMath operation. Its arguments share a type.
type MathFunction struct {
	Arity      int
	Integer    bool // takes integers, not floats
	Predicate  bool // gives Bool, not its arguments' type
	Increasing bool // never decreases, rounding included
	Exact      bool // every back end gives the same bits
	eval       func(t Type, args []Value) Value
}

// RoughInverse is 1/x to within a rounding, where neither is subnormal.
const RoughInverse = "rough_inverse"

// MathFunctions lists the operations of OpMath by name.
var MathFunctions = map[string]MathFunction{
	"floor": rounding(math.Floor), "ceil": rounding(math.Ceil), "trunc": rounding(math.Trunc),
	"round": rounding(math.RoundToEven), "sqrt": rounding(math.Sqrt),
	"abs": exact(unary(math.Abs)), "neg": exact(unary(func(x float64) float64 { return -x })),
	"exp": increasing(unary(math.Exp)), "log": increasing(unary(math.Log)),
	"sin": unary(math.Sin), "cos": unary(math.Cos), "tan": unary(math.Tan),
	"asin": unary(math.Asin), "acos": unary(math.Acos), "atan": unary(math.Atan),
	"sinh": unary(math.Sinh), "cosh": unary(math.Cosh), "tanh": unary(math.Tanh),
	"asinh": unary(math.Asinh), "acosh": unary(math.Acosh), "atanh": unary(math.Atanh),
	"erf": unary(math.Erf), "pow": binary(math.Pow), "atan2": binary(math.Atan2), "hypot": binary(math.Hypot),
	RoughInverse: unary(func(x float64) float64 { return 1 / x }),
	"tf32":       exact(increasing(MathFunction{Arity: 1, eval: roundToTF32})),
	"fma": {Arity: 3, Exact: true, eval: func(t Type, args []Value) Value {
		return FloatValue(t, math.FMA(args[0].Float(), args[1].Float(), args[2].Float()))
	}},
	"is_nan":    predicate(math.IsNaN),
	"is_inf":    predicate(func(x float64) bool { return math.IsInf(x, 0) }),
	"is_finite": predicate(func(x float64) bool { return x-x == 0 }),
	"popcount":  counting(func(word uint64, _ int) int { return bits.OnesCount64(word) }),
	"count_leading_zeros": counting(func(word uint64, width int) int {
		return width - bits.Len64(word)
	}),
	"count_trailing_zeros": counting(func(word uint64, width int) int {
		return min(width, bits.TrailingZeros64(word))
	}),
}

// TF32Excess is how many bits a float32 or a float64 has beyond the 11 of NVIDIA's TensorFloat-32.
func TF32Excess(t Type) int { return map[Type]int{Float32: 13, Float64: 42}[t] }

// roundToTF32 takes ties away from zero. A 16-bit float has no bits to lose.
func roundToTF32(t Type, args []Value) Value {
	excess := TF32Excess(t)
	if excess == 0 || math.IsNaN(args[0].Float()) {
		return args[0]
	}
	return FromStored(t, (args[0].Stored(t)+1<<(excess-1))>>excess<<excess)
}

func unary(f func(float64) float64) MathFunction {
	return MathFunction{Arity: 1, eval: func(t Type, args []Value) Value {
		return FloatValue(t, f(args[0].Float()))
	}}
}

func binary(f func(a, b float64) float64) MathFunction {
	return MathFunction{Arity: 2, eval: func(t Type, args []Value) Value {
		return FloatValue(t, f(args[0].Float(), args[1].Float()))
	}}
}

func predicate(f func(float64) bool) MathFunction {
	return MathFunction{Arity: 1, Predicate: true, Exact: true, eval: func(_ Type, args []Value) Value {
		return BoolValue(f(args[0].Float()))
	}}
}

func counting(f func(word uint64, width int) int) MathFunction {
	return MathFunction{Arity: 1, Integer: true, Exact: true, eval: func(t Type, args []Value) Value {
		return Value(f(args[0].Stored(t), int(t.Bits)))
	}}
}

func rounding(f func(float64) float64) MathFunction { return exact(increasing(unary(f))) }

func exact(f MathFunction) MathFunction {
	f.Exact = true
	return f
}

func increasing(f MathFunction) MathFunction {
	f.Increasing = true
	return f
}
