package lower

import (
	"cmp"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// site is a place where Funcs can be computed and stored: the root, the body of a loop, or the leaf
// of a nest, just around its store. Sites are filled from the outside in, and within one site from
// consumers to producers, so that each region follows from those already known.
type site struct {
	*lowering
	parent *site
	nest   *nest   // nil at the root
	loop   *ir.For // without its body; nil at the root and at a leaf
	guests []*nest // that share the loop
	inner  []*site // the next loops or leaves, in order

	variable def.Var
	position int        // of the loop in the nest, from the inside; -1 at a leaf
	guards   []*ir.Expr // conditions on all that is here
	indices  []*ir.Let  // at a leaf: coordinates that come from memory
	calls    map[*function][]*ir.Expr
	guarded  []*function // at a leaf: those that are computed under its predicates
	lifted   []*function // inline Funcs that the loops inside would compute alike in every turn

	computed map[*function]*storage
	regions  [2]map[*function]*regions // as is, and as if nothing slid
	inside   map[*function]bool
	pending  []*storage // stored here, and not yet sized
	hoisted  []*storage // allocated here for a site further in

	realized   [][]*realization // groups, producers first
	storedOnly []*storage       // stored here, computed further in
}

// realization is one computation of a function.
type realization struct {
	*function
	storage *storage
	needed  *regions
	exact   []bool  // the dimensions in which no tail may leave the region
	loops   []*site // in the first of a group: the outermost of each of its nests
}

func (s *site) isLeaf() bool { return s.nest != nil && s.loop == nil }

func (s *site) matches(level def.LoopLevel) bool {
	if s.nest == nil || level.Kind != def.AtLoop {
		return s.nest == nil && level.Kind == def.Root
	}
	return s.loop != nil && s.nest.isIn(level) && s.variable == level.Var
}

// computes reports whether the schedule puts f here.
func (s *site) computes(f *function) bool {
	switch {
	case f.isRoot():
		return s.nest == nil
	case slices.Contains(s.lifted, f):
		return true
	case f.isInline():
		return s.isLeaf() && s.nest.owner != f && s.nest.calls[f] != nil && s.parent.computing(f) == nil
	}
	return s.matches(f.ComputeAt)
}

// computing is the site at or around s that computes f, or nil.
func (s *site) computing(f *function) *site {
	for ; s != nil; s = s.parent {
		if s.computed[f] != nil || s.computes(f) {
			return s
		}
	}
	return nil
}

// storageOf is the memory that a call to f from here means.
func (s *site) storageOf(f *function) *storage {
	home := s.computing(f)
	if home == nil {
		s.failMisplaced(f)
	}
	if home.computed[f] == nil {
		if home.computed == nil {
			home.computed = map[*function]*storage{}
		}
		home.computed[f] = home.newStorage(f)
	}
	return home.computed[f]
}

// candidates lists the functions that may be computed here, consumers first.
func (s *site) candidates() []*function {
	var found []*function
	switch {
	case s.nest == nil:
		found = s.functions
	case s.isLeaf():
		for f := range s.nest.calls {
			found = append(found, f)
		}
	default:
		found = slices.Concat(s.computedAt[s.nest.owner.Func], s.lifted)
	}
	found = slices.DeleteFunc(slices.Clone(found), func(f *function) bool { return f.isSubstituted() || !s.computes(f) })
	slices.SortFunc(found, func(a, b *function) int { return cmp.Compare(b.order, a.order) })
	return found
}

// fill puts what is computed and stored here around body, which touches the given memory. It
// returns what the whole touches of the memory that is stored further out.
func (s *site) fill(body ir.Stmt, touched footprint) (ir.Stmt, footprint) {
	body = s.allocatePending(body, touched)
	for _, f := range s.candidates() {
		if f == f.group[0] && !slices.Contains(s.guarded, f) {
			body = s.allocatePending(s.realize(f.group, body, touched), touched)
		}
	}
	for _, st := range s.hoisted {
		body = st.allocate(body)
	}
	slices.Reverse(s.realized)
	return body, touched
}

// realize computes a group of functions before their consumers.
func (s *site) realize(members []*function, consumers ir.Stmt, touched footprint) ir.Stmt {
	group := slices.DeleteFunc(ir.Map(members, s.prepare), func(r *realization) bool { return r == nil })
	if len(group) == 0 {
		return consumers
	}
	s.realized = append(s.realized, group)
	var stages []ir.Stmt
	for _, team := range teams(group) {
		stmt, more := s.buildAlternatives(team)
		stages = append(stages, stmt)
		touched.include(more)
	}
	producer := s.produce(group, ir.Sequence(stages...))
	for _, r := range slices.Backward(group) {
		r.storage.register()
		consumers = s.traceConsumption(r.function, r.needed.stages[0], consumers)
	}
	return ir.Sequence(producer, consumers)
}

// prepare settles what is computed of f here. It is nil if nothing is.
func (s *site) prepare(f *function) *realization {
	if s.computed[f] == nil && !f.isOutput {
		return nil // nothing that runs here calls it
	}
	needed := s.regionsOf(f, asScheduled)
	if needed == nil {
		if !f.isOutput {
			s.computed[f].register()
		}
		return nil
	}
	st := s.storageOf(f)
	needed.stages[0].requireBounded(f.String())
	s.checkBounds(f, needed)
	exact := s.slide(f, st)
	if s.nest == nil {
		s.nameRegion(f)
	}
	return &realization{function: f, storage: st, needed: s.regionsOf(f, asScheduled), exact: exact}
}

// buildAlternatives makes the loops of a team, for each specialization of its first stage.
func (s *site) buildAlternatives(team []task) (ir.Stmt, footprint) {
	definition := team[0].definition
	if definition.owner.Extern != "" {
		return s.buildExtern(team[0].realization)
	}
	var stmt ir.Stmt
	touched := footprint{}
	alternatives := definition.alternatives
	if last := slices.IndexFunc(alternatives, func(a alternative) bool { return a.cond.Is(1) }); last >= 0 {
		alternatives = alternatives[:last+1]
	} else {
		stmt, touched = s.buildNest(team)
	}
	for i, other := range slices.Backward(alternatives) {
		switch {
		case other.cond.Is(0):
		case other.stage == nil:
			taken := ir.Map(alternatives[:i], func(a alternative) *ir.Expr { return arith.Not(a.cond) })
			reached := arith.All(slices.Concat(definition.assumed, taken, []*ir.Expr{other.cond})...)
			s.check(arith.Not(reached), 0, "A schedule specialized with specialize_fail() was chosen: "+other.failure)
		default:
			specialized := slices.Clone(team)
			specialized[0].definition = other.stage
			special, more := s.buildAlternatives(specialized)
			stmt, touched = branch(other.cond, special, stmt), more.orElse(other.cond, touched)
		}
	}
	return stmt, touched
}

// widener bounds expressions over the variables that s binds.
func (s *site) widener() *arith.Bounder {
	scope := map[*ir.Expr]arith.Interval{}
	if s.loop != nil {
		scope[s.loop.Var] = arith.Interval{Min: s.loop.Min, Max: s.loop.Max}
	}
	for _, index := range s.indices {
		scope[index.Var] = arith.NewBounder(nil).Of(index.Value)
	}
	return arith.NewBounder(scope)
}

// widen covers an interval in every iteration of the sites from s out to, but not including, outer.
func (s *site) widen(i arith.Interval, outer *site) arith.Interval {
	for ; s != outer; s = s.parent {
		i = s.widener().OfInterval(i)
	}
	return i
}

// largest is a value that the host can compute and that e, an extent here, never exceeds; or nil.
func (s *site) largest(e *ir.Expr) *ir.Expr {
	const smallExtent, tileExtent = 256, 1 << 20
	bound := arith.UpperBound(e)
	if bound <= smallExtent {
		return ir.Int(max(bound, 0))
	}
	widened := s.widen(arith.Interval{Max: e}, s.root).Max
	switch {
	case bound > tileExtent || widened == e:
		return widened
	case widened == nil || arith.UpperBound(widened) > bound:
		return ir.Int(bound)
	}
	return widened
}
