package model

import "math"

const (
	// almostOne is the most that rounding a coordinate down takes off it.
	almostOne = 0.99
	// roundingSlack keeps the error of a float from adding a point to an extent.
	roundingSlack = 1e-6
)

// Span is an inclusive range of coordinates. The zero Span is one point. A box is a Span for each dimension.
type Span struct{ lo, hi float64 }

var everything = Span{math.Inf(-1), math.Inf(1)}

// SpanOfCount is n coordinates, from 0.
func SpanOfCount(n float64) Span { return Span{0, n - 1} }

// Extent is the number of coordinates.
func (s Span) Extent() float64 { return math.Ceil(s.hi-s.lo-roundingSlack) + 1 }

// AlignedTo widens s to whole runs of n, which start at multiples of n.
func (s Span) AlignedTo(n float64) Span {
	return Span{math.Floor(s.lo/n) * n, math.Ceil((s.hi+1)/n)*n - 1}
}

func (s Span) plus(other Span) Span  { return Span{s.lo + other.lo, s.hi + other.hi} }
func (s Span) union(other Span) Span { return Span{min(s.lo, other.lo), max(s.hi, other.hi)} }
func (s Span) isBounded() bool       { return s.hi-s.lo < 1<<31 }

func (s Span) times(k float64) Span {
	if k == 0 {
		return Span{}
	}
	return Span{min(s.lo*k, s.hi*k), max(s.lo*k, s.hi*k)}
}

// Volume is the number of points in a box.
func Volume(box []Span) float64 {
	total := 1.0
	for _, s := range box {
		total *= s.Extent()
	}
	return total
}
