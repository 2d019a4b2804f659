// Package arith reasons about expressions: constant ranges, alignment, linear forms, proofs,
// simplification, symbolic intervals and solving for a variable.
//
// Index arithmetic, which is int32 or int64 and reads no memory, is assumed not to overflow. All
// other integer arithmetic wraps, and is reasoned about only where its range shows that it cannot.
package arith

import "halgo/internal/ir"

// memo is what has been derived about one node. None of it depends on a context.
type memo struct {
	simplified *ir.Expr
	linear     Linear
	span       span
	residue    residue

	hasLinear, hasSpan, hasResidue bool
	wraps, hugeMultiplier          bool // found with the span
}

func memoOf(e *ir.Expr) *memo {
	if known, ok := e.Memo.(*memo); ok {
		return known
	}
	fresh := new(memo)
	if e.Pool() != nil { // other nodes may be shared between goroutines
		e.Memo = fresh
	}
	return fresh
}

func isIndexType(t ir.Type) bool { return t == ir.Int32 || t == ir.Int64 }

func isIndexArithmetic(e *ir.Expr) bool { return isIndexType(e.Type) && !e.Has(ir.ReadsMemory) }

func pick(first bool, a, b *ir.Expr) *ir.Expr {
	if first {
		return a
	}
	return b
}
