package cpu

import (
	"math"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/autosched/rewrite"
	"halgo/internal/ir"
)

// writeOpen shares the runs of a stage's open loops between tasks. If those race, each has its own result.
func (c *target) writeOpen(at directive.Cursor, s *model.Stage, isParallel bool) {
	switch loops, race := s.AroundOpenLoops(); {
	case s.IsPointwise() && s.Owner.Along >= 0 && (!race || s.PurePoints() >= c.tasks()*c.wordLanes()):
		along := s.Owner.Along
		vector := c.vectors(at, s, s.LoopVar(along), c.lanes(s, s.Owner.Extent(along)))
		if at.Reorder(vector, at.ReductionVars(), s.PureVars()); isParallel {
			c.parallelizeRows(at, s)
		}
	case !isParallel || len(loops) == 0:
	case !race || s.PurePoints() >= c.tasks():
		at.Mark(ir.Parallel, at.Fuse(s.PureVars()...))
	default:
		// Each task's result must cost less to clear and to merge than the task itself.
		tasks := min(c.tasks(), math.Floor(s.AllPoints()/s.Owner.Size()))
		r := len(s.Vars) - 1
		for r > s.Rank()+s.Open && s.Vars[r].Extent() < tasks {
			r--
		}
		if tasks < 2 {
			return
		}
		partial, update := rewrite.Chunk(at, s, r, math.Ceil(s.Vars[r].Extent()/tasks))
		if !at.Failed() {
			partial.ComputeRoot()
			partial.Mark(ir.Parallel, update.LoopVar(s.Rank()))
		}
	}
}
