package lower

import (
	"halgo/internal/arith"
	"halgo/internal/ir"
)

// Promises and likely hints.

// promise is e, with the ends of limits that are known promised of it.
func promise(e *ir.Expr, limits arith.Interval) *ir.Expr {
	end := func(limit *ir.Expr) *ir.Expr {
		if limit == nil {
			return e
		}
		return limit
	}
	return arith.Reduce(ir.Apply(ir.OpPromise, e, end(limits.Min), end(limits.Max)))
}

// withoutHints drops promises and likely hints.
func withoutHints(e *ir.Expr) *ir.Expr { return dropping(isPromiseOrLikely)(e) }

func isPromiseOrLikely(op ir.Op) bool { return op == ir.OpPromise || isLikely(op) }
func isLikely(op ir.Op) bool          { return op == ir.OpLikely || op == ir.OpLikelyIfInnermost }

// dropping returns a rewriter that replaces some hints by their values.
func dropping(hint func(ir.Op) bool) func(*ir.Expr) *ir.Expr {
	return arith.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if hint(e.Op) {
			return recur(e.Args[0])
		}
		return nil
	})
}

func isPromise(op ir.Op) bool { return op == ir.OpPromise }
