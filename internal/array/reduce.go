package array

import (
	"fmt"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lang"
	"halgo/internal/unwind"
)

// folds are the operators of reductions, scans and scatters, by NumPy's names.
var folds = map[string]ir.Op{
	"add": ir.OpAdd, "multiply": ir.OpMul, "minimum": ir.OpMin, "maximum": ir.OpMax,
	"bitwise_and": ir.OpAnd, "bitwise_or": ir.OpOr, "bitwise_xor": ir.OpXor,
}

var funcNames = map[ir.Op]string{ir.OpAdd: "sum", ir.OpMul: "prod", ir.OpMin: "min", ir.OpMax: "max"}

func foldNamed(name string) (op ir.Op, funcName string) {
	op, known := folds[name]
	if !known {
		unwind.If(fmt.Errorf("%q is not an associative operator", name))
	}
	if short, ok := funcNames[op]; ok {
		name = short
	}
	return op, name
}

// parted gives the axes that are kept and those that are reduced, and a function that joins an index of each.
func parted(axes []axis, chosen []int) (kept, reduced []axis, join func(kept, reduced []coordinate) []coordinate) {
	for i, a := range axes {
		if slices.Contains(chosen, i) {
			reduced = append(reduced, a)
		} else {
			kept = append(kept, a)
		}
	}
	return kept, reduced, func(kept, reduced []coordinate) []coordinate {
		index := make([]coordinate, len(axes))
		for i := range index {
			if slices.Contains(chosen, i) {
				index[i], reduced = reduced[0], reduced[1:]
			} else {
				index[i], kept = kept[0], kept[1:]
			}
		}
		return index
	}
}

// Fold reduces some axes away, in the array's own type. A sum of products is a contraction.
func (a *Array) Fold(operator string, axes []int) *Array {
	return a.graph.result(a.graph.reduced(a.node(), operator, axes), a)
}

func (g *Graph) reduced(source *node, operator string, axes []int) *node {
	op, name := foldNamed(operator)
	kept, reduced, _ := parted(source.axes, axes)
	count := volume(sizesOf(reduced))
	if count.Hint() == 0 {
		if op == ir.OpMin || op == ir.OpMax {
			refuseShapes("zero-size array to reduction operation %s which has no identity", operator)
		}
		g.Specialize(count)
		return g.fill(foldStart(op, source.types[0]), kept)
	}
	n := &node{name: name, types: source.types, axes: kept, operands: []*node{source}, fold: &fold{op, axes}}
	n.bounds = func() interval { return g.foldBounds(op, source, count) }
	n.define = func(l *lowering) *function { return l.defineFolds(n, []ir.Op{op}, axes) }
	return g.add(n, axes)
}

type fold struct {
	op   ir.Op
	axes []int
}

func foldStart(op ir.Op, t ir.Type) *ir.Expr {
	if op == ir.OpAdd {
		return ir.Number(t, 0) // and not -0
	}
	return ir.Neutral(op, t)
}

// defineFolds folds each operand of a node by its own operator, in the same loops.
func (l *lowering) defineFolds(n *node, ops []ir.Op, axes []int) *function {
	kept, reduced, join := parted(n.operands[0].axes, axes)
	f, s := l.newFunction(n, kept)
	f.read = func(index []coordinate, which int) *ir.Expr { return f.call(n.types[which], which, index) }
	domain, counters := newDomain(reduced)
	var starts, steps []*ir.Expr
	for i, op := range ops {
		term := s.read(n.operands[i], join(f.index, counters))
		if op == ir.OpAdd {
			term = l.later(n.types[i], term, mayFuse)
		}
		starts, steps = append(starts, foldStart(op, n.types[i])), append(steps, ir.Apply(op, f.read(f.index, i), term))
	}
	f.set(nil, f.index, starts...)
	f.set(domain, f.index, steps...)
	return f
}

// mayFuse lets a product fuse with the sum that it is a term of, whose rounding is not fixed anyway.
func mayFuse(term *ir.Expr) *ir.Expr {
	if term.Op == ir.OpStrict && term.Args[0].Op == ir.OpMul {
		return term.Args[0]
	}
	return term
}

func (g *Graph) foldBounds(op ir.Op, source *node, count Size) interval {
	bounds, t := source.interval(), source.types[0]
	switch {
	case op == ir.OpMin || op == ir.OpMax:
		return bounds
	case op == ir.OpAdd && !t.IsFloat() && bounds.isClosed() && g.atMost(Size{}, *bounds.low) &&
		g.atMost(count, Constant(largestBound)):
		return g.fitted(t, between(Size{}, bounds.high.Times(count)))
	}
	return wholeRange(t)
}

// Locate gives the int64 place of the first least or greatest element, or of the first NaN, among some axes as one.
func (a *Array) Locate(operator string, axes []int) *Array {
	g, source := a.graph, a.node()
	op, name := foldNamed(operator)
	kept, reduced, join := parted(source.axes, axes)
	t, count, factors := source.types[0], volume(sizesOf(reduced)), factorsOf(reduced)
	if count.Hint() == 0 {
		refuseShapes("attempt to get arg%s of an empty sequence", name)
	}
	if len(factors) == 0 {
		return g.result(g.fill(ir.Number(ir.Int64, 0), kept), a)
	}
	n := &node{name: "arg" + name, types: []ir.Type{ir.Int64}, axes: kept, operands: []*node{source}}
	n.bounds = func() interval { return g.fitted(ir.Int64, positionsIn(count)) }
	n.define = func(l *lowering) *function {
		f, s := l.newFunction(n, kept)
		domain, counters := newDomain(reduced)
		key, last := s.read(source, join(f.index, counters)), len(factors)
		beats := lang.Beats(op, key, f.call(t, last, f.index))
		var start, next []*ir.Expr
		for i, counter := range slices.Concat(counters...).values() {
			start, next = append(start, ir.Int(0)), append(next, ir.Select(beats, counter, f.call(ir.Int32, i, f.index)))
		}
		f.set(nil, f.index, append(start, ir.Neutral(op, t))...)
		f.set(domain, f.index, append(next, ir.Select(beats, key, f.call(t, last, f.index)))...)
		f.read = func(index []coordinate, _ int) *ir.Expr {
			place := ir.Number(ir.Int64, 0)
			for i, factor := range factors {
				place = plus(times(place, factor.Value()), ir.Cast(ir.Int64, f.call(ir.Int32, i, index)))
			}
			return place
		}
		return f
	}
	return g.result(g.add(n, axes), a)
}

// Scan gives each element the fold of those up to it along an axis.
func (a *Array) Scan(operator string, along int) *Array {
	g, source := a.graph, a.node()
	op, name := foldNamed(operator)
	t, size, axes := source.types[0], a.shape[along], slices.Clone(source.axes)
	if size.is(1) {
		return a.Copy(false)
	}
	axes[along] = plainAxis(size)
	n := &node{name: "cum" + name, types: source.types, axes: axes, operands: []*node{source}}
	n.bounds = func() interval { return g.foldBounds(op, source, size) }
	n.define = func(l *lowering) *function {
		f, s := l.newFunction(n, axes)
		f.set(nil, f.index, s.read(source, f.index))
		domain := def.NewRDom("r", []def.Bounds{{Min: ir.Int(1), Extent: size.offset(-1).Coordinate()}})
		counter, here, before := def.RVar{Domain: domain}.Expr(), slices.Clone(f.index), slices.Clone(f.index)
		here[along], before[along] = coordinate{{counter, size}}, coordinate{{ir.Sub(counter, ir.Int(1)), size}}
		f.set(domain, here, ir.Apply(op, f.call(t, 0, before), f.call(t, 0, here)))
		return f
	}
	return g.result(g.add(n, along), a)
}
