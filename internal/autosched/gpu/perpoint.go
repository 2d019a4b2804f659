package gpu

import (
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
)

// writePerPoint gives a thread to each point of the pure dimensions, and of the reduction variables
// whose iterations are independent.
func (g *target) writePerPoint(at directive.Cursor, s *model.Stage) {
	const serialUnroll = 8 // iterations of a thread's own reduction or scan
	n, threads := s.Owner, float64(smallBlock)
	var inner, parallel []def.Var
	if g.suitsWideStores(s) {
		inner = []def.Var{at.Unrolled(s.LoopVar(n.Along), min(wideAccess/n.Widest, floorPowerOfTwo(n.Extent(n.Along))))}
	}
	if width := columnStep(s); width > 1 && s.PurePoints() >= width*g.threadsAt(halfOccupancy) {
		inner, threads = []def.Var{at.Unrolled(s.LoopVar(n.Along), width)}, largeBlock
	}
	if domain := at.ReductionVars(); !slices.ContainsFunc(domain, s.IsRacy) {
		parallel = domain
	} else {
		inner = append(inner, s.ReductionLoops(at, serialUnroll)...)
	}
	if parallel = append(parallel, s.PureVars()...); len(parallel) == 0 {
		at.SingleThread()
		return
	}
	at.Reorder(inner, parallel)
	if s.PurePoints() < g.threadsAt(lowOccupancy) && len(inner) > 0 {
		threads = warpThreads // spread over the multiprocessors
	}
	launch(at, parallel, threads)
}

// suitsWideStores reports whether a stage is a large, light map, whose threads should each fill a wide access.
func (g *target) suitsWideStores(s *model.Stage) bool {
	const (
		leastWaves = 4 // of threads that fill the device
		mostOps    = 50
	)
	n := s.Owner
	isLightMap := s.IsPointwise() && len(s.Domain) == 0 && s.Ops < mostOps
	hasAlignedRows := n.Along >= 0 && n.Along == n.Contiguous && isAligned(n)
	return isLightMap && hasAlignedRows && n.Size() > leastWaves*g.threadsAt(fullOccupancy)
}

// columnStep is how many neighbouring points of a long reduction a thread takes, to read whole words.
func columnStep(s *model.Stage) float64 {
	const leastDomain = 16 // iterations
	width := 1.0
	if !s.IsPointwise() || s.DomainSize() < leastDomain {
		return width
	}
	for _, u := range s.Uses {
		if isDense(u, s.Owner.Along) && isAligned(u.To) {
			width = max(width, wordBytes/u.To.Widest)
		}
	}
	return width
}

// isDense reports whether a use reads a producer's neighbouring elements along a variable.
func isDense(u *model.Use, variable int) bool {
	return !u.IsRecursive() && u.Stride(variable) == u.To.Widest
}
