package lang

import (
	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// The arithmetic operators, and how they match their operands' types.

func arithmeticOperators() map[string]operator {
	table := map[string]operator{
		"//": taking(2, func(c call) *ir.Expr {
			quotient := arithmetic(ir.OpDiv, c)
			if quotient.Type.IsFloat() {
				return floatMath("floor", quotient)
			}
			return quotient
		}),
		"neg":  taking(1, func(c call) *ir.Expr { return ir.Negate(counted(c.args[0])) }),
		"+":    taking(2, func(c call) *ir.Expr { return additive(ir.OpAdd, c) }),
		"-":    taking(2, func(c call) *ir.Expr { return additive(ir.OpSub, c) }),
		"abs":  taking(1, func(c call) *ir.Expr { return Abs(c.args[0]) }),
		"absd": taking(2, absoluteDifference),

		"div_round_to_zero": taking(2, func(c call) *ir.Expr { return towardsZero(ir.OpDiv, c) }),
		"mod_round_to_zero": taking(2, func(c call) *ir.Expr { return towardsZero(ir.OpMod, c) }),
	}
	for name, op := range map[string]ir.Op{"*": ir.OpMul, "/": ir.OpDiv, "%": ir.OpMod} {
		table[name] = taking(2, func(c call) *ir.Expr { return arithmetic(op, c) })
	}
	return table
}

func arithmetic(op ir.Op, c call) *ir.Expr {
	a, b := c.adapted()
	return binary(op, a, b)
}

// additive counts bools, which have no room for a sum or a difference other than 1 - b.
func additive(op ir.Op, c call) *ir.Expr {
	isComplement := op == ir.OpSub && c.literals[0] && c.args[0].Is(1)
	if isBit := func(i int) bool { return c.args[i].Type.IsBool() || c.literals[i] }; isBit(0) && isBit(1) &&
		!isComplement {
		c.args = ir.Map(c.args, counted)
	}
	return arithmetic(op, c)
}

// SumType is the type in which values of type t are added.
func SumType(t ir.Type) ir.Type {
	if t.IsBool() {
		return ir.Int32
	}
	return t
}

func counted(e *ir.Expr) *ir.Expr { return cast(SumType(e.Type), e) }

// adapted gives an int32 literal beside an operator the type of the other side.
func (c call) adapted() (a, b *ir.Expr) {
	a, b = c.args[0], c.args[1]
	switch {
	case c.literals[1] && !c.literals[0] && b.Type == ir.Int32:
		b = coerce(a.Type, b)
	case c.literals[0] && !c.literals[1] && a.Type == ir.Int32:
		a = coerce(b.Type, a)
	}
	return a, b
}

func coerce(t ir.Type, constant *ir.Expr) *ir.Expr {
	exact := Lossless(t, constant)
	if exact == nil {
		unwind.If(Errorf("Integer constant %d will be implicitly coerced to type %v, which changes its value to %v. "+
			"Cast the other operand to a type that holds it.", constant.Value.Int(), t, wrappingCast(t, constant)))
	}
	return exact
}

// bitArithmetic gives arithmetic on bools, which wraps at one bit, in logical operations.
var bitArithmetic = map[ir.Op]ir.Op{ir.OpAdd: ir.OpXor, ir.OpSub: ir.OpXor, ir.OpMul: ir.OpAnd, ir.OpDiv: ir.OpAnd}

func binary(op ir.Op, a, b *ir.Expr) *ir.Expr {
	a, b = unify(a, b)
	if a.Type.IsBool() {
		if op == ir.OpMod {
			return ir.And(ir.And(a, b), ir.Truth(false))
		}
		if logical, ok := bitArithmetic[op]; ok {
			op = logical
		}
	}
	return ir.Apply(op, a, b)
}

func unify(a, b *ir.Expr) (*ir.Expr, *ir.Expr) {
	t := commonType(a.Type, b.Type)
	return cast(t, a), cast(t, b)
}

func commonType(a, b ir.Type) ir.Type {
	switch {
	case a.IsFloat() && (!b.IsFloat() || a.Bits > b.Bits):
		return a
	case b.IsFloat():
		return b
	case a.IsUInt() && b.IsUInt():
		return ir.Type{Code: ir.UIntCode, Bits: max(a.Bits, b.Bits)}
	}
	return ir.Type{Code: ir.IntCode, Bits: max(a.Bits, b.Bits)}
}

// Abs is the magnitude of e, unsigned for an integer.
func Abs(e *ir.Expr) *ir.Expr {
	switch {
	case e.Type.IsFloat():
		return ir.Math("abs", e)
	case e.Type.IsUInt():
		return e
	}
	// Unlike max(e, -e), this has a tight interval and is right for the least value.
	zero := like(e, 0)
	return ir.Named("abs", ir.Max(unsigned(ir.Max(e, zero)), unsigned(ir.Negate(ir.Min(e, zero)))), e)
}

func absoluteDifference(c call) *ir.Expr {
	a, b := unifyByValue(c.args[0], c.args[1])
	if outranges(a, b) {
		a, b = b, a
	}
	switch {
	case a.Type.IsFloat():
		return Abs(ir.Sub(a, b))
	case outranges(b, a):
		a = cast(ir.Int64, a)
		above := saturate(b.Type, a)
		return SaturatingAdd(ir.Sub(ir.Max(above, b), ir.Min(above, b)), Abs(ir.Min(a, like(a, 0))))
	}
	return c.named(binary(ir.OpSub, unsigned(ir.Max(a, b)), unsigned(ir.Min(a, b))), a, b)
}

// towardsZero corrects Euclidean division to C's.
func towardsZero(op ir.Op, c call) *ir.Expr {
	a, b := unify(c.args[0], c.args[1])
	require(a.Type.IsInteger(), "First argument to %s is not an integer: %v", c.name, a)
	euclidean := binary(op, a, b)
	if a.Type.IsUInt() {
		return euclidean
	}
	corrected := ir.Select(isNegative(b), ir.Add(euclidean, b), ir.Sub(euclidean, b))
	if op == ir.OpDiv {
		corrected = ir.Add(euclidean, ir.Select(isNegative(b), like(a, -1), like(a, 1)))
	}
	inexact := ir.Apply(ir.OpNE, ir.Mod(a, b), like(a, 0))
	return c.named(ir.Select(ir.And(isNegative(a), inexact), corrected, euclidean), a, b)
}
