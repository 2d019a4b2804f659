package autosched

import (
	"cmp"
	"math"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Limits on inlining, which keep compile times down.
const (
	mostLoads      = 96  // in one stage
	mostCopiedCode = 500 // operations in all the extra copies of one Func
	loadCode       = 8   // what a load counts as, with its index and boundary logic
)

// target is a kind of processor: what it costs to run a tiling there, and how to write one down.
// Costs count simple operations on one element.
type target interface {
	opCost(e *ir.Expr) float64
	// tilings lists the ways to run a group whose head has the given main stage, with their costs.
	tilings(main *stage) []*option
	// join is an option with one more member, or nil if the member does not fit.
	join(o *option, member *node) *option
	// total is the cost of a whole group that moves some bytes to and from main memory.
	total(o *option, traffic float64) float64
	// inlineCost is what it costs to add some operations and loads to an existing stage.
	inlineCost(ops, loads float64) float64
	write(w *writer, g *group, o *option)
}

type planner struct {
	Request
	graph  *def.Graph
	target target
	nodes  []*node // the Funcs, producers first
	byRef  map[ir.Referent]*node
	groups []*group // consumers first
}

func newPlanner(graph *def.Graph, request Request) *planner {
	p := &planner{Request: request, graph: graph, byRef: map[ir.Referent]*node{}}
	if p.target = (cpu{request}); request.GPU != nil {
		p.target = gpu{request}
	}
	for _, input := range graph.Inputs {
		if input.IsBuffer {
			p.byRef[input] = p.external(&node{bytes: float64(input.Type.Bytes()), widest: float64(input.Type.Bytes())}, input)
		}
	}
	for i, f := range graph.Funcs {
		n := &node{f: f, source: i, index: i}
		for _, t := range f.Types {
			n.bytes, n.widest = n.bytes+float64(t.Bytes()), max(n.widest, float64(t.Bytes()))
		}
		for _, definition := range f.Stages {
			n.bodies = append(n.bodies, describe(definition, p.target.opCost))
		}
		for _, b := range n.bodies {
			for _, call := range b.calls {
				if producer := p.byRef[call.Ref]; producer != nil {
					n.depth = max(n.depth, producer.depth)
				}
			}
		}
		n.depth += min(len(f.Stages)-1, 1)
		if slices.Contains(graph.Outputs, f) {
			p.external(n, f.Outputs[0])
		} else {
			n.along = p.inheritedDirection(n)
			n.contiguous, n.folded = n.along, p.isShort(f)
		}
		p.nodes, p.byRef[f] = append(p.nodes, n), n
	}
	return p
}

func (p *planner) isShort(f *def.Func) bool {
	steps := 0.0
	for _, update := range f.Stages[1:] {
		count := 1.0
		for _, r := range update.Domain {
			over, constant := p.rangeOf(r.Min, r.Extent)
			if count *= over.extent(); !constant {
				return false
			}
		}
		steps += count
	}
	return f.HasPlainUpdates() && steps <= def.ShortReduction
}

// external gives a node the region and the layout of an argument.
func (p *planner) external(n *node, param *def.Param) *node {
	layout := p.Layouts[param]
	n.layout, n.contiguous, n.along = &layout, -1, -1
	for d, dim := range layout.Dims {
		n.region = append(n.region, span{float64(dim.Min), float64(dim.Min + max(dim.Extent, 1) - 1)})
		n.fixed = append(n.fixed, dim.Extent <= channelCount)
		closer := func(than int) bool { return dim.Stride != 0 && (than < 0 || n.pitch(d) < n.pitch(than)) }
		if dim.Extent > 1 && closer(n.contiguous) {
			n.contiguous = d
		}
		if dim.Extent > channelCount && closer(n.along) {
			n.along = d
		}
	}
	return n
}

// inheritedDirection is the dimension of a Func along which most of its calls run through their
// producers' rows.
func (p *planner) inheritedDirection(n *node) int {
	votes := make([]int, len(n.f.Args))
	for _, b := range n.bodies {
		for _, call := range b.calls {
			if producer := p.byRef[call.Ref]; producer != nil && producer.along >= 0 {
				ir.Visitor(func(e *ir.Expr) bool {
					if v, ok := def.VarOf(e); ok && slices.Contains(n.f.Args, v) {
						votes[slices.Index(n.f.Args, v)]++
					}
					return e.Op != ir.OpCall
				})(call.Args[producer.along])
			}
		}
	}
	if len(votes) == 0 {
		return -1
	}
	for _, update := range n.f.Stages[1:] {
		for d := range votes {
			if !update.IsPureIn(d) {
				votes[d] = -1 // vectors and threads must run across a scan, not along it
			}
		}
	}
	return slices.Index(votes, slices.Max(votes))
}

func (p *planner) plan() {
	for _, n := range slices.Backward(p.nodes) {
		if n.layout == nil && len(n.uses) == 0 {
			continue
		}
		if n.layout == nil && (p.Inline || !p.findRegion(n)) {
			p.inline(n, n.uses) // only its callers know where it is needed
			continue
		}
		p.makeStages(n)
		p.decide(n)
	}
}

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

// decide inlines a Func, adds it to its consumers' group or starts a group, whichever costs least.
func (p *planner) decide(n *node) {
	main, mayInline := n.stages[0], n.layout == nil && len(n.stages) == 1
	var evaluations, calls float64
	for _, u := range n.uses {
		evaluations += u.evaluations()
		calls += float64(len(u.calls))
		mayInline = mayInline && (main.loads <= 1 || u.from.loads+len(u.calls)*(main.loads-1) <= mostLoads)
	}
	mayInline = mayInline && (main.loads <= 1 && main.ops-n.bodies[0].indexOps < 4 || (calls-1)*(main.ops+loadCode*float64(main.loads)) <= mostCopiedCode)
	if mayInline && (main.loads <= 1 && main.ops-n.bodies[0].indexOps < 1.5 || evaluations <= 1.1*n.size()) {
		p.inline(n, n.uses)
		return
	}
	if n.layout == nil && len(n.stages) == 1 && p.inlineIntoSparseUsers(n) {
		p.findRegion(n)
		p.makeStages(n)
		p.decide(n)
		return
	}
	alone := p.newGroup(n)
	best, choose := alone.cost(), func() { p.groups = append(p.groups, alone); alone.admit(n) }
	if host := n.soleGroup(); host != nil && n.layout == nil {
		// Leaving the group would also take away a producer's chance to share the group's reads.
		best += host.costWith(host.refreshed(), host.trafficWith(nil)+p.sharedReads(n, host)) - host.cost()
		if options, extra := host.tryJoining(n); extra < best {
			best, choose = extra, func() { host.options = options; host.admit(n) }
		}
	}
	if mayInline {
		if p.inliningCost(n) < best {
			choose = func() { p.inline(n, n.uses) }
		}
	}
	choose()
}

// sharedReads is the bytes that a group reads and that the reductions just behind a Func read too.
func (p *planner) sharedReads(n *node, host *group) float64 {
	bytes, seen := 0.0, map[*node]bool{n: true}
	var visit func(from *node, depth int, reduced bool)
	visit = func(from *node, depth int, reduced bool) {
		for _, b := range from.bodies {
			for _, call := range b.calls {
				to := p.byRef[call.Ref]
				isRead := slices.ContainsFunc(to.uses, func(u *use) bool { return u.from.owner.group == host })
				switch {
				case seen[to]:
				case isRead && reduced:
					seen[to], bytes = true, bytes+host.head.size()*to.bytes
				case !isRead && depth < 4:
					seen[to] = true
					visit(to, depth+1, reduced || len(to.bodies) > 1)
				}
			}
		}
	}
	if n.size()*shortExtent < host.head.size() {
		visit(n, 0, false)
	}
	return bytes
}

// inliningCost is what a Func adds to the groups that call it, if they each compute it for every call.
func (p *planner) inliningCost(n *node) float64 {
	var hosts []*group
	work, main := map[*group]float64{}, n.stages[0]
	for _, u := range n.uses {
		host := u.from.owner.group
		if !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
		work[host] += u.evaluations() * p.target.inlineCost(main.ops, float64(main.loads-1))
	}
	extra := 0.0
	for _, host := range hosts {
		heavier := ir.Map(host.refreshed(), func(o *option) *option {
			o = o.with(o.placement)
			o.work += work[host] / o.tiles
			return o
		})
		extra += host.costWith(heavier, host.trafficWith(n)) - host.cost()
	}
	return extra
}

func (u *use) evaluations() float64 {
	return u.from.points(u.from.owner.region) * float64(len(u.calls))
}

// inlineIntoSparseUsers leaves a Func to the one stage that rereads it, by inlining it into the other
// groups, if those read only a small part of it.
func (p *planner) inlineIntoSparseUsers(n *node) bool {
	dense := slices.MaxFunc(n.uses, func(a, b *use) int { return cmp.Compare(a.evaluations(), b.evaluations()) }).from.owner
	var kept, sparse []*use
	total := 0.0
	for _, u := range n.uses {
		if u.from.owner == dense {
			kept = append(kept, u)
		} else if sparse, total = append(sparse, u), total+u.evaluations(); u.from.owner.group == dense.group {
			return false
		}
	}
	// A wrapper serves only the calls that a Func makes itself.
	callsThroughOthers := slices.ContainsFunc(p.nodes, func(other *node) bool { return other.group == nil && other != n && other.calls(n) })
	if len(sparse) == 0 || total > 0.5*n.size() || n.stages[0].loads > 4 || !dense.calls(n) || callsThroughOthers {
		return false
	}
	p.inline(n, sparse)
	n.uses, n.wrappedFor = kept, dense
	return true
}

func (n *node) calls(callee *node) bool {
	return slices.ContainsFunc(n.bodies, func(b body) bool {
		return slices.ContainsFunc(b.calls, func(call *ir.Expr) bool { return call.Ref == callee.f })
	})
}

// soleGroup is the group of all a Func's consumers, if it can be computed within that one's tiles.
func (n *node) soleGroup() *group {
	var host *group
	for _, u := range n.uses {
		g := u.from.owner.group
		if host != nil && g != host || u.from.owner == g.head && u.from != g.main || u.regularity() == unknown {
			return nil
		}
		host = g
	}
	if slices.ContainsFunc(n.stages, (*stage).isScan) {
		return nil
	}
	return host
}

// isScan reports whether a stage walks along a dimension, or reads other points of its own Func.
func (s *stage) isScan() bool {
	return !s.isPointwise() && (s.Reduction() == nil || !slices.ContainsFunc(s.sites, func(f form) bool { return f.gathers }))
}

func (p *planner) inlinedLoads() float64 {
	loads, most := map[ir.Referent]float64{}, 0.0
	for _, n := range p.nodes {
		for _, b := range n.bodies {
			for _, call := range b.calls {
				if call.Ref != n.f {
					loads[n.f] += max(loads[call.Ref], 1)
				}
			}
		}
		most = max(most, loads[n.f])
	}
	return most
}
