package rewrite

import (
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
)

// Moments finds a variance in the same sweep as its mean, where the two would otherwise each read their values
// from main memory: in separate groups, and more bytes than a cache holds.
func Moments(cacheBytes float64) model.Rewrite {
	return func(r *model.Rewriting, n *model.Node) bool {
		for _, s := range n.Stages {
			read := s.LargestRead()
			if n.Folded || read == nil || s.Deviation() == nil {
				continue
			}
			var sums []directive.Cursor
			for _, u := range read.To.Uses {
				sum := u.From
				isApart := sum.Owner.Group != n.Group && !sum.Owner.Folded && r.PrescriptionFor(sum.Func) == nil
				if at := sum.Cursor(r.Writer); isApart && sum.SumsValuesOf(s.Stage) && !slices.Contains(sums, at) {
					sums = append(sums, at)
				}
			}
			if len(sums) > 0 && r.Pays(read.Touched()*read.To.Bytes > cacheBytes) {
				s.Cursor(r.Writer).SweepMoments(sums...)
				return true
			}
		}
		return false
	}
}
