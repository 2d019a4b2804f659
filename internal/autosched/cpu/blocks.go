package cpu

import (
	"cmp"
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// writer gives the directives for a contraction, with the blocking that has some rank.
func (k *contraction) writer(rank int) func(*directive.Writer, *model.Graph) {
	return func(w *directive.Writer, g *model.Graph) {
		k.describe(g)
		ranked := k.blockings()
		k.write(w, ranked[min(rank, len(ranked)-1)])
	}
}

func (k *contraction) write(w *directive.Writer, b blocking) {
	tile, step := k.writeHead(w, b)
	levels := map[*accumulator]directive.Level{nil: step}
	for _, a := range k.sums {
		levels[a] = b.writeSum(a.update.Cursor(w), a, levels[a.host])
		for _, r := range a.reads {
			k.writeStaging(w, b, a, r, tile)
		}
	}
}

// writeHead orders the loops, innermost first: a step, the steps of a tile and the tiles.
func (k *contraction) writeHead(w *directive.Writer, b blocking) (tile, step directive.Level) {
	const mostUnrolledOps = 16 // for a result; a longer statement is not worth copies
	s := k.head.Stages[0]
	at := s.Cursor(w)
	if k.level == nil {
		k.head.WriteStorage(w)
	} else {
		at.ComputeAt(*k.level)
		at.StoreInnermost(s.LoopVar(k.head.Contiguous))
	}
	var vector, copies, steps, tiles []def.Var
	for _, d := range k.loopOrder() {
		v := s.LoopVar(d)
		if b.size[d] > 1 {
			inner := at.Split(v, "s", b.size[d], s.Tail())
			switch {
			case d != b.along:
				copies = append(copies, inner)
			case b.copies(d) == 1:
				vector = []def.Var{inner}
			default:
				vector, copies = []def.Var{at.Split(inner, "v", b.lanes, s.Tail())}, append(copies, inner)
			}
		}
		switch count := b.tile[d] / b.size[d]; {
		case b.tile[d] >= k.extents[d] && k.fixed[d]:
			steps = append(steps, v)
		case b.tile[d] >= k.extents[d]: // which may be up to twice its estimate
			steps, tiles = append(steps, at.Split(v, "i", 2*count, def.GuardWithIf)), append(tiles, v)
		case count > 1:
			steps, tiles = append(steps, at.Split(v, "i", count, def.GuardWithIf)), append(tiles, v)
		default:
			tiles = append(tiles, v)
		}
	}
	at.Mark(ir.Vectorized, vector...)
	inner := slices.Concat(vector, copies)
	if d := k.head.Contiguous; d == b.across && k.fixed[d] && b.size[d] == k.extents[d] { // channels are interleaved
		inner = slices.Concat(copies[:1], vector, copies[1:])
		at.Mark(ir.Unrolled, copies...)
	} else if s.Ops <= mostUnrolledOps && (d == b.along || b.along == swept) {
		at.Mark(ir.Unrolled, copies...)
	}
	at.Reorder(inner, steps, tiles)
	outermost := def.Outermost
	if len(tiles) > 0 {
		outermost = at.Fuse(tiles...)
		if k.level == nil && k.c.Cores > 1 && k.c.operations(b.cycles) > forkCost {
			at.Mark(ir.Parallel, outermost)
		}
		at.NeverPartition(outermost) // the boundaries of its operands are no reason for a second kernel
	}
	return at.Level(outermost), at.Level(append(steps, outermost)[0])
}

// writeSum computes an accumulator for each step of a loop, and returns the loop in which its own guest belongs.
func (b blocking) writeSum(at directive.Cursor, a *accumulator, level directive.Level) directive.Level {
	s := b.sweeps[a]
	if a.isHost {
		s.order = counting(len(a.axes))[a.update.Rank():]
	}
	loops := map[int]def.Var{}
	for _, r := range s.order {
		loops[r] = a.update.LoopVar(r)
	}
	b.placeSum(at, a, level)
	var outer []def.Var
	if s.order, outer = b.cutLongSum(at, a, s, loops); outer != nil {
		partial, _ := at.RFactor(outer...)
		at.Reorder(withTheRest(at, slices.Concat(b.writeStep(at, a), outer)))
		b.placeSum(partial, a, at.Level(outer[0]))
		at = partial
	}
	inner, rolled := b.writeStep(at, a), ir.Map(s.order, func(r int) def.Var { return loops[r] })
	for _, r := range s.order {
		switch axis := a.axes[r]; {
		case axis != swept && b.size[axis] > 1:
			inner = append(inner, at.Unrolled(loops[r], b.size[axis]))
			at.AlwaysPartition(loops[r])
		case r == b.dot && !a.isHost:
			at.Atomic()
			inner = slices.Insert(inner, 0, at.Split(loops[r], "v", b.dotWidth(a), def.GuardWithIf))
			at.Mark(ir.Vectorized, inner[0])
			at.AlwaysPartition(loops[r])
		case r == s.tap && s.skip > 1:
			rolled = slices.Insert(rolled, 0, at.Split(loops[r], "i", s.skip, def.GuardWithIf))
			inner = append(inner, at.Unrolled(loops[r], s.unrolled[r]))
			at.AlwaysPartition(rolled[0])
		case s.unrolled[r] > 1:
			inner = append(inner, at.Unrolled(loops[r], s.unrolled[r]))
			if !a.update.Constant[r] || math.Mod(a.extent(r), s.unrolled[r]) != 0 {
				at.AlwaysPartition(loops[r])
			}
		}
	}
	at.Reorder(withTheRest(at, slices.Concat(inner, rolled)))
	return at.Level(rolled[0])
}

// dotWidth is the iterations of a vector along a reduction. A short one is taken whole, by vectors of several sizes.
func (b blocking) dotWidth(a *accumulator) float64 {
	if extent := a.extent(b.dot); a.update.Constant[b.dot] && extent < 2*b.lanes {
		return extent
	}
	return b.lanes
}

// placeSum computes a Func, which is an accumulator or a part of one, in a loop.
func (b blocking) placeSum(at directive.Cursor, a *accumulator, level directive.Level) {
	if at.ComputeAt(level); b.along != swept {
		at.StoreInnermost(a.update.LoopVar(a.variableOn(b.along)))
	}
	first := at.PureStage()
	first.Reorder(withTheRest(first, b.writeStep(first, a)))
}

// writeStep unrolls a stage over the pure variables of a step. The fewer copies go innermost, since what they read
// stays in registers.
func (b blocking) writeStep(at directive.Cursor, a *accumulator) (loops []def.Var) {
	dims := slices.DeleteFunc(counting(a.update.Rank()), func(d int) bool { return b.size[a.axes[d]] == 1 })
	slices.SortStableFunc(dims, func(x, y int) int { return cmp.Compare(b.copies(a.axes[x]), b.copies(a.axes[y])) })
	for _, d := range dims {
		v, axis := a.update.LoopVar(d), a.axes[d]
		if axis == b.along {
			loops = slices.Insert(loops, 0, at.Split(v, "v", b.lanes, def.GuardWithIf))
			at.Mark(ir.Vectorized, loops[0])
		}
		if b.copies(axis) > 1 {
			loops = append(loops, at.Unrolled(v, b.copies(axis)))
		}
	}
	return loops
}

// cutLongSum leaves the inner loops of a long sum of floats to a partial result, which keeps its errors small. It
// gives the variables that stay inside, whose loops it updates, and the loops outside.
func (b blocking) cutLongSum(
	at directive.Cursor, a *accumulator, s sweep, loops map[int]def.Var,
) (inner []int, outer []def.Var) {
	room := float64(2 * longestSum)
	if b.dot >= 0 && !a.isHost {
		room *= b.lanes
	}
	if !a.update.AddsFloats() || !a.update.MayReorder() || a.update.DomainSize() <= 2*room {
		return s.order, nil
	}
	for _, r := range s.order {
		unit := max(s.unrolled[r], 1)
		if axis := a.axes[r]; axis != swept {
			unit = b.size[axis]
		} else if r == b.dot {
			unit = b.lanes
		} else if r == s.tap {
			unit *= s.skip
		}
		switch length := max(math.Round(room/unit), 1) * unit; {
		case outer != nil, room < 2 && unit == 1:
			outer = append(outer, loops[r])
		case a.extent(r) < 2*length:
			inner = append(inner, r)
		default:
			inner, outer = append(inner, r), append(outer, loops[r])
			loops[r] = at.Split(loops[r], "s", length, def.GuardWithIf)
		}
		room /= a.extent(r)
	}
	return inner, outer
}

// writeStaging stores an operand as the blocking says, and takes its producer into the tile.
func (k *contraction) writeStaging(w *directive.Writer, b blocking, a *accumulator, r *read, tile directive.Level) {
	way, n := b.stagings[r], r.To
	box := r.Reach(a.over(b.tile))
	for d := range box {
		box[d] = model.SpanOfCount(min(box[d].Extent(), n.Extent(d)))
	}
	if way.takesProducer {
		r.producer.level, r.producer.box = &tile, r.source.Reach(box)
	}
	if way.place == unstaged {
		return
	}
	s := n.Stages[0]
	at, order := s.Cursor(w), b.storageOrder(a, r, way)
	at.StoreInOrder(ir.Map(order, s.LoopVar)...)
	if n.Contiguous, n.Along = way.innermost, way.innermost; way.place == atRoot {
		at.ComputeRoot()
		k.c.writeUntiled(at, s)
		return
	}
	at.ComputeAt(tile)
	if pitch := k.paddedPitch(b, a, r); pitch > 0 {
		at.AlignStorage(s.LoopVar(way.innermost), pitch)
	}
	if way.innermost != r.contiguous() {
		k.c.writeNest(at, k.c.nestOver(s, way.innermost, box))
		return
	}
	row := s.LoopVar(way.innermost)
	at.Reorder(k.c.vectors(at, s, row, k.c.lanes(s, box[way.innermost].Extent())), ir.Map(order, s.LoopVar))
	if r.isClamped {
		at.AlwaysPartition(row)
	}
}

// paddedPitch is the elements between the rows of an operand in a tile, if they would otherwise fall in too few sets of
// L1 for a filter's window; or 0.
func (k *contraction) paddedPitch(b blocking, a *accumulator, r *read) float64 {
	const roundBytes = 4 * lineBytes
	bound := slices.Clone(b.tile)
	for d := range k.head.Region {
		if bound[d] >= k.extents[d] && !k.fixed[d] {
			bound[d] *= 2
		}
	}
	row := r.Reach(a.over(bound))[b.stagings[r].innermost].Extent()
	if b.sweeps[a].tap < 0 || math.Mod(row*r.To.Widest, roundBytes) != 0 || len(r.Dims) == 1 {
		return 0
	}
	return row + lineBytes/r.To.Widest
}

// storageOrder lays out a staged operand in the order that the kernel's loops go through it.
func (b blocking) storageOrder(a *accumulator, r *read, way staging) []int {
	loops := b.sweeps[a].order
	position := func(d int) int {
		if d == way.innermost {
			return -1
		} else if i := slices.IndexFunc(loops, func(v int) bool { return r.slope(d, v) != 0 }); i >= 0 {
			return i
		}
		return len(loops)
	}
	order := counting(len(r.Dims))
	slices.SortStableFunc(order, func(x, y int) int { return cmp.Compare(r.pitches[x], r.pitches[y]) })
	isSliding := func(d int) bool {
		return position(d) < len(loops) && slices.ContainsFunc(counting(a.update.Rank()), func(v int) bool {
			return r.slope(d, v) != 0
		})
	}
	if slices.ContainsFunc(order, isSliding) && way.innermost == r.contiguous() { // an image keeps its own order
		loops = nil
	}
	slices.SortStableFunc(order, func(x, y int) int { return position(x) - position(y) })
	return order
}
