package gpu

import (
	"slices"

	"halgo/internal/autosched/model"
	"halgo/internal/ir"
)

// Lists the tilings of a group's head. A block takes a rectangle of steps, or some whole rows; or else it is
// linear: the steps of the whole head are numbered straight through, so that any shape fills its warps.

// blockShape is a Tiling's StepsX and StepsY, with the threads along a row.
type blockShape struct{ stepsX, stepsY, rowThreads float64 }

// rectangles is the blocks to try, in threads along and across rows.
var rectangles = []struct{ x, y float64 }{{128, 1}, {64, 2}, {32, 4}, {64, 4}, {32, 8}, {16, 8}, {16, 16}}

// isLinear reports whether blocks take steps in a straight numbering. Such a "tile" is one thread's step.
func isLinear(t model.Tiling) bool { return t.StepsX == 1 }

func (g *target) Tilings(main *model.Stage) []*model.Option {
	if main.Owner.HasOpenStage() {
		return []*model.Option{g.untiledOption(main.Owner)}
	}
	var options []*model.Option
	if head := main.Owner; g.isTileable(main) {
		for _, y := range head.RowChoices(main) {
			for _, whole := range head.WholeChoices(y) {
				options = appendOptions(options, main, model.Tiling{X: head.Along, Y: y, Whole: whole})
			}
		}
	}
	strategies := g.reductionOptions(main.Owner)
	if len(options) == 0 && (len(strategies) == 0 || len(main.Owner.Stages) == 1) {
		options = append(options, g.untiledOption(main.Owner))
	}
	return slices.Concat(options, strategies, g.contractionOptions(main.Owner))
}

// isTileable reports whether threads should run along a stage's rows, and not share its reductions.
func (g *target) isTileable(s *model.Stage) bool {
	const longDomain = 256 // iterations
	head := s.Owner
	if !s.IsPointwise() || head.Along < 0 {
		return false
	}
	isMostlyReduction := head.Size() < g.threadsAt(lowOccupancy) && s.DomainSize() >= longDomain
	return !mayCooperate(s) || !isMostlyReduction && !s.Streams(head.Along)
}

// appendOptions completes a tiling, whose dimensions are chosen, with each step and block that fits.
func appendOptions(options []*model.Option, main *model.Stage, t model.Tiling) []*model.Option {
	const (
		mostRows       = 8  // in a step
		mostThinPoints = 16 // in a step of more rows than that
	)
	for _, t.UnrollX = range []float64{1, 2, 4, 8, 16} {
		if !suitsStepWidth(main.Owner, t.UnrollX) {
			continue
		}
		for t.UnrollY = 1; t.UnrollY <= mostRows || t.UnrollX*t.UnrollY <= mostThinPoints; t.UnrollY *= 2 {
			for _, block := range blockShapes(main.Owner, t) {
				t.StepsX, t.StepsY = block.stepsX, block.stepsY
				if o := newOption(main, t, block.rowThreads); o != nil && !scattersItsWarps(o) {
					options = append(options, o)
				}
			}
		}
	}
	return options
}

// scattersItsWarps reports whether the steps of a linear block take parts of so many short rows that a warp's stores
// lie far apart. With 8 rows a copy takes up to six times as long as with 4.
func scattersItsWarps(o *model.Option) bool {
	const mostRows = 4
	head, step := o.Head.Node, o.Head.Step
	c := head.Contiguous
	if !isLinear(o.Tiling) || c < 0 || step[c].Extent() >= head.Extent(c) {
		return false
	}
	rows := model.Volume(step) / step[c].Extent()
	return rows > mostRows || rows > 1 && !isAligned(head) && model.Volume(step) > mostRows // each is a store of its own
}

// suitsStepWidth reports whether a thread might gain by taking some neighbouring points of a row.
func suitsStepWidth(head *model.Node, points float64) bool {
	const leastStepsInRow = 4
	switch {
	case points == 1:
		return true
	case points*leastStepsInRow > head.Extent(head.Along):
		return false
	case points < leastJoinedRun:
		return isAligned(head)
	}
	return points == leastJoinedRun || points*narrowest(head) <= wideAccess
}

// narrowest is the size in bytes of a Func's smallest tuple element.
func narrowest(n *model.Node) float64 {
	return float64(slices.Min(ir.Map(n.Func.Types, ir.Type.Bytes)))
}

// blockShapes lists the blocks that fit a head's grid of steps.
func blockShapes(head *model.Node, t model.Tiling) (blocks []blockShape) {
	columns, rows := head.Extent(t.X)/t.UnrollX, head.Extent(t.Y)/t.UnrollY
	if rows < 1 {
		return nil
	}
	for _, threads := range rectangles {
		if threads.x <= columns && threads.y <= rows {
			blocks = append(blocks, blockShape{threads.x, threads.y, threads.x})
		}
	}
	if len(blocks) == 0 {
		blocks = append(blocks, blockShape{1, 1, 1}) // linear
	}
	if suitsWholeRows(head, t) {
		blocks = append(blocks, wholeRowsBlock(columns, rows, t.UnrollX))
	}
	return blocks
}

// Trimmed leaves some threads idle in the head, so that a member's halo takes no iteration of its own.
//
// With 128 threads and a halo of 2, a tile of 128 points needs 130 of the member, and so two iterations of
// the block. A tile of 120 points needs one.
func (g *target) Trimmed(main *model.Stage, o *model.Option) (options []*model.Option) {
	const leastSteps = 16
	isWideAndShared := func(p *model.Placement) bool { return p.HasLoops() && !isNarrow(p) }
	if o.Untiled || o.StepsX < leastSteps || !slices.ContainsFunc(o.Members(), isWideAndShared) {
		return nil
	}
	for _, share := range []float64{31. / 32, 15. / 16, 7. / 8} {
		t := o.Tiling
		// Rows still start on the sectors of main memory.
		if t.StepsX *= share; divides(1, t.StepsX) && divides(sectorBytes, t.StepsX*t.UnrollX*narrowest(main.Owner)) {
			if smaller := newOption(main, t, o.StepsX); smaller != nil {
				options = append(options, smaller)
			}
		}
	}
	return options
}

// newOption counts the work of a group with no members, or gives nil if its step is too large.
func newOption(main *model.Stage, t model.Tiling, rowThreads float64) *model.Option {
	const mostHeadBytes = mostRegisterBytes / 3 // which leaves registers for members
	o := model.NewOption(main.Owner, t)
	p := o.Head
	o.Threads, o.ShortestRun = rowThreads*t.StepsY, shortestRun(main, o)
	p.RegisterBytes = model.Volume(p.Step) * main.Owner.Bytes
	countStep(p, main)
	if model.Volume(p.Step) > 1 && (p.CodeSize > mostCode || p.RegisterBytes > mostHeadBytes) {
		return nil
	}
	p.Steps = max(p.Steps, o.Threads)
	charge(o, p.Steps, stepCounts(main, p), storeCounts(p, isAligned(main.Owner), !isLinear(t)))
	if o.IndexSetups = o.Threads; isLinear(t) {
		o.IndexSetups += float64(len(p.Tile) - 1) // a division for each further dimension
	}
	return o
}

// shortestRun is the least contiguous bytes that a block touches of the head or of a transposed producer.
func shortestRun(main *model.Stage, o *model.Option) float64 {
	run := o.Head.Tile[o.X].Extent() * main.Owner.Widest
	if isLinear(o.Tiling) {
		run *= smallBlock
	}
	for _, u := range main.Uses {
		// The cache serves a small producer, unless the tiles run across it.
		isLarge, longest := u.Touched()*u.To.Bytes > l2Bytes/4, 0.0
		for d, tile := range o.Head.Tile {
			if stride := u.Stride(d); stride > 0 && stride <= model.DenseStride && (isLarge || d == o.Y) {
				longest = max(longest, tile.Extent()*stride)
			}
		}
		if longest > 0 && u.Stride(o.X) > model.SparseStride {
			run = min(run, longest)
		}
	}
	return run
}
