package arith

import (
	"math"
	"math/bits"

	"halgo/internal/ir"
)

// The ends of a range that is unbounded, or beyond an int64.
const (
	MinusInfinity = math.MinInt64
	Infinity      = math.MaxInt64
)

// span is an inclusive range of integers, with arithmetic that saturates at the infinities.
type span struct{ lo, hi int64 }

func infinite(n int64) bool { return n == MinusInfinity || n == Infinity }

func typeSpan(t ir.Type) span {
	switch {
	case t == ir.UInt64:
		return span{0, Infinity}
	case t.IsInteger():
		return span{t.Lowest().Int(), t.Highest().Int()}
	}
	return span{MinusInfinity, Infinity}
}

func (s span) within(outer span) bool {
	return s.lo >= outer.lo && s.hi <= outer.hi && !infinite(s.lo) && !infinite(s.hi)
}

func (s span) union(other span) span { return span{min(s.lo, other.lo), max(s.hi, other.hi)} }

func (s span) negated() span { return span{times(s.hi, -1), times(s.lo, -1)} }

func (s span) scaled(by int64) span {
	a, b := times(s.lo, by), times(s.hi, by)
	return span{min(a, b), max(a, b)}
}

func (s span) plus(other span) span {
	return span{times(plusUp(times(s.lo, -1), times(other.lo, -1)), -1), plusUp(s.hi, other.hi)}
}

func (s span) corners(other span, f func(a, b int64) int64) span {
	a, b, c, d := f(s.lo, other.lo), f(s.lo, other.hi), f(s.hi, other.lo), f(s.hi, other.hi)
	return span{min(a, b, c, d), max(a, b, c, d)}
}

func (s span) magnitude() int64 { return max(s.hi, times(s.lo, -1)) }

// plusUp adds two upper bounds.
func plusUp(a, b int64) int64 {
	sum := a + b
	switch {
	case a == Infinity || b == Infinity || a > 0 && b > 0 && sum < 0:
		return Infinity
	case a < 0 && b < 0 && sum >= 0:
		return MinusInfinity + 1
	}
	return sum
}

func times(a, b int64) int64 {
	product := a * b
	if a == int64(int32(a)) && b == int64(int32(b)) || a == 0 || b == 0 {
		return product // without the division, which is slow
	}
	if !infinite(a) && !infinite(b) && product/b == a {
		return product
	}
	if (a < 0) == (b < 0) {
		return Infinity
	}
	return MinusInfinity
}

func floorDiv(a, positive int64) int64 {
	if infinite(a) {
		return a
	}
	quotient, _ := ir.Euclid(a, positive)
	return quotient
}

func floorMod(a, positive int64) int64 {
	_, remainder := ir.Euclid(a, positive)
	return remainder
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return max(a, -a)
}

// onesUpTo is the least number of the form 2^k - 1 that is at least n.
func onesUpTo(n int64) int64 { return int64(uint64(1)<<bits.Len64(uint64(n)) - 1) }
