package lower

import (
	"halgo/internal/arith"
	"halgo/internal/ir"
)

// Bounds on the values of Funcs that are read in an index.

// promiseValueRanges tells bounds inference what the Funcs read by an index can hold. A tail may
// read entries that were never computed, so such an index is also clamped to its buffer, later.
func (l *lowering) promiseValueRanges(index *ir.Expr) *ir.Expr {
	if !index.Has(ir.ReadsMemory) {
		return index
	}
	return arith.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		if !e.Has(ir.ReadsMemory) || e.Op == ir.OpPromise {
			return e
		}
		if e.Op != ir.OpLoad {
			return nil
		}
		target, ok := l.callees[e.Buffer()]
		if !ok || len(target.Stages) > 1 || len(target.stages) == 0 || target.Extern != "" {
			return e
		}
		coordinates := map[*ir.Expr]*ir.Expr{}
		for _, v := range target.stages[0].vars {
			coordinates[v.symbol] = e.Args[v.dim]
		}
		if limits := l.valueRange(target); limits != (arith.Interval{}) {
			return promise(e, limits.Map(arith.Substituter(coordinates)))
		}
		return e
	})(index)
}

// valueRange bounds a pure function's value in terms of its own variables. The ends that say no
// more than the type are left out.
func (l *lowering) valueRange(target callee) arith.Interval {
	if limits, ok := target.valueRanges[target.element]; ok {
		return limits
	}
	definition := target.stages[0]
	value := l.promiseValueRanges(definition.values[target.element])
	limits := arith.ValueRange(value, ir.Map(definition.vars, func(v stageVar) *ir.Expr { return v.symbol }))
	informative := func(end *ir.Expr, extreme ir.Value) *ir.Expr {
		if end != nil && end.Op == ir.OpConst && end.Value == extreme {
			return nil
		}
		return end
	}
	limits = arith.Interval{
		Min: informative(limits.Min, value.Type.Lowest()), Max: informative(limits.Max, value.Type.Highest()),
	}
	if target.valueRanges == nil {
		target.valueRanges = map[int]arith.Interval{}
	}
	target.valueRanges[target.element] = limits
	return limits
}
