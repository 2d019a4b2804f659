package lower

import (
	"fmt"
	"math"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Brings definitions into the pool, substituting the Funcs that are inlined.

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
		for _, constant := range l.Constants {
			if ir.Equal(constant.Expr, e) {
				return ir.Number(e.Type, constant.Value)
			}
		}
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

func (l *lowering) importFunctions() {
	for _, source := range l.graph.Funcs {
		l.hosts[source.ComputeAt.Func] = true
	}
	for i, source := range l.graph.Funcs {
		f := &function{Func: source, order: i, isOutput: slices.Contains(l.graph.Outputs, source)}
		for element, t := range source.Types {
			placeholder := l.pool.Buffer(source.Name, t, ir.Heap)
			f.placeholders = append(f.placeholders, placeholder)
			l.callees[placeholder] = callee{f, element}
		}
		l.functions, l.bySource[source], f.group = append(l.functions, f), f, []*function{f}
		f.folded = l.canFold(f)
		f.validateSchedule()
		if f.isSubstituted() {
			continue
		}
		if f.ComputeAt.Kind == def.AtLoop && !f.isOutput {
			l.computedAt[f.ComputeAt.Func] = append(l.computedAt[f.ComputeAt.Func], f)
		}
		if f.Extern != "" {
			l.importExtern(f)
			continue
		}
		for index, definition := range source.Stages {
			f.stages = append(f.stages, l.importStage(f, index, definition, nil))
		}
	}
}

// importStage converts a definition, taking the assumed conditions to hold.
func (l *lowering) importStage(f *function, index int, source *def.Stage, assumed []*ir.Expr) *stage {
	s := &stage{Stage: source, owner: f, index: index, assumed: assumed, calls: map[*function][]*ir.Expr{}}
	values := map[def.Var]*ir.Expr{}
	declare := func(v stageVar, known ir.Known) {
		v.symbol = l.pool.Variable(v.Name, ir.Int32, known)
		s.vars, values[v.Var] = append(s.vars, v), v.symbol
	}
	for _, r := range source.Domain {
		first := l.parameterExpr(r.Min)
		extent := l.parameterExpr(r.Extent)
		l.check(arith.LT(ir.Int(math.MinInt32), extent), 0, fmt.Sprintf("The extent of %s is ", r.Var.Name), extent,
			", which overflows int32 as a loop's limit. Use 0 for an empty RDom.")
		domain := arith.Counting(first, extent)
		declare(stageVar{Var: r.Var, dim: -1, domain: domain}, ir.Known{Min: domain.Min, Max: domain.Max})
	}
	for d, arg := range source.Args {
		if v, ok := def.VarOf(arg); ok && v == f.Args[d] {
			declare(stageVar{Var: v, dim: d}, ir.Known{})
		}
	}
	convert, assume := l.importer(values, false), assuming(assumed)
	lowered := func(e *ir.Expr) *ir.Expr { return assume(convert(e)) }
	for _, predicate := range source.Predicates {
		s.predicates = append(s.predicates, conjuncts(lowered(predicate))...)
	}
	narrow := s.narrowing()
	args, stored := source.Stores()
	s.args = ir.Map(args, func(e *ir.Expr) *ir.Expr { return narrow(l.promiseValueRanges(lowered(e))) })
	s.values = ir.Map(stored, func(e *ir.Expr) *ir.Expr { return narrow(lowered(e)) })
	reads := slices.Concat(s.args, s.values, s.predicates)
	if source.Linking != ir.NoLinking { // which follows the link at its own place too
		reads = append(reads, ir.Load(f.placeholders[0], s.args...))
	}
	for _, load := range ir.Loads(reads...) {
		if target, ok := l.callees[load.Buffer()]; ok {
			if s.calls[target.function] == nil && target.function != f {
				target.consumers = append(target.consumers, s)
			}
			s.calls[target.function] = append(s.calls[target.function], load)
		}
	}
	for _, special := range source.Specializations {
		other := alternative{cond: assume(l.parameterExpr(special.Cond)), failure: special.Failure}
		if special.Stage != nil {
			other.stage = l.importStage(f, index, special.Stage, slices.Concat(assumed, conjuncts(other.cond)))
		}
		s.alternatives = append(s.alternatives, other)
	}
	return s
}

// assuming simplifies expressions given that some conditions hold.
func assuming(conds []*ir.Expr) func(*ir.Expr) *ir.Expr {
	if len(conds) == 0 {
		return func(e *ir.Expr) *ir.Expr { return e }
	}
	known := map[*ir.Expr]*ir.Expr{}
	for _, cond := range conds {
		known[cond], known[arith.Not(cond)] = ir.Truth(true), ir.Truth(false)
		if cond.Op == ir.OpEQ && cond.Args[1].Op == ir.OpConst && cond.Args[1].Type.IsInteger() {
			known[cond.Args[0]] = cond.Args[1]
		}
	}
	return arith.Substituter(known)
}

// narrowing returns a rewriter that tells bounds inference how the predicates limit each reduction
// variable.
func (s *stage) narrowing() func(*ir.Expr) *ir.Expr {
	promises := map[*ir.Expr]*ir.Expr{}
	for _, v := range s.vars {
		if v.dim >= 0 {
			continue
		}
		var limits arith.Interval
		for _, predicate := range s.predicates {
			// A limit that divides another variable would hide that the two cancel.
			if found := arith.Limits(predicate, v.symbol); !s.dividesVariable(found) {
				limits = limits.Intersect(found)
			}
		}
		if limits != (arith.Interval{}) {
			promises[v.symbol] = promise(v.symbol, limits)
		}
	}
	if len(promises) == 0 {
		return func(e *ir.Expr) *ir.Expr { return e }
	}
	return arith.Substituter(promises)
}

func (s *stage) dividesVariable(limits arith.Interval) bool {
	for _, v := range s.vars {
		for _, end := range []*ir.Expr{limits.Min, limits.Max} {
			if end != nil && end.Uses(v.symbol) && !arith.IsLinearIn(end, v.symbol) {
				return true
			}
		}
	}
	return false
}
