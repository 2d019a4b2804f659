package gpu

import (
	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/autosched/rewrite"
)

// chunkWaves is how many times over the chunks of a domain should fill the device.
const chunkWaves = 2

// chunksFor cuts a domain into about so many parts, none of fewer iterations than least. It gives the reduction
// variable to cut, and a chunk's length along that.
func chunksFor(s *model.Stage, parts, least float64) (r int, length float64) {
	const shortfall = 4 // an outer variable is still preferred if it gives this many times fewer parts
	r = rewrite.ChunkVariable(s, parts/shortfall)
	others := s.DomainSize() / s.Vars[r].Extent()
	return r, ceilPowerOfTwo(max(s.Vars[r].Extent()/parts, least/others, 1))
}

// writeChunkedReduction takes one kernel for the chunks, and another to merge them.
func (g *target) writeChunkedReduction(at directive.Cursor, s *model.Stage) {
	if merge := g.writeChunks(at, s); merge.DomainSize() >= leastSharedDomain {
		writeTeams(at, merge)
	} else {
		g.writePerPoint(at, merge)
	}
}

// writeChunks reduces the chunks of a domain in a kernel of their own, so that a few long reductions
// still fill the device. It describes what is left of the stage: the merge of their results.
func (g *target) writeChunks(at directive.Cursor, s *model.Stage) *model.Stage {
	const leastParts = 2
	n := s.Owner
	byTeams, chunkThreads := s.Streams(n.Along) || n.Size() < warpThreads, 1.0
	if byTeams {
		chunkThreads = largeBlock
	}
	parts := chunkWaves * g.threadsAt(fullOccupancy) * columnStep(s) / n.Size() / chunkThreads
	r, length := chunksFor(s, max(parts, leastParts), leastThreadIterations*chunkThreads)
	partial, update := rewrite.Chunk(at, s, r, length)
	switch {
	case at.Failed():
		return s
	case byTeams && !rewrite.HasSibling(s):
		writeTeamsInBlocks(partial, update)
	default:
		partial.ComputeRoot()
		if launch(partial.PureStage(), update.PureVars(), smallBlock); byTeams {
			writeTeams(partial, update)
		} else {
			g.writePerPoint(partial, update)
		}
		g.siblings.ShareLoops(partial, s)
	}
	return rewrite.Merge(s, update)
}
