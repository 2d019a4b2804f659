package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// Where a stage whose loops end early computes the inline Funcs that have updates.

// liftInvariants computes outside a nest's reduction loops what each of their turns would compute alike. That
// includes a scan that they walk along.
func (n *nest) liftInvariants() {
	if n.Trace.Any() || n.EarlyLoops() == 0 {
		return
	}
	instantiate := arith.Substituter(n.values)
	for f, calls := range n.calls {
		if f == n.owner || !f.isInline() || n.home.computing(f) != nil || f.isObservable() {
			continue
		}
		position := 0
		for position < len(n.sites)-1 && n.mayLeave(position, f, ir.Map(calls, instantiate)) {
			position++
		}
		if position > 0 {
			n.sites[position].lifted = append(n.sites[position].lifted, f)
		}
	}
}

// mayLeave reports whether some calls of f need the same work in every turn of one of the nest's loops.
func (n *nest) mayLeave(position int, f *function, calls []*ir.Expr) bool {
	loop := n.sites[position].loop
	if !n.axes[position].reduction || !isSequential(loop.Kind) || n.entry != nil {
		return false
	}
	for _, call := range calls {
		for d, index := range call.Args {
			if index.Has(ir.HasEffect) || f.isPureIn(d) && (index.Uses(loop.Var) || index.Has(ir.ReadsMemory)) ||
				!arith.NewBounder(nil).Of(index).Bounded() {
				return false
			}
		}
	}
	return true
}

// inlineClosure lists f and the inline Funcs with updates that computing it computes.
func (f *function) inlineClosure(known []*function) []*function {
	if !f.isInline() || slices.Contains(known, f) {
		return known
	}
	known = append(known, f)
	for _, s := range f.stages {
		for callee := range s.calls {
			known = callee.inlineClosure(known)
		}
	}
	return known
}

// isObservable reports whether it shows how often and where an inline Func is computed.
func (f *function) isObservable() bool {
	hasEffect := func(e *ir.Expr) bool { return e.Has(ir.HasEffect) }
	return slices.ContainsFunc(f.inlineClosure(nil), func(g *function) bool {
		return g.Trace.Any() || g.Directed || slices.ContainsFunc(g.stages, func(s *stage) bool {
			return slices.ContainsFunc(slices.Concat(s.args, s.values, s.predicates), hasEffect)
		})
	})
}

// withGuardedFuncs puts before a leaf's stores the Funcs that its predicates do not need. One of those may be a
// loop that would never end for a state at which this one has.
func (n *nest) withGuardedFuncs(stores ir.Stmt, touched footprint) ir.Stmt {
	if n.EarlyLoops() == 0 {
		return stores
	}
	var tested []*function
	for _, load := range ir.Loads(n.predicates...) {
		if target, ok := n.callees[load.Buffer()]; ok && target.function != n.owner {
			tested = target.inlineClosure(tested)
		}
	}
	for _, f := range n.leaf.candidates() {
		if len(f.group) == 1 && !slices.Contains(tested, f) {
			n.leaf.guarded = append(n.leaf.guarded, f)
			stores = n.leaf.allocatePending(n.leaf.realize(f.group, stores, touched), touched)
		}
	}
	return stores
}
