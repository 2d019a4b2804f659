package model

import (
	"cmp"
	"math"
	"slices"

	"halgo/internal/ir"
)

const (
	// beamWidth bounds the tilings that stay in the running once a group has members.
	beamWidth = 48
	// manyFuncs is the size of pipeline above which the beam is half as wide, to bound the scheduler's time.
	manyFuncs = 32
	// mostChoices bounds the tilings that a group offers for tuning.
	mostChoices = 24
)

// Group is a stored Func, its head, with the members that are computed within the tiles of the
// head's main stage.
type Group struct {
	Head *Node
	Main *Stage // the head's stage with the most work
	// PreferredKind limits Best and Ranked to the options of one Kind, if there are any.
	PreferredKind string

	target       Target
	members      []*Node // consumers first
	options      []*Option
	beam         int
	isPrescribed bool
	stale        bool // inlining has changed a stage since the options were costed
}

// IsOnly reports whether a Func is all that the group has.
func (g *Group) IsOnly(n *Node) bool { return g.Head == n && len(g.members) == 0 }

// NewGroup is the group that a Func would head. It has no effect on the graph until Start.
func (g *Graph) NewGroup(head *Node) *Group {
	group := &Group{target: g.target, Head: head, beam: beamWidth}
	if len(g.Nodes) > manyFuncs {
		group.beam /= 2
	}
	work := func(s *Stage) float64 { return s.AllPoints() * (s.Ops + float64(s.Loads)) }
	group.Main = slices.MaxFunc(head.Stages, func(a, b *Stage) int { return cmp.Compare(work(a), work(b)) })
	group.options = g.target.Tilings(group.Main)
	return group
}

// NewPrescribedGroup is a group with given ways to run, the best first, whose members all Join with no options.
func (g *Graph) NewPrescribedGroup(head *Node, ways ...Prescribed) *Group {
	options := ir.Map(ways, func(write Prescribed) *Option { return NewStrategyOption(head, write) })
	return &Group{target: g.target, Head: head, Main: head.Stages[0], options: options, isPrescribed: true}
}

// Start makes the group its head's.
func (g *Group) Start() { g.admit(g.Head) }

// TryJoining gives the options with one more member, and what that adds to the cost.
func (g *Group) TryJoining(n *Node) ([]*Option, float64) {
	options := g.joined(g.refreshed(), n)
	return options, g.costWith(options, g.trafficWith(n)) - g.Cost()
}

// Join adds a member, with the options that TryJoining gave.
func (g *Group) Join(n *Node, options []*Option) {
	if g.members = append(g.members, n); !g.isPrescribed {
		g.options = options
	}
	g.admit(n)
}

// admit makes a node part of the group, and its producers aware of it.
func (g *Group) admit(n *Node) {
	n.Group = g
	for _, s := range n.Stages {
		for _, u := range s.Uses {
			if !u.IsRecursive() {
				u.To.Uses = append(u.To.Uses, u)
			}
		}
	}
}

// refreshed is the options, costed for the stages as they now are.
func (g *Group) refreshed() []*Option {
	if g.stale && !g.isPrescribed {
		g.stale = false
		options := g.target.Tilings(g.Main)
		if len(g.members) > 0 {
			options = slices.DeleteFunc(options, func(fresh *Option) bool {
				isKept := func(kept *Option) bool { return kept.equal(fresh.Tiling) }
				return fresh.Strategy == nil && !slices.ContainsFunc(g.options, isKept)
			})
		}
		for _, member := range g.members {
			options = g.joined(options, member)
		}
		if len(options) > 0 {
			g.options = options
		}
	}
	return g.options
}

func (g *Group) joined(options []*Option, member *Node) []*Option {
	var fitting []*Option
	for _, o := range options {
		if o.Strategy != nil {
			for _, larger := range o.Strategy.Join(member) {
				fitting = append(fitting, NewStrategyOption(g.Head, larger))
			}
		} else if !o.Untiled {
			fitting = append(fitting, g.target.Join(o, member)...)
		}
	}
	fitting = slices.DeleteFunc(fitting, func(o *Option) bool { return o == nil })
	return g.cheapest(fitting, g.trafficWith(member), g.beam, true)
}

// Traffic is the bytes that the group moves in main memory.
func (g *Group) Traffic() float64 { return g.trafficWith(nil) }

// trafficWith is Traffic with one more node, if there is one.
func (g *Group) trafficWith(extra *Node) float64 {
	inside := append([]*Node{g.Head, extra}, g.members...)
	read := map[*Node]float64{}
	traffic := g.Head.Size() * g.Head.Bytes * float64(len(g.Head.Stages))
	for _, n := range inside {
		if n == nil {
			continue
		}
		for _, s := range n.Stages {
			for _, u := range s.Uses {
				if slices.Contains(inside, u.To) {
					continue
				}
				bytes := u.Touched() * u.To.Bytes
				traffic += max(bytes-read[u.To], 0)
				read[u.To] = max(read[u.To], bytes)
			}
		}
	}
	return traffic
}

// Cost is that of the cheapest option.
func (g *Group) Cost() float64 { return g.costWith(g.refreshed(), g.Traffic()) }

// CostOfTraffic is what some more bytes in main memory add to the cost.
func (g *Group) CostOfTraffic(bytes float64) float64 {
	return g.costWith(g.refreshed(), g.Traffic()+bytes) - g.Cost()
}

// CostOfInlining is what it adds to the cost to do some work in place of reading a node.
func (g *Group) CostOfInlining(n *Node, work float64) float64 {
	heavier := ir.Map(g.refreshed(), func(o *Option) *Option {
		o = o.With(o.Last)
		o.Work += work / o.Tiles
		return o
	})
	return g.costWith(heavier, g.trafficWith(n)) - g.Cost()
}

// total is the cost of an option. The Work of one with a Strategy is only what inlining might add.
func (g *Group) total(o *Option, traffic float64) float64 {
	if o.Strategy != nil {
		if g.isPrescribed {
			return g.target.Streaming(o.Work, traffic)
		}
		return o.Strategy.Cost(traffic) + g.target.Streaming(o.Work, 0)
	}
	return g.target.Total(o, traffic)
}

func (g *Group) costWith(options []*Option, traffic float64) float64 {
	least := math.Inf(1)
	for _, o := range options {
		least = min(least, g.total(o, traffic))
	}
	return least
}

// CostOf is the cost of one of the group's options. That of a prescribed group counts its work, to compare with plans
// that lack the rewrite.
func (g *Group) CostOf(o *Option) float64 {
	if !g.isPrescribed {
		return g.total(o, g.Traffic())
	}
	work := 0.0
	for _, n := range append([]*Node{g.Head}, g.members...) {
		for _, s := range n.Stages {
			work += s.AllPoints() * (s.Ops + float64(s.Loads))
		}
	}
	return g.target.Streaming(work, g.Traffic())
}

// preferred copies the options of the preferred kind, or else all. An option that does not fit is never preferred.
func (g *Group) preferred() []*Option {
	options := slices.Clone(g.refreshed())
	isOther := func(o *Option) bool { return o.Kind() != g.PreferredKind || math.IsInf(g.CostOf(o), 1) }
	if g.PreferredKind == "" || !slices.ContainsFunc(options, func(o *Option) bool { return !isOther(o) }) {
		return options
	}
	return slices.DeleteFunc(options, isOther)
}

// BestOfEachKind lists the cheapest option of each Kind.
func (g *Group) BestOfEachKind() []*Option {
	options, seen := slices.Clone(g.refreshed()), map[string]bool{}
	return slices.DeleteFunc(g.cheapest(options, g.Traffic(), len(options), false), func(o *Option) bool {
		wasSeen := seen[o.Kind()]
		seen[o.Kind()] = true
		return wasSeen
	})
}

// Best is the cheapest option, but for the trimmed ones that Ranked adds.
func (g *Group) Best() *Option {
	return g.cheapest(g.preferred(), g.Traffic(), 1, false)[0]
}

// Ranked lists the best options, cheapest first.
func (g *Group) Ranked() []*Option {
	traffic := g.Traffic()
	best := g.cheapest(g.preferred(), traffic, mostChoices, false)
	var trimmed []*Option
	for i, o := range best {
		wasTrimmed := func(better *Option) bool { return better.equal(o.Tiling) && better.ScratchBytes > 0 }
		if !slices.ContainsFunc(best[:i], wasTrimmed) {
			trimmed = append(trimmed, g.target.Trimmed(g.Main, o)...)
		}
	}
	for _, member := range g.members {
		trimmed = g.joined(trimmed, member)
	}
	best = g.cheapest(append(best, trimmed...), traffic, mostChoices, false)
	isUnfit := func(o *Option) bool { return o != best[0] && math.IsInf(g.total(o, traffic), 1) }
	return slices.DeleteFunc(slices.Clone(best), isUnfit)
}

func (g *Group) cheapest(options []*Option, traffic float64, count int, mayGrow bool) []*Option {
	costs := make(map[*Option]float64, len(options))
	for _, o := range options {
		costs[o] = g.total(o, traffic)
	}
	slices.SortStableFunc(options, func(a, b *Option) int { return cmp.Compare(costs[a], costs[b]) })
	// Whole rows and Strategies stay in the running, since only they can take a reduction later.
	kept := 0
	return slices.DeleteFunc(options, func(o *Option) bool {
		kept++
		return kept > count && !(mayGrow && (o.Strategy != nil || o.TakesWholeRows()))
	})
}
