package lang

import (
	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// The bitwise and logical operators.

func bitOperators() map[string]operator {
	table := map[string]operator{
		"&":  taking(2, func(c call) *ir.Expr { return bitwise(ir.OpAnd, "and", c) }),
		"|":  taking(2, func(c call) *ir.Expr { return bitwise(ir.OpOr, "or", c) }),
		"^":  taking(2, func(c call) *ir.Expr { return bitwise(ir.OpXor, "xor", c) }),
		"<<": taking(2, func(c call) *ir.Expr { return shiftOperator(ir.OpShl, c) }),
		">>": taking(2, func(c call) *ir.Expr { return shiftOperator(ir.OpShr, c) }),
		"~": taking(1, func(c call) *ir.Expr {
			require(c.args[0].Type.IsInteger(), "Argument to bitwise not must be an integer or unsigned integer")
			if c.args[0].Type.IsBool() {
				return ir.Named("bitwise_not", ir.Apply(ir.OpNot, c.args[0]), c.args[0])
			}
			return ir.Apply(ir.OpNot, c.args[0])
		}),
		"logical_not": taking(1, func(c call) *ir.Expr {
			require(c.args[0].Type.IsBool(), "argument of Not is not a bool: %v", c.args[0])
			return ir.Apply(ir.OpNot, c.args[0])
		}),
		"extract_bits": takingType(2, extractBits),
		"concat_bits":  {least: 1, most: 8, build: concatBits},
	}
	for name, function := range ir.MathFunctions {
		if function.Integer {
			table[name] = taking(1, func(c call) *ir.Expr {
				require(isWord(c.args[0].Type), "Argument to %s must be an integer", name)
				return ir.Math(name, c.args[0])
			})
		}
	}
	return table
}

// isWord reports whether t is an integer other than bool.
func isWord(t ir.Type) bool { return t.IsInteger() && !t.IsBool() }

func bitwise(op ir.Op, word string, c call) *ir.Expr {
	a, b := c.adapted()
	// A mask such as 0xffffffff is too large for an int32 literal, but fits its unsigned neighbour.
	if c.literals[1] && a.Type.IsUInt() {
		b = coerce(a.Type, b)
	} else if c.literals[0] && b.Type.IsUInt() {
		a = coerce(b.Type, a)
	}
	require(a.Type.IsInteger(), "The first argument to bitwise %s must be an integer or unsigned integer", word)
	require(b.Type.IsInteger(), "The second argument to bitwise %s must be an integer or unsigned integer", word)
	require(a.Type.Code == b.Type.Code, "Arguments to bitwise %s must be both be signed or both be unsigned.\n"+
		"LHS type: %v RHS type: %v\nLHS value: %v RHS value: %v", word, a.Type, b.Type, a, b)
	return binary(op, a, b)
}

// matchBits widens the narrower of two integers, keeping each one's signedness.
func matchBits(a, b *ir.Expr) (*ir.Expr, *ir.Expr) {
	bits := int(max(a.Type.Bits, b.Type.Bits))
	return cast(a.Type.WithBits(bits), a), cast(b.Type.WithBits(bits), b)
}

func reverse(shift ir.Op) ir.Op { return ir.OpShl + ir.OpShr - shift }

func shiftOperator(op ir.Op, c call) *ir.Expr {
	a, count := c.shiftOperands(1)
	if c.literals[1] && count.Type.IsInt() {
		return shift(reverse(op), a, cast(count.Type.WithCode(ir.UIntCode), ir.Int(-count.Value.Int())))
	}
	return shift(op, a, count)
}

// shiftOperands checks the first argument and a shift count, and matches their widths. A literal
// count takes the width of what it shifts, and is signed only if negative.
func (c call) shiftOperands(position int) (a, count *ir.Expr) {
	a, count = c.args[0], c.args[position]
	require(isWord(a.Type) && count.Type.IsInteger(), "%s needs integer operands, not %v and %v",
		displayName(c.name), a.Type, count.Type)
	if c.literals[position] && count.Value.Int() < 0 {
		count = coerce(a.Type.WithCode(ir.IntCode), count)
	} else if c.literals[position] {
		count = coerce(a.Type.WithCode(ir.UIntCode), count)
	}
	return matchBits(a, count)
}

// shift shifts by a count of a's width. A negative one reverses the direction.
func shift(op ir.Op, a, count *ir.Expr) *ir.Expr {
	forwards := ir.Apply(op, a, cast(a.Type, count))
	if count.Type.IsUInt() && (count.Op == ir.OpConst || count.Type == a.Type) {
		return forwards
	}
	meaning := bySign(count, forwards, func(size *ir.Expr) *ir.Expr {
		return ir.Apply(reverse(op), a, cast(a.Type, size))
	})
	return ir.Named(map[ir.Op]string{ir.OpShl: "shift_left", ir.OpShr: "shift_right"}[op], meaning, a, count)
}

// bySign is forwards, or backwards of the count's magnitude if that is negative.
func bySign(count, forwards *ir.Expr, backwards func(size *ir.Expr) *ir.Expr) *ir.Expr {
	n, constant := ConstantInt(count)
	switch {
	case count.Type.IsUInt() || constant && n >= 0:
		return forwards
	case constant:
		return backwards(like(count, -n))
	}
	return ir.Select(isNegative(count), backwards(ir.Negate(count)), forwards)
}

func bitsOf(e *ir.Expr) *ir.Expr { return reinterpret(e.Type.WithCode(ir.UIntCode), e) }

func extractBits(c call) *ir.Expr {
	require(c.args[1].Type.IsInteger(), "the position given to extract_bits must be an integer")
	wide := ir.UInt8.WithBits(int(max(c.target.Bits, c.args[0].Type.Bits, 8)))
	bits, position := matchBits(cast(wide, bitsOf(c.args[0])), c.args[1])
	bits = shift(ir.OpShr, bits, position)
	if c.target.IsBool() {
		bits = ir.And(bits, like(bits, 1))
	}
	return c.named(reinterpret(c.target, cast(c.target.WithCode(ir.UIntCode), bits)), c.args...)
}

func concatBits(c call) *ir.Expr {
	part := c.args[0].Type
	require(int(part.Bits)*len(c.args) <= 64, "concat_bits cannot give more than 64 bits")
	whole := part.WithBits(int(part.Bits) * len(c.args))
	unwind.If(CheckNumeric(whole))
	result := cast(whole.WithCode(ir.UIntCode), bitsOf(c.args[0]))
	for i, arg := range c.args[1:] {
		require(arg.Type == part, "All arguments to concat_bits must have the same type")
		result = ir.Or(result, shl(cast(result.Type, bitsOf(arg)), (i+1)*int(part.Bits)))
	}
	return c.named(reinterpret(whole, result), c.args...)
}
