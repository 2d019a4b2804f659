package autosched

import (
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// What the writers for both targets share.

// writeUntiled stores a group's head, and schedules those of its stages that the option does not tile.
func (g *group) writeUntiled(w *writer, o *option, writeSolo func(cursor, *stage)) {
	writeStorage(w, g.head)
	for _, s := range g.head.stages {
		if s != g.main || o.solo {
			writeSolo(w.at(s), s)
		}
	}
}

// writeStorage stores the head of a group whole.
func writeStorage(w *writer, head *node) {
	at := w.at(head.stages[0])
	if at.computeRoot(); head.layout == nil && head.contiguous >= 0 {
		at.storeInnermost(head.f.Args[head.contiguous])
	}
}

// tailOf is the tail for vectors. A guard keeps an update from running past its region.
func tailOf(s *stage) def.Tail {
	if s.index > 0 {
		return def.GuardWithIf
	}
	return def.TailAuto
}

// pureVars lists the stage's pure variables, other than those of some dimensions, in storage order.
func (s *stage) pureVars(except ...int) []def.Var {
	var dims []int
	for d := range s.rank() {
		if s.IsPureIn(d) && !slices.Contains(except, d) {
			dims = append(dims, d)
		}
	}
	slices.SortStableFunc(dims, func(a, b int) int { return int(s.owner.pitch(a) - s.owner.pitch(b)) })
	return ir.Map(dims, s.loopVar)
}

// reductionLoops unrolls a short domain, or the innermost dimension of a long one by a little, and
// lists the loops in their own order.
func (c cursor) reductionLoops(s *stage, unrollLong float64) []def.Var {
	var loops []def.Var
	for r := s.rank(); r < len(s.vars); r++ {
		count := s.vars[r].extent()
		switch {
		case count == 1:
		case s.hasShortReduction(), r == s.rank() && s.constant[r] && count <= shortExtent && unrollLong > 1:
			loops = append(loops, c.unrolled(s.loopVar(r), count))
		case r == s.rank() && unrollLong > 1 && count >= 4*unrollLong:
			loops = append(loops, c.unrolled(s.loopVar(r), unrollLong))
		}
		loops = append(loops, s.loopVar(r))
	}
	return loops
}
