package arith

import (
	"slices"

	"halgo/internal/ir"
)

// Constant bounds on integers, and which operations may wrap.

// Range gives constant bounds on an integer or Bool expression. For a uint64, a high end of
// Infinity stands for every value from 2^63 - 1 up.
func Range(e *ir.Expr) (lo, hi int64) {
	s := spanOf(e)
	return s.lo, s.hi
}

// NonNegative reports whether e's range shows that it is at least zero.
func NonNegative(e *ir.Expr) bool { return spanOf(e).lo >= 0 }

// Wraps reports whether node e, an integer sum, difference, product, quotient, left shift or cast,
// may differ from the same operation on unbounded integers.
func Wraps(e *ir.Expr) bool {
	if e.Op == ir.OpConst {
		return false
	}
	return ranged(e).wraps
}

func spanOf(e *ir.Expr) span {
	if n, ok := e.AsInt(); ok {
		return span{n, n}
	}
	return ranged(e).span
}

func ranged(e *ir.Expr) *memo {
	m := memoOf(e)
	if m.hasSpan {
		return m
	}
	limits := typeSpan(e.Type)
	m.span, m.hasSpan = limits, true
	if !e.Type.IsInteger() {
		return m
	}
	raw, mayOverflow := rawSpan(e)
	m.hugeMultiplier = hasHugeMultiplier(e)
	assumed := isIndexArithmetic(e) && e.Op != ir.OpCast && e.Op != ir.OpShl && !m.hugeMultiplier
	switch {
	case raw.lo > raw.hi: // in code that never runs
	case !mayOverflow || raw.within(limits) || assumed:
		if clipped := (span{max(raw.lo, limits.lo), min(raw.hi, limits.hi)}); clipped.lo < clipped.hi || clipped == raw {
			m.span = clipped
		}
	default:
		m.wraps = true
	}
	return m
}

// IsHash reports whether e is arithmetic on coordinates that is meant to wrap, and is not assumed never to.
func IsHash(e *ir.Expr) bool { return isSum(e) && ranged(e).hugeMultiplier && Wraps(e) }

// LeastHashMultiplier is more than any coordinate is scaled by.
const LeastHashMultiplier = 1 << 24

// hasHugeMultiplier reports whether an int32 sum scales something by more than any coordinate is.
func hasHugeMultiplier(e *ir.Expr) bool {
	return e.Type == ir.Int32 && isSum(e) && slices.ContainsFunc(e.Args, func(arg *ir.Expr) bool {
		if n, constant := arg.AsInt(); constant {
			return e.Op == ir.OpMul && max(n, -n) >= LeastHashMultiplier
		}
		return isSum(arg) && ranged(arg).hugeMultiplier
	})
}

// rawSpan bounds e as if its type had no limits.
func rawSpan(e *ir.Expr) (s span, mayOverflow bool) {
	unknown := typeSpan(e.Type)
	switch e.Op {
	case ir.OpVar:
		if symbol := e.Symbol(); symbol != nil {
			if symbol.Min != nil {
				unknown.lo = spanOf(symbol.Min).lo
			}
			if symbol.Max != nil {
				unknown.hi = spanOf(symbol.Max).hi
			}
		}
	case ir.OpCast:
		if from := e.Args[0]; from.Type.IsInteger() && !e.Type.IsBool() {
			return spanOf(from), from.Type.Code != e.Type.Code || from.Type.Bits > e.Type.Bits
		} else if from.Type.IsFloat() {
			return truncatedSpan(e.Type, from), false
		}
	case ir.OpSelect:
		return spanOf(e.Args[1]).union(spanOf(e.Args[2])), false
	case ir.OpMath:
		if !e.Type.IsBool() {
			return span{0, int64(e.Type.Bits)}, false
		}
	case ir.OpLikely, ir.OpLikelyIfInnermost, ir.OpPromise, ir.OpStrict, ir.OpNamed, ir.OpEvent:
		return spanOf(e.Args[0]), false
	case ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpDiv, ir.OpShl:
		return arithmeticSpan(e.Op, spanOf(e.Args[0]), spanOf(e.Args[1])), true
	case ir.OpMod, ir.OpMin, ir.OpMax, ir.OpAnd, ir.OpOr, ir.OpXor, ir.OpShr:
		s = containedSpan(e.Op, spanOf(e.Args[0]), spanOf(e.Args[1]), unknown)
		if isAbsolute(e) {
			s.lo = max(s.lo, 0)
		}
		return s, false
	}
	return unknown, false
}

// isAbsolute recognises max(a, -a).
func isAbsolute(e *ir.Expr) bool {
	if e.Op != ir.OpMax || !isIndexType(e.Type) {
		return false
	}
	sum := Linearize(e.Args[0]).Plus(Linearize(e.Args[1]), 1)
	return len(sum.Terms) == 0 && sum.Constant == 0
}

func arithmeticSpan(op ir.Op, a, b span) span {
	switch {
	case op == ir.OpAdd:
		return a.plus(b)
	case op == ir.OpSub:
		return a.plus(b.negated())
	case op == ir.OpMul:
		return a.corners(b, times)
	case op == ir.OpShl && b.within(span{0, 62}):
		return a.corners(span{1 << b.lo, 1 << b.hi}, times)
	case op == ir.OpShl:
		return span{MinusInfinity, Infinity}
	case b.lo > 0 && !infinite(b.hi):
		return a.corners(b, floorDiv)
	case b.lo >= 0:
		return a.union(span{})
	}
	return span{times(a.magnitude(), -1), a.magnitude()}
}

// containedSpan bounds the operators that cannot overflow.
func containedSpan(op ir.Op, a, b, unknown span) span {
	switch {
	case op == ir.OpMin:
		return span{min(a.lo, b.lo), min(a.hi, b.hi)}
	case op == ir.OpMax:
		return span{max(a.lo, b.lo), max(a.hi, b.hi)}
	case op == ir.OpMod:
		highest := max(plusUp(b.magnitude(), -1), 0)
		if a.lo >= 0 {
			highest = min(highest, a.hi)
		}
		return span{0, highest}
	case op == ir.OpShr && b.within(span{0, 62}):
		return a.corners(span{1 << b.lo, 1 << b.hi}, floorDiv)
	case op == ir.OpShr:
		return a.union(span{})
	case op == ir.OpAnd && a.lo >= 0 && b.lo >= 0:
		return span{0, min(a.hi, b.hi)}
	case op == ir.OpAnd && a.lo >= 0:
		return span{0, a.hi}
	case op == ir.OpAnd && b.lo >= 0:
		return span{0, b.hi}
	case op != ir.OpAnd && a.lo >= 0 && b.lo >= 0:
		return span{0, onesUpTo(max(a.hi, b.hi))}
	}
	return unknown
}
