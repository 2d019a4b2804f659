package lower

import (
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Lowers compute_with.

// link is a stage's compute_with.
type link struct {
	parent *stage
	loops  int // how many are shared, counted from the outermost
}

// linkStages checks each compute_with, gathers the functions that they join into groups, and orders
// the functions so that each group stands together.
func (l *lowering) linkStages() {
	linked := false
	for _, f := range l.functions {
		for i, definition := range f.Stages {
			if level := definition.ComputeWith; level.Kind == def.AtLoop {
				l.link(f, i, level)
				linked = true
			}
		}
	}
	if linked {
		l.orderGroups()
	}
}

func (l *lowering) link(f *function, index int, level def.LoopLevel) {
	other := l.bySource[level.Func]
	for _, each := range []*function{f, other} {
		if each.isInline() {
			fail("Invalid compute_with: %v is scheduled inline. Give it a compute_root or compute_at.", each)
		} else if each.Extern != "" {
			fail("Invalid compute_with: %v is extern, so it has no loops.", each)
		}
	}
	if f.isRoot() != other.isRoot() || !f.isRoot() && f.ComputeAt != other.ComputeAt {
		fail("Invalid compute_with: the compute levels of %v (computed at %s) and %v (%s) do not match.",
			other, describeLevel(other.ComputeAt), f, describeLevel(f.ComputeAt))
	}
	child, parent := f.stages[index], other.stages[max(level.Stage, 0)]
	for _, candidate := range other.stages {
		if level.Stage < 0 && candidate.LoopIndex(level.Var) >= 0 {
			parent = candidate
		}
	}
	for above := parent; above != nil; above = above.with.parent {
		if above == child {
			fail("Found cyclic dependencies between compute_with of %v and %v. Keep one of the two.", other, f)
		}
	}
	child.with.parent = parent
	for _, variant := range parent.variants() {
		child.with.loops = commonLoops(variant.Stage, child.Stage, level.Var)
	}
	if !slices.Contains(f.group, other) {
		joined := slices.Concat(other.group, f.group)
		for _, member := range joined {
			member.group = joined
		}
	}
}

// commonLoops counts the loops from the outermost down to v, which must be alike in both stages.
func commonLoops(parent, child *def.Stage, v def.Var) int {
	outerLoops := func(s *def.Stage) []def.Loop {
		if s.LoopIndex(v) < 0 {
			fail("Invalid compute_with: cannot find %s in %s.", v.Name, s.Name())
		}
		return s.Loops[s.LoopIndex(v):]
	}
	theirs, mine := outerLoops(parent), outerLoops(child)
	if len(theirs) != len(mine) {
		fail("Invalid compute_with: # of fused dims of %s and %s do not match. Give them the same loops outside %s.",
			parent.Name(), child.Name(), v.Name)
	}
	for d, a := range theirs {
		if b := mine[d]; a.Var != b.Var {
			fail("Invalid compute_with: names of dim %d of %s(%s) and %s(%s) do not match.", d, parent.Name(), a.Var.Name,
				child.Name(), b.Var.Name)
		} else if a.Kind != b.Kind {
			fail("Invalid compute_with: for types of dim %d of %s(%s is %v) and %s(%s is %v) do not match.",
				d, parent.Name(), a.Var.Name, a.Kind, child.Name(), b.Var.Name, b.Kind)
		}
	}
	return len(mine)
}

// orderGroups puts each group after all that any of its members calls.
func (l *lowering) orderGroups() {
	producers := map[*function][]*function{}
	for _, f := range l.functions {
		for _, consumer := range f.consumers {
			producers[consumer.owner] = append(producers[consumer.owner], f)
		}
	}
	var ordered, path []*function
	done := map[*function]bool{}
	var visit func(f *function)
	visit = func(f *function) {
		if done[f] {
			return
		}
		if start := slices.IndexFunc(path, func(user *function) bool { return user.group[0] == f.group[0] }); start >= 0 {
			cycle := path[start:]
			group := cycle[slices.IndexFunc(cycle, func(user *function) bool { return len(user.group) > 1 })].group
			fail("Invalid compute_with: there is dependency between %v and %v. Funcs that share loops cannot "+
				"call one another, even through other Funcs.", group[0], group[len(group)-1])
		}
		path = append(path, f)
		for _, member := range f.group {
			for _, producer := range producers[member] {
				visit(producer)
			}
		}
		path = path[:len(path)-1]
		for _, member := range f.group {
			member.order, done[member], ordered = len(ordered), true, append(ordered, member)
		}
	}
	for _, f := range l.functions {
		visit(f)
	}
	l.functions = ordered
}

// task is a stage to be run over its region.
type task struct {
	*realization
	definition *stage
	parent     int // among the tasks that it shares loops with; the first has none
}

func (t task) region() box { return t.needed.stages[t.definition.index] }

// teams lists the stages of some realizations in an order that they can run in. Those that share
// loops are together, each after its parent.
func teams(group []*realization) [][]task {
	var tasks []task
	for _, r := range group {
		for _, definition := range r.stages {
			tasks = append(tasks, task{realization: r, definition: definition})
		}
	}
	var waiting [][]task
	taken := map[*stage]bool{}
	gather := func(leader task) {
		team := []task{leader}
		taken[leader.definition] = true
		for i := 0; i < len(team) && len(group) > 1; i++ {
			for _, t := range tasks {
				// Two stages of one Func stay apart, since the later may read any point of the earlier.
				isTeammate := func(other task) bool { return other.function == t.function }
				if t.definition.with.parent == team[i].definition && !taken[t.definition] &&
					!slices.ContainsFunc(team, isTeammate) &&
					!t.definition.neverRuns() && !leader.definition.neverRuns() {
					t.parent, taken[t.definition] = i, true
					team = append(team, t)
				}
			}
		}
		waiting = append(waiting, team)
	}
	for _, leadersOnly := range []bool{true, false} {
		for _, t := range tasks {
			if !taken[t.definition] && (t.definition.with.parent == nil || !leadersOnly) {
				gather(t)
			}
		}
	}
	return inStageOrder(waiting)
}

func inStageOrder(waiting [][]task) (ordered [][]task) {
	finished := map[*function]int{}
	isEarly := func(t task) bool { return t.definition.index > finished[t.function] }
	for len(waiting) > 0 {
		next := slices.IndexFunc(waiting, func(team []task) bool { return !slices.ContainsFunc(team, isEarly) })
		if next < 0 {
			fail("Invalid compute_with: impossible to establish correct stage order for %v. Pair its stages with "+
				"the other Func's in the order of their definitions.", waiting[0][0].function)
		}
		for _, t := range waiting[next] {
			finished[t.function]++
		}
		ordered = append(ordered, waiting[next])
		waiting = slices.Delete(waiting, next, next+1)
	}
	return ordered
}

// produce marks a statement as the work of a group.
func (s *site) produce(group []*realization, body ir.Stmt) ir.Stmt {
	for _, r := range slices.Backward(group) {
		body = s.traceProduction(r.function, r.needed.stages[0], &ir.Produce{Name: r.Name, Body: s.memoized(r, body)})
	}
	return body
}
