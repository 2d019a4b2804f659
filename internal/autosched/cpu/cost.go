package cpu

import (
	"slices"

	"halgo/internal/autosched/model"
	"halgo/internal/ir"
)

// Sizes, in bytes.
const (
	wordBytes = 4
	lineBytes = 64
	l1Bytes   = 32 << 10
	l2Bytes   = 512 << 10
	l3Bytes   = 8 * l2Bytes // one core's share
)

// Costs, in operations on one element.
const (
	divideCost      = 5 // or a square root
	popCountCost    = 10
	vectorMathCost  = 14 // exp, log and hypot
	otherMathCost   = 30 // the other functions that are not exact
	inlinedLoadCost = 1.5
	storeCost       = 2
	gatherCost      = 10
	addLatency      = 8       // before the next addition to an accumulator can start
	rowCost         = 600     // to start one Func's loop over one row
	streamCost      = 4000    // to start reading one row from main memory
	columnCost      = 1000    // for each row, in a walk down the columns of a large input
	tileCost        = 20_000  // to start a tile
	groupCost       = 4000    // to start a group
	forkCost        = 400_000 // to share a loop between threads
	l2ByteCost      = 0.4
	memoryByteCost  = 3
)

func (*target) OpCost(e *ir.Expr) float64 {
	switch {
	case e.Op == ir.OpMath && (e.Text == "exp" || e.Text == "log" || e.Text == "hypot"):
		return vectorMathCost
	case e.Op == ir.OpMath && !ir.MathFunctions[e.Text].Exact && e.Text != ir.RoughInverse:
		return otherMathCost
	case e.Text == "popcount", e.Text == "count_leading_zeros", e.Text == "count_trailing_zeros":
		return popCountCost
	case e.Op == ir.OpDiv, e.Op == ir.OpMod, e.Text == "sqrt", e.Text == ir.RoughInverse:
		return divideCost
	}
	return 1
}

func (*target) InlineCost(ops, loads float64) float64 { return ops + inlinedLoadCost*loads }

// Total is in operations on one element, as if one core did them all. Idle cores count as busy.
func (c *target) Total(o *model.Option, traffic float64) float64 {
	const scratchPasses = 2 // it is written, then read
	scratch := o.ScratchWrites * scratchPasses * byteCost(o.ScratchBytes)
	work := o.Tiles*(o.Work+scratch) + traffic*byteCost(traffic/trafficSlack)
	if !o.Untiled { // whose Work has counted them
		work = c.withIdleCores(work, o.Tiles)
	}
	return groupCost + work
}

// withIdleCores is the cost of some work in equal tasks, each of which is a serial chain. Cores finish together only
// if each has several.
func (c *target) withIdleCores(work, tasks float64) float64 {
	const idleTasks = 0.5 // for which each core waits for the last, on average
	if work <= forkCost {
		return work
	}
	cores := float64(c.Cores)
	return work * max(cores/tasks, 1) * (1 + idleTasks*min(cores-1, tasks)/tasks)
}

// mostShuffledStride is in elements. Beyond it, lanes are loaded one by one.
const mostShuffledStride = 4

// Traffic is priced as in a cache of which it is up to this many times the size.
const trafficSlack = 4

// byteCost is for each byte that is moved within a working set.
func byteCost(workingSet float64) float64 {
	switch {
	case workingSet <= l1Bytes:
		return 0
	case workingSet <= l2Bytes:
		return l2ByteCost
	}
	return memoryByteCost
}

// untiledWork is the work of a whole stage, whatever the pattern of its loads.
func untiledWork(s *model.Stage) float64 {
	return s.AllPoints() * (s.Ops + float64(s.Loads) + storeCost)
}

// headWork is the work of one tile of a group with no members.
func (c *target) headWork(o *model.Option, main *model.Stage) float64 {
	p := o.Head
	rows := model.Volume(p.Tile) / p.Tile[o.X].Extent()
	step := c.stepCost(main, p.Step, p.Along) - sharedWork(o, main)
	return p.Steps*step + rows*headRowCost(o, main) + interleavingCost(o, main) + tileCost
}

// headRowCost is what starting a row costs a stage. Short rows defeat the prefetcher, and a transposed
// read keeps a cache line open for every point of the row.
func headRowCost(o *model.Option, s *model.Stage) float64 {
	const mostOpenBytes = l1Bytes / 4 // of lines that last until the next row
	cost, width := float64(rowCost), o.Head.Tile[o.X].Extent()
	if n := s.Owner; (!o.TakesWholeRows() || skipsRows(o, n)) && n.Size()*n.Bytes > l2Bytes {
		cost += streamCost
	}
	for _, u := range s.Uses {
		if u.Stride(o.X) > lineBytes && !u.IsRecursive() {
			used := u.To.Widest // bytes of each line
			if o.Y >= 0 && u.Stride(o.Y) <= lineBytes && width*lineBytes <= mostOpenBytes {
				used = max(used, min(o.UnrollY*o.StepsY*u.Stride(o.Y), lineBytes))
			}
			cost += width * memoryByteCost * lineBytes * u.To.Widest / used
		}
	}
	return cost
}

// skipsRows reports whether the rows of a tile lie apart in an output, with those of other tiles between them.
func skipsRows(o *model.Option, n *model.Node) bool {
	return o.Y >= 0 && n.IsArgument() && slices.ContainsFunc(counting(len(n.Region)), func(d int) bool {
		return d != o.X && n.Extent(d) > 1 && n.Pitch(d) < n.Pitch(o.Y) && !slices.Contains(o.Whole, d)
	})
}

// interleavingCost is what a tile pays for using one channel of interleaved input, whose others it fetches as well.
func interleavingCost(o *model.Option, s *model.Stage) (cost float64) {
	for _, d := range s.Owner.ShortDims(model.ChannelCount, o.X, o.Y) {
		for _, u := range s.Uses {
			isInterleaved := u.To.IsArgument() && u.Stride(d) > 0 && u.Stride(d) < u.Stride(o.X)
			if isInterleaved && !slices.Contains(o.Whole, d) {
				cost += model.Volume(o.Head.Tile) * (min(u.Stride(o.X), lineBytes) - u.To.Widest) * memoryByteCost
			}
		}
	}
	return cost
}

// stepCost is the work of a stage on a box whose points are unrolled together.
func (c *target) stepCost(s *model.Stage, step []model.Span, along int) float64 {
	work, isUnrolled := s.Points(step)*s.Ops, unrollsReduction(s, c.vectorsIn(s, step, along))
	for _, u := range s.Uses {
		if !u.IsRecursive() {
			work += c.loadCost(u, step, along, isUnrolled)
		}
	}
	if len(s.Domain) > 0 && (!isUnrolled || isLongFilter(s)) {
		// Too few accumulators leave the adders waiting for each other.
		work = max(work, s.DomainSize()*c.wordLanes()*addLatency)
		for _, u := range s.Uses {
			if walksDownColumns(u, along) {
				work += s.DomainSize() * columnCost
			}
		}
	}
	return work + model.Volume(step)*storeCost
}

// walksDownColumns reports whether a reduction waits for main memory at every row of a large input.
func walksDownColumns(u *model.Use, along int) bool {
	const leastRowBytes = 1024
	isLargeInput := u.To.IsArgument() && !u.IsRecursive() && u.To.Size()*u.To.Bytes > l3Bytes
	return isLargeInput && u.Stride(along) > 0 && u.Stride(u.From.Rank()) >= leastRowBytes
}

func (c *target) loadCost(u *model.Use, step []model.Span, along int, isUnrolled bool) float64 {
	// Vectors at different offsets along a row are different loads.
	width := 1.0
	if step = slices.Clone(step); along >= 0 {
		width, step[along] = step[along].Extent(), model.Span{}
	}
	_, elements, iterations := u.DistinctIf(isUnrolled, step)
	loads, stride := elements*iterations, u.Stride(along)/u.To.Widest
	switch {
	case u.Gathers(), stride > mostShuffledStride, stride > 0 && u.Motion() >= model.Sized:
		return loads * width * gatherCost
	case stride == 0: // a broadcast
		return loads * min(width, c.wordLanes())
	}
	return loads * width * max(stride, 1)
}

// laneCorrection is a factor on stepCost for a stage that runs in vectors along its reduction, and not its rows.
func (c *target) laneCorrection(s *model.Stage, p *model.Placement) float64 {
	if suitsLanes(s, p.Along) {
		return s.Points(p.Step) * (s.Ops + float64(s.Loads)) / c.stepCost(s, p.Step, p.Along)
	}
	return 1
}

func (c *target) Streaming(work, traffic float64) float64 { return work + memoryByteCost*traffic }
