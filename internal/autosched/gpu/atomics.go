package gpu

import (
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// A scatter that all threads make in place. Each block takes a tile of the domain, whose updates it combines in a
// table. No size of the bins need be known, and no skew in the data puts many updates on one address.

// Limits on one thread.
const (
	mostUnrolledUpdates = 32
	mostRuns            = 8
	mostSteps           = 64
)

// atomicTile is how a scatter's variables are dealt, by their indices in the stage.
type atomicTile struct {
	unrolled []int   // taps and a few channels
	copies   float64 // their points
	width    float64 // neighbours that a thread takes along the first of line
	line     []int   // fused, and dealt to the threads of a block
	length   float64 // of that, in threads
	rest     []int   // dealt to blocks
}

func newAtomicTile(s *model.Stage) atomicTile {
	const leastLength = 4 * largeBlock // so that few threads are idle at its end
	n, t := s.Owner, atomicTile{width: 1, length: 1}
	t.unrolled, t.copies = s.Taps()
	var lanes, batch []int
	for _, d := range ir.Map(s.PureVars(), s.DimOf) {
		isFew := n.Fixed[d] && n.Extent(d) <= model.ChannelCount && t.copies*n.Extent(d) <= mostUnrolledUpdates
		switch {
		case n.Extent(d) == 1:
			batch = append(batch, d)
		case isFew && (s.IsChannel(d) || s.IsInterleaved(d)):
			t.unrolled, t.copies = append(t.unrolled, d), t.copies*n.Extent(d)
		case lanes == nil && (s.IsInterleaved(d) || s.IsChannel(d) && d == n.Contiguous):
			lanes = []int{d} // which never collide
		default:
			batch = append(batch, d)
		}
	}
	sweeps := s.Sweeps()
	if r := s.StreamedVar(-1); slices.Contains(sweeps, r) {
		sweeps = append([]int{r}, slices.DeleteFunc(sweeps, func(other int) bool { return other == r })...)
		if lanes == nil {
			t.width = scatterWidth(s, r, t.copies)
		}
	}
	t.rest, t.length = slices.Concat(lanes, sweeps, batch), 1/t.width
	for len(t.rest) > 0 && t.length < leastLength {
		t.line, t.length, t.rest = append(t.line, t.rest[0]), t.length*s.Vars[t.rest[0]].Extent(), t.rest[1:]
	}
	return t
}

// scatterWidth is how many iterations of r make one wide access, as far as a thread can unroll them.
func scatterWidth(s *model.Stage, r int, copies float64) float64 {
	const mostWidth = 8
	width := 1.0
	for _, u := range s.Uses {
		if stride := u.Stride(r); !u.IsRecursive() && stride > 0 && stride <= copies*u.To.Widest && isAligned(u.To) {
			width = max(width, min(wideAccess/u.To.Widest, mostWidth))
		}
	}
	for width > 1 && (width*copies > mostUnrolledUpdates/2 || width*s.Ops > mostTeamCode) {
		width /= 2
	}
	return width
}

// writeAtomics schedules a scatter that mayCooperate.
func (g *target) writeAtomics(at directive.Cursor, s *model.Stage) {
	const slotUpdates = 8 // that a block should have for each slot of its table
	t, slots := newAtomicTile(s), tableSlots(s)
	stepUpdates := largeBlock * t.copies * t.width
	stepped, along := t.length/largeBlock, -1 // a thread's steps go down a column if there is one, for longer runs
	if len(t.rest) > 0 && t.rest[0] >= s.Rank() && s.Vars[t.rest[0]].Extent() > stepped {
		stepped, along = s.Vars[t.rest[0]].Extent(), t.rest[0]
	}
	fillsDevice := s.AllPoints() / (t.copies * t.width) / (chunkWaves * g.threadsAt(fullOccupancy))
	steps := min(max(slotUpdates*slots/stepUpdates, leastThreadIterations/t.width), fillsDevice, stepped, mostSteps)
	steps = floorPowerOfTwo(max(steps, 1))
	if slots > 0 {
		slots = min(slots, ceilPowerOfTwo(steps*stepUpdates))
	}
	runs := t.copies
	if runs > mostRuns {
		runs = 0
	}

	if at.Atomic(); s.FoldsEachElement() && slots+runs > 0 {
		at.Combine(slots, runs)
	}
	inner := ir.Map(t.unrolled, func(v int) def.Var { return at.Unrolled(s.LoopVar(v), s.Vars[v].Extent()) })
	if t.width > 1 {
		inner = append(inner, at.Unrolled(s.LoopVar(t.line[0]), t.width))
	}
	spent, line, rest := ir.Map(t.unrolled, s.LoopVar), ir.Map(t.line, s.LoopVar), ir.Map(t.rest, s.LoopVar)
	at.Reorder(inner, spent, line, rest)
	block := at.Fuse(line...)
	thread := at.Split(block, "t", largeBlock, def.GuardWithIf)
	if steps > 1 {
		v := block
		if along >= 0 {
			v = s.LoopVar(along)
		}
		at.Reorder([]def.Var{at.Split(v, "s", steps, def.GuardWithIf), thread, block})
	}
	at.Mark(ir.GPUThread, thread)
	at.Mark(ir.GPUBlock, at.Fuse(append([]def.Var{block}, rest...)...))
}

// tableSlots is room for all the bins that a block may reach, if they are often updated and not too many. Otherwise a
// small table still catches the bins that skewed data favour.
func tableSlots(s *model.Stage) float64 {
	const (
		leastSlots      = 256
		placeBytes      = 8 // at most
		sizeSlack       = 2 // the bins may be so many times their estimate
		leastBinUpdates = 8
	)
	n, reached := s.Owner, s.Bins()
	for d := range s.Rank() {
		if s.IsChannel(d) || s.IsInterleaved(d) {
			reached *= min(n.Extent(d), largeBlock)
		}
	}
	most := floorPowerOfTwo(mostShared / (n.Bytes + placeBytes*float64(len(s.Values))))
	switch {
	case s.DomainSize() <= model.ShortScatter || most < leastSlots:
		return 0
	case s.DomainSize() < leastBinUpdates*s.Bins():
		return leastSlots
	}
	return clamp(ceilPowerOfTwo(sizeSlack*reached), leastSlots, most)
}
