package lang

import (
	"fmt"
	"slices"

	"halgo/internal/ir"
)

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
