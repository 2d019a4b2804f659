package cpu

import (
	"cmp"
	"math"

	"halgo/internal/arith"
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

// compareLaneAsByte rewrites a comparison of a coordinate with a limit as one of the lane's number, or gives nil.
func (c *chunk) compareLaneAsByte(e *ir.Expr) *ir.Expr {
	if e.Args[0].Type != ir.Int32 || c.variation(e) != byLane || !codegen.IsPure(e) || e.Has(ir.HasFloat) {
		return nil
	}
	left, right := arith.Linearize(e.Args[0]), arith.Linearize(e.Args[1])
	varying, rest := left.Plus(right, -1).Split(func(term arith.Term) bool { return c.varies(term.Atom) })
	if len(varying.Terms) != 1 || varying.Terms[0].Atom != c.lane {
		return nil
	}
	step := varying.Terms[0].Coefficient
	reach := max(step, -step) * int64(c.lanes)
	if reach > math.MaxInt8 {
		return nil
	}
	limit := arith.Widen(arith.Linear{}.Plus(rest, -1)).Expr(ir.Int64)
	limit = arith.Clamp(limit, ir.Number(ir.Int64, -reach), ir.Number(ir.Int64, reach))
	return ir.Apply(e.Op, ir.Cast(ir.Int8, varying.Expr(ir.Int32)), ir.Cast(ir.Int8, limit))
}

// constants gives the value in each lane of what depends on nothing but the lane's number, or nil.
func (c *chunk) constants(e *ir.Expr) []ir.Value {
	const deepest = 8
	var at func(e *ir.Expr, lane int) (ir.Value, bool)
	at = func(e *ir.Expr, lane int) (ir.Value, bool) {
		if e == c.lane {
			return ir.Value(lane), true
		} else if e.Op == ir.OpConst {
			return e.Value, true
		}
		args := make([]ir.Value, len(e.Args))
		for i, arg := range e.Args {
			var ok bool
			if args[i], ok = at(arg, lane); !ok {
				return 0, false
			}
		}
		if len(args) == 0 || e.Op == codegen.OpIntrinsic {
			return 0, false
		}
		return ir.Fold(e, args)
	}
	if e.Has(ir.ReadsMemory|ir.HasEffect|ir.HasFloat) || e.Depth() > deepest {
		return nil
	}
	values := make([]ir.Value, c.lanes)
	for lane := range values {
		var ok bool
		if values[lane], ok = at(e, lane); !ok {
			return nil
		}
	}
	return values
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
	if e.Type.Bits <= 16 || !c.varies(e) || c.constants(ir.Cast(ir.UInt16, e)) != nil {
		return codegen.Converted(ir.UInt16, e)
	}
	if e.Op == ir.OpMod && e.Args[1].Op == ir.OpConst {
		if divisor := e.Args[1].Value.Int(); divisor > 0 && (1<<16)%divisor == 0 && c.low16(e.Args[0]) != nil {
			return codegen.With(ir.OpAnd, c.low16(e.Args[0]), divisor-1)
		}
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
		if args == nil && c.hasX86Integers {
			return cmp.Or(c.mean(ir.UInt16, e), c.highHalf(e))
		}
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
