package arith

import "halgo/internal/ir"

// These constructors take simplified expressions and return one.

func apply(op ir.Op, args ...*ir.Expr) *ir.Expr { return Reduce(ir.Apply(op, args...)) }

// Add is a + b.
func Add(a, b *ir.Expr) *ir.Expr { return apply(ir.OpAdd, a, b) }

// Sub is a - b.
func Sub(a, b *ir.Expr) *ir.Expr { return apply(ir.OpSub, a, b) }

// Mul is a * b.
func Mul(a, b *ir.Expr) *ir.Expr { return apply(ir.OpMul, a, b) }

// Div is a / b.
func Div(a, b *ir.Expr) *ir.Expr { return apply(ir.OpDiv, a, b) }

// Mod is a % b.
func Mod(a, b *ir.Expr) *ir.Expr { return apply(ir.OpMod, a, b) }

// Min is the lesser of a and b.
func Min(a, b *ir.Expr) *ir.Expr { return apply(ir.OpMin, a, b) }

// Max is the greater of a and b.
func Max(a, b *ir.Expr) *ir.Expr { return apply(ir.OpMax, a, b) }

// EQ is a == b.
func EQ(a, b *ir.Expr) *ir.Expr { return apply(ir.OpEQ, a, b) }

// LT is a < b.
func LT(a, b *ir.Expr) *ir.Expr { return apply(ir.OpLT, a, b) }

// LE is a <= b.
func LE(a, b *ir.Expr) *ir.Expr { return apply(ir.OpLE, a, b) }

// Or is a | b.
func Or(a, b *ir.Expr) *ir.Expr { return apply(ir.OpOr, a, b) }

// Not is the complement of a.
func Not(a *ir.Expr) *ir.Expr { return apply(ir.OpNot, a) }

// All is the conjunction of conditions.
func All(conds ...*ir.Expr) *ir.Expr {
	all := ir.Truth(true)
	for _, cond := range conds {
		all = apply(ir.OpAnd, all, cond)
	}
	return all
}

// Select is a if cond holds, and else b.
func Select(cond, a, b *ir.Expr) *ir.Expr { return apply(ir.OpSelect, cond, a, b) }

// Likely is e, marked as the side that a loop's interior takes.
func Likely(e *ir.Expr) *ir.Expr { return apply(ir.OpLikely, e) }

// Cast converts e to t.
func Cast(t ir.Type, e *ir.Expr) *ir.Expr { return Reduce(ir.Cast(t, e)) }

// Plus is a + n.
func Plus(a *ir.Expr, n int64) *ir.Expr { return Add(a, ir.Number(a.Type, n)) }

// Times is a * n.
func Times(a *ir.Expr, n int64) *ir.Expr { return Mul(a, ir.Number(a.Type, n)) }

// Sum adds up multiples of expressions of type t. It builds no partial sums, if it can help it.
func Sum(t ir.Type, constant int64, parts ...Term) *ir.Expr {
	sum, isLinear := Linear{Constant: constant}, isIndexType(t)
	for _, part := range parts {
		sum = sum.Plus(Modular(part.Atom), part.Coefficient)
		isLinear = isLinear && sum.isManageable() && !part.Atom.Has(ir.HasEffect)
	}
	if isLinear {
		return Reduce(sum.Expr(t))
	}
	total := ir.Number(t, constant)
	for _, part := range parts {
		total = Add(total, Times(part.Atom, part.Coefficient))
	}
	return total
}

// CeilDiv is a / b rounded up, for a positive b.
func CeilDiv(a, b *ir.Expr) *ir.Expr { return Div(Plus(Add(a, b), -1), b) }

// Clamp is e limited to [lo, hi].
func Clamp(e, lo, hi *ir.Expr) *ir.Expr { return Max(Min(e, hi), lo) }
