package autodiff

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lang"
	"halgo/internal/unwind"
)

// Turns Funcs into functions over pooled expressions.

func checkDefined(f *def.Func) {
	if unwind.If(f.Fault); !f.Defined() {
		refuse("Can't differentiate with undefined Func %q: give it a definition first.", f)
	}
}

// importFunc gives the function of the last definition of f.
//
// A gradient calls f itself if it can. It gets a copy if f or a producer has a schedule, which would
// not suit it, or has effects, which it must not repeat.
func (d *differentiator) importFunc(f *def.Func) *function {
	if known := d.imported[f]; known != nil {
		return known
	}
	checkDefined(f)
	if f.Extern != "" || slices.ContainsFunc(f.Stages, (*def.Stage).Scatters) {
		refuse("Can't differentiate Func %q, which is extern or has a scatter or gather. Write it with plain definitions.", f)
	}
	if f.IsForest() {
		refuse("Can't differentiate a pipeline that holds connected_components, as Func %q does. Run that part first, "+
			"and pass its result as an input.", f)
	}
	f.Frozen = true
	flat, err := f.WithoutInnerLoops()
	if unwind.If(err); flat != f {
		d.imported[f] = d.importFunc(flat)
		return d.imported[f]
	}
	isPlain := !f.Directed && len(f.Wrappers) == 0 && !f.Trace.Any()
	var last *function
	for _, definition := range f.Stages {
		next := d.declare(f.Title(), f.Args, f.Types)
		next.previous, next.source, next.update = last, f, definition.Index-1
		next.isWhileLoop, next.isHidden = definition.IsWhileLoop(), definition.IsHiddenLoop()
		next.sums = d.newSums(next, "_adjoint")
		isPlain = d.importStage(next, definition) && isPlain
		d.functions, last = append(d.functions, next), next
	}
	if d.imported[f] = last; isPlain {
		last.live = f
	}
	return last
}

// importStage fills in f, and reports whether a gradient may run the definition as it is.
func (d *differentiator) importStage(f *function, definition *def.Stage) (isPlain bool) {
	vars := map[def.Var]*ir.Expr{}
	for dim, v := range f.vars {
		vars[v] = d.coords[dim]
	}
	for _, r := range definition.Domain {
		over := d.importRange(r)
		if vars[r.Var] = over.Min; !over.IsPoint() {
			vars[r.Var], f.domain = d.counter(len(f.domain)), append(f.domain, over)
		}
	}
	convert := d.importer(vars, f)
	f.args = ir.Map(definition.Args, convert)
	f.guard = arith.All(ir.Map(definition.Predicates, convert)...)
	for index, value := range definition.Values {
		kept := zeroLike(value)
		if f.previous != nil {
			kept = ir.Call(value.Type, f.source, index, definition.Args...)
		}
		f.values = append(f.values, convert(withoutUndef(value, kept)))
	}
	narrow := d.narrowing(f)
	f.args, f.values = ir.Map(f.args, narrow), ir.Map(f.values, narrow)

	isPlain = true
	walk := ir.Visitor(func(e *ir.Expr) bool {
		callee, isCall := e.Ref.(*def.Func)
		field, isField := e.Ref.(def.Field)
		isPlain = isPlain && !e.Has(ir.HasEffect|ir.HasUndef) && !(isField && field.Buffer.IsOutput) &&
			(!isCall || callee == f.source || d.imported[callee] != nil && d.imported[callee].live == callee)
		return isPlain
	})
	for _, e := range definition.Definition() {
		walk(e)
	}
	for _, r := range definition.Domain {
		walk(r.Min)
		walk(r.Extent)
	}
	return isPlain
}

// narrowing keeps reads within the limits that the guard sets on the counters. Gradients apply the
// guard after reading, and must need no more of an input than the definition does.
func (d *differentiator) narrowing(f *function) func(*ir.Expr) *ir.Expr {
	counters := map[*ir.Expr]*ir.Expr{}
	for i := range f.domain {
		var limits arith.Interval
		for _, condition := range arith.Operands(ir.OpAnd, f.guard) {
			limits = limits.Intersect(arith.Limits(condition, d.counter(i)))
		}
		counters[d.counter(i)] = clamp(d.counter(i), limits)
	}
	narrow := arith.Substituter(counters)
	return arith.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op == ir.OpLoad && !f.isReadIn(e) {
			return narrow(e)
		}
		return nil
	})
}

// withoutUndef makes a value that would not be stored give the one that is kept.
func withoutUndef(value, kept *ir.Expr) *ir.Expr {
	switch bare := ir.Bare(value); {
	case !value.Has(ir.HasUndef):
		return value
	case bare.Op == ir.OpSelect && !bare.Args[0].Has(ir.HasUndef):
		return bare.WithArgs(bare.Args[0], withoutUndef(bare.Args[1], kept), withoutUndef(bare.Args[2], kept))
	case bare.Op != ir.OpUndef:
		refuse("Can't differentiate %v, which computes with undef. Use undef only as a whole value, or in a select.", value)
	}
	return kept
}

func (d *differentiator) importRange(r def.Range) arith.Interval {
	convert := d.importer(nil, nil)
	return arith.Counting(convert(r.Min), convert(r.Extent))
}

// importer converts the expressions of a definition of self.
func (d *differentiator) importer(vars map[def.Var]*ir.Expr, self *function) func(*ir.Expr) *ir.Expr {
	return arith.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch e.Op {
		case ir.OpVar:
			if v, ok := def.VarOf(e); ok {
				return vars[v]
			}
			return d.uniform(e)
		case ir.OpNamed, ir.OpPrint, ir.OpRequire:
			if _, asksTarget := lang.FeatureTested(e); asksTarget {
				refuse("Can't differentiate through %v. Ask Target.has_feature while building the pipeline.", e)
			}
			return recur(e.Args[0])
		case ir.OpPromise: // gradients evaluate reads at points that they then mask, where a promise need not hold
			return arith.Min(arith.Max(recur(e.Args[0]), recur(e.Args[1])), recur(e.Args[2]))
		case ir.OpUndef:
			refuse("Can't differentiate Func %q, which has undef in a coordinate.", self.name)
		case ir.OpCall:
			index, coordinates := int(e.Value), ir.Map(e.Args, recur)
			switch callee := e.Ref.(type) {
			case *def.Param:
				return d.importInput(callee).at(coordinates)[0]
			case *def.Func:
				if callee == self.source {
					return ir.Load(self.elements[index], coordinates...)
				}
				return d.read(element{d.importFunc(callee), index}, coordinates)
			}
		}
		return nil
	})
}

// read loads from a function. Where nothing bounds the coordinates, as when a boundary condition is
// read at places that data decide, it substitutes the definition.
func (d *differentiator) read(callee element, coordinates []*ir.Expr) *ir.Expr {
	isWild := func(e *ir.Expr) bool {
		return e.Has(ir.ReadsMemory) && !arith.NewBounder(nil).Of(d.limited(e)).Bounded()
	}
	if callee.values == nil || callee.previous != nil || !slices.ContainsFunc(coordinates, isWild) {
		return callee.at(coordinates)[callee.index]
	}
	callee.wasSubstituted = true
	values := bind(d.pure(callee.function), coordinates)
	return arith.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op == ir.OpLoad {
			return d.read(d.elements[e.Ref], ir.Map(e.Args, recur))
		}
		return values[e]
	})(callee.values[callee.index])
}

func (d *differentiator) importInput(p *def.Param) *function {
	if d.imported[p] == nil {
		unwind.If(p.Fault)
		vars := make([]def.Var, len(p.Dims))
		for dim := range vars {
			vars[dim] = def.Implicit(dim)
		}
		f := d.declare(p.Name, vars, []ir.Type{p.Type})
		f.source, f.live = p, p
		f.sums = d.newSums(f, "_adjoint")
		d.imported[p], d.functions = f, append(d.functions, f)
	}
	return d.imported[p]
}

// uniform converts a scalar parameter or a field of a buffer, with the constants declared of it.
func (d *differentiator) uniform(e *ir.Expr) *ir.Expr {
	if known := d.uniforms[e.Ref]; known != nil {
		return known
	}
	constant := func(declared *ir.Expr) *ir.Expr {
		if declared == nil || declared.Op != ir.OpConst || !declared.Type.IsInteger() {
			return nil
		}
		return declared
	}
	var known ir.Known
	switch ref := e.Ref.(type) {
	case def.Field:
		dim := ref.Buffer.Dims[ref.Dim]
		if value := constant([...]*ir.Expr{dim.Min, dim.Extent, dim.Stride}[ref.Kind]); value != nil {
			return value
		} else if ref.Kind == def.ExtentField {
			known.Min = ir.Int(0)
		}
	case *def.Param:
		known.Min, known.Max = constant(ref.Min), constant(ref.Max)
	}
	symbol := d.pool.Variable(e.Ref.Label(), e.Type, known)
	d.uniforms[e.Ref], d.originals[symbol] = symbol, e
	switch ref := e.Ref.(type) {
	case *def.Param:
		d.elements[symbol.Ref] = element{d.importInput(ref), 0}
	case def.Unrounded:
		d.elements[symbol.Ref] = element{d.importInput(ref.Param), 0}
	}
	return symbol
}
