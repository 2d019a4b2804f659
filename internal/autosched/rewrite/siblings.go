package rewrite

import (
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// Siblings merges the loops of reductions that read one producer in the same way, such as a sum and a sum of
// squares, so that memory is swept once for both. It remembers those of one schedule. Its zero value is ready.
type Siblings struct{ sweeps []sweep }

// sweep is the update of a partial result, with the stage that it came from.
type sweep struct {
	at     directive.Cursor
	origin *model.Stage
}

// ShareLoops runs a partial result's update, whose loops are complete, in those of an earlier sibling.
func (s *Siblings) ShareLoops(partial directive.Cursor, origin *model.Stage) {
	s.ShareLoopsAt(partial, origin, partial.Stage().Loops[0].Var)
}

// ShareLoopsAt shares only those from the outermost to one.
func (s *Siblings) ShareLoopsAt(partial directive.Cursor, origin *model.Stage, innermost def.Var) {
	if partial.Failed() {
		return
	}
	for _, other := range s.sweeps {
		if areSiblings(origin, other.origin) && haveSameLoops(partial.Stage(), other.at.Stage()) {
			partial.ComputeWith(other.at.Level(innermost))
			return
		}
	}
	s.sweeps = append(s.sweeps, sweep{partial, origin})
}

// HasSibling reports whether ShareLoops might find another reduction to sweep with.
func HasSibling(s *model.Stage) bool {
	isBySibling := func(u *model.Use) bool { return u.From.DomainSize() > 1 && areSiblings(s, u.From) }
	return slices.ContainsFunc(s.Uses, func(u *model.Use) bool { return slices.ContainsFunc(u.To.Uses, isBySibling) })
}

// areSiblings reports whether two reductions read one producer, and neither depends on the other.
func areSiblings(a, b *model.Stage) bool {
	sharesRead := slices.ContainsFunc(a.Uses, func(u *model.Use) bool {
		return slices.ContainsFunc(b.Uses, func(v *model.Use) bool { return u.To == v.To })
	})
	// Funcs behind equally many updates cannot depend on each other, nor can two such sets.
	areIndependent := a.Owner != b.Owner && a.Owner.Depth == b.Owner.Depth
	return sharesRead && areIndependent && len(a.Owner.Stages) == 2 && len(b.Owner.Stages) == 2
}

func haveSameLoops(a, b *def.Stage) bool {
	return slices.Equal(a.Loops, b.Loops) && slices.EqualFunc(a.Splits, b.Splits, isSameSplit)
}

func isSameSplit(a, b def.Split) bool {
	return a.Kind == b.Kind && a.Old == b.Old && a.Inner == b.Inner && (a.Factor == nil || ir.Equal(a.Factor, b.Factor))
}
