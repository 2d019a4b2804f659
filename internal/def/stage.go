package def

import (
	"slices"

	"halgo/internal/ir"
)

// The directives on a whole stage: atomic, compute_with and specialize.

// MakeAtomic makes each update of an element one step. Unless trusted is set, racy loops may then
// run concurrently only if the stage is a Reduction.
func (s *Stage) MakeAtomic(trusted bool) error {
	return s.direct(func() error {
		s.Atomic, s.Trusted = true, s.Trusted || trusted
		return s.checkAtomic()
	})
}

func (s *Stage) checkAtomic() error {
	if s.Atomic && s.Scatters() {
		return s.illegal("Can't use atomic() on an update that has a scatter or gather. Write one update for each element.")
	}
	if s.Atomic && len(surveyOf(s.Args...).callsOf(s.Func)) > 0 {
		return s.illegal("Can't use atomic() on an update where the index written depends on the current value of the Func.")
	}
	return nil
}

// coupled reports whether the new value of one tuple element depends on another element.
func (s *Stage) coupled() bool {
	for i, value := range s.Values {
		if slices.ContainsFunc(surveyOf(value).callsOf(s.Func), func(call *ir.Expr) bool { return int(call.Value) != i }) {
			return true
		}
	}
	return false
}

// CombinesInTeams reports whether the threads of a GPU block can merge their own results for each point of s.
func (s *Stage) CombinesInTeams() bool {
	monoid := s.Operator()
	return monoid != nil && monoid.Commutes && slices.EqualFunc(s.Args, varExprs(s.Func.Args), ir.Equal)
}

// AllowRaceConditions lets later directives run racy loops concurrently.
func (s *Stage) AllowRaceConditions() error {
	return s.direct(func() error { s.AllowRaces = true; return nil })
}

// FuseWith is compute_with: it shares the loops of s, down to level, with level's stage.
func (s *Stage) FuseWith(level LoopLevel) error {
	return s.direct(func() error {
		s.ComputeWith = level
		if level.Late != nil {
			return nil
		}
		return s.checkComputeWith()
	})
}

// AlignLoops sets how the given loops, or else all, line up with those that they share.
func (s *Stage) AlignLoops(alignment Alignment, vars ...Var) error {
	return s.direct(func() error {
		if alignment > AlignEnd {
			return s.illegal("%d is not a LoopAlignStrategy.", alignment)
		}
		s.Loops = slices.Clone(s.Loops)
		for i, loop := range s.Loops {
			if len(vars) == 0 || slices.Contains(vars, loop.Var) {
				s.Loops[i].Align = alignment
			}
		}
		return nil
	})
}

func (s *Stage) checkComputeWith() error {
	switch level := s.ComputeWith; {
	case level.Kind != AtLoop || level.Func == nil:
		return s.illegal("compute_with needs a loop of another Func: it cannot be inlined or root.")
	case level.Func == s.Func:
		return s.illegal("Cannot schedule %s to be computed with %s, which is the same Func.", s.Name(), level.Func)
	case len(s.Specializations) > 0:
		return s.illegal("Func %s is scheduled to be computed with %s, so it must not have any specializations.",
			s.Func, level.Func)
	}
	return nil
}

// Specialize gives a copy of the schedule so far, which runs when condition holds. Asking again
// gives the same one.
func (s *Stage) Specialize(condition *ir.Expr) (*Stage, error) {
	for _, special := range s.Specializations {
		if special.Stage != nil && ir.Equal(special.Cond, condition) {
			return special.Stage, nil
		}
	}
	special := *s
	special.Specializations = nil
	special.Loops, special.Splits = slices.Clone(s.Loops), slices.Clone(s.Splits)
	if err := s.addSpecialization(Specialization{Cond: condition, Stage: &special}); err != nil {
		return nil, err
	}
	return &special, nil
}

// SpecializeFail makes a call fail with message when none of the specializations applies.
func (s *Stage) SpecializeFail(message string) error {
	if message == "" {
		return s.illegal("Argument passed to specialize_fail() must not be empty.")
	}
	return s.addSpecialization(Specialization{Cond: ir.Truth(true), Failure: message})
}

func (s *Stage) addSpecialization(special Specialization) error {
	return s.direct(func() error {
		switch count := len(s.Specializations); {
		case count > 0 && s.Specializations[count-1].Stage == nil && special.Stage == nil:
			return s.illegal("Only one specialize_fail() may be defined per Stage.")
		case count > 0 && s.Specializations[count-1].Stage == nil:
			return s.illegal("Cannot add new specializations after specialize_fail().")
		case len(s.Func.Stages[s.Index].Variants()) > MaxSpecializations:
			return s.illegal("a definition is limited to %d specializations.", MaxSpecializations)
		}
		s.Specializations = append(slices.Clip(s.Specializations), special)
		return s.checkCondition(special.Cond)
	})
}

func (s *Stage) checkCondition(condition *ir.Expr) error {
	if !condition.Type.IsBool() {
		return s.illegal("Argument passed to specialize must be of type bool, but %v has type %v.", condition, condition.Type)
	}
	if err := checkUniform("A specialization", condition); err != nil {
		return s.illegal("Specialization condition %v depends on Var or RVar, or reads memory. Specialization conditions "+
			"may not depend on any Vars or RVars.\n%w", condition, err)
	}
	return nil
}
