package lower

import (
	"fmt"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// Calls to extern Funcs, and their bounds queries.

// externArg is a scalar, an input buffer, or one tuple element of a function.
type externArg struct {
	scalar *ir.Expr
	input  *storage
	callee
	answer []*ir.Expr // the bounds query's variables: a minimum and an extent for each dimension
}

func (a externArg) region() box {
	region := box{}
	for i := 0; i < len(a.answer); i += 2 {
		region = append(region, arith.Counting(a.answer[i], a.answer[i+1]))
	}
	return region
}

// importExtern gives f a stage with no loops, which calls its producers at the corners of the
// regions that its bounds query will ask for.
func (l *lowering) importExtern(f *function) {
	s := &stage{Stage: f.Stages[0], owner: f, calls: map[*function][]*ir.Expr{}}
	f.stages = []*stage{s}
	addBuffer := func(arg externArg, name string, rank int) box {
		for d := range rank {
			for _, field := range []string{"min", "extent"} {
				arg.answer = append(arg.answer,
					l.pool.Variable(fmt.Sprintf("%s.asked.%s.%d", name, field, d), ir.Int32, ir.Known{}))
			}
		}
		f.externArgs = append(f.externArgs, arg)
		return arg.region()
	}
	addElements := func(g *function) {
		for element, placeholder := range g.placeholders {
			if region := addBuffer(externArg{callee: callee{g, element}}, g.Name, len(g.Args)); g != f {
				s.calls[g] = append(s.calls[g],
					ir.Load(placeholder, ir.Map(region, func(i arith.Interval) *ir.Expr { return i.Min })...),
					ir.Load(placeholder, ir.Map(region, func(i arith.Interval) *ir.Expr { return i.Max })...))
			}
		}
	}
	for _, argument := range f.ExternArguments() {
		if argument.Op != ir.OpCall {
			f.externArgs = append(f.externArgs, externArg{scalar: withoutHints(l.parameterExpr(argument))})
			continue
		}
		buffer := l.importer(nil, false)(argument).Buffer()
		if producer := l.callees[buffer].function; producer != nil {
			producer.consumers = append(producer.consumers, s)
			addElements(producer)
		} else {
			addBuffer(externArg{input: l.storages[buffer]}, buffer.Name, len(argument.Args))
		}
	}
	addElements(f)
}

// buildExtern has the host ask an extern function what it needs, and makes the call to it.
func (s *site) buildExtern(r *realization) (ir.Stmt, footprint) {
	query, call := &ir.Extern{Name: r.Extern, IsQuery: true}, &ir.Extern{Name: r.Extern}
	touched := footprint{}
	for _, arg := range r.externArgs {
		if arg.scalar != nil {
			query.Args = append(query.Args, ir.ExternArg{Scalar: arg.scalar})
			s.afterLayout = append(s.afterLayout, func() { call.Args = append(call.Args, ir.ExternArg{Scalar: arg.scalar}) })
			continue
		}
		st, buffer := s.storageFor(arg)
		access, passed := ir.Access{Buffer: buffer, Read: true, Write: arg.function == r.function}, arg.region()
		proposed := ir.Map(passed, func(arith.Interval) arith.Interval {
			return arith.Interval{Min: ir.Int(0), Max: ir.Int(-1)}
		})
		if access.Write {
			proposed = r.needed.stages[0]
			s.checkAnswer(r.function, proposed, passed)
		} else if arg.input != nil {
			proposed, passed = st.whole(), st.whole()
		}
		touched[st] = touched[st].union(arg.region())
		query.Args, query.Results = append(query.Args, externBuffer(access, proposed, nil)),
			append(query.Results, arg.answer...)
		s.afterLayout = append(s.afterLayout, func() { call.Args = append(call.Args, externBuffer(access, passed, st.dims)) })
	}
	s.lets = append(s.lets, query)
	return call, touched
}

func (s *site) storageFor(arg externArg) (*storage, *ir.Buffer) {
	if arg.input != nil {
		return arg.input, arg.input.buffers[0]
	}
	buffer := s.storageOf(arg.function).buffers[arg.element]
	return s.storages[buffer], buffer
}

// checkAnswer lets a bounds query widen its output, but not narrow it.
func (l *lowering) checkAnswer(f *function, needed, answer box) {
	for d, i := range needed {
		l.check(arith.All(arith.LE(answer[d].Min, i.Min), arith.LE(i.Max, answer[d].Max)), 0,
			fmt.Sprintf("The bounds query of %s shrank dimension %d of %v. It may only widen its outputs.", f.Extern, d, f))
	}
}

// whole is the region that a storage holds.
func (st *storage) whole() box {
	return ir.Map(st.dims, dimLayout.interval)
}

// externBuffer describes a region of a buffer. With no layout, its strides are zero.
func externBuffer(access ir.Access, region box, layout []dimLayout) ir.ExternArg {
	arg := ir.ExternArg{Access: access, Offset: ir.Number(ir.Int64, 0)}
	for d, i := range region {
		stride := ir.Number(ir.Int64, 0)
		if i = i.Map(withoutHints); layout != nil {
			stride = layout[d].stride
			arg.Offset = arith.Add(arg.Offset,
				arith.Mul(arith.Cast(ir.Int64, arith.Sub(i.Min, withoutHints(layout[d].min))), stride))
		}
		arg.Dims = append(arg.Dims, [3]*ir.Expr{i.Min, i.Extent(), stride})
	}
	return arg
}
