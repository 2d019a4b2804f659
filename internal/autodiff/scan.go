package autodiff

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// scan is an update that writes no place twice. Each of its reads of itself therefore sees either the
// value from before the update or the final one, and both of those can be computed again.
type scan struct {
	*differentiator
	f       *function
	vars    []variable
	axes    []axis               // one for each counter
	earlier map[*ir.Expr][]int64 // for each read of a final value, how far its writer's counters are from the reader's
}

// axis says that a counter moves the written place along one dimension.
type axis struct {
	dim    int
	step   int64
	origin *ir.Expr
}

// scanOf recognises a scan, or gives nil. An update with no domain is always one.
func (d *differentiator) scanOf(f *function, vars []variable) *scan {
	s := &scan{differentiator: d, f: f, vars: vars, earlier: map[*ir.Expr][]int64{}}
	if len(f.domain) == 0 {
		return s
	}
	counters := vars[:len(f.domain)]
	s.axes = make([]axis, len(counters))
	for dim, arg := range f.args {
		moving, origin := arith.Linearize(arg).Split(func(term arith.Term) bool { return usesAny(term.Atom, counters) })
		if arg.Has(ir.ReadsMemory) || len(moving.Terms) > 1 {
			return nil
		}
		for _, term := range moving.Terms {
			i := slices.Index(d.counters, term.Atom)
			if i < 0 || s.axes[i].step != 0 {
				return nil
			}
			s.axes[i] = axis{dim, term.Coefficient, origin.Expr(ir.Int32)}
		}
	}
	if slices.Contains(s.axes, axis{}) {
		return nil
	}
	for _, read := range f.readsIn(append([]*ir.Expr{f.guard}, f.values...)...) {
		if !s.classify(read) {
			return nil
		}
	}
	return s
}

// classify finds out which value a read sees, if that is the same in every iteration.
func (s *scan) classify(read *ir.Expr) bool {
	written, reached := s.reach(s.f.args, s.vars), s.reach(read.Args, s.vars)
	distance, isKnown := make([]int64, len(s.axes)), true
	for dim, arg := range read.Args {
		offset, isConstant := arith.Sub(arg, s.f.args[dim]).AsInt()
		i := slices.IndexFunc(s.axes, func(a axis) bool { return a.dim == dim })
		switch {
		case !isConstant:
			if isKnown = false; reached[dim].Bounded() && written[dim].Bounded() &&
				(arith.Prove(arith.LT(reached[dim].Max, written[dim].Min)) || arith.Prove(arith.LT(written[dim].Max, reached[dim].Min))) {
				return true
			}
		case i < 0 && offset != 0, i >= 0 && offset%s.axes[i].step != 0:
			return true // the place is never written
		case i >= 0:
			distance[i] = offset / s.axes[i].step
		}
	}
	for _, turns := range slices.Backward(distance) {
		if turns < 0 {
			s.earlier[read] = distance
		}
		if turns != 0 {
			break
		}
	}
	return isKnown
}

func (s *scan) differentiate(needed box) {
	f := s.f
	settle := s.redirector(f, func(read *ir.Expr, index int) *ir.Expr {
		if s.earlier[read] != nil {
			return f.at(read.Args)[index]
		}
		return f.previous.at(read.Args)[index]
	})
	values, guard, args := ir.Map(f.values, settle), settle(f.guard), ir.Map(f.args, settle)
	isRecurrent := func(leaf weighted) bool { return f.isRunning(leaf.node) }

	// totals has the adjoint of each final value, counting its use by later iterations.
	totals := func(at []*ir.Expr) []*ir.Expr {
		return ir.Map(f.adjoints, func(adjoint *function) *ir.Expr {
			if adjoint == nil {
				return nil
			}
			return adjoint.at(at)[0]
		})
	}
	pullBack := func(adjoints []*ir.Expr) []weighted {
		var roots []weighted
		for index, adjoint := range adjoints {
			if adjoint != nil && values[index].Type.IsFloat() {
				roots = append(roots, weighted{values[index], adjoint})
			}
		}
		return s.pullBack(roots, nil)
	}
	leaves := pullBack(totals(args))
	if slices.ContainsFunc(leaves, isRecurrent) {
		start := totals(s.pure(f))
		for index := range start {
			if start[index] == nil {
				start[index] = ir.Number(wide(values[index].Type), 0)
			}
		}
		reverse := s.extend(s.define(f.name+"_reverse", f.vars, start...), nil, nil)
		reverse.isAdjoint, totals = true, reverse.at
		leaves = pullBack(totals(args))
		recurrent := slices.DeleteFunc(slices.Clone(leaves), func(leaf weighted) bool { return !isRecurrent(leaf) })
		s.runBackwards(reverse, recurrent, guard)
		for _, leaf := range recurrent {
			needed = needed.union(s.reach(leaf.node.Args, s.vars))
		}
	}
	s.send(slices.DeleteFunc(leaves, isRecurrent), s.vars, guard)

	written := s.writes(args, guard)
	for index, total := range totals(s.pure(f)) {
		if total != nil && f.previous.sums[index] != nil && !written.Is(1) {
			s.deposit(f.previous.sums[index], s.pointwise(needed, unless(written, total)))
		}
	}
}

// runBackwards defines the update of reverse. Each place, in the opposite order to the scan's, gathers
// from the iterations that read it. That includes the places just outside, which the scan starts from.
func (s *scan) runBackwards(reverse *function, recurrent []weighted, guard *ir.Expr) {
	position := make([]*ir.Expr, len(s.axes))
	for i, over := range s.f.domain {
		var before, after int64
		for _, leaf := range recurrent {
			before, after = min(before, s.earlier[leaf.node][i]), max(after, s.earlier[leaf.node][i])
		}
		position[i] = arith.Sub(arith.Plus(over.Max, after), s.counter(i))
		reverse.domain = append(reverse.domain, upTo(arith.Plus(over.Extent(), after-before)))
	}
	reverse.args = ir.Map(s.f.args, arith.Substituter(bind(s.counters[:len(position)], position)))
	reverse.values = reverse.at(reverse.args)
	for _, leaf := range recurrent {
		reader := bind(s.pure(s.f), s.pure(s.f))
		for i, turns := range s.earlier[leaf.node] {
			reader[s.counter(i)] = arith.Plus(position[i], -turns)
		}
		value, index := where(guard, leaf.adjoint), s.elements[leaf.node.Ref].index
		inside, place := s.placement(s.vars, reader, value)
		reverse.values[index] = plus(reverse.values[index], masked(inside, place(value)))
	}
}

// writes is the condition that the scan stores to the function's own point.
func (s *scan) writes(args []*ir.Expr, guard *ir.Expr) *ir.Expr {
	written, writer := ir.Truth(true), map[*ir.Expr]*ir.Expr{}
	for i, a := range s.axes {
		turn := arith.Div(arith.Sub(s.coords[a.dim], a.origin), ir.Int(a.step))
		writer[s.counter(i)] = clamp(turn, s.f.domain[i])
		written = arith.All(written, within(turn, s.f.domain[i]))
	}
	at := arith.Substituter(writer)
	for dim, arg := range args {
		if i := slices.IndexFunc(s.axes, func(a axis) bool { return a.dim == dim }); i < 0 {
			written = arith.All(written, arith.EQ(s.coords[dim], arg))
		} else {
			written = arith.All(written, arith.EQ(arith.Mod(arith.Sub(s.coords[dim], s.axes[i].origin), ir.Int(s.axes[i].step)), ir.Int(0)))
		}
	}
	return arith.All(written, at(guard))
}
