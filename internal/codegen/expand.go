package codegen

import (
	"math"
	"math/bits"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// opIntrinsic is the operator of the primitives that only this package makes, about which package arith
// must assume nothing. The node's text is one of the following, or the name of a CUDA function.
const opIntrinsic ir.Op = math.MaxUint8

const (
	shiftLeft  = "<<"       // by less than the width
	shiftRight = ">>"       // by less than the width
	quotient   = "/"        // of a number that is not negative by a positive one
	remainder  = "%"        // likewise
	truncate   = "truncate" // a float to an integer type that can hold it
	scale      = "scale"    // (x, n): x * 2**n for a whole float n, on AVX-512 vectors
	majority   = "majority" // of three words, bit by bit, on AVX-512 vectors
	lesser     = "<"        // (a, b): a < b ? a : b
	greater    = ">"        // (a, b): a > b ? a : b
)

func intrinsic(name string, t ir.Type, args ...*ir.Expr) *ir.Expr {
	return ir.New(ir.Expr{Op: opIntrinsic, Type: t, Text: name, Args: args})
}

// with applies op to e and a constant of its type.
func with(op ir.Op, e *ir.Expr, n int64) *ir.Expr { return ir.Apply(op, e, ir.Number(e.Type, n)) }

func shifted(direction string, e *ir.Expr, count int) *ir.Expr {
	return intrinsic(direction, e.Type, e, ir.Number(e.Type, int64(count)))
}

// isAVX512Vector reports whether e is about to be printed as one.
func (f *function) isAVX512Vector(e *ir.Expr) bool {
	return f.isa.level == avx512 && f.chunk != nil && f.chunk.varies(e)
}

func choose(condition, a, b *ir.Expr) *ir.Expr { return ir.Apply(ir.OpSelect, condition, a, b) }

// expand rewrites a node whose meaning C does not share, a step closer to primitives that both scalars and
// vectors have. It returns a primitive unchanged.
func (f *function) expand(e *ir.Expr) *ir.Expr {
	switch e.Op {
	case ir.OpLoad:
		if e.Type.IsBool() {
			return with(ir.OpNE, ir.New(ir.Expr{Op: ir.OpLoad, Type: ir.UInt8, Ref: e.Ref, Args: e.Args}), 0)
		}
		return e
	case opIntrinsic:
		if f.cuda && e.Text == quotient {
			return cudaQuotient(e)
		}
		return e
	case ir.OpEvent, ir.OpShuffle, ir.OpAnd, ir.OpOr, ir.OpXor, ir.OpNot:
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
		return f.expandCast(e)
	case ir.OpStrict:
		return f.expandStrict(e)
	}
	if len(e.Args) == 0 {
		panic(refuse("operator %d is left in a kernel", e.Op))
	}
	switch t := e.Args[0].Type; {
	case t.IsFloat():
		return f.expandFloat(e)
	case t.IsBool():
		return expandBool(e)
	case e.Op == ir.OpDiv || e.Op == ir.OpMod:
		return expandDivision(e.Op, e.Args[0], e.Args[1])
	case e.Op == ir.OpShl || e.Op == ir.OpShr:
		return expandShift(e.Op, e.Args[0], e.Args[1])
	}
	return e
}

// inType is e computed from its arguments converted to t.
func inType(t ir.Type, e *ir.Expr) *ir.Expr {
	node := *e
	node.Args = ir.Map(e.Args, func(arg *ir.Expr) *ir.Expr { return converted(t, arg) })
	if !e.Op.IsComparison() && !ir.MathFunctions[e.Text].Predicate {
		node.Type = t
	}
	return ir.New(node)
}

func converted(t ir.Type, e *ir.Expr) *ir.Expr {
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
		return inType(ir.UInt8, e)
	}
	return with(ir.OpNE, with(ir.OpAnd, inType(ir.UInt8, e), 1), 0)
}

func (f *function) expandCast(e *ir.Expr) *ir.Expr {
	a, from, to := e.Args[0], e.Args[0].Type, e.Type
	switch {
	case to.IsBool():
		return with(ir.OpNE, a, 0)
	case from.IsBool():
		return choose(a, ir.Number(to, 1), ir.Number(to, 0))
	case isHalf(from) && to == ir.Float32, isHalf(to) && from == ir.Float32:
		return f.expandHalfCast(e)
	case isHalf(from) || isHalf(to):
		return ir.Cast(to, ir.Cast(ir.Float32, a))
	case from.IsFloat() && !to.IsFloat():
		return f.expandTruncation(e)
	case to.IsFloat() && !from.IsFloat() && from != ir.Int32 && within(a, math.MinInt32, math.MaxInt32):
		return ir.Cast(to, ir.Cast(ir.Int32, a))
	}
	return e
}

func isNonNegative(e *ir.Expr) bool { return e.Type.IsUInt() || within(e, 0, math.MaxInt64) }

// expandDivision reduces Euclidean division to that of unsigned numbers. Complementing a negative numerator
// before and after makes the quotient round down.
func expandDivision(op ir.Op, a, b *ir.Expr) *ir.Expr {
	t, unsigned := a.Type, bitsOf(a.Type)
	divisor, constant := b.AsInt()
	positive := within(b, 1, math.MaxInt64)
	switch {
	case constant && divisor > 0 && divisor&(divisor-1) == 0 && op == ir.OpDiv:
		return shifted(shiftRight, a, bits.TrailingZeros64(uint64(divisor)))
	case constant && divisor > 0 && divisor&(divisor-1) == 0:
		return with(ir.OpAnd, a, divisor-1)
	case positive && isNonNegative(a) && op == ir.OpDiv:
		return intrinsic(quotient, t, a, b)
	case positive && isNonNegative(a):
		return intrinsic(remainder, t, a, b)
	}
	negated := func(x, sign *ir.Expr) *ir.Expr { return ir.Apply(ir.OpSub, ir.Apply(ir.OpXor, x, sign), sign) }
	signOf := func(x *ir.Expr) *ir.Expr { return ir.Cast(unsigned, shifted(shiftRight, x, int(t.Bits)-1)) }

	size := converted(unsigned, b)
	if !isNonNegative(b) {
		size = negated(size, signOf(b))
	}
	if !positive {
		size = with(ir.OpMax, size, 1)
	}
	numerator := converted(unsigned, a)
	result := intrinsic(quotient, unsigned, numerator, size)
	if !isNonNegative(a) {
		result = ir.Apply(ir.OpXor, intrinsic(quotient, unsigned, ir.Apply(ir.OpXor, numerator, signOf(a)), size), signOf(a))
	}
	if op == ir.OpMod {
		return ir.Cast(t, ir.Apply(ir.OpSub, numerator, ir.Apply(ir.OpMul, result, size)))
	}
	if !isNonNegative(b) {
		result = negated(result, signOf(b))
	}
	if !positive {
		result = choose(with(ir.OpEQ, b, 0), ir.Number(unsigned, 0), result)
	}
	return ir.Cast(t, result)
}

func expandShift(op ir.Op, a, count *ir.Expr) *ir.Expr {
	t, direction, last := a.Type, shiftLeft, int64(a.Type.Bits)-1
	if op == ir.OpShr {
		direction = shiftRight
	}
	if within(count, 0, last) {
		return intrinsic(direction, t, a, count)
	}
	unsigned := converted(bitsOf(count.Type), count)
	if op == ir.OpShr && t.IsInt() {
		return intrinsic(direction, t, a, ir.Cast(t, with(ir.OpMin, unsigned, last)))
	}
	return choose(with(ir.OpLE, unsigned, last), intrinsic(direction, t, a, with(ir.OpAnd, count, last)), ir.Number(t, 0))
}

// expandTruncation saturates a float, on the sides where it may be out of range, and then converts it.
func (f *function) expandTruncation(e *ir.Expr) *ir.Expr {
	x, to := e.Args[0], e.Type
	if f.cuda && x.Type == ir.Float32 && to.Bits <= 32 {
		return cudaTruncation(x, to)
	}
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
		x = choose(ir.Apply(ir.OpEQ, x, x), x, number(0))
		if low <= to.Lowest().Int() {
			x = ordered(ir.OpMax, x, number(float64(to.Lowest().Int())))
		}
	}
	convert := func(x *ir.Expr) *ir.Expr {
		if to.Bits < 32 {
			return ir.Cast(to, intrinsic(truncate, ir.Int32, x))
		}
		return intrinsic(truncate, to, x)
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
	return choose(ir.Apply(ir.OpLE, limit, original), ir.Const(to, to.Highest()), convert(ordered(ir.OpMin, x, below)))
}
