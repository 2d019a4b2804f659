package arith

import (
	"slices"

	"halgo/internal/ir"
)

// Simplifies integer minima and maxima.

// mostOperands keeps a long chain of minima from costing quadratic time at each link.
const mostOperands = 12

// reduceExtremum flattens nested integer minima or maxima and drops the operands that cannot win.
func reduceExtremum(e *ir.Expr) *ir.Expr {
	if e.Has(ir.HasEffect) {
		return e
	}
	beats := func(a, b *ir.Expr) bool {
		if e.Op == ir.OpMax {
			a, b = b, a
		}
		return ir.Equal(a, b) || atMost(a, b, 0, quickBudget)
	}
	left, right := e.Args[:1], e.Args[1:]
	if !e.Has(ir.ReadsMemory) { // a sorting network shares its partial results
		if a, b := Operands(e.Op, left[0]), Operands(e.Op, right[0]); len(a)+len(b) <= mostOperands {
			left, right = a, b
		}
	}
	losers := func(from, to []*ir.Expr) []*ir.Expr {
		return slices.DeleteFunc(slices.Clone(from), func(loser *ir.Expr) bool {
			return slices.ContainsFunc(to, func(winner *ir.Expr) bool { return beats(winner, loser) })
		})
	}
	right = losers(right, left)
	operands := append(losers(left, right), right...)
	slices.SortFunc(operands, compareAtoms)
	result := operands[0]
	for _, operand := range operands[1:] {
		result = ir.Apply(e.Op, result, operand)
	}
	return result
}

// Operands lists the leaves of a chain of one operator that leans left, as the simplifier's do.
func Operands(op ir.Op, e *ir.Expr) []*ir.Expr {
	var operands []*ir.Expr
	for ; e.Op == op && len(operands) <= mostOperands; e = e.Args[0] {
		operands = append(operands, e.Args[1])
	}
	operands = append(operands, e)
	slices.Reverse(operands)
	return operands
}
