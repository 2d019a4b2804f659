package cpu

import (
	"math"
	"math/bits"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// integerProduct multiplies on x86. For a constant, gcc would take many shifts in place of one instruction.
func (f *function) integerProduct(e *ir.Expr) value {
	t, a, b := e.Type, e.Args[0], e.Args[1]
	factor, isConstant := b.AsInt()
	isShort := func(x *ir.Expr) bool { return codegen.Within(x, math.MinInt16, math.MaxInt16) }
	isWord := func(x *ir.Expr) bool { return codegen.Within(x, math.MinInt32, math.MaxInt32) }
	switch {
	case isConstant && factor == 2: // more units add than shift
		return f.instruction(t, "padd"+sizeLetter(t), f.vector(a), f.vector(a))
	case t.Bits == 64 && isWord(a) && isWord(b):
		return f.instruction(t, "pmuldq", f.vector(a), f.vector(b))
	case t.Bits != 16 && t.Bits != 32, isConstant && bits.OnesCount64(uint64(factor)) == 1:
	case t.Bits == 32 && isShort(a) && isShort(b) && (isConstant || codegen.Within(a, 0, math.MaxInt16) ||
		codegen.Within(b, 0, math.MaxInt16)):
		// This adds the products of the low and of the high halves, and on Intel is twice as fast.
		if isConstant {
			b = ir.Number(t, factor&math.MaxUint16)
		}
		return f.instruction(t, "pmaddwd", f.vector(a), f.vector(b))
	case isConstant:
		return f.instruction(t, "pmull"+sizeLetter(t), f.vector(a), f.vector(b))
	}
	return f.vectorBinary(ir.OpMul, t, f.vector(a), f.vector(b))
}

// addends lists the terms of a sum of a few, and adds up its constants.
func addends(e *ir.Expr) (terms []*ir.Expr, constant int64) {
	const deepest = 2
	var collect func(e *ir.Expr, depth int)
	collect = func(e *ir.Expr, depth int) {
		if n, ok := e.AsInt(); ok {
			constant += n
		} else if e.Op == ir.OpAdd && depth < deepest {
			collect(e.Args[0], depth+1)
			collect(e.Args[1], depth+1)
		} else {
			terms = append(terms, e)
		}
	}
	collect(e, 0)
	return terms, constant
}

// shiftOf recognises a division by a power of two, and gives its logarithm; or else 0.
func shiftOf(e *ir.Expr) int {
	if e.Op != ir.OpShr && e.Op != ir.OpDiv {
		return 0
	}
	switch n, ok := e.Args[1].AsInt(); {
	case !ok || n <= 0:
	case e.Op == ir.OpShr && n < int64(e.Type.Bits):
		return int(n)
	case e.Op == ir.OpDiv && n&(n-1) == 0:
		return bits.TrailingZeros64(uint64(n))
	}
	return 0
}

// inType gives integers in a narrow type that holds their values, or nil if that would take wide vectors.
func (c *chunk) inType(t ir.Type, all []*ir.Expr) (narrow []*ir.Expr) {
	for _, e := range all {
		if !codegen.Within(e, t.Lowest().Int(), t.Highest().Int()) {
			return nil
		}
		for e.Op == ir.OpCast && e.Args[0].Type.IsInteger() && e.Args[0].Type.Bits <= e.Type.Bits && !arith.Wraps(e) {
			e = e.Args[0]
		}
		if t.Bits == 16 {
			e = c.low16(e)
		} else if e.Type.Bits > 8 && c.varies(e) {
			return nil
		}
		if e == nil {
			return nil
		}
		narrow = append(narrow, codegen.Converted(t, e))
	}
	return narrow
}

// The intrinsics that are instructions of x86. They take two narrow integers, whose sum or product does not wrap.
const (
	roundedMean = "pavg"
	highProduct = "pmulh"
)

// mean computes half the sum of two integers in a narrow unsigned type, or gives nil.
func (c *chunk) mean(t ir.Type, e *ir.Expr) *ir.Expr {
	if shiftOf(e) != 1 || e.Type.Bits <= t.Bits {
		return nil
	}
	terms, constant := addends(e.Args[0])
	if len(terms) != 2 || constant != 0 && constant != 1 {
		return nil
	}
	switch terms = c.inType(t, terms); {
	case terms == nil:
		return nil
	case constant == 1:
		return codegen.Intrinsic(roundedMean, t, terms...)
	}
	return ir.Sub(codegen.Intrinsic(roundedMean, t, terms...), codegen.With(ir.OpAnd, ir.Xor(terms[0], terms[1]), 1))
}

// highHalf computes as a uint16 a product of 16-bit integers that loses at least 16 bits, or gives nil.
func (c *chunk) highHalf(e *ir.Expr) *ir.Expr {
	shift := shiftOf(e) - 16
	if shift < 0 || shift > 15 || e.Args[0].Op != ir.OpMul || arith.Wraps(e.Args[0]) {
		return nil
	}
	for _, t := range []ir.Type{ir.UInt16, ir.Int16} {
		if factors := c.inType(t, e.Args[0].Args); factors != nil {
			high := codegen.Intrinsic(highProduct, t, factors...)
			return ir.Cast(ir.UInt16, codegen.Shifted(codegen.ShiftRight, high, shift))
		}
	}
	return nil
}

// narrowInstruction prints a conversion from a wider type as one instruction in its own, or gives false.
func (f *function) narrowInstruction(e *ir.Expr) (value, bool) {
	c, t := f.chunk, e.Type
	if f.isa.level == portable || t.Bits > 16 {
		return value{}, false
	}
	if mean := c.mean(ir.UInt8, e.Args[0]); mean != nil && t.Bits == 8 {
		return f.vector(mean), true
	}
	sum := unclamped(e.Args[0], t)
	if sum == nil || sum == e.Args[0] || sum.Op != ir.OpAdd && sum.Op != ir.OpSub || arith.Wraps(sum) {
		return value{}, false
	}
	terms, name := c.inType(t, sum.Args), map[ir.Op]string{ir.OpAdd: "padd", ir.OpSub: "psub"}[sum.Op]
	if terms == nil {
		return value{}, false
	}
	return f.instruction(t, name+unsignedLetter(t)+"s"+sizeLetter(t), f.vector(terms[0]), f.vector(terms[1])), true
}

func unsignedLetter(t ir.Type) string {
	if t.IsUInt() {
		return "u"
	}
	return ""
}
