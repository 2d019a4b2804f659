package idiom

import (
	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Monoid is the operator of an update that folds values into each element in a way that is
// associative and, floating-point rounding aside, commutative.
type Monoid struct {
	Identity []*ir.Expr // one for each tuple element
	// BreaksTies is set for argmin and its kin: another order may pick another of equal keys.
	BreaksTies bool
	combiners  []combiner
}

// combiner gives one element of the merger of two tuples.
type combiner func(a, b []*ir.Expr) *ir.Expr

// Combine merges two partial results, of which a came first.
func (r *Monoid) Combine(a, b []*ir.Expr) []*ir.Expr {
	return ir.Map(r.combiners, func(combine combiner) *ir.Expr { return combine(a, b) })
}

// Monoid recognises the update's operator, or gives nil.
func (u *Update) Monoid() *Monoid {
	if u.ReadsSelf(u.Place...) || u.ReadsSelf(u.Conditions...) || !u.StaysInPlace() {
		return nil
	}
	r := &Monoid{Identity: make([]*ir.Expr, len(u.Values)), combiners: make([]combiner, len(u.Values))}
	if u.complexProduct(r) {
		return r
	}
	for i, value := range u.Values {
		if fold, ok := u.Fold(i); ok {
			r.Identity[i] = ir.Neutral(fold.Op, value.Type)
			r.combiners[i] = func(a, b []*ir.Expr) *ir.Expr { return fold.Apply(a[i], b[i]) }
		} else if !u.pick(r, i) {
			return nil
		}
	}
	return r
}

// contest is a condition that compares a candidate with the old value of a key element.
type contest struct {
	key       int
	candidate *ir.Expr
	seeks     ir.Op // OpMin or OpMax
	strict    bool  // a tie keeps the old value
	findsNaN  bool  // it is lang.Beats
}

// contestOf matches select(condition, a, b), where one arm is the element's old value and the
// other, taken, does not depend on any.
func (u *Update) contestOf(element int) (c contest, taken *ir.Expr, ok bool) {
	e := ir.Bare(u.Values[element])
	if e.Op != ir.OpSelect {
		return c, nil, false
	}
	condition, taken, kept := ir.Bare(e.Args[0]), e.Args[1], e.Args[2]
	condition, findsNaN := lang.WithoutNaN(condition)
	if condition.Op < ir.OpLT || condition.Op > ir.OpGE {
		return c, nil, false
	}
	less, strict := condition.Op <= ir.OpLE, condition.Op == ir.OpLT || condition.Op == ir.OpGT
	candidate, old := condition.Args[0], ir.Bare(condition.Args[1])
	if findsNaN && (u.readsSelf(candidate) || u.readsSelf(taken)) {
		return c, nil, false
	}
	if u.readsSelf(candidate) {
		candidate, old, less = old, ir.Bare(candidate), !less
	}
	if u.readsSelf(taken) {
		taken, kept, less, strict = kept, taken, !less, !strict
	}
	c = contest{u.Element(old), candidate, ir.OpMax, strict, findsNaN}
	if less {
		c.seeks = ir.OpMin
	}
	return c, taken, u.isOld(old, c.key) && u.isOld(kept, element) && !u.readsSelf(candidate) && !u.readsSelf(taken)
}

// keeps reports whether the key element ends up as the winner of c.
func (u *Update) keeps(c contest) bool {
	if own, taken, ok := u.contestOf(c.key); ok {
		return own.key == c.key && own.seeks == c.seeks && own.findsNaN == c.findsNaN && same(own.candidate, c.candidate) &&
			same(taken, c.candidate)
	}
	e := ir.Bare(u.Values[c.key])
	return e.Op == c.seeks &&
		(u.isOld(e.Args[0], c.key) && same(e.Args[1], c.candidate) ||
			u.isOld(e.Args[1], c.key) && same(e.Args[0], c.candidate))
}

// pick matches an element that follows the least or greatest key, as in argmin.
func (u *Update) pick(r *Monoid, element int) bool {
	c, taken, ok := u.contestOf(element)
	if !ok || !u.keeps(c) {
		return false
	}
	if r.Identity[element] = ir.Neutral(c.seeks, taken.Type); element != c.key {
		r.Identity[element], r.BreaksTies = ir.Number(taken.Type, 0), true
	}
	wins := ir.OpLE
	if c.strict {
		wins = ir.OpLT
	}
	r.combiners[element] = func(a, b []*ir.Expr) *ir.Expr {
		if c.findsNaN {
			return ir.Select(lang.Beats(c.seeks, b[c.key], a[c.key]), b[element], a[element])
		}
		low, high := b[c.key], a[c.key]
		if c.seeks == ir.OpMax {
			low, high = high, low
		}
		return ir.Select(ir.Apply(wins, low, high), b[element], a[element])
	}
	return true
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
