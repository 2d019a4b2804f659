package gpu

import (
	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
)

// writeLinks gives a thread to each edge or node of a forest, or to each run of the loops that end early.
func writeLinks(at directive.Cursor, s *model.Stage) {
	if loops := at.ReductionVars()[s.Open:]; len(loops) > 0 {
		launch(at, loops, largeBlock)
	} else {
		at.SingleThread()
	}
}
