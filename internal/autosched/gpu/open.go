package gpu

import (
	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
)

// writeOpenScatter gives a thread to each run of a scatter's open loops.
func writeOpenScatter(at directive.Cursor, s *model.Stage) {
	loops, race := s.AroundOpenLoops()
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
