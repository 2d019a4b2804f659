package arith

import (
	"math"
	"slices"

	"halgo/internal/ir"
)

// Constant bounds on floats.

// truncatedSpan bounds a float converted to the integer type t. It holds for NaN too, which
// converts to zero.
func truncatedSpan(t ir.Type, e *ir.Expr) span {
	lo, hi := floatBounds(e, 6)
	if t.IsBool() || t == ir.UInt64 {
		return typeSpan(t)
	}
	convert := func(x float64) int64 { return ir.Convert(ir.Float64, t, ir.FloatValue(ir.Float64, x)).Int() }
	return span{convert(lo), convert(hi)}.union(span{})
}

// floatBounds bounds every value of e but NaN, looking at most depth nodes down.
func floatBounds(e *ir.Expr, depth int) (lo, hi float64) {
	everything := func() (float64, float64) { return math.Inf(-1), math.Inf(1) }
	switch {
	case e.Op == ir.OpConst && !math.IsNaN(e.Value.Float()):
		return e.Value.Float(), e.Value.Float()
	case depth == 0 || len(e.Args) == 0 || e.Op == ir.OpLoad:
		return everything()
	case e.Op.IsHint():
		return floatBounds(e.Args[0], depth-1)
	case e.Op == ir.OpCast && e.Args[0].Type.IsInteger() && e.Args[0].Type != ir.UInt64:
		s := spanOf(e.Args[0])
		return ir.Convert(ir.Int64, e.Type, ir.Value(s.lo)).Float(), ir.Convert(ir.Int64, e.Type, ir.Value(s.hi)).Float()
	case e.Op == ir.OpMath && ir.MathFunctions[e.Text].Exact && ir.MathFunctions[e.Text].Increasing:
		lo, hi = floatBounds(e.Args[0], depth-1)
		return foldEnds(e, lo, hi)
	case e.Op != ir.OpMin && e.Op != ir.OpMax && e.Op != ir.OpAdd && e.Op != ir.OpSub && e.Op != ir.OpMul:
		return everything()
	}
	// With a constant on the right these are monotonic.
	constant := e.Args[1]
	if constant.Op != ir.OpConst {
		return everything()
	}
	lo, hi = floatBounds(e.Args[0], depth-1)
	lo, hi = foldEnds(e, lo, hi, constant.Value)
	if e.Op == ir.OpMin || e.Op == ir.OpMax {
		return lo, hi
	}
	// A fused multiply-add skips one rounding, so allow for a few.
	slack := max(math.Abs(lo), math.Abs(hi)) * 0x1p-20
	if e.Type.Bits == 16 || math.IsInf(slack, 0) {
		slack = 0
	}
	return lo - slack, hi + slack
}

// MayBeNaN is false only for a float that never is.
func MayBeNaN(e *ir.Expr) bool {
	budget := 64
	return math.IsNaN(floatMagnitude(e, &budget))
}

// floatMagnitude bounds the absolute value of e, looking at no more nodes than the budget. It is NaN if e may be.
func floatMagnitude(e *ir.Expr, budget *int) float64 {
	*budget--
	of := func(position int) float64 { return floatMagnitude(e.Args[position], budget) }
	finite := func(position int) float64 { // a sum or product of infinities may be NaN
		size := of(position)
		return size + (size - size)
	}
	rounded := func(size float64) float64 { return ir.FloatValue(e.Type, size*(1+0x1p-7)).Float() }
	switch {
	case e.Op == ir.OpConst:
		return math.Abs(e.Value.Float())
	case *budget < 0:
	case e.Op == ir.OpCast && e.Args[0].Type.IsInteger():
		return rounded(math.Ldexp(1, int(e.Args[0].Type.Bits)))
	case e.Op == ir.OpCast, e.Op.IsHint():
		return rounded(of(0))
	case e.Op == ir.OpMath && slices.Contains([]string{"abs", "floor", "ceil", "trunc", "round"}, e.Text):
		return rounded(of(0) + 1)
	case e.Op == ir.OpMin, e.Op == ir.OpMax, e.Op == ir.OpSelect:
		return max(of(len(e.Args)-2), of(len(e.Args)-1))
	case e.Op == ir.OpAdd, e.Op == ir.OpSub:
		return rounded(finite(0) + finite(1))
	case e.Op == ir.OpMul:
		return rounded(finite(0) * finite(1))
	case e.Op == ir.OpDiv && e.Args[1].Op == ir.OpConst && of(1) != 0:
		return rounded(finite(0) / of(1))
	}
	return math.NaN()
}

func foldEnds(e *ir.Expr, lo, hi float64, others ...ir.Value) (float64, float64) {
	at := func(x float64) float64 {
		v, _ := ir.Fold(e, append([]ir.Value{ir.FloatValue(ir.Float64, x)}, others...))
		return v.Float()
	}
	a, b := at(lo), at(hi)
	if math.IsNaN(a) || math.IsNaN(b) {
		return math.Inf(-1), math.Inf(1)
	}
	return min(a, b), max(a, b)
}
