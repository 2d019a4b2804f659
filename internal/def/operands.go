package def

import (
	"slices"

	"halgo/internal/ir"
)

// Operand is a part of a definition that follows from the element that one call reads.
type Operand struct{ Value, Call *ir.Expr }

// Operands lists the largest such parts, in order of mention. Those of total(x, y) += f32(a(r, y)) * f32(b(x, r)) are
// the two casts. An integer is not widened, since instructions that multiply or compare narrow ones do that for free.
func (s *Stage) Operands() (operands []Operand) {
	sources := map[*ir.Expr]*ir.Expr{}
	var calls []*ir.Expr
	contexts := map[int][]*ir.Expr{} // in which each call is met
	note := func(value, call *ir.Expr) {
		i := slices.IndexFunc(calls, func(known *ir.Expr) bool { return ir.Equal(known, call) })
		if i < 0 {
			i, calls = len(calls), append(calls, call)
		}
		contexts[i] = append(contexts[i], value)
	}
	strictly := ir.Visitor(func(e *ir.Expr) bool { // which must still see each product
		if e.Op == ir.OpCall && s.sourceOf(e, sources) == e {
			note(e, e)
		}
		return e.Has(ir.ReadsMemory)
	})
	visit := ir.Visitor(func(e *ir.Expr) bool {
		if call := s.sourceOf(e, sources); call != nil && call.Op == ir.OpCall {
			note(e, call)
			return false
		} else if e.Op == ir.OpStrict {
			strictly(e)
			return false
		}
		return e.Has(ir.ReadsMemory) && e.Ref != s.Func
	})
	for _, value := range s.Values {
		visit(value)
	}
	for i, call := range calls {
		operands = append(operands, Operand{commonPart(contexts[i]), call})
	}
	return operands
}

// sourceOf is the one call that e follows from; or e itself, if it is the same at all points; or else nil.
func (s *Stage) sourceOf(e *ir.Expr, known map[*ir.Expr]*ir.Expr) (source *ir.Expr) {
	source, isKnown := known[e]
	if isKnown {
		return source
	}
	defer func() { known[e] = source }()
	_, isVar := VarOf(e)
	switch {
	case isVar, e.Ref == s.Func, e.Has(ir.HasEffect | ir.HasUndef):
		return nil
	case e.Op == ir.OpCall && !slices.ContainsFunc(e.Args, func(arg *ir.Expr) bool { return arg.Has(ir.ReadsMemory) }):
		return e
	case e.Op == ir.OpCast && e.Type.IsInteger() && e.Args[0].Type.IsInteger() && e.Type.Bits > e.Args[0].Type.Bits &&
		e.Has(ir.ReadsMemory):
		return nil
	case e.Op == ir.OpCast && s.Func.TensorCores && e.Args[0].Type.IsFloat() && e.Type.Bits > e.Args[0].Type.Bits &&
		e.Has(ir.ReadsMemory): // which take their factors as they are
		return nil
	}
	source = e
	for _, arg := range e.Args {
		switch theirs := s.sourceOf(arg, known); {
		case theirs == nil:
			return nil
		case theirs.Op != ir.OpCall:
		case source == e:
			source = theirs
		case !ir.Equal(source, theirs):
			return nil
		}
	}
	return source
}

// commonPart is the largest expression through which some others, which follow from one call, all read it.
func commonPart(values []*ir.Expr) *ir.Expr {
	for {
		deepest := slices.MaxFunc(values, func(a, b *ir.Expr) int { return a.Depth() - b.Depth() })
		values = slices.DeleteFunc(values, func(e *ir.Expr) bool { return ir.Equal(e, deepest) })
		if len(values) == 0 {
			return deepest
		}
		for _, arg := range deepest.Args {
			if arg.Has(ir.ReadsMemory) {
				values = append(values, arg)
			}
		}
	}
}

// StageOperands moves each of the Operands to a Func with the dimensions of the one that it reads. Those can then be
// converted, padded or laid out anew once, for all the iterations that use them. Each serves just one call.
func (s *Stage) StageOperands() ([]*Func, error) {
	operands := s.Operands()
	if len(operands) == 0 || len(s.Specializations) > 0 || s.Scatters() || s.Func.Extern != "" {
		return nil, s.illegal("can't perform stage_operands(), which needs a definition that reads another Func or an " +
			"input, and has no specialization, scatter or gather.")
	}
	var staged []*Func
	for _, operand := range operands {
		f, point := s.Func.helper("operand"), varExprs(implicitVars(len(operand.Call.Args)))
		value := s.replacer([]*ir.Expr{operand.Call}, []*ir.Expr{operand.Call.WithArgs(point...)})(operand.Value)
		if err := f.define(point, []*ir.Expr{value}, nil); err != nil {
			return nil, err
		}
		f.Frozen, staged = true, append(staged, f)
	}
	var values, reads []*ir.Expr
	for i, operand := range operands {
		values, reads = append(values, operand.Value), append(reads, staged[i].at(operand.Call.Args)[0])
	}
	s.Values, s.Func.Directed = ir.Map(s.Values, s.replacer(values, reads)), true
	return staged, nil
}

// replacer puts one expression in place of each of some others, but not in the places that s updates.
func (s *Stage) replacer(from, to []*ir.Expr) func(*ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if i := slices.IndexFunc(from, func(old *ir.Expr) bool { return ir.Equal(e, old) }); i >= 0 {
			return to[i]
		} else if e.Ref == s.Func {
			return e
		}
		return e.MapArgs(recur)
	})
}
