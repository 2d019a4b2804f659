package idiom

import (
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Updates of one element that do not depend on the others.

// SaturatingSum stands for unsigned saturating_add among the operators of a Fold.
const SaturatingSum = ir.OpNamed

// Fold is an element's new value seen as: the old one, Op, Operand. Op is associative and commutative.
// For (a + old) - b it is ir.OpAdd, and the operand is a + -b.
type Fold struct {
	Op      ir.Op    // ir.OpConst if the element is left as it is
	Operand *ir.Expr // nil then
}

// Apply combines two values with the operator.
func (f Fold) Apply(a, b *ir.Expr) *ir.Expr {
	switch f.Op {
	case ir.OpConst:
		return a
	case SaturatingSum:
		return ir.Named("saturating_add", lang.SaturatingAdd(a, b), a, b)
	}
	return ir.Apply(f.Op, a, b)
}

// operatorOf takes apart a use of an associative operator, or a difference.
func operatorOf(e *ir.Expr) (op ir.Op, args []*ir.Expr) {
	if e.Op == ir.OpNamed && e.Text == "saturating_add" && e.Type.IsUInt() && len(e.Args) == 3 &&
		ir.Equal(e.Args[0], lang.SaturatingAdd(e.Args[1], e.Args[2])) {
		return SaturatingSum, e.Args[1:]
	}
	switch e = ir.Bare(e); e.Op {
	case ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpMin, ir.OpMax, ir.OpAnd, ir.OpOr, ir.OpXor:
		return e.Op, e.Args
	}
	return ir.OpConst, nil
}

// Fold matches a chain of one operator that holds the element's old value once.
func (u *Update) Fold(element int) (fold Fold, ok bool) {
	for e := u.Values[element]; !u.isOld(e, element) && ir.Bare(e).Op != ir.OpUndef; {
		op, args := operatorOf(e)
		if args == nil || u.readsSelf(args[0]) == u.readsSelf(args[1]) || op == ir.OpSub && u.readsSelf(args[1]) {
			return Fold{}, false
		}
		inner, other := args[0], args[1]
		if u.readsSelf(other) {
			inner, other = other, inner
		}
		if op == ir.OpSub {
			op, other = ir.OpAdd, ir.Negate(other)
		}
		if fold.Operand != nil {
			if op != fold.Op {
				return Fold{}, false
			}
			other = fold.Apply(other, fold.Operand)
		}
		e, fold = inner, Fold{op, other}
	}
	return fold, true
}

// StoreFold is the Fold of a lowered store that changes its element.
func StoreFold(store *ir.Store) (Fold, bool) {
	fold, ok := OfStore(store).Fold(0)
	return fold, ok && fold.Operand != nil
}

// Adds reports whether an element's new value is its old one plus something that does not depend on
// the array. Unlike Fold, it looks through conditions and changes of precision.
func (u *Update) Adds(element int) bool { return u.addsTo(u.Values[element], element) }

func (u *Update) addsTo(e *ir.Expr, element int) bool {
	if u.isOld(e, element) {
		return true
	}
	e = ir.Bare(e)
	carries := func(position int) bool {
		others := slices.Delete(slices.Clone(e.Args), position, position+1)
		return !u.ReadsSelf(others...) && u.addsTo(e.Args[position], element)
	}
	switch {
	case e.Op == ir.OpAdd:
		return carries(0) || carries(1)
	case e.Op == ir.OpSub, e.Op == ir.OpCast && e.Args[0].Type.IsFloat():
		return carries(0)
	case e.Op == ir.OpSelect:
		return !u.readsSelf(e.Args[0]) && u.addsTo(e.Args[1], element) && u.addsTo(e.Args[2], element)
	}
	return e.Text == "fma" && carries(2)
}

// Choice is an update that either keeps an element or replaces it by something that does not depend on it.
type Choice struct {
	Replaces, By *ir.Expr
	Op           ir.Op // ir.OpMin, ir.OpMax or ir.OpSelect
}

// Choice matches one, or gives nil.
func (u *Update) Choice(element int) *Choice {
	e := ir.Bare(u.Values[element])
	if !u.readsSelf(e) {
		return &Choice{ir.Truth(true), e, ir.OpSelect}
	}
	if e.Op != ir.OpMin && e.Op != ir.OpMax && e.Op != ir.OpSelect {
		return nil
	}
	arms := e.Args[len(e.Args)-2:]
	for i, kept := range arms {
		switch taken := arms[1-i]; {
		case !u.isOld(kept, element) || u.readsSelf(taken):
		case e.Op != ir.OpSelect:
			return &Choice{lang.Beats(e.Op, taken, kept), taken, e.Op}
		case i == 0:
			return &Choice{ir.Apply(ir.OpNot, e.Args[0]), taken, e.Op}
		default:
			return &Choice{e.Args[0], taken, e.Op}
		}
	}
	return nil
}
