package rewrite

import (
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
)

// leastSweep is the fewest iterations of a reduction that are worth a Func of their own.
const leastSweep = 64

// ShareSweeps joins reductions of one producer, such as a sum and a sum of squares, that no group would sweep together.
func ShareSweeps(r *model.Rewriting, n *model.Node) bool {
	for _, s := range n.Stages {
		read := s.LargestRead()
		if n.Folded || read == nil || s.DomainSize() < leastSweep {
			continue
		}
		var others []directive.Cursor
		for _, u := range read.To.Uses {
			other := u.From
			isApart := other.Owner.Group != n.Group && !other.Owner.Folded && r.PrescriptionFor(other.Func) == nil
			// Funcs behind equally many updates cannot depend on each other.
			if !isApart || other.Owner.Depth != n.Depth || len(other.Owner.Stages) != 2 || len(n.Stages) != 2 {
				continue
			}
			// Each is then computed wherever either is needed, which must not read more of the inputs.
			if !s.CanSweepWith(other.Stage) || !s.ReadsLike(other.Stage) && !areReadTogether(n, other.Owner) {
				continue
			}
			if at := other.Cursor(r.Writer); !slices.Contains(others, at) {
				others = append(others, at)
			}
		}
		if len(others) > 0 && r.Pays(true) {
			s.Cursor(r.Writer).SweepWith(others...)
			return true
		}
	}
	return false
}

// areReadTogether reports whether two intermediate Funcs are called by the same stages, at the same places.
func areReadTogether(a, b *model.Node) bool {
	same := func(x, y *model.Use) bool {
		for d := range x.Dims {
			ours, isExact := x.Follows(d)
			theirs, isExactToo := y.Follows(d)
			if !isExact || !isExactToo || ours != theirs || ours < 0 {
				return false
			}
		}
		return x.From == y.From
	}
	isPlain := func(n *model.Node) bool { return !n.IsArgument() && n.IsPointwise() }
	return isPlain(a) && isPlain(b) && slices.EqualFunc(a.Uses, b.Uses, same)
}

// ScaleProducts holds apart the exponent of a product of floats, whose parts could overflow where it does not.
func ScaleProducts(r *model.Rewriting, n *model.Node) bool {
	for _, s := range n.Stages {
		if !n.Folded && s.MultipliesFloats() {
			s.Cursor(r.Writer).SweepWith()
			return true
		}
	}
	return false
}

// SeparateReductions gives a long reduction a Func of its own, if it shares one with a scan, a scatter or any update
// of single places. Strategies for reductions take only Funcs that are pure throughout.
func SeparateReductions(r *model.Rewriting, n *model.Node) bool {
	if n.Folded || n.IsPointwise() {
		return false
	}
	for _, s := range n.Stages {
		switch {
		case s.DomainSize() < leastSweep || s.Reduction() == nil:
		case s.CanSweepWith(s.Stage):
			s.Cursor(r.Writer).SweepWith()
			return true
		case s.IsPointwise():
			return Isolate(r.Writer, s)
		}
	}
	return false
}
