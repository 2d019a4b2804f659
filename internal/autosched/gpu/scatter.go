package gpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/autosched/rewrite"
	"halgo/internal/ir"
)

// A scatter's bins belong to a thread, if there are many small histograms; to a block, if there is one small one;
// or else to all threads. See privatebins.go, blockbins.go and atomics.go.

const (
	// chunkWaves is how many times over the chunks of a domain should fill the device.
	chunkWaves = 2
	// leastThreadIterations is what each thread should have of a domain, to pay for combining its result.
	leastThreadIterations = 16
)

// needsSharing reports whether a stage's iterations collide, and a thread for each pure point would not do.
func (g *target) needsSharing(s *model.Stage) bool {
	if !s.Collides() || s.IsShortScatter() {
		return false
	}
	isCoalesced := slices.ContainsFunc(ir.Map(s.PureVars(), s.DimOf), s.IsInterleaved)
	if s.DomainSize() <= model.ShortScatter {
		return s.PurePoints() < g.threadsAt(lowOccupancy)
	}
	return !isCoalesced || s.PurePoints() < g.threadsAt(halfOccupancy)
}

// hasLongScatter reports whether a Func needs a kernel of its own, since a member's scatter stays with one thread.
func (g *target) hasLongScatter(n *model.Node) bool {
	const longDomain = 4 * model.ShortScatter
	return slices.ContainsFunc(n.Stages, func(s *model.Stage) bool {
		return g.needsSharing(s) && s.DomainSize() > longDomain
	})
}

// writeScatter shares the domain of a stage that MergesInOrder between threads.
func (g *target) writeScatter(at directive.Cursor, s *model.Stage) {
	switch {
	case !mayCooperate(s):
		g.writeThreadCopies(at, s)
	case suitsBlockBins(s):
		g.writeBlockBins(at, s)
	default:
		g.writeAtomics(at, s)
	}
}

// writeThreadCopies is for tuples that no atomic can update. Each thread takes a chunk of the domain, with a copy of
// the bins in main memory. There are as many as keep the copies smaller than the domain, and their merge short.
func (g *target) writeThreadCopies(at directive.Cursor, s *model.Stage) {
	r := len(s.Vars) - 1
	for r > s.Rank() && s.Constant[r] && s.Vars[r].Extent() == 1 {
		r--
	}
	copies := min(s.DomainSize()/s.Bins(), math.Sqrt(s.DomainSize()), s.Vars[r].Extent())
	if copies < 2 {
		g.writePerPoint(at, s)
		return
	}
	partial, update := rewrite.Chunk(at, s, r, math.Ceil(s.Vars[r].Extent()/copies))
	if at.Failed() {
		return
	}
	partial.ComputeRoot()
	launch(partial.PureStage(), partial.Func().Args, smallBlock)
	g.writePerPoint(partial, update)
	g.writePerPoint(at, rewrite.Merge(s, update))
}
