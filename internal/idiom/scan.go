package idiom

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// Scan is an update that writes no place twice. Each of its reads of the array therefore sees either
// the value from before the update, or the final one.
//
// In f[n-1-r] = f[n-r] + f[n-1-r], the counter r moves along dimension 0 with step -1 from the origin
// n-1. The first read sees what iteration r-1 wrote, so its distance is -1. The second is of the old value.
type Scan struct {
	Axes []Axis // one for each counter
	// Earlier has, for each read of a final value, how far its writer's counters are from the reader's.
	Earlier map[*ir.Expr][]int64
}

// Axis says that a counter moves the written place along one dimension.
type Axis struct {
	Dim    int
	Step   int64
	Origin *ir.Expr
}

// Reach gives the coordinates that an index covers over all iterations.
type Reach func(index []*ir.Expr) []arith.Interval

// Scan recognises one, or gives nil. The expressions must be simplified and of one pool.
func (u *Update) Scan(reach Reach) *Scan {
	counters := u.Counters
	s := &Scan{Axes: make([]Axis, len(counters)), Earlier: map[*ir.Expr][]int64{}}
	if len(counters) == 0 {
		return s
	}
	counts := func(term arith.Term) bool { return slices.ContainsFunc(counters, term.Atom.Uses) }
	for dim, coordinate := range u.Place {
		moving, origin := arith.Linearize(coordinate).Split(counts)
		if coordinate.Has(ir.ReadsMemory) || len(moving.Terms) > 1 {
			return nil
		}
		for _, term := range moving.Terms {
			i := slices.Index(counters, term.Atom)
			if i < 0 || s.Axes[i].Step != 0 {
				return nil
			}
			s.Axes[i] = Axis{dim, term.Coefficient, origin.Expr(ir.Int32)}
		}
	}
	if slices.Contains(s.Axes, Axis{}) {
		return nil
	}
	for _, read := range u.SelfReads() {
		if !s.classify(read, u.Place, reach) {
			return nil
		}
	}
	return s
}

// classify finds out which value a read sees, if that is the same in every iteration.
func (s *Scan) classify(read *ir.Expr, place []*ir.Expr, reach Reach) bool {
	written, reached := reach(place), reach(read.Args)
	distance, isKnown := make([]int64, len(s.Axes)), true
	for dim, arg := range read.Args {
		offset, isConstant := arith.Sub(arg, place[dim]).AsInt()
		i := slices.IndexFunc(s.Axes, func(a Axis) bool { return a.Dim == dim })
		switch {
		case !isConstant:
			if isKnown = false; areApart(reached[dim], written[dim]) {
				return true
			}
		case i < 0 && offset != 0, i >= 0 && offset%s.Axes[i].Step != 0:
			return true // the place is never written
		case i >= 0:
			distance[i] = offset / s.Axes[i].Step
		}
	}
	for _, iterations := range slices.Backward(distance) {
		if iterations < 0 {
			s.Earlier[read] = distance
		}
		if iterations != 0 {
			break
		}
	}
	return isKnown
}

func areApart(a, b arith.Interval) bool {
	return a.Bounded() && b.Bounded() && (arith.Prove(arith.LT(a.Max, b.Min)) || arith.Prove(arith.LT(b.Max, a.Min)))
}
