package autosched

import (
	"math"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Describes what each stage computes and reads, once others are inlined into it.

// findRegion works out where a Func is needed, and reports whether that is bounded.
func (p *planner) findRegion(n *node) bool {
	n.region, n.fixed = make([]span, len(n.f.Args)), make([]bool, len(n.f.Args))
	for d := range n.region {
		n.fixed[d] = true
		for i, u := range n.uses {
			reached := u.dims[d].within(u.from.vars)
			if i > 0 {
				reached = reached.union(n.region[d])
			}
			n.region[d], n.fixed[d] = reached, n.fixed[d] && u.dims[d].isFixed(u.from.constant)
		}
		if dim := n.f.Dims[d]; dim.Min != nil && dim.Extent != nil && n.region[d].isBounded() {
			n.region[d], n.fixed[d] = p.rangeOf(dim.Min, dim.Extent)
		}
		n.region[d] = span{math.Floor(n.region[d].lo + 0.99), math.Floor(n.region[d].hi)}
		if !n.region[d].isBounded() {
			return false
		}
	}
	if n.extent(n.along) <= channelCount {
		n.along = slices.IndexFunc(n.region, func(s span) bool { return s.extent() > channelCount })
		n.contiguous = max(n.along, min(len(n.region)-1, 0))
	}
	return n.size() < 1<<40
}

// isFixed reports whether f reaches a constant number of coordinates when the given variables do.
func (f *form) isFixed(constant []bool) bool {
	for i, known := range constant {
		if f.slope[i] != 0 && !known {
			return false
		}
	}
	return f.regularity <= bounded
}

func (p *planner) rangeOf(first, extent *ir.Expr) (over span, constant bool) {
	ev := p.evaluator(nil, nil)
	start, count := ev.of(first).offset.lo, ev.of(extent)
	if math.IsInf(start, 0) || !count.offset.isBounded() {
		return spanOfCount(guessedParameter), false
	}
	return span{start, start + max(count.offset.hi, 1) - 1}, count.regularity < sized
}

// makeStages describes the stages of a Func as if it had loops of its own. Its producers do not
// learn of them until it is decided that it does.
func (p *planner) makeStages(n *node) {
	definitions := n.f.Stages
	if n.folded {
		definitions = definitions[:1]
	}
	n.stages = make([]*stage, len(definitions))
	for i, definition := range slices.Backward(definitions) {
		s := &stage{owner: n, index: i, Stage: definition, vars: slices.Clone(n.region), constant: slices.Clone(n.fixed)}
		values := map[def.Var]form{}
		for _, r := range definition.Domain {
			over, constant := p.rangeOf(r.Min, r.Extent)
			s.vars, s.constant = append(s.vars, over), append(s.constant, constant)
		}
		for index := range s.vars {
			values[s.loopVar(index)] = variableForm(index)
		}
		ev := p.evaluator(values, s.vars)
		s.sites = ir.Map(definition.Args, ev.of)
		if n.folded {
			p.absorbAll(s, n, s.sites)
		} else {
			p.absorb(s, n.bodies[i], ev, 1)
		}
		n.stages[i] = s
		for d := range s.sites {
			if written := s.sites[d].within(s.vars); n.layout == nil && !s.IsPureIn(d) && written.isBounded() {
				n.region[d], n.fixed[d] = n.region[d].union(written), n.fixed[d] && s.sites[d].isFixed(s.constant)
			}
		}
	}
}

// absorb adds a definition's work and calls to a stage.
func (p *planner) absorb(s *stage, b body, ev *evaluator, repeats float64) {
	s.ops, s.widest = s.ops+b.ops*repeats, max(s.widest, b.widest, s.owner.widest)
	for _, call := range b.calls {
		s.addCall(p.byRef[call.Ref], ir.Map(call.Args, ev.of))
	}
}

func (s *stage) addCall(to *node, dims []form) {
	i := slices.IndexFunc(s.uses, func(u *use) bool {
		return u.to == to && slices.EqualFunc(u.dims, dims, func(a, b form) bool { return a.slope == b.slope })
	})
	if i < 0 {
		u := &use{from: s, to: to, dims: slices.Clone(dims)}
		if s.uses, i = append(s.uses, u), len(s.uses); s.owner.group != nil {
			to.uses = append(to.uses, u)
		}
	}
	u := s.uses[i]
	if slices.ContainsFunc(u.calls, func(known []form) bool { return slices.Equal(known, dims) }) {
		return
	}
	u.calls, s.loads = append(u.calls, dims), s.loads+1
	for d, dim := range dims {
		union := &u.dims[d]
		union.offset, union.limits = union.offset.union(dim.offset), union.limits.union(dim.limits)
		union.regularity, union.gathers = max(union.regularity, dim.regularity), union.gathers || dim.gathers
	}
}

// inline moves a Func's work into the stages that call it.
func (p *planner) inline(n *node, uses []*use) {
	for _, u := range uses {
		s := u.from
		s.uses, s.loads = slices.DeleteFunc(s.uses, func(other *use) bool { return other == u }), s.loads-len(u.calls)
		for _, call := range u.calls[:min(len(u.calls), 2*mostLoads)] {
			p.absorbAll(s, n, call)
		}
		s.owner.group.stale = true
	}
}

// absorbAll adds to a stage the work and the calls of one point of a Func.
func (p *planner) absorbAll(s *stage, n *node, point []form) {
	values := bind(n.f.Args, point)
	var run func(b body, domain []def.Range, repeats float64)
	run = func(b body, domain []def.Range, repeats float64) {
		if len(domain) == 0 {
			p.absorb(s, b, p.evaluator(values, s.vars), repeats)
			return
		}
		r := domain[0]
		over, _ := p.rangeOf(r.Min, r.Extent)
		if !n.folded {
			values[r.Var] = anyIn(over, unknown)
			run(b, domain[1:], repeats*over.extent())
			return
		}
		for at := over.lo; at <= over.hi; at++ {
			values[r.Var] = constantForm(at, p.evaluator(nil, nil).of(r.Min).regularity)
			run(b, domain[1:], repeats)
		}
	}
	for i, b := range n.bodies {
		b.calls = slices.DeleteFunc(slices.Clone(b.calls), func(call *ir.Expr) bool { return call.Ref == n.f })
		run(b, n.f.Stages[i].Domain, 1)
	}
}
