package autodiff

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// padding is a boundary condition in one dimension. Flows through it are gathered as if there were
// none, into a larger sum, whose margins are then folded back once.
type padding struct {
	dim     int
	inside  arith.Interval // where it changes no coordinate; either end may be missing
	outside *ir.Expr       // where it sends the others, in terms of its coordinate; nil for the nearest end
	sum     *sum
}

// pad takes a boundary condition off one dimension of a flow's index, and gives the sum to add to instead.
func (d *differentiator) pad(s *sum, f flow, dim int) *sum {
	inner, p := d.asPadding(f.index[dim], dim)
	if inner == f.index[dim] || !d.newInversion(f.vars).solve(inner, d.sites[dim]) {
		return s
	}
	if f.index[dim] = inner; d.vanishesOutside(f.value, inner, p.inside) {
		return s
	}
	for _, known := range s.paddings {
		if known.dim == dim && sameInterval(known.inside, p.inside) && same(known.outside, p.outside) {
			return known.sum
		}
	}
	p.sum = newSum(s.name+"_padded", s.vars, s.t)
	s.paddings = append(s.paddings, p)
	return p.sum
}

// asPadding recognises a clamp, or a select between a clamp of a variable and somewhere else.
func (d *differentiator) asPadding(index *ir.Expr, dim int) (inner *ir.Expr, p padding) {
	p.dim = dim
	if index.Op != ir.OpSelect {
		inner, p.inside = d.asClamp(index)
		return inner, p
	}
	for _, arm := range index.Args[1:] {
		if inner, p.inside = d.asClamp(arm); inner.Op != ir.OpVar || !p.inside.Bounded() {
			continue
		}
		interior := d.variable(p.inside)
		if d.isUniform(arith.Substitute(index, inner, ir.Int(0))) && arith.Substitute(index, inner, interior) == interior {
			p.outside = arith.Substitute(index, inner, d.coords[dim])
			return inner, p
		}
	}
	return index, p
}

// asClamp writes an index as something limited to an interval of parameters.
func (d *differentiator) asClamp(index *ir.Expr) (inner *ir.Expr, limits arith.Interval) {
	if index.Op == ir.OpMin || index.Op == ir.OpMax {
		for i, limit := range index.Args {
			if !d.isUniform(limit) {
				continue
			}
			inner, limits = d.asClamp(index.Args[1-i])
			limits = limits.Map(func(end *ir.Expr) *ir.Expr { return arith.Reduce(index.WithArgs(end, limit)) })
			if index.Op == ir.OpMin && limits.Max == nil {
				limits.Max = limit
			} else if index.Op == ir.OpMax && limits.Min == nil {
				limits.Min = limit
			}
			return inner, limits
		}
	}
	moving, shift := arith.Linearize(index).Split(func(term arith.Term) bool { return !d.isUniform(term.Atom) })
	if len(moving.Terms) == 1 && moving.Terms[0].Coefficient == 1 && moving.Terms[0].Atom != index {
		shifted := func(e *ir.Expr) *ir.Expr { return arith.Add(e, shift.Expr(ir.Int32)) }
		if inner, limits = d.asClamp(moving.Terms[0].Atom); limits != (arith.Interval{}) {
			return shifted(inner), limits.Map(shifted)
		}
	}
	return index, arith.Interval{}
}

// vanishesOutside reports whether a value is zero beyond an interval of a variable, as it is for a constant exterior.
func (d *differentiator) vanishesOutside(value, v *ir.Expr, inside arith.Interval) bool {
	isZeroOver := func(over arith.Interval) bool {
		return isZero(ir.Bare(arith.Substitute(value, v, d.variable(over))))
	}
	return v.Op == ir.OpVar && inside.Bounded() &&
		isZeroOver(arith.Interval{Max: arith.Plus(inside.Min, -1)}) &&
		isZeroOver(arith.Interval{Min: arith.Plus(inside.Max, 1)})
}

// fold adds a padded sum to s.
func (d *differentiator) fold(s *sum, p padding) {
	padded := d.finish(p.sum)
	coords, support := d.pure(padded), p.sum.box[p.dim]
	moved := func(coords []*ir.Expr, to *ir.Expr) []*ir.Expr {
		return slices.Concat(coords[:p.dim], []*ir.Expr{to}, coords[p.dim+1:])
	}
	type margin struct {
		end, width *ir.Expr
		outwards   int64
	}
	var margins []margin
	if end := p.inside.Min; end != nil && !arith.Prove(arith.LE(end, support.Min)) {
		margins = append(margins, margin{end, arith.Sub(end, support.Min), -1})
	}
	if end := p.inside.Max; end != nil && !arith.Prove(arith.LE(support.Max, end)) {
		margins = append(margins, margin{end, arith.Sub(support.Max, end), 1})
	}
	// Going too far out only adds zeros, so both margins share one loop.
	width := ir.Int(0)
	for _, m := range margins {
		width = arith.Max(width, m.width)
	}
	domain, beyond := []arith.Interval{upTo(width)}, ir.Map(margins, func(m margin) *ir.Expr {
		return arith.Add(m.end, arith.Times(arith.Plus(d.counter(0), 1), m.outwards))
	})

	value := padded.at(coords)[0]
	if p.outside != nil {
		for _, place := range beyond {
			inside := moved(coords, arith.Substitute(p.outside, coords[p.dim], place))
			s.add(inside, domain, padded.at(moved(coords, place))[0], false)
		}
	} else if len(margins) > 0 {
		others := slices.Clip(coords[:len(coords)-1])
		reads := ir.Map(beyond, func(place *ir.Expr) *ir.Expr { return padded.at(slices.Insert(others, p.dim, place))[0] })
		totals := d.define(s.name+"_margins", slices.Delete(slices.Clone(s.vars), p.dim, p.dim+1), ir.Map(reads, zeroLike)...)
		totals = d.accumulate(totals, stage{args: others, domain: domain, values: reads})
		for i, total := range totals.at(slices.Delete(slices.Clone(coords), p.dim, p.dim+1)) {
			value = plus(value, where(arith.EQ(coords[p.dim], margins[i].end), total))
		}
	}
	if len(margins) > 0 {
		value = where(within(coords[p.dim], p.inside), value)
	}
	s.value = plus(s.value, value)
}
