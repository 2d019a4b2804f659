package arith

import "halgo/internal/ir"

// Rewriter is ir.Rewriter for rules that keep expressions simplified. Where rule returns nil, the
// node's arguments are rewritten and the node is simplified again.
func Rewriter(rule func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr) func(*ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if result := rule(e, recur); result != nil {
			return result
		}
		return Reduce(e.MapArgs(recur))
	})
}

// Substituter returns a function that replaces the keys of values, which are interned expressions,
// and simplifies. Entries may be added later for nodes that it has not met yet.
func Substituter(values map[*ir.Expr]*ir.Expr) func(*ir.Expr) *ir.Expr {
	return Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr { return values[e] })
}

// Substitute replaces one variable in a simplified expression.
func Substitute(e, variable, value *ir.Expr) *ir.Expr {
	return Rewriter(func(node *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		if node == variable {
			return value
		}
		return pick(node.MayUse(variable), nil, node)
	})(e)
}
