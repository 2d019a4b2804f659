package def

import "halgo/internal/ir"

// Rewrites of the expressions in definitions.

// substituter replaces variables, all at once.
func substituter(values map[ir.Referent]*ir.Expr) func(*ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if value := values[e.Ref]; value != nil {
			return value
		}
		return e.MapArgs(recur)
	})
}

// redirector makes each call read what target gives for its callee.
func redirector(target func(ir.Referent) ir.Referent) func(*ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e = e.MapArgs(recur); e.Op != ir.OpCall {
			return e
		}
		if callee := target(e.Ref); callee != e.Ref {
			return ir.Call(e.Type, callee, int(e.Value), e.Args...)
		}
		return e
	})
}

func renamer(from ir.Referent, to *Func) func(*ir.Expr) *ir.Expr {
	return redirector(func(callee ir.Referent) ir.Referent {
		if callee == from {
			return to
		}
		return callee
	})
}

// ReadThrough makes funcs call reader, which is among them, wherever they read the buffer p.
func ReadThrough(funcs []*Func, p *Param, reader *Func) {
	redirect := renamer(p, reader)
	for _, f := range funcs {
		if f.cloned() == reader {
			continue
		}
		for _, stage := range f.Stages {
			for _, variant := range stage.Variants() {
				variant.mapDefinition(redirect)
			}
		}
	}
}
