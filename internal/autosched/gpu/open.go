package gpu

import (
	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
)

// writeOpen gives a thread to each run of a stage's open loops, or to each point if those are enough.
func (g *target) writeOpen(at directive.Cursor, s *model.Stage) {
	loops, race := s.AroundOpenLoops()
	if s.PurePoints() >= g.threadsAt(lowOccupancy) {
		loops, race = s.PureVars(), false
	}
	if len(loops) == 0 {
		at.SingleThread()
		return
	}
	if race {
		at.Atomic()
	}
	at.Reorder(loops)
	launch(at, loops, smallBlock)
}
