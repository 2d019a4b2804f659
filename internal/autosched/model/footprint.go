package model

import (
	"cmp"
	"math"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Finds where each Func is needed, and what each stage computes and reads once others are inlined into it.

const (
	// MostLoads bounds what inlining may bring one stage to, which keeps compile times down.
	MostLoads = 96
	// mostCallsInlined bounds the calls of one use that are followed when a Func has to be inlined.
	mostCallsInlined = 2 * MostLoads
	// mostRegionPoints is the size from which a region counts as unbounded.
	mostRegionPoints = 1 << 40
)

// FindRegion works out where a Func is needed, and reports whether that is bounded.
func (g *Graph) FindRegion(n *Node) bool {
	n.Region, n.Fixed = make([]Span, len(n.Func.Args)), make([]bool, len(n.Func.Args))
	for d := range n.Region {
		n.Fixed[d] = true
		for i, u := range n.Uses {
			reached := u.Dims[d].Within(u.From.Vars)
			if i > 0 {
				reached = reached.union(n.Region[d])
			}
			n.Region[d], n.Fixed[d] = reached, n.Fixed[d] && u.Dims[d].IsFixed(u.From.Constant)
		}
		if dim := n.Func.Dims[d]; dim.Min != nil && dim.Extent != nil && n.Region[d].isBounded() {
			n.Region[d], n.Fixed[d] = g.rangeOf(dim.Min, dim.Extent)
		}
		n.Region[d] = Span{math.Floor(n.Region[d].lo + almostOne), math.Floor(n.Region[d].hi)}
		if !n.Region[d].isBounded() {
			return false
		}
	}
	if n.Extent(n.Along) <= ChannelCount {
		n.Along = slices.IndexFunc(n.Region, func(s Span) bool { return s.Extent() > ChannelCount })
		n.Contiguous = max(n.Along, min(len(n.Region)-1, 0))
	}
	return n.Size() < mostRegionPoints
}

// rangeOf estimates a loop's range, and reports whether its extent is a compile-time constant.
func (g *Graph) rangeOf(first, extent *ir.Expr) (over Span, constant bool) {
	ev := g.evaluator(nil, nil)
	start, count := ev.of(first).offset.lo, ev.of(extent)
	if math.IsInf(start, 0) || !count.offset.isBounded() {
		return SpanOfCount(guessedParameter), false
	}
	return Span{start, start + max(count.offset.hi, 1) - 1}, count.Regularity < Bounded
}

// hasLimit reports whether a loop's extent, if it is no constant, is at least known to be short.
func (g *Graph) hasLimit(r def.Range) bool {
	return g.evaluator(nil, nil).of(r.Extent).Regularity <= Bounded
}

// MakeStages describes the stages of a Func as if it had loops of its own. Its producers do not
// learn of them until it starts or joins a group.
func (g *Graph) MakeStages(n *Node) {
	definitions := n.Func.Stages
	if n.Folded {
		definitions = definitions[:1]
	}
	n.Stages = make([]*Stage, len(definitions))
	for i, definition := range slices.Backward(definitions) {
		s := &Stage{Stage: definition, Owner: n, Vars: slices.Clone(n.Region), Constant: slices.Clone(n.Fixed)}
		values := map[def.Var]Form{}
		for _, r := range definition.Domain {
			over, constant := g.rangeOf(r.Min, r.Extent)
			s.Vars, s.Constant = append(s.Vars, over), append(s.Constant, constant)
			s.limited = append(s.limited, g.hasLimit(r))
		}
		for index := range s.Vars {
			values[s.LoopVar(index)] = VariableForm(index)
		}
		s.guessSteps(values)
		ev := g.evaluator(values, s.Vars)
		s.Sites, s.evaluator = ir.Map(definition.Args, ev.of), ev
		if n.Folded {
			g.absorbAll(s, n, s.Sites, 1)
		} else if n.Func.Extern != "" {
			g.absorbExtern(s)
		} else {
			g.absorb(s, n.Bodies[i], ev, 1)
		}
		n.Stages[i] = s
		for d := range s.Sites {
			if written := s.Sites[d].Within(s.Vars); !n.IsArgument() && !s.IsPureIn(d) && written.isBounded() {
				n.Region[d], n.Fixed[d] = n.Region[d].union(written), n.Fixed[d] && s.Sites[d].IsFixed(s.Constant)
			}
		}
	}
}

// absorb adds a definition's work and calls to a stage.
func (g *Graph) absorb(s *Stage, b Body, ev *evaluator, repeats float64) {
	s.Ops, s.Widest = s.Ops+b.ops*repeats, max(s.Widest, b.widest, s.Owner.Widest)
	s.UsesFloats = s.UsesFloats || b.usesFloats
	s.addOpsWith(b, ev.values, repeats)
	for _, call := range b.Calls {
		u := s.addCall(g.Callee(call), ir.Map(call.Args, ev.of))
		u.Turns = max(u.Turns, repeats)
	}
}

// absorbExtern guesses what an extern function will ask of each argument, which only its bounds query knows: as much as
// the largest array of that rank has.
func (g *Graph) absorbExtern(s *Stage) {
	const guessedExtent = 256
	for _, call := range s.Owner.Bodies[0].Calls {
		region := slices.Repeat([]Span{SpanOfCount(guessedExtent)}, len(call.Args))
		arrays := slices.DeleteFunc(append(ir.Map(g.definitions.Inputs, g.inputNode), s.Owner), func(n *Node) bool {
			return n == nil || len(n.Region) != len(region)
		})
		if len(arrays) > 0 {
			region = slices.MaxFunc(arrays, func(a, b *Node) int { return cmp.Compare(a.Size(), b.Size()) }).Region
		}
		s.addCall(g.Callee(call), ir.Map(region, func(over Span) Form { return anyIn(over, Unknown) }))
	}
}

func (g *Graph) inputNode(p *def.Param) *Node { return g.byRef[p] }

func (s *Stage) addCall(to *Node, dims []Form) *Use {
	i := slices.IndexFunc(s.Uses, func(u *Use) bool {
		return u.To == to && slices.EqualFunc(u.Dims, dims, func(a, b Form) bool { return a.Slope == b.Slope })
	})
	if i < 0 {
		u := &Use{From: s, To: to, Dims: slices.Clone(dims), Turns: 1}
		if s.Uses, i = append(s.Uses, u), len(s.Uses); s.Owner.Group != nil {
			to.Uses = append(to.Uses, u)
		}
	}
	u := s.Uses[i]
	if slices.ContainsFunc(u.Calls, func(known []Form) bool { return slices.Equal(known, dims) }) {
		return u
	}
	u.Calls, s.Loads = append(u.Calls, dims), s.Loads+1
	for d, dim := range dims {
		union := &u.Dims[d]
		union.offset, union.limits = union.offset.union(dim.offset), union.limits.union(dim.limits)
		union.Regularity, union.Gathers = max(union.Regularity, dim.Regularity), union.Gathers || dim.Gathers
		union.Motion = max(union.Motion, dim.Motion)
	}
	return u
}

// Inline moves a Func's work into the stages that make some of its uses.
func (g *Graph) Inline(n *Node, uses []*Use) {
	for _, u := range uses {
		s := u.From
		s.Uses = slices.DeleteFunc(s.Uses, func(other *Use) bool { return other == u })
		s.Loads -= len(u.Calls)
		for _, call := range u.Calls[:min(len(u.Calls), mostCallsInlined)] {
			g.absorbAll(s, n, call, u.Turns)
		}
		s.Owner.Group.stale = true
	}
}

// absorbAll adds to a stage the work and the calls of one point of a Func, which it takes some times over.
func (g *Graph) absorbAll(s *Stage, n *Node, point []Form, turns float64) {
	values := bind(n.Func.Args, point)
	var open []def.Range
	var run func(b Body, domain []def.Range, repeats float64)
	run = func(b Body, domain []def.Range, repeats float64) {
		if len(domain) == 0 {
			g.absorb(s, b, g.evaluator(values, s.Vars), repeats)
			return
		}
		r := domain[0]
		over, _ := g.rangeOf(r.Min, r.Extent)
		if slices.Contains(open, r) {
			s.HasOpenLoops, values[r.Var] = true, anyStep
			run(b, domain[1:], repeats*typicalSteps(over, len(open)).Extent())
			return
		}
		if !n.Folded || n.IsLoop {
			values[r.Var] = anyIn(over, Unknown)
			run(b, domain[1:], repeats*over.Extent())
			return
		}
		for at := over.lo; at <= over.hi; at++ {
			values[r.Var] = constantForm(at, g.evaluator(nil, nil).of(r.Min).Regularity)
			run(b, domain[1:], repeats)
		}
	}
	for i, b := range n.Bodies {
		b.Calls = slices.DeleteFunc(slices.Clone(b.Calls), func(call *ir.Expr) bool { return call.Ref == n.Func })
		open = openLoops(n.Func.Stages[i])
		run(b, n.Func.Stages[i].Domain, turns)
	}
}
