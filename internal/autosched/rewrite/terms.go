package rewrite

import (
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/ir"
)

// ShareTerms joins reductions that are read together and have much arithmetic in common, as the weighted sum and the
// total weight of a bilateral filter do.
func ShareTerms(cost func(*ir.Expr) float64) model.Rewrite {
	const leastWork = 8 // in each iteration
	return func(r *model.Rewriting, n *model.Node) bool {
		isPlain := func(n *model.Node) bool { return len(n.Stages) == 2 && !n.Folded && r.IsOpen(n) }
		if len(n.Uses) == 0 || !isPlain(n) {
			return false
		}
		s := n.Stages[1]
		var others []directive.Cursor
		for _, u := range n.Uses[0].From.Uses {
			other := u.To
			// Funcs behind equally many updates cannot depend on each other.
			if other == n || !isPlain(other) || other.Depth != n.Depth || !s.CanSweepWith(other.Stages[1].Stage) ||
				!areReadTogether(n, other) {
				continue
			}
			work := 0.0
			for _, e := range s.CommonTerms(other.Stages[1].Stage) {
				work += cost(e)
			}
			if at := other.Stages[1].Cursor(r.Writer); work >= leastWork && !slices.Contains(others, at) {
				others = append(others, at)
			}
		}
		if len(others) == 0 || !r.Pays(true) {
			return false
		}
		s.Cursor(r.Writer).SweepWith(others...)
		return true
	}
}
