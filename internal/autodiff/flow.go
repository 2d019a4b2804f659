package autodiff

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// variable is something that a flow iterates over.
type variable struct {
	symbol *ir.Expr
	over   arith.Interval
	isPure bool // the adjoints that are read at this coordinate are zero outside its interval
}

// flow adds a value at an index, for every point of its variables.
type flow struct {
	vars  []variable
	index []*ir.Expr
	value *ir.Expr
}

// pointwise is the flow that adds a value at each point of a box.
func (d *differentiator) pointwise(over box, value *ir.Expr) flow {
	f := flow{index: slices.Clip(d.coords[:len(over)]), value: value}
	for dim, v := range f.index {
		f.vars = append(f.vars, variable{v, over[dim], true})
	}
	return f
}

// variablesOf lists what a definition iterates over to fill a box.
func (d *differentiator) variablesOf(f *function, needed box) (vars []variable) {
	for i, over := range f.domain {
		vars = append(vars, variable{d.counter(i), over, false})
	}
	for dim, arg := range f.args {
		if arg == d.coords[dim] {
			vars = append(vars, variable{arg, needed[dim], true})
		}
	}
	return vars
}

func usesAny(e *ir.Expr, vars []variable) bool {
	return slices.ContainsFunc(vars, func(v variable) bool { return e.Uses(v.symbol) })
}

// reach is the box that an index covers.
func (d *differentiator) reach(index []*ir.Expr, vars []variable) box {
	scope := map[*ir.Expr]arith.Interval{}
	for _, v := range vars {
		scope[v.symbol] = v.over
	}
	bounder := arith.NewBounder(scope)
	return append(box{}, ir.Map(index, func(e *ir.Expr) arith.Interval {
		return bounder.Of(d.limited(withoutLikely(e)))
	})...)
}

// sum collects the adjoint of one element.
type sum struct {
	name     string
	vars     []def.Var
	t        ir.Type
	box      box // outside which it is zero; nil until something flows in
	value    *ir.Expr
	updates  []stage
	paddings []padding
}

func (d *differentiator) newSums(f *function, suffix string) []*sum {
	return ir.Map(f.elements, func(b *ir.Buffer) *sum {
		if !b.Type.IsFloat() {
			return nil
		}
		return newSum(f.name+suffix, f.vars, wide(b.Type))
	})
}

func newSum(name string, vars []def.Var, t ir.Type) *sum {
	return &sum{name: name, vars: vars, t: t, value: ir.Number(t, 0)}
}

// add includes an update, merging it with one that has the same loops and sites.
func (s *sum) add(args []*ir.Expr, domain []arith.Interval, value *ir.Expr, isScatter bool) {
	for _, known := range s.updates {
		if slices.EqualFunc(known.args, args, ir.Equal) && slices.EqualFunc(known.domain, domain, sameInterval) {
			known.values[0] = plus(known.values[0], value)
			return
		}
	}
	s.updates = append(s.updates, stage{args: args, domain: domain, values: []*ir.Expr{value}, isScatter: isScatter})
}

// finish gives the function that computes a sum.
func (d *differentiator) finish(s *sum) *function {
	for _, p := range s.paddings {
		d.fold(s, p)
	}
	f := d.define(s.name, s.vars, s.value)
	f.isAdjoint = true
	for _, update := range d.withTaps(s.updates) {
		f = d.accumulate(f, update)
	}
	return f
}

// send deposits the adjoint of each read, as a definition runs over vars where guard holds.
func (d *differentiator) send(leaves []weighted, vars []variable, guard *ir.Expr) {
	for _, leaf := range leaves {
		read := d.elements[leaf.node.Ref]
		total := read.sums[read.index]
		adjoint := where(guard, arith.Cast(total.t, leaf.adjoint))
		if err := unwind.Try(func() { d.deposit(total, flow{vars, leaf.node.Args, adjoint}) }); err != nil {
			read.fault = err
		}
	}
}

// deposit adds a flow to a sum.
func (d *differentiator) deposit(s *sum, f flow) {
	f.index = ir.Map(f.index, withoutLikely)
	d.cover(s, f)
	for dim := range f.index {
		// A flow that stays with its sum is zero where it loses a clamp, so the box does not grow.
		if padded := d.pad(s, f, dim); padded != s {
			s = padded
			d.cover(s, f)
		}
	}
	d.transpose(s, f)
}

// cover grows the box of a sum to all that a flow reaches.
func (d *differentiator) cover(s *sum, f flow) {
	reached := d.reach(f.index, f.vars)
	if wild := slices.IndexFunc(reached, func(i arith.Interval) bool { return !i.Bounded() }); wild >= 0 {
		refuse("it depends on a read whose coordinate %d could be anything. Limit that index with clamp().", wild)
	}
	s.box = s.box.union(reached)
}

// isExposed reports whether e depends on a pure variable other than as the coordinate of an adjoint.
// If not, e is zero outside the variable's interval, and safe to evaluate there.
func (d *differentiator) isExposed(e, v *ir.Expr) (exposed bool) {
	var walk func(*ir.Expr)
	walk = ir.Visitor(func(e *ir.Expr) bool {
		if exposed = exposed || e == v; e.Op != ir.OpLoad || !d.elements[e.Ref].isAdjoint {
			return !exposed && e.MayUse(v)
		}
		for dim, arg := range e.Args {
			if arg != v || v != d.coords[dim] {
				walk(arg)
			}
		}
		return false
	})
	walk(e)
	return exposed
}

// placement gives variables values that may lie outside their intervals. It returns the condition
// that they do not, and a substitution that keeps the reads of exprs valid regardless.
func (d *differentiator) placement(
	vars []variable, values map[*ir.Expr]*ir.Expr, exprs ...*ir.Expr,
) (inside *ir.Expr, place func(*ir.Expr) *ir.Expr) {
	inside = ir.Truth(true)
	clamped := map[*ir.Expr]*ir.Expr{}
	for v, value := range values {
		clamped[v] = value
	}
	for _, v := range vars {
		exposes := func(e *ir.Expr) bool { return d.isExposed(e, v.symbol) }
		// A value that mentions no adjoint at this coordinate has nothing else to make it zero.
		if v.isPure && exprs[0].Uses(v.symbol) && !slices.ContainsFunc(exprs, exposes) {
			continue
		}
		value := values[v.symbol]
		if condition := within(value, v.over); !condition.Is(1) {
			inside, clamped[v.symbol] = arith.All(inside, condition), clamp(arith.Likely(value), v.over)
		}
	}
	return inside, arith.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op != ir.OpLoad || !d.elements[e.Ref].isAdjoint {
			return clamped[e]
		}
		args := ir.Map(e.Args, recur)
		for dim, arg := range e.Args {
			if arg == d.coords[dim] && values[arg] != nil {
				args[dim] = values[arg]
			}
		}
		return e.WithArgs(args...)
	})
}

// masked is e where it is likely that a condition holds, and zero elsewhere.
func masked(inside, e *ir.Expr) *ir.Expr {
	if inside.Is(1) {
		return e
	}
	return where(inside, arith.Likely(e))
}
