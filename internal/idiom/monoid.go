package idiom

import (
	"slices"

	"halgo/internal/ir"
)

// Monoid is the operator of an update that folds values into each element in a way that is
// associative, floating-point rounding aside.
type Monoid struct {
	Identity []*ir.Expr // one for each tuple element
	// BreaksTies is set for argmin and its kin: another order of the iterations may pick another of equal keys.
	BreaksTies bool
	// Commutes says that partial results can be merged in any order, if each took its own iterations in theirs.
	// Where ties are broken, that needs the tuple to hold the winner's position.
	Commutes bool
	// Counts is set if the later of equal keys wins, and is the condition that an iteration may change the Identity.
	// A part in which none does must not be merged, since its key would win a tie with the worst of real keys.
	Counts *ir.Expr

	combiners []combiner
	winner    *contest // that the picked elements follow, if they all follow one
	picked    []int
}

// combiner gives one element of the merger of two tuples.
type combiner func(a, b []*ir.Expr) *ir.Expr

// Combine merges two partial results, of which a came first.
func (r *Monoid) Combine(a, b []*ir.Expr) []*ir.Expr {
	return ir.Map(r.combiners, func(combine combiner) *ir.Expr { return combine(a, b) })
}

// Merge merges two partial results in either order. The Monoid must commute.
func (r *Monoid) Merge(a, b []*ir.Expr) []*ir.Expr {
	merged := r.Combine(a, b)
	if r.winner != nil && r.winner.positions != nil {
		wins := r.winner.precedes(b, a)
		for _, i := range r.picked {
			merged[i] = ir.Select(wins, b[i], a[i])
		}
	}
	return merged
}

// MergesWith reports whether Merge also serves to add partial results to an initial value.
func (r *Monoid) MergesWith(initial []*ir.Expr) bool {
	return r.Commutes && (!r.BreaksTies || same(initial[r.winner.key], r.Identity[r.winner.key]))
}

// Monoid recognises the update's operator, or gives nil.
func (u *Update) Monoid() *Monoid {
	if u.ReadsSelf(u.Place...) || u.ReadsSelf(u.Conditions...) || !u.StaysInPlace() {
		return nil
	}
	r := &Monoid{Identity: make([]*ir.Expr, len(u.Values)), combiners: make([]combiner, len(u.Values)), Commutes: true}
	if u.complexProduct(r) || u.moments(r) {
		return r
	}
	var contests []contest
	for i, value := range u.Values {
		if r.combiners[i] != nil || u.scaledProduct(r, i) {
			continue
		}
		if fold, ok := u.Fold(i); ok {
			r.Identity[i] = ir.Neutral(fold.Op, value.Type)
			r.combiners[i] = func(a, b []*ir.Expr) *ir.Expr { return fold.Apply(a[i], b[i]) }
		} else if c, ok := u.pick(r, i); ok {
			contests = append(contests, c)
		} else {
			return nil
		}
	}
	if r.BreaksTies && !u.settleTies(r, contests) {
		return nil
	}
	if r.BreaksTies && slices.ContainsFunc(contests, func(c contest) bool { return !c.strict }) {
		r.Counts = ir.Truth(len(contests) < len(u.Values))
		for _, c := range contests {
			r.Counts = ir.Or(r.Counts, c.beats(c.candidate, r.Identity[c.key]))
		}
	}
	return r
}

// factorOf matches the product of an element's old value and something else, which it gives.
func (u *Update) factorOf(e *ir.Expr, element int) *ir.Expr {
	if e = ir.Bare(e); e.Op == ir.OpMul {
		for i, arg := range e.Args {
			if u.isOld(arg, element) && !u.readsSelf(e.Args[1-i]) {
				return e.Args[1-i]
			}
		}
	}
	return nil
}

// complexProduct matches a pair that is multiplied as a complex number.
func (u *Update) complexProduct(r *Monoid) bool {
	if len(u.Values) != 2 {
		return false
	}
	difference, sum := ir.Bare(u.Values[0]), ir.Bare(u.Values[1])
	if difference.Op != ir.OpSub || sum.Op != ir.OpAdd {
		return false
	}
	re, im := u.factorOf(difference.Args[0], 0), u.factorOf(difference.Args[1], 1)
	crosses := func(a, b *ir.Expr) bool {
		a, b = u.factorOf(a, 0), u.factorOf(b, 1)
		return a != nil && b != nil && same(a, im) && same(b, re)
	}
	if re == nil || im == nil || !crosses(sum.Args[0], sum.Args[1]) && !crosses(sum.Args[1], sum.Args[0]) {
		return false
	}
	r.Identity = []*ir.Expr{ir.Number(re.Type, 1), ir.Number(re.Type, 0)}
	r.combiners = []combiner{
		func(a, b []*ir.Expr) *ir.Expr { return ir.Sub(ir.Mul(a[0], b[0]), ir.Mul(a[1], b[1])) },
		func(a, b []*ir.Expr) *ir.Expr { return ir.Add(ir.Mul(a[0], b[1]), ir.Mul(a[1], b[0])) },
	}
	return true
}
