package autodiff

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// Differentiates one definition.

// differentiate sends the adjoints of f, which are zero outside a box, to what its definition reads.
func (d *differentiator) differentiate(f *function, needed box) {
	vars := d.variablesOf(f, needed)
	if f.previous == nil {
		share := func(adjoint *ir.Expr) *ir.Expr { return d.share(f, needed, adjoint) }
		d.send(d.pullBack(rootsOf(f, f.values), share), vars, f.guard)
		return
	}
	if l := d.loopOf(f); l != nil {
		l.differentiate(needed)
		return
	}
	// every reports whether each element that has an adjoint is updated independently, in a given way.
	every := func(matches func(index int) bool) bool {
		for index, adjoint := range f.adjoints {
			if adjoint != nil && !matches(index) {
				return false
			}
		}
		return !f.isReadIn(f.args...) && !f.isReadIn(f.guard)
	}
	update := f.asUpdate()
	isSum := update.Adds
	isFold := func(index int) bool { return isSum(index) || update.Choice(index) != nil }
	switch scan := d.scanOf(f, vars); {
	case scan != nil && !every(isSum):
		scan.differentiate(needed)
	case every(isFold):
		for _, index := range activeIn(f) {
			if isSum(index) {
				d.differentiateSum(f, index, needed)
			} else {
				d.differentiateChoice(f, index, needed)
			}
		}
	case d.staysInPlace(f):
		d.differentiateHistory(f, needed)
	default:
		refuse("update %d of Func %q overwrites values that its derivative needs. An update must add, take a minimum or "+
			"maximum, keep to one place, or be a scan that reads itself at constant offsets. Give the Func a dimension "+
			"for the steps.", f.update, f.name)
	}
}

func activeIn(f *function) (indices []int) {
	for index, adjoint := range f.adjoints {
		if adjoint != nil {
			indices = append(indices, index)
		}
	}
	return indices
}

// rootsOf pairs the values of a definition with the adjoints of the places that it writes.
func rootsOf(f *function, values []*ir.Expr) []weighted {
	return ir.Map(activeIn(f), func(index int) weighted {
		return weighted{values[index], f.adjoints[index].at(f.args)[0]}
	})
}

// share makes a function of an adjoint that reads forward values, so that the taps of a stencil need
// not each compute it again.
func (d *differentiator) share(f *function, needed box, adjoint *ir.Expr) *ir.Expr {
	if !slices.ContainsFunc(f.args, func(v *ir.Expr) bool { return d.isExposed(adjoint, v) }) {
		return adjoint
	}
	shared := newSum(f.name+"_term_adjoint", f.vars, adjoint.Type)
	d.deposit(shared, d.pointwise(needed, adjoint))
	return d.finish(shared).at(f.args)[0]
}

func (d *differentiator) differentiateSum(f *function, index int, needed box) {
	adjoint := f.adjoints[index]
	leaves := d.pullBack([]weighted{{f.values[index], adjoint.at(f.args)[0]}}, nil)
	d.send(slices.DeleteFunc(leaves, func(leaf weighted) bool {
		return f.isRunning(leaf.node)
	}), d.variablesOf(f, needed), f.guard)
	d.deposit(f.previous.sums[index], d.pointwise(needed, adjoint.at(d.pure(f))[0]))
}

// differentiateChoice runs the update again, noting which iteration each place keeps. Comparing each
// candidate with the result would be simpler, but a candidate may round differently the second time.
func (d *differentiator) differentiateChoice(f *function, index int, needed box) {
	c, nobody := f.asUpdate().Choice(index), arith.Plus(f.domain[0].Min, -1)
	c.Replaces = arith.Simplify(c.Replaces)
	var start, values []*ir.Expr
	if f.isReadIn(c.Replaces) {
		start, values = f.previous.at(d.pure(f)), f.values
	}
	first := len(start)
	winners := d.extend(d.define(f.name+"_winner", f.vars,
		append(start, slices.Repeat([]*ir.Expr{nobody}, len(f.domain))...)...), f.args, f.domain)
	redirect := d.redirector(f, func(read *ir.Expr, index int) *ir.Expr {
		return ir.Load(winners.elements[index], read.Args...)
	})
	winners.guard, winners.values = f.guard, ir.Map(values, redirect)
	won := ir.Truth(true)
	for i, winner := range winners.at(f.args)[first:] {
		winners.values = append(winners.values, arith.Select(redirect(c.Replaces), d.counter(i), winner))
		won = arith.All(won, arith.EQ(winner, d.counter(i)))
	}
	adjoint, kept := f.adjoints[index], arith.EQ(winners.at(d.pure(f))[first], nobody)
	if c.Op != ir.OpSelect {
		won = arith.All(f.guard, arith.Or(won, arith.EQ(c.By, winners.at(f.args)[index])))
		adjoint, kept = d.shareAmongTies(f, index, needed, won, kept)
	}
	d.send(d.pullBack([]weighted{{c.By, adjoint.at(f.args)[0]}}, nil), d.variablesOf(f, needed), won)
	d.deposit(f.previous.sums[index], d.pointwise(needed, where(kept, adjoint.at(d.pure(f))[0])))
}

// shareAmongTies divides the adjoint of a minimum or maximum by the number of values that tie for it. Those are the
// iterations where ties holds, and the old value where it is kept, unless that is only an infinity to start from.
// It also gives the condition on which the old value has a share.
func (d *differentiator) shareAmongTies(f *function, index int, needed box, ties, kept *ir.Expr) (*function, *ir.Expr) {
	old, one := f.previous.at(d.pure(f))[index], ir.Int(1)
	oldTies := arith.All(kept, arith.Not(arith.EQ(old, ir.Neutral(ir.Bare(f.values[index]).Op, old.Type))))
	counts := d.define(f.name+"_ties", f.vars, where(oldTies, one))
	counts = d.accumulate(counts, stage{args: f.args, domain: f.domain, values: []*ir.Expr{where(ties, one)}})
	counts.guard = f.guard
	count, adjoint := counts.at(d.pure(f))[0], f.adjoints[index].at(d.pure(f))[0]
	shares := newSum(f.name+"_share", f.vars, adjoint.Type)
	d.deposit(shares, d.pointwise(needed, arith.Div(adjoint, arith.Cast(adjoint.Type, arith.Max(count, one)))))
	return d.finish(shares), arith.Or(oldTies, arith.EQ(count, ir.Int(0)))
}

// redirector replaces the reads of f. The coordinates of the read that replace gets are rewritten already.
func (d *differentiator) redirector(
	f *function, replace func(read *ir.Expr, index int) *ir.Expr,
) func(*ir.Expr) *ir.Expr {
	return arith.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if !f.isRunning(e) {
			return nil
		}
		return replace(e.MapArgs(recur), d.elements[e.Ref].index)
	})
}

// staysInPlace reports whether all the iterations of an update read and write one place, as a product does.
func (d *differentiator) staysInPlace(f *function) bool {
	moves := func(arg *ir.Expr) bool {
		return arg.Has(ir.ReadsMemory) || slices.ContainsFunc(d.counters, arg.Uses)
	}
	return !slices.ContainsFunc(f.args, moves) && f.asUpdate().StaysInPlace()
}

// differentiateHistory turns an update that stays in place into a scan, which keeps every step.
func (d *differentiator) differentiateHistory(f *function, needed box) {
	step, steps, counters := d.counter(0), ir.Int(1), map[*ir.Expr]*ir.Expr{}
	for i, over := range f.domain {
		turns, count := arith.Div(step, steps), arith.Max(over.Extent(), ir.Int(0))
		if i < len(f.domain)-1 {
			turns = arith.Mod(turns, count)
		}
		counters[d.counter(i)], steps = arith.Add(over.Min, turns), arith.Mul(steps, count)
	}
	at := func(coordinates []*ir.Expr, step *ir.Expr) []*ir.Expr { return append(slices.Clone(coordinates), step) }
	start := d.define(f.name+"_history", append(slices.Clone(f.vars), def.Var{Name: def.NameOr("", "step")}),
		f.previous.at(d.pure(f))...)
	history := d.extend(start, at(f.args, arith.Plus(step, 1)), []arith.Interval{upTo(steps)})
	start.sums, history.sums = d.newSums(start, "_adjoint"), d.newSums(history, "_adjoint")
	redirect := d.redirector(f, func(_ *ir.Expr, index int) *ir.Expr {
		return ir.Load(history.elements[index], at(f.args, step)...)
	})
	linearize := arith.Substituter(counters)
	for index, value := range f.values {
		history.values = append(history.values,
			redirect(linearize(arith.Select(f.guard, value, ir.Load(f.elements[index], f.args...)))))
	}
	for _, index := range activeIn(f) {
		last := d.pointwise(needed, f.adjoints[index].at(d.pure(f))[0])
		last.index = at(last.index, steps)
		d.deposit(history.sums[index], last)
	}
	d.visit(history)
	d.visit(start)
}
