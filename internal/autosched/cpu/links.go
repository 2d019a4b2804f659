package cpu

import (
	"math"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// writeLinks gives each task consecutive edges or nodes of a forest, so that tasks seldom meet in one tree.
func (c *target) writeLinks(at directive.Cursor, s *model.Stage, isParallel bool) {
	var outer []def.Var
	iterations := 1.0
	for r := len(s.Vars) - 1; r >= s.Rank()+s.Open && iterations < c.tasks(); r-- {
		outer, iterations = append([]def.Var{s.LoopVar(r)}, outer...), iterations*s.Vars[r].Extent()
	}
	if !isParallel || len(outer) == 0 {
		return
	}
	task := at.Fuse(outer...)
	if length := math.Ceil(iterations / c.tasks()); length > 1 {
		at.Split(task, "c", length, def.GuardWithIf)
	}
	at.Mark(ir.Parallel, task)
}
