package autosched

import (
	"cmp"
	"math"
	"slices"

	"halgo/internal/autosched/model"
)

// Chooses where each Func is computed.

// Limits on inlining, which keep compile times down. See also model.MostLoads.
const (
	mostCopiedCode = 500 // operations in all the extra copies of one Func
	loadCode       = 8   // operations that a load counts as, with its index and boundary logic
	cheapOps       = 4   // a Func of one load and fewer operations may be copied any number of times
)

// What is inlined with no comparison of costs.
const (
	trivialOps    = 1.5 // a Func of one load and fewer operations, such as a cast or a boundary condition
	mostRecompute = 1.1 // evaluations for each point of a Func that counts as used once
)

// decide inlines a Func, adds it to its consumers' group or starts a group, whichever costs least.
//
// In out(x, y) = rows(x, y-1) + rows(x, y) + rows(x, y+1), inlining computes rows three times over. A new group
// computes it once, but sends it through main memory. Joining out's group computes it once in each tile, with a
// halo of two rows.
func (p *planner) decide(n *model.Node) {
	mayInline := isPureIntermediate(n) && fitsInCallers(n) && (isLight(n, cheapOps) || copiedCode(n) <= mostCopiedCode)
	mayInline = mayInline && !slices.Contains(p.rewriting.Stored, n.Func)
	mayInline = mayInline && (!n.IsLoop || n.IsReadOnceByEachUser())
	wanted := p.request.answer(Decision{Question: Placing, Func: n.Source})
	isTrivial := isLight(n, trivialOps) && !repeatsIndexing(n)
	isObvious := mayInline && (isTrivial || p.distinctEvaluations(n.Uses...) <= mostRecompute*n.Size())
	if isObvious && wanted != joined && wanted != stored {
		p.offerToStore(n)
		p.graph.Inline(n, n.Uses)
		return
	}
	if !isObvious && isPureIntermediate(n) && !n.IsLoop && p.inlineIntoSparseUsers(n) {
		p.graph.FindRegion(n)
		p.graph.MakeStages(n)
		p.decide(n)
		return
	}
	places := p.placesFor(n, mayInline)
	chosen := slices.MinFunc(places, func(a, b place) int { return cmp.Compare(a.cost, b.cost) })
	if i := slices.IndexFunc(places, func(each place) bool { return each.answer == wanted }); i >= 0 {
		chosen = places[i]
	}
	for _, other := range places {
		if other.answer != chosen.answer {
			p.offerPlacing(n, other.answer, max(other.cost-chosen.cost, 0))
		}
	}
	chosen.take()
}

// place is one answer to where a Func is computed.
type place struct {
	answer string
	cost   float64
	take   func()
}

// placesFor lists the places that a Func can have. The first of those that cost least wins.
func (p *planner) placesFor(n *model.Node, mayInline bool) []place {
	inline := func() place { return place{inlined, p.inliningCost(n), func() { p.graph.Inline(n, n.Uses) }} }
	alone := p.graph.NewGroup(n)
	places := []place{{stored, alone.Cost(), func() { p.start(alone) }}}
	if slices.Contains(p.rewriting.Unstored, n.Func) && mayRecompute(n) {
		places[0] = inline()
	}
	if g := joinableGroup(n); g != nil && !p.request.Inline {
		// Leaving the group would also take away a producer's chance to share the group's reads.
		places[0].cost += g.CostOfTraffic(p.sharedReads(n, g))
		if options, cost := g.TryJoining(n); cost < math.Inf(1) {
			places = append(places, place{joined, cost, func() { g.Join(n, options) }})
		}
	}
	if mayInline {
		places = append(places, inline())
	}
	return places
}

// offerToStore notes the other places of a Func that is inlined with no comparison, if they might pay: it is reread,
// like a boundary condition under a stencil, or it has enough work to gain by loops of its own.
func (p *planner) offerToStore(n *model.Node) {
	const (
		leastRereads = 4
		leastOps     = 16
	)
	isReread := evaluations(n.Uses...) >= leastRereads*n.Size() && !n.Func.IsInlineReader()
	if isReread || n.Stages[0].Ops >= leastOps {
		if joinableGroup(n) != nil {
			p.offerPlacing(n, joined, unpriced)
		}
		p.offerPlacing(n, stored, unpriced)
	}
}

// isPureIntermediate reports whether a Func is no output, and has no update with loops of its own.
func isPureIntermediate(n *model.Node) bool { return !n.IsArgument() && len(n.Stages) == 1 }

// isLight reports whether a Func has one load at most, and fewer than some operations on values.
func isLight(n *model.Node, ops float64) bool {
	s := n.Stages[0]
	return s.Loads <= 1 && s.Ops-n.Bodies[0].IndexOps < ops
}

// repeatsIndexing reports whether a Func works out its coordinates at length, as a reshape or a mirrored edge does, and
// is read many times over at places that follow no loop. No interior of a loop can then leave that work out.
func repeatsIndexing(n *model.Node) bool {
	const leastRereads, leastIndexOps = 16, 0.7
	isErratic := func(u *model.Use) bool { return u.Regularity() == model.Unknown || u.Gathers() }
	return n.Bodies[0].IndexOps >= leastIndexOps && evaluations(n.Uses...) >= leastRereads*n.Size() &&
		slices.ContainsFunc(n.Uses, isErratic)
}

// fitsInCallers reports whether inlining a Func leaves each of its callers with few enough loads.
func fitsInCallers(n *model.Node) bool {
	added := n.Stages[0].Loads - 1 // for each call
	overflows := func(u *model.Use) bool { return u.From.Loads+len(u.Calls)*added > model.MostLoads }
	return added <= 0 || !slices.ContainsFunc(n.Uses, overflows)
}

// copiedCode is the operations by which inlining a Func grows the pipeline.
func copiedCode(n *model.Node) float64 {
	calls, s := 0, n.Stages[0]
	for _, u := range n.Uses {
		calls += len(u.Calls)
	}
	return float64(calls-1) * (s.Ops + loadCode*float64(s.Loads))
}

// evaluations is how many points some uses would compute, if their producer were inlined.
func evaluations(uses ...*model.Use) (total float64) {
	for _, u := range uses {
		total += u.From.AllPoints() * float64(len(u.Calls)) * u.Turns / u.Repeats()
	}
	return total
}

// distinctEvaluations counts as one those that a CPU's unrolled channels share.
func (p *planner) distinctEvaluations(uses ...*model.Use) (total float64) {
	for _, u := range uses {
		shared := 1.0
		if g := u.From.Owner.Group; u.From == g.Main && p.request.GPU == nil {
			shared = u.Sharing(g.Best().Channels)
		}
		total += evaluations(u) / shared
	}
	return total
}

// inliningCost is what a Func adds to the groups that call it, if they each compute it for every call.
func (p *planner) inliningCost(n *model.Node) (cost float64) {
	var callers []*model.Group
	work, s := map[*model.Group]float64{}, n.Stages[0]
	for _, u := range n.Uses {
		g := u.From.Owner.Group
		if !slices.Contains(callers, g) {
			callers = append(callers, g)
		}
		work[g] += p.distinctEvaluations(u) * p.target.InlineCost(s.Ops, float64(s.Loads-1))
	}
	for _, g := range callers {
		cost += g.CostOfInlining(n, work[g])
	}
	return cost
}

// joinableGroup is the group of all a Func's consumers, if it can be computed within that one's tiles.
func joinableGroup(n *model.Node) *model.Group {
	if n.IsArgument() || n.HasOpenStage() {
		return nil
	}
	var sole *model.Group
	for _, u := range n.Uses {
		g := u.From.Owner.Group
		isOutsideTiles := u.From.Owner == g.Head && u.From != g.Main
		if sole != nil && g != sole || isOutsideTiles || u.Regularity() == model.Unknown {
			return nil
		}
		sole = g
	}
	if slices.ContainsFunc(n.Stages, (*model.Stage).IsScan) && !isSmallNetwork(n) {
		return nil
	}
	return sole
}

// isSmallNetwork reports whether a Func's updates move a few values about at each point, as a sorting network does
// with scatter and gather.
func isSmallNetwork(n *model.Node) bool {
	const mostValues = 2 * model.ShortExtent
	scatters := func(s *model.Stage) bool { return s.Scatters() }
	return slices.ContainsFunc(n.Stages, scatters) && n.Size() <= mostValues*independentParts(n) &&
		!slices.ContainsFunc(n.Stages, func(s *model.Stage) bool { return !s.IsShortScatter() })
}

// sharedReads is the bytes that a group reads and that the reductions just behind a small Func read too.
//
// In out(x, y) = in(x, y) * scale(y), let scale come from the sum of a row of in. If scale leaves out's group,
// the sum cannot join it, and in is read from main memory twice.
func (p *planner) sharedReads(n *model.Node, g *model.Group) float64 {
	const mostDepth = 4 // Funcs to look through
	bytes, seen := 0.0, map[*model.Node]bool{n: true}
	isByGroup := func(u *model.Use) bool { return u.From.Owner.Group == g }
	var visit func(from *model.Node, depth int, reduced bool)
	visit = func(from *model.Node, depth int, reduced bool) {
		for _, b := range from.Bodies {
			for _, call := range b.Calls {
				to := p.graph.Callee(call)
				switch isRead := slices.ContainsFunc(to.Uses, isByGroup); {
				case seen[to]:
				case isRead && reduced:
					seen[to], bytes = true, bytes+g.Head.Size()*to.Bytes
				case !isRead && depth < mostDepth:
					seen[to] = true
					visit(to, depth+1, reduced || to.HasUpdates())
				}
			}
		}
	}
	if n.Size()*model.ChannelCount < g.Head.Size() {
		visit(n, 0, false)
	}
	return bytes
}

// inlineIntoSparseUsers leaves a Func to the one consumer that rereads it, by inlining it into the other
// groups, if those read only a small part of it. It can then join that consumer's group.
func (p *planner) inlineIntoSparseUsers(n *model.Node) bool {
	const (
		mostShare = 0.5 // of the Func's points, for all the other groups to compute
		mostLoads = 4   // in the Func
	)
	byEvaluations := func(a, b *model.Use) int { return cmp.Compare(evaluations(a), evaluations(b)) }
	dense := slices.MaxFunc(n.Uses, byEvaluations).From.Owner
	var kept, sparse []*model.Use
	for _, u := range n.Uses {
		switch user := u.From.Owner; {
		case user == dense:
			kept = append(kept, u)
		case user.Group == dense.Group:
			return false
		default:
			sparse = append(sparse, u)
		}
	}
	isWorthwhile := len(sparse) > 0 && evaluations(sparse...) <= mostShare*n.Size() && n.Stages[0].Loads <= mostLoads
	if !isWorthwhile || !p.canWrapFor(n, dense) {
		return false
	}
	p.graph.Inline(n, sparse)
	n.Uses, n.WrappedFor = kept, dense
	return true
}

// canWrapFor reports whether a wrapper of a Func would take just one consumer's reads of it. A wrapper serves
// only the calls that a Func makes itself, and all of those, wherever it is inlined. Those of a reduction may
// yet move to a Func of partial results.
func (p *planner) canWrapFor(n, consumer *model.Node) bool {
	isInlinedCaller := func(other *model.Node) bool { return other.Group == nil && other != n && other.Calls(n) }
	mayMove := func(u *model.Use) bool {
		return u.From.Owner == consumer && u.From.Index > 0 && u.From.Reduction() != nil
	}
	return consumer.Calls(n) && consumer.WrappedFor == nil && !slices.ContainsFunc(n.Uses, mayMove) &&
		!slices.ContainsFunc(p.graph.Nodes, isInlinedCaller)
}
