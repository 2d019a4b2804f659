package array

import (
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// An output that replaces an argument shares its memory, so a call has to copy the argument before it starts. It need
// not if each element is read only for the one that replaces it: the output is then an update of itself.

// replacement is the element of an output that goes into an argument's memory.
type replacement struct {
	output  *function
	element int
	index   []coordinate
}

// readInPlace fills the holes for an argument with the output's own values, if that serves them all.
func (l *lowering) readInPlace(n *node, uses []*use) bool {
	r, isReplaced := l.replacements[n]
	isElsewhere := func(u *use) bool { return u.owner != r.output || !isSameIndex(u.index, r.index) }
	if !isReplaced || l.looping[r.output] || slices.ContainsFunc(uses, isElsewhere) {
		return false
	}
	for _, u := range uses {
		u.holes[0].value = func() *ir.Expr { return r.output.call(n.types[0], r.element, r.output.index) }
	}
	if pure := r.output.stages[0]; len(r.output.stages) == 1 {
		kept := ir.Map(pure.values, func(value *ir.Expr) *ir.Expr { return lang.Undef(value.Type) })
		r.output.stages = []stage{{nil, pure.args, kept}, pure}
	}
	return true
}
