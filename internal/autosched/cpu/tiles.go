package cpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// stepShapes is the steps to try. Those of several vectors give a reduction several accumulators, and those of
// several rows let a stencil share its loads.
var stepShapes = []struct{ vectors, rows float64 }{{1, 1}, {4, 1}, {2, 4}, {1, 4}, {1, 2}}

func (c *target) Tilings(main *model.Stage) []*model.Option {
	const (
		longDomain     = 256  // iterations, above which no tiles may be best
		stencilPenalty = 1.05 // for several rows of a stencil, whose edges take long to compile
		codePenalty    = 1.02 // for more code, which is for nothing unless a member gains by it
	)
	head := main.Owner
	options := c.sweepOptions(main)
	if !isTileable(main) || needsSweep(main) {
		return append(options, c.untiledOption(head))
	}
	resamplesColumns := func(u *model.Use) bool { return u.Motion() == model.Sized && walksDownColumns(u, head.Along) }
	if main.DomainSize() > longDomain || isLongFilter(main) && slices.ContainsFunc(main.Uses, resamplesColumns) {
		options = append(options, c.untiledOption(head))
	}
	width := head.Extent(head.Along)
	lanes := c.lanes(main, width)
	for _, y := range head.RowChoices(main) {
		for _, whole := range head.WholeChoices(y) {
			t := model.Tiling{X: head.Along, Y: y, Whole: whole}
			for _, shape := range stepShapes {
				t.UnrollX, t.UnrollY = lanes*shape.vectors, shape.rows
				isUnrolled := shape.vectors*shape.rows > 1
				if t.UnrollX > width || t.UnrollY > head.Extent(y) ||
					isUnrolled && !(mayUnroll(main, t, shape.vectors) && fitsStep(main, shape.vectors*shape.rows, whole)) {
					continue
				}
				for _, sized := range tileSizes(head, t) {
					o := model.NewOption(head, sized)
					o.Channels = unrolledChannels(main, whole)
					if o.Work = c.headWork(o, main); isUnrolled || len(whole) > 1 {
						o.Work *= codePenalty
					}
					if isUnrolled && !mayAccumulate(main) {
						o.Work *= stencilPenalty
					}
					options = append(options, o)
				}
			}
		}
	}
	return options
}

func (*target) Trimmed(*model.Stage, *model.Option) []*model.Option { return nil }

// isTileable reports whether vectors should run along a stage's rows, and not along a reduction.
func isTileable(s *model.Stage) bool {
	const fewPoints, longDomain = 4096, 4096
	head := s.Owner
	if !s.IsPointwise() || head.Along < 0 || head.HasOpenStage() {
		return false
	}
	isMostlyReduction := head.Size() < fewPoints && s.DomainSize() > longDomain
	return !isLongReduction(s) || !s.Streams(head.Along) && !isMostlyReduction
}

// needsSweep reports whether a reduction that suits a sweep should not stay in registers over its whole domain: it
// would go across a large input, or add too many floats to one sum.
func needsSweep(s *model.Stage) bool {
	const mostRows = 16 // that the prefetcher follows at once
	if !suitsSweep(s) {
		return false
	}
	read := s.LargestRead()
	return s.DomainSize() > 2*longestSum && s.AddsFloats() ||
		s.DomainSize() >= mostRows && read != nil && read.To.IsArgument() && read.Touched()*read.To.Bytes > l2Bytes
}

// mayUnroll reports whether a step of some vectors and rows is worth pricing.
func mayUnroll(s *model.Stage, t model.Tiling, vectors float64) bool {
	const leastTaps = 5
	if mayAccumulate(s) && (vectors > 1 || t.UnrollY > 2) {
		return true
	}
	isPlane := func(d int) bool { return d != s.Owner.Contiguous } // whose rows are more streams to write
	return vectors == 1 && !slices.ContainsFunc(t.Whole, isPlane) && slices.ContainsFunc(s.Uses, func(u *model.Use) bool {
		return len(u.Calls) >= leastTaps && u.Motion() <= model.Monotone
	})
}

// mayAccumulate reports whether a stage, or one that it reads, has a reduction.
func mayAccumulate(s *model.Stage) bool {
	return len(s.Domain) > 0 || slices.ContainsFunc(s.Uses, func(u *model.Use) bool { return u.To.HasUpdates() })
}

// tileSizes completes a tiling, whose step is chosen, with each size of tile that fits.
func tileSizes(head *model.Node, t model.Tiling) (tilings []model.Tiling) {
	const wholeRows = 0
	widths, heights := []float64{wholeRows, 1024, 256, 64}, []float64{128, 64, 32, 8, t.UnrollY} // in points
	if t.Y < 0 {
		widths, heights = []float64{wholeRows, 16384, 2048}, []float64{1}
	}
	for _, width := range widths {
		if width != wholeRows && (width >= head.Extent(t.X) || width < t.UnrollX) {
			continue
		}
		for _, height := range heights {
			if height <= head.Extent(t.Y) && height >= t.UnrollY {
				t.StepsX, t.StepsY = width/t.UnrollX, height/t.UnrollY
				tilings = append(tilings, t)
			}
		}
	}
	return tilings
}

// tileLevels is the loops over tiles, over a tile's rows and over a row's steps.
type tileLevels struct{ tile, row, step directive.Level }

// writeTiles orders the loops, innermost first: a step, the reduction, short dimensions, columns, rows and tiles.
func (c *target) writeTiles(at directive.Cursor, s *model.Stage, o *model.Option, isParallel bool) tileLevels {
	x, head := s.LoopVar(o.X), s.Owner
	unrolled := c.vectors(at, s, x, o.UnrollX)
	outer := s.PureVars(append([]int{o.X, o.Y}, o.Whole...)...)
	var short, tiles []def.Var
	copies := 1.0
	for _, d := range o.Whole {
		if slices.Contains(o.Channels, d) {
			copies *= head.Extent(d)
			unrolled = append(unrolled, at.Unrolled(s.LoopVar(d), head.Extent(d)))
		}
		short = append(short, s.LoopVar(d))
	}
	// The loops that members attach to get new names, which no other stage of the head has.
	var columns def.Var
	if o.TakesWholeRows() {
		columns = at.Renamed(x, "i")
	} else {
		columns, tiles = at.Split(x, "i", o.StepsX, def.GuardWithIf), []def.Var{x}
	}
	rows := columns
	if o.Y >= 0 {
		y := s.LoopVar(o.Y)
		if o.UnrollY > 1 {
			unrolled = append(unrolled, at.UnrolledWithTail(y, o.UnrollY, s.Tail()))
		}
		rows, tiles = at.Split(y, "i", o.StepsY, def.GuardWithIf), append(tiles, y)
	}
	copies *= o.UnrollY * o.UnrollX / c.lanes(s, o.UnrollX)
	inner := slices.Concat(unrolled, reductionLoops(at, s, copies), short, []def.Var{columns})
	if rows != columns {
		inner = append(inner, rows)
	}
	tiles = append(tiles, outer...)
	at.Reorder(inner, tiles)
	tile := def.Outermost
	if len(tiles) == 1 {
		tile = at.Renamed(tiles[0], "t")
	} else if len(tiles) > 1 {
		tile = at.Fuse(tiles...)
	}
	if isParallel && len(tiles) > 0 {
		tile = c.parallelizeTiles(at, tile, o)
	}
	return tileLevels{at.Level(tile), at.Level(rows), at.Level(columns)}
}

// parallelizeTiles shares the loop over tiles between threads, small tiles in batches. It returns the loop that
// then runs once for each tile.
func (c *target) parallelizeTiles(at directive.Cursor, tiles def.Var, o *model.Option) def.Var {
	const (
		batchWork           = 8 * tileCost
		leastBatchesPerCore = 8
	)
	tile := tiles
	if batch := math.Floor(min(batchWork/o.Work, o.Tiles/float64(leastBatchesPerCore*c.Cores))); batch > 1 {
		tile = at.Split(tiles, "b", batch, def.GuardWithIf)
	}
	at.Mark(ir.Parallel, tiles)
	return tile
}
