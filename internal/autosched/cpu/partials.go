package cpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// longestSum is how many floats one accumulator adds before its sum is passed on to another level. Rounding errors
// then grow with the logarithm of a domain, as they do in a pairwise sum.
const longestSum = 64

// writeNest gives a stage its loops. Those of a reduction may move to partial results that are computed within it.
func (c *target) writeNest(at directive.Cursor, n *nest) written {
	s, _ := c.bestStep(n)
	return c.writeSteps(at, n, s)
}

func (c *target) writeSteps(at directive.Cursor, n *nest, s step) written {
	switch run := n.run(s); {
	case at.Failed():
		return c.writeLoops(at, n, s)
	case n.runsInLanes(s):
		return c.writeLanes(at, n, s)
	case run > 0 || n.addsFloats && n.chain() > 2*longestSum:
		if run == 0 {
			run = longestSum
		}
		for n.addsFloats && n.chain() > 2*longestSum*run {
			run *= longestSum
		}
		return c.writeLevel(at, n, s, run)
	}
	return c.writeLoops(at, n, s)
}

func (n *nest) runsInLanes(s step) bool { return s.isVector && n.axes[n.indexOf(s.v)].isRacy }

// run is how many iterations of a large reduction a step of its results takes in registers, or 0 if it has no such
// steps. Each may read a row of its own, so there are only as many as the prefetcher follows or L1 holds.
func (n *nest) run(s step) float64 {
	const leastRun = 8
	isLarge := slices.ContainsFunc(n.accesses[1:], func(a access) bool { return a.size > 2*l1Bytes })
	if !n.commutes || n.hasLanes || !isLarge || !s.isVector || n.runsInLanes(s) {
		return 0
	}
	rowBytes := points(freeAxes(n.axes[:n.racyEnd()])) * n.widest
	return min(max(floorPowerOfTwo(l1Bytes/4/rowBytes), leastRun), longestSum)
}

// writeLocal computes a Func with one update in a loop of its consumer.
func (c *target) writeLocal(at directive.Cursor, n *nest, s step, level directive.Level) {
	if n.chain() > n.run(s) || at.Failed() {
		placeLocal(at, level, c.writeSteps(at, n, s).vector)
		return
	}
	// A wrapper has no updates, so its last vector can shift inwards, and needs no mask.
	stored, outer := at.Wrapper(), n.results()
	across := s
	if s.across.Reduction {
		across.across, across.columns = def.Var{}, 0
	}
	stored.ComputeAt(level)
	stored.StoreInnermost(s.v)
	at.ComputeAt(stored.Level(c.writeLoops(stored, outer, across).loops[0]))
	at.StoreInnermost(s.v)

	own := outer.unrolledAxes(across)
	for _, a := range outer.axes {
		if width := s.widthAlong(a.v); width > 1 {
			a.extent, a.isConstant, a.isCut = width, true, false
			own = append(own, a)
		}
	}
	c.writeLoops(at.PureStage(), outer.with(own), across)
	c.writeLoops(at, n.with(own, racyAxes(n.axes)), s)
}

// results is the nest of a pure stage over the same points as a reduction.
func (n *nest) results() *nest {
	pure := n.with(freeAxes(n.axes))
	pure.tail, pure.commutes, pure.addsFloats = def.TailAuto, false, false
	return pure
}

// placeLocal computes a partial result in a loop, and lays it out for the vectors of its update.
func placeLocal(partial directive.Cursor, level directive.Level, vector step) {
	partial.ComputeAt(level)
	if !vector.isVector {
		return
	}
	first := partial.PureStage()
	partial.StoreInnermost(vector.v)
	lanes := first.Split(vector.v, "v", vector.width, def.GuardWithIf)
	first.Mark(ir.Vectorized, lanes)
	first.Reorder(withTheRest(first, []def.Var{lanes, vector.v}))
}

// writeLanes keeps a partial result in each lane of a step along a reduction variable. With 8 lanes,
// total(y) += in(r, y) becomes
//
//	partial(lane, y) += in(8*r + lane, y)
//	total(y) += partial(r_v, y)
func (c *target) writeLanes(at directive.Cursor, n *nest, s step) written {
	if !at.Stage().MergesInAnyOrder() { // its initial value must win all ties
		partial, _ := at.RFactor()
		merged := c.writeNest(at, n.merging(freeAxes(n.axes)))
		c.writeLocal(partial, n.partial(n.axes), s, at.Level(merged.box()))
		return merged
	}
	i, end := n.indexOf(s.v), n.racyEnd()
	lane := axis{v: at.Split(s.v, "v", s.width, def.GuardWithIf), extent: s.width, isConstant: true, isRacy: true}
	lane.strides = n.axes[i].strides
	partial, dims := at.RFactor(lane.v)
	inner := freeAxes(n.axes[:end])
	merged := c.writeNest(at, n.merging(inner, []axis{lane}, n.axes[end:]))

	lane.v, lane.isRacy, s.v = dims[0], false, dims[0]
	p := n.partial([]axis{lane}, n.axes[:end])
	p.axes[i+1].extent, p.axes[i+1].isConstant, p.hasLanes = math.Ceil(p.axes[i+1].extent/s.width), false, true
	if row := p.axes[i+1]; row.extent == 1 && !n.isOrdered { // outermost, its masks stay the same for all the others
		p.axes = append(slices.Delete(p.axes, i+1, i+2), row)
	}
	c.writeLocal(partial, p, s, at.Level(merged.loops[len(inner)+1]))
	return merged
}

// writeLevel leaves the innermost iterations of a reduction, up to some number, to a partial result.
func (c *target) writeLevel(at directive.Cursor, n *nest, s step, iterations float64) written {
	i := 0
	for ; i < n.racyEnd() && (!n.axes[i].isRacy || n.axes[i].extent <= iterations); i++ {
		if n.axes[i].isRacy {
			iterations /= n.axes[i].extent
		}
	}
	inner, outer := slices.Clone(n.axes[:i]), slices.Clone(n.axes[i:])
	if length := floorPowerOfTwo(iterations); length > 1 && i < n.racyEnd() {
		run := outer[0]
		run.v, run.extent, run.isConstant = at.Split(run.v, "s", length, def.GuardWithIf), length, false
		if inner, outer[0].extent = append(inner, run), outer[0].extent/length; s.across == outer[0].v {
			s.across = run.v
		}
	}
	var preserved []def.Var
	for k, a := range outer {
		if a.isRacy {
			preserved, outer[k].isConstant = append(preserved, a.v), false
		}
	}
	partial, _ := at.RFactor(preserved...)
	level := len(freeAxes(inner))
	merged := c.writeLoops(at, n.merging(freeAxes(inner), outer), step{v: s.v, width: s.width, isVector: s.isVector})
	if k := n.indexOf(s.v); k >= i {
		inner = append(inner, n.axes[k])
		inner[len(inner)-1].extent = s.width
	}
	if !hasAxis(inner, s.across) {
		s.across, s.columns = def.Var{}, 0
	}
	c.writeLocal(partial, n.partial(inner), s, at.Level(merged.loops[level]))
	return merged
}
