package idiom

import (
	"slices"

	"halgo/internal/ir"
)

// The elements of a tuple that gives a mean and a variance in one sweep.
const (
	MomentCount   = iota
	MomentMean    // so far
	MomentSquares // the sum of the squared distances from that mean
	MomentSum     // which, unlike count times mean, is right for infinite values too
	Moments
)

// MomentsOf gives the moments of one value.
func MomentsOf(value *ir.Expr) []*ir.Expr {
	return []*ir.Expr{ir.Number(value.Type, 1), value, ir.Number(value.Type, 0), value}
}

// NoMoments gives those of no values.
func NoMoments(t ir.Type) []*ir.Expr { return slices.Repeat([]*ir.Expr{ir.Number(t, 0)}, Moments) }

// MergeMoments gives the moments of two sets of values together. It subtracts only means, never sums of squares,
// so a large mean costs no digits (Chan, Golub and LeVeque, 1979).
func MergeMoments(a, b []*ir.Expr) []*ir.Expr {
	count, distance := ir.Add(a[MomentCount], b[MomentCount]), ir.Sub(b[MomentMean], a[MomentMean])
	isFirst := ir.Apply(ir.OpEQ, a[MomentCount], ir.Number(count.Type, 0))
	// An exact division would branch on a GPU, and keep each load from starting before the last has arrived.
	share := ir.Mul(b[MomentCount], ir.Math(ir.RoughInverse, count))
	shift := ir.Mul(distance, ir.Select(isFirst, ir.Number(count.Type, 1), share))
	between := ir.Mul(ir.Mul(distance, a[MomentCount]), shift)
	return []*ir.Expr{
		count,
		ir.Add(a[MomentMean], shift),
		ir.Add(ir.Add(a[MomentSquares], b[MomentSquares]), between),
		ir.Add(a[MomentSum], b[MomentSum]),
	}
}

// moments matches a use of MergeMoments on the old values.
func (u *Update) moments(r *Monoid) bool {
	isSum := func(e *ir.Expr) bool { return e.Op == ir.OpAdd && e.Type.IsFloat() }
	v := u.Values
	if len(v) != Moments || slices.ContainsFunc(v, func(e *ir.Expr) bool { return !isSum(e) }) ||
		!isSum(v[MomentSquares].Args[0]) || v[MomentMean].Args[1].Op != ir.OpMul {
		return false
	}
	distance, squares := v[MomentMean].Args[1].Args[0], v[MomentSquares].Args[0]
	if distance.Op != ir.OpSub {
		return false
	}
	old := []*ir.Expr{v[MomentCount].Args[0], v[MomentMean].Args[0], squares.Args[0], v[MomentSum].Args[0]}
	added := []*ir.Expr{v[MomentCount].Args[1], distance.Args[0], squares.Args[1], v[MomentSum].Args[1]}
	for i := range Moments {
		if !u.isOld(old[i], i) || u.readsSelf(added[i]) || v[i].Type != v[0].Type {
			return false
		}
	}
	if !slices.EqualFunc(v, MergeMoments(old, added), ir.Equal) {
		return false
	}
	r.Identity = NoMoments(v[0].Type)
	for i := range r.combiners {
		r.combiners[i] = func(a, b []*ir.Expr) *ir.Expr { return MergeMoments(a, b)[i] }
	}
	return true
}
