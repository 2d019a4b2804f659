package cpu

import (
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// MarkLoops schedules a stage without changing the order of its loops, or what those that are named run over. The
// outermost may take threads, and the first dimension vectors.
func MarkLoops(machine model.Machine, at directive.Cursor, s *model.Stage, named []def.Var, mayFork bool) {
	c, rank := &target{Machine: machine}, s.Rank()
	if rank == 0 {
		return
	}
	x, outermost := s.LoopVar(0), s.LoopVar(rank-1)
	holdsGuests := slices.ContainsFunc(named, func(v def.Var) bool { return v == x || v.Reduction })
	lanes := c.lanes(s, s.Owner.Extent(0))
	if s.IsPointwise() && !holdsGuests && lanes > 1 && !s.Streams(0) {
		vector := at.Split(x, "v", lanes, def.GuardWithIf)
		at.Reorder([]def.Var{vector}, at.ReductionVars())
		at.Mark(ir.Vectorized, vector)
	}
	if mayFork && rank > 1 && s.IsPureIn(rank-1) && c.isWorthForking(s) {
		at.Mark(ir.Parallel, outermost)
	}
}
