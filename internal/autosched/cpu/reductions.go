package cpu

import (
	"math"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/autosched/rewrite"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// suitsLanes reports whether vectors should run along a stage's reduction, rather than a pure dimension.
func suitsLanes(s *model.Stage, along int) bool {
	return s.IsPointwise() && s.Streams(along) && s.MayReorder()
}

// writeLaneReduction keeps a partial result in each lane of a few vectors along a reduction variable.
func (c *target) writeLaneReduction(at directive.Cursor, s *model.Stage, r int) {
	const (
		mostVectors     = 4
		leastIterations = 4  // that are left of r
		enoughOps       = 16 // in an iteration, to hide the latency of its additions
	)
	extent := s.Vars[r].Extent()
	lanes, vectors := c.lanes(s, extent), 1.0
	for vectors < mostVectors && 2*vectors*lanes*leastIterations <= extent && s.Ops*vectors < enoughOps {
		vectors *= 2
	}
	rewrite.LaneReduction(at, s.LoopVar(r), vectors*lanes, s.PureVars())
}

// suitsChunks reports whether threads should divide the domain of a reduction, and not its points.
func (c *target) suitsChunks(s *model.Stage) bool {
	const (
		mostPoints  = 1 << 14 // of which each task gets a copy
		leastDomain = 1024
	)
	n, hasFewPoints := s.Owner, s.PurePoints() < c.tasks()
	return s.IsPointwise() && s.MayReorder() && s.PurePoints() <= mostPoints && s.DomainSize() >= leastDomain &&
		(hasFewPoints || !s.Streams(n.Along))
}

// writeChunkedReduction gives each task its own result for a part of the domain.
func (c *target) writeChunkedReduction(at directive.Cursor, s *model.Stage) {
	r := rewrite.ChunkVariable(s, c.tasks())
	chunk := s.LoopVar(r)
	partial, update := rewrite.Chunk(at, s, r, math.Ceil(s.Vars[r].Extent()/c.tasks()))
	if at.Failed() {
		return
	}
	partial.ComputeRoot()
	c.writeRows(partial, update, s.Owner.Along, update.Owner.Region)
	partial.Mark(ir.Parallel, update.LoopVar(s.Rank()))
	c.siblings.ShareLoops(partial, s)
	if along := s.Owner.Along; along >= 0 {
		x := s.LoopVar(along)
		at.Reorder(c.vectors(at, s, x, c.lanes(s, s.Owner.Extent(along))), []def.Var{x, chunk})
	}
}
