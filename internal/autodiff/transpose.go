package autodiff

import (
	"cmp"
	"maps"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// Turns a flow into a gather where its index can be inverted, and else into a scatter.

// mostUnrolled is the size up to which a gather is written out, so that it needs no update.
const mostUnrolled = 4

// inversion expresses some variables of a flow by the place that it adds to, and by the others.
type inversion struct {
	*differentiator
	free, solved []variable
	values       map[*ir.Expr]*ir.Expr // of the solved variables
	exact        *ir.Expr              // whether those values do give the place
}

func (d *differentiator) newInversion(vars []variable) *inversion {
	n := &inversion{differentiator: d, free: slices.Clone(vars), values: map[*ir.Expr]*ir.Expr{}, exact: ir.Truth(true)}
	for _, v := range vars {
		if v.over.IsPoint() {
			n.bind(v, v.over.Min)
		}
	}
	return n
}

// transpose adds a flow to a sum: as a gather in each dimension that it can invert, and as a scatter in the rest.
func (d *differentiator) transpose(s *sum, f flow) {
	n := d.newInversion(f.vars)
	dims := make([]int, len(f.index))
	for dim := range dims {
		dims[dim] = dim
	}
	mentions := func(dim int) int {
		return len(slices.DeleteFunc(slices.Clone(f.vars), func(v variable) bool { return !f.index[dim].Uses(v.symbol) }))
	}
	slices.SortStableFunc(dims, func(a, b int) int { return cmp.Compare(mentions(a), mentions(b)) })
	scattered := slices.DeleteFunc(dims, func(dim int) bool {
		return n.solve(arith.Substituter(n.values)(f.index[dim]), d.sites[dim])
	})

	values, domain := bind(d.sites, d.coords), []arith.Interval(nil)
	for i, v := range n.free {
		values[v.symbol], domain = d.counter(i), append(domain, v.over)
	}
	rename := arith.Substituter(maps.Clone(values))
	for _, v := range n.solved {
		values[v.symbol] = rename(n.values[v.symbol])
	}
	exprs := []*ir.Expr{f.value}
	for _, dim := range scattered {
		exprs = append(exprs, f.index[dim])
	}
	inside, place := d.placement(n.solved, values, exprs...)
	args, exact := slices.Clone(d.coords[:len(f.index)]), rename(n.exact)
	for _, dim := range scattered {
		if len(domain) > 0 {
			args[dim] = place(f.index[dim])
		} else {
			exact = arith.All(exact, arith.EQ(args[dim], place(f.index[dim])))
		}
	}
	value := masked(inside, where(exact, place(f.value)))
	if points := d.unrolled(value, domain); points != nil && (len(scattered) == 0 || len(domain) == 0) {
		for _, point := range points {
			s.value = plus(s.value, point)
		}
	} else {
		s.add(args, domain, value, len(scattered) > 0)
	}
}

// unrolled gives a value at each point of a small domain, or nil.
func (d *differentiator) unrolled(value *ir.Expr, domain []arith.Interval) []*ir.Expr {
	points := []*ir.Expr{value}
	for i, over := range domain {
		count, isConstant := over.Extent().AsInt()
		if !isConstant || count < 1 || count*int64(len(points)) > mostUnrolled {
			return nil
		}
		var more []*ir.Expr
		for step := range count {
			more = append(more, ir.Map(points,
				arith.Substituter(map[*ir.Expr]*ir.Expr{d.counter(i): arith.Plus(over.Min, step)}))...)
		}
		points = more
	}
	return points
}

func (n *inversion) bind(v variable, value *ir.Expr) {
	for _, earlier := range n.solved {
		n.values[earlier.symbol] = arith.Substitute(n.values[earlier.symbol], v.symbol, value)
	}
	n.values[v.symbol], n.exact = value, arith.Substitute(n.exact, v.symbol, value)
	n.solved, n.free = append(n.solved, v), slices.DeleteFunc(n.free, func(other variable) bool {
		return other.symbol == v.symbol
	})
}

// fresh adds a free variable that counts from zero.
func (n *inversion) fresh(count *ir.Expr) *ir.Expr {
	if count.Is(1) {
		return ir.Int(0)
	}
	v := variable{n.variable(upTo(count)), upTo(count), false}
	n.free = append(n.free, v)
	return v.symbol
}

// freeVariable gives the free variable that e is.
func (n *inversion) freeVariable(e *ir.Expr) (variable, bool) {
	at := slices.IndexFunc(n.free, func(v variable) bool { return v.symbol == e })
	if at < 0 {
		return variable{}, false
	}
	return n.free[at], true
}

// span guesses how far a term moves. Sizes that calls decide count as large, an image's above a window's.
func (n *inversion) span(term arith.Term) (span int64) {
	for _, v := range n.free {
		if !term.Atom.Uses(v.symbol) {
			continue
		}
		count, isConstant := v.over.Extent().AsInt()
		if term.Atom.Op == ir.OpMod {
			count, isConstant = term.Atom.Args[1].AsInt()
		}
		if !isConstant {
			if count = longWindow; v.isPure {
				count = longWindow * longWindow
			}
		}
		span = max(span, count*max(term.Coefficient, -term.Coefficient))
	}
	return span
}

const longWindow = 64

// solve binds free variables so that index equals target. It changes nothing if it fails.
//
// It takes the term that moves farthest, since the gather then loops over the others. Those must be
// plain variables or short, or else the gather would do far more work than a scatter.
func (n *inversion) solve(index, target *ir.Expr) bool {
	moving, _ := arith.Linearize(index).Split(func(term arith.Term) bool { return usesAny(term.Atom, n.free) })
	if len(moving.Terms) == 0 || index.Has(ir.ReadsMemory) {
		return false
	}
	terms := slices.Clone(moving.Terms)
	slices.SortStableFunc(terms, func(a, b arith.Term) int { return cmp.Compare(n.span(b), n.span(a)) })
	main, others := terms[0], terms[1:]
	for _, term := range others {
		if _, isPlain := n.freeVariable(term.Atom); !isPlain && n.span(term) >= longWindow {
			return false
		}
	}
	if main.Coefficient < 0 {
		index, target, main.Coefficient = negative(index), negative(target), -main.Coefficient
	}
	// main.Atom * main.Coefficient must equal wanted.
	wanted := arith.Sub(target, arith.Sub(index, arith.Times(main.Atom, main.Coefficient)))
	v, isVariable := n.freeVariable(main.Atom)
	switch {
	case main.Atom.Op == ir.OpDiv && main.Coefficient == 1:
		return n.solveQuotient(main.Atom, wanted)
	case !isVariable || wanted.Uses(v.symbol):
		return false
	case main.Coefficient == 1:
		n.bind(v, wanted)
	default:
		n.solveStrided(v, ir.Int(main.Coefficient), wanted, others)
	}
	return true
}

// solveQuotient inverts an upsampling: each place is read by as many points as the divisor says.
func (n *inversion) solveQuotient(quotient, wanted *ir.Expr) bool {
	divisor := quotient.Args[1]
	if divisor.Op != ir.OpConst && !n.isUniform(divisor) || arith.LowerBound(divisor) < 1 {
		return false
	}
	before := len(n.free)
	phase := n.fresh(divisor)
	wanted = arith.Substitute(wanted, arith.Mod(quotient.Args[0], divisor), phase)
	if n.solve(quotient.Args[0], arith.Add(arith.Mul(wanted, divisor), phase)) {
		return true
	}
	n.free = n.free[:before]
	return false
}

// solveStrided inverts a downsampling. If there is a window, it visits only the taps of the right phase.
func (n *inversion) solveStrided(v variable, stride, wanted *ir.Expr, others []arith.Term) {
	for _, term := range others {
		tap, isPlain := n.freeVariable(term.Atom)
		if !isPlain {
			continue
		}
		for _, sign := range []int64{1, -1} {
			offset := arith.Add(wanted, arith.Times(tap.symbol, sign)) // v * stride + tap * sign
			if offset.Uses(tap.symbol) {
				continue
			}
			first := tap.over.Min
			if sign < 0 {
				first = negative(tap.over.Max)
			}
			past, turn := arith.Sub(offset, first), n.fresh(arith.CeilDiv(tap.over.Extent(), stride))
			n.bind(v, arith.Sub(arith.Div(past, stride), turn))
			n.bind(tap, arith.Times(arith.Add(arith.Add(first, arith.Mod(past, stride)), arith.Mul(turn, stride)), sign))
			return
		}
	}
	n.exact = arith.All(n.exact, arith.EQ(arith.Mod(wanted, stride), ir.Int(0)))
	n.bind(v, arith.Div(wanted, stride))
}

// isUniform reports whether e mentions only parameters.
func (d *differentiator) isUniform(e *ir.Expr) bool {
	uniform := !e.Has(ir.ReadsMemory)
	ir.Visitor(func(e *ir.Expr) bool {
		uniform = uniform && (e.Op != ir.OpVar || d.originals[e] != nil)
		return uniform
	})(e)
	return uniform
}
