package array

import (
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Lower defines Funcs for some arrays as they are now. So many of the first may have a dimension for each factor of
// their axes, where they would otherwise have to divide. The last must be given the memory of the arguments in
// replaced. The caller must ask for Failure.
func (g *Graph) Lower(name string, arrays []*Array, splits int, replaced []*Array) Lowered {
	return g.lower(name, arrays, splits, replaced, options{})
}

// LowerChecked is Lower for new arrays, whose pipeline stops by itself if a check fails.
func (g *Graph) LowerChecked(name string, arrays []*Array) Lowered {
	return g.lower(name, arrays, 0, nil, options{requires: true})
}

// LowerPart defines a Func for one array, which later lowerings read in place of defining their own.
func (g *Graph) LowerPart(name string, array *Array, requires bool) Lowered {
	return g.lower(name, []*Array{array}, 0, nil, options{requires: requires, lasts: true})
}

func (g *Graph) lower(name string, arrays []*Array, splits int, replaced []*Array, options options) Lowered {
	originals := ir.Map(replaced, func(a *Array) *node { return a.Original().node() })
	roots := ir.Map(arrays, (*Array).node)
	if options.requires {
		roots = g.afterSkippedChecks(roots)
	}
	l := g.newLowering(options, roots)
	var lowered Lowered
	var outputs []*function
	var s site
	for i, root := range roots {
		axes := outputAxes(root, i < splits)
		last := len(outputs) - 1
		if last < 0 || !isSameLayout(outputs[last].axes, axes) || len(outputs[last].stages[0].values) == def.MaxTuple {
			_, s = l.newFunction(&node{name: name, origin: root.origin}, axes)
			s.owner.set(nil, s.owner.index)
			outputs = append(outputs, s.owner)
		}
		index := slices.Clone(s.owner.index)
		for d, a := range root.axes {
			if a.size.is(1) {
				index[d] = nil
			}
		}
		pure := &s.owner.stages[0]
		if at := i - len(roots) + len(replaced); at >= 0 {
			l.replacements[originals[at]] = replacement{s.owner, len(pure.values), index}
		}
		pure.values, lowered.Shapes = append(pure.values, s.read(root, index)), append(lowered.Shapes, factorsOf(axes))
	}
	l.run()
	lowered.Funcs = ir.Map(outputs, l.withoutCopy)
	if options.lasts && len(roots) == 1 && !roots[0].isFree && roots[0].stored == nil {
		outputs[0].read = func(index []coordinate, _ int) *ir.Expr { return outputs[0].call(roots[0].types[0], 0, index) }
		roots[0].stored = outputs[0]
	}
	return lowered
}

// outputAxes gives each axis at least one factor.
func outputAxes(n *node, splits bool) []axis {
	splits = splits && !n.isEmpty && len(n.axes)+len(factorsOf(n.axes)) <= def.MaxRank
	return ir.Map(n.axes, func(a axis) axis {
		if splits && len(a.factors) > 1 {
			return a
		}
		return axis{a.size, []Size{a.size}}
	})
}

func isSameLayout(a, b []axis) bool {
	return slices.EqualFunc(a, b, func(x, y axis) bool { return slices.EqualFunc(x.factors, y.factors, Size.isSame) })
}

// withoutCopy gives the Func that an output only copies, if nothing else reads that. A scan or a scatter then runs in
// the caller's array.
func (l *lowering) withoutCopy(output *function) *def.Func {
	pure := output.Stages[0]
	if value := pure.Values[0]; !l.lasts && len(pure.Values) == 1 && slices.EqualFunc(value.Args, pure.Args, ir.Equal) {
		for _, f := range l.functions {
			if value.Ref == f.Func && len(f.Types) == 1 && f.uses == 1 {
				return f.Func
			}
		}
	}
	return output.Func
}

// Exprs gives the values of arrays with no axes. They may use whatever variables a Fill did.
func (g *Graph) Exprs(arrays []*Array) []*ir.Expr {
	roots := ir.Map(arrays, (*Array).node)
	l := g.newLowering(options{requires: true}, roots)
	holes := ir.Map(roots, func(root *node) *ir.Expr { return site{lowering: l}.read(root, nil) })
	l.run()
	return ir.Map(holes, l.resolve)
}
