package lang

import "halgo/internal/ir"

// The widening, rounding and saturating operators.

func fixedPointOperators() map[string]operator {
	table := map[string]operator{
		"widening_add": unified(func(a, b *ir.Expr) *ir.Expr { return ir.Add(widen(a), widen(b)) }, ir.Add),
		"widening_sub": unified(func(a, b *ir.Expr) *ir.Expr { return ir.Sub(signed(widen(a)), signed(widen(b))) }, ir.Sub),
		"widening_mul": taking(2, func(c call) *ir.Expr {
			a, b := factors(c.args[0], c.args[1])
			return c.named(wideningMul(a, b), a, b)
		}),
		"saturating_add": onWords(SaturatingAdd),
		"saturating_sub": onWords(saturatingSub),
		"halving_add":    onWords(func(a, b *ir.Expr) *ir.Expr { return ir.Add(ir.And(a, b), shr(ir.Xor(a, b), 1)) }),
		"halving_sub": onWords(func(a, b *ir.Expr) *ir.Expr {
			borrow := ir.And(ir.And(ir.Apply(ir.OpNot, a), b), like(a, 1))
			return ir.Sub(ir.Sub(shr(a, 1), shr(b, 1)), borrow)
		}),
		"rounding_halving_add": onWords(func(a, b *ir.Expr) *ir.Expr { return ir.Sub(ir.Or(a, b), shr(ir.Xor(a, b), 1)) }),

		"widening_shift_left":  shifting(func(a, n *ir.Expr) *ir.Expr { return shift(ir.OpShl, widen(a), widen(n)) }),
		"widening_shift_right": shifting(func(a, n *ir.Expr) *ir.Expr { return shift(ir.OpShr, widen(a), widen(n)) }),
		"rounding_shift_left": shifting(func(a, n *ir.Expr) *ir.Expr {
			return bySign(n, shiftLeft(a, n), func(size *ir.Expr) *ir.Expr { return roundingShift(a, size) })
		}),
		"rounding_shift_right": shifting(func(a, n *ir.Expr) *ir.Expr {
			return bySign(n, roundingShift(a, n), func(size *ir.Expr) *ir.Expr { return shiftLeft(a, size) })
		}),
		"mul_shift_right":          multiplyAndShift(func(a, n *ir.Expr) *ir.Expr { return ir.Apply(ir.OpShr, a, n) }),
		"rounding_mul_shift_right": multiplyAndShift(roundingShift),
	}
	for name, op := range map[string]ir.Op{"add": ir.OpAdd, "sub": ir.OpSub, "mul": ir.OpMul} {
		table["widen_right_"+name] = taking(2, func(c call) *ir.Expr {
			a, b := c.args[0], c.args[1]
			require(isWord(a.Type) && a.Type == widen(b).Type, "%s type mismatch %v %v: the second must be an integer "+
				"of the first's signedness and half its width", c.name, a, b)
			return c.named(ir.Apply(op, a, widen(b)), a, b)
		})
	}
	return table
}

// unified expands an operator on operands of one type. If that type may not hold one of them, inWide takes them at
// twice its width instead.
func unified(expand, inWide func(a, b *ir.Expr) *ir.Expr) operator {
	return taking(2, func(c call) *ir.Expr {
		a, b := unify(c.args[0], c.args[1])
		if a.Type.Bits < 64 && (outranges(c.args[0], c.args[1]) || outranges(c.args[1], c.args[0])) {
			wide := widen(a).Type
			return inWide(cast(wide, c.args[0]), cast(wide, c.args[1]))
		}
		return c.named(expand(a, b), a, b)
	})
}

func onWords(expand func(a, b *ir.Expr) *ir.Expr) operator {
	return unified(func(a, b *ir.Expr) *ir.Expr {
		require(isWord(a.Type), "saturating and halving arithmetic needs integer operands, not %v", a.Type)
		return expand(a, b)
	}, func(a, b *ir.Expr) *ir.Expr { return saturate(a.Type.WithBits(int(a.Type.Bits)/2), expand(a, b)) })
}

func shifting(expand func(a, count *ir.Expr) *ir.Expr) operator {
	return taking(2, func(c call) *ir.Expr {
		a, count := c.shiftOperands(1)
		return c.named(expand(a, count), a, count)
	})
}

func widen(e *ir.Expr) *ir.Expr {
	require(e.Type.Bits < 64, "halgo has no type twice as wide as %v", e.Type)
	if e.Type == ir.BFloat16 {
		return cast(ir.Float32, e)
	}
	return cast(e.Type.WithBits(max(8, 2*int(e.Type.Bits))), e)
}

func signed(e *ir.Expr) *ir.Expr {
	if e.Type.IsUInt() {
		return cast(e.Type.WithCode(ir.IntCode), e)
	}
	return e
}

// factors matches widths but not signedness, since the product has room for a mixture.
func factors(a, b *ir.Expr) (*ir.Expr, *ir.Expr) {
	if a.Type.IsInteger() && b.Type.IsInteger() {
		return matchBits(a, b)
	}
	return unify(a, b)
}

func wideningMul(a, b *ir.Expr) *ir.Expr {
	t := commonType(widen(a).Type, widen(b).Type)
	return ir.Mul(cast(t, a), cast(t, b))
}

// SaturatingAdd adds two integers of one type without leaving its range.
func SaturatingAdd(a, b *ir.Expr) *ir.Expr {
	t, zero := a.Type, like(a, 0)
	if t.IsUInt() {
		return ir.Add(ir.Min(a, ir.Sub(highest(t), b)), b)
	}
	return ir.Add(clamp(a, ir.Sub(lowest(t), ir.Min(b, zero)), ir.Sub(highest(t), ir.Max(b, zero))), b)
}

func saturatingSub(a, b *ir.Expr) *ir.Expr {
	t, zero := a.Type, like(a, 0)
	if t.IsUInt() {
		return ir.Sub(ir.Max(a, b), b)
	}
	return ir.Sub(clamp(a, ir.Add(lowest(t), ir.Max(b, zero)), ir.Add(highest(t), ir.Min(b, zero))), b)
}

func shiftLeft(a, count *ir.Expr) *ir.Expr { return ir.Apply(ir.OpShl, a, cast(a.Type, count)) }

// roundingShift shifts right by a count read as unsigned, and adds back the last bit shifted out.
func roundingShift(a, count *ir.Expr) *ir.Expr {
	count = cast(a.Type, count)
	last := ir.Apply(ir.OpShr, a, ir.Sub(count, like(a, 1)))
	return ir.Add(ir.Apply(ir.OpShr, a, count), ir.And(last, cast(a.Type, ir.Apply(ir.OpNE, count, like(a, 0)))))
}

func multiplyAndShift(shiftRight func(a, count *ir.Expr) *ir.Expr) operator {
	return taking(3, func(c call) *ir.Expr {
		a, b := factors(c.args[0], c.args[1])
		c.args[0] = a
		_, count := c.shiftOperands(2)
		require(count.Type.IsUInt(), "%s shift must be unsigned", c.name)
		product := wideningMul(a, b)
		return c.named(saturate(commonType(a.Type, b.Type), shiftRight(product, cast(product.Type, count))), a, b, count)
	})
}
