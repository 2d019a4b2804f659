package idiom

import "halgo/internal/ir"

// Updates that leave each place as just one of their iterations would.

// Winner says which iteration decides a place.
type Winner struct {
	// Enters is the condition on which an iteration counts at all, beside the update's own.
	Enters *ir.Expr
	// Candidate is what the iterations compete with, as in argmin. It is nil for an overwrite, where all tie.
	Candidate *ir.Expr
	Seeks     ir.Op // ir.OpMin or ir.OpMax
	IsFirst   bool  // of those that tie, and not the last
	FindsNaN  bool  // a NaN beats all numbers; otherwise it loses to them
	// FoldedKey is the element that takes the candidates by min or max and not by the comparison, or -1.
	FoldedKey int
}

// StopsAtNaN reports whether a NaN, though it loses the comparison, spoils the key for all later iterations.
func (w *Winner) StopsAtNaN() bool {
	return w.FoldedKey >= 0 && w.Candidate.Type.IsFloat() && !w.FindsNaN
}

// Winner matches an overwrite, or a search for the least or greatest key that all elements follow. Otherwise it is nil.
func (u *Update) Winner() *Winner {
	if u.ReadsSelf(u.Place...) || u.ReadsSelf(u.Conditions...) || !u.StaysInPlace() {
		return nil
	}
	if w := u.overwrite(); w != nil {
		return w
	}
	return u.search()
}

func (u *Update) overwrite() *Winner {
	w := &Winner{FoldedKey: -1}
	for element := range u.Values {
		choice := u.Choice(element)
		if choice == nil || u.readsSelf(choice.Replaces) || w.Enters != nil && !same(w.Enters, choice.Replaces) {
			return nil
		}
		w.Enters = choice.Replaces
	}
	return w
}

func (u *Update) search() *Winner {
	var rule *contest
	var others []int
	for element := range u.Values {
		switch c, _, ok := u.contestOf(element); {
		case !ok:
			others = append(others, element)
		case rule == nil:
			rule = &c
		case c.key != rule.key || c.seeks != rule.seeks || c.strict != rule.strict || c.findsNaN != rule.findsNaN ||
			!same(c.candidate, rule.candidate):
			return nil
		}
	}
	if rule == nil || !u.keeps(*rule) || len(others) > 1 || len(others) == 1 && others[0] != rule.key {
		return nil
	}
	w := &Winner{
		Enters: ir.Truth(true), Candidate: rule.candidate, Seeks: rule.seeks, IsFirst: rule.strict,
		FindsNaN: rule.findsNaN, FoldedKey: -1,
	}
	if len(others) == 1 {
		w.FoldedKey = rule.key
	}
	return w
}

// MergesInOrder reports whether the Monoid's results for consecutive parts of the domain, merged in that order, pick
// the iterations that one pass would.
func (u *Update) MergesInOrder() bool {
	for element := range u.Values {
		if c, _, ok := u.contestOf(element); ok {
			_, _, followsComparison := u.contestOf(c.key)
			if !c.strict || !followsComparison && c.candidate.Type.IsFloat() && !c.findsNaN {
				return false
			}
		}
	}
	return u.Monoid() != nil
}
