package compile

import (
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lang"
	"halgo/internal/plan"
)

// Finds the sizes that a pipeline takes from its arguments, and works them out for a call.

// role is what a length is to its pipeline.
type role int

const (
	domainExtent role = iota // of an RDom, such as 2*radius + 1
	indexFactor              // multiplies or divides a coordinate, as a stride or a dilation does
	indexLimit               // clamps a coordinate
)

// length is an integer that a schedule depends on, and that a call's scalars and extents decide.
type length struct {
	expr *ir.Expr
	role role
	// terms are its smallest integer parts: scalars, extents, and such as int32(3*sigma).
	terms []*ir.Expr
	// scales are the floats that it is rounded from, such as width / size, which may multiply coordinates too.
	scales []*ir.Expr
	// arguments are those that it mentions.
	arguments []int
}

func (p *Pipeline) findLengths() (lengths []length) {
	add := func(e *ir.Expr, r role) {
		isKnown := func(other length) bool { return other.role == r && ir.Equal(other.expr, e) }
		if e.Op == ir.OpConst || !e.Type.IsInteger() || e.Has(ir.ReadsMemory) || slices.ContainsFunc(lengths, isKnown) {
			return
		}
		arguments, ok := p.argumentsOf(e)
		isScalar := func(i int) bool { return !p.params[i].IsBuffer }
		if ok && len(arguments) > 0 && (r == domainExtent || slices.ContainsFunc(arguments, isScalar)) {
			lengths = append(lengths, length{e, r, termsOf(e), scalesOf(e), arguments})
		}
	}
	inIndex := ir.Visitor(func(e *ir.Expr) bool {
		if e.Op == ir.OpCall || !e.Type.IsInteger() {
			return false
		} else if _, isFixedByArguments := p.argumentsOf(e); isFixedByArguments {
			return false
		}
		for _, operand := range e.Args {
			switch e.Op {
			case ir.OpMul, ir.OpDiv, ir.OpMod:
				add(operand, indexFactor)
			case ir.OpMin:
				add(operand, indexLimit)
			}
		}
		return true
	})
	inValue := ir.Visitor(func(e *ir.Expr) bool {
		if e.Op == ir.OpCall {
			for _, index := range e.Args {
				inIndex(index)
			}
		}
		return e.Has(ir.ReadsMemory)
	})
	hasScalars := slices.ContainsFunc(p.params, func(param plan.Param) bool { return !param.IsBuffer })
	for _, f := range p.graph.Funcs {
		for _, stage := range f.Stages {
			for _, r := range stage.Domain {
				add(r.Extent, domainExtent)
			}
			if hasScalars {
				for _, index := range stage.Args {
					inIndex(index)
				}
				for _, e := range stage.Definition() {
					inValue(e)
				}
			}
		}
	}
	return lengths
}

// argumentsOf lists the arguments that e mentions, and reports whether those alone decide it.
func (p *Pipeline) argumentsOf(e *ir.Expr) (arguments []int, ok bool) {
	ok = !e.Has(ir.ReadsMemory | ir.HasEffect | ir.HasUndef)
	ir.Visitor(func(e *ir.Expr) bool {
		if _, testsFeature := lang.FeatureTested(e); testsFeature {
			ok = false
		} else if e.Op == ir.OpVar {
			arguments = append(arguments, p.argumentOf(e))
			ok = ok && p.argumentOf(e) >= 0
		}
		return ok
	})(e)
	return arguments, ok
}

// argumentOf is the argument that a variable is, or whose extent it is; or -1.
func (p *Pipeline) argumentOf(variable *ir.Expr) int {
	switch ref := variable.Ref.(type) {
	case *def.Param:
		return slices.Index(p.inputs, ref)
	case def.Unrounded:
		return slices.Index(p.inputs, ref.Param)
	case def.Field:
		if ref.Kind == def.ExtentField {
			return slices.Index(p.inputs, ref.Buffer)
		}
	}
	return -1
}

func termsOf(e *ir.Expr) (terms []*ir.Expr) {
	ir.Visitor(func(e *ir.Expr) bool {
		isNoInteger := func(arg *ir.Expr) bool { return !arg.Type.IsInteger() || arg.Type.IsBool() }
		switch {
		case isNoInteger(e):
		case e.Op == ir.OpVar, !e.Op.IsHint() && slices.ContainsFunc(e.Args, isNoInteger):
			terms = append(terms, e)
		default:
			return true
		}
		return false
	})(e)
	return terms
}

// scalesOf lists the float scalars and quotients in a length.
func scalesOf(e *ir.Expr) (scales []*ir.Expr) {
	ir.Visitor(func(e *ir.Expr) bool {
		if e.Type.IsFloat() && (e.Op == ir.OpVar || e.Op == ir.OpDiv) {
			scales = append(scales, e)
		}
		return e.Has(ir.HasFloat)
	})(e)
	return scales
}

// isKnownIn reports whether a call gives a length by its scalars, its scales and the extents of its tables. The
// extents of other arrays change too often to be worth code of their own.
func (p *Pipeline) isKnownIn(l length, request plan.Request) bool {
	return !slices.ContainsFunc(l.arguments, func(i int) bool {
		if p.params[i].IsBuffer {
			return !isTable(request, i) && len(l.scales) == 0
		}
		return request.Scalars == nil
	})
}

// isTable reports whether an argument is much smaller than another.
func isTable(request plan.Request, argument int) bool {
	const leastRatio = 16
	return leastRatio*points(request.Layouts[argument]) <= slices.Max(ir.Map(request.Layouts, points))
}

func points(layout plan.Layout) float64 {
	total := 1.0
	for _, dim := range layout.Dims {
		total *= float64(dim.Extent)
	}
	return total
}

// evaluate gives the value in a call of a length that isKnownIn it, or of a term of one.
func (p *Pipeline) evaluate(e *ir.Expr, request plan.Request) int64 {
	return p.valueOf(e, request).Int()
}

func (p *Pipeline) valueOf(e *ir.Expr, request plan.Request) ir.Value {
	constant := func(t ir.Type, value ir.Value) *ir.Expr {
		return ir.New(ir.Expr{Op: ir.OpConst, Type: t, Value: value})
	}
	return ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op != ir.OpVar {
			value, _ := ir.Fold(e, ir.Map(e.Args, func(arg *ir.Expr) ir.Value { return recur(arg).Value }))
			return constant(e.Type, value)
		}
		i := p.argumentOf(e)
		if field, ok := e.Ref.(def.Field); ok {
			return ir.Int(request.Layouts[i].Dims[field.Dim].Extent)
		}
		passed := p.params[i].Type
		return constant(e.Type, ir.Convert(passed, e.Type, ir.FromStored(passed, request.Scalars[i])))
	})(e).Value
}
