package autosched

import (
	"math"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Writes the directives for GPU stages that have no tiles: updates, scans and long reductions.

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
	case g.suitsTeams(s):
		g.writeTeams(at, s)
	case r < 0 && independent >= g.busy()/2:
		g.writePerPoint(at, s)
	default:
		g.writeChunkedReduction(at, s)
	}
}

// suitsTeams reports whether one team of threads for each point of a reduction is enough.
func (g gpu) suitsTeams(s *stage) bool {
	inOrder, points := s.streamed(s.owner.along) >= 0, s.owner.size()
	return inOrder && points*teamFor(s.reductions()) >= g.busy()/2 || s.reductions() <= 1<<14 && (inOrder || points < warpThreads)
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

// team is the reduction variable to deal to the threads of one point, and how many those are.
func (s *stage) team() (r int, threads float64) {
	r = s.longestReduction()
	return r, teamFor(s.vars[r].extent() * min(s.reductions()/s.vars[r].extent(), 4))
}

// writeTeams gives each pure point a team of threads.
func (g gpu) writeTeams(at cursor, s *stage) {
	r, team := s.team()
	pure := s.pureVars()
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

// writeTeamsInBlocks is writeTeams for a Func whose only update is s, and which need not be stored
// itself. Each block starts and finishes its points in shared memory, and a wrapper stores them.
// That spares the first stage its own launch.
func (g gpu) writeTeamsInBlocks(at cursor, s *stage) {
	r, team := s.team()
	wrapper, pure := at.wrapper(nil), s.pureVars()
	if at.err != nil {
		return
	}
	if wrapper.computeRoot(); s.owner.contiguous >= 0 {
		wrapper.storeInnermost(s.loopVar(s.owner.contiguous))
	}
	// The points of a block lie along one dimension, since those of a fused loop would form no box.
	var rows []def.Var
	if count := 128 / team; count > 1 && len(pure) > 0 {
		rows = one(at.fresh(pure[0], "row"))
		for _, stage := range []cursor{wrapper, at.update(0), at} {
			stage.splitAs(pure[0], rows[0], count, def.GuardWithIf)
			stage.reorder(rows, pure)
			stage.mark(ir.GPUThread, rows...)
		}
	} else {
		wrapper.reorder(pure)
	}
	if len(pure) == 0 {
		pure = one(wrapper.split(def.Outermost, "b", 1, def.RoundUp))
	}
	block := wrapper.fuse(pure...)
	wrapper.mark(ir.GPUBlock, block)
	at.computeAt(level{wrapper, block})
	spread(at, s, r, s.wideStep(r, team), team, rows, s.pureVars())
}

// chunksFor cuts a domain into about so many parts, none shorter than least.
func (s *stage) chunksFor(parts, least float64) (r int, length float64) {
	r = s.chunkVariable(parts / 4)
	others := s.reductions() / s.vars[r].extent()
	length = max(s.vars[r].extent()/parts, least/others, 1)
	return r, math.Exp2(math.Ceil(math.Log2(length)))
}

// writeChunks reduces the chunks of a domain in a kernel of their own, so that a few long reductions
// still fill the device. It describes what is left of the stage: the merge of their results.
func (g gpu) writeChunks(at cursor, s *stage) *stage {
	n := s.owner
	teams := s.streamed(n.along) >= 0 || n.size() < warpThreads
	parts, least := 2*g.busy()*s.columnStep()/n.size(), 16.0
	if teams {
		parts, least = parts/blockThreads, 16*blockThreads
	}
	r, length := s.chunksFor(max(parts, 2), least)
	partial, update := at.chunked(s, r, length)
	switch {
	case at.err != nil:
		return s
	case teams && !s.hasSibling():
		g.writeTeamsInBlocks(partial, update)
	default:
		partial.computeRoot()
		if launch(partial.update(0), update.pureVars(), 128); teams {
			g.writeTeams(partial, update)
		} else {
			g.writePerPoint(partial, update)
		}
		partial.shareLoops(s)
	}
	return &stage{owner: n, index: s.index, Stage: s.Stage, ops: 1,
		vars: append(slices.Clone(n.region), update.vars[s.rank()]), constant: append(slices.Clone(n.fixed), false)}
}

// writeChunkedReduction takes one kernel for the chunks, and another to merge them.
func (g gpu) writeChunkedReduction(at cursor, s *stage) {
	if merge := g.writeChunks(at, s); merge.reductions() >= 64 {
		g.writeTeams(at, merge)
	} else {
		g.writePerPoint(at, merge)
	}
}

// writeInBlocks schedules a whole Func by writeTeamsInBlocks, if it is a reduction that suits that.
func (g gpu) writeInBlocks(w *writer, n *node) bool {
	s := n.stages[len(n.stages)-1]
	if n.layout != nil || len(n.stages) != 2 || !s.isPointwise() || !s.maySpread() || s.reductions() < 64 {
		return false
	}
	switch at := w.at(s); {
	case g.suitsTeams(s):
		g.writeTeamsInBlocks(at, s)
	case n.size() < warpThreads:
		if merge := g.writeChunks(at, s); w.err == nil {
			g.writeTeamsInBlocks(at, merge)
		}
	default:
		return false
	}
	return true
}
