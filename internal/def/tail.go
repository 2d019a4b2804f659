package def

import (
	"fmt"

	"halgo/internal/ir"
)

// Which tail strategies a split may have.

var tailNames = []string{
	"Auto", "RoundUp", "GuardWithIf", "Predicate", "PredicateLoads", "PredicateStores", "ShiftInwards",
	"ShiftInwardsAndBlend", "RoundUpAndBlend",
}

func (t Tail) String() string {
	if int(t) >= len(tailNames) {
		return fmt.Sprint("Tail", uint8(t))
	}
	return tailNames[t]
}

func (s *Stage) checkTail(v Var, tail Tail) error {
	const changesMeaning = "may change the meaning of the algorithm."
	switch {
	case int(tail) >= len(tailNames):
		return s.illegal("%v is not a tail strategy.", tail)
	case v.Reduction && tail != TailAuto && tail != GuardWithIf && tail != Predicate:
		return s.illegal("When splitting Var %s the tail strategy must be GuardWithIf, Predicate, or Auto. "+
			"Anything else "+changesMeaning, v)
	case s.Index > 0 && tail == ShiftInwards:
		return s.illegal("When splitting Var %s ShiftInwards is not a legal tail strategy for update definitions, "+
			"as it "+changesMeaning, v)
	case s.Index > 0 && tail == RoundUp && s.IsInner(v):
		return s.illegal("Can't use TailStrategy::RoundUp for splitting %s in update definition of %s. It may redundantly "+
			"recompute some values, which could change the meaning of the algorithm. Use TailStrategy::GuardWithIf instead.", v,
			s.Name())
	case tail == PredicateLoads && s.IsInner(v):
		return s.illegal("Can't use TailStrategy::PredicateLoads for splitting %s. PredicateLoads may not be used to split "+
			"a Var stemming from the inner Var of a prior split.", v)
	}
	return nil
}

// IsInner reports whether the loop v descends from the inner loop of a split.
func (s *Stage) IsInner(v Var) bool {
	inner := map[Var]bool{}
	for _, split := range s.Splits {
		switch split.Kind {
		case SplitVar:
			inner[split.Outer], inner[split.Inner] = inner[split.Old], true
		case FuseVars:
			inner[split.Old] = inner[split.Inner] || inner[split.Outer]
		case RenameVar:
			inner[split.Outer] = inner[split.Old]
		}
	}
	return inner[v]
}

// checkBlends refuses a blended tail, which writes back its neighbour's elements, beside a related
// loop that runs on several threads.
func (s *Stage) checkBlends() error {
	if s.AllowRaces {
		return nil
	}
	origins := map[Var]uint64{}
	for i, v := range s.Variables() {
		origins[v] = 1 << i
	}
	var blended uint64
	var blend Split
	for _, split := range s.Splits {
		if split.Kind == FuseVars {
			origins[split.Old] = origins[split.Inner] | origins[split.Outer]
			continue
		}
		origin := origins[split.Old]
		origins[split.Outer], origins[split.Inner] = origin, origin
		if split.Tail == ShiftInwardsAndBlend || split.Tail == RoundUpAndBlend {
			blended, blend = blended|origin, split
		}
	}
	for _, loop := range s.Loops {
		if concurrent(loop.Kind) && loop.Kind != ir.Vectorized && origins[loop.Var]&blended != 0 {
			return s.illegal("Tail strategy %v may not be used to split %s because other vars stemming from the same "+
				"original Var or RVar are marked as parallel. This could cause a race condition.", blend.Tail, blend.Old)
		}
	}
	return nil
}
