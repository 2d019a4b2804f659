package gpu

import (
	"math"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// Tiles of whole rows, as for a softmax: a team of threads reduces a row, and then the same team writes it.

// suitsWholeRows reports whether a head has rows that are cheap to read, since threads reread their own parts.
func suitsWholeRows(head *model.Node, t model.Tiling) bool {
	hasRows := t.Y >= 0 || len(head.Region) == 1
	isCheapToRead := t.UnrollX == 1 || isAligned(head) || head.Widest < wordBytes
	return t.UnrollY == 1 && hasRows && isCheapToRead
}

// wholeRowsBlock is the block for a grid of steps that are each some points wide.
func wholeRowsBlock(columns, rows, stepWidth float64) blockShape {
	const (
		threadPoints          = 16   // of a row, for each thread
		leastSteps, mostSteps = 2, 8 // likewise
		mostRowThreads        = 512
	)
	steps := clamp(threadPoints/stepWidth, leastSteps, mostSteps)
	team := clamp(floorPowerOfTwo(columns/steps), warpThreads, mostRowThreads)
	return blockShape{stepsX: 0, stepsY: clamp(smallBlock/team, 1, floorPowerOfTwo(rows)), rowThreads: team}
}

// rowThreads is the size of the team for one row.
func rowThreads(o *model.Option) float64 { return o.Threads / o.StepsY }

// rowLoops lists the loops in which one thread goes along a row of the head, which it unrolls a little.
func rowLoops(at directive.Cursor, x def.Var, o *model.Option) []def.Var {
	const (
		unroll           = 4 // steps
		mostUnrolledCode = 600
	)
	iterations := math.Floor(o.Head.Tile[o.X].Extent() / (o.UnrollX * rowThreads(o)))
	if iterations >= unroll && unroll*o.Head.CodeSize <= mostUnrolledCode {
		return []def.Var{at.Unrolled(x, unroll), x}
	}
	return []def.Var{x}
}

// joinRow adds a member that has a few values for each whole row, such as the row's sum, or gives nil.
func joinRow(o *model.Option, p *model.Placement) *model.Option {
	n := p.Node
	if p.Along >= 0 || model.Volume(p.Tile) > o.StepsY*model.ChannelCount || !n.IsPointwise() {
		return nil
	}
	p.Nest, p.Step, p.Steps = p, make([]model.Span, len(p.Tile)), model.Volume(p.Tile)
	larger := o.With(p)
	for _, s := range n.Stages {
		points, loads := s.Points(p.Tile), float64(s.Loads)
		if len(s.Domain) > 0 && !isReducedByTeam(s) {
			points *= rowThreads(o) // one works, and the rest wait
		}
		charge(larger, points, counts{ops: s.Ops, accesses: loads / o.UnrollX, wavefronts: loads})
		larger.Work += o.Threads * teamReductionOps / float64(len(n.Stages))
	}
	return larger
}

func isReducedByTeam(s *model.Stage) bool { return s.Streams(-1) && mayCooperate(s) }

func writeRowMember(at directive.Cursor, s *model.Stage, p *model.Placement, o *model.Option) {
	var rows []def.Var
	if p.Across >= 0 {
		rows = []def.Var{at.Split(s.LoopVar(p.Across), "t", o.StepsY, def.GuardWithIf)}
	}
	if isReducedByTeam(s) {
		// In the head's steps, so that threads reread their own parts.
		team{variable: s.StreamedVar(-1), threads: rowThreads(o), width: o.UnrollX}.write(at, s, rows, s.PureVars())
	} else {
		at.Reorder(at.ReductionVars(), rows, s.PureVars())
	}
	at.Mark(ir.GPUThread, rows...)
}
