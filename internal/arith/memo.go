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
	linear     *Linear
	span       span
	wraps      bool
	hasSpan    bool
	residue    residue
	hasResidue bool
	newest     int // 0 until known, then the newest symbol's ID plus 1

	hugeMultiplier bool // found with the span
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

// Newest is the ID of the newest symbol in e, or 0. Inner loops have newer symbols than outer ones.
func Newest(e *ir.Expr) int {
	if e.Pool() == nil {
		return 0
	}
	m := memoOf(e)
	if m.newest == 0 {
		newest := 0
		if symbol := e.Symbol(); symbol != nil {
			newest = symbol.ID
		}
		for _, arg := range e.Args {
			newest = max(newest, Newest(arg))
		}
		m.newest = newest + 1
	}
	return m.newest - 1
}

func isIndexType(t ir.Type) bool { return t == ir.Int32 || t == ir.Int64 }

func isIndexArithmetic(e *ir.Expr) bool { return isIndexType(e.Type) && !e.Has(ir.ReadsMemory) }
