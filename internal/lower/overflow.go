package lower

import (
	"fmt"
	"math"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// checkIndexOverflow has the host make sure that no arithmetic in an index wraps. The simplifier takes
// that for granted, and drops the half of a clamp that would have kept such an index in its buffer.
func (n *nest) checkIndexOverflow(instantiate func(*ir.Expr) *ir.Expr) {
	var parts box
	inIndex := ir.Visitor(func(e *ir.Expr) bool {
		if exact := exactProduct(e, instantiate); exact != nil {
			parts = parts.union(box{arith.Point(exact)})
		}
		if sum := cappedSum(e); sum != nil {
			parts = parts.union(box{arith.Point(arith.Cast(ir.Int64, instantiate(sum)))})
		}
		if e.Type == ir.Int64 && e.Op >= ir.OpAdd && e.Op <= ir.OpMul && !e.Has(ir.ReadsMemory|ir.HasEffect|ir.HasUndef) &&
			!arith.IsHash(e) {
			// There is no wider type to compare in, but the host refuses what overflows as it computes it.
			n.leaf.widen(arith.Point(instantiate(e)), n.root).Map(func(end *ir.Expr) *ir.Expr { return n.name("index", end) })
		}
		return e.Op != ir.OpLoad && !isMask(e)
	})
	inValue := ir.Visitor(func(e *ir.Expr) bool {
		if e.Op == ir.OpLoad {
			for _, index := range e.Args {
				inIndex(index)
			}
		}
		return e.Has(ir.ReadsMemory)
	})
	for _, index := range n.args {
		inIndex(index)
	}
	for _, e := range slices.Concat(n.args, n.stage.values, n.predicates) {
		inValue(e)
	}
	if parts == nil {
		return
	}
	reached := n.leaf.widen(parts[0], n.root)
	if !reached.Bounded() {
		return
	}
	fits := arith.All(arith.LE(ir.Number(ir.Int64, math.MinInt32), reached.Min),
		arith.LE(reached.Max, ir.Number(ir.Int64, math.MaxInt32)))
	n.check(fits, n.tailRetry(), fmt.Sprintf("An index in %v overflows int32: part of it runs from ", n.owner),
		reached.Min, " to ",
		reached.Max, ". Compute it as an int64, and clamp it before casting it back.")
}

// isMask reports whether e keeps some bits of a value, and so is in range even if that wrapped.
func isMask(e *ir.Expr) bool {
	if e.Op != ir.OpAnd && e.Op != ir.OpMod {
		return false
	}
	n, constant := e.Args[1].AsInt()
	return constant && n > 0 && (e.Op == ir.OpAnd || n&(n-1) == 0)
}

// cappedSum is the int32 sum of coordinates that e limits by a constant, or nil. The bounds of e may
// come out as that constant, and then the host never meets the sum.
func cappedSum(e *ir.Expr) *ir.Expr {
	if e.Type != ir.Int32 || e.Op != ir.OpMin && e.Op != ir.OpMax || e.Has(ir.ReadsMemory|ir.HasEffect|ir.HasUndef) {
		return nil
	}
	for i, sum := range e.Args {
		if (sum.Op == ir.OpAdd || sum.Op == ir.OpSub) && e.Args[1-i].Op == ir.OpConst && !arith.IsHash(sum) {
			return sum
		}
	}
	return nil
}

// exactProduct is e as an int64, if e is an int32 product of coordinates, or a sum that scales one.
func exactProduct(e *ir.Expr, instantiate func(*ir.Expr) *ir.Expr) *ir.Expr {
	if e.Type != ir.Int32 || e.Op < ir.OpAdd || e.Op > ir.OpMul || e.Has(ir.ReadsMemory|ir.HasEffect|ir.HasUndef) ||
		arith.IsHash(e) {
		return nil
	}
	widened := func(part *ir.Expr) *ir.Expr { return arith.Cast(ir.Int64, instantiate(part)) }
	if e.Op == ir.OpMul {
		return arith.Mul(widened(e.Args[0]), widened(e.Args[1]))
	}
	scales := func(term arith.Term) bool {
		return term.Coefficient > 1 || term.Coefficient < -1 || term.Atom.Op == ir.OpMul
	}
	if !slices.ContainsFunc(arith.Linearize(e).Terms, scales) {
		return nil
	}
	return arith.Reduce(ir.Apply(e.Op, widened(e.Args[0]), widened(e.Args[1])))
}
