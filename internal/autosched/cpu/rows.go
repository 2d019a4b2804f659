package cpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// vectors cuts some points off x, as one vector or as several that are unrolled.
func (c *target) vectors(at directive.Cursor, s *model.Stage, x def.Var, points float64) []def.Var {
	if points <= 1 {
		return nil
	}
	inner := at.Split(x, "v", points, s.Tail())
	if lanes := c.lanes(s, points); lanes < points {
		vector := at.Split(inner, "v", lanes, s.Tail())
		at.Mark(ir.Vectorized, vector)
		at.Mark(ir.Unrolled, inner)
		return []def.Var{vector, inner}
	}
	at.Mark(ir.Vectorized, inner)
	return []def.Var{inner}
}

// suitsLanes reports whether vectors should run along a stage's reduction, rather than a pure dimension.
func suitsLanes(s *model.Stage, along int) bool { return s.Streams(along) && isLongReduction(s) }

// nestOver describes a stage over a box of its Func, which is stored with one dimension innermost.
func (c *target) nestOver(s *model.Stage, innermost int, box []model.Span) *nest {
	return c.fused(s, nestOf(s, counting(s.Rank()), layouts{s.Owner: innermost})).within(ir.Map(box, model.Span.Extent))
}

// writeRows runs a stage over a box in vectors, and returns the loop over those.
func (c *target) writeRows(at directive.Cursor, s *model.Stage, along int, box []model.Span) directive.Level {
	const leastStrip, mostStrip = 8, 64 // vectors
	if along >= 0 && !s.IsPureIn(along) {
		along = -1
	}
	if suitsLanes(s, along) || needsSweep(s) {
		n := c.nestOver(s, along, box)
		n.writeFusion(at)
		c.writeNest(at, n)
		return at.Level(def.Outermost)
	}
	var inner, columns []def.Var
	if along >= 0 {
		columns = []def.Var{s.LoopVar(along)}
	}
	isVectorized := along >= 0 && (s.IsPointwise() || s.Scatters() && s.IsChannel(along))
	if isVectorized {
		inner = c.vectors(at, s, columns[0], c.lanes(s, box[along].Extent()))
	}
	channels, copies := unrollChannels(at, s, along, box)
	inner = append(inner, channels...)
	var reduction []def.Var
	isFilter := isVectorized && isLongFilter(s)
	if r := s.Rank(); isFilter {
		inner, reduction = append(inner, at.Unrolled(s.LoopVar(r), tapsAtOnce)), []def.Var{s.LoopVar(r)}
	} else {
		reduction = reductionLoops(at, s, copies)
	}
	isLong := isFilter || len(reduction) > 0 && !unrollsReduction(s, copies)
	if isLong && isVectorized && len(inner) > 0 && !isCostlyPairwise(s, along) {
		// A long reduction sweeps a strip of the row, whose sums do not wait for each other.
		strip := min(max(math.Floor(s.PurePoints()/c.wordLanes()/c.tasks()), leastStrip), mostStrip)
		inner = append(inner, at.Split(columns[0], "i", strip, def.GuardWithIf))
	}
	at.Reorder(inner, reduction, columns, s.PureVars(along))
	if along < 0 {
		return at.Level(def.Outermost)
	}
	return at.Level(columns[0])
}

// isCostlyPairwise reports whether each read of a reduction follows either the vector or the domain, as in forces
// between bodies, and its term outlasts the wait for a sum. One vector then keeps its operands in registers.
func isCostlyPairwise(s *model.Stage, along int) bool {
	const leastOps = 16
	followsBoth := func(u *model.Use) bool {
		return !u.IsRecursive() && (u.Gathers() || u.Stride(along) != 0 && u.Stride(s.Rank()) != 0)
	}
	return len(s.Domain) == 1 && s.Ops >= leastOps && !slices.ContainsFunc(s.Uses, followsBoth)
}

// unrollChannels unrolls the shortest dimensions of a box, if the stage is small. It lists the new loops,
// and counts the copies that they make.
func unrollChannels(at directive.Cursor, s *model.Stage, along int, box []model.Span) ([]def.Var, float64) {
	const mostOps = 100
	var unrolled []def.Var
	n, copies := s.Owner, 1.0
	for d, over := range box {
		isChannel := d != along && s.IsPureIn(d) && n.Fixed[d] && over.Extent() > 1
		if isChannel && copies*n.Extent(d) <= model.ChannelCount && s.Ops < mostOps && !opensManyRows(s, d, along) {
			copies *= over.Extent()
			unrolled = append(unrolled, at.Unrolled(s.LoopVar(d), over.Extent()))
		}
	}
	return unrolled, copies
}

// parallelizeRows shares the outermost pure loops that writeRows left between threads, in a few tasks for each.
func (c *target) parallelizeRows(at directive.Cursor, s *model.Stage) {
	const oversubscription = 4 // times the usual number of tasks
	loops, tasks := at.Stage().Loops, oversubscription*c.tasks()
	var outer []def.Var
	iterations := 1.0
	for _, loop := range slices.Backward(loops[:len(loops)-1]) { // the last is def.Outermost
		d := s.DimOf(loop.Var)
		if d < 0 || iterations >= tasks {
			break
		}
		outer, iterations = append(outer, loop.Var), iterations*s.Owner.Extent(d)
		for _, split := range at.Stage().Splits {
			if split.Kind == def.SplitVar && split.Outer == loop.Var {
				factor, _ := split.Factor.AsInt()
				iterations /= float64(max(factor, 1))
			}
		}
	}
	if len(outer) == 0 {
		return
	}
	slices.Reverse(outer)
	fused := at.Fuse(outer...)
	if chunk := math.Floor(iterations / tasks); chunk > 1 {
		at.Split(fused, "c", chunk, def.GuardWithIf)
	}
	at.Mark(ir.Parallel, fused)
}
