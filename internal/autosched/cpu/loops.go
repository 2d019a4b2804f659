package cpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// written is the loops that a nest was given.
type written struct {
	loops  []def.Var // for each axis within a box, and last that over the boxes
	task   def.Var   // the loop over batches of boxes
	vector step      // along a free axis, if there is one
}

func (w written) box() def.Var { return w.loops[len(w.loops)-1] }

// writeLoops orders the loops, innermost first: a step, the other axes and the boxes.
func (c *target) writeLoops(at directive.Cursor, n *nest, s step) written {
	var result written
	var inner []def.Var
	thin := n.unrolledAxes(s)
	for _, a := range thin {
		inner = append(inner, at.Unrolled(a.v, a.extent))
	}
	if s.columns > 0 {
		inner = append(inner, at.UnrolledWithTail(s.across, s.columns, n.tailAlong(s.across)))
	}
	if s.isVector {
		lanes, unrolled := min(c.fullLanes(n), s.width), at.Split(s.v, "v", s.width, n.tailAlong(s.v))
		if lanes < s.width {
			inner = append(inner, at.Split(unrolled, "v", lanes, def.GuardWithIf))
			at.Mark(ir.Vectorized, inner[len(inner)-1])
			at.Mark(ir.Unrolled, unrolled)
		} else {
			at.Mark(ir.Vectorized, unrolled)
		}
		inner, result.vector = append(inner, unrolled), step{v: s.v, width: lanes, isVector: !s.v.Reduction}
	} else if s.width > 1 {
		inner = append(inner, at.Unrolled(s.v, s.width))
	}
	for _, a := range n.axes {
		loop := a.v
		if a.v == s.v && n.isShortRow(s) { // what is left of its loop goes outside the others
			loop = at.Unrolled(a.v, 2)
		} else if slices.Contains(n.boxes, a.v) {
			turns := math.Ceil(a.bound() / s.widthAlong(a.v))
			if hasAxis(thin, a.v) {
				turns = 1
			}
			loop = at.Split(a.v, "i", turns, def.GuardWithIf)
		}
		result.loops = append(result.loops, loop)
	}
	inner = append(inner, result.loops...)
	if len(n.boxes) > 0 {
		inner = slices.DeleteFunc(withTheRest(at, inner), func(v def.Var) bool { return slices.Contains(n.boxes, v) })
	}
	at.Reorder(withTheRest(at, slices.Concat(inner, n.boxes)))
	task, box := writeBoxes(at, n)
	result.task, result.loops = task, append(result.loops, box)
	return result
}

func (n *nest) tailAlong(v def.Var) def.Tail {
	if v.Reduction {
		return def.GuardWithIf
	}
	return n.tail
}

// bound is the most that a box takes of an axis. An extent that is not constant may be up to twice its estimate.
func (a axis) bound() float64 {
	if a.isConstant {
		return a.extent
	}
	return ceilPowerOfTwo(a.extent + 1)
}

// writeBoxes makes one loop over all the boxes, in batches.
func writeBoxes(at directive.Cursor, n *nest) (task, box def.Var) {
	if len(n.boxes) == 0 {
		return def.Outermost, def.Outermost
	}
	task = at.Fuse(n.boxes...)
	if box = task; n.batch > 1 || n.isShared {
		box = at.Split(task, "b", max(n.batch, 1), def.GuardWithIf)
	}
	if n.batch > 0 {
		at.Mark(ir.Parallel, task)
	}
	return task, box
}

// withTheRest adds a stage's other loops to some, in their own order.
func withTheRest(at directive.Cursor, loops []def.Var) []def.Var {
	for _, loop := range at.Stage().Loops {
		if loop.Var != def.Outermost && !slices.Contains(loops, loop.Var) {
			loops = append(loops, loop.Var)
		}
	}
	return loops
}
