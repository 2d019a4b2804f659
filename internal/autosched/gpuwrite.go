package autosched

import (
	"math"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

const blockThreads = 256

func (g gpu) write(w *writer, group *group, o *option) {
	if head := group.head; head.layout == nil && len(head.stages) == 2 && g.hasPrivateBins(head.stages[1]) {
		// A wrapper takes the finished bins, which spares main memory the first stage and a merge.
		update := w.at(head.stages[1])
		w.wrap(head)
		writeStorage(w, head)
		writePrivateBins(w.at(head.stages[0]), update, head.stages[1])
		return
	}
	writeStorage(w, group.head)
	for _, s := range group.head.stages {
		if s != group.main || o.solo {
			g.writeSolo(w.at(s), s)
		}
	}
	if o.solo {
		return
	}
	all, main, at := o.placements(), group.main, w.at(group.main)
	var accumulator cursor
	if main.reductions() > 1 && main.maySpread() && !main.hasShortReduction() {
		accumulator, _ = at.rfactor()
	}
	shares := slices.ContainsFunc(all[1:], (*placement).isHost)
	block, thread := g.writeTiles(at, main, o, shares, accumulator.writer == nil)
	if accumulator.writer != nil && w.err == nil {
		update := *main
		update.Stage = accumulator.f().Stages[1]
		initial := stage{owner: main.owner, Stage: accumulator.f().Stages[0], vars: main.vars[:main.rank()], constant: main.constant[:main.rank()]}
		accumulator.computeAt(thread)
		writeUnrolled(accumulator.update(0), &initial, all[0].step)
		writeUnrolled(accumulator, &update, all[0].step)
	}
	threads := map[*placement]level{all[0]: thread}
	for _, p := range all[1:] {
		first := w.at(p.node.stages[0])
		if !p.isHost() {
			if first.computeAt(threads[p.host]); p.isScattered() {
				first.storeInShared()
			}
		} else if first.computeAt(block); p.along >= 0 {
			first.storeInnermost(p.node.f.Args[p.along])
			if p.width > 1 {
				first.alignBounds(p.node.f.Args[p.along], p.width)
			}
		}
		for _, s := range p.node.stages {
			switch {
			case !p.isHost():
				writeUnrolled(w.at(s), s, p.step)
			case p.teamwork:
				g.writeRowMember(w.at(s), s, p, o)
			default:
				threads[p] = writeShared(w.at(s), s, p, o.threads)
			}
		}
	}
}

// stepLoops cuts a thread's step off a stage's loops, or off those within a tile, and lists
// the parts, which are unrolled.
func stepLoops(at cursor, s *stage, p *placement, within map[int]def.Var) []def.Var {
	var unrolled []def.Var
	for _, v := range s.pureVars() {
		d := slices.Index(s.owner.f.Args, v)
		if tiled, ok := within[d]; ok {
			v = tiled
		}
		if count := p.step[d].extent(); count > 1 && (d == p.along || d == p.across) {
			unrolled = append(unrolled, at.split(v, "u", count, tailOf(s)))
			at.mark(ir.Unrolled, unrolled[len(unrolled)-1])
		} else if count > 1 {
			unrolled = append(unrolled, at.unrolled(v, count))
		}
	}
	return unrolled
}

// writeTiles returns the innermost block and thread loops.
func (g gpu) writeTiles(at cursor, s *stage, o *option, shares, reduces bool) (block, thread level) {
	x, rest := s.loopVar(o.x), s.pureVars(o.x, o.y)
	// Shared memory needs whole tiles; otherwise idle threads cost less than repeated work.
	shares = shares && o.tx > 0
	within := map[int]def.Var{}
	for _, d := range []int{o.x, o.y} {
		if shares && d >= 0 {
			within[d] = at.split(s.loopVar(d), "t", o.head.tile[d].extent(), tailOf(s))
		}
	}
	threadsAlong := func(d int, count float64) def.Var {
		if shares {
			return within[d]
		}
		return at.split(s.loopVar(d), "t", count, def.GuardWithIf)
	}
	inner := stepLoops(at, s, o.head, within)
	if reduces {
		inner = append(inner, at.reductionLoops(s, 4)...)
	}
	var threads, blocks []def.Var
	switch {
	case o.tx == 1:
		pure := s.pureVars()
		at.reorder(inner, pure)
		steps := at.fuse(pure...)
		threads = one(at.split(steps, "t", 128, def.GuardWithIf))
		at.mark(ir.GPUThread, threads...)
		at.mark(ir.GPUBlock, steps)
		return level{at, steps}, level{at, threads[0]}
	case o.tx == 0:
		threads = one(at.split(x, "t", o.threads/o.ty, def.GuardWithIf))
		if turns := math.Floor(o.head.tile[o.x].extent() / (o.px * o.threads / o.ty)); turns >= 4 && 4*o.head.code <= 600 {
			inner = append(inner, at.unrolled(x, 4))
		}
		inner = append(inner, x)
	default:
		threads, blocks = one(threadsAlong(o.x, o.tx)), one(x)
	}
	if o.y >= 0 {
		threads, blocks = append(threads, threadsAlong(o.y, o.ty)), append(blocks, s.loopVar(o.y))
	}
	at.reorder(inner, threads, blocks, rest)
	if shares {
		threads = one(at.fuse(threads...))
	}
	if len(rest) > 0 {
		blocks = append(blocks, at.fuse(rest...))
	}
	if len(blocks) == 0 {
		blocks = one(at.split(def.Outermost, "b", 1, def.RoundUp))
	}
	blocks[0] = at.renamed(blocks[0], "b")
	at.mark(ir.GPUThread, threads...)
	at.mark(ir.GPUBlock, blocks...)
	return level{at, blocks[0]}, level{at, threads[0]}
}

// writeUnrolled runs a stage over one step, unrolled inside its reduction.
func writeUnrolled(at cursor, s *stage, step []span) {
	var unrolled []def.Var
	for _, v := range s.pureVars() {
		if count := step[slices.Index(s.owner.f.Args, v)].extent(); count > 1 {
			unrolled = append(unrolled, at.unrolled(v, count))
		}
	}
	at.reorder(unrolled, at.reductionLoops(s, 4), s.pureVars())
}

// writeShared deals a stage's steps to the threads of a block, in as many turns as it takes.
func writeShared(at cursor, s *stage, p *placement, threads float64) level {
	inner := append(stepLoops(at, s, p, nil), at.reductionLoops(s, 4)...)
	pure := s.pureVars(p.along)
	if p.along >= 0 {
		pure = slices.Insert(pure, 0, s.loopVar(p.along))
	}
	if len(pure) == 0 {
		return level{at, def.Outermost}
	}
	at.reorder(inner, pure)
	thread := at.split(at.fuse(pure...), "t", threads, def.GuardWithIf)
	at.mark(ir.GPUThread, thread)
	return level{at, thread}
}

func (g gpu) writeRowMember(at cursor, s *stage, p *placement, o *option) {
	var rows []def.Var
	if p.across >= 0 {
		rows = one(at.split(s.loopVar(p.across), "t", o.ty, def.GuardWithIf))
	}
	if r := s.streamed(-1); r >= 0 && s.maySpread() {
		spread(at, s, r, o.px, o.threads/o.ty, rows, s.pureVars()) // as the head does, so that threads reread their own parts
	} else {
		at.reorder(at.reductionVars(), rows, s.pureVars())
	}
	at.mark(ir.GPUThread, rows...)
}

// wideStep is how many iterations of a reduction variable make one wide access.
func (s *stage) wideStep(r int, team float64) float64 {
	width := 1.0
	for _, u := range s.uses {
		if u.to != s.owner && u.stride(r) == u.to.widest && u.to.isAligned() {
			width = max(width, wideAccess/u.to.widest)
		}
	}
	for width > 1 && (width*team > s.vars[r].extent() || width*s.ops > 400) {
		width /= 2
	}
	return width
}

// spread deals reduction variable r to a team of threads, some iterations at a time.
func spread(at cursor, s *stage, r int, width, team float64, outer ...[]def.Var) {
	at.atomic()
	v := s.loopVar(r)
	var unrolled []def.Var
	if width > 1 {
		unrolled = one(at.unrolled(v, width))
	}
	thread := at.split(v, "t", team, def.GuardWithIf)
	if turns := min(math.Floor(s.vars[r].extent()/(width*team)), 32/width); turns > 1 && turns*width*s.ops <= 400 {
		unrolled = append(unrolled, at.unrolled(v, min(turns, 4))) // so that several loads are in flight
	}
	at.reorder(unrolled, one(v), at.reductionVars(slices.Concat(unrolled, []def.Var{v, thread})...), one(thread), slices.Concat(outer...))
	at.mark(ir.GPUThread, thread)
}

func teamFor(count float64) float64 {
	return min(max(math.Exp2(math.Floor(math.Log2(count/16))), warpThreads), blockThreads)
}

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
	r, length := s.chunksFor(g.busy()/blockThreads*2, 32*n.size())
	chunk := s.loopVar(r)
	partial, update := at.chunked(s, r, length)
	if at.err != nil {
		return
	}
	bins := n.f.Args
	at.atomic()
	at.reorder(bins, one(chunk))
	at.mark(ir.GPUThread, at.split(at.fuse(bins...), "t", blockThreads, def.GuardWithIf))
	at.mark(ir.GPUBlock, chunk)
	partial.computeAt(level{at, chunk})
	initial := partial.update(0)
	initial.mark(ir.GPUThread, initial.split(initial.fuse(bins...), "t", blockThreads, def.GuardWithIf))
	along := update.longestReduction()
	spread(partial, update, along, update.wideStep(along, blockThreads), blockThreads, update.pureVars())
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
