package ir

import "math"

// Fold computes node e from the values of its arguments. It is the definition of the language's
// arithmetic: the simplifier, the host plan and the interpreter use it, and emitted code must
// agree. It returns false for nodes that are not functions of their arguments alone.
func Fold(e *Expr, args []Value) (Value, bool) {
	switch op := e.Op; {
	case op == OpConst:
		return e.Value, true
	case op.IsHint():
		return args[0], true
	case op == OpCast:
		return Convert(e.Args[0].Type, e.Type, args[0]), true
	case op == OpReinterpret:
		return FromStored(e.Type, args[0].Stored(e.Args[0].Type)), true
	case op == OpNot:
		return IntValue(e.Type, ^args[0].Int()), true
	case op == OpSelect && args[0] != 0:
		return args[1], true
	case op == OpSelect:
		return args[2], true
	case op == OpMath:
		return MathFunctions[e.Text].eval(e.Args[0].Type, args), true
	case op >= OpAdd && op <= OpShr:
		return Binary(op, e.Args[0].Type, args[0], args[1]), true
	}
	return 0, false
}

// Convert casts a value. Any non-zero number becomes true.
func Convert(from, to Type, v Value) Value {
	switch {
	case to.IsBool():
		return Binary(OpNE, from, v, 0)
	case to.IsFloat() && to.Bits == 16 && from != Float32:
		// Hardware reaches the 16-bit formats through float32.
		return FloatValue(to, Convert(from, Float32, v).Float())
	case from.IsFloat() && to.IsFloat():
		return FloatValue(to, v.Float())
	case from.IsFloat():
		return truncate(to, v.Float())
	case !to.IsFloat():
		return IntValue(to, v.Int())
	case to == Float32 && from.IsInt():
		return FloatValue(to, float64(float32(v.Int())))
	case to == Float32:
		return FloatValue(to, float64(float32(uint64(v))))
	case from.IsInt():
		return FloatValue(to, float64(v.Int()))
	}
	return FloatValue(to, float64(uint64(v)))
}

func truncate(to Type, x float64) Value {
	switch {
	case math.IsNaN(x):
		return 0
	case x <= float64(to.Lowest().Int()):
		return to.Lowest()
	case x >= float64(uint64(to.Highest())):
		return to.Highest()
	case to.IsInt():
		return Value(int64(x))
	}
	return Value(uint64(x))
}

// Binary applies a two-argument operator to values of type t.
func Binary(op Op, t Type, a, b Value) Value {
	switch {
	case op.IsComparison() && t.IsFloat():
		return compare(op, a.Float(), b.Float())
	case op.IsComparison() && t.IsInt():
		return compare(op, a.Int(), b.Int())
	case op.IsComparison():
		return compare(op, uint64(a), uint64(b))
	case t.IsFloat():
		return FloatValue(t, floatArithmetic(op, t, a.Float(), b.Float()))
	case t.IsInt():
		return IntValue(t, integerArithmetic(op, a.Int(), b.Int()))
	}
	return IntValue(t, int64(integerArithmetic(op, uint64(a), uint64(b))))
}

func compare[T int64 | uint64 | float64](op Op, a, b T) Value {
	return BoolValue([...]bool{a == b, a != b, a < b, a <= b, a > b, a >= b}[op-OpEQ])
}

func floatArithmetic(op Op, t Type, a, b float64) float64 {
	switch op {
	case OpAdd:
		return a + b
	case OpSub:
		return a - b
	case OpMul:
		return a * b
	case OpDiv:
		return a / b
	case OpMin:
		return min(a, b)
	case OpMax:
		return max(a, b)
	}
	return a - FloatValue(t, b*math.Floor(FloatValue(t, a/b).Float())).Float()
}

func integerArithmetic[T int64 | uint64](op Op, a, b T) T {
	switch op {
	case OpAdd:
		return a + b
	case OpSub:
		return a - b
	case OpMul:
		return a * b
	case OpDiv:
		quotient, _ := Euclid(a, b)
		return quotient
	case OpMod:
		_, remainder := Euclid(a, b)
		return remainder
	case OpMin:
		return min(a, b)
	case OpMax:
		return max(a, b)
	case OpAnd:
		return a & b
	case OpOr:
		return a | b
	case OpXor:
		return a ^ b
	case OpShl:
		return a << uint64(b)
	}
	return a >> uint64(b)
}

// Euclid divides so that the remainder is never negative. Dividing by zero gives two zeros.
func Euclid[T int64 | uint64](a, b T) (quotient, remainder T) {
	if b == 0 {
		return 0, 0
	}
	quotient, remainder = a/b, a%b
	switch {
	case remainder < 0 && b > 0:
		return quotient - 1, remainder + b
	case remainder < 0:
		return quotient + 1, remainder - b
	}
	return quotient, remainder
}
