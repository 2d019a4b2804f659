package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// longestUnrolledLoop bounds loops that are unrolled or vectorized.
const longestUnrolledLoop = 1 << 13

// nest is the loops of one stage at one site.
type nest struct {
	*lowering
	*stage
	home   *site
	sites  []*site // one for each loop, innermost first
	leaf   *site
	values map[*ir.Expr]*ir.Expr // of the stage's variables, in terms of the loops
	scopes map[*site]*arith.Bounder
	racing bool // iterations that write one element may run at once
}

func (n *nest) isIn(level def.LoopLevel) bool {
	return level.Func == n.owner.Func && (level.Stage < 0 || level.Stage == n.index)
}

// buildNest makes the loops that run a stage over a region, with all that is computed inside them.
// No tail leaves the region in the dimensions that are exact.
func (s *site) buildNest(r *realization, definition *stage, region box, exact []bool) (ir.Stmt, footprint) {
	if definition.neverRuns() {
		return nil, footprint{}
	}
	if s.nests++; s.nests > MaxStages {
		fail("The pipeline lowers to more than %d loop nests. A Func with updates is computed anew in every stage "+
			"that inlines it: give %v or its consumers a compute_root or compute_at.", MaxStages, r.function)
	}
	n := &nest{lowering: s.lowering, stage: definition, home: s, values: map[*ir.Expr]*ir.Expr{}, scopes: map[*site]*arith.Bounder{}}
	r.nests = append(r.nests, n)
	n.makeLoops(region, exact)
	body, touched := n.buildLeaf(r.storage)
	for _, at := range n.sites {
		body, touched = at.fill(body, touched)
		touched.widen(at.widener())
		if body = branch(arith.All(at.guards...), body, nil); body != nil {
			loop := *at.loop
			loop.Body = body
			body = &loop
		}
	}
	return body, touched
}

func (n *nest) makeLoops(region box, exact []bool) {
	current := map[def.Var]*axis{def.Outermost: {extent: ir.Int(1)}}
	roots := make([]*axis, len(n.vars))
	for i, v := range n.vars {
		roots[i] = &axis{extent: v.rangeIn(region).Extent(), reduction: v.dim < 0, exact: v.dim >= 0 && exact[v.dim]}
		current[v.Var] = roots[i]
	}
	steps := n.deriveAxes(current)
	n.sites = make([]*site, len(n.Loops))
	outer := n.home
	for position, loop := range slices.Backward(n.Loops) {
		at := &site{lowering: n.lowering, parent: outer, nest: n, variable: loop.Var, position: position}
		n.sites[position], outer = at, at
		n.makeLoop(at, loop, current[loop.Var])
	}
	n.leaf = &site{lowering: n.lowering, parent: outer, nest: n, position: -1}
	for _, step := range slices.Backward(steps) {
		n.define(step)
	}
	for i, v := range n.vars {
		over := v.rangeIn(region)
		n.values[v.symbol] = arith.Add(over.Min, roots[i].value)
		if roots[i].value.Is(0) && !over.IsPoint() {
			// With its variable folded away, nothing else says that the loop may be empty.
			n.values[v.symbol] = promise(over.Min, arith.Interval{Max: over.Max})
		}
	}
}

func (n *nest) makeLoop(at *site, loop def.Loop, a *axis) {
	last, kind := arith.Plus(a.extent, -1), loop.Kind
	if a.reduction && !isSequential(kind) {
		if n.Atomic && n.isEntangled() {
			kind = n.withoutAtomics(loop)
		} else {
			n.racing = true
		}
	}
	padded := (kind == ir.Unrolled || kind == ir.Vectorized) && last.Op != ir.OpConst
	if padded {
		last = ir.Int(min(arith.UpperBound(last), longestUnrolledLoop))
	}
	if count, _ := last.AsInt(); count >= longestUnrolledLoop && (kind == ir.Unrolled || kind == ir.Vectorized) {
		fail("Can only %s for loops over a constant extent of at most %d. Loop over %s of %v has extent %v. Split it "+
			"and use the inner part, or give it a bound().", map[ir.LoopKind]string{ir.Unrolled: "unroll", ir.Vectorized: "vectorize"}[kind],
			longestUnrolledLoop, loop.Var.Name, n.owner, withoutHints(a.extent))
	}
	variable := n.pool.Variable(n.owner.Name+"."+loop.Var.Name, ir.Int32, ir.Known{Min: ir.Int(0), Max: last})
	at.loop = &ir.For{Var: variable, Min: ir.Int(0), Max: last, Kind: kind, Partition: loop.Partition}
	at.validateLoop()
	a.value = arith.Simplify(variable)
	if padded {
		inside := arith.LE(a.value, arith.Plus(a.extent, -1))
		at.guards = append(at.guards, arith.Reduce(ir.Apply(ir.OpLikely, inside)))
		a.value = promise(a.value, arith.Interval{Max: arith.Plus(a.extent, -1)})
	}
}

// guard puts a condition in the outermost loop that knows its variables.
func (n *nest) guard(cond *ir.Expr) {
	at := n.sites[len(n.sites)-1]
	if i := slices.IndexFunc(n.sites, func(at *site) bool { return cond.Uses(at.loop.Var) }); i >= 0 {
		at = n.sites[i]
	}
	at.guards = append(at.guards, cond)
}

// scopeAt bounds the stage's expressions over one iteration of one of its loops.
func (n *nest) scopeAt(at *site) *arith.Bounder {
	if n.scopes[at] == nil {
		scope := map[*ir.Expr]arith.Interval{}
		for _, v := range n.vars {
			scope[v.symbol] = n.leaf.parent.widen(arith.Point(n.values[v.symbol]), at)
		}
		n.scopes[at] = arith.NewBounder(scope)
	}
	return n.scopes[at]
}
