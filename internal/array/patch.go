package array

import (
	"slices"
	"sync"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Assignment to a part of an array, and what is made of that: joining and padding.

// patch replaces a strided box of a base by a value of the same rank.
type patch struct {
	base, value *node
	starts      []Size
	steps       []int64 // positive
}

func (p *patch) last(axis int) Size {
	return p.starts[axis].Plus(p.value.axes[axis].size.offset(-1).scaled(p.steps[axis]))
}

func (p *patch) covers(axis int) bool { return p.value.axes[axis].size.isSame(p.base.axes[axis].size) }

// share is the part of the base that the example's patch replaces.
func (p *patch) share() float64 {
	return float64(volume(p.value.shape()).Hint()) / float64(volume(p.base.shape()).Hint())
}

// written is the base after a value is assigned to a view of it, which must read no element twice.
func (g *Graph) written(base *node, v view, value *node) *node {
	p := &patch{base: base}
	inverse := view{from: make([]affine, len(v.shape))}
	for i, f := range v.from {
		first, _ := v.span(i)
		count, step := Constant(1), int64(1)
		for _, s := range f.strides {
			count, step, inverse.from[s.axis] = v.shape[s.axis], max(s.step, -s.step), along(i)
			if s.step < 0 {
				inverse.from[s.axis] = affine{count.offset(-1), []stride{{i, -1}}}
			}
		}
		p.starts, p.steps, inverse.shape = append(p.starts, first), append(p.steps, step), append(inverse.shape, count)
	}
	p.value = g.viewed(value, inverse)
	return g.patched(p)
}

func (g *Graph) patched(p *patch) *node {
	axes, isWhole := slices.Clone(p.base.axes), true
	for i, a := range p.value.axes {
		if isWhole = isWhole && p.covers(i); !p.covers(i) {
			axes[i] = plainAxis(axes[i].size)
		} else if len(a.factors) > len(axes[i].factors) {
			axes[i] = a
		}
	}
	if isWhole {
		return p.value
	} else if p.value.isEmpty {
		return p.base
	}
	return g.add(&node{
		name: "assigned", types: p.base.types, axes: axes, operands: []*node{p.base, p.value}, patch: p, element: p.element,
		bounds: sync.OnceValue(func() interval { return g.union(p.base.interval(), p.value.interval()) }),
	}, p.starts, p.steps)
}

// shortAxis is the longest that is taken for channels, which have no interior to favour.
const shortAxis = 8

func (p *patch) element(s site, index []coordinate, _ int) *ir.Expr {
	at, isLong, share := slices.Clone(index), false, p.share()
	var conditions []*ir.Expr
	var anchors []anchor
	for i, a := range p.value.axes {
		if p.covers(i) {
			continue
		}
		place, size := index[i].flat(), p.base.axes[i].size
		offset := plus(place, p.starts[i].scaled(-1).Coordinate())
		isFirst, isLast := p.starts[i].is(0), p.last(i).isSame(size.offset(-1))
		if a.size.is(1) && !isFirst && !isLast {
			conditions = append(conditions, ir.Apply(ir.OpEQ, place, p.starts[i].Coordinate()))
			isFirst, isLast = true, true
		}
		if !isFirst {
			conditions = append(conditions, ir.Apply(ir.OpGE, place, p.starts[i].Coordinate()))
		}
		if !isLast {
			conditions = append(conditions, ir.Apply(ir.OpLE, place, p.last(i).Coordinate()))
		}
		if step := Constant(p.steps[i]).Coordinate(); p.steps[i] > 1 {
			conditions = append(conditions, ir.Apply(ir.OpEQ, ir.Mod(offset, step), ir.Int(0)))
			offset = ir.Div(offset, step)
		}
		if size.Hint() > shortAxis {
			isLong = true
			if a.size.Hint()*p.steps[i]*2 > size.Hint() {
				offset = ir.Likely(offset)
			}
		}
		at[i] = a.at(clamp(offset, a.size))
		if isThin(a.size) && size.Hint() > shortAxis && p.steps[i] == 1 && len(p.value.loops) == 0 {
			anchors = append(anchors, anchor{size, len(at) - i, ir.Sub(offset, at[i].flat())})
		}
	}
	inside := ir.Truth(true)
	for i, condition := range conditions {
		if inside = ir.And(inside, condition); i == 0 {
			inside = condition
		}
	}
	value, base := s.repeating(share <= 0.5 && anchors == nil).anchored(anchors).read(p.value, at), s.read(p.base, index)
	if isLong && share > 0.5 {
		value = ir.Likely(value)
	} else if isLong {
		base = ir.Likely(base)
	}
	return ir.Select(inside, value, base)
}

// pastPatches reads a view from the base of each patch that it misses, or from the value of one that it lies within.
func pastPatches(source *node, v view) (*node, view) {
	for p := source.patch; p != nil; p = source.patch {
		misses, isWithin := false, true
		for i := range v.from {
			low, high := v.span(i)
			misses = misses || high.offset(1).isAtMost(p.starts[i]) || p.last(i).offset(1).isAtMost(low)
			isWithin = isWithin && (p.covers(i) || p.steps[i] == 1 && p.starts[i].isAtMost(low) && high.isAtMost(p.last(i)))
		}
		switch {
		case misses:
			source = p.base
		case isWithin:
			shift := wholeView(p.base.shape())
			for i, start := range p.starts {
				if !p.covers(i) {
					shift.from[i].start = start.scaled(-1)
				}
			}
			source, v = p.value, v.of(shift)
		default:
			return source, v
		}
	}
	return source, v
}

// mostSelects is how many small patches in a row are still chosen between at every element.
const mostSelects = 8

// longChain gives the patches that lead to a node, oldest first, if they are many and small, as when a loop fills rows.
// No other node reads those on the way.
func (l *lowering) longChain(n *node) []*patch {
	var chain []*patch
	for at := n; at.patch != nil && at.patch.share() <= 0.5 && (at == n || l.readers[at] == 1); at = at.patch.base {
		chain = append(chain, at.patch)
	}
	if len(chain) <= mostSelects || len(n.loops) > 0 {
		return nil
	}
	return reversed(chain)
}

// definePatches makes each patch an update, which takes the time of its own elements.
func (l *lowering) definePatches(n *node, chain []*patch) *function {
	f, s := l.newFunction(n, ir.Map(n.shape(), plainAxis))
	f.set(nil, f.index, s.read(chain[0].base, f.index))
	for _, p := range chain {
		var partial []int
		for i := range n.axes {
			if !p.covers(i) {
				partial = append(partial, i)
			}
		}
		_, looped, _ := parted(ir.Map(p.value.shape(), plainAxis), partial)
		domain, counters := newDomain(looped)
		place, at := slices.Clone(f.index), slices.Clone(f.index)
		for j, i := range partial {
			at[i] = counters[j]
			place[i] = f.axes[i].at(plus(times(at[i].flat(), Constant(p.steps[i]).Coordinate()), p.starts[i].Coordinate()))
		}
		s.stage++
		f.set(domain, place, s.read(p.value, at))
	}
	return f
}

// Concatenate joins arrays of one type and rank along an axis.
func (g *Graph) Concatenate(arrays []*Array, along int) *Array {
	shape := slices.Clone(arrays[0].shape)
	shape[along] = Size{}
	for number, a := range arrays {
		for i, size := range a.shape {
			if i == along {
				shape[i] = shape[i].Plus(size)
			} else if !g.equal(size, shape[i]) {
				refuseShapes("all the input array dimensions except for the concatenation axis must match exactly, but along "+
					"dimension %d, the array at index 0 has size %d and the array at index %d has size %d",
					i, shape[i].Hint(), number, size.Hint())
			}
		}
	}
	joined, start := g.fill(ir.Number(arrays[0].Type(), 0), ir.Map(shape, plainAxis)), Size{}
	for _, a := range arrays {
		piece := wholeView(shape)
		piece.shape[along], piece.from[along].start = a.shape[along], start
		joined, start = g.written(joined, piece, a.node()), start.Plus(a.shape[along])
	}
	return g.result(joined, arrays...)
}

// Extended reads an axis from a start and for a size that may lie outside it, under one of the language's boundary
// conditions. That pads it, or with repeat_image rolls it.
func (a *Array) Extended(along int, start, size Size, boundary string) *Array {
	g, source := a.graph, a.node()
	axes, inner := slices.Clone(source.axes), source.axes[along]
	axes[along] = plainAxis(size)
	if size.Hint() > 0 && !g.atMost(Constant(1), inner.size) {
		refuseShapes("can't extend empty axis %d using modes other than 'constant' or 'empty'", along)
	}
	return g.result(g.add(&node{
		name: boundary, types: source.types, axes: axes, operands: []*node{source}, bounds: source.interval,
		element: func(s site, index []coordinate, _ int) *ir.Expr {
			at, place := slices.Clone(index), plus(index[along].flat(), start.Coordinate())
			at[along] = inner.at(must(def.Inward(boundary, place, def.Bounds{Min: ir.Int(0), Extent: inner.size.Coordinate()})))
			return s.read(source, at)
		},
	}, along, start), a)
}
