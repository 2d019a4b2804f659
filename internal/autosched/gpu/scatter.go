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
// or else to all threads, as in atomics.go.

const (
	// chunkWaves is how many times over the chunks of a domain should fill the device.
	chunkWaves = 2
	// leastThreadIterations is what each thread should have of a domain, to pay for combining its result.
	leastThreadIterations = 16
)

// chunksFor cuts a domain into about so many parts, none of fewer iterations than least. It gives the reduction
// variable to cut, and a chunk's length along that.
func chunksFor(s *model.Stage, parts, least float64) (r int, length float64) {
	const shortfall = 4 // an outer variable is still preferred if it gives this many times fewer parts
	r = rewrite.ChunkVariable(s, parts/shortfall)
	others := s.DomainSize() / s.Vars[r].Extent()
	return r, ceilPowerOfTwo(max(s.Vars[r].Extent()/parts, least/others, 1))
}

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

// needsSharing reports whether a stage's iterations collide, and a thread for each pure point would not do.
func (g *target) needsSharing(s *model.Stage) bool {
	if !s.Collides() || s.IsShortScatter() {
		return false
	}
	isCoalesced := slices.ContainsFunc(ir.Map(s.PureVars(), s.DimOf), s.IsInterleaved)
	if s.DomainSize() <= model.ShortScatter {
		return s.PurePoints() < g.threadsAt(lowOccupancy)
	}
	return !isCoalesced || s.PurePoints() < g.threadsAt(halfOccupancy)
}

// hasLongScatter reports whether a Func needs a kernel of its own, since a member's scatter stays with one thread.
func (g *target) hasLongScatter(n *model.Node) bool {
	const longDomain = 4 * model.ShortScatter
	return slices.ContainsFunc(n.Stages, func(s *model.Stage) bool {
		return g.needsSharing(s) && s.DomainSize() > longDomain
	})
}

// findWinners is the Rewrite that lets threads share an overwrite, or a search in each bin.
func (g *target) findWinners(r *model.Rewriting, n *model.Node) (changed bool) {
	if n.Group == nil || n.Group.Head != n {
		return false
	}
	for _, s := range n.Stages {
		if g.needsSharing(s) && !g.suitsPrivateBins(s) && !mayCooperate(s) && s.Winner() != nil {
			s.Cursor(r.Writer).FindWinners()
			changed = true
		}
	}
	return changed
}

// writeWinners gives a thread to each iteration of a stage in which only one writes each place.
func writeWinners(at directive.Cursor, s *model.Stage) {
	isInterleaved := func(v def.Var) bool { return s.IsInterleaved(s.DimOf(v)) }
	loops := append(at.ReductionVars(), s.PureVars()...)
	if i := slices.IndexFunc(s.PureVars(), isInterleaved); i >= 0 {
		lanes := s.PureVars()[i]
		loops = slices.Concat([]def.Var{lanes}, at.ReductionVars(), s.PureVars(s.DimOf(lanes)))
	}
	at.Reorder(loops)
	launch(at, loops, largeBlock)
}

// writeScatter shares the domain of a stage that MergesInOrder between threads.
func (g *target) writeScatter(at directive.Cursor, s *model.Stage) {
	switch {
	case !mayCooperate(s):
		g.writeThreadCopies(at, s)
	case suitsBlockBins(s):
		g.writeBlockBins(at, s)
	default:
		g.writeAtomics(at, s)
	}
}

// writeThreadCopies is for tuples that no atomic can update. Each thread takes a chunk of the domain, with a copy of
// the bins in main memory. There are as many as keep the copies smaller than the domain, and their merge short.
func (g *target) writeThreadCopies(at directive.Cursor, s *model.Stage) {
	r := len(s.Vars) - 1
	for r > s.Rank() && s.Constant[r] && s.Vars[r].Extent() == 1 {
		r--
	}
	copies := min(s.DomainSize()/s.Bins(), math.Sqrt(s.DomainSize()), s.Vars[r].Extent())
	if copies < 2 {
		g.writePerPoint(at, s)
		return
	}
	partial, update := rewrite.Chunk(at, s, r, math.Ceil(s.Vars[r].Extent()/copies))
	if at.Failed() {
		return
	}
	partial.ComputeRoot()
	launch(partial.PureStage(), partial.Func().Args, smallBlock)
	g.writePerPoint(partial, update)
	g.writePerPoint(at, rewrite.Merge(s, update))
}

// suitsBlockBins reports whether a scatter has one set of bins, or one for each of a few channels, which fits in
// shared memory and is often updated.
func suitsBlockBins(s *model.Stage) bool {
	const (
		mostBinBytes    = mostShared / 2
		leastBinUpdates = 64 // for each bin
	)
	n := s.Owner
	switch {
	case s.PurePoints() > model.ChannelCount, n.Size()*n.Bytes > mostBinBytes:
		return false
	case s.DomainSize() < leastBinUpdates*n.Size(), len(s.Sweeps()) < len(s.Domain):
		return false
	case slices.ContainsFunc(n.Func.Types, ir.Type.IsFloat) && !hasRoomForLaneCopies(n):
		return false // a float's update in shared memory is a loop, which lanes that meet in a bin go round in turn
	case slices.ContainsFunc(s.Sites, func(f model.Form) bool { return !f.IsFixed(s.Constant) }):
		return false
	case n.IsArgument():
		return coversOutput(s)
	}
	return !slices.Contains(n.Fixed, false)
}

func hasRoomForLaneCopies(n *model.Node) bool {
	return !n.IsArgument() && warpThreads*n.Size()*n.Bytes <= mostShared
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
	perLane := hasRoomForLaneCopies(n) && s.DomainSize() >= blocks*least
	if perLane {
		blocks, least = wave, leastLaneBinUpdates*n.Size()
	}
	r, length := chunksFor(s, blocks, least)
	chunk, channels := s.LoopVar(r), s.PureVars()
	partial, update := rewrite.Chunk(at, s, r, length)
	if at.Failed() {
		return
	}
	bins := n.Func.Args
	at.Atomic()
	at.Reorder(bins, []def.Var{chunk})
	thread := dealToWarps(at, bins...)
	at.Mark(ir.GPUBlock, chunk)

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
	unrolled := ir.Map(channels, func(v def.Var) def.Var { return partial.Unrolled(v, n.Extent(s.DimOf(v))) })
	partial.Reorder(unrolled, loops, channels, []def.Var{lane, warp, update.LoopVar(s.Rank())})
	partial.Mark(ir.GPUThread, lane, warp)
}

// dealToWarps deals some loops, innermost first, to the lanes and the warps of a block, and returns the lanes' loop.
func dealToWarps(at directive.Cursor, loops ...def.Var) directive.Level {
	warp := at.Split(at.Fuse(loops...), "t", largeBlock, def.GuardWithIf)
	lane := at.Split(warp, "l", warpThreads, def.GuardWithIf)
	at.Mark(ir.GPUThread, lane, warp)
	return at.Level(lane)
}
