package gpu

import (
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
)

// An overwrite, or a search in each bin: passes find the iteration that decides each place, and only that one writes.

// findWinners is the Rewrite that lets threads share an overwrite, or a search in each bin.
func (g *target) findWinners(r *model.Rewriting, n *model.Node) (changed bool) {
	if n.Group == nil || n.Group.Head != n {
		return false
	}
	for _, s := range n.Stages {
		if g.needsSharing(s) && !g.suitsPrivateBins(s) && !mayCooperate(s) && s.Winner() != nil {
			s.Cursor(r.Writer).FindWinners()
			changed = true
		}
	}
	return changed
}

// writeWinners gives a thread to each iteration of a stage in which only one writes each place.
func writeWinners(at directive.Cursor, s *model.Stage) {
	isInterleaved := func(v def.Var) bool { return s.IsInterleaved(s.DimOf(v)) }
	loops := append(at.ReductionVars(), s.PureVars()...)
	if i := slices.IndexFunc(s.PureVars(), isInterleaved); i >= 0 {
		lanes := s.PureVars()[i]
		loops = slices.Concat([]def.Var{lanes}, at.ReductionVars(), s.PureVars(s.DimOf(lanes)))
	}
	at.Reorder(loops)
	launch(at, loops, largeBlock)
}
