package cpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/autosched/rewrite"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// Tasks share a long scatter by its batches, by strips of its channels, or by chunks of its domain, each with a copy
// of the bins. None takes an atomic, so the sums are the same from run to run.

// isLongScatter reports whether writeScatter should take a stage.
func isLongScatter(s *model.Stage) bool {
	return s.Collides() && s.DomainSize() > model.ShortScatter && (s.MergesInOrder() || keepsTables(s))
}

// keepsTables reports whether this or a later stage of the Func has a table for each point of the pure dimensions.
func keepsTables(s *model.Stage) bool {
	hasTables := func(update *def.Stage) bool { return model.TableDim(update) >= 0 }
	return slices.ContainsFunc(s.Func.Stages[s.Index:], hasTables)
}

func (c *target) writeScatter(at directive.Cursor, s *model.Stage, isParallel bool) {
	if !isParallel {
		c.writeUpdates(at, s, 1)
		return
	}
	if r, copies := c.copiesFor(s); copies > 1 && s.MergesInOrder() {
		c.writeCopies(at, s, r, copies)
	} else {
		c.writeUpdates(at, s, c.tasks())
	}
}

// sideDims lists the pure dimensions to run within an iteration of the domain, since they share its index or its
// cache lines. It also counts the points of the others.
func sideDims(s *model.Stage) (side []int, batches float64) {
	batches = 1
	for _, d := range ir.Map(s.PureVars(), s.DimOf) {
		if extent := s.Owner.Extent(d); extent > 1 && (s.IsChannel(d) || s.IsInterleaved(d)) {
			side = append(side, d)
		} else {
			batches *= extent
		}
	}
	return side, batches
}

// stripOf is the side dimension that gives the most tasks, or -1, and the narrowest strip of it that shares no cache
// line with the next.
func stripOf(s *model.Stage, side []int) (dim int, width float64) {
	n := s.Owner
	dim, width = -1, 1
	for _, d := range side {
		least := 1.0
		if d == n.Contiguous {
			least = lineBytes / n.Widest
		}
		if n.Extent(d)/least > n.Extent(dim)/width {
			dim, width = d, least
		}
	}
	return dim, width
}

// copiesFor chooses how many copies of the bins to make, and the reduction variable to cut for them.
func (c *target) copiesFor(s *model.Stage) (r int, copies float64) {
	const (
		cheapUpdates  = 4 // for each bin of each copy, from which the copies cost next to nothing
		copyByteCost  = 2 * memoryByteCost
		leastSpeedUp  = 1.25
		leastCopies   = 2 // that count as in proportion to the bins
		wideStripSide = 8 // narrowest strips in a task's, from which repeating the index costs next to nothing
	)
	side, batches := sideDims(s)
	d, width := stripOf(s, side)
	strips, cores := math.Floor(s.Owner.Extent(d)/width), float64(c.Cores)
	if batches*max(strips/wideStripSide, 1) >= c.tasks() {
		return 0, 1
	}
	copies = math.Ceil(c.tasks() / batches)
	updates := s.DomainSize() / s.Bins()
	if updates <= cheapUpdates*copies {
		copies = min(math.Ceil(cores/batches), max(math.Floor(updates), leastCopies))
		work := s.AllPoints() * updateCost(s)
		merging := copies * s.Owner.Size() * s.Owner.Bytes * copyByteCost / cores
		if leastSpeedUp*(work/min(batches*copies, cores)+merging) > work/min(batches*strips, cores) {
			return 0, 1
		}
	}
	sweeps := s.Sweeps()
	if !s.FoldsEachElement() { // ties go by the order of the iterations
		sweeps = sweeps[len(sweeps)-1:]
	}
	r = sweeps[0]
	for _, outer := range sweeps {
		if s.Vars[outer].Extent() >= min(copies, s.Vars[r].Extent()) {
			r = outer
		}
	}
	return r, min(copies, s.Vars[r].Extent())
}

// updateCost is the work of one iteration, which takes no vectors and may miss the cache.
func updateCost(s *model.Stage) float64 {
	const scalarOpCost, readAndWriteCost = 3, 16
	_, taps := s.Taps()
	return scalarOpCost*s.Ops/taps + readAndWriteCost + lineBytes/wordBytes*byteCost(s.Bins()*s.Owner.Bytes)
}

// writeCopies gives each task a chunk of the domain and its own bins, and then merges those.
func (c *target) writeCopies(at directive.Cursor, s *model.Stage, r int, copies float64) {
	n, chunk := s.Owner, s.LoopVar(r)
	partial, update := rewrite.Chunk(at, s, r, math.Ceil(s.Vars[r].Extent()/copies))
	if at.Failed() {
		return
	}
	partial.ComputeRoot()
	_, batches := sideDims(update)
	if c.writeUpdates(partial, update, batches); len(s.PureVars()) == 0 && !suitsLaneCopies(update) {
		c.siblings.ShareLoops(partial, s)
	}
	merge := rewrite.Merge(s, update)
	if merge.Widest = n.Widest; !c.isWorthForking(merge) {
		if n.Along >= 0 {
			x := s.LoopVar(n.Along)
			at.Reorder(c.vectors(at, s, x, c.lanes(s, n.Extent(n.Along))), []def.Var{x, chunk})
		}
		return
	}
	owner, first := update.Owner, partial.PureStage()
	start := &model.Stage{Stage: first.Stage(), Owner: owner, Vars: owner.Region, Constant: owner.Fixed, Widest: n.Widest}
	c.writeRows(first, start, n.Along, owner.Region)
	c.parallelizeRows(first, start)
	c.writeRows(at, merge, n.Along, n.Region)
	c.parallelizeRows(at, merge)
}

// writeUpdates orders a scatter's loops, and cuts its pure dimensions into about so many tasks.
func (c *target) writeUpdates(at directive.Cursor, s *model.Stage, tasks float64) {
	if suitsLaneCopies(s) {
		c.writeLaneCopies(at, s, tasks)
		return
	}
	n := s.Owner
	side, batches := sideDims(s)
	taps, copies := s.Taps()
	var vector, unrolled, inner []def.Var
	for _, r := range taps {
		unrolled = append(unrolled, at.Unrolled(s.LoopVar(r), s.Vars[r].Extent()))
	}
	outer, stripDim, stripWidth := s.PureVars(side...), -1, 1.0
	if batches < tasks {
		stripDim, stripWidth = stripOf(s, side)
		stripWidth *= math.Ceil(n.Extent(stripDim) / stripWidth / math.Ceil(tasks/batches))
	}
	for _, d := range side {
		v, extent := s.LoopVar(d), n.Extent(d)
		if d == stripDim && stripWidth < extent {
			outer, batches = append([]def.Var{v}, outer...), batches*math.Ceil(extent/stripWidth)
			if extent = stripWidth; extent == 1 {
				continue
			}
			v = at.Split(v, "i", extent, def.GuardWithIf)
		}
		switch {
		case d == n.Contiguous && s.IsChannel(d) && s.IsInterleaved(d) && extent >= model.ChannelCount:
			vector = c.vectors(at, s, v, c.lanes(s, extent))
		case n.Fixed[d] && extent <= model.ChannelCount && copies*extent <= model.ShortExtent:
			unrolled, copies = append(unrolled, at.Unrolled(v, extent)), copies*extent
		}
		inner = append(inner, v)
	}
	at.Reorder(vector, unrolled, ir.Map(taps, s.LoopVar), inner, ir.Map(s.Sweeps(), s.LoopVar), outer)
	if tasks > 1 && len(outer) > 0 {
		c.parallelizeBatches(at, outer, batches)
	}
}

// parallelizeBatches shares some outermost loops between threads, and returns the loop over their single points.
func (c *target) parallelizeBatches(at directive.Cursor, loops []def.Var, points float64) def.Var {
	const oversubscription = 4 // times the usual number of tasks
	task := at.Fuse(loops...)
	point := task
	if length := math.Floor(points / (oversubscription * c.tasks())); length > 1 {
		point = at.Split(task, "c", length, def.GuardWithIf)
	}
	at.Mark(ir.Parallel, task)
	return point
}

// laneCopies is how many copies of the bins hide the latency of a float's update, along a run of equal indices.
const laneCopies = 4

func suitsLaneCopies(s *model.Stage) bool {
	const leastBinUpdates = 16 // for each bin of each copy
	side, _ := sideDims(s)
	taps, _ := s.Taps()
	fits := laneCopies*s.Bins()*s.Owner.Bytes <= l1Bytes && s.DomainSize() >= leastBinUpdates*laneCopies*s.Bins()
	return fits && len(side)+len(taps) == 0 && s.Vars[s.Rank()].Extent() >= model.ShortExtent &&
		slices.ContainsFunc(s.Func.Types, ir.Type.IsFloat) && s.FoldsEachElement()
}

// writeLaneCopies has neighbouring iterations update different copies of the bins.
func (c *target) writeLaneCopies(at directive.Cursor, s *model.Stage, tasks float64) {
	outer, sweeps, batches := s.PureVars(), ir.Map(s.Sweeps(), s.LoopVar), s.PurePoints()
	bins := slices.DeleteFunc(slices.Clone(s.Func.Args), func(v def.Var) bool { return slices.Contains(outer, v) })
	lane := at.Split(sweeps[0], "l", laneCopies, def.GuardWithIf)
	copies, dims := at.RFactor(lane)
	if at.Failed() {
		return
	}
	at.Reorder([]def.Var{lane}, bins, outer)
	point := def.Outermost
	if len(outer) > 0 {
		if point = outer[0]; tasks > 1 {
			point = c.parallelizeBatches(at, outer, batches)
		}
		point = at.Split(point, "e", 1, def.GuardWithIf)
	}
	copies.ComputeAt(at.Level(point))
	copies.StoreInnermost(dims[0])
	copies.PureStage().Reorder(dims, bins, outer)
	copies.Reorder(dims, sweeps, outer)
	copies.Mark(ir.Unrolled, dims...)
}
