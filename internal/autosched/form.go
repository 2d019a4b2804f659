package autosched

import (
	"math"

	"halgo/internal/ir"
)

// mostVars bounds the pure and reduction variables of one stage.
const mostVars = 16

// regularity says how well a tile's footprint can be known, from best to worst.
type regularity uint8

const (
	affine   regularity = iota // integer multiples of variables, plus a constant
	monotone                   // also divided or clamped, so windows can slide
	bounded                    // within a constant distance of an affine form
	sized                      // depends on the sizes of buffers
	unknown                    // depends on parameters, or wraps around
)

// span is an inclusive range of coordinates.
type span struct{ lo, hi float64 }

var everything = span{math.Inf(-1), math.Inf(1)}

func (s span) extent() float64      { return math.Ceil(s.hi-s.lo-1e-6) + 1 }
func (s span) plus(other span) span { return span{s.lo + other.lo, s.hi + other.hi} }
func (s span) union(other span) span {
	return span{min(s.lo, other.lo), max(s.hi, other.hi)}
}
func (s span) isBounded() bool { return s.hi-s.lo < 1<<31 }

func (s span) times(k float64) span {
	if k == 0 {
		return span{}
	}
	return span{min(s.lo*k, s.hi*k), max(s.lo*k, s.hi*k)}
}

func spanOfCount(n float64) span { return span{0, n - 1} }

// pace is how fast something moves with each of some variables.
type pace [mostVars]float32

// form estimates a coordinate: a sum of multiples of a stage's variables, plus something in offset,
// and within limits. A stage's pure variables are numbered by dimension, and its RVars follow.
type form struct {
	slope          pace
	offset, limits span
	regularity     regularity
	gathers        bool   // depends on data
	identity       uint64 // tells apart the parts that are not affine
}

func constantForm(x float64, r regularity) form {
	return form{offset: span{x, x}, limits: everything, regularity: r}
}

func variableForm(index int) form {
	f := constantForm(0, affine)
	f.slope[index] = 1
	return f
}

func (f form) isFlat() bool     { return f.slope == pace{} }
func (f form) isConstant() bool { return f.isFlat() && f.offset.lo == f.offset.hi }

// reach is the coordinates that f takes as the variables range over spans, ignoring its limits.
func (f *form) reach(vars []span) span {
	total := f.offset
	for i, over := range vars {
		if f.slope[i] != 0 {
			total = total.plus(over.times(float64(f.slope[i])))
		}
	}
	return total
}

// within is reach with the limits applied.
func (f form) within(vars []span) span {
	s := f.reach(vars)
	return span{min(max(s.lo, f.limits.lo), f.limits.hi), max(min(s.hi, f.limits.hi), f.limits.lo)}
}

func (f form) atLeast(r regularity) form {
	f.regularity = max(f.regularity, r)
	return f
}

// marked gives f the identity of a node that is not affine, and what its arguments depend on.
func (f form) marked(e *ir.Expr, args ...form) form {
	hash := uint64(e.Op) + uint64(len(e.Text))<<8
	if e.Op == ir.OpCall {
		hash = e.Hash()
	}
	for _, arg := range args {
		hash = hash*0x9e3779b97f4a7c15 ^ arg.identity ^ math.Float64bits(arg.offset.lo)*31
		for i, slope := range arg.slope {
			hash += uint64(math.Float32bits(slope)) * uint64(2*i+1) * 0x2545f491
		}
		f.gathers = f.gathers || arg.gathers
	}
	f.identity = hash ^ hash>>29
	return f
}

func (f form) scaled(k float64) form {
	for i := range f.slope {
		f.slope[i] *= float32(k)
	}
	f.offset, f.limits, f.identity = f.offset.times(k), f.limits.times(k), f.identity*(math.Float64bits(k)>>40|1)
	return f
}

func sumOfForms(a, b form, vars []span) form {
	if a.limits != everything || b.limits != everything {
		a.limits = a.within(vars).plus(b.within(vars))
	}
	for i := range a.slope {
		a.slope[i] += b.slope[i]
	}
	a.offset, a.identity, a.gathers = a.offset.plus(b.offset), a.identity+b.identity, a.gathers || b.gathers
	return a.atLeast(b.regularity)
}

// anyIn is a coordinate that could be anywhere in a span.
func anyIn(s span, r regularity) form {
	if math.IsNaN(s.lo) || math.IsNaN(s.hi) {
		s = everything
	}
	return form{offset: s, limits: everything, regularity: max(r, bounded)}
}

func eitherForm(a, b form, vars []span) form {
	if a.slope != b.slope {
		return anyIn(a.within(vars).union(b.within(vars)), max(a.regularity, b.regularity, sized))
	}
	a.offset, a.limits = a.offset.union(b.offset), a.limits.union(b.limits)
	return a.atLeast(max(b.regularity, bounded))
}

func lesserForm(a, b form, vars []span) form {
	if a.isFlat() && (!b.isFlat() || a.isConstant()) {
		a, b = b, a
	}
	x, y := a.within(vars), b.within(vars)
	switch {
	case a.isFlat() && b.isFlat():
		result := anyIn(span{min(x.lo, y.lo), min(x.hi, y.hi)}, b.regularity)
		if y.hi > x.hi || a.isConstant() || !a.gathers {
			result = result.atLeast(a.regularity)
		}
		return result
	case b.isConstant() && a.offset.isBounded():
		a.limits.hi = min(a.limits.hi, y.hi)
		return a.atLeast(monotone)
	case a.slope == b.slope:
		return eitherForm(a, b, vars)
	}
	return anyIn(span{min(x.lo, y.lo), min(x.hi, y.hi)}, max(a.regularity, b.regularity, sized))
}
