package array

import (
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// check is a condition on data. A pipeline that meets it computes something harmless, and the call then fails.
type check struct {
	fails     *node
	message   string
	isSkipped bool // by a lowering that lasts
}

// Checked is the array itself, but a call fails with the message if any element of fails is true. That has its shape.
func (a *Array) Checked(fails *Array, message string) *Array {
	return a.graph.result(a.graph.checked(a.node(), fails.node(), message), a)
}

func (g *Graph) checked(value, fails *node, message string) *node {
	if fails.isEmpty {
		return value
	}
	// Inside a loop nothing is known of the steps afterwards, so the check is always made in place.
	c, isInLoop := &check{fails: fails, message: message}, len(fails.loops) > 0
	if at := slices.IndexFunc(g.checks, func(other *check) bool { return other.fails == fails }); at >= 0 {
		c = g.checks[at]
	} else if !isInLoop {
		g.checks = append(g.checks, c)
	}
	return g.add(&node{
		name: "checked", types: value.types, axes: value.axes, operands: []*node{value, fails}, isFree: true,
		bounds: value.interval,
		element: func(s site, index []coordinate, _ int) *ir.Expr {
			if s.requires || isInLoop {
				s.anchors = nil // an element that is not used must not fail
				return require(s.read(fails, index), s.read(value, index), message)
			}
			c.isSkipped = c.isSkipped || s.lasts
			return s.read(value, index)
		},
	})
}

func require(fails, value *ir.Expr, message string) *ir.Expr {
	holds := ir.Apply(ir.OpNot, fails)
	return must(lang.Apply("require", lang.Of(holds), lang.Of(value), lang.Of(ir.String(message))))
}

// Checks lists the message of each check, in the order in which Failure counts them.
func (g *Graph) Checks() []string {
	return ir.Map(g.checks, func(c *check) string { return c.message })
}

// Failure is an int32 with no axes: 0, or the number of the first check that fails, counted from 1.
func (g *Graph) Failure() *Array {
	first := g.fill(ir.Int(0), nil)
	for i, c := range slices.Backward(g.checks) {
		first = g.apply("failure", func(x ...*ir.Expr) *ir.Expr {
			return ir.Select(x[0], ir.Int(int64(i+1)), x[1])
		}, g.anyOf(c.fails), first)
	}
	return g.newArray(first, true)
}

func (g *Graph) anyOf(conditions *node) *node {
	all := make([]int, len(conditions.axes))
	for i := range all {
		all[i] = i
	}
	bytes := g.apply("astype", func(x ...*ir.Expr) *ir.Expr { return ir.Cast(ir.UInt8, x[0]) }, conditions)
	return g.apply("any", func(x ...*ir.Expr) *ir.Expr {
		return ir.Apply(ir.OpNE, x[0], ir.Number(ir.UInt8, 0))
	}, g.reduced(bytes, "maximum", all))
}

// afterSkippedChecks makes the outputs require what Funcs that are already defined do not.
func (g *Graph) afterSkippedChecks(outputs []*node) []*node {
	for _, c := range g.checks {
		if c.isSkipped {
			outputs = ir.Map(outputs, func(output *node) *node {
				return g.apply("checked", func(x ...*ir.Expr) *ir.Expr {
					return require(x[1], x[0], c.message)
				}, output, g.anyOf(c.fails))
			})
		}
	}
	return outputs
}
