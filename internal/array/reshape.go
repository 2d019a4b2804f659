package array

import (
	"slices"

	"halgo/internal/ir"
)

// Reshape gives the same elements, in C order, another shape. One size may be negative, for whatever is left.
//
// It is a view if NumPy's is sure to be one. Otherwise it is an error to write one of the two and then read the other.
func (a *Array) Reshape(shape []Size) *Array {
	g, shape := a.graph, a.graph.completed(shape, a.graph.volumeFor(a.shape, shape))
	result := a.after(step{shape: shape})
	switch {
	case !g.merges(a.shape, shape):
	case a.isContiguous():
		a.storage.isFlattened = true
	default:
		return a.perhapsSharing(result.node(), false)
	}
	return result
}

// Compacted is the array in C order: itself if it is so already, and else a copy.
func (a *Array) Compacted() *Array {
	if !a.isContiguous() {
		return a.perhapsSharing(a.node(), true)
	}
	a.storage.isFlattened = true
	return a
}

// Reinterpreted is some other value that NumPy would keep in the array's own memory.
func (a *Array) Reinterpreted(value *Array) *Array { return a.perhapsSharing(value.node(), false) }

func (a *Array) perhapsSharing(value *node, isContiguous bool) *Array {
	result := a.graph.newArray(value, isContiguous)
	result.storage.doubtful, a.storage.doubtful = []*storage{a.storage}, append(a.storage.doubtful, result.storage)
	return result
}

// volumeFor is that of from, in terms of the last sizes of to where they fit. So the -1 of image.reshape(-1, 3) is h*w,
// which needs no division, and not a quotient of h*w*c.
func (g *Graph) volumeFor(from, to []Size) Size {
	from = slices.Clone(from)
	if slices.ContainsFunc(to, func(s Size) bool { return s.Hint() < 0 }) {
		for i, j := len(from)-1, len(to)-1; i >= 0 && to[j].Hint() > 1; i, j = i-1, j-1 {
			if g.equal(from[i], to[j]) {
				continue
			}
			if to[j].isConstant() && from[i].Hint()%to[j].Hint() == 0 {
				whole := g.Quotient(from[i], to[j]).Times(to[j])
				g.equal(whole, from[i])
				from[i] = whole
			}
			break
		}
	}
	return volume(from)
}

func (g *Graph) completed(shape []Size, total Size) []Size {
	given, unknown := shape, -1
	shape = slices.Clone(shape)
	for i, size := range shape {
		if !g.atMost(Size{}, size) {
			if unknown >= 0 {
				refuseShapes("can only specify one unknown dimension")
			}
			unknown, shape[i] = i, Constant(1)
		}
	}
	known := volume(shape)
	if unknown >= 0 && known.Hint() > 0 {
		shape[unknown] = g.Quotient(total, known)
	}
	if unknown >= 0 && known.Hint() == 0 || !g.equal(volume(shape), total) {
		refuseShapes("cannot reshape array of size %d into shape %s", total.Hint(), shapeText(given))
	}
	return shape
}

// merges reports whether some axis of the new shape takes in parts of several.
func (g *Graph) merges(from, to []Size) bool {
	for i := 1; i < len(from); i++ {
		inner, isKept := volume(from[i:]), false
		for j := 0; j <= len(to) && !isKept; j++ {
			isKept = g.equal(inner, volume(to[j:]))
		}
		if !isKept {
			return true
		}
	}
	return false
}

// isContiguous reports whether the array surely covers a stretch of memory in C order.
func (a *Array) isContiguous() bool {
	shape := a.storage.value.shape()
	for _, s := range a.steps {
		if s.view != nil && !s.view.keepsContiguous(shape) {
			return false
		}
		shape = s.shape
	}
	return a.storage.isContiguous
}

// keepsContiguous allows fixed places, then a range, and then whole axes.
func (v view) keepsContiguous(source []Size) bool {
	isInside := false
	for i, f := range v.from {
		if source[i].is(1) {
			continue
		}
		if isInside && v.follows(i, source[i]) < 0 || len(f.strides) == 1 && f.strides[0].step != 1 {
			return false
		}
		isInside = len(f.strides) > 0
	}
	return !v.permutes() && !v.repeats()
}

// reshaped cuts the source's factors and the new axes into common parts, from the innermost on. For (h, w) to
// (h*w/4, 4) those are h, w/4 and 4, if 4 divides w. What cannot be cut so is divided when it is read.
func (g *Graph) reshaped(source *node, shape []Size) *node {
	if slices.EqualFunc(source.shape(), shape, Size.isSame) {
		return source
	}
	n := &node{
		name: "reshape", types: source.types, axes: ir.Map(shape, plainAxis), operands: []*node{source}, isFree: true,
		bounds: source.interval,
	}
	if source.isEmpty {
		return g.add(n)
	}
	from, to := cutterOf(source.axes), cutterOf(n.axes)
	for from.next() && to.next() {
		if !g.cutAlike(from, to) && !g.cutAlike(to, from) {
			break
		}
	}
	sourceAxes := from.finish()
	n.axes = to.finish()
	n.element = func(s site, index []coordinate, _ int) *ir.Expr {
		var digits coordinate
		for i, a := range n.axes {
			digits = append(digits, index[i].regrouped(a.factors)...)
		}
		digits = digits.regrouped(factorsOf(sourceAxes))
		at := make([]coordinate, len(sourceAxes))
		for i, a := range sourceAxes {
			at[i], digits = digits[:len(a.factors)], digits[len(a.factors):]
		}
		return s.read(source, at)
	}
	return g.add(n)
}

// cutter takes parts off the factors of some axes, from the innermost on.
type cutter struct {
	axes  []axis // with the factors that are left
	parts [][]Size
	at    int
}

func cutterOf(axes []axis) *cutter {
	return &cutter{
		axes:  ir.Map(axes, func(a axis) axis { return axis{a.size, slices.Clone(a.factors)} }),
		parts: make([][]Size, len(axes)), at: len(axes) - 1,
	}
}

func (c *cutter) next() bool {
	for c.at >= 0 && len(c.axes[c.at].factors) == 0 {
		c.at--
	}
	return c.at >= 0
}

func (c *cutter) factor() *Size {
	factors := c.axes[c.at].factors
	return &factors[len(factors)-1]
}

// take cuts a part off the present factor, and leaves the given rest.
func (c *cutter) take(part, rest Size) {
	if !part.is(1) {
		c.parts[c.at] = slices.Insert(c.parts[c.at], 0, part)
	}
	if *c.factor() = rest; rest.is(1) {
		c.axes[c.at].factors = c.axes[c.at].factors[:len(c.axes[c.at].factors)-1]
	}
}

func (c *cutter) finish() []axis {
	for i := range c.axes {
		c.axes[i].factors = append(c.axes[i].factors, c.parts[i]...)
	}
	return c.axes
}

// cutAlike takes all of one's factor, and as much of the other's. It guards only what is unlikely to be chance.
func (g *Graph) cutAlike(whole, other *cutter) bool {
	part, larger := *whole.factor(), *other.factor()
	rest, ok := larger.dividedBy(part)
	switch {
	case ok:
	case g.equal(part, larger):
		rest = Constant(1)
	case part.isConstant() && larger.Hint()%part.Hint() == 0:
		rest = g.Quotient(larger, part)
		g.equal(rest.Times(part), larger)
	default:
		return false
	}
	whole.take(part, Constant(1))
	other.take(part, rest)
	return true
}
