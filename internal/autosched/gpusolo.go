package autosched

import (
	"math"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// writeSolo schedules a stage that has no members in its loops.
func (g gpu) writeSolo(at cursor, s *stage) {
	n := s.owner
	independent := s.points(n.region) / s.reductions()
	switch r := s.streamed(n.along); {
	case g.hasPrivateBins(s) && s.mayReorder():
		update := *s
		update.Stage = new(def.Stage)
		*update.Stage = *s.Stage // as it is before the merge takes its place
		partial, _ := at.rfactor()
		writePrivateBins(at, partial, &update)
	case !s.maySpread() || s.reductions() < 64 || s.isScan() && independent >= warpThreads:
		g.writePerPoint(at, s)
	case !s.isPointwise() && independent >= g.busy()/8:
		g.writePerPoint(at, s)
	case !s.isPointwise():
		g.writeScatter(at, s)
	case r >= 0 && independent*teamFor(s.reductions()) >= g.busy()/2, s.reductions() <= 1<<14 && (r >= 0 || independent < warpThreads):
		g.writeTeams(at, s)
	case r < 0 && independent >= g.busy()/2:
		g.writePerPoint(at, s)
	default:
		g.writeChunkedReduction(at, s)
	}
}

// writePerPoint gives a thread to each point of the pure dimensions, and of the reduction variables
// whose iterations are independent.
func (g gpu) writePerPoint(at cursor, s *stage) {
	n := s.owner
	var inner, free []def.Var
	if x := n.along; x >= 0 && x == n.contiguous && s.isPointwise() && n.isAligned() && n.size() > 4*g.busy() && s.ops < 50 && len(s.Domain) == 0 {
		inner = one(at.unrolled(s.loopVar(x), min(wideAccess/n.widest, math.Exp2(math.Floor(math.Log2(n.extent(x)))))))
	}
	threads := 128.0
	if width := s.columnStep(); width > 1 && s.points(n.region)/s.reductions() >= width*g.busy()/2 {
		inner, threads = one(at.unrolled(s.loopVar(n.along), width)), blockThreads
	}
	isRacy := func(v def.Var) bool { return s.Loops[s.LoopIndex(v)].Racy }
	if domain := at.reductionVars(); !slices.ContainsFunc(domain, isRacy) {
		free = domain
	} else {
		inner = append(inner, at.reductionLoops(s, 8)...)
	}
	if free = append(free, s.pureVars()...); len(free) == 0 {
		at.singleThread()
		return
	}
	at.reorder(inner, free)
	if s.points(n.region)/s.reductions() < g.busy()/8 && len(inner) > 0 {
		threads = warpThreads // spread over the multiprocessors
	}
	launch(at, free, threads)
}

// columnStep is how many neighbouring points of a long reduction a thread takes, to read whole words.
func (s *stage) columnStep() float64 {
	width := 1.0
	for _, u := range s.uses {
		if s.isPointwise() && s.reductions() >= 16 && u.to != s.owner && u.stride(s.owner.along) == u.to.widest && u.to.isAligned() {
			width = max(width, 4/u.to.widest)
		}
	}
	return width
}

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

// launch deals some loops, innermost first, to threads and blocks, and returns the thread loop.
func launch(at cursor, loops []def.Var, threads float64) level {
	fused := at.fuse(loops...)
	thread := at.split(fused, "t", threads, def.GuardWithIf)
	at.mark(ir.GPUThread, thread)
	at.mark(ir.GPUBlock, fused)
	return level{at, thread}
}

// longestReduction is the variable to deal to threads: the one that runs through memory, if any does.
func (s *stage) longestReduction() int {
	if r := s.streamed(-1); r >= 0 {
		return r
	}
	return s.chunkVariable(math.Inf(1))
}

// writeTeams gives each pure point a team of threads.
func (g gpu) writeTeams(at cursor, s *stage) {
	r, pure := s.longestReduction(), s.pureVars()
	team := teamFor(s.vars[r].extent() * min(s.reductions()/s.vars[r].extent(), 4))
	if len(pure) == 0 {
		spread(at, s, r, s.wideStep(r, team), team)
		at.mark(ir.GPUBlock, at.split(def.Outermost, "b", 1, def.RoundUp))
		return
	}
	points := at.fuse(pure...)
	rows := one(at.split(points, "t", max(128/team, 1), def.GuardWithIf))
	spread(at, s, r, s.wideStep(r, team), team, rows, one(points))
	at.mark(ir.GPUThread, rows...)
	at.mark(ir.GPUBlock, points)
}

// chunksFor cuts a domain into about so many parts, none shorter than least.
func (s *stage) chunksFor(parts, least float64) (r int, length float64) {
	r = s.chunkVariable(parts / 4)
	others := s.reductions() / s.vars[r].extent()
	length = max(s.vars[r].extent()/parts, least/others, 1)
	return r, math.Exp2(math.Ceil(math.Log2(length)))
}

// writeChunkedReduction takes two kernels, so that a few long reductions still fill the device.
func (g gpu) writeChunkedReduction(at cursor, s *stage) {
	n := s.owner
	teams := s.streamed(n.along) >= 0 || n.size() < warpThreads
	parts, least := 2*g.busy()*s.columnStep()/n.size(), 16.0
	if teams {
		parts, least = parts/blockThreads, 16*blockThreads
	}
	r, length := s.chunksFor(max(parts, 2), least)
	partial, update := at.chunked(s, r, length)
	if at.err != nil {
		return
	}
	partial.computeRoot()
	launch(partial.update(0), update.pureVars(), 128)
	if teams {
		g.writeTeams(partial, update)
	} else {
		g.writePerPoint(partial, update)
	}
	partial.shareLoops(s)
	merge := stage{owner: n, index: s.index, Stage: s.Stage, ops: 1,
		vars: append(slices.Clone(n.region), update.vars[s.rank()]), constant: append(slices.Clone(n.fixed), false)}
	if merge.reductions() >= 64 {
		g.writeTeams(at, &merge)
	} else {
		g.writePerPoint(at, &merge)
	}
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
