package autosched

import (
	"math"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Writes the directives for a CPU.

func (c cpu) write(w *writer, g *group, o *option) {
	if g.writeUntiled(w, o, c.writeSolo); o.solo {
		return
	}
	all := o.placements()
	tile, row, step := c.writeTiles(w.at(g.main), g.main, o, c.total(o, g.trafficWith(nil)) > cpuForkCost)
	steps := map[*placement]level{all[0]: step}
	for _, p := range all[1:] {
		at := w.at(p.node.stages[0])
		switch {
		case !p.isHost():
			at.computeAt(steps[p.host])
		case p.rows && p.across >= 0: // what stays put from row to row would be computed again for each
			at.storeAt(tile)
			at.computeAt(row)
		default:
			at.computeAt(tile)
		}
		if p.along >= 0 {
			at.storeInnermost(p.node.f.Args[p.along])
		}
		for _, s := range p.node.stages {
			if p.isHost() {
				steps[p] = c.writeRows(w.at(s), s, p.along, p.tile)
			} else {
				c.writeAccumulation(w.at(s), s, p.along, p.step)
			}
		}
	}
}

// writeTiles returns the loops over tiles, over a tile's rows and over a row's steps.
func (c cpu) writeTiles(at cursor, s *stage, o *option, parallel bool) (tile, row, step level) {
	x, head := s.loopVar(o.x), s.owner
	unrolled := c.vectors(at, s, x, o.px)
	outer := s.pureVars(append([]int{o.x, o.y}, o.whole...)...)
	var short, tiles []def.Var
	copies := 1.0
	for _, d := range o.whole {
		if copies*head.extent(d) <= channelCount && s.ops*head.extent(d) < 400 {
			copies *= head.extent(d)
			unrolled = append(unrolled, at.unrolled(s.loopVar(d), head.extent(d)))
		}
		short = append(short, s.loopVar(d))
	}
	// The loops that members attach to get new names, which no other stage of the head has.
	var columns def.Var
	if o.tx == 0 {
		columns = at.renamed(x, "i")
	} else {
		columns, tiles = at.split(x, "i", o.tx, def.GuardWithIf), one(x)
	}
	rows := columns
	if o.y >= 0 {
		y := s.loopVar(o.y)
		if o.py > 1 {
			unrolled = append(unrolled, at.split(y, "u", o.py, tailOf(s)))
			at.mark(ir.Unrolled, unrolled[len(unrolled)-1])
		}
		rows, tiles = at.split(y, "i", o.ty, def.GuardWithIf), append(tiles, y)
	}
	inner := slices.Concat(unrolled, at.reductionLoops(s, 1), short, one(columns))
	if rows != columns {
		inner = append(inner, rows)
	}
	tiles = append(tiles, outer...)
	at.reorder(inner, tiles)
	tasks := def.Outermost
	if len(tiles) == 1 {
		tasks = at.renamed(tiles[0], "t")
	} else if len(tiles) > 1 {
		tasks = at.fuse(tiles...)
	}
	if parallel && len(tiles) > 0 {
		shared := tasks
		if batch := math.Floor(min(8*cpuTileCost/o.work, o.tiles/float64(8*c.Cores))); batch > 1 {
			tasks = at.split(shared, "b", batch, def.GuardWithIf)
		}
		at.mark(ir.Parallel, shared)
	}
	return level{at, tasks}, level{at, rows}, level{at, columns}
}

// vectors cuts some points off x, as one vector or as several that are unrolled.
func (c cpu) vectors(at cursor, s *stage, x def.Var, points float64) []def.Var {
	if points <= 1 {
		return nil
	}
	inner := at.split(x, "v", points, tailOf(s))
	if lanes := c.lanes(s, points); lanes < points {
		vector := at.split(inner, "v", lanes, tailOf(s))
		at.mark(ir.Vectorized, vector)
		at.mark(ir.Unrolled, inner)
		return []def.Var{vector, inner}
	}
	at.mark(ir.Vectorized, inner)
	return one(inner)
}

// writeAccumulation unrolls a stage over one step of its host, inside its reduction.
func (c cpu) writeAccumulation(at cursor, s *stage, along int, step []span) {
	x := s.loopVar(along)
	lanes := c.lanes(s, step[along].extent())
	unrolled := one(at.split(x, "v", lanes, def.GuardWithIf))
	at.mark(ir.Vectorized, unrolled...)
	for d, over := range step {
		count := over.extent()
		if d == along {
			count = math.Ceil(count / lanes)
		}
		if count > 1 {
			unrolled = append(unrolled, at.unrolled(s.loopVar(d), count))
		}
	}
	at.reorder(unrolled, at.reductionLoops(s, 1), s.pureVars())
}

// writeRows runs a stage over a box in vectors, and returns the loop over those.
func (c cpu) writeRows(at cursor, s *stage, along int, box []span) level {
	if along >= 0 && !s.IsPureIn(along) {
		along = -1
	}
	if r := s.streamed(along); r >= 0 && s.isPointwise() && s.mayReorder() {
		c.writeLaneReduction(at, s, r)
		return level{at, def.Outermost}
	}
	var inner, columns []def.Var
	if along >= 0 {
		if columns = one(s.loopVar(along)); s.isPointwise() {
			inner = c.vectors(at, s, columns[0], c.lanes(s, box[along].extent()))
		}
	}
	copies := 1.0
	for d, over := range box {
		if d != along && s.IsPureIn(d) && s.owner.fixed[d] && over.extent() > 1 && copies*s.owner.extent(d) <= channelCount && s.ops < 100 {
			copies *= over.extent()
			inner = append(inner, at.unrolled(s.loopVar(d), over.extent()))
		}
	}
	reduction, rest := at.reductionLoops(s, 1), s.pureVars(along)
	if len(reduction) > 0 && !s.hasShortReduction() && len(inner) > 0 && s.isPointwise() && along >= 0 {
		// A long reduction sweeps a stretch of the row, whose sums do not wait for each other.
		inner = append(inner, at.split(columns[0], "i", 64, def.GuardWithIf))
	}
	at.reorder(inner, reduction, columns, rest)
	if len(columns) == 0 {
		return level{at, def.Outermost}
	}
	return level{at, columns[0]}
}

// writeLaneReduction keeps a partial result in each lane of a few vectors along a reduction variable.
func (c cpu) writeLaneReduction(at cursor, s *stage, r int) {
	lanes := c.lanes(s, s.vars[r].extent())
	points := lanes
	for points < 4*lanes && points*8 <= s.vars[r].extent() && s.ops*points/lanes < 16 {
		points *= 2
	}
	at.laneReduction(s.loopVar(r), points, s.pureVars())
}

func (c cursor) laneReduction(r def.Var, points float64, pure []def.Var) {
	reduction := c.reductionVars(r)
	partial, lane := c.rfactor(c.split(r, "v", points, def.GuardWithIf))
	at := level{c, def.Outermost}
	if len(pure) > 0 {
		at.Var = c.split(pure[0], "e", 1, def.GuardWithIf)
	}
	partial.computeAt(at)
	partial.storeInnermost(lane[0])
	partial.update(0).reorder(lane, pure)
	partial.update(0).mark(ir.Vectorized, lane...)
	partial.reorder(lane, one(r), reduction, pure)
	partial.mark(ir.Vectorized, lane...)
}

// writeSolo schedules a stage that has no members in its loops.
func (c cpu) writeSolo(at cursor, s *stage) {
	n := s.owner
	work := s.points(n.region) * (s.ops + float64(s.loads) + cpuStoreCost)
	if !s.isPointwise() {
		work *= 8 // scalar
	}
	independent, tasks := s.points(n.region)/s.reductions(), float64(4*c.Cores)
	parallel := work > cpuForkCost && c.Cores > 1
	isScatter := !s.isPointwise() && !s.isScan()
	switch {
	case parallel && s.mayReorder() && (s.isPointwise() && independent <= 1<<14 && s.reductions() >= 1024 && (independent < tasks || s.streamed(n.along) < 0) ||
		isScatter && independent < tasks && s.reductions() > 4*tasks*n.size()):
		c.writeChunkedReduction(at, s, tasks)
		return
	case s.isScan():
		c.writeScan(at, s, parallel)
		return
	}
	c.writeRows(at, s, n.along, n.region)
	if loops := at.f().Stages[s.index].Loops; parallel {
		at.parallelize(s, loops, tasks)
	}
}

// parallelize shares the outermost pure loops between threads, in a few tasks for each.
func (c cursor) parallelize(s *stage, loops []def.Loop, tasks float64) {
	var outer []def.Var
	count := 1.0
	for _, loop := range slices.Backward(loops[:len(loops)-1]) {
		d := slices.Index(s.owner.f.Args, loop.Var)
		if d < 0 || count >= 4*tasks {
			break
		}
		outer, count = append(outer, loop.Var), count*s.owner.extent(d)
		if d == s.owner.along && s.isPointwise() && s.streamed(d) < 0 {
			count /= 16
		}
	}
	if len(outer) == 0 {
		return
	}
	slices.Reverse(outer)
	fused := c.fuse(outer...)
	if chunk := math.Floor(count / (4 * tasks)); chunk > 1 {
		c.split(fused, "c", chunk, def.GuardWithIf)
	}
	c.mark(ir.Parallel, fused)
}

// writeChunkedReduction gives each thread its own result for a part of the domain.
func (c cpu) writeChunkedReduction(at cursor, s *stage, tasks float64) {
	r := s.chunkVariable(tasks)
	chunk := s.loopVar(r)
	partial, update := at.chunked(s, r, math.Ceil(s.vars[r].extent()/tasks))
	if at.err != nil {
		return
	}
	partial.computeRoot()
	c.writeRows(partial, update, s.owner.along, update.owner.region)
	partial.mark(ir.Parallel, update.loopVar(s.rank()))
	partial.shareLoops(s)
	if along := s.owner.along; along >= 0 {
		x := s.loopVar(along)
		at.reorder(c.vectors(at, s, x, c.lanes(s, s.owner.extent(along))), one(x), one(chunk))
	}
}

// writeScan runs many scans side by side: in vectors if they lie side by side in memory, and
// otherwise unrolled, so that they at least do not wait for each other.
func (c cpu) writeScan(at cursor, s *stage, parallel bool) {
	n := s.owner
	var inner []def.Var
	free := slices.DeleteFunc(s.pureVars(), func(v def.Var) bool { return n.extent(slices.Index(n.f.Args, v)) <= channelCount })
	switch r := s.rank(); {
	case n.along >= 0 && s.IsPureIn(n.along):
		x := s.loopVar(n.along)
		inner = c.vectors(at, s, x, c.lanes(s, n.extent(n.along)))
		inner = append(inner, at.split(x, "i", 16, def.GuardWithIf))
	case len(s.Domain) > 0 && !s.Loops[s.LoopIndex(s.loopVar(r))].Racy && s.vars[r].extent() >= 8:
		at.mark(ir.Vectorized, at.split(s.loopVar(r), "v", c.lanes(s, s.vars[r].extent()), def.GuardWithIf))
	case len(free) > 0 && len(s.Domain) > 0:
		inner = one(at.unrolled(free[0], 4))
	}
	reduction := at.reductionVars()
	at.reorder(inner, reduction, s.pureVars())
	if pure := s.pureVars(); parallel && len(pure) > 0 {
		at.mark(ir.Parallel, at.fuse(pure...))
	} else if parallel && len(reduction) > 1 && !s.Loops[s.LoopIndex(reduction[len(reduction)-1])].Racy {
		at.mark(ir.Parallel, reduction[len(reduction)-1])
	}
}
