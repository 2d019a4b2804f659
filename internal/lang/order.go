package lang

import "halgo/internal/ir"

// Comparisons, minima and maxima. They order signed and unsigned integers by value.

func orderOperators() map[string]operator {
	table := map[string]operator{}
	for name, op := range map[string]ir.Op{
		"==": ir.OpEQ, "!=": ir.OpNE, "<": ir.OpLT, "<=": ir.OpLE, ">": ir.OpGT, ">=": ir.OpGE,
	} {
		table[name] = taking(2, func(c call) *ir.Expr { return comparison(op, c) })
	}
	for name, op := range map[string]ir.Op{"min": ir.OpMin, "max": ir.OpMax} {
		table[name] = operator{least: 2, most: unlimited, build: func(c call) *ir.Expr {
			result := c.args[len(c.args)-1]
			for i := len(c.args) - 2; i >= 0; i-- {
				result = extremum(op, c.args[i], result)
			}
			return result
		}}
	}
	return table
}

// outranges reports whether u is unsigned and may not fit the signed type that it has in common with s.
func outranges(u, s *ir.Expr) bool {
	return u.Type.IsUInt() && s.Type.IsInt() && u.Type.Bits >= s.Type.Bits
}

// unifyByValue is unify, with another type if that one may not hold both. It leaves a uint64 and a signed integer that
// may be negative as they are, since no type holds those.
func unifyByValue(a, b *ir.Expr) (*ir.Expr, *ir.Expr) {
	switch {
	case outranges(b, a):
		b, a = unifyByValue(b, a)
		return a, b
	case !outranges(a, b) || Lossless(a.Type.WithCode(ir.IntCode), a) != nil:
		return unify(a, b)
	case Lossless(a.Type, b) != nil:
		return a, cast(a.Type, b)
	case a.Type == ir.UInt64:
		return a, b
	}
	return unify(signed(widen(a)), b)
}

var mirrored = map[ir.Op]ir.Op{
	ir.OpEQ: ir.OpEQ, ir.OpNE: ir.OpNE, ir.OpLT: ir.OpGT, ir.OpLE: ir.OpGE, ir.OpGT: ir.OpLT, ir.OpGE: ir.OpLE,
}

func comparison(op ir.Op, c call) *ir.Expr {
	a, b := c.args[0], c.args[1]
	switch {
	case a.Type.IsFloat() || b.Type.IsFloat():
		a, b = c.adapted()
	case c.literals[1] && !c.literals[0] && Lossless(a.Type, b) != nil:
		b = cast(a.Type, b)
	case c.literals[0] && !c.literals[1] && Lossless(b.Type, a) != nil:
		a = cast(b.Type, a)
	case outranges(b, a):
		return compareSigned(op, a, b)
	case outranges(a, b):
		return compareSigned(mirrored[op], b, a)
	}
	return binary(op, a, b)
}

// compareSigned compares a signed integer with an unsigned one that outranges it. It takes no wider type, and leaves
// s alone on one side, so that a condition on a coordinate can still be solved.
func compareSigned(op ir.Op, s, u *ir.Expr) *ir.Expr {
	t := u.Type.WithCode(ir.IntCode)
	if fitted := Lossless(t, u); fitted != nil {
		return binary(op, s, fitted)
	}
	s = cast(t, s)
	switch op {
	case ir.OpEQ:
		return ir.And(ir.Apply(op, s, cast(t, u)), ir.Apply(ir.OpGE, s, like(s, 0)))
	case ir.OpNE:
		return ir.Or(ir.Apply(op, s, cast(t, u)), isNegative(s))
	case ir.OpLE, ir.OpGT:
		return ir.Apply(op, s, saturate(t, u))
	}
	previous := cast(t, ir.Sub(ir.Min(u, ir.Const(u.Type, t.Highest()+1)), like(u, 1))) // u - 1, saturated
	if op == ir.OpLT {
		return ir.Apply(ir.OpLE, s, previous)
	}
	return ir.Apply(ir.OpGT, s, previous)
}

// extremum has its operands' common type, unless the result may not fit that.
func extremum(op ir.Op, a, b *ir.Expr) *ir.Expr {
	if outranges(a, b) {
		a, b = b, a
	}
	switch {
	case !outranges(b, a):
	case Lossless(b.Type.WithCode(ir.IntCode), b) != nil:
	case op == ir.OpMin, b.Text == "abs" && b.Type.Bits >= 32: // only an overflow has a magnitude that does not fit
		b = saturate(b.Type.WithCode(ir.IntCode), b)
	case b.Type == ir.UInt64:
		a = saturate(b.Type, a)
	default:
		b = signed(widen(b))
	}
	return binary(op, a, b)
}

// Beats is the condition on which a search for the least (ir.OpMin) or the greatest value takes a candidate in place
// of the best so far. The first NaN beats everything.
func Beats(seeks ir.Op, candidate, best *ir.Expr) *ir.Expr {
	better, noBetter := ir.OpGT, ir.OpLE
	if seeks == ir.OpMin {
		better, noBetter = ir.OpLT, ir.OpGE
	}
	if !best.Type.IsFloat() {
		return ir.Apply(better, candidate, best)
	}
	return ir.And(ir.Apply(ir.OpNot, ir.Apply(noBetter, candidate, best)), ir.Apply(ir.OpEQ, best, best))
}

// WithoutNaN gives the comparison of candidate and best that a use of Beats on floats is where neither is NaN. It
// gives any other condition back, with false.
func WithoutNaN(condition *ir.Expr) (*ir.Expr, bool) {
	if condition.Op != ir.OpAnd || condition.Args[0].Op != ir.OpNot || condition.Args[1].Op != ir.OpEQ {
		return condition, false
	}
	best := condition.Args[1].Args[0]
	for _, candidate := range condition.Args[0].Args[0].Args {
		for seeks, better := range map[ir.Op]ir.Op{ir.OpMin: ir.OpLT, ir.OpMax: ir.OpGT} {
			if ir.Equal(condition, Beats(seeks, candidate, best)) {
				return ir.Apply(better, candidate, best), true
			}
		}
	}
	return condition, false
}
