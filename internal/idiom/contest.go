package idiom

import (
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Argmin, argmax and their kin: elements that follow whichever iteration has the best key.

// contest is a condition that compares a candidate with the old value of a key element.
type contest struct {
	key       int
	candidate *ir.Expr
	seeks     ir.Op // OpMin or OpMax
	strict    bool  // a tie keeps the old value
	findsNaN  bool  // it is lang.Beats
	// positions lists the elements that break ties, the most significant first. The least wins.
	positions []int
}

// beats is the condition that a candidate takes the place of the best so far, by its key alone.
func (c *contest) beats(candidate, best *ir.Expr) *ir.Expr {
	if c.findsNaN {
		return lang.Beats(c.seeks, candidate, best)
	}
	wins := ir.OpLE
	if c.strict {
		wins = ir.OpLT
	}
	if c.seeks == ir.OpMax {
		candidate, best = best, candidate
	}
	return ir.Apply(wins, candidate, best)
}

// precedes is the condition that tuple b wins over tuple a: by its key, or in a tie by its positions.
func (c *contest) precedes(b, a []*ir.Expr) *ir.Expr {
	var earlier *ir.Expr
	for _, i := range slices.Backward(c.positions) {
		if less := ir.Apply(ir.OpLT, b[i], a[i]); earlier == nil {
			earlier = less
		} else {
			earlier = ir.Or(less, ir.And(ir.Apply(ir.OpEQ, b[i], a[i]), earlier))
		}
	}
	ties := ir.Apply(ir.OpNot, c.beats(a[c.key], b[c.key]))
	return ir.Or(c.beats(b[c.key], a[c.key]), ir.And(ties, earlier))
}

// withoutTieBreak takes apart what may be a use of precedes. settleTies checks that it is.
func (u *Update) withoutTieBreak(condition *ir.Expr) (byKey *ir.Expr, positions []int) {
	if condition.Op != ir.OpOr || condition.Args[1].Op != ir.OpAnd {
		return condition, nil
	}
	for earlier := condition.Args[1].Args[1]; ; earlier = earlier.Args[1].Args[1] {
		less, isLast := earlier, earlier.Op != ir.OpOr || earlier.Args[1].Op != ir.OpAnd
		if !isLast {
			less = earlier.Args[0]
		}
		if less.Op != ir.OpLT || u.Element(less.Args[1]) < 0 {
			return condition, nil
		}
		if positions = append(positions, u.Element(less.Args[1])); isLast {
			return condition.Args[0], positions
		}
	}
}

// contestOf matches select(condition, a, b), where one arm is the element's old value and the
// other, taken, does not depend on any.
func (u *Update) contestOf(element int) (c contest, taken *ir.Expr, ok bool) {
	e := ir.Bare(u.Values[element])
	if e.Op != ir.OpSelect {
		return c, nil, false
	}
	condition, taken, kept := ir.Bare(e.Args[0]), e.Args[1], e.Args[2]
	condition, positions := u.withoutTieBreak(condition)
	condition, findsNaN := lang.WithoutNaN(condition)
	if condition.Op < ir.OpLT || condition.Op > ir.OpGE {
		return c, nil, false
	}
	less, strict := condition.Op <= ir.OpLE, condition.Op == ir.OpLT || condition.Op == ir.OpGT
	candidate, old := condition.Args[0], ir.Bare(condition.Args[1])
	if findsNaN && u.readsSelf(candidate) || (findsNaN || positions != nil) && u.readsSelf(taken) {
		return c, nil, false
	}
	if u.readsSelf(candidate) {
		candidate, old, less = old, ir.Bare(candidate), !less
	}
	if u.readsSelf(taken) {
		taken, kept, less, strict = kept, taken, !less, !strict
	}
	c = contest{u.Element(old), candidate, ir.OpMax, strict, findsNaN, positions}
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
func (u *Update) pick(r *Monoid, element int) (contest, bool) {
	c, taken, ok := u.contestOf(element)
	if !ok || !u.keeps(c) {
		return c, false
	}
	if r.Identity[element] = ir.Neutral(c.seeks, taken.Type); element != c.key {
		r.Identity[element], r.BreaksTies = ir.Number(taken.Type, 0), true
	}
	r.picked = append(r.picked, element)
	r.combiners[element] = func(a, b []*ir.Expr) *ir.Expr {
		if c.positions != nil {
			return ir.Select(c.precedes(b, a), b[element], a[element])
		}
		return ir.Select(c.beats(b[c.key], a[c.key]), b[element], a[element])
	}
	return c, true
}

// settleTies finds out whether the order of partial results matters, given each picked element's contest.
// It reports false for a tie-break that is not one after all.
func (u *Update) settleTies(r *Monoid, contests []contest) bool {
	c := contests[0]
	isAnother := func(other contest) bool {
		return other.key != c.key || other.strict != c.strict || !slices.Equal(other.positions, c.positions)
	}
	switch {
	case slices.ContainsFunc(contests, isAnother) || !c.strict:
		r.Commutes = false
		return !slices.ContainsFunc(contests, func(c contest) bool { return c.positions != nil })
	case c.positions != nil:
		if r.BreaksTies = false; !u.breaksTiesAs(c, r.picked) {
			return false
		}
	default:
		c.positions = u.positionsAmong(r.picked)
	}
	r.winner, r.Commutes = &c, c.positions != nil
	for _, i := range c.positions {
		r.Identity[i] = ir.Neutral(ir.OpMin, r.Identity[i].Type)
	}
	return true
}

// breaksTiesAs reports whether each picked element's condition is just what precedes gives.
func (u *Update) breaksTiesAs(c contest, picked []int) bool {
	candidates, olds := make([]*ir.Expr, len(u.Values)), make([]*ir.Expr, len(u.Values))
	for _, read := range u.SelfReads() {
		olds[u.Element(read)] = read
	}
	for _, i := range picked {
		candidates[i] = ir.Bare(u.Values[i]).Args[1]
	}
	candidates[c.key] = c.candidate
	if slices.ContainsFunc(c.positions, func(i int) bool {
		return candidates[i] == nil || !candidates[i].Type.IsInteger()
	}) {
		return false
	}
	expected := c.precedes(candidates, olds)
	return !slices.ContainsFunc(picked, func(i int) bool { return !same(ir.Bare(u.Values[i]).Args[0], expected) })
}

// positionsAmong finds for each counter, outermost first, a picked element that grows with it alone; or gives nil.
func (u *Update) positionsAmong(picked []int) (positions []int) {
	for _, counter := range slices.Backward(u.Counters) {
		at := slices.IndexFunc(picked, func(i int) bool { return u.growsWith(ir.Bare(u.Values[i]), counter) })
		if at < 0 {
			return nil
		}
		positions = append(positions, picked[at])
	}
	return positions
}

// growsWith reports whether e, or what a select takes in place of an old value, is an integer that increases
// with one counter, and with nothing else that changes from one iteration to the next.
func (u *Update) growsWith(e, counter *ir.Expr) bool {
	isFixed := func(e *ir.Expr) bool { return !e.Has(ir.ReadsMemory) && !u.counts(e) }
	switch e = ir.Bare(e); {
	case !e.Type.IsInt() || e.Type.Bits < 32:
		return false
	case e.Op == ir.OpSelect && u.Element(ir.Bare(e.Args[2])) >= 0:
		return u.growsWith(e.Args[1], counter)
	case e.Op == ir.OpSelect && u.Element(ir.Bare(e.Args[1])) >= 0:
		return u.growsWith(e.Args[2], counter)
	case e.Op == ir.OpCast, e.Op == ir.OpSub && isFixed(e.Args[1]), e.Op == ir.OpAdd && isFixed(e.Args[1]):
		return u.growsWith(e.Args[0], counter)
	case e.Op == ir.OpAdd && isFixed(e.Args[0]):
		return u.growsWith(e.Args[1], counter)
	}
	return ir.Equal(e, counter)
}
