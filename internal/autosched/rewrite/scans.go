package rewrite

import (
	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
)

// FirstRecurrence finds a Func's first scan that can be cut into blocks, or gives nil.
func FirstRecurrence(n *model.Node) (*model.Stage, *def.Recurrence) {
	for _, s := range n.Stages {
		if recurrence := s.Recurrence(); recurrence != nil {
			return s, recurrence
		}
	}
	return nil, nil
}

// Isolate takes a step towards a Func whose only update is s, and reports whether there was one to take.
func Isolate(w *directive.Writer, s *model.Stage) bool {
	at := s.Cursor(w)
	switch {
	case s.Index > 1:
		at.Detach(s.Index)
	case len(s.Func.Stages) > 2:
		at.Detach(2)
	default:
		return false
	}
	return true
}
