package lang

import "halgo/internal/ir"

// The operators that choose among their operands, limit one, or give the compiler a hint.

func choiceOperators() map[string]operator {
	return map[string]operator{
		"select": {least: 3, most: unlimited, build: selectChain},
		"mux":    {least: 1, most: unlimited, build: mux},
		"lerp":   {least: 3, most: 3, peers: 2, build: lerp},
		"clamp": {least: 3, most: 3, peers: 1, build: func(c call) *ir.Expr {
			low, high := c.limits()
			return clamp(c.args[0], low, high)
		}},
		"unsafe_promise_clamped": {least: 3, most: 3, peers: 1, build: func(c call) *ir.Expr {
			low, high := c.limits()
			return ir.Apply(ir.OpPromise, c.args[0], low, high)
		}},
		"likely":              taking(1, func(c call) *ir.Expr { return ir.Apply(ir.OpLikely, c.args[0]) }),
		"likely_if_innermost": taking(1, func(c call) *ir.Expr { return ir.Apply(ir.OpLikelyIfInnermost, c.args[0]) }),
		"strict_float":        taking(1, func(c call) *ir.Expr { return ir.Apply(ir.OpStrict, c.args[0]) }),
		"target_bits":         taking(0, func(c call) *ir.Expr { return c.named(ir.Int(64)) }),
	}
}

// limits converts the second and third arguments to the type of the first.
func (c call) limits() (low, high *ir.Expr) {
	convert := func(ordinal string, limit *ir.Expr) *ir.Expr {
		converted := Lossless(c.args[0].Type, limit)
		require(converted != nil, "Type mismatch in call to %s. First argument (%v) has type %v, but %s argument (%v) "+
			"has type %v. Use an explicit cast.", c.name, c.args[0], c.args[0].Type, ordinal, limit, limit.Type)
		return converted
	}
	return convert("second", c.args[1]), convert("third", c.args[2])
}

func isSignedConstant(e *ir.Expr) bool { return e.Op == ir.OpConst && e.Type.IsInt() }

// adaptConstants gives a signed integer constant the type of the other value.
func adaptConstants(a, b *ir.Expr) (*ir.Expr, *ir.Expr) {
	switch {
	case isSignedConstant(a) && isSignedConstant(b) && b.Type == ir.Int32:
		return a, adapt(a.Type, b)
	case isSignedConstant(a):
		return adapt(b.Type, a), b
	case isSignedConstant(b):
		return a, adapt(a.Type, b)
	}
	return a, b
}

// adapt may round an integer constant, but does not wrap it.
func adapt(t ir.Type, constant *ir.Expr) *ir.Expr {
	if t.IsFloat() {
		return cast(t, constant)
	}
	return coerce(t, constant)
}

func selectChain(c call) *ir.Expr {
	require(len(c.args)%2 == 1,
		"select() must have an odd number of arguments: pairs of a condition and a value, then a default")
	result := c.args[len(c.args)-1]
	for i := len(c.args) - 3; i >= 0; i -= 2 {
		condition := c.args[i]
		if isSignedConstant(condition) {
			condition = cast(ir.Bool, condition)
		}
		require(condition.Type.IsBool(), "The first argument to a select must be a boolean:\n  %v has type %v",
			condition, condition.Type)
		a, b := adaptConstants(c.args[i+1], result)
		require(a.Type == b.Type, "The second and third arguments to a select do not have a matching type:\n"+
			"  %v has type %v\n  %v has type %v", a, a.Type, b, b.Type)
		result = ir.Select(condition, a, b)
	}
	return result
}

func mux(c call) *ir.Expr {
	index, values := c.args[0], c.args[1:]
	require(len(values) > 0, "mux() requires a non-empty vector of values")
	result := values[len(values)-1]
	if len(values) == 1 {
		return result
	}
	for i := len(values) - 2; i >= 0; i-- {
		require(values[i].Type == result.Type, "mux() requires all the values to have the same type.")
		if position := Lossless(index.Type, ir.Int(int64(i))); position != nil {
			result = ir.Select(ir.Apply(ir.OpEQ, index, position), values[i], result)
		}
	}
	return c.named(result, c.args...)
}

func lerp(c call) *ir.Expr {
	a, b := adaptConstants(c.args[0], c.args[1])
	t, weight := a.Type, c.args[2]
	require(t == b.Type, "Can't lerp between %v of type %v and %v of different type %v", a, t, b, b.Type)
	require(weight.Type.IsUInt() || weight.Type.IsFloat(),
		"A lerp weight must be an unsigned integer or a float, but lerp weight %v has type %v.", weight, weight.Type)
	require(t.IsFloat() || t.Bits < 64, "Lerping between 64-bit integers is not supported")
	if w := weight.Value.Float(); t.IsInteger() && weight.Op == ir.OpConst && weight.Type.IsFloat() {
		require(w >= 0 && w <= 1,
			"Floating-point weight for lerp with integer arguments is %v, which is not in the range [0.0, 1.0].", w)
	}
	var meaning *ir.Expr
	switch {
	case t.IsFloat():
		w := cast(t, fraction(commonType(t, ir.Float32), weight))
		meaning = ir.Add(ir.Mul(a, ir.Sub(like(w, 1), w)), ir.Mul(b, w))
	case t.IsBool():
		w := fraction(ir.Float64, weight)
		meaning = ir.Select(ir.Apply(ir.OpGT, w, ir.Float(w.Type, 0.5)), b, a)
	case t.IsInt():
		bias := unsigned(lowest(t))
		meaning = cast(t, ir.Xor(lerpUnsigned(ir.Xor(unsigned(a), bias), ir.Xor(unsigned(b), bias), weight), bias))
	default:
		meaning = lerpUnsigned(a, b, weight)
	}
	return c.named(meaning, a, b, weight)
}

// fraction is a weight as a float between 0 and 1.
func fraction(t ir.Type, weight *ir.Expr) *ir.Expr {
	if weight.Type.IsFloat() {
		return weight
	}
	return ir.Div(cast(t, weight), cast(t, highest(weight.Type)))
}

func lerpUnsigned(a, b, weight *ir.Expr) *ir.Expr {
	t, top := a.Type, highest(a.Type)
	switch extra := int(weight.Type.Bits) - int(t.Bits); {
	case weight.Type.IsFloat():
		scale := commonType(weight.Type, ir.Float32)
		if t.Bits == 32 {
			scale = ir.Float64
		}
		weight = cast(t, ir.Mul(cast(scale, weight), cast(scale, top)))
	case extra > 0:
		weight = cast(t, ir.Div(weight, ir.Const(weight.Type, weight.Type.Highest()/t.Highest())))
	case extra < 0:
		weight = ir.Mul(cast(t, weight), ir.Const(t, t.Highest()/weight.Type.Highest()))
	}
	total := ir.Add(ir.Mul(widen(a), widen(ir.Sub(top, weight))), ir.Mul(widen(b), widen(weight)))
	return cast(t, ir.Div(ir.Add(total, ir.Const(total.Type, t.Highest()/2)), widen(top)))
}
