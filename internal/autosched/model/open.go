package model

import (
	"math"
	"slices"

	"halgo/internal/def"
)

// Loops that run until data ends them, as a while loop does. Their extents are only limits.

// guessedSteps is how many steps such a loop is taken to make.
const guessedSteps = 64

// anyStep is the form of such a loop's variable. It has no bounds, so that a Func which is read at each step stays
// inline, and is computed for the steps that are taken.
var anyStep = anyIn(everything, Unknown)

// openLoops lists the reduction variables of a definition that run until data ends them.
func openLoops(definition *def.Stage) []def.Range {
	open := definition.Domain[:definition.EarlyLoops()]
	// Threads can share a reduction that has no other loops only by cutting these, and then each part ends by itself.
	isAlone := len(open) == len(definition.Variables()) && !definition.IsHiddenLoop() && definition.Reduction() != nil &&
		!slices.ContainsFunc(open, isTooLongToCut)
	if !definition.Iterates() || isAlone {
		return nil
	}
	return open
}

// isTooLongToCut reports whether a range's last part could end beyond what an int32 counts.
func isTooLongToCut(r def.Range) bool {
	extent, _ := r.Extent.AsInt()
	return extent > math.MaxInt32/2
}

// typicalSteps is what one of several nested open loops is taken to cover.
func typicalSteps(limit Span, loops int) Span {
	return Span{limit.lo, min(limit.hi, limit.lo+math.Ceil(math.Pow(guessedSteps, 1/float64(loops)))-1)}
}

// isLoop reports whether each point of a Func is computed by itself, with an open loop. Inline, it keeps its state
// in registers, whatever vectors or threads its caller has.
func isLoop(f *def.Func) bool {
	for _, s := range f.Stages {
		for d := range f.Args {
			if !s.IsPureIn(d) {
				return false
			}
		}
	}
	return slices.ContainsFunc(f.Stages, func(s *def.Stage) bool { return openLoops(s) != nil })
}

// guessSteps puts guesses in place of the limits of a stage's own open loops.
func (s *Stage) guessSteps(values map[def.Var]Form) {
	open := openLoops(s.Stage)
	s.Open, s.HasOpenLoops = len(open), len(open) > 0
	for i, r := range open {
		index := s.Rank() + i
		s.Vars[index], s.Constant[index], values[r.Var] = typicalSteps(s.Vars[index], len(open)), false, anyStep
	}
}

// HasOpenStage reports whether any of a node's stages has open loops of its own. Such a node is stored whole, with no
// tiles, since other strategies would cut those loops by a guess.
func (n *Node) HasOpenStage() bool {
	return slices.ContainsFunc(n.Stages, func(s *Stage) bool { return s.Open > 0 })
}

// IsReadOnceByEachUser reports whether no stage reads a node at two places. Inline, a Func with loops is computed
// over the whole box around those.
func (n *Node) IsReadOnceByEachUser() bool {
	for i, u := range n.Uses {
		if len(u.Calls) > 1 || slices.ContainsFunc(n.Uses[:i], func(other *Use) bool { return other.From == u.From }) {
			return false
		}
	}
	return true
}

// AroundOpenLoops lists the loops of a stage whose iterations may run at once, each with all of its open loops, and
// reports whether they then race.
func (s *Stage) AroundOpenLoops() (loops []def.Var, race bool) {
	if s.FoldsEachElement() {
		for r := s.Rank() + s.Open; r < len(s.Vars); r++ {
			loops, race = append(loops, s.LoopVar(r)), true
		}
	}
	return append(loops, s.PureVars()...), race
}
