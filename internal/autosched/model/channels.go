package model

import (
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// What the channels of a point share. In out(x, y, c) = mux(c, f(x, y), g(x, y), h(x, y)), only the choice depends on
// c. A loop over c computes all three values in each turn, and the same loop unrolled computes them once.

// dimensionFinder gives a function that has a bit for each of some variables that an expression mentions.
func dimensionFinder(args []def.Var) func(*ir.Expr) uint64 {
	known := map[*ir.Expr]uint64{}
	var find func(e *ir.Expr) uint64
	find = func(e *ir.Expr) uint64 {
		if v, ok := def.VarOf(e); ok && slices.Contains(args, v) {
			return 1 << slices.Index(args, v)
		}
		mentioned, ok := known[e]
		if !ok && len(e.Args) > 0 {
			for _, arg := range e.Args {
				mentioned |= find(arg)
			}
			known[e] = mentioned
		}
		return mentioned
	}
	return find
}

// mayMoveWith reports whether a coordinate could depend on a variable.
func (f Form) mayMoveWith(variable int) bool {
	return f.Slope[variable] != 0 || f.Gathers || f.isFlat() && !f.isConstant()
}

// addOpsWith counts a definition's operations under the dimensions of the stage that they depend on.
func (s *Stage) addOpsWith(b Body, values map[def.Var]Form, repeats float64) {
	for d := range s.Rank() {
		ops := 0.0
		for i, v := range b.args {
			if values[v].mayMoveWith(d) {
				ops += b.opsWith[i]
			}
		}
		s.opsWith[d] += min(ops, b.ops) * repeats
	}
}

// OpsWith is the part of Ops that depends on a pure dimension.
func (s *Stage) OpsWith(d int) float64 { return s.opsWith[d] }

// Sharing is how many of a use's evaluations are one, if some dimensions of its stage are unrolled.
func (u *Use) Sharing(unrolled []int) float64 {
	copies := 1.0
	for _, d := range unrolled {
		if !slices.ContainsFunc(u.Dims, func(f Form) bool { return f.mayMoveWith(d) }) {
			copies *= u.From.Owner.Extent(d)
		}
	}
	return copies
}
