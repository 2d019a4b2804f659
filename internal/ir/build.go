package ir

// These constructors make exactly the node asked for. Package arith has ones that simplify.

// Const is a constant of type t.
func Const(t Type, v Value) *Expr { return New(Expr{Op: OpConst, Type: t, Value: v}) }

// Number is n as a constant of any numeric type.
func Number(t Type, n int64) *Expr { return Const(t, Convert(Int64, t, Value(n))) }

// Int is an int32 constant.
func Int(n int64) *Expr { return Number(Int32, n) }

// Float is x as a constant of a floating-point type.
func Float(t Type, x float64) *Expr { return Const(t, FloatValue(t, x)) }

// Truth is a Bool constant.
func Truth(b bool) *Expr { return Const(Bool, BoolValue(b)) }

// String is text for a message.
func String(text string) *Expr { return New(Expr{Op: OpString, Type: Handle, Text: text}) }

// Var is a use of a variable or parameter of a definition.
func Var(t Type, ref Referent) *Expr { return New(Expr{Op: OpVar, Type: t, Ref: ref}) }

// Call reads one tuple element of a Func or input.
func Call(t Type, callee Referent, element int, coordinates ...*Expr) *Expr {
	return New(Expr{Op: OpCall, Type: t, Ref: callee, Value: Value(element), Args: coordinates})
}

// Load reads a buffer.
func Load(buffer *Buffer, index ...*Expr) *Expr {
	return New(Expr{Op: OpLoad, Type: buffer.Type, Ref: buffer, Args: index})
}

// Apply is any operator whose type follows from its arguments.
func Apply(op Op, args ...*Expr) *Expr {
	t := args[0].Type
	if op.IsComparison() {
		t = Bool
	} else if op == OpSelect {
		t = args[1].Type
	}
	return New(Expr{Op: op, Type: t, Args: args})
}

// Cast converts e to t, unless it has that type.
func Cast(t Type, e *Expr) *Expr {
	if e.Type == t {
		return e
	}
	return New(Expr{Op: OpCast, Type: t, Args: []*Expr{e}})
}

// Reinterpret reads e's bits as a t.
func Reinterpret(t Type, e *Expr) *Expr {
	return New(Expr{Op: OpReinterpret, Type: t, Args: []*Expr{e}})
}

// Math applies an entry of MathFunctions.
func Math(name string, args ...*Expr) *Expr {
	t := args[0].Type
	if MathFunctions[name].Predicate {
		t = Bool
	}
	return New(Expr{Op: OpMath, Type: t, Text: name, Args: args})
}

// Named is meaning, printed as name(shown...).
func Named(name string, meaning *Expr, shown ...*Expr) *Expr {
	return New(Expr{Op: OpNamed, Type: meaning.Type, Text: name, Args: append([]*Expr{meaning}, shown...)})
}

// Neutral is the value that an associative operator leaves its other operand unchanged by.
func Neutral(op Op, t Type) *Expr {
	switch op {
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
