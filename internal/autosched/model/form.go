package model

import (
	"math"

	"halgo/internal/ir"
)

// MostVars bounds the pure and reduction variables of one stage.
const MostVars = 16

// Regularity says how well a tile's footprint can be known, from best to worst.
type Regularity uint8

// The regularities.
const (
	Affine   Regularity = iota // integer multiples of variables, plus a constant
	Monotone                   // also divided or clamped, so windows can slide
	Bounded                    // within a constant distance of an affine form
	Sized                      // depends on the sizes of buffers
	Unknown                    // depends on parameters, or wraps around
)

// Slope is the coefficient of each of some variables.
type Slope [MostVars]float32

// Form estimates a coordinate: a sum of multiples of a stage's variables, plus something in offset,
// and within limits. A stage's pure variables are numbered by dimension, and its RVars follow.
//
// In a stage over (x, y), clamp(2*x+1, 0, 99) has the slope {2, 0}, the offset [1, 1] and the limits [0, 99],
// and is Monotone. A byte that is loaded has no slope and the offset [0, 255], and Gathers.
type Form struct {
	Slope          Slope
	offset, limits Span
	Regularity     Regularity
	Motion         Regularity // the same, but for addends that have one value throughout a call
	Gathers        bool       // depends on data
	isGuess        bool       // its slopes, or its one value, depend on an integer of which nothing is known
	identity       uint64     // tells apart the parts that are not affine
}

func constantForm(x float64, r Regularity) Form {
	return Form{offset: Span{x, x}, limits: everything, Regularity: r}
}

// VariableForm is one of a stage's variables.
func VariableForm(index int) Form {
	f := constantForm(0, Affine)
	f.Slope[index] = 1
	return f
}

func (f Form) isFlat() bool     { return f.Slope == Slope{} }
func (f Form) isConstant() bool { return f.isFlat() && f.offset.lo == f.offset.hi }

// Reach is the coordinates that f takes as the variables range over spans, ignoring its limits.
func (f *Form) Reach(vars []Span) Span {
	total := f.offset
	for i, over := range vars {
		if f.Slope[i] != 0 {
			total = total.plus(over.times(float64(f.Slope[i])))
		}
	}
	return total
}

// Within is Reach with the limits applied.
func (f Form) Within(vars []Span) Span {
	s := f.Reach(vars)
	return Span{min(max(s.lo, f.limits.lo), f.limits.hi), max(min(s.hi, f.limits.hi), f.limits.lo)}
}

// IsClamped reports whether f moves with the variables, but only between limits.
func (f Form) IsClamped() bool { return !f.isFlat() && f.limits != everything }

// IsFixed reports whether f reaches a constant number of coordinates when the given variables do.
func (f *Form) IsFixed(constant []bool) bool {
	for i, known := range constant {
		if f.Slope[i] != 0 && !known {
			return false
		}
	}
	return f.Regularity <= Bounded
}

func (f Form) atLeast(r Regularity) Form {
	f.Regularity, f.Motion = max(f.Regularity, r), max(f.Motion, r)
	return f
}

// marked gives f the identity of a node that is not affine, and what its arguments depend on.
func (f Form) marked(e *ir.Expr, args ...Form) Form {
	hash := uint64(e.Op) + uint64(len(e.Text))<<8
	if e.Op == ir.OpCall {
		hash = e.Hash()
	}
	for _, arg := range args {
		hash = hash*0x9e3779b97f4a7c15 ^ arg.identity ^ math.Float64bits(arg.offset.lo)*31
		for i, slope := range arg.Slope {
			hash += uint64(math.Float32bits(slope)) * uint64(2*i+1) * 0x2545f491
		}
		f.Gathers = f.Gathers || arg.Gathers
	}
	f.identity = hash ^ hash>>29
	return f
}

func (f Form) scaled(k float64) Form {
	for i := range f.Slope {
		f.Slope[i] *= float32(k)
	}
	f.offset, f.limits = f.offset.times(k), f.limits.times(k)
	f.identity *= math.Float64bits(k)>>40 | 1
	return f
}

// addedMotion is what f adds to the Motion of a sum.
func (f Form) addedMotion() Regularity {
	if f.isConstant() && !f.Gathers {
		return Affine
	}
	return f.Motion
}

func sumOfForms(a, b Form, vars []Span) Form {
	a.Regularity, a.Motion = max(a.Regularity, b.Regularity), max(a.addedMotion(), b.addedMotion())
	if a.limits != everything || b.limits != everything {
		a.limits = a.Within(vars).plus(b.Within(vars))
	}
	for i := range a.Slope {
		a.Slope[i] += b.Slope[i]
	}
	a.offset, a.identity, a.Gathers = a.offset.plus(b.offset), a.identity+b.identity, a.Gathers || b.Gathers
	return a
}

// anyIn is a coordinate that could be anywhere in a span.
func anyIn(s Span, r Regularity) Form {
	if math.IsNaN(s.lo) || math.IsNaN(s.hi) {
		s = everything
	}
	return Form{offset: s, limits: everything}.atLeast(max(r, Bounded))
}

func eitherForm(a, b Form, vars []Span) Form {
	if a.Slope != b.Slope {
		return anyIn(a.Within(vars).union(b.Within(vars)), max(a.Regularity, b.Regularity, Sized))
	}
	a.offset, a.limits = a.offset.union(b.offset), a.limits.union(b.limits)
	return a.atLeast(max(b.Regularity, Bounded))
}

func lesserForm(a, b Form, vars []Span) Form {
	if a.isFlat() && (!b.isFlat() || a.isConstant()) {
		a, b = b, a
	}
	x, y := a.Within(vars), b.Within(vars)
	switch {
	case a.isFlat() && b.isFlat():
		result := anyIn(Span{min(x.lo, y.lo), min(x.hi, y.hi)}, b.Regularity)
		if y.hi > x.hi || a.isConstant() || !a.Gathers {
			result = result.atLeast(a.Regularity)
		}
		return result
	case b.isConstant() && a.offset.isBounded():
		a.limits.hi = min(a.limits.hi, y.hi)
		return a.atLeast(Monotone)
	case a.Slope == b.Slope:
		return eitherForm(a, b, vars)
	}
	return anyIn(Span{min(x.lo, y.lo), min(x.hi, y.hi)}, max(a.Regularity, b.Regularity, Sized))
}
