package autodiff

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/idiom"
	"halgo/internal/ir"
)

// scan is an update whose reads of itself can all be computed again.
type scan struct {
	*differentiator
	*idiom.Scan
	f    *function
	vars []variable
}

// scanOf recognises a scan, or gives nil. An update with no domain is always one.
func (d *differentiator) scanOf(f *function, vars []variable) *scan {
	update := f.asUpdate()
	update.Counters = ir.Map(vars[:len(f.domain)], func(v variable) *ir.Expr { return v.symbol })
	found := update.Scan(func(index []*ir.Expr) []arith.Interval { return d.reach(index, vars) })
	if found == nil {
		return nil
	}
	return &scan{d, found, f, vars}
}

func (s *scan) differentiate(needed box) {
	f := s.f
	settle := s.redirector(f, func(read *ir.Expr, index int) *ir.Expr {
		if s.Earlier[read] != nil {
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
	position := make([]*ir.Expr, len(s.Axes))
	for i, over := range s.f.domain {
		var before, after int64
		for _, leaf := range recurrent {
			before, after = min(before, s.Earlier[leaf.node][i]), max(after, s.Earlier[leaf.node][i])
		}
		position[i] = arith.Sub(arith.Plus(over.Max, after), s.counter(i))
		reverse.domain = append(reverse.domain, upTo(arith.Plus(over.Extent(), after-before)))
	}
	reverse.args = ir.Map(s.f.args, arith.Substituter(bind(s.counters[:len(position)], position)))
	reverse.values = reverse.at(reverse.args)
	for _, leaf := range recurrent {
		reader := bind(s.pure(s.f), s.pure(s.f))
		for i, turns := range s.Earlier[leaf.node] {
			reader[s.counter(i)] = arith.Plus(position[i], -turns)
		}
		value, index := where(guard, leaf.adjoint), s.elements[leaf.node.Ref].index
		inside, place := s.placement(s.vars, reader, value)
		// The reverse may be read anywhere. With no clamp on those reads it is a scan too, and can run in parallel.
		placeExactly := arith.Substituter(reader)
		placed := arith.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
			switch {
			case reverse.isRunning(e):
				return placeExactly(e)
			case e.Op == ir.OpLoad, e.Op == ir.OpVar:
				return place(e)
			}
			return nil
		})(value)
		reverse.values[index] = plus(reverse.values[index], masked(inside, placed))
	}
}

// writes is the condition that the scan stores to the function's own point.
func (s *scan) writes(args []*ir.Expr, guard *ir.Expr) *ir.Expr {
	written, writer := ir.Truth(true), map[*ir.Expr]*ir.Expr{}
	for i, a := range s.Axes {
		turn := arith.Div(arith.Sub(s.coords[a.Dim], a.Origin), ir.Int(a.Step))
		writer[s.counter(i)] = clamp(turn, s.f.domain[i])
		written = arith.All(written, within(turn, s.f.domain[i]))
	}
	at := arith.Substituter(writer)
	for dim, arg := range args {
		if i := slices.IndexFunc(s.Axes, func(a idiom.Axis) bool { return a.Dim == dim }); i < 0 {
			written = arith.All(written, arith.EQ(s.coords[dim], arg))
		} else {
			written = arith.All(written,
				arith.EQ(arith.Mod(arith.Sub(s.coords[dim], s.Axes[i].Origin), ir.Int(s.Axes[i].Step)), ir.Int(0)))
		}
	}
	return arith.All(written, at(guard))
}
