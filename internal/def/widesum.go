package def

import (
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Sums and products of 16-bit floats, which run in float32 and are rounded where they are read.

// WithWideSums gives the graph that is to be computed. In it, each 16-bit float that an update accumulates over an
// RDom is held as a float32, under the same schedule.
func (g *Graph) WithWideSums() (*Graph, error) {
	if !slices.ContainsFunc(g.Funcs, func(f *Func) bool { return f.wideTypes() != nil }) {
		return g, nil
	}
	g, err := g.Clone()
	if err != nil {
		return nil, err
	}
	w := widener{copies: map[ir.Referent]*Func{}}
	for _, f := range g.Funcs {
		if types := f.wideTypes(); types != nil {
			if g.exposes(f) {
				w.copies[f] = f.roundedCopy(types)
			}
			f.Types = types
		}
	}
	for _, f := range g.Funcs {
		w.rewrite(f)
	}
	for i, f := range g.Outputs {
		if rounded := w.copies[f]; rounded != nil {
			g.Outputs[i] = rounded
			f.Name, f.ComputeAt = f.Name+"_float32", LoopLevel{Kind: Root}
		}
	}
	return g.Clone()
}

// wideTypes gives the types that f must hold, or nil if they are its own.
func (f *Func) wideTypes() []ir.Type {
	types := slices.Clone(f.Types)
	for _, s := range f.Stages {
		for i, value := range s.Values {
			if s.Index == 0 && value.Has(ir.HasUndef) {
				return nil // it updates an output in place
			}
			if value.Type.IsFloat() && value.Type.Bits == 16 && len(s.Domain) > 0 && s.accumulates(value) {
				types[i] = ir.Float32
			}
		}
	}
	if slices.Equal(types, f.Types) {
		return nil
	}
	return types
}

func isArithmetic(e *ir.Expr) bool { return e.Op >= ir.OpAdd && e.Op <= ir.OpDiv || e.Text == "fma" }

// accumulates reports whether a value of s may be the result of arithmetic on the Func's own.
func (s *Stage) accumulates(value *ir.Expr) (found bool) {
	update := s.update()
	ir.Visitor(func(e *ir.Expr) bool {
		found = found || isArithmetic(e) && e.Type == value.Type && update.ReadsSelf(e)
		return !found && (e.Op == ir.OpSelect || e.Op.IsHint())
	})(value)
	return found
}

// exposes reports whether f's memory is seen outside the pipeline, and so must keep its types.
func (g *Graph) exposes(f *Func) bool {
	return slices.Contains(g.Outputs, f) || slices.ContainsFunc(g.Funcs, func(consumer *Func) bool {
		return consumer.Extern != "" && len(surveyOf(consumer.ExternArguments()...).callsOf(f)) > 0
	})
}

// roundedCopy gives a Func that reads f, which will hold the wide types, in the loops of f's pure definition.
func (f *Func) roundedCopy(wide []ir.Type) *Func {
	rounded := &Func{Name: f.Name, Outputs: f.Outputs}
	rounded.copyFrom(f, func(e *ir.Expr) *ir.Expr { return e })
	rounded.Stages, rounded.Trace = rounded.Stages[:1], Trace{}
	values := make([]*ir.Expr, len(wide))
	for i, t := range wide {
		values[i] = ir.Cast(f.Types[i], ir.Call(t, f, i, varExprs(f.Args)...))
	}
	for _, variant := range rounded.Stages[0].Variants() {
		variant.Values, variant.ComputeWith = values, LoopLevel{}
	}
	return rounded
}

// widener rewrites definitions once the Funcs have their wide types.
type widener struct{ copies map[ir.Referent]*Func }

func isWidened(e *ir.Expr) bool {
	callee, ok := e.Ref.(*Func)
	return ok && callee.Types[e.Value] != e.Type
}

func (w widener) rewrite(f *Func) {
	rounded := ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch e = e.MapArgs(recur); {
		case w.copies[e.Ref] != nil && e.Ref != f:
			return ir.Call(e.Type, w.copies[e.Ref], int(e.Value), e.Args...)
		case isWidened(e):
			return ir.Cast(e.Type, ir.Call(ir.Float32, e.Ref, int(e.Value), e.Args...))
		}
		return e
	})
	update := f.Stages[0].update()
	wide := ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch {
		case isWidened(e) && (e.Ref == f || w.copies[e.Ref] == nil): // the parts that rfactor makes are not rounded
			return rounded(e).Args[0]
		case !update.ReadsSelf(e):
		case e.Op == ir.OpSelect:
			return ir.Select(rounded(e.Args[0]), recur(e.Args[1]), recur(e.Args[2]))
		case e.Op == ir.OpNamed:
			return recur(e.Args[0])
		case isArithmetic(e), e.Op == ir.OpStrict, e.Op == ir.OpLikely:
			return ir.New(ir.Expr{Op: e.Op, Type: ir.Float32, Text: e.Text, Args: ir.Map(e.Args, recur)})
		}
		return lang.Convert(ir.Float32, rounded(e))
	})
	for _, stage := range f.Stages {
		for _, s := range stage.Variants() {
			values := s.Values
			s.mapDefinition(rounded)
			for i, value := range values {
				if value.Type != f.Types[i] {
					s.Values[i] = wide(value)
				}
			}
		}
	}
}
