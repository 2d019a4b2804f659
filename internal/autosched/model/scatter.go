package model

import (
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// The parts that a scatter's variables play. In the gradient of a bilinear lookup,
//
//	bins(i(r.x, r.y, n) + r.z%2, j(r.x, r.y, n) + r.z/2, c, n) += weight(r.z) * in(r.x, r.y, c, n)
//
// r.z runs over taps, c is a channel, and n a batch: each of its points has updates and bins of its own.

// ShortScatter is the most iterations that one thread takes in turn with no loss.
const ShortScatter = 64

// Collides reports whether several iterations of an update may write one place, other than by being pure in it.
func (s *Stage) Collides() bool {
	return !s.IsPointwise() && !s.AllowRaces && slices.ContainsFunc(s.Loops, func(l def.Loop) bool { return l.Racy })
}

// IsShortScatter reports whether the domain is known to be short.
func (s *Stage) IsShortScatter() bool {
	return s.DomainSize() <= ShortScatter && !slices.Contains(s.Constant[s.Rank():], false)
}

// Taps lists the short, constant reduction variables of a long scatter that may take them in any order. Unrolled,
// they share their loads and most of their arithmetic. It also counts their points.
func (s *Stage) Taps() (taps []int, count float64) {
	const mostTaps = 32
	count = 1
	if len(s.Domain) < 2 || s.IsPointwise() || s.IsShortScatter() || !s.FoldsEachElement() {
		return nil, count
	}
	for r := s.Rank(); r < len(s.Vars); r++ {
		if extent := s.Vars[r].Extent(); s.Constant[r] && extent > 1 && count*extent <= mostTaps {
			taps, count = append(taps, r), count*extent
		}
	}
	return taps, count
}

// Sweeps lists the reduction variables that are not Taps, innermost first.
func (s *Stage) Sweeps() (sweeps []int) {
	taps, _ := s.Taps()
	for r := s.Rank(); r < len(s.Vars); r++ {
		if !slices.Contains(taps, r) {
			sweeps = append(sweeps, r)
		}
	}
	return sweeps
}

// Repeats is how many of a use's evaluations an unrolled step makes at once, since they differ only in their taps.
func (u *Use) Repeats() float64 {
	taps, _ := u.From.Taps()
	repeats := 1.0
	for _, r := range taps {
		if u.Stride(r) == 0 {
			repeats *= u.From.Vars[r].Extent()
		}
	}
	return repeats
}

// TableDim is the dimension of the table that an update keeps for each point of its pure dimensions, or -1. Such an
// update, like that of a stack or a sliding histogram, reads its own Func and writes where each point's data say, but
// is no reduction. Vectors across the points would go lane by lane.
func TableDim(update *def.Stage) int {
	if len(update.Domain) == 0 || update.Reduction() != nil || update.Winner() != nil {
		return -1
	}
	for d := range update.Args {
		if update.IsPureIn(d) && isChannel(update, d) {
			return -1
		}
	}
	return slices.IndexFunc(update.Args, func(arg *ir.Expr) bool { return arg.Has(ir.ReadsMemory) })
}

// IsChannel reports whether a dimension is pure, and the places in the others do not depend on it.
func (s *Stage) IsChannel(d int) bool { return isChannel(s.Stage, d) }

func isChannel(s *def.Stage, d int) bool {
	mentioned := false
	visit := ir.Visitor(func(e *ir.Expr) bool {
		mentioned = mentioned || e.Ref == s.Func.Args[d]
		return !mentioned
	})
	for _, arg := range slices.Delete(slices.Clone(s.Args), d, d+1) {
		visit(arg)
	}
	return s.IsPureIn(d) && !mentioned
}

// IsInterleaved reports whether a dimension is pure, and some read runs through memory along it sooner than along the
// domain.
func (s *Stage) IsInterleaved(d int) bool {
	return s.IsPureIn(d) && s.Owner.Extent(d) > 1 && slices.ContainsFunc(s.Uses, func(u *Use) bool {
		isCloser := func(r int) bool { return u.Stride(r) > 0 && u.Stride(r) <= u.Stride(d) }
		return !u.IsRecursive() && u.Stride(d) > 0 && u.Stride(d) <= DenseStride && !slices.ContainsFunc(s.Sweeps(), isCloser)
	})
}

// Bins is the number of places for each point of the pure dimensions.
func (s *Stage) Bins() float64 { return s.Owner.Size() / s.PurePoints() }
