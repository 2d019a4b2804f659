package array

import (
	"fmt"
	"slices"

	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// view reads each axis of its source at an affine function of its own axes. So a[::-1].T of an m x n array has the
// shape (n, m), and reads at (m-1 - j, i).
type view struct {
	shape []Size
	from  []affine // for each axis of the source
}

type affine struct {
	start   Size
	strides []stride
}

type stride struct {
	axis int
	step int64
}

func along(axis int) affine { return affine{strides: []stride{{axis, 1}}} }

func wholeView(shape []Size) view {
	v := view{shape: slices.Clone(shape)}
	for i := range shape {
		v.from = append(v.from, along(i))
	}
	return v
}

// of composes v with the view that it reads.
func (v view) of(inner view) view {
	return view{v.shape, ir.Map(inner.from, func(f affine) affine {
		composed := affine{start: f.start}
		for _, s := range f.strides {
			composed.start = composed.start.Plus(v.from[s.axis].start.scaled(s.step))
			for _, t := range v.from[s.axis].strides {
				composed.strides = append(composed.strides, stride{t.axis, product(t.step, s.step)})
			}
		}
		return composed
	})}
}

func (v view) permutes() bool {
	var order []int
	for _, f := range v.from {
		order = append(order, ir.Map(f.strides, func(s stride) int { return s.axis })...)
	}
	return !slices.IsSorted(order)
}

// follows gives the axis of the view that runs through all of a source's axis of some size, or -1.
func (v view) follows(source int, size Size) int {
	if f := v.from[source]; len(f.strides) == 1 && f.strides[0].step == 1 && f.start.is(0) &&
		v.shape[f.strides[0].axis].isSame(size) {
		return f.strides[0].axis
	}
	return -1
}

// repeats reports whether several of the view's elements are one of the source's.
func (v view) repeats() bool {
	isRead := make([]bool, len(v.shape))
	for _, f := range v.from {
		if len(f.strides) > 1 {
			return true
		}
		for _, s := range f.strides {
			isRead[s.axis] = true
		}
	}
	for i, size := range v.shape {
		if !isRead[i] && !size.is(1) {
			return true
		}
	}
	return false
}

// span gives the least and the greatest place at which the view reads an axis.
func (v view) span(source int) (low, high Size) {
	low, high = v.from[source].start, v.from[source].start
	for _, s := range v.from[source].strides {
		if reach := v.shape[s.axis].offset(-1).scaled(s.step); s.step < 0 {
			low = low.Plus(reach)
		} else {
			high = high.Plus(reach)
		}
	}
	return low, high
}

func (g *Graph) viewed(source *node, v view) *node {
	source, v = pastPatches(source, v)
	axes, isWhole := ir.Map(v.shape, plainAxis), len(v.shape) == len(source.axes)
	followed := make([]int, len(source.axes))
	for i, a := range source.axes {
		if followed[i] = v.follows(i, a.size); followed[i] >= 0 {
			axes[followed[i]].factors = a.factors
		}
		isWhole = isWhole && (followed[i] == i || a.size.is(1) && v.shape[i].is(1))
	}
	if isWhole {
		return source
	}
	repeats := v.repeats()
	return g.add(&node{
		name: "view", types: source.types, axes: axes, operands: []*node{source}, isFree: true, bounds: source.interval,
		view: &v,
		element: func(s site, index []coordinate, _ int) *ir.Expr {
			at := make([]coordinate, len(v.from))
			for i, f := range v.from {
				if followed[i] >= 0 {
					at[i] = index[followed[i]]
					continue
				}
				place := ir.Int(0)
				for _, each := range f.strides {
					place = plus(place, times(index[each.axis].flat(), Constant(each.step).Coordinate()))
				}
				place = plus(place, f.start.Coordinate())
				if low, high := v.span(i); isThin(high.Minus(low).offset(1)) {
					s, place = s.drifted(place, source.axes[i].size, len(v.from)-i)
				}
				at[i] = source.axes[i].at(place)
			}
			return s.repeating(repeats).read(source, at)
		},
	}, ir.Map(v.from, func(f affine) string { return fmt.Sprint(f.start, f.strides) }))
}

// broadcast fails if the node's shape does not stretch to the given one.
func (g *Graph) broadcast(n *node, shape []Size) (*node, bool) {
	v, ok := g.stretch(n.shape(), shape)
	if !ok {
		return nil, false
	}
	return g.viewed(n, v), true
}

func (g *Graph) stretch(from, to []Size) (view, bool) {
	v, added := view{to, make([]affine, len(from))}, len(to)-len(from)
	for i, size := range from {
		switch {
		case added < 0:
			return v, false
		case size.is(1):
		case g.equal(size, to[added+i]):
			v.from[i] = along(added + i)
		case !g.equal(size, Constant(1)):
			return v, false
		}
	}
	return v, true
}

// CommonShape is the one to which all the shapes broadcast.
func (g *Graph) CommonShape(shapes [][]Size) []Size {
	var common []Size // innermost first
	for _, shape := range shapes {
		for i, size := range reversed(shape) {
			switch {
			case i == len(common):
				common = append(common, size)
			case size.is(1):
			case common[i].is(1):
				common[i] = size
			case g.equal(size, common[i]) || g.equal(size, Constant(1)):
			case g.equal(common[i], Constant(1)):
				common[i] = size
			default:
				refuseShapes("operands could not be broadcast together with shapes %s", shapesText(shapes))
			}
		}
	}
	return reversed(common)
}

func shapesText(shapes [][]Size) string {
	text := fmt.Sprint(ir.Map(shapes, shapeText))
	return text[1 : len(text)-1]
}

func (a *Array) with(v view) *Array { return a.after(step{&v, v.shape}) }

// BroadcastTo is a view that cannot be written.
func (a *Array) BroadcastTo(shape []Size) *Array {
	a.graph.checkShape(shape)
	v, ok := a.graph.stretch(a.shape, shape)
	if !ok {
		refuseShapes("an array of shape %s could not be broadcast to the shape %s", shapeText(a.shape), shapeText(shape))
	}
	return a.with(v).ReadOnly()
}

// Rearrange is a view with some axes of the array, where -1 stands for a new one of size 1. Those that it leaves out
// must have that size too.
func (a *Array) Rearrange(axes []int) *Array {
	v := view{from: make([]affine, len(a.shape))}
	for i, source := range axes {
		if v.shape = append(v.shape, Constant(1)); source >= 0 {
			v.shape[i], v.from[source] = a.shape[source], along(i)
		}
	}
	for source, size := range a.shape {
		if !slices.Contains(axes, source) && !a.graph.equal(size, Constant(1)) {
			refuseShapes("cannot select an axis to squeeze out which has size not equal to one")
		}
	}
	return a.with(v)
}

// At is the view at one place of an axis, which counts from the end if it is negative.
func (a *Array) At(axis int, index Size) *Array {
	g, size, place := a.graph, a.shape[axis], index
	if !g.atMost(Size{}, index) {
		place = index.Plus(size)
	}
	if !g.atMost(Size{}, place) || g.atMost(size, place) {
		unwind.If(IndexError{fmt.Errorf("index %d is out of bounds for axis %d with size %d", index.Hint(), axis,
			size.Hint())})
	}
	v := wholeView(slices.Delete(slices.Clone(a.shape), axis, axis+1))
	v.from = slices.Insert(v.from, axis, affine{start: place})
	return a.with(v)
}

// Slice is the view of Python's start:stop:step along an axis. Start and stop each hold one Size, or none.
func (a *Array) Slice(axis int, start, stop []Size, step int64) *Array {
	if step == 0 {
		refuseShapes("slice step cannot be zero")
	}
	g, size := a.graph, a.shape[axis]
	low, high := Size{}, size
	first, end := low, high
	if step < 0 {
		low, high = low.offset(-1), high.offset(-1)
		first, end = high, low
	}
	clamped := func(given []Size, otherwise Size) Size {
		switch {
		case len(given) == 0:
			return otherwise
		case g.atMost(Size{}, given[0]):
			return g.least(given[0], high)
		}
		return g.greatest(given[0].Plus(size), low)
	}
	first, end = clamped(start, first), clamped(stop, end)
	distance, pace := end.Minus(first), max(step, -step)
	if step < 0 {
		distance = distance.scaled(-1)
	}
	v := wholeView(a.shape)
	v.shape[axis] = g.Quotient(g.greatest(distance, Size{}).offset(pace-1), Constant(pace))
	if v.from[axis].start = first; !v.shape[axis].is(1) {
		v.from[axis].strides[0].step = step
	}
	return a.with(v)
}

// Windows is a view that cannot be written. It has a new last axis, which runs through a window along the given one.
func (a *Array) Windows(axis int, window Size) *Array {
	if !a.graph.atMost(Size{}, window) {
		refuseShapes("`window_shape` cannot contain negative values")
	}
	if !a.graph.atMost(window, a.shape[axis]) {
		refuseShapes("window shape cannot be larger than input array shape")
	}
	v := wholeView(a.shape)
	v.from[axis].strides = append(v.from[axis].strides, stride{len(v.shape), 1})
	v.shape[axis] = v.shape[axis].Minus(window).offset(1)
	v.shape = append(v.shape, window)
	return a.with(v).ReadOnly()
}

// Diagonal is a view that cannot be written. Its last axis replaces two, and runs along both.
func (a *Array) Diagonal(first, second int) *Array {
	var v view
	for i, size := range a.shape {
		if v.from = append(v.from, along(len(a.shape)-2)); i != first && i != second {
			v.from[i], v.shape = along(len(v.shape)), append(v.shape, size)
		}
	}
	v.shape = append(v.shape, a.graph.least(a.shape[first], a.shape[second]))
	return a.with(v).ReadOnly()
}
