package model

import (
	"math"
	"slices"
)

// Strides, in bytes.
const (
	DenseStride  = 16 // reads at most this far apart run through memory in order
	SparseStride = 64 // reads further apart each fetch a cache line of their own
)

// Use is the calls from one stage to one node that differ only in their offsets, like the taps of a stencil.
type Use struct {
	From  *Stage
	To    *Node
	Dims  []Form   // their union
	Calls [][]Form // the coordinates of each
	Turns float64  // of the loops that are inlined around the calls, in one iteration of the stage
}

// IsRecursive reports whether an update reads its own Func.
func (u *Use) IsRecursive() bool { return u.To == u.From.Owner }

// Stride is how many bytes apart a use's reads are when one variable of its stage grows by one.
func (u *Use) Stride(variable int) float64 {
	if variable < 0 {
		return 0
	}
	total := 0.0
	for d := range u.Dims {
		total += math.Abs(float64(u.Dims[d].Slope[variable])) * u.To.Pitch(d)
	}
	return total
}

// Gathers reports whether the places that it reads depend on data.
func (u *Use) Gathers() bool { return gathers(u.Dims) }

func gathers(dims []Form) bool {
	return slices.ContainsFunc(dims, func(f Form) bool { return f.Gathers })
}

// Regularity is the worst of its dimensions'.
func (u *Use) Regularity() Regularity {
	worst := Affine
	for d := range u.Dims {
		worst = max(worst, u.Dims[d].Regularity)
	}
	return worst
}

// Motion is the worst of its dimensions'.
func (u *Use) Motion() Regularity {
	worst := Affine
	for d := range u.Dims {
		worst = max(worst, u.Dims[d].Motion)
	}
	return worst
}

// Reach is the footprint of a use: the box that it reads as its stage's variables range over spans.
func (u *Use) Reach(vars []Span) []Span {
	box := make([]Span, len(u.Dims))
	for d := range box {
		box[d] = u.Dims[d].Reach(vars)
	}
	return box
}

// Touched is how many different elements a use reads in all.
func (u *Use) Touched() float64 {
	box := 1.0
	for d := range u.Dims {
		box *= u.Dims[d].Within(u.From.Vars).Extent()
	}
	return min(box, u.From.AllPoints()*float64(len(u.Calls)))
}

// Follows is the variable of the use's stage that one of its coordinates is, exactly. It is -1 for a coordinate that
// stays within a few constants, and ok is false for any other.
func (u *Use) Follows(d int) (variable int, ok bool) {
	f := &u.Dims[d]
	if f.Regularity != Affine || f.Gathers {
		return -1, false
	}
	if f.isFlat() {
		return -1, f.offset.Extent() <= ChannelCount
	}
	variable = slices.Index(f.Slope[:], 1)
	return variable, variable >= 0 && f.Slope == VariableForm(variable).Slope && f.offset == Span{}
}

// Distinct is how many different elements a use reads in one unrolled step, and in how many iterations of
// the reduction loops that are not unrolled. It also gives what the variables range over in one iteration.
//
// A step of 4 points of in(x-1) + in(x) + in(x+1) makes 12 calls, but reads 6 elements, in one iteration.
func (u *Use) Distinct(step []Span) (vars []Span, elements, iterations float64) {
	return u.DistinctIf(u.From.HasShortReduction(), step)
}

// DistinctIf is Distinct for a reduction that is unrolled, or is not.
func (u *Use) DistinctIf(isUnrolled bool, step []Span) (vars []Span, elements, iterations float64) {
	s := u.From
	vars = s.Over(step)
	if iterations = 1; !isUnrolled {
		iterations = s.DomainSize()
		clear(vars[s.Rank():])
	}
	elements = s.Points(step) / iterations * float64(len(u.Calls))
	if u.Gathers() {
		return vars, elements, iterations
	}
	if u.Regularity() <= Bounded {
		box := 1.0
		for d := range u.Dims {
			box *= u.Dims[d].Reach(vars).Extent()
		}
		return vars, min(elements, box), iterations
	}
	for v, over := range step {
		if s.IsPureIn(v) && u.Stride(v) == 0 {
			elements /= over.Extent()
		}
	}
	return vars, elements, iterations
}

// Rows is how many different lines along one variable of its stage a use reads for each point.
func (u *Use) Rows(along int) float64 {
	var rows [][]Form
	for _, call := range u.Calls {
		row := slices.DeleteFunc(slices.Clone(call), func(f Form) bool { return along >= 0 && f.Slope[along] != 0 })
		if !slices.ContainsFunc(rows, func(known []Form) bool { return slices.Equal(known, row) }) {
			rows = append(rows, row)
		}
	}
	return float64(len(rows))
}
