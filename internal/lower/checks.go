package lower

import (
	"fmt"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// What the host computes and tests before anything runs.

// check adds a test that the host makes before anything runs. The message's parts are strings,
// expressions and lists of expressions.
func (l *lowering) check(cond *ir.Expr, retry ir.Retry, message ...any) {
	if !cond.Is(1) {
		l.checks = append(l.checks, assertion(cond, retry, message...))
	}
}

func assertion(cond *ir.Expr, retry ir.Retry, message ...any) *ir.Assert {
	assert := &ir.Assert{Cond: withoutHints(cond), Retry: retry}
	for _, part := range message {
		switch part := part.(type) {
		case string:
			assert.Message = append(assert.Message, ir.String(part))
		case *ir.Expr:
			assert.Message = append(assert.Message, withoutHints(part))
		case []*ir.Expr:
			assert.Message = append(assert.Message, part...)
		}
	}
	return assert
}

// name has the host compute an expression once, unless it is trivial. What is known of the
// expression is known of its name.
func (l *lowering) name(label string, e *ir.Expr) *ir.Expr {
	if e = withoutHints(e); e.Depth() <= 2 {
		return e
	}
	known := ir.Known{Min: e, Max: e}
	known.Modulus, known.Remainder = arith.Modulus(e)
	variable := l.pool.Variable(label, e.Type, known)
	l.lets = append(l.lets, &ir.Let{Var: variable, Value: e})
	return variable
}

// tailRetry is the variant to try when a region turns out too large.
func (l *lowering) tailRetry() ir.Retry {
	if l.overshoots && l.GPU != nil && l.Fallback == ir.RetryGuarded {
		return ir.RetryTails // the footprint of a shifted tail can be far too cautious, and exact GPU schedules are slow
	} else if l.overshoots {
		return ir.RetryGuarded
	}
	return l.Fallback
}

// checkExternals makes sure that every argument covers what is touched of it.
func (l *lowering) checkExternals(touched footprint) {
	accessed := indexingOf(l.graph)
	for _, external := range touched.storages() {
		region := touched[external]
		for d := range region {
			region[d] = region[d].Map(func(end *ir.Expr) *ir.Expr { return l.name(external.name+".touched", end) })
		}
		external.requireBounded(region)
		empty := region.isEmpty()
		for d, dim := range external.dims {
			external.bindings[d].TouchedMin, external.bindings[d].TouchedMax = region[d].Min, region[d].Max
			last := dim.interval().Max
			subject := fmt.Sprintf("%s buffer %s is accessed at ", external.role, external.name)
			place := fmt.Sprintf(") in dimension %d. %s", d, accessed.remedy(l.graph, external.param, d))
			l.check(arith.Or(empty, arith.LE(dim.min, region[d].Min)), l.tailRetry(),
				subject, region[d].Min, ", which is before the min (", dim.min, place)
			l.check(arith.Or(empty, arith.LE(region[d].Max, last)), l.tailRetry(),
				subject, region[d].Max, ", which is beyond the max (", last, place)
		}
	}
}
