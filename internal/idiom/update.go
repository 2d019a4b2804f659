// Package idiom recognises what an update does. Definitions, derivatives and lowered stores all describe theirs as an
// [Update], and ask here.
//
//	monoid.go   an associative operator, which the next four files recognise
//	fold.go     one for each element by itself, such as a sum
//	contest.go  argmin and its kin
//	moments.go  a mean and a variance
//	scaled.go   a product of floats that cannot overflow on the way
//	product.go  a sum of products of narrow numbers
//	winner.go   an update that one iteration decides each place of
//	scan.go     one that writes no place twice
//	linear.go   a value that is linear in earlier ones, as a recursive filter's is
//	window.go   a reduction whose neighbouring points share most of their terms
package idiom

import (
	"slices"

	"halgo/internal/ir"
)

// Update stores Values at Place in an array that they may also read.
type Update struct {
	Place, Values []*ir.Expr
	Conditions    []*ir.Expr // on which it stores at all
	Counters      []*ir.Expr // the variables of its domain, innermost first
	// Element says which tuple element of that array a call or load reads, or -1 for any other expression.
	Element func(*ir.Expr) int

	reads map[*ir.Expr]bool
}

// OfStore describes a lowered store.
func OfStore(store *ir.Store) *Update {
	return &Update{Place: store.Index, Values: []*ir.Expr{store.Value}, Element: func(e *ir.Expr) int {
		if e.Op == ir.OpLoad && e.Buffer() == store.Buffer {
			return 0
		}
		return -1
	}}
}

// ReadsSelf reports whether any of the expressions depends on the array.
func (u *Update) ReadsSelf(exprs ...*ir.Expr) bool { return slices.ContainsFunc(exprs, u.readsSelf) }

func (u *Update) readsSelf(e *ir.Expr) bool {
	if u.reads == nil {
		u.reads = map[*ir.Expr]bool{}
	}
	reads, known := u.reads[e]
	if !known {
		reads = e.Has(ir.ReadsMemory) && (u.Element(e) >= 0 || u.ReadsSelf(e.Args...))
		u.reads[e] = reads
	}
	return reads
}

// counts reports whether e depends on a counter.
func (u *Update) counts(e *ir.Expr) (found bool) {
	ir.Visitor(func(part *ir.Expr) bool {
		found = found || slices.ContainsFunc(u.Counters, func(counter *ir.Expr) bool { return ir.Equal(part, counter) })
		return !found
	})(e)
	return found
}

// SelfReads lists the reads of the array in the conditions and the values.
func (u *Update) SelfReads() (reads []*ir.Expr) {
	visit := ir.Visitor(func(e *ir.Expr) bool {
		if u.Element(e) >= 0 {
			reads = append(reads, e)
		}
		return u.readsSelf(e)
	})
	for _, e := range slices.Concat(u.Conditions, u.Values) {
		visit(e)
	}
	return reads
}

// KeepsOrder reports whether strict_float encloses a sum or a product of floats that holds the old value. Any other
// order of the iterations would round it differently.
func (u *Update) KeepsOrder() (keeps bool) {
	inStrict := ir.Visitor(func(e *ir.Expr) bool {
		rounds := e.Op == ir.OpAdd || e.Op == ir.OpSub || e.Op == ir.OpMul || e.Text == "fma"
		keeps = keeps || rounds && e.Type.IsFloat() && u.readsSelf(e)
		return u.readsSelf(e)
	})
	visit := ir.Visitor(func(e *ir.Expr) bool {
		if e.Op == ir.OpStrict {
			inStrict(e)
		}
		return u.readsSelf(e)
	})
	for _, value := range u.Values {
		visit(value)
	}
	return keeps
}

// StaysInPlace reports whether the array is read only where it is written.
func (u *Update) StaysInPlace() bool {
	return !slices.ContainsFunc(u.SelfReads(), func(read *ir.Expr) bool { return !u.isAtPlace(read) })
}

func (u *Update) isAtPlace(read *ir.Expr) bool { return slices.EqualFunc(read.Args, u.Place, ir.Equal) }

// isOld reports whether e is the value that the update replaces in one element.
func (u *Update) isOld(e *ir.Expr, element int) bool {
	e = ir.Bare(e)
	return element >= 0 && u.Element(e) == element && u.isAtPlace(e)
}

func same(a, b *ir.Expr) bool { return ir.Equal(ir.Bare(a), ir.Bare(b)) }
