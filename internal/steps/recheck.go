package steps

import (
	"maps"
	"slices"

	"halgo/internal/ir"
)

// maxRecheckNodes keeps a recheck cheap, since it is evaluated as a tree with no memo.
const maxRecheckNodes = 64

// argumentDim is one dimension of an array argument.
type argumentDim struct{ arg, dim int }

// scalarsToRecheck lists the scalars of an assertion that each call can test afresh, which keeps them out of
// the signature. It reads nothing else, as a declared range does, but for extents where no other variant
// would serve a call that fails it.
func (p *Plan) scalarsToRecheck(s *ir.Assert) (scalars []int, ok bool) {
	pending := []*ir.Expr{s.Cond}
	for i := 0; i < len(pending) && len(pending) <= maxRecheckNodes; i++ {
		e := pending[i]
		_, isExtent := p.extents[e]
		if index, isScalar := p.scalars[e]; isScalar {
			scalars = append(scalars, index)
		} else if e.Op == ir.OpVar && !(isExtent && s.Retry == 0) {
			return nil, false
		}
		pending = append(pending, e.Args...)
	}
	return scalars, len(pending) <= maxRecheckNodes && !s.Cond.Has(ir.HasEffect)
}

// dropSettledRechecks leaves the rechecks that read a scalar which the signature lacks.
func (p *Plan) dropSettledRechecks() {
	maps.DeleteFunc(p.Rechecks, func(_ *ir.Expr, scalars []int) bool {
		return !slices.ContainsFunc(scalars, func(index int) bool { return !slices.Contains(p.Steers, index) })
	})
}

// Holds tests one of the Rechecks. It works on a stack that keeps its capacity, and so allocates nothing.
func (p *Plan) Holds(condition *ir.Expr, c Call, stack *[]ir.Value) bool {
	*stack = (*stack)[:0]
	return p.push(c, condition, stack) && (*stack)[0] != 0
}

// push appends e's value to the stack, unless it overflows.
func (p *Plan) push(c Call, e *ir.Expr, stack *[]ir.Value) bool {
	if e.Op == ir.OpVar {
		if index, isScalar := p.scalars[e]; isScalar {
			*stack = append(*stack, ir.FromStored(e.Type, c.Scalar(index)))
		} else {
			of := p.extents[e]
			*stack = append(*stack, ir.Value(c.Dims(of.arg)[of.dim].Extent))
		}
		return true
	}
	base := len(*stack)
	for _, arg := range e.Args {
		if !p.push(c, arg, stack) {
			return false
		}
	}
	value, ok := ir.Fold(e, (*stack)[base:])
	ok = ok && !overflows(e, (*stack)[base:])
	*stack = append((*stack)[:base], value)
	return ok
}
