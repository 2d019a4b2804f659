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

// One small histogram: each block has bins of its own, in shared memory.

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

// chunksFor cuts a domain into about so many parts, none of fewer iterations than least. It gives the reduction
// variable to cut, and a chunk's length along that.
func chunksFor(s *model.Stage, parts, least float64) (r int, length float64) {
	const shortfall = 4 // an outer variable is still preferred if it gives this many times fewer parts
	r = rewrite.ChunkVariable(s, parts/shortfall)
	others := s.DomainSize() / s.Vars[r].Extent()
	return r, ceilPowerOfTwo(max(s.Vars[r].Extent()/parts, least/others, 1))
}
