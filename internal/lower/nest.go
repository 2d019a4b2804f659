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
	target *storage
	region box
	sites  []*site // one for each loop, innermost first
	axes   []*axis // likewise
	leaf   *site
	values map[*ir.Expr]*ir.Expr // of the stage's variables, in terms of the loops
	scopes map[*site]*arith.Bounder
	racing bool // iterations that write one element may run at once
	strays bool // a tail may take some variable outside the region

	// With compute_with, the outer sites belong to several nests.
	follows     *nest
	entry       *site // the first that is this nest's alone
	entryGuards []*ir.Expr
}

func (n *nest) isIn(level def.LoopLevel) bool {
	return level.Func == n.owner.Func && (level.Stage < 0 || level.Stage == n.index)
}

// buildNest makes the loops that run a team of stages, with all that is computed inside them.
func (s *site) buildNest(team []task) (ir.Stmt, footprint) {
	if team[0].definition.neverRuns() {
		return nil, footprint{}
	}
	if s.nests += len(team); s.nests > MaxStages {
		fail("The pipeline lowers to more than %d loop nests. A Func with updates is computed anew in every stage "+
			"that inlines it: give %v or its consumers a compute_root or compute_at.", MaxStages, team[0].function)
	}
	nests, definers := make([]*nest, len(team)), make([]func(), len(team))
	for i, t := range team {
		nests[i] = &nest{
			lowering: s.lowering, stage: t.definition, home: s, target: t.storage, region: t.region(), follows: nests[t.parent],
			values: map[*ir.Expr]*ir.Expr{}, scopes: map[*site]*arith.Bounder{},
		}
		definers[i] = nests[i].makeAxes(t.exact)
	}
	outermost := s.openLoops(nests, 0)
	for _, define := range definers {
		define()
	}
	for _, n := range nests {
		n.liftInvariants()
	}
	first := s.realized[len(s.realized)-1][0]
	first.loops = append(first.loops, outermost)
	return outermost.buildLoop()
}

// buildLoop makes the statement of a site that is part of a nest.
func (s *site) buildLoop() (ir.Stmt, footprint) {
	if s.isLeaf() {
		return s.nest.buildLeaf(s.nest.target)
	}
	body, touched := s.inner[0].buildLoop()
	for _, inner := range s.inner[1:] {
		stmt, more := inner.buildLoop()
		body = ir.Sequence(body, stmt)
		touched.include(more)
	}
	body, touched = s.fill(body, touched)
	touched.widen(s.widener())
	if s == s.nest.entry {
		for _, st := range touched.storages() {
			touched[st] = s.nest.outsideGuards(touched[st])
		}
	}
	return withBody(s.loop, branch(arith.All(s.guards...), body, nil)), touched
}

// makeAxes finds the extents of the loops that cover the region. No tail leaves it in the dimensions
// that are exact. Once there are loops, the result gives the stage's variables their values.
func (n *nest) makeAxes(exact []bool) (define func()) {
	current := map[def.Var]*axis{def.Outermost: {extent: ir.Int(1)}}
	roots := make([]*axis, len(n.vars))
	for i, v := range n.vars {
		over := v.rangeIn(n.region)
		roots[i] = &axis{first: over.Min, extent: over.Extent(), reduction: v.dim < 0, exact: v.dim >= 0 && exact[v.dim]}
		current[v.Var] = roots[i]
	}
	steps := n.deriveAxes(current)
	n.sites, n.axes = make([]*site, len(n.Loops)), ir.Map(n.Loops, func(loop def.Loop) *axis { return current[loop.Var] })
	return func() {
		for _, step := range slices.Backward(steps) {
			n.define(step)
		}
		for i, v := range n.vars {
			over := v.rangeIn(n.region)
			n.values[v.symbol], n.strays = arith.Add(over.Min, roots[i].value), n.strays || roots[i].strays
			isGuarded := roots[i].mayBeEmpty || roots[i].value.Op == ir.OpPromise
			if roots[i].value.Is(0) && !over.IsPoint() || isGuarded && !roots[i].strays {
				// Nothing else says that a loop whose variable folded away may be empty, and a guard's limit
				// is tighter as a coordinate than as an offset from a minimum that moves.
				n.values[v.symbol] = promise(n.values[v.symbol], arith.Interval{Max: over.Max})
			}
		}
	}
}

// kindOf is how a loop can run. It notes whether iterations then race.
func (n *nest) kindOf(loop def.Loop, a *axis) ir.LoopKind {
	if a.reduction && !isSequential(loop.Kind) {
		if n.Atomic && n.isEntangled() && !(isThread(loop.Kind) && n.CombinesInTeams()) {
			return n.withoutAtomics(loop)
		}
		n.noteRace(loop)
	}
	return loop.Kind
}

func (n *nest) makeLoop(at *site, loop def.Loop, a *axis) {
	last, kind := arith.Plus(a.extent, -1), n.kindOf(loop, a)
	padded := last.Op != ir.OpConst && (isUnrolled(kind) || n.takesOneTurn(kind, last))
	if padded {
		last = ir.Int(min(arith.UpperBound(last), longestUnrolledLoop))
	}
	if count, _ := last.AsInt(); count >= longestUnrolledLoop && isUnrolled(kind) {
		fail("Can only %s for loops over a constant extent of at most %d. Loop over %s of %v has extent %v. Split it "+
			"and use the inner part, or give it a bound().",
			map[ir.LoopKind]string{ir.Unrolled: "unroll", ir.Vectorized: "vectorize"}[kind],
			longestUnrolledLoop, loop.Var.Name, n.owner, withoutHints(a.extent))
	}
	variable := n.pool.Variable(n.owner.Name+"."+loop.Var.Name, ir.Int32, ir.Known{Min: ir.Int(0), Max: last})
	at.loop = &ir.For{Var: variable, Min: ir.Int(0), Max: last, Kind: kind, Partition: loop.Partition}
	at.validateLoop()
	a.value = arith.Simplify(variable)
	if padded {
		inside := arith.LE(a.value, arith.Plus(a.extent, -1))
		at.guards = append(at.guards, arith.Likely(inside))
		a.mayBeEmpty = last.Is(0)
		a.value = promise(a.value, arith.Interval{Max: arith.Plus(a.extent, -1)})
	}
}

// takesOneTurn reports whether a guard can stand for a loop within a GPU's kernel. The loop's variable would keep an
// array out of registers.
func (n *nest) takesOneTurn(kind ir.LoopKind, last *ir.Expr) bool {
	return kind == ir.Serial && n.GPU != nil && n.home.nest != nil && arith.UpperBound(last) == 0
}

// guard puts a condition in the outermost loop that knows its variables.
func (n *nest) guard(cond *ir.Expr) {
	at := n.sites[len(n.sites)-1]
	if i := slices.IndexFunc(n.sites, func(at *site) bool { return cond.Uses(at.loop.Var) }); i >= 0 {
		at = n.sites[i]
	}
	if len(at.guests) > 0 {
		at = n.entry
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
