package lower

import (
	"fmt"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

// Lowers print, require and tracing to events.

// event is value, reporting the operands at a new site when cond holds.
func (l *lowering) event(site plan.Site, value, cond *ir.Expr, operands ...*ir.Expr) *ir.Expr {
	site.Operands = ir.Map(operands, func(e *ir.Expr) ir.Type { return e.Type })
	l.program.Sites = append(l.program.Sites, site)
	return ir.New(ir.Expr{
		Op: ir.OpEvent, Type: value.Type, Value: ir.Value(len(l.program.Sites) - 1),
		Args: append([]*ir.Expr{value, cond}, operands...),
	})
}

// message lowers a print or a require.
func (l *lowering) message(op ir.Op, args []*ir.Expr) *ir.Expr {
	site, cond := plan.Site{Kind: plan.PrintSite, Text: []string{""}}, args[1]
	if op == ir.OpRequire {
		site.Kind, cond = plan.FailureSite, arith.Not(cond)
	}
	if cond.Is(0) {
		return args[0]
	}
	var operands []*ir.Expr
	for _, part := range args[2:] {
		if part.Op == ir.OpString {
			site.Text[len(site.Text)-1] += part.Text
		} else {
			operands, site.Text = append(operands, part), append(site.Text, "")
		}
	}
	return l.event(site, args[0], cond, operands...)
}

func (l *lowering) traceAccess(
	code plan.TraceCode, name string, element int, value *ir.Expr, index []*ir.Expr,
) *ir.Expr {
	site := plan.Site{Kind: plan.TraceSite, Trace: code, Func: name, Element: element}
	return l.event(site, value, ir.Truth(true), append([]*ir.Expr{value}, index...)...)
}

func (l *lowering) traceLoad(asked bool, name string, element int, load *ir.Expr) *ir.Expr {
	if !asked && !l.Trace.Loads {
		return load
	}
	return l.traceAccess(plan.TraceLoad, name, element, load, load.Args)
}

func (l *lowering) traceStore(f *function, element int, index []*ir.Expr, value *ir.Expr) *ir.Expr {
	if !f.Trace.Stores && !l.Trace.Stores {
		return value
	}
	return l.traceAccess(plan.TraceStore, f.Name, element, value, index)
}

func (l *lowering) mark(code plan.TraceCode, name, tag string, region box) ir.Stmt {
	var operands []*ir.Expr
	for _, i := range region {
		operands = append(operands, i.Min, i.Extent())
	}
	site := plan.Site{Kind: plan.TraceSite, Trace: code, Func: name, Tag: tag}
	return &ir.Evaluate{Value: l.event(site, ir.Int(0), ir.Truth(true), operands...)}
}

func (l *lowering) bracket(begin, end plan.TraceCode, f *function, region box, body ir.Stmt) ir.Stmt {
	if !f.Trace.Realizations && !l.Trace.Realizations {
		return body
	}
	return ir.Sequence(l.mark(begin, f.Name, "", region), body, l.mark(end, f.Name, "", region))
}

func (l *lowering) traceRealization(f *function, region box, body ir.Stmt) ir.Stmt {
	return l.bracket(plan.TraceBeginRealization, plan.TraceEndRealization, f, region, body)
}

func (l *lowering) traceProduction(f *function, region box, producer ir.Stmt) ir.Stmt {
	return l.bracket(plan.TraceProduce, plan.TraceEndProduce, f, region, producer)
}

func (l *lowering) traceConsumption(f *function, region box, consumers ir.Stmt) ir.Stmt {
	if f.isOutput {
		return consumers
	}
	return l.bracket(plan.TraceConsume, plan.TraceEndConsume, f, region, consumers)
}

// traceOutputs makes the outputs' realizations last as long as the pipeline.
func (l *lowering) traceOutputs(body ir.Stmt) ir.Stmt {
	for _, f := range l.functions {
		if f.isOutput {
			body = l.traceRealization(f, l.outputRegion(f), body)
		}
	}
	return body
}

// tracePipeline brackets a pipeline that traces anything, and reports its tags.
func (l *lowering) tracePipeline(body ir.Stmt) ir.Stmt {
	traced := l.TracePipeline
	for _, site := range l.program.Sites {
		traced = traced || site.Kind == plan.TraceSite
	}
	if !traced {
		return body
	}
	name := l.graph.Outputs[0].Name
	start := append(ir.Block{l.mark(plan.TraceBeginPipeline, name, "", nil)}, l.shapeTags()...)
	for _, f := range l.graph.Funcs {
		for _, tag := range f.Trace.Tags {
			start = append(start, l.mark(plan.TraceTag, f.Name, tag, nil))
		}
	}
	return ir.Sequence(start, body, l.mark(plan.TraceEndPipeline, name, "", nil))
}

// shapeTags gives the types and the whole region of all that is traced, as Halide's trace viewers expect.
func (l *lowering) shapeTags() (tags ir.Block) {
	describe := func(name string, types []ir.Type, region box) {
		if slices.ContainsFunc(region, func(i arith.Interval) bool { return !i.Bounded() }) {
			return
		}
		text := fmt.Sprint("func_type_and_dim: ", len(types))
		for _, t := range types {
			text += fmt.Sprintf(" %d %d 1", t.Code, t.Bits)
		}
		tags = append(tags, l.mark(plan.TraceTag, name, fmt.Sprint(text, " ", len(region)), region))
	}
	for _, param := range l.Inputs {
		if input := l.externals[param]; input != nil && (input.traced || l.Trace.Loads) {
			describe(input.name, []ir.Type{param.Type}, ir.Map(input.bindings, func(dim plan.DimBinding) arith.Interval {
				return arith.Interval{Min: dim.TouchedMin, Max: dim.TouchedMax}
			}))
		}
	}
	for _, f := range l.functions {
		if f.isSubstituted() || !f.Trace.Any() && !l.Trace.Any() {
			continue
		}
		if whole := l.root.regionsOf(f, asScheduled); whole != nil {
			describe(f.Name, f.Types, whole.stages[0])
		}
	}
	return tags
}
