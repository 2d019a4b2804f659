package codegen

import (
	"math"
	"math/bits"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// OpIntrinsic is the operator of the primitives that only the printers make, about which package arith
// must assume nothing. The node's text is one of the following, a name of a dialect's own, or a function to call.
const OpIntrinsic ir.Op = math.MaxUint8

// The intrinsics that every dialect has.
const (
	ShiftLeft  = "<<"       // by less than the width
	ShiftRight = ">>"       // by less than the width
	Quotient   = "/"        // of a number that is not negative by a positive one
	Remainder  = "%"        // likewise
	Truncate   = "truncate" // a float to an integer type that can hold it
	Lesser     = "<"        // (a, b): a < b ? a : b
	Greater    = ">"        // (a, b): a > b ? a : b
)

// Intrinsic makes a node of [OpIntrinsic].
func Intrinsic(name string, t ir.Type, args ...*ir.Expr) *ir.Expr {
	return ir.New(ir.Expr{Op: OpIntrinsic, Type: t, Text: name, Args: args})
}

// With applies op to e and a constant of its type.
func With(op ir.Op, e *ir.Expr, n int64) *ir.Expr { return ir.Apply(op, e, ir.Number(e.Type, n)) }

// Shifted is e after a [ShiftLeft] or [ShiftRight] by a constant.
func Shifted(direction string, e *ir.Expr, count int) *ir.Expr {
	return Intrinsic(direction, e.Type, e, ir.Number(e.Type, int64(count)))
}

// Expand rewrites a node whose meaning C does not share, a step closer to primitives that both scalars and
// vectors have. It returns a primitive unchanged.
func (f *Function) Expand(e *ir.Expr) *ir.Expr {
	if own := f.dialect.Rewrite(e); own != nil {
		return own
	}
	switch e.Op {
	case ir.OpLoad:
		if e.Type.IsBool() {
			return With(ir.OpNE, ir.New(ir.Expr{Op: ir.OpLoad, Type: ir.UInt8, Ref: e.Ref, Args: e.Args}), 0)
		}
		return e
	case OpIntrinsic, ir.OpAnd, ir.OpOr, ir.OpXor, ir.OpNot:
		return e
	case ir.OpGT:
		return ir.Apply(ir.OpLT, e.Args[1], e.Args[0])
	case ir.OpGE:
		return ir.Apply(ir.OpLE, e.Args[1], e.Args[0])
	case ir.OpSelect:
		if c := e.Args[0]; e.Type.IsBool() {
			return ir.Apply(ir.OpOr, ir.Apply(ir.OpAnd, c, e.Args[1]), ir.Apply(ir.OpAnd, ir.Apply(ir.OpNot, c), e.Args[2]))
		}
		return e
	case ir.OpReinterpret:
		if e.Type.IsBool() || e.Args[0].Type.IsBool() {
			return ir.Cast(e.Type, e.Args[0])
		}
		return e
	case ir.OpCast:
		return expandCast(e)
	case ir.OpStrict:
		return e.Args[0] // a dialect has taken those that could fuse
	}
	if len(e.Args) == 0 {
		panic(Refuse("operator %d is left in a kernel", e.Op))
	}
	switch t := e.Args[0].Type; {
	case t.IsFloat():
		return expandFloat(e)
	case t.IsBool():
		return expandBool(e)
	case e.Op == ir.OpDiv || e.Op == ir.OpMod:
		return expandDivision(e.Op, e.Args[0], e.Args[1])
	case e.Op == ir.OpShl || e.Op == ir.OpShr:
		return expandShift(e.Op, e.Args[0], e.Args[1])
	}
	return e
}

// InType is e computed from its arguments converted to t.
func InType(t ir.Type, e *ir.Expr) *ir.Expr {
	node := *e
	node.Args = ir.Map(e.Args, func(arg *ir.Expr) *ir.Expr { return Converted(t, arg) })
	if !e.Op.IsComparison() && !ir.MathFunctions[e.Text].Predicate {
		node.Type = t
	}
	return ir.New(node)
}

// Converted is a cast, which is folded if e is a constant.
func Converted(t ir.Type, e *ir.Expr) *ir.Expr {
	if e.Op == ir.OpConst {
		return ir.Const(t, ir.Convert(e.Type, t, e.Value))
	}
	return ir.Cast(t, e)
}

func expandBool(e *ir.Expr) *ir.Expr {
	switch {
	case e.Op == ir.OpMath && e.Text == "popcount":
		return e.Args[0]
	case e.Op == ir.OpMath:
		return ir.Apply(ir.OpNot, e.Args[0])
	case e.Op.IsComparison():
		return InType(ir.UInt8, e)
	}
	return With(ir.OpNE, With(ir.OpAnd, InType(ir.UInt8, e), 1), 0)
}

func expandCast(e *ir.Expr) *ir.Expr {
	a, from, to := e.Args[0], e.Args[0].Type, e.Type
	switch {
	case to.IsBool():
		return With(ir.OpNE, a, 0)
	case from.IsBool():
		return ir.Select(a, ir.Number(to, 1), ir.Number(to, 0))
	case IsHalfCast(e):
		return expandHalfCast(e)
	case IsHalf(from) || IsHalf(to):
		return ir.Cast(to, ir.Cast(ir.Float32, a))
	case from.IsFloat() && !to.IsFloat():
		return expandTruncation(e)
	case to.IsFloat() && !from.IsFloat() && from != ir.Int32 && Within(a, math.MinInt32, math.MaxInt32):
		return ir.Cast(to, ir.Cast(ir.Int32, a))
	}
	return e
}

func isNonNegative(e *ir.Expr) bool { return e.Type.IsUInt() || Within(e, 0, math.MaxInt64) }

// expandDivision reduces Euclidean division to that of unsigned numbers. Complementing a negative numerator
// before and after makes the quotient round down.
func expandDivision(op ir.Op, a, b *ir.Expr) *ir.Expr {
	t, unsigned := a.Type, BitsOf(a.Type)
	divisor, constant := b.AsInt()
	positive := Within(b, 1, math.MaxInt64)
	switch {
	case constant && divisor > 0 && divisor&(divisor-1) == 0 && op == ir.OpDiv:
		return Shifted(ShiftRight, a, bits.TrailingZeros64(uint64(divisor)))
	case constant && divisor > 0 && divisor&(divisor-1) == 0:
		return With(ir.OpAnd, a, divisor-1)
	case positive && isNonNegative(a) && op == ir.OpDiv:
		return Intrinsic(Quotient, t, a, b)
	case positive && isNonNegative(a):
		return Intrinsic(Remainder, t, a, b)
	}
	negated := func(x, sign *ir.Expr) *ir.Expr { return ir.Apply(ir.OpSub, ir.Apply(ir.OpXor, x, sign), sign) }
	signOf := func(x *ir.Expr) *ir.Expr { return ir.Cast(unsigned, Shifted(ShiftRight, x, int(t.Bits)-1)) }

	size := Converted(unsigned, b)
	if !isNonNegative(b) {
		size = negated(size, signOf(b))
	}
	if !positive {
		size = With(ir.OpMax, size, 1)
	}
	numerator := Converted(unsigned, a)
	result := Intrinsic(Quotient, unsigned, numerator, size)
	if !isNonNegative(a) {
		result = ir.Apply(ir.OpXor, Intrinsic(Quotient, unsigned, ir.Apply(ir.OpXor, numerator, signOf(a)), size), signOf(a))
	}
	if op == ir.OpMod {
		return ir.Cast(t, ir.Apply(ir.OpSub, numerator, ir.Apply(ir.OpMul, result, size)))
	}
	if !isNonNegative(b) {
		result = negated(result, signOf(b))
	}
	if !positive {
		result = ir.Select(With(ir.OpEQ, b, 0), ir.Number(unsigned, 0), result)
	}
	return ir.Cast(t, result)
}

func expandShift(op ir.Op, a, count *ir.Expr) *ir.Expr {
	t, direction, last := a.Type, ShiftLeft, int64(a.Type.Bits)-1
	if op == ir.OpShr {
		direction = ShiftRight
	}
	if Within(count, 0, last) {
		return Intrinsic(direction, t, a, count)
	}
	unsigned := Converted(BitsOf(count.Type), count)
	if op == ir.OpShr && t.IsInt() {
		return Intrinsic(direction, t, a, ir.Cast(t, With(ir.OpMin, unsigned, last)))
	}
	return ir.Select(With(ir.OpLE, unsigned, last), Intrinsic(direction, t, a, With(ir.OpAnd, count, last)),
		ir.Number(t, 0))
}

// expandTruncation saturates a float, on the sides where it may be out of range, and then converts it.
func expandTruncation(e *ir.Expr) *ir.Expr {
	x, to := e.Args[0], e.Type
	if to.Bits == 64 {
		x = ir.Cast(ir.Float64, x)
	}
	number := func(n float64) *ir.Expr { return ir.Float(x.Type, n) }
	low, high := arith.Range(ir.Cast(ir.Int64, e.Args[0]))
	original := x
	switch {
	case x.Op == ir.OpMax && x.Args[1].Op == ir.OpConst && x.Args[1].Value.Float() == 0:
		x = ordered(ir.OpMax, x.Args[0], number(0))
	case to.IsUInt() || low >= 0:
		x = ordered(ir.OpMax, x, number(0)) // which also replaces NaN
	default:
		x = ir.Select(ir.Apply(ir.OpEQ, x, x), x, number(0))
		if low <= to.Lowest().Int() {
			x = ordered(ir.OpMax, x, number(float64(to.Lowest().Int())))
		}
	}
	convert := func(x *ir.Expr) *ir.Expr {
		if to.Bits < 32 {
			return ir.Cast(to, Intrinsic(Truncate, ir.Int32, x))
		}
		return Intrinsic(Truncate, to, x)
	}
	limit := number(float64(uint64(to.Highest())))
	switch {
	case high < math.MaxInt64 && uint64(high) <= uint64(to.Highest()):
		return convert(x)
	case to.Bits < x.Type.Bits:
		return convert(ordered(ir.OpMin, x, limit))
	}
	// The type's greatest value rounded up to the limit, so the float below that is the last to fit.
	below := ir.Const(x.Type, ir.FromStored(x.Type, limit.Value.Stored(x.Type)-1))
	return ir.Select(ir.Apply(ir.OpLE, limit, original), ir.Const(to, to.Highest()), convert(ordered(ir.OpMin, x, below)))
}
