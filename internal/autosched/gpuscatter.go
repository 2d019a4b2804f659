package autosched

import (
	"math"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Writes the directives for histograms and other updates whose places depend on data.

// bins lists the dimensions that a scatter writes to, with any channels, and counts their points.
func (s *stage) bins() (dims []int, count float64) {
	count = 1
	for d := range s.rank() {
		if !s.IsPureIn(d) || s.owner.fixed[d] && s.owner.extent(d) <= channelCount {
			dims, count = append(dims, d), count*s.owner.extent(d)
		}
	}
	return dims, count
}

// hasPrivateBins reports whether a scatter fills the device with threads that each have a few bins.
func (g gpu) hasPrivateBins(s *stage) bool {
	dims, count := s.bins()
	return !s.isPointwise() && !s.isScan() && s.points(s.owner.region)/s.reductions() >= g.busy()/16 &&
		len(s.pureVars(dims...)) > 0 && count*s.owner.bytes*128 <= mostShared && 2*s.reductions() >= count &&
		!slices.ContainsFunc(dims, func(d int) bool { return !s.owner.fixed[d] })
}

// writePrivateBins has each thread of a reader scatter into bins of its own, in shared memory.
func writePrivateBins(reader, scatter cursor, s *stage) {
	if reader.err != nil {
		return
	}
	dims, _ := s.bins()
	free, step := s.pureVars(dims...), make([]span, s.rank())
	for _, d := range dims {
		step[d] = s.owner.region[d]
	}
	unrolled := ir.Map(dims, func(d int) def.Var { return reader.unrolled(s.loopVar(d), s.owner.extent(d)) })
	reader.reorder(unrolled, ir.Map(dims, s.loopVar), free)
	scatter.computeAt(launch(reader, free, 128))
	scatter.storeInShared()
	update := *s
	update.Stage = scatter.f().Stages[1]
	writeUnrolled(scatter, &update, step)
}

// writeScatter adds up a small result in each block's shared memory, and a large one in place.
func (g gpu) writeScatter(at cursor, s *stage) {
	n := s.owner
	private := n.size()*n.bytes <= mostShared/2 && s.reductions() >= 64*n.size() && len(s.pureVars()) == 0 &&
		(n.layout != nil || !slices.Contains(n.fixed, false)) && !slices.ContainsFunc(s.sites, func(f form) bool { return !f.isFixed(s.constant) })
	if !private || n.layout != nil && !n.isCovered(s) {
		at.atomic()
		loops := append(at.reductionVars(), s.pureVars()...)
		at.reorder(loops)
		launch(at, loops, blockThreads)
		return
	}
	// A copy of the bins for each lane puts a warp's updates in different banks, but takes more to add up.
	parts, least := g.busy()/blockThreads*2, 32*n.size()
	perLane := n.layout == nil && warpThreads*n.size()*n.bytes <= mostShared && s.reductions() >= parts*least
	if perLane {
		parts, least = parts/2, 4*least
	}
	r, length := s.chunksFor(parts, least)
	chunk := s.loopVar(r)
	partial, update := at.chunked(s, r, length)
	if at.err != nil {
		return
	}
	bins, block := n.f.Args, level{at, chunk}
	at.atomic()
	at.reorder(bins, one(chunk))
	thread := dealToWarps(at, bins...)
	at.mark(ir.GPUBlock, chunk)
	along, outer := update.longestReduction(), update.pureVars()
	loops, team := spreadLoops(partial, update, along, update.wideStep(along, blockThreads), blockThreads)
	lane, copies := partial.split(team, "l", warpThreads, def.GuardWithIf), bins
	if perLane {
		perBlock, lanes := partial, []def.Var(nil)
		if partial, lanes = perBlock.rfactor(lane); at.err != nil {
			return
		}
		perBlock.computeAt(thread)
		perBlock.mark(ir.Unrolled, lane)
		lane, copies = lanes[0], append(lanes, bins...)
		partial.storeInnermost(lane)
	}
	partial.computeAt(block)
	initial := partial.update(0)
	initial.reorder(copies)
	dealToWarps(initial, copies...)
	partial.atomic()
	partial.reorder(loops, one(lane), one(team), outer)
	partial.mark(ir.GPUThread, lane, team)
}

// dealToWarps deals some loops, innermost first, to the lanes and the warps of a block, and returns the lanes' loop.
func dealToWarps(at cursor, loops ...def.Var) level {
	warp := at.split(at.fuse(loops...), "t", blockThreads, def.GuardWithIf)
	lane := at.split(warp, "l", warpThreads, def.GuardWithIf)
	at.mark(ir.GPUThread, lane, warp)
	return level{at, lane}
}

// isCovered reports whether a stage may write all of an output, so that the output is no larger than
// what the stage's own indices allow, whatever size the call gives it.
func (n *node) isCovered(s *stage) bool {
	for d := range s.sites {
		if 2*n.extent(d) > 4*s.sites[d].within(s.vars).extent() {
			return false
		}
	}
	return n.size()*n.bytes*math.Exp2(float64(len(n.region))) <= mostShared
}
