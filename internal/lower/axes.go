package lower

import (
	"fmt"
	"math"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// axis is a variable of a stage, or one that splits and fuses derive. It counts from zero.
type axis struct {
	first  *ir.Expr // the coordinate that zero stands for; nil for a derived axis
	extent *ir.Expr
	value  *ir.Expr // in terms of the loops

	reduction  bool // derives from a reduction variable
	exact      bool // may not go outside its extent
	strays     bool // a tail may take its value outside its extent
	mayBeEmpty bool // derives from a loop whose variable folded away, and which may be empty
	inner      bool // derives from the inner part of a split
}

// derivation is a split or a fuse between axes.
type derivation struct {
	def.Split
	whole, outer, inner *axis
}

// deriveAxes applies a stage's splits to current, its axes by name.
func (n *nest) deriveAxes(current map[def.Var]*axis) []derivation {
	var steps []derivation
	take := func(v def.Var) *axis {
		taken := current[v]
		delete(current, v)
		return taken
	}
	for _, split := range n.Splits {
		step := derivation{Split: split}
		switch split.Kind {
		case def.RenameVar:
			current[split.Outer] = take(split.Old)
			continue
		case def.FuseVars:
			step.inner, step.outer = take(split.Inner), take(split.Outer)
			step.Factor = n.fusedExtent(step.inner)
			step.whole = &axis{
				extent:    arith.Mul(step.Factor, n.fusedExtent(step.outer)),
				reduction: step.inner.reduction || step.outer.reduction,
				exact:     step.inner.exact || step.outer.exact,
				inner:     step.inner.inner || step.outer.inner,
			}
			n.checkFusedExtent(step)
			current[split.Old] = step.whole
		case def.SplitVar:
			step.whole, step.Factor = take(split.Old), n.parameterExpr(split.Factor)
			n.checkPositive(step.Factor, fmt.Sprintf("The factor that splits %s in %v", split.Old.Name, n.owner))
			n.checkSplitExtent(step)
			step.Tail = n.resolveTail(step)
			outer, inner := *step.whole, *step.whole
			outer.extent, inner.extent = arith.CeilDiv(step.whole.extent, step.Factor), step.Factor
			outer.first, inner.first, inner.inner = nil, nil, true
			step.outer, step.inner = &outer, &inner
			current[split.Outer], current[split.Inner] = step.outer, step.inner
		}
		steps = append(steps, step)
	}
	return steps
}

// fusedExtent is the number of values that an axis takes in a fused loop. One that varies with the
// enclosing loops is padded to a constant if it can be, which keeps the divisions cheap.
func (n *nest) fusedExtent(a *axis) *ir.Expr {
	const longestPadded = 1 << 12
	if bound := arith.UpperBound(a.extent); n.home.nest != nil && bound <= longestPadded {
		return ir.Int(max(bound, 0))
	}
	return arith.Max(a.extent, ir.Int(0))
}

// checkSplitExtent makes sure that rounding an extent up to the factor cannot wrap in a kernel.
func (n *nest) checkSplitExtent(step derivation) {
	room := arith.Sub(ir.Int(math.MaxInt32), step.Factor)
	if arith.UpperBound(step.whole.extent) <= math.MaxInt32-min(arith.UpperBound(step.Factor), math.MaxInt32) {
		return
	}
	if extent := n.home.largest(step.whole.extent); extent != nil {
		n.check(arith.LE(extent, room), 0, fmt.Sprintf("The loop %s of %v has extent ", step.Old.Name, n.owner), extent,
			" and is split by ", step.Factor, ", which together are more than an int32 counts. Use a smaller extent or factor.")
	}
}

func (n *nest) checkFusedExtent(step derivation) {
	inner, outer := n.home.largest(step.inner.extent), n.home.largest(step.outer.extent)
	if inner != nil && outer != nil {
		total := ir.Apply(ir.OpMul, ir.Cast(ir.Int64, inner), ir.Cast(ir.Int64, outer))
		n.check(arith.LT(arith.Simplify(total), ir.Number(ir.Int64, 1<<31)), 0,
			fmt.Sprintf("The fused loop %s of %v would have ", step.Old.Name, n.owner),
			total, " iterations, more than an int32 counts. Fuse fewer dimensions.")
	}
}

// resolveTail picks one of RoundUp, ShiftInwards and GuardWithIf. The strategies that predicate or
// blend give the same results as a guard, and a guard touches no more memory.
func (n *nest) resolveTail(step derivation) def.Tail {
	whole := step.whole
	isUpdate := n.index > 0
	switch {
	case arith.Mod(whole.extent, step.Factor).Is(0):
		return def.RoundUp
	case whole.exact || whole.reduction:
		return def.GuardWithIf
	case step.Tail == def.RoundUp || step.Tail == def.ShiftInwards:
		return step.Tail
	case step.Tail != def.TailAuto, n.Retry&(ir.RetryGuarded|ir.RetryTails) != 0, isUpdate && whole.inner,
		arith.LT(whole.extent, step.Factor).Is(1):
		return def.GuardWithIf
	}
	n.overshoots = true
	if isUpdate {
		return def.RoundUp
	}
	return def.ShiftInwards
}

// define gives the axes that a step consumed their values, from those that it made.
func (n *nest) define(step derivation) {
	if step.Kind == def.FuseVars {
		step.inner.value = arith.Mod(step.whole.value, step.Factor)
		step.outer.value, step.outer.strays = arith.Div(step.whole.value, step.Factor), step.whole.strays
		for _, a := range []*axis{step.inner, step.outer} {
			a.mayBeEmpty = step.whole.mayBeEmpty
			if n.fusedExtent(a).Op == ir.OpConst && a.extent.Op != ir.OpConst {
				n.confine(a)
			} else if !a.strays && step.Factor.Op != ir.OpConst {
				a.value = promise(a.value, arith.Interval{Min: ir.Int(0), Max: arith.Plus(a.extent, -1)})
			}
		}
		return
	}
	base := arith.Mul(step.outer.value, step.Factor)
	if step.Tail == def.ShiftInwards {
		base = arith.Min(arith.Reduce(ir.Apply(ir.OpLikelyIfInnermost, base)), arith.Sub(step.whole.extent, step.Factor))
	}
	step.whole.value = arith.Add(base, step.inner.value)
	step.whole.mayBeEmpty = step.outer.mayBeEmpty || step.inner.mayBeEmpty
	divides := arith.Mod(step.whole.extent, step.Factor).Is(0)
	step.whole.strays = step.outer.strays || step.inner.strays || step.Tail != def.GuardWithIf && !divides
	if step.Tail == def.GuardWithIf {
		n.confine(step.whole)
	}
}

// confine skips the iterations in which an axis is past its extent.
func (n *nest) confine(a *axis) {
	last := arith.Plus(a.extent, -1)
	if inside := arith.LE(dropping(isPromise)(a.value), last); !inside.Is(1) {
		n.guard(arith.Likely(inside))
		a.value = promise(a.value, arith.Interval{Max: last})
	}
}
