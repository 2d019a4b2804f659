package autodiff

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// Turns functions back into Funcs.

// emit gives the Func that computes f. Earlier definitions that nothing else reads are part of it.
func (d *differentiator) emit(f *function) *def.Func {
	if f.live == nil {
		target := def.NewFunc(f.name)
		d.emitInto(target, f)
		f.live = target
	}
	return f.live.(*def.Func)
}

func (d *differentiator) emitInto(target *def.Func, f *function) {
	switch before := f.previous; {
	case before == nil:
	case before.isRead:
		d.emitStage(target, &function{
			vars: f.vars, stage: stage{args: d.pure(f), values: before.at(d.pure(f)), guard: ir.Truth(true)},
		})
	default:
		d.emitInto(target, before)
	}
	d.emitStage(target, f)
}

func (d *differentiator) emitStage(target *def.Func, f *function) {
	vars := bind(d.pure(f), ir.Map(f.vars, def.Var.Expr))
	export := ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch {
		case vars[e] != nil:
			return vars[e]
		case e.Op == ir.OpVar:
			return d.originals[e]
		case e.Op != ir.OpLoad:
			return e.MapArgs(recur)
		}
		read := d.elements[e.Ref]
		callee := read.live
		if read.function == f {
			callee = target
		} else if callee == nil {
			callee = d.emit(read.function)
		}
		return ir.Call(e.Type, callee, read.index, ir.Map(e.Args, recur)...)
	})
	domain := f.domain
	if len(domain) == 0 && !f.guard.Is(1) {
		domain = []arith.Interval{upTo(ir.Int(1))} // only an RDom has a predicate
	}
	var over *def.RDom
	if len(domain) > 0 {
		over = def.NewRDom("", ir.Map(domain, func(i arith.Interval) def.Bounds {
			return def.Bounds{Min: export(i.Min), Extent: export(i.Extent())}
		}))
		unwind.If(over.Fault)
		for i := range domain {
			vars[d.counter(i)] = def.RVar{Domain: over, Index: i}.Expr()
		}
		for _, condition := range slices.DeleteFunc(arith.Operands(ir.OpAnd, f.guard),
			func(e *ir.Expr) bool { return e.Is(1) }) {
			if condition = export(condition); f.isOpen {
				condition = def.AsLoopCondition(condition)
			}
			unwind.If(over.Where(condition))
		}
	}
	unwind.If(target.DefineOver(over, ir.Map(f.args, export), ir.Map(f.values, export)))
}
