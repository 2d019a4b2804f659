package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lang"
)

// parameterExpr converts an expression that mentions only parameters.
func (l *lowering) parameterExpr(e *ir.Expr) *ir.Expr {
	converted := l.importer(nil, false)(e)
	if converted.Has(ir.ReadsMemory) {
		fail("%v reads a buffer or a Func, but sizes, bounds and conditions on a call may mention only "+
			"parameters. Pass the value as a Param.", e)
	}
	return converted
}

// importer converts the expressions of a definition, given the values of its variables, and
// substitutes the Funcs that are inlined. If strict, every product is rounded.
func (l *lowering) importer(vars map[def.Var]*ir.Expr, strict bool) func(*ir.Expr) *ir.Expr {
	var strictly func(*ir.Expr) *ir.Expr
	return ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch e.Op {
		case ir.OpVar:
			return l.variable(e, vars)
		case ir.OpNamed:
			if feature, ok := lang.FeatureTested(e); ok {
				return ir.Truth(slices.Contains(l.Features, feature) || feature == "cuda" && l.GPU != nil)
			}
			return recur(e.Args[0])
		case ir.OpStrict:
			if strict {
				return recur(e.Args[0])
			} else if strictly == nil {
				strictly = l.importer(vars, true)
			}
			return strictly(e.Args[0])
		case ir.OpCall:
			return l.call(e, ir.Map(e.Args, recur))
		case ir.OpPrint, ir.OpRequire:
			return l.message(e.Op, ir.Map(e.Args, recur))
		}
		result := arith.Reduce(e.MapArgs(recur))
		// The host works out regions from coordinates, so kernels must round them as it does.
		if result.Op == ir.OpMul && result.Type.IsFloat() && (strict || !result.Has(ir.ReadsMemory)) {
			return ir.Apply(ir.OpStrict, result)
		}
		return result
	})
}

func (l *lowering) variable(e *ir.Expr, vars map[def.Var]*ir.Expr) *ir.Expr {
	value := l.parameters[e.Ref]
	if v, ok := def.VarOf(e); ok {
		value = vars[v]
	}
	if value == nil {
		fail("%q is used by the pipeline but is not one of its arguments. Add it to the argument list.", e.Ref.Label())
	}
	return arith.Simplify(value)
}

func (l *lowering) call(e *ir.Expr, coordinates []*ir.Expr) *ir.Expr {
	if param, ok := e.Ref.(*def.Param); ok {
		input := l.externals[param]
		if input == nil {
			fail("Buffer %q is used by the pipeline but is not one of its arguments. Add it to the argument list.", param.Name)
		}
		return ir.Load(input.buffers[0], ir.Map(coordinates, l.promiseValueRanges)...)
	}
	f := l.bySource[e.Ref.(*def.Func)]
	placeholder := f.placeholders[e.Value]
	if !f.isSubstituted() {
		return ir.Load(placeholder, ir.Map(coordinates, l.promiseValueRanges)...)
	}
	key := ir.Load(placeholder, coordinates...)
	if l.inlined[key] == nil {
		if len(l.inlined) > MaxInlinedCalls {
			fail("Inlining %v and its consumers makes more than %d different calls. Each stencil in a chain "+
				"multiplies them: compute some Funcs at root.", f, MaxInlinedCalls)
		}
		vars := make(map[def.Var]*ir.Expr, len(coordinates))
		for d, v := range f.Args {
			vars[v] = coordinates[d]
		}
		if f.folded {
			l.fold(f, coordinates, vars)
		} else {
			l.inlined[key] = l.importer(vars, false)(f.Stages[0].Values[e.Value])
		}
	}
	return l.inlined[key]
}

// canFold reports whether an inline Func's updates are short, and each touches only its own point.
func (l *lowering) canFold(f *function) bool {
	traced := f.Trace.Any() || l.Trace.Any()
	if !f.isInline() || f.Directed || traced || l.asWritten || !f.HasPlainUpdates() || l.hosts[f.Func] {
		return false
	}
	steps := int64(0)
	for _, update := range f.Stages[1:] {
		count := int64(1)
		for _, r := range update.Domain {
			extent, constant := l.parameterExpr(r.Extent).AsInt()
			if count *= max(extent, 0); !constant || count > def.ShortReduction {
				return false
			}
		}
		steps += count
	}
	return steps <= def.ShortReduction
}

// fold runs a Func's stages at one point. Each step reads the last through the table of inlined calls.
func (l *lowering) fold(f *function, coordinates []*ir.Expr, vars map[def.Var]*ir.Expr) {
	var run func(definition *def.Stage, domain []def.Range)
	run = func(definition *def.Stage, domain []def.Range) {
		if len(domain) == 0 {
			for element, value := range ir.Map(definition.Values, l.importer(vars, false)) {
				l.inlined[ir.Load(f.placeholders[element], coordinates...)] = value
			}
			return
		}
		r := domain[len(domain)-1]
		extent, _ := l.parameterExpr(r.Extent).AsInt()
		for i := range extent {
			vars[r.Var] = arith.Plus(l.parameterExpr(r.Min), i)
			run(definition, domain[:len(domain)-1])
		}
	}
	for _, definition := range f.Stages {
		run(definition, definition.Domain)
	}
}

// promiseValueRanges tells bounds inference what the Funcs read by an index can hold. A tail may
// read entries that were never computed, so such an index is also clamped to its buffer, later.
func (l *lowering) promiseValueRanges(index *ir.Expr) *ir.Expr {
	if !index.Has(ir.ReadsMemory) {
		return index
	}
	return arith.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		if !e.Has(ir.ReadsMemory) || e.Op == ir.OpPromise {
			return e
		}
		if e.Op != ir.OpLoad {
			return nil
		}
		target, ok := l.callees[e.Buffer()]
		if !ok || len(target.Stages) > 1 || len(target.stages) == 0 || target.Extern != "" {
			return e
		}
		coordinates := map[*ir.Expr]*ir.Expr{}
		for _, v := range target.stages[0].vars {
			coordinates[v.symbol] = e.Args[v.dim]
		}
		if limits := l.valueRange(target); limits != (arith.Interval{}) {
			return promise(e, limits.Map(arith.Substituter(coordinates)))
		}
		return e
	})(index)
}

// valueRange bounds a pure function's value in terms of its own variables. The ends that say no
// more than the type are left out.
func (l *lowering) valueRange(target callee) arith.Interval {
	if limits, ok := target.valueRanges[target.element]; ok {
		return limits
	}
	definition := target.stages[0]
	value := l.promiseValueRanges(definition.values[target.element])
	limits := arith.ValueRange(value, ir.Map(definition.vars, func(v stageVar) *ir.Expr { return v.symbol }))
	informative := func(end *ir.Expr, extreme ir.Value) *ir.Expr {
		if end != nil && end.Op == ir.OpConst && end.Value == extreme {
			return nil
		}
		return end
	}
	limits = arith.Interval{Min: informative(limits.Min, value.Type.Lowest()), Max: informative(limits.Max, value.Type.Highest())}
	if target.valueRanges == nil {
		target.valueRanges = map[int]arith.Interval{}
	}
	target.valueRanges[target.element] = limits
	return limits
}
