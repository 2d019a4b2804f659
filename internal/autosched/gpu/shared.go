package gpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// joinShared has the block compute what it needs of a member, in the steps that cost least, or gives nil.
func (g *target) joinShared(o *model.Option, p model.Placement) *model.Option {
	const mostStepWidth = 8 // points
	if !canShare(o, &p) {
		return nil
	}
	var best *model.Option
	least, heights := math.Inf(1), stepHeights(&p)
	for _, width := range []float64{min(wideAccess/p.Node.Widest, mostStepWidth), 1} {
		if width > 1 && (p.Along < 0 || g.exact) {
			continue
		}
		if best != nil && isNarrow(&p) && model.Volume(best.Last.Tile)/model.Volume(best.Last.Step) >= o.Threads/2 {
			break // wide steps keep half the threads busy
		}
		for _, height := range heights {
			if candidate := sharedIn(o, p, width, height); candidate != nil {
				if cost := g.Total(candidate, 0); cost < least {
					best, least = candidate, cost
				}
			}
		}
	}
	return best
}

// canShare reports whether a block needs a box of a member that is known well enough, and fits.
func canShare(o *model.Option, p *model.Placement) bool {
	const mostNonAffineUses = 1
	fits := o.ScratchBytes+model.Volume(p.Tile)*p.Node.Bytes <= mostShared
	return fits && !isLinear(o.Tiling) && p.NonAffineUses <= mostNonAffineUses && p.Node.IsPointwise()
}

// isNarrow reports whether many warps would straddle rows of the tile. Wide steps then do better than estimates say.
func isNarrow(p *model.Placement) bool {
	const narrowRow = 3 * warpThreads // points
	return p.Along >= 0 && p.Tile[p.Along].Extent() < narrowRow
}

// stepHeights lists how many rows a step may take, so that the tile's rows divide into few steps with few to spare.
// For 10 rows and steps of at most 6, that is 5.
func stepHeights(p *model.Placement) []float64 {
	heights := []float64{1}
	if p.Across < 0 {
		return heights
	}
	rows := p.Tile[p.Across].Extent()
	for _, most := range []float64{2, 4, 6, 10, 20} {
		heights = append(heights, math.Ceil(rows/math.Ceil(rows/most)))
	}
	return slices.Compact(heights)
}

// sharedIn adds a member in steps of one size, or gives nil if it does not fit.
func sharedIn(o *model.Option, p model.Placement, width, height float64) *model.Option {
	const mostStepCode, mostStepBytes = mostCode / 2, mostRegisterBytes / 4
	n := p.Node
	p.Nest, p.Width = &p, width
	p.Tile, p.Step, p.StepStride = slices.Clone(p.Tile), make([]model.Span, len(p.Tile)), make([]float64, len(p.Tile))
	if p.Along >= 0 {
		if width > 1 {
			if tileStride := float64(p.Slopes[p.Along][o.X]) * o.UnrollX * o.StepsX; !divides(width, tileStride) {
				return nil
			}
			p.Tile[p.Along] = p.Tile[p.Along].AlignedTo(width)
		}
		p.Step[p.Along], p.StepStride[p.Along] = model.SpanOfCount(width), width
	}
	if p.Across >= 0 {
		if p.Step[p.Across] = model.SpanOfCount(height); p.Along < 0 { // neighbouring threads take other rows
			p.StepStride[p.Across] = height
		}
	}
	steps := 1.0
	for d := range p.Tile {
		steps *= math.Ceil(p.Tile[d].Extent() / p.Step[d].Extent())
	}
	// Whole warps sit out the last iteration, but the block still waits for it.
	p.Iterations = math.Ceil(steps / o.Threads)
	p.Steps, p.RegisterBytes = p.Iterations*o.Threads, model.Volume(p.Step)*n.Bytes
	larger := o.With(&p)
	for _, s := range n.Stages {
		charge(larger, p.Steps, stepCounts(s, &p), storeCounts(&p, true, false))
		larger.IndexSetups += p.Steps
		countStep(&p, s)
	}
	for _, u := range n.Uses {
		if consumer := o.PlacementOf(u.From.Owner); u.Gathers() {
			charge(larger, consumer.Nest.Steps, sharedGatherCounts(u, consumer), loadCounts(u, consumer).times(-1))
		}
	}
	larger.ScratchBytes += model.Volume(p.Tile) * n.Bytes
	isStepTooLarge := width*height > 1 && (p.CodeSize > mostStepCode || p.RegisterBytes > mostStepBytes)
	if isStepTooLarge || larger.ScratchBytes > mostShared {
		return nil
	}
	return larger
}

func placeInBlock(at directive.Cursor, p *model.Placement, block directive.Level) {
	if at.ComputeAt(block); p.Along >= 0 {
		x := p.Node.Func.Args[p.Along]
		if at.StoreInnermost(x); p.Width > 1 {
			at.AlignBounds(x, p.Width)
		}
	}
}

// writeShared deals a stage's steps to the threads of a block, in as many iterations as it takes, and returns the
// loop over threads.
func writeShared(at directive.Cursor, s *model.Stage, p *model.Placement, threads float64) directive.Level {
	inner := append(stepLoops(at, s, p, nil), s.ReductionLoops(at, reductionUnroll)...)
	dealt := s.PureVars()
	if p.Along >= 0 {
		var single []int // of one step: left out of the threads' numbering, which would divide to find them
		for d, over := range p.Tile {
			if over.Extent() <= p.Step[d].Extent() {
				single = append(single, d)
			}
		}
		dealt = slices.Insert(s.PureVars(append(single, p.Along)...), 0, s.LoopVar(p.Along))
	}
	if len(dealt) == 0 {
		return at.Level(def.Outermost)
	}
	at.Reorder(inner, dealt, slices.DeleteFunc(s.PureVars(), func(v def.Var) bool { return slices.Contains(dealt, v) }))
	thread := at.Split(at.Fuse(dealt...), "t", threads, def.GuardWithIf)
	at.Mark(ir.GPUThread, thread)
	return at.Level(thread)
}
