package runtime

import (
	"slices"

	"halgo/internal/ir"
)

// maxRecheckDepth keeps a recheck cheap, since it is evaluated as a tree with no memo.
const maxRecheckDepth = 6

// isRecheck reports whether a condition reads only scalar arguments, as a declared range does. Each
// call tests such a condition afresh, which keeps those scalars out of the signature.
func (p *program) isRecheck(e *ir.Expr) bool {
	if e.Op == ir.OpVar {
		_, isArgument := p.scalars[e]
		return isArgument
	}
	return e.Depth() <= maxRecheckDepth && !e.Has(ir.HasEffect) &&
		!slices.ContainsFunc(e.Args, func(arg *ir.Expr) bool { return !p.isRecheck(arg) })
}

// passesRechecks is false if the call's scalars need the plan worked out again, to be refused.
func (r *resolution) passesRechecks(c *Call) bool {
	for _, condition := range r.rechecks {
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
		c.values = append(c.values, ir.FromStored(e.Type, c.args[p.scalars[e]].Data))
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
