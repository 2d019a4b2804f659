package cpu

import (
	"cmp"
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// contraction is a group whose head is computed in tiles of results that stay in registers. Its axes are the head's
// dimensions, and then the domain of any reduction that hosts another.
type contraction struct {
	c            *target
	prescription *model.Prescription
	sumFuncs     []*def.Func // consumers first
	terms        []*def.Func // inlined, with operands of their own

	// If it is computed for each tile of another, which is written first.
	level *directive.Level
	box   []model.Span

	// Once the graph is final.
	head    *model.Node
	extents []float64
	fixed   []bool // the extents that are exact
	sums    []*accumulator
}

// accumulator is a reduction in such a group.
type accumulator struct {
	*model.Node
	update *model.Stage
	axes   []int        // for each variable of the update, or swept
	host   *accumulator // in whose loops it is computed, or nil for the head's
	isHost bool
	reads  []*read
}

// read is an accumulator's use of something other than the group's results.
type read struct {
	*model.Use
	isOperand bool         // it is of a Func that may be staged
	source    *model.Use   // the operand's largest read, or nil
	producer  *contraction // of the source, if that could be computed for each tile
	pitches   []float64    // of each dimension, in the array that is read if nothing is staged
	bytes     float64      // of an element of that array
	work      float64      // to get the operand from that element
	isClamped bool
}

// describe finds the group's nodes in the final graph.
func (k *contraction) describe(g *model.Graph) {
	k.head = g.NodeOf(k.prescription.Head)
	for d, whole := range k.head.Region {
		extent, isFixed := whole.Extent(), k.head.Fixed[d]
		if k.box != nil && k.box[d].Extent() < extent {
			extent, isFixed = k.box[d].Extent(), true
		}
		k.extents, k.fixed = append(k.extents, extent), append(k.fixed, isFixed)
	}
	for _, f := range k.sumFuncs {
		n := g.NodeOf(f)
		a, theirs := &accumulator{Node: n, update: n.Stages[1]}, counting(len(k.head.Region))
		if i := slices.IndexFunc(k.sums, func(host *accumulator) bool { return host.update == n.Uses[0].From }); i >= 0 {
			a.host = k.sums[i]
			k.addAxes(a.host)
			theirs = a.host.axes
		}
		a.axes = slices.Repeat([]int{swept}, len(a.update.Vars))
		for d, variable := range variablesFollowed(n.Uses[0]) {
			a.axes[d] = theirs[variable]
		}
		for _, u := range a.update.Uses {
			if !slices.Contains(k.sumFuncs, u.To.Func) {
				a.reads = append(a.reads, k.readOf(u))
			}
		}
		k.sums = append(k.sums, a)
	}
}

// addAxes makes axes of a host's reduction variables.
func (k *contraction) addAxes(host *accumulator) {
	s := host.update
	for r := s.Rank(); r < len(s.Vars); r++ {
		host.axes[r], host.isHost = len(k.extents), true
		k.extents, k.fixed = append(k.extents, s.Vars[r].Extent()), append(k.fixed, s.Constant[r])
	}
}

func (k *contraction) readOf(u *model.Use) *read {
	const boundaryWork, foldingWork = 2, 8 // for a clamp, and more for a mirror or a wrap
	r := &read{Use: u, bytes: u.To.Widest, pitches: ir.Map(counting(len(u.Dims)), u.To.Pitch)}
	if r.isOperand = slices.Contains(k.prescription.Members, u.To.Func); !r.isOperand {
		return r
	}
	s := u.To.Stages[0]
	r.source, r.work = s.LargestRead(), math.Floor(s.Ops)+float64(max(s.Loads-1, 0))
	if r.source == nil {
		return r
	}
	r.pitches, r.bytes = ir.Map(counting(len(u.Dims)), r.source.Stride), r.source.To.Widest
	if r.isClamped = r.source.Regularity() > model.Affine; r.isClamped {
		r.work += boundaryWork
	}
	if r.source.Motion() > model.Monotone {
		r.work += foldingWork
	}
	if from := r.source.To; !from.IsArgument() && len(from.Uses) == 1 && from.Func.ComputeAt.Kind == def.Inlined &&
		r.source.Motion() <= model.Monotone {
		r.producer = k.c.contractions[from.Func]
	}
	return r
}

// variableOn is the update's variable for an axis, or -1.
func (a *accumulator) variableOn(axis int) int {
	if axis < 0 {
		return -1
	}
	return slices.Index(a.axes, axis)
}

// domain lists the reduction variables that are no axes.
func (a *accumulator) domain() []int {
	return slices.DeleteFunc(counting(len(a.axes))[a.update.Rank():], func(r int) bool { return a.axes[r] != swept })
}

func (a *accumulator) extent(variable int) float64 { return a.update.Vars[variable].Extent() }

// over is what the update's variables range over in a box of the axes.
func (a *accumulator) over(box []float64) []model.Span {
	vars := slices.Clone(a.update.Vars)
	for v, axis := range a.axes {
		if axis != swept {
			vars[v] = model.SpanOfCount(box[axis])
		}
	}
	return vars
}

// slope is how far a dimension of what is read moves with a variable.
func (r *read) slope(d, variable int) float64 {
	if variable < 0 {
		return 0
	}
	return math.Abs(float64(r.Dims[d].Slope[variable]))
}

// dimMovedBy is a dimension of what is read that moves with a variable, or -1.
func (r *read) dimMovedBy(variable int) int {
	return slices.IndexFunc(counting(len(r.Dims)), func(d int) bool { return r.slope(d, variable) != 0 })
}

func (r *read) movesWith(variable int) bool { return r.dimMovedBy(variable) >= 0 }

// slidesWith reports whether two variables move one dimension alike, as the row and the tap of a filter do.
func (r *read) slidesWith(a, b int) bool {
	d := r.dimMovedBy(a)
	return d >= 0 && r.slope(d, a) == r.slope(d, b) && r.Dims[d].Motion == model.Affine
}

// contiguous is the dimension that is innermost if nothing is staged.
func (r *read) contiguous() int {
	pitch := func(d int) float64 {
		if r.To.Extent(d) == 1 {
			return math.Inf(1)
		}
		return cmp.Or(r.pitches[d], math.MaxFloat64)
	}
	if len(r.Dims) == 0 {
		return -1
	}
	return slices.MinFunc(counting(len(r.Dims)), func(a, b int) int { return cmp.Compare(pitch(a), pitch(b)) })
}
