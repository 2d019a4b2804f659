package lower

import (
	"halgo/internal/arith"
	"halgo/internal/ir"
)

// rebinder copies statements while it rewrites their expressions. What a symbol knows is part of it,
// so each variable bound inside gets a new one, which knows its new bounds.
type rebinder struct {
	*lowering
	values map[*ir.Expr]*ir.Expr
	expr   func(*ir.Expr) *ir.Expr
}

// rebinder replaces the keys of values. Other nodes go to rule, if there is one, as in arith.Rewriter.
func (l *lowering) rebinder(
	values map[*ir.Expr]*ir.Expr, rule func(*ir.Expr, func(*ir.Expr) *ir.Expr) *ir.Expr,
) *rebinder {
	if values == nil {
		values = map[*ir.Expr]*ir.Expr{}
	}
	return &rebinder{l, values, arith.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if value := values[e]; value != nil || rule == nil {
			return value
		}
		return rule(e, recur)
	})}
}

// substitute replaces one variable in a statement.
func (l *lowering) substitute(s ir.Stmt, variable, value *ir.Expr) ir.Stmt {
	return l.rebinder(map[*ir.Expr]*ir.Expr{variable: value}, nil).stmt(s)
}

func (r *rebinder) stmt(s ir.Stmt) ir.Stmt { return r.with(s, r.stmt) }

// with rewrites s itself, and has inner rewrite the statements inside it.
func (r *rebinder) with(s ir.Stmt, inner func(ir.Stmt) ir.Stmt) ir.Stmt {
	nested := func(s ir.Stmt) ir.Stmt {
		if s == nil {
			return nil
		}
		return inner(s)
	}
	switch s := s.(type) {
	case *ir.For:
		return r.loop(s, r.expr(s.Min), r.expr(s.Max), nested)
	case *ir.If:
		cond := r.expr(s.Cond)
		switch {
		case cond.Is(1):
			return nested(s.Then)
		case cond.Is(0):
			return nested(s.Else)
		}
		return branch(cond, nested(s.Then), nested(s.Else))
	case *ir.Let:
		value, variable := r.expr(s.Value), r.pool.Variable(s.Var.Symbol().Name, s.Var.Type, ir.Known{})
		r.values[s.Var] = variable
		if r.unchecked[s.Var] {
			r.unchecked[variable] = true
		}
		return &ir.Let{Var: variable, Value: value}
	}
	return ir.MapChildren(s, r.expr, inner)
}

// loop copies a loop with other bounds.
func (r *rebinder) loop(s *ir.For, first, last *ir.Expr, inner func(ir.Stmt) ir.Stmt) ir.Stmt {
	if arith.LT(last, first).Is(1) {
		return nil
	}
	if ir.Equal(first, last) && !isGPU(s.Kind) {
		r.values[s.Var] = first
		return inner(s.Body)
	}
	variable := r.pool.Variable(s.Var.Symbol().Name, ir.Int32, ir.Known{Min: first, Max: last})
	r.values[s.Var] = arith.Simplify(variable)
	body := inner(s.Body)
	if body == nil {
		return nil
	}
	return &ir.For{
		Var: variable, Min: first, Max: last, Kind: s.Kind, Partition: s.Partition, Body: body, StaysRolled: s.StaysRolled,
	}
}
