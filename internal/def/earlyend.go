package def

import (
	"slices"

	"halgo/internal/ir"
)

// Which updates stop before the end of their domain. These are hints for placing and scheduling: lowering proves
// for itself that a loop may end.

// AsLoopCondition marks a predicate as the end of a loop whose extent is only a limit.
func AsLoopCondition(condition *ir.Expr) *ir.Expr {
	return ir.Named(conditionName, condition, condition)
}

// EarlyLoops counts the reduction variables, from the innermost, up to the last that a predicate on data cuts short.
func (s *Stage) EarlyLoops() (count int) {
	for _, condition := range s.conditions() {
		if !condition.Has(ir.ReadsMemory) {
			continue
		}
		if s.isOnState(condition) {
			return len(s.Domain)
		}
		for _, r := range boundedVars(condition) {
			count = max(count, r.Index+1)
		}
	}
	return min(count, len(s.Domain))
}

// Iterates reports whether the extents of the EarlyLoops say nothing of the work, as they would if the stage walked
// along an array.
func (s *Stage) Iterates() bool {
	early := s.EarlyLoops()
	if early == 0 {
		return false
	}
	walks := func(index *ir.Expr) bool {
		isEarly := func(r RVar) bool { return r.Index < early }
		return !index.Has(ir.ReadsMemory) && slices.ContainsFunc(surveyOf(index).rvars, isEarly)
	}
	readsAlong := func(call *ir.Expr) bool { return slices.ContainsFunc(call.Args, walks) }
	return s.IsHiddenLoop() ||
		!slices.ContainsFunc(s.Args, walks) && !slices.ContainsFunc(surveyOf(s.Definition()...).calls, readsAlong)
}

// IsWhileLoop reports whether s repeats at each point for as long as a condition on that point's value holds.
func (s *Stage) IsWhileLoop() bool {
	return s.isPointwise() && s.Iterates() && slices.ContainsFunc(s.conditions(), s.isOnState)
}

// IsHiddenLoop reports whether s is a while loop that the language made, whose Func no user can name.
func (s *Stage) IsHiddenLoop() bool { return slices.ContainsFunc(s.Predicates, isLoopCondition) }

func (s *Stage) isPointwise() bool {
	return slices.EqualFunc(s.Args, s.Func.Args, func(arg *ir.Expr, v Var) bool { return arg.Ref == v })
}

func isLoopCondition(e *ir.Expr) bool { return e.Op == ir.OpNamed && e.Text == conditionName }

// conditions takes the predicates apart at their conjunctions. A loop's condition on its state stays whole.
func (s *Stage) conditions() (all []*ir.Expr) {
	visit := ir.Visitor(func(e *ir.Expr) bool {
		isCompound := e.Op == ir.OpAnd || e.Op == ir.OpLikely || isLoopCondition(e) && !s.isOnState(e)
		if !isCompound {
			all = append(all, e)
		}
		return isCompound
	})
	for _, predicate := range s.Predicates {
		visit(predicate)
	}
	return all
}

// isOnState reports whether a condition changes only with the stage's own Func.
func (s *Stage) isOnState(condition *ir.Expr) bool {
	mentions := surveyOf(condition)
	return len(mentions.rvars) == 0 && len(mentions.callsOf(s.Func)) > 0
}

// boundedVars lists the reduction variables that a comparison has on its lesser side, unless they also decide what it
// reads or are on its other side.
func boundedVars(condition *ir.Expr) []RVar {
	var lesser, greater *ir.Expr
	switch condition.Op {
	case ir.OpLT, ir.OpLE:
		lesser, greater = condition.Args[0], condition.Args[1]
	case ir.OpGT, ir.OpGE:
		lesser, greater = condition.Args[1], condition.Args[0]
	default:
		return nil
	}
	mentions := surveyOf(lesser)
	others := surveyOf(append(mentions.calls, greater)...).rvars
	return slices.DeleteFunc(mentions.rvars, func(r RVar) bool { return slices.Contains(others, r) })
}
