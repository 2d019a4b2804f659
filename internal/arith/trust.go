package arith

import (
	"slices"

	"halgo/internal/ir"
)

// Which indices stay within their inferred bounds without a clamp.

// isBenign picks out the nodes that could wrap by their range but, as in Halide, are taken not to:
// shifts of coordinates, and conversions between the wide integer types. Should one wrap, the
// clamp that lowering puts on such an index keeps the access inside its buffer.
func isBenign(e *ir.Expr) bool {
	wide := e.Type.Bits >= 32
	if e.Op == ir.OpCast {
		return wide && (e.Type.IsInt() || !e.Has(ir.ReadsMemory))
	}
	return wide && (e.Type.IsInt() || e.Op != ir.OpSub && !e.Has(ir.ReadsMemory)) && !hasWildOperand(e)
}

// hasWildOperand reports whether arithmetic has an operand that is any value loaded from memory.
func hasWildOperand(e *ir.Expr) bool {
	return slices.ContainsFunc(e.Args, func(arg *ir.Expr) bool {
		return (arg.Op == ir.OpLoad || arg.Op == ir.OpCall) && arg.Type.Bits >= 32
	})
}

// Trusted reports whether the bounds of index e hold whatever memory holds and however floats round.
func Trusted(e *ir.Expr) bool {
	trusted := true
	ir.Visitor(func(node *ir.Expr) bool {
		if node.Op == ir.OpLoad || node.Op == ir.OpCall || isClamp(node) {
			return false
		}
		promised := node.Op == ir.OpPromise && node.Args[0].Has(ir.ReadsMemory)
		trusted = trusted && !promised && !node.Type.IsFloat() && !(Wraps(node) && isBenign(node))
		return trusted
	})(e)
	return trusted
}

// isClamp recognises an integer limited on both sides by expressions that need no trust.
func isClamp(e *ir.Expr) bool {
	if !e.Type.IsInteger() || e.Op != ir.OpMin && e.Op != ir.OpMax {
		return false
	}
	plain := func(limit *ir.Expr) bool { return !limit.Has(ir.ReadsMemory | ir.HasFloat) }
	for i, inner := range e.Args {
		opposite := (inner.Op == ir.OpMin || inner.Op == ir.OpMax) && inner.Op != e.Op
		if opposite && plain(e.Args[1-i]) && slices.ContainsFunc(inner.Args, plain) && !plain(inner) {
			return true
		}
	}
	return false
}
