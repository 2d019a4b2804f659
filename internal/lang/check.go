package lang

import (
	"fmt"
	"slices"

	"halgo/internal/ir"
)

// Which types and nodes the language has.

// CheckNode refuses a node, made by other means than Apply, that no operator could have given. It
// takes the arguments, and what the node names, to be checked already.
func CheckNode(e *ir.Expr) error {
	plain := (e.Value == 0 || e.Op == ir.OpConst || e.Op == ir.OpCall) &&
		(e.Text == "" || e.Op == ir.OpString || e.Op == ir.OpMath || e.Op == ir.OpNamed)
	if !plain || !wellTyped(e) {
		return fmt.Errorf("an expression of type %v has operands that do not fit its operator", e.Type)
	}
	return CheckDepth(e)
}

func wellTyped(e *ir.Expr) bool {
	t, args := e.Type, e.Args
	has := func(types ...ir.Type) bool {
		return slices.EqualFunc(args, types, func(arg *ir.Expr, t ir.Type) bool { return arg.Type == t })
	}
	if t == ir.Handle {
		return (e.Op == ir.OpString || e.Op == ir.OpVar) && has()
	}
	if e.Op == ir.OpPrint || e.Op == ir.OpRequire {
		return len(args) >= 2 && args[0].Type == t && args[1].Type.IsBool()
	}
	if e.Op == ir.OpNamed {
		return len(args) > 0 && args[0].Type == t
	}
	if slices.ContainsFunc(args, func(arg *ir.Expr) bool { return arg.Type == ir.Handle }) {
		return false
	}
	operand := t
	if len(args) > 0 {
		operand = args[0].Type
	}
	switch e.Op {
	case ir.OpConst:
		isNaN := t.IsFloat() && ir.Binary(ir.OpNE, t, e.Value, e.Value) != 0
		return has() && (isNaN || ir.FromStored(t, e.Value.Stored(t)) == e.Value)
	case ir.OpVar, ir.OpUndef:
		return has()
	case ir.OpCall:
		return has(slices.Repeat([]ir.Type{ir.Int32}, len(args))...)
	case ir.OpCast:
		return has(operand) && operand != t
	case ir.OpReinterpret:
		return has(operand) && operand != t && operand.Bits == t.Bits
	case ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpDiv, ir.OpMod:
		return has(t, t) && !t.IsBool()
	case ir.OpMin, ir.OpMax:
		return has(t, t)
	case ir.OpAnd, ir.OpOr, ir.OpXor:
		return has(t, t) && t.IsInteger()
	case ir.OpShl, ir.OpShr:
		return has(t, t) && isWord(t)
	case ir.OpNot:
		return has(t) && t.IsInteger()
	case ir.OpSelect:
		return has(ir.Bool, t, t)
	case ir.OpMath:
		f, known := ir.MathFunctions[e.Text]
		return known && has(slices.Repeat([]ir.Type{operand}, f.Arity)...) && t == ir.Math(e.Text, args...).Type &&
			(f.Integer && isWord(operand) || !f.Integer && operand.IsFloat())
	case ir.OpLikely, ir.OpLikelyIfInnermost, ir.OpStrict:
		return has(t)
	case ir.OpPromise:
		return has(t, t, t)
	}
	return e.Op.IsComparison() && has(operand, operand) && t.IsBool()
}

// MaxDepth is the most nodes that a path through an expression may have.
const MaxDepth = 10_000

var numericTypes = []ir.Type{
	ir.Bool, ir.Int8, ir.Int16, ir.Int32, ir.Int64, ir.UInt8, ir.UInt16, ir.UInt32, ir.UInt64,
	ir.Float16, ir.BFloat16, ir.Float32, ir.Float64,
}

// NumericTypes lists the types that values can have.
func NumericTypes() []ir.Type { return slices.Clone(numericTypes) }

// CheckNumeric refuses handles, text, and widths that halgo lacks.
func CheckNumeric(t ir.Type) error {
	switch {
	case slices.Contains(numericTypes, t):
		return nil
	case t.Code >= ir.HandleCode && t.Code != ir.BFloatCode:
		return Errorf("Can't do arithmetic on a handle or a string, cast to one, or store one")
	}
	return fmt.Errorf("halgo has no type %v: use bool, an 8- to 64-bit integer, float16, bfloat16, float32 or float64", t)
}

// CheckDepth enforces MaxDepth.
func CheckDepth(e *ir.Expr) error {
	if e.Depth() > MaxDepth {
		return fmt.Errorf("the expression exceeds the limit of %d nested operations: "+
			"use an RDom for a long sum, or divide it among several Funcs", MaxDepth)
	}
	return nil
}

// IsBinaryQuotient reports whether e is an integer division that its operands' types leave no larger than 1.
func IsBinaryQuotient(e *ir.Expr) bool {
	if e.Op != ir.OpDiv || !e.Type.IsInteger() {
		return false
	}
	dividend := e.Args[0]
	for dividend.Op == ir.OpCast && CanRepresent(dividend.Type, dividend.Args[0].Type) {
		dividend = dividend.Args[0]
	}
	divisor, constant := e.Args[1].AsInt()
	return dividend.Is(1) || constant && divisor > 0 && uint64(dividend.Type.Highest())/uint64(divisor) <= 1
}
