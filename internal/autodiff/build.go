package autodiff

import (
	"halgo/internal/arith"
	"halgo/internal/ir"
)

// Shorthands for simplified expressions.

func isZero(e *ir.Expr) bool          { return e.Op == ir.OpConst && e.Value == 0 }
func zeroLike(e *ir.Expr) *ir.Expr    { return ir.Number(e.Type, 0) }
func negative(e *ir.Expr) *ir.Expr    { return arith.Times(e, -1) }
func where(cond, e *ir.Expr) *ir.Expr { return arith.Select(cond, e, zeroLike(e)) }
func unless(cond, e *ir.Expr) *ir.Expr {
	return arith.Select(cond, zeroLike(e), e)
}

func mathOf(name string, args ...*ir.Expr) *ir.Expr { return arith.Reduce(ir.Math(name, args...)) }

// plus is a sum in which nil is nothing, and the sign of zero does not matter.
func plus(a, b *ir.Expr) *ir.Expr {
	switch {
	case a == nil || isZero(a):
		return b
	case isZero(b):
		return a
	}
	return arith.Add(a, b)
}

// wide is the type in which the adjoint of a float is summed.
func wide(t ir.Type) ir.Type {
	if t.Bits < 32 {
		return ir.Float32
	}
	return t
}

func clamp(e *ir.Expr, to arith.Interval) *ir.Expr {
	if to.Max != nil {
		e = arith.Min(e, to.Max)
	}
	if to.Min != nil {
		e = arith.Max(e, to.Min)
	}
	return e
}

func within(e *ir.Expr, over arith.Interval) *ir.Expr {
	inside := ir.Truth(true)
	if over.Min != nil {
		inside = arith.LE(over.Min, e)
	}
	if over.Max != nil {
		inside = arith.All(inside, arith.LE(e, over.Max))
	}
	return inside
}

// upTo is the first count natural numbers.
func upTo(count *ir.Expr) arith.Interval {
	return arith.Interval{Min: ir.Int(0), Max: arith.Plus(count, -1)}
}

func bind(variables, values []*ir.Expr) map[*ir.Expr]*ir.Expr {
	bound := make(map[*ir.Expr]*ir.Expr, len(variables))
	for i, v := range variables {
		bound[v] = values[i]
	}
	return bound
}

func withoutLikely(e *ir.Expr) *ir.Expr {
	return arith.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch {
		case !e.Has(ir.HasLikely):
			return e
		case e.Op == ir.OpLikely || e.Op == ir.OpLikelyIfInnermost:
			return recur(e.Args[0])
		}
		return nil
	})(e)
}

func sameInterval(a, b arith.Interval) bool { return same(a.Min, b.Min) && same(a.Max, b.Max) }

// same is ir.Equal for expressions that may be nil.
func same(a, b *ir.Expr) bool { return a == b || a != nil && b != nil && ir.Equal(a, b) }
