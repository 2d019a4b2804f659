package autodiff

import (
	"maps"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// Differentiates a loop that ends early, in memory that does not grow with its limit and in time that follows the
// steps that it takes.
//
// The initial state, and what every step reads at one place, are few values. The loop runs again with the
// derivatives of its state by each, and so keeps no history. For what it reads at places that move, see replay.go.

// mostTangents is the derivatives that one run of a loop carries. It runs again for more.
const mostTangents = 48

// loop is a function's update, in terms of variables for its state.
type loop struct {
	*differentiator
	f           *function
	state, next []*ir.Expr // the last counts the steps
	continues   *ir.Expr
	active      []int        // the elements of the state that the adjoints depend on
	slopes      [][]weighted // of each of those after a step, by what the step reads
}

// loopOf recognises an update that stops for good at the first step at which its guard is false, or gives nil.
func (d *differentiator) loopOf(f *function) *loop {
	counter := d.counter(0)
	resumes := func(c *ir.Expr) bool {
		isBound := (c.Op == ir.OpLT || c.Op == ir.OpLE) && !c.Args[1].Uses(counter) &&
			arith.TrendOf(c.Args[0], counter) == arith.Rising
		return c.Uses(counter) && !isBound
	}
	if !f.isWhileLoop || len(f.domain) != 1 || slices.ContainsFunc(arith.Operands(ir.OpAnd, f.guard), resumes) {
		return nil
	}
	l := &loop{differentiator: d, f: f, slopes: make([][]weighted, len(f.elements))}
	for _, t := range append(ir.Map(f.elements, func(b *ir.Buffer) ir.Type { return b.Type }), ir.Int32) {
		variable := d.declare(f.name, nil, []ir.Type{t}).at(nil)[0]
		l.state, d.singular[variable] = append(l.state, variable), true
	}
	steps, over := l.state[len(f.elements)], f.domain[0]
	atStep := arith.Substituter(map[*ir.Expr]*ir.Expr{counter: clamp(arith.Add(over.Min, steps), over)})
	redirect := d.redirector(f, func(_ *ir.Expr, index int) *ir.Expr { return l.state[index] })
	convert := func(e *ir.Expr) *ir.Expr { return atStep(redirect(e)) }
	l.next = append(ir.Map(f.values, convert), arith.Plus(steps, 1))
	l.continues = arith.All(convert(f.guard), arith.LT(steps, over.Extent()))

	l.active = activeIn(f)
	for done := 0; done < len(l.active); done++ {
		i := l.active[done]
		l.slopes[i] = d.pullBack([]weighted{{l.next[i], l.one(i)}}, nil)
		for _, leaf := range l.slopes[i] {
			if j := slices.Index(l.state, leaf.node); j >= 0 && !slices.Contains(l.active, j) {
				l.active = append(l.active, j)
			}
		}
	}
	for _, variable := range l.state {
		if fault := d.elements[variable.Ref].fault; fault != nil && variable.Type.IsFloat() {
			refuse("%w", fault)
		}
	}
	return l
}

func (l *loop) one(element int) *ir.Expr { return ir.Number(wide(l.state[element].Type), 1) }

// activeState lists the variables of the active elements.
func (l *loop) activeState() []*ir.Expr {
	return ir.Map(l.active, func(i int) *ir.Expr { return l.state[i] })
}

func (l *loop) differentiate(needed box) {
	f := l.f
	sources, gathers := l.activeState(), []*ir.Expr(nil)
	if f.previous.previous == nil && f.isHidden {
		sources = slices.DeleteFunc(sources, func(variable *ir.Expr) bool {
			return f.previous.values[slices.Index(l.state, variable)].Op == ir.OpConst
		})
	}
	for _, leaf := range slices.Concat(l.slopes...) {
		switch read := leaf.node; {
		case slices.Contains(l.state, read) || slices.Contains(sources, read) || slices.Contains(gathers, read):
		case slices.ContainsFunc(l.state, read.Uses):
			gathers = append(gathers, read)
		default:
			sources = append(sources, read)
		}
	}
	start := append(f.previous.at(l.pure(f)), ir.Int(0))
	for _, source := range l.adjointsOf(sources, f.vars, start, l.continues) {
		if i := slices.Index(l.state, source.node); i >= 0 {
			l.deposit(f.previous.sums[i], l.pointwise(needed, source.adjoint))
		} else {
			l.send([]weighted{source}, l.variablesOf(f, needed)[1:], ir.Truth(true))
		}
	}
	if len(gathers) > 0 {
		l.replay(start, gathers, needed)
	}
}

// run makes a function that takes some variables from start, through next, for as long as a condition holds.
func (l *loop) run(name string, vars []def.Var, variables, start, next []*ir.Expr, continues *ir.Expr) []*ir.Expr {
	initial := l.define(l.f.name+name, vars, start...)
	g := l.extend(initial, l.pure(initial), []arith.Interval{upTo(l.f.domain[0].Extent())})
	final := g.at(g.args)
	current := arith.Substituter(bind(variables, final))
	g.values, g.guard, g.isOpen = ir.Map(next, current), current(continues), true
	return final
}

// adjointsOf runs the loop on from a state. It gives the adjoints of the sources that affect the result: elements
// of that state, and reads that do not move.
func (l *loop) adjointsOf(sources []*ir.Expr, vars []def.Var, start []*ir.Expr, continues *ir.Expr) (found []weighted) {
	for batch := range slices.Chunk(sources, max(mostTangents/len(l.active), 1)) {
		variables, initial, next := slices.Clone(l.state), slices.Clone(start), slices.Clone(l.next)
		tangents := ir.Map(batch, l.tangentsBy)
		for s, source := range batch {
			for _, i := range slices.Sorted(maps.Keys(tangents[s])) {
				seed := zeroLike(l.one(i))
				if source == l.state[i] {
					seed = l.one(i)
				}
				variables, initial = append(variables, tangents[s][i]), append(initial, seed)
				next = append(next, l.nextTangent(i, source, tangents[s]))
			}
		}
		final := bind(variables, l.run("_tangents", vars, variables, initial, next, continues))
		for s, source := range batch {
			var total *ir.Expr
			for _, i := range activeIn(l.f) {
				if tangent := tangents[s][i]; tangent != nil {
					term := chained(l.f.adjoints[i].at(l.pure(l.f))[0], final[tangent])
					total = plus(total, arith.Cast(wide(source.Type), term))
				}
			}
			if total != nil {
				found = append(found, weighted{source, total})
			}
		}
	}
	return found
}

// tangentsBy makes a variable for the derivative of each element of the state that a source can affect.
func (l *loop) tangentsBy(source *ir.Expr) map[int]*ir.Expr {
	tangents := map[int]*ir.Expr{}
	isAffected := func(leaf weighted) bool {
		return leaf.node == source || tangents[slices.Index(l.state, leaf.node)] != nil
	}
	for known := -1; known < len(tangents); {
		known = len(tangents)
		for _, i := range l.active {
			if tangents[i] == nil && (l.state[i] == source || slices.ContainsFunc(l.slopes[i], isAffected)) {
				tangents[i] = l.declare(l.f.name, nil, []ir.Type{l.one(i).Type}).at(nil)[0]
			}
		}
	}
	return tangents
}

// nextTangent is the derivative of an element by a source after a step, given those before it.
func (l *loop) nextTangent(element int, source *ir.Expr, tangents map[int]*ir.Expr) *ir.Expr {
	total := zeroLike(l.one(element))
	for _, leaf := range l.slopes[element] {
		slope := arith.Cast(total.Type, leaf.adjoint)
		if j := slices.Index(l.state, leaf.node); tangents[j] != nil {
			total = plus(total, chained(slope, arith.Cast(total.Type, tangents[j])))
		} else if j < 0 && leaf.node == source {
			total = plus(total, slope)
		}
	}
	return total
}

// chained is the product of two derivatives. Where one is zero, the other has no effect even if it is infinite.
func chained(a, b *ir.Expr) *ir.Expr {
	product := arith.Mul(a, b)
	if a.Op == ir.OpConst {
		return product
	}
	isCut := arith.Or(arith.EQ(a, zeroLike(a)), arith.EQ(b, zeroLike(b)))
	return unless(arith.All(isCut, mathOf("is_nan", product)), product)
}
