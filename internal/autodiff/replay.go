package autodiff

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// The adjoints of what a loop reads at places that depend on its state.
//
// Each step adds to them, and needs its state and the adjoint of the next. A point keeps those for one block of
// steps at a time. It runs the loop up to the block, through it, and on to the end with derivatives; then it goes
// back through the block. The Funcs for that are read only by the scatter, which computes them as it goes.

// blockSteps trades the memory of one thread against the steps that are run again.
const blockSteps = 128

// block is the steps of a loop that one point keeps. Its functions have the loop's variables, then the block's
// number, then a position.
type block struct {
	*loop
	vars    []def.Var
	length  int64
	steps   *ir.Expr // that the whole loop takes
	first   *ir.Expr // of those that are in the block
	count   *ir.Expr // of those
	history *function
}

func (l *loop) replay(start, gathers []*ir.Expr, needed box) {
	f, rank := l.f, len(l.f.vars)
	var targets []*ir.Buffer
	for _, read := range gathers {
		if !slices.Contains(targets, read.Buffer()) {
			targets = append(targets, read.Buffer())
		}
	}
	if rank+3 > def.MaxRank {
		refuse("a loop in Func %q has too many dimensions to keep its steps. It may have %d.", f.name, def.MaxRank-3)
	}
	b := &block{loop: l, length: min(max(arith.UpperBound(f.domain[0].Extent()), 1), blockSteps)}
	b.vars = append(slices.Clone(f.vars), def.Var{Name: def.NameOr("", "block")}, def.Var{Name: def.NameOr("", "step")})
	b.steps = l.run("_steps", f.vars, l.state, start, l.next, l.continues)[len(f.elements)]
	b.first = arith.Times(l.coords[rank], b.length)
	b.count = clamp(arith.Sub(b.steps, b.first), upTo(ir.Int(b.length+1)))
	b.record(start)
	adjoints := b.rewind()
	for _, target := range targets {
		read := l.elements[target]
		if err := unwind.Try(func() { b.scatter(read, adjoints, needed) }); err != nil {
			read.fault = err
		}
	}
}

func (b *block) at(position *ir.Expr) []*ir.Expr {
	return append(slices.Clone(b.coords[:len(b.vars)-1]), position)
}

// sweep makes a function that holds first at position 0, and what step makes of each position at the next.
func (b *block) sweep(name string, first []*ir.Expr, step func(old []*ir.Expr) []*ir.Expr) *function {
	g := b.extend(b.define(b.f.name+name, b.vars, ir.Map(first, zeroLike)...), b.at(ir.Int(0)), nil)
	g.values = first
	g = b.extend(g, b.at(arith.Plus(b.counter(0), 1)), []arith.Interval{upTo(ir.Int(b.length))})
	g.values, g.guard = step(g.at(b.at(b.counter(0)))), arith.LT(b.counter(0), b.count)
	return g
}

// stepsBefore is the condition that the loop has yet to take some number of steps.
func (b *block) stepsBefore(end *ir.Expr) *ir.Expr { return arith.LT(b.state[len(b.state)-1], end) }

// record makes the history: the state before each step of the block, and after the last.
func (b *block) record(start []*ir.Expr) {
	if !b.isWhole() {
		start = b.run("_checkpoint", b.vars[:len(b.vars)-1], b.state, start, b.next,
			b.stepsBefore(arith.Min(b.steps, b.first)))
	}
	b.history = b.sweep("_history", start, func(old []*ir.Expr) []*ir.Expr {
		return ir.Map(b.next, arith.Substituter(bind(b.state, old)))
	})
}

// isWhole reports whether the loop always fits in one block.
func (b *block) isWhole() bool { return arith.UpperBound(b.f.domain[0].Extent()) <= b.length }

// rewind makes the function that holds the adjoints of the active elements, from the block's end backwards.
func (b *block) rewind() *function {
	variables := b.activeState()
	var last []weighted
	if b.isWhole() {
		for _, i := range activeIn(b.f) {
			last = append(last, weighted{b.state[i], b.f.adjoints[i].at(b.pure(b.f))[0]})
		}
	} else {
		last = b.adjointsOf(variables, b.vars[:len(b.vars)-1], b.history.at(b.at(b.count)), b.stepsBefore(b.steps))
	}
	return b.sweep("_reverse", adjointsAmong(variables, last), func(later []*ir.Expr) []*ir.Expr {
		leaves, atStep := b.stepBack(b.counter(0), later)
		return ir.Map(adjointsAmong(variables, leaves), atStep)
	})
}

func adjointsAmong(variables []*ir.Expr, leaves []weighted) []*ir.Expr {
	return ir.Map(variables, func(variable *ir.Expr) *ir.Expr {
		if i := slices.IndexFunc(leaves, func(leaf weighted) bool { return leaf.node == variable }); i >= 0 {
			return leaves[i].adjoint
		}
		return ir.Number(wide(variable.Type), 0)
	})
}

// stepBack pulls the adjoints of the state back through the step that is some turns before the block's last. It
// also gives what puts that step's state in place of the variables.
func (b *block) stepBack(turns *ir.Expr, later []*ir.Expr) (leaves []weighted, atStep func(*ir.Expr) *ir.Expr) {
	roots := make([]weighted, len(b.active))
	for a, i := range b.active {
		roots[a] = weighted{b.next[i], later[a]}
	}
	position := arith.Max(arith.Sub(arith.Plus(b.count, -1), turns), ir.Int(0))
	return b.pullBack(roots, nil), arith.Substituter(bind(b.state, b.history.at(b.at(position))))
}

// scatter adds to the adjoint of one element, for each place where a step reads it, each step, block and point.
func (b *block) scatter(target element, adjoints *function, needed box) {
	rank, total := len(b.f.vars), target.sums[target.index]
	tap, turn := b.variable(arith.Interval{}), b.variable(arith.Interval{})
	leaves, atStep := b.stepBack(turn, adjoints.at(b.at(turn)))
	leaves = slices.DeleteFunc(leaves, func(leaf weighted) bool {
		return b.elements[leaf.node.Ref] != target || !slices.ContainsFunc(b.state, leaf.node.Uses)
	})
	blocks := ir.Int(1)
	if !b.isWhole() {
		blocks = arith.Plus(arith.Div(arith.Plus(b.f.domain[0].Extent(), -1), ir.Int(b.length)), 1)
	}
	vars := append([]variable{
		{tap, upTo(ir.Int(int64(len(leaves)))), false}, {turn, upTo(ir.Int(b.length)), false},
		{b.coords[rank], upTo(blocks), false},
	}, b.variablesOf(b.f, needed)[1:]...)

	var written []*ir.Expr // the index, then the value
	for i, leaf := range leaves {
		own := ir.Map(append(slices.Clone(leaf.node.Args), arith.Cast(total.t, leaf.adjoint)), atStep)
		b.cover(total, flow{vars: vars, index: own[:len(own)-1]})
		for part := range written {
			own[part] = arith.Select(arith.EQ(tap, ir.Int(int64(i))), own[part], written[part])
		}
		written = own
	}
	counters, domain := map[*ir.Expr]*ir.Expr{}, []arith.Interval(nil)
	for _, v := range vars {
		if counters[v.symbol] = v.over.Min; !v.over.IsPoint() {
			counters[v.symbol], domain = b.counter(len(domain)), append(domain, v.over)
		}
	}
	place := arith.Substituter(counters)
	written = ir.Map(written, place)
	total.updates = append(total.updates, stage{
		args: written[:len(written)-1], values: written[len(written)-1:], domain: domain, isOpen: true,
		guard: place(arith.All(arith.LT(b.first, b.steps), arith.LT(turn, b.count))),
	})
}
