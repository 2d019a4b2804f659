package def

import (
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Updates that store several elements at once.

// scatterSizes lists the different numbers of elements that the scatters and gathers in exprs have.
func scatterSizes(exprs []*ir.Expr) (sizes []int) {
	walk := ir.Visitor(func(e *ir.Expr) bool {
		if size := len(lang.Scattered(e)); size > 0 && !slices.Contains(sizes, size) {
			sizes = append(sizes, size)
		}
		return e.Has(ir.HasUndef)
	})
	for _, e := range exprs {
		walk(e)
	}
	return sizes
}

// Scatters reports whether s has a scatter or gather.
func (s *Stage) Scatters() bool { return len(scatterSizes(s.Definition())) > 0 }

func (s *Stage) checkScatters() error {
	switch sizes := scatterSizes(s.Definition()); {
	case len(sizes) > 1:
		return lang.Errorf("Expression tuples of mismatched sizes used in definition of %s: %d vs %d", s.Func,
			sizes[0], sizes[1])
	case len(sizes) > 0 && s.Index == 0, len(scatterSizes(s.Predicates)) > 0:
		return s.refuse("scatter and gather can be used only in the coordinates and values of an update.")
	}
	return nil
}

// Stores gives Args and Values, repeated for each element of the stage's scatters and gathers.
// One iteration evaluates them all, and then stores in order.
func (s *Stage) Stores() (args, values []*ir.Expr) {
	sizes := scatterSizes(s.Definition())
	if len(sizes) == 0 {
		return s.Args, s.Values
	}
	for i := range slices.Min(sizes) {
		pick := ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
			if elements := lang.Scattered(e); len(elements) > 0 {
				return recur(elements[i])
			}
			return e.MapArgs(recur)
		})
		args, values = append(args, ir.Map(s.Args, pick)...), append(values, ir.Map(s.Values, pick)...)
	}
	return args, values
}
