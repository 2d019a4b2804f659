package autosched

import (
	"cmp"
	"math"
	"slices"
)

const (
	// beamWidth bounds the tilings that stay in the running once a group has members.
	beamWidth = 48
	// manyFuncs is the size of pipeline above which the beam is half as wide, to bound the scheduler's time.
	manyFuncs = 32
	// mostChoices bounds the tilings that a group offers for tuning.
	mostChoices = 24
)

// group is a stored Func, its head, with the members that are computed within the tiles of the
// head's main stage.
type group struct {
	target  target
	head    *node
	main    *stage
	members []*node // consumers first
	options []*option
	beam    int
	stale   bool // inlining has changed a stage since the options were costed
}

// tiling divides the main stage of a group.
type tiling struct {
	x, y   int     // the head's dimensions along and across its rows, or -1
	whole  []int   // short dimensions that every tile takes whole
	px, py float64 // the points that are unrolled together: a thread's, or a few vectors
	tx, ty float64 // how many of those make a tile; tx is 0 for whole rows
}

func (t tiling) equal(other tiling) bool {
	return t.x == other.x && t.y == other.y && t.px == other.px && t.py == other.py && t.tx == other.tx && t.ty == other.ty &&
		slices.Equal(t.whole, other.whole)
}

// option is one tiling of a group, with a place for each member so far.
type option struct {
	tiling
	*placement // of the last member, which links back to the head's
	head       *placement
	solo       bool    // the head's stages each get loops of their own, with no tiles
	work       float64 // in one tile
	accesses   float64 // on a GPU, beside that
	cacheTurns float64 // that those take
	starts     float64 // how often its threads work out their indices
	tiles      float64
	run        float64 // the shortest run, in bytes, in which a GPU block reads or writes main memory
	threads    float64 // in a GPU block
	memory     float64 // bytes that a tile keeps for its members
	spilled    float64 // bytes that a tile writes to that memory
}

// placement says where a node of a group is computed.
type placement struct {
	node     *node
	previous *placement

	tile  []span // what one tile needs of it
	fixed []bool // which extents of that are compile-time constants
	step  []span // what one unrolled step of its host needs
	host  *placement
	drift []float64 // how far step moves, in each dimension, from one thread or vector to the next
	pace  []pace    // how each dimension follows the head's
	bends int       // how many uses that are not affine lie between it and the head
	rows  bool      // what a row of the tile needs moves steadily, so it can slide

	along, across int     // its own dimensions that follow the tile's x and y, or -1
	width         float64 // of a host: its step along x
	steps         float64 // of a host: how many a tile runs
	rounds        float64 // of a host in shared memory: how many steps each thread takes
	registers     float64 // of a host: bytes that a step holds
	loaded        float64 // bytes that a step reads of the inputs
	code          float64 // of a host: operations in a step, unrolled
	teamwork      bool    // the threads of a row share each of its reductions
}

// isHost reports whether the node has loops over the whole tile, rather than being part of a step.
func (p *placement) isHost() bool { return p.host == p }

func (o *option) placementOf(n *node) *placement {
	p := o.placement
	for p != nil && p.node != n {
		p = p.previous
	}
	return p
}

// outsideUses yields each use of a producer that is not in the group, with the place of its consumer.
func (o *option) outsideUses(yield func(*placement, *use) bool) {
	for p := o.placement; p != nil; p = p.previous {
		for _, s := range p.node.stages {
			for _, u := range s.uses {
				if o.placementOf(u.to) == nil && !yield(p, u) {
					return
				}
			}
		}
	}
}

// placements lists the head, then the members.
func (o *option) placements() []*placement {
	var all []*placement
	for p := o.placement; p != nil; p = p.previous {
		all = append(all, p)
	}
	slices.Reverse(all)
	return all
}

func (p *planner) newGroup(head *node) *group {
	g := &group{target: p.target, head: head, beam: beamWidth}
	if len(p.nodes) > manyFuncs {
		g.beam /= 2
	}
	g.main = slices.MaxFunc(head.stages, func(a, b *stage) int {
		return cmp.Compare(a.points(head.region)*(a.ops+float64(a.loads)), b.points(head.region)*(b.ops+float64(b.loads)))
	})
	g.options = p.target.tilings(g.main)
	return g
}

// admit makes a node part of the group, and its producers aware of it.
func (g *group) admit(n *node) {
	if n.group = g; n != g.head {
		g.members = append(g.members, n)
	}
	for _, s := range n.stages {
		for _, u := range s.uses {
			if u.to != n {
				u.to.uses = append(u.to.uses, u)
			}
		}
	}
}

// refreshed is the options, costed for the stages as they now are.
func (g *group) refreshed() []*option {
	if g.stale {
		g.stale = false
		options := g.target.tilings(g.main)
		if len(g.members) > 0 {
			options = slices.DeleteFunc(options, func(fresh *option) bool {
				return !slices.ContainsFunc(g.options, func(kept *option) bool { return kept.equal(fresh.tiling) })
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

func (g *group) joined(options []*option, member *node) []*option {
	var fitting []*option
	for _, o := range options {
		if !o.solo {
			fitting = append(fitting, g.target.join(o, member)...)
		}
	}
	fitting = slices.DeleteFunc(fitting, func(o *option) bool { return o == nil })
	return g.cheapest(fitting, g.trafficWith(member), g.beam, true)
}

// tryJoining gives the options with one more member, and what that adds to the cost.
func (g *group) tryJoining(n *node) ([]*option, float64) {
	options := g.joined(g.refreshed(), n)
	return options, g.costWith(options, g.trafficWith(n)) - g.cost()
}

// trafficWith is the bytes that the group, with one more node if there is one, moves in main memory.
func (g *group) trafficWith(extra *node) float64 {
	inside := append([]*node{g.head, extra}, g.members...)
	read := map[*node]float64{}
	traffic := g.head.size() * g.head.bytes * float64(len(g.head.stages))
	for _, n := range inside {
		if n == nil {
			continue
		}
		for _, s := range n.stages {
			for _, u := range s.uses {
				if slices.Contains(inside, u.to) {
					continue
				}
				touched := 1.0
				for d := range u.dims {
					touched *= u.dims[d].within(s.vars).extent()
				}
				bytes := min(touched, s.points(n.region)*float64(len(u.calls))) * u.to.bytes
				traffic += max(bytes-read[u.to], 0)
				read[u.to] = max(read[u.to], bytes)
			}
		}
	}
	return traffic
}

func (g *group) cost() float64 { return g.costWith(g.refreshed(), g.trafficWith(nil)) }

func (g *group) costWith(options []*option, traffic float64) float64 {
	least := math.Inf(1)
	for _, o := range options {
		least = min(least, g.target.total(o, traffic))
	}
	return least
}

// ranked lists the best options, cheapest first.
func (g *group) ranked() []*option {
	traffic := g.trafficWith(nil)
	best := g.cheapest(slices.Clone(g.refreshed()), traffic, mostChoices, false)
	var trimmed []*option
	for i, o := range best {
		if !slices.ContainsFunc(best[:i], func(better *option) bool { return better.equal(o.tiling) && better.memory > 0 }) {
			trimmed = append(trimmed, g.target.trimmed(g.main, o)...)
		}
	}
	for _, member := range g.members {
		trimmed = g.joined(trimmed, member)
	}
	return g.cheapest(append(best, trimmed...), traffic, mostChoices, false)
}

func (g *group) cheapest(options []*option, traffic float64, count int, mayGrow bool) []*option {
	costs := make(map[*option]float64, len(options))
	for _, o := range options {
		costs[o] = g.target.total(o, traffic)
	}
	slices.SortStableFunc(options, func(a, b *option) int { return cmp.Compare(costs[a], costs[b]) })
	// Whole rows stay in the running, since only they can take a row's reduction later.
	kept := 0
	return slices.DeleteFunc(options, func(o *option) bool {
		kept++
		return kept > count && !(mayGrow && o.tx == 0)
	})
}

// newOption places the head of a group under a tiling.
func newOption(main *stage, t tiling) *option {
	head := main.owner
	p := &placement{node: head, along: t.x, across: t.y, width: t.px, rows: true, drift: make([]float64, len(head.region))}
	p.host = p
	o := &option{tiling: t, placement: p, head: p, tiles: 1}
	for d := range head.region {
		step, tile, fixed := 1.0, 1.0, true
		switch {
		case d == t.x && t.tx == 0:
			step, tile, fixed = t.px, math.Ceil(head.extent(d)/t.px)*t.px, false
		case d == t.x:
			step, tile = t.px, t.px*t.tx
		case d == t.y:
			step, tile = t.py, t.py*t.ty
		case slices.Contains(t.whole, d):
			step, tile, fixed = head.extent(d), head.extent(d), head.fixed[d]
		}
		p.pace = append(p.pace, variableForm(d).slope)
		p.step, p.tile, p.fixed = append(p.step, spanOfCount(step)), append(p.tile, spanOfCount(tile)), append(p.fixed, fixed)
		// Real sizes lie between the estimate and twice that, so half a tile is wasted on average.
		if o.tiles *= max(head.extent(d)/tile, 1); tile > 1 && fixed && head.extent(d) > tile {
			o.tiles *= 1 + 0.3*tile/head.extent(d)
		}
	}
	if t.x >= 0 {
		p.drift[t.x] = t.px
	}
	p.steps = volume(p.tile) / volume(p.step)
	return o
}
