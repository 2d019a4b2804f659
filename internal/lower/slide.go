package lower

import (
	"fmt"
	"math/bits"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// Sliding windows and storage folding.

// largestAutomaticFold is the tallest window that is folded without being asked for.
const largestAutomaticFold = 1024

// slide shrinks f's region here to what earlier iterations have not left in its storage, and folds
// the storage around the window. It returns the dimensions in which no tail may leave the region,
// since that would overwrite values that are still needed.
func (s *site) slide(f *function, st *storage) []bool {
	exact := make([]bool, len(f.Args))
	var outermost *site
	var whole *regions
	var window box
	folded := -1
	for at := s; at != st.storedAt && !f.isOutput; at = at.parent {
		if at.loop == nil || at.loop.Max.Is(0) {
			continue
		}
		if whole == nil {
			whole = s.regionsOf(f, unslid)
			window = slices.Clone(whole.stages[len(whole.stages)-1])
		}
		covered := whole.stages[len(whole.stages)-1]
		if d := s.slidingDimension(covered, at); d >= 0 && f.isPureIn(d) && mayGainBySliding(f, d, covered[d], at.loop) {
			window[d], exact[d] = advance(covered[d], at.loop), true
			outermost, folded = at, d
			if at.loop.Partition == ir.PartitionAuto && !s.isOnGPU() && isFewVectors(covered) {
				at.loop.Partition = ir.PartitionAlways // so that the later turns have loops of constant length, or none
			}
		}
	}
	live := s.regionsOf(f, asScheduled).stages[0]
	if outermost != nil {
		s.setRegions(f, asScheduled, f.spread(whole.required, window))
		live = ir.Map(whole.stages[0], func(i arith.Interval) arith.Interval { return s.widen(i, outermost) })
	}
	for d, dim := range f.Dims {
		switch {
		case f.isOutput || !f.isPureIn(d) || !live[d].Bounded():
		case dim.Fold != nil:
			st.dims[d].fold, exact[d] = s.explicitFold(f, d, live[d].Extent()), true
		case d == folded:
			st.dims[d].fold = s.automaticFold(f, d, live[d].Extent())
		}
	}
	return exact
}

// mayGainBySliding is false for vectors that move along a row with no overlap. They could not be folded, and sliding
// would guard each against the overlap that only a last, shifted one has.
func mayGainBySliding(f *function, d int, i arith.Interval, loop *ir.For) bool {
	if d != f.Order[0] || f.Dims[d].Fold != nil || !f.meetsVectors() {
		return true
	}
	steady := i.Map(arith.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if shifted := slices.IndexFunc(e.Args, isUnshifted); e.Op == ir.OpMin && shifted >= 0 {
			return recur(e.Args[shifted].Args[0])
		}
		return nil
	}))
	return !arith.Prove(arith.LT(arith.Substitute(steady.Max, loop.Var, arith.Plus(loop.Var, -1)), steady.Min))
}

func isUnshifted(e *ir.Expr) bool { return e.Op == ir.OpLikelyIfInnermost }

// meetsVectors reports whether f or one of its consumers is vectorized.
func (f *function) meetsVectors() bool {
	return slices.ContainsFunc(slices.Concat(f.stages, f.consumers), func(user *stage) bool {
		return slices.ContainsFunc(user.Loops, func(loop def.Loop) bool { return loop.Kind == ir.Vectorized })
	})
}

// isFewVectors reports whether a region is so small that starting its loops would cost as much as running them.
func isFewVectors(region box) bool {
	const mostPoints = 512
	points := 1.0
	for _, i := range region {
		points *= float64(arith.UpperBound(i.Extent()))
	}
	return points <= mostPoints
}

// slidingDimension is the one dimension in which a region moves, steadily, with the loop of an outer
// site; or -1. Each iteration of that loop must also run at least the inner iterations that the next
// one does.
func (s *site) slidingDimension(region box, at *site) int {
	v := at.loop.Var
	uses := func(i arith.Interval, variable *ir.Expr) bool { return i.Min.Uses(variable) || i.Max.Uses(variable) }
	moves := func(i arith.Interval) bool { return uses(i, v) }
	if slices.ContainsFunc(region, func(i arith.Interval) bool { return !i.Bounded() }) {
		return -1
	}
	d := slices.IndexFunc(region, moves)
	if d < 0 || slices.ContainsFunc(region[d+1:], moves) ||
		arith.TrendOf(region[d].Min, v)|arith.TrendOf(region[d].Max, v) == arith.Erratic {
		return -1
	}
	for inner := s; inner != at.parent; inner = inner.parent {
		if len(inner.indices) > 0 ||
			slices.ContainsFunc(inner.guards, func(cond *ir.Expr) bool { return !onlyTurnsFalse(cond, v) }) {
			return -1
		}
		if inner != at && inner.loop != nil && (uses(region[d], inner.loop.Var) || inner.loop.Max.Uses(v)) {
			return -1
		}
	}
	return d
}

// onlyTurnsFalse reports whether a condition that fails keeps failing as a variable grows.
func onlyTurnsFalse(cond, variable *ir.Expr) bool {
	excesses, ok := arith.Excesses(cond)
	return !cond.Uses(variable) ||
		ok && !slices.ContainsFunc(excesses, func(e *ir.Expr) bool { return arith.TrendOf(e, variable)&arith.Falling != 0 })
}

// advance is the part of a moving interval that the loop's previous iteration did not cover.
func advance(i arith.Interval, loop *ir.For) arith.Interval {
	v := loop.Var
	previous := i.Map(func(end *ir.Expr) *ir.Expr { return arith.Substitute(end, v, arith.Plus(v, -1)) })
	later := func(first, rest *ir.Expr) *ir.Expr {
		return arith.Select(arith.LE(v, loop.Min), first, arith.Reduce(ir.Apply(ir.OpLikelyIfInnermost, rest)))
	}
	if arith.TrendOf(i.Min, v)|arith.TrendOf(i.Max, v) == arith.Falling {
		return arith.Interval{Min: i.Min, Max: later(i.Max, arith.Min(i.Max, arith.Plus(previous.Min, -1)))}
	}
	return arith.Interval{Min: later(i.Min, arith.Max(i.Min, arith.Plus(previous.Max, 1))), Max: i.Max}
}

func (s *site) explicitFold(f *function, d int, height *ir.Expr) *ir.Expr {
	factor, needed := s.parameterExpr(f.Dims[d].Fold), s.largest(height)
	if needed == nil {
		return nil
	}
	s.checkPositive(factor, fmt.Sprintf("The fold factor of %s in %v", f.Args[d].Name, f))
	s.check(arith.LE(needed, factor), ir.RetryGuarded, "The fold factor (", factor,
		fmt.Sprintf(") of dimension %s of %s is too small to store the required region accessed by loop (",
			f.Args[d].Name, f.Title()),
		needed, "). Raise it.")
	return factor
}

func (s *site) automaticFold(f *function, d int, height *ir.Expr) *ir.Expr {
	factor := arith.UpperBound(height)
	if factor > largestAutomaticFold || factor < 1 {
		return nil
	}
	if d != f.Order[0] {
		return ir.Int(factor)
	}
	// Along a row the remainder is taken at every access, and vectors cannot wrap.
	if f.meetsVectors() {
		return nil
	}
	return ir.Int(1 << bits.Len64(uint64(factor-1)))
}
