package gpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/autosched/rewrite"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// A scatter's bins belong to a thread, if there are many small histograms; to a block, if there is one small one;
// or else to all threads, which update them in main memory by atomics.

// binsOf lists the dimensions that a scatter writes to, with any channels, and counts their points.
func binsOf(s *model.Stage) (dims []int, count float64) {
	n, count := s.Owner, 1.0
	for d := range s.Rank() {
		if !s.IsPureIn(d) || n.Fixed[d] && n.Extent(d) <= model.ChannelCount {
			dims, count = append(dims, d), count*n.Extent(d)
		}
	}
	return dims, count
}

// suitsPrivateBins reports whether a scatter fills the device with threads that each have a few bins.
func (g *target) suitsPrivateBins(s *model.Stage) bool {
	const (
		leastOccupancy  = lowOccupancy / 2
		leastBinUpdates = 0.5 // for each bin
	)
	if !s.IsScatter() {
		return false
	}
	dims, bins := binsOf(s)
	isFixed := !slices.ContainsFunc(dims, func(d int) bool { return !s.Owner.Fixed[d] })
	fits := isFixed && bins*s.Owner.Bytes*smallBlock <= mostShared
	fillsDevice := s.PurePoints() >= g.threadsAt(leastOccupancy) && len(s.PureVars(dims...)) > 0
	return fits && fillsDevice && s.DomainSize() >= leastBinUpdates*bins
}

// writeWrappedBins is writePrivateBins for a Func with a sole update. A wrapper takes the finished bins, which
// spares main memory the first stage and a merge.
func writeWrappedBins(w *directive.Writer, n *model.Node) {
	scatter := n.Stages[1].Cursor(w)
	rewrite.Wrap(w, n)
	n.WriteStorage(w)
	writePrivateBins(n.Stages[0].Cursor(w), scatter, n.Stages[1])
}

// writeMergedBins is writePrivateBins for any update, which is left to merge the bins into its Func.
func writeMergedBins(at directive.Cursor, s *model.Stage) {
	update, definition := *s, *s.Stage // as they are before the merge takes their place
	update.Stage = &definition
	scatter, _ := at.RFactor()
	writePrivateBins(at, scatter, &update)
}

// writePrivateBins has each thread of a reader scatter into bins of its own, in shared memory.
func writePrivateBins(reader, scatter directive.Cursor, s *model.Stage) {
	if reader.Failed() {
		return
	}
	dims, _ := binsOf(s)
	parallel, step := s.PureVars(dims...), make([]model.Span, s.Rank())
	for _, d := range dims {
		step[d] = s.Owner.Region[d]
	}
	unrolled := ir.Map(dims, func(d int) def.Var { return reader.Unrolled(s.LoopVar(d), s.Owner.Extent(d)) })
	reader.Reorder(unrolled, ir.Map(dims, s.LoopVar), parallel)
	scatter.ComputeAt(launch(reader, parallel, smallBlock).thread)
	scatter.StoreInShared()
	update := *s
	update.Stage = scatter.Stage()
	writeUnrolled(scatter, &update, step)
}

// writeScatter adds up a small result in each block's shared memory, and a large one in place.
func (g *target) writeScatter(at directive.Cursor, s *model.Stage) {
	if suitsBlockBins(s) {
		g.writeBlockBins(at, s)
		return
	}
	at.Atomic()
	loops := append(at.ReductionVars(), s.PureVars()...)
	at.Reorder(loops)
	launch(at, loops, largeBlock)
}

// suitsBlockBins reports whether a scatter has one set of bins, which fits in shared memory and is often updated.
func suitsBlockBins(s *model.Stage) bool {
	const (
		mostBinBytes    = mostShared / 2
		leastBinUpdates = 64 // for each bin
	)
	n := s.Owner
	switch {
	case len(s.PureVars()) > 0, n.Size()*n.Bytes > mostBinBytes, s.DomainSize() < leastBinUpdates*n.Size():
		return false
	case slices.ContainsFunc(s.Sites, func(f model.Form) bool { return !f.IsFixed(s.Constant) }):
		return false
	case n.IsArgument():
		return coversOutput(s)
	}
	return !slices.Contains(n.Fixed, false)
}

// coversOutput reports whether a stage may write all of an output, so that the output is no larger than
// what the stage's own indices allow, whatever size the call gives it.
func coversOutput(s *model.Stage) bool {
	const slack = 2 // an extent may be up to this many times its estimate
	n := s.Owner
	for d := range s.Sites {
		if n.Extent(d) > slack*s.Sites[d].Within(s.Vars).Extent() {
			return false
		}
	}
	return n.Size()*n.Bytes*math.Pow(slack, float64(len(n.Region))) <= mostShared
}

// writeBlockBins gives each block a chunk of the domain and its own bins, which it then adds to the result.
func (g *target) writeBlockBins(at directive.Cursor, s *model.Stage) {
	const (
		leastBinUpdates     = 32  // for each bin of each block
		leastLaneBinUpdates = 128 // likewise, if each lane has a copy
	)
	n := s.Owner
	wave := g.threadsAt(fullOccupancy) / largeBlock
	blocks, least := chunkWaves*wave, leastBinUpdates*n.Size()
	// A copy of the bins for each lane puts a warp's updates in different banks, but takes more to add up.
	perLane := !n.IsArgument() && warpThreads*n.Size()*n.Bytes <= mostShared && s.DomainSize() >= blocks*least
	if perLane {
		blocks, least = wave, leastLaneBinUpdates*n.Size()
	}
	r, length := chunksFor(s, blocks, least)
	chunk := s.LoopVar(r)
	partial, update := rewrite.Chunk(at, s, r, length)
	if at.Failed() {
		return
	}
	bins := n.Func.Args
	at.Atomic()
	at.Reorder(bins, []def.Var{chunk})
	thread := dealToWarps(at, bins...)
	at.Mark(ir.GPUBlock, chunk)

	outer := update.PureVars()
	loops, warp := newTeam(update, teamVariable(update), largeBlock).split(partial, update)
	lane, copies := partial.Split(warp, "l", warpThreads, def.GuardWithIf), bins
	if perLane {
		perBlock, lanes := partial, []def.Var(nil)
		if partial, lanes = perBlock.RFactor(lane); at.Failed() {
			return
		}
		perBlock.ComputeAt(thread)
		perBlock.Mark(ir.Unrolled, lane)
		lane, copies = lanes[0], append(lanes, bins...)
		partial.StoreInnermost(lane)
	}
	partial.ComputeAt(at.Level(chunk))
	partial.PureStage().Reorder(copies)
	dealToWarps(partial.PureStage(), copies...)
	partial.Atomic()
	partial.Reorder(loops, []def.Var{lane, warp}, outer)
	partial.Mark(ir.GPUThread, lane, warp)
}

// dealToWarps deals some loops, innermost first, to the lanes and the warps of a block, and returns the lanes' loop.
func dealToWarps(at directive.Cursor, loops ...def.Var) directive.Level {
	warp := at.Split(at.Fuse(loops...), "t", largeBlock, def.GuardWithIf)
	lane := at.Split(warp, "l", warpThreads, def.GuardWithIf)
	at.Mark(ir.GPUThread, lane, warp)
	return at.Level(lane)
}
