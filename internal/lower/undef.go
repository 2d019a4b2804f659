package lower

import (
	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// Lowers undef to conditions on stores.

// isDefined is the condition under which e is not undef.
func isDefined(e *ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, defined func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch {
		case e.Op == ir.OpUndef || !e.Has(ir.HasUndef):
			return ir.Truth(e.Op != ir.OpUndef)
		case e.Op == ir.OpSelect:
			return arith.All(defined(e.Args[0]), arith.Select(withoutUndef(e.Args[0]), defined(e.Args[1]), defined(e.Args[2])))
		}
		return arith.All(ir.Map(e.Args, defined)...)
	})(e)
}

// withoutUndef is e wherever it is defined.
func withoutUndef(e *ir.Expr) *ir.Expr {
	return arith.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch {
		case !e.Has(ir.HasUndef):
			return e
		case e.Op == ir.OpUndef:
			return ir.Number(e.Type, 0)
		case e.Op == ir.OpSelect && e.Args[1].Op == ir.OpUndef:
			return recur(e.Args[2])
		case e.Op == ir.OpSelect && e.Args[2].Op == ir.OpUndef:
			return recur(e.Args[1])
		}
		return nil
	})(e)
}

// mayBeUndef looks through the pure Funcs that a value calls, since an inlined one passes undef on.
func mayBeUndef(value *ir.Expr) bool {
	found := false
	var walk func(*ir.Expr)
	walk = ir.Visitor(func(e *ir.Expr) bool {
		if f, ok := e.Ref.(*def.Func); ok && len(f.Stages) == 1 {
			walk(f.Stages[0].Values[e.Value])
		}
		found = found || e.Has(ir.HasUndef)
		return !found && e.Has(ir.ReadsMemory)
	})
	walk(value)
	return found
}
