package runtime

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
func (p *program) scalarsToRecheck(s *ir.Assert) (scalars []int, ok bool) {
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
func (p *program) dropSettledRechecks() {
	maps.DeleteFunc(p.rechecks, func(_ *ir.Expr, scalars []int) bool {
		return !slices.ContainsFunc(scalars, func(index int) bool { return !slices.Contains(p.steers, index) })
	})
}

// passesRechecks is false if the call's scalars need the plan worked out again, to be refused.
func (r *resolution) passesRechecks(c *Call) bool {
	changed := func(scalar int) bool { return c.args[scalar].Data != r.passed[scalar] }
	for _, condition := range r.rechecks {
		if !slices.ContainsFunc(r.program.rechecks[condition], changed) {
			continue
		}
		c.values = c.values[:0]
		if !r.program.push(c, condition) || c.values[0] == 0 {
			return false
		}
	}
	return true
}

// push appends e's value to c.values, unless it overflows.
func (p *program) push(c *Call, e *ir.Expr) bool {
	if e.Op == ir.OpVar {
		if index, isScalar := p.scalars[e]; isScalar {
			c.values = append(c.values, ir.FromStored(e.Type, c.args[index].Data))
		} else {
			of := p.extents[e]
			c.values = append(c.values, ir.Value(c.args[of.arg].dims()[of.dim].Extent))
		}
		return true
	}
	base := len(c.values)
	for _, arg := range e.Args {
		if !p.push(c, arg) {
			return false
		}
	}
	value, ok := ir.Fold(e, c.values[base:])
	ok = ok && !overflows(e, c.values[base:])
	c.values = append(c.values[:base], value)
	return ok
}
