package ir

import "math"

// These constructors make exactly the node asked for. Package arith has ones that simplify.

// Const is a constant of type t.
func Const(t Type, v Value) *Expr { return head{op: OpConst, t: t, value: v}.over(nil) }

// Number is n as a constant of any numeric type.
func Number(t Type, n int64) *Expr { return Const(t, Convert(Int64, t, Value(n))) }

// Int is an int32 constant.
func Int(n int64) *Expr { return Number(Int32, n) }

// Float is x as a constant of a floating-point type.
func Float(t Type, x float64) *Expr { return Const(t, FloatValue(t, x)) }

// Truth is a Bool constant.
func Truth(b bool) *Expr { return Const(Bool, BoolValue(b)) }

// String is text for a message.
func String(text string) *Expr { return head{op: OpString, t: Handle, text: text}.over(nil) }

// Var is a use of a variable or parameter of a definition.
func Var(t Type, ref Referent) *Expr { return head{op: OpVar, t: t, ref: ref}.over(nil) }

// Call reads one tuple element of a Func or input.
func Call(t Type, callee Referent, element int, coordinates ...*Expr) *Expr {
	return head{op: OpCall, t: t, ref: callee, value: Value(element)}.over(coordinates)
}

// Load reads a buffer.
func Load(buffer *Buffer, index ...*Expr) *Expr {
	return head{op: OpLoad, t: buffer.Type, ref: buffer}.over(index)
}

// Apply is any operator whose type follows from its arguments.
func Apply(op Op, args ...*Expr) *Expr {
	t := args[0].Type
	if op.IsComparison() {
		t = Bool
	} else if op == OpSelect {
		t = args[1].Type
	}
	return head{op: op, t: t}.over(args)
}

// Add is a + b.
func Add(a, b *Expr) *Expr { return Apply(OpAdd, a, b) }

// Sub is a - b.
func Sub(a, b *Expr) *Expr { return Apply(OpSub, a, b) }

// Negate is -a. Subtracting a float from -0, unlike from +0, changes the sign of a zero too.
func Negate(a *Expr) *Expr { return Sub(Neutral(OpAdd, a.Type), a) }

// Mul is a * b.
func Mul(a, b *Expr) *Expr { return Apply(OpMul, a, b) }

// Div is a / b.
func Div(a, b *Expr) *Expr { return Apply(OpDiv, a, b) }

// Mod is a % b.
func Mod(a, b *Expr) *Expr { return Apply(OpMod, a, b) }

// Min is the lesser of a and b.
func Min(a, b *Expr) *Expr { return Apply(OpMin, a, b) }

// Max is the greater of a and b.
func Max(a, b *Expr) *Expr { return Apply(OpMax, a, b) }

// And is a & b.
func And(a, b *Expr) *Expr { return Apply(OpAnd, a, b) }

// Or is a | b.
func Or(a, b *Expr) *Expr { return Apply(OpOr, a, b) }

// Xor is a ^ b.
func Xor(a, b *Expr) *Expr { return Apply(OpXor, a, b) }

// Select is a if cond holds, and else b.
func Select(cond, a, b *Expr) *Expr { return Apply(OpSelect, cond, a, b) }

// Likely is e, marked as the side that a loop's interior takes.
func Likely(e *Expr) *Expr { return Apply(OpLikely, e) }

// Cast converts e to t, unless it has that type.
func Cast(t Type, e *Expr) *Expr {
	if e.Type == t {
		return e
	}
	return head{op: OpCast, t: t}.over([]*Expr{e})
}

// Reinterpret reads e's bits as a t.
func Reinterpret(t Type, e *Expr) *Expr {
	return head{op: OpReinterpret, t: t}.over([]*Expr{e})
}

// Math applies an entry of MathFunctions.
func Math(name string, args ...*Expr) *Expr {
	t := args[0].Type
	if MathFunctions[name].Predicate {
		t = Bool
	}
	return head{op: OpMath, t: t, text: name}.over(args)
}

// Named is meaning, printed as name(shown...).
func Named(name string, meaning *Expr, shown ...*Expr) *Expr {
	return head{op: OpNamed, t: meaning.Type, text: name}.over(append([]*Expr{meaning}, shown...))
}

// Neutral is the value that an associative operator leaves its other operand unchanged by.
func Neutral(op Op, t Type) *Expr {
	switch op {
	case OpAdd:
		return Const(t, Convert(Float64, t, FloatValue(Float64, math.Copysign(0, -1))))
	case OpMul:
		return Number(t, 1)
	case OpMin:
		return Const(t, t.Highest())
	case OpMax:
		return Const(t, t.Lowest())
	case OpAnd:
		return Number(t, -1)
	}
	return Number(t, 0)
}
