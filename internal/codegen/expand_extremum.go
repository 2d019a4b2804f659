package codegen

import (
	"math"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// The minimum and maximum of floats, which keep NaN and put -0 below +0.

// ordered is a < b ? a : b, or the same with >, so it gives b on a tie or if either is NaN. x86 has it
// as one instruction.
func ordered(op ir.Op, a, b *ir.Expr) *ir.Expr {
	if op == ir.OpMin {
		return Intrinsic(Lesser, a.Type, a, b)
	}
	return Intrinsic(Greater, a.Type, a, b)
}

// ExpandExtremum makes the minimum or maximum of floats from an ordered one, which it corrects where the first
// operand should have won. Majority is the bitwise vote of three words, or nil if no one instruction does that.
func ExpandExtremum(e *ir.Expr, majority func(a, b, c *ir.Expr) *ir.Expr) *ir.Expr {
	a, b := e.Args[1], e.Args[0] // a reduction's total tends to come first, and should wait for little
	if b.Op == ir.OpConst || arith.MayBeNaN(a) && !arith.MayBeNaN(b) {
		a, b = b, a
	}
	losesNaN, losesZero := arith.MayBeNaN(a), mayBeMinusZero(a)
	if e.Op == ir.OpMax {
		losesZero = mayBeMinusZero(b) && (a.Op != ir.OpConst || a.Value == 0)
	}
	if !losesNaN && !losesZero {
		return ordered(e.Op, a, b)
	}

	t := BitsOf(e.Type)
	bits := func(x *ir.Expr) *ir.Expr { return ir.Reinterpret(t, x) }
	result, swapped, allButSign := bits(ordered(e.Op, a, b)), bits(ordered(e.Op, b, a)), ir.Const(t, t.Highest()>>1)
	switch {
	case e.Op == ir.OpMin: // a NaN stays one whatever other bits are set
		return ir.Reinterpret(e.Type, ir.Or(result, swapped))
	case losesNaN && majority != nil:
		return ir.Reinterpret(e.Type, majority(allButSign, swapped, result))
	case losesZero:
		result = ir.And(result, ir.Or(bits(a), allButSign))
	}
	if losesNaN {
		result = ir.Or(result, ir.Select(ir.Apply(ir.OpNE, a, a), ir.Const(t, t.Highest()), ir.Number(t, 0)))
	}
	return ir.Reinterpret(e.Type, result)
}

func mayBeMinusZero(e *ir.Expr) bool {
	switch {
	case e.Op == ir.OpConst:
		return e.Value.Float() == 0 && math.Signbit(e.Value.Float())
	case e.Op == ir.OpCast:
		return e.Args[0].Type.IsFloat()
	}
	return e.Text != "abs"
}
