package autosched

import (
	"math"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Writes the directives for a GPU group's tiles and members.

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
	if o.solo && g.writeInBlocks(w, group.head) {
		return
	}
	if group.writeUntiled(w, o, g.writeSolo); o.solo {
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
	rereading := o.rereadingDims()
	x, rest := s.loopVar(o.x), s.pureVars(append(rereading, o.x, o.y)...)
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
	first := ir.Map(rereading, s.loopVar)
	at.reorder(inner, threads, first, blocks, rest)
	if shares {
		threads = one(at.fuse(threads...))
	}
	if len(first) > 0 {
		blocks = slices.Insert(blocks, 0, at.fuse(first...))
	}
	if len(blocks) == 3 && len(rest) > 0 {
		blocks, rest = blocks[:2], slices.Insert(rest, 0, blocks[2])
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

// rereadingDims lists the dimensions of the head, across its tiles, along which blocks read the same
// part of a large producer. Those blocks should run together, while that part is in the cache.
func (o *option) rereadingDims() (dims []int) {
	head := o.head.node
	for d := range head.region {
		if d == o.x || d == o.y || head.extent(d) <= o.head.tile[d].extent() {
			continue
		}
		moved, reread := 0.0, 0.0
		for p, u := range o.outsideUses {
			if bytes := u.to.size() * u.to.bytes; u.movesWith(p, d) {
				moved = max(moved, bytes)
			} else {
				reread = max(reread, bytes)
			}
		}
		if reread > secondGPUCache && reread*head.extent(d) > moved {
			dims = append(dims, d)
		}
	}
	return dims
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
	var single []int // left out of the threads' numbering, which would divide to find them
	for d, over := range p.tile {
		if d != p.along && p.along >= 0 && p.fixed[d] && over.extent() <= p.step[d].extent() {
			single = append(single, d)
		}
	}
	pure := s.pureVars(append(single, p.along)...)
	if p.along >= 0 {
		pure = slices.Insert(pure, 0, s.loopVar(p.along))
	}
	if len(pure) == 0 {
		return level{at, def.Outermost}
	}
	at.reorder(inner, pure, slices.DeleteFunc(s.pureVars(), func(v def.Var) bool { return slices.Contains(pure, v) }))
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
		if u.to != s.owner && u.stride(r) == u.to.widest && (u.to.isAligned() || u.to.widest == 1) {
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
	loops, thread := spreadLoops(at, s, r, width, team)
	at.reorder(loops, one(thread), slices.Concat(outer...))
	at.mark(ir.GPUThread, thread)
}

// spreadLoops makes the splits for spread, and lists one thread's loops, innermost first.
func spreadLoops(at cursor, s *stage, r int, width, team float64) (loops []def.Var, thread def.Var) {
	v := s.loopVar(r)
	var unrolled []def.Var
	if width > 1 {
		unrolled = one(at.unrolled(v, width))
	}
	thread = at.split(v, "t", team, def.GuardWithIf)
	if turns := min(math.Floor(s.vars[r].extent()/(width*team)), 32/width); turns > 1 && turns*width*s.ops <= 400 {
		unrolled = append(unrolled, at.unrolled(v, min(turns, 4))) // so that several loads are in flight
	}
	loops = append(unrolled, v)
	return slices.Concat(loops, at.reductionVars(append(loops, thread)...)), thread
}

func teamFor(count float64) float64 {
	return min(max(math.Exp2(math.Floor(math.Log2(count/16))), warpThreads), blockThreads)
}
