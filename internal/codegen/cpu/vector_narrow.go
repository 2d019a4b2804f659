package cpu

import (
	"math"

	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// narrowLanes rewrites a node that varies between lanes to use 16-bit lanes, where those are better.
// Twice as many fit a register as of the int32s that most arithmetic on bytes is written in.
func (c *chunk) narrowLanes(e *ir.Expr) *ir.Expr {
	if len(e.Args) == 0 || !e.Args[0].Type.IsInteger() {
		return e
	}
	switch from := e.Args[0].Type; {
	case from.Bits == 8 && (e.Text == codegen.Quotient || e.Text == codegen.Remainder):
		// x86 has no multiply-high of bytes.
		return ir.Cast(e.Type, codegen.InType(ir.UInt16, e))
	case from.Bits <= 16:
	case e.Op == ir.OpCast && e.Type.IsInteger() && !e.Type.IsBool() && e.Type.Bits <= 16:
		if low := c.low16(e.Args[0]); low != nil {
			return ir.Cast(e.Type, low)
		}
	case e.Op.IsComparison():
		if args := c.exact16(e.Args); args != nil {
			return ir.Apply(e.Op, args...)
		}
	}
	return e
}

// low16 computes the low half of a wide integer as a uint16, or gives nil if that needs a wide vector.
func (c *chunk) low16(e *ir.Expr) *ir.Expr {
	low, known := c.lowHalves[e]
	if !known {
		low = c.computeLow16(e)
		c.lowHalves[e] = low
	}
	return low
}

func (c *chunk) computeLow16(e *ir.Expr) *ir.Expr {
	if e.Type.Bits <= 16 || !c.varies(e) {
		return codegen.Converted(ir.UInt16, e)
	}
	var args []*ir.Expr
	switch e.Op {
	case ir.OpCast:
		if e.Args[0].Type.IsInteger() {
			return c.low16(e.Args[0])
		}
	case ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpAnd, ir.OpOr, ir.OpXor, ir.OpNot:
		args = c.lows16(e.Args)
	case ir.OpSelect:
		if sides := c.lows16(e.Args[1:]); sides != nil {
			return ir.Select(e.Args[0], sides[0], sides[1])
		}
	case ir.OpMin, ir.OpMax, ir.OpDiv, ir.OpMod, ir.OpShl, ir.OpShr:
		args = c.exact16(e.Args)
	}
	if args == nil {
		return nil
	}
	return ir.Cast(ir.UInt16, ir.Apply(e.Op, args...))
}

func (c *chunk) lows16(all []*ir.Expr) []*ir.Expr {
	var lows []*ir.Expr
	for _, e := range all {
		if lows = append(lows, c.low16(e)); lows[len(lows)-1] == nil {
			return nil
		}
	}
	return lows
}

// exact16 gives two operands in one 16-bit type that holds their values, or nil.
func (c *chunk) exact16(operands []*ir.Expr) []*ir.Expr {
	fit := func(low, high int64) bool {
		return codegen.Within(operands[0], low, high) && codegen.Within(operands[1], low, high)
	}
	switch {
	case fit(0, math.MaxUint16):
		return c.lows16(operands)
	case fit(math.MinInt16, math.MaxInt16) && c.lows16(operands) != nil:
		return ir.Map(c.lows16(operands), func(low *ir.Expr) *ir.Expr { return codegen.Converted(ir.Int16, low) })
	}
	return nil
}
