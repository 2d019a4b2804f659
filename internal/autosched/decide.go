package autosched

import (
	"cmp"
	"slices"

	"halgo/internal/ir"
)

// Chooses where each Func is computed.

// Limits on inlining, which keep compile times down.
const (
	mostLoads      = 96  // in one stage
	mostCopiedCode = 500 // operations in all the extra copies of one Func
	loadCode       = 8   // what a load counts as, with its index and boundary logic
)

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
	// A wrapper serves only the calls that a Func makes itself, and all of those, wherever it is inlined.
	callsThroughOthers := slices.ContainsFunc(p.nodes, func(other *node) bool { return other.group == nil && other != n && other.calls(n) })
	if len(sparse) == 0 || total > 0.5*n.size() || n.stages[0].loads > 4 || !dense.calls(n) || dense.wrappedFor != nil || callsThroughOthers {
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
