package cpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

func (c *target) Join(o *model.Option, n *model.Node) []*model.Option {
	p := o.Place(n)
	switch {
	case p == nil:
		return nil
	case p.Nest != nil && isAccumulator(p):
		return []*model.Option{c.joinRegisters(o, p)}
	}
	return []*model.Option{c.joinTile(o, p)}
}

// isAccumulator reports whether a member is a reduction of which a step of its nest needs just its own points.
func isAccumulator(p *model.Placement) bool {
	n := p.Node
	if len(n.Stages) == 1 || !n.IsPointwise() || p.Along < 0 {
		return false
	}
	isIrregular := func(u *model.Use) bool { return u.Motion() > model.Affine || len(u.From.Domain) > 0 }
	hasNoHalo := math.Abs(p.StepStride[p.Along]) == p.Nest.Width && model.Volume(p.Step) <= model.Volume(p.Nest.Step)
	return hasNoHalo && !slices.ContainsFunc(n.Uses, isIrregular) &&
		!slices.ContainsFunc(n.Stages, func(s *model.Stage) bool { return suitsLanes(s, p.Along) || needsSweep(s) })
}

// joinRegisters computes a member within each step of its nest.
func (c *target) joinRegisters(o *model.Option, p *model.Placement) *model.Option {
	larger := o.With(p)
	for _, s := range p.Node.Stages {
		larger.Work += p.Nest.Steps * c.stepCost(s, p.Step, p.Along)
	}
	return larger
}

// joinTile gives a member loops of its own over a tile, or gives nil if it does not fit in the cache.
func (c *target) joinTile(o *model.Option, p *model.Placement) *model.Option {
	const leastVectorExtent = 8
	n, larger := p.Node, o.With(p)
	p.Nest, p.Width = p, 1
	if p.Along < 0 && n.Along >= 0 && p.Tile[n.Along].Extent() >= leastVectorExtent {
		p.Along = n.Along
	}
	p.Slides = p.Slides && o.Y >= 0 && p.Across != p.Along
	p.Step, p.StepStride = make([]model.Span, len(p.Tile)), make([]float64, len(p.Tile))
	points := model.Volume(p.Tile)
	rows, width, live := points, 1.0, points
	if p.Along >= 0 {
		extent := p.Tile[p.Along].Extent()
		p.Width = c.lanes(n.Stages[0], extent)
		p.Step[p.Along], p.StepStride[p.Along] = model.SpanOfCount(p.Width), p.Width
		rows, width = points/extent, math.Ceil(extent/p.Width)*p.Width
	}
	if p.Steps = rows * width / p.Width; sharesRows(o, p) {
		p.Step[p.Across], p.Steps = model.SpanOfCount(o.UnrollY), p.Steps/o.UnrollY
	}
	if isSlidingWindow(p) { // only the rows that one step needs are live
		passed := max(o.StepsY-1, 0) * o.UnrollY * math.Abs(float64(p.Slopes[p.Across][o.Y]))
		live *= 1 - passed/p.Tile[p.Across].Extent()
	}
	for _, s := range n.Stages {
		if needsSweep(s) && !suitsLanes(s, p.Along) {
			larger.Work += c.workIn(c.nestOver(s, p.Along, p.Tile))
			continue
		}
		larger.Work += rows*rowCost + p.Steps*c.rowStepCost(s, p)
	}
	if larger.ScratchBytes += live * n.Bytes; larger.ScratchBytes > l3Bytes {
		return nil
	}
	larger.ScratchWrites += points * n.Bytes
	return larger
}

// isSlidingWindow reports whether a member is computed a row at a time. One that stays put from row to row
// would be computed again for each.
func isSlidingWindow(p *model.Placement) bool { return p.Slides && p.Across >= 0 }

// sharesRows reports whether a member computes the rows of a step together, from loads that they have in common. It
// can if no row is needed by two steps, since it then has no window to slide.
func sharesRows(o *model.Option, p *model.Placement) bool {
	const leastRows = 3
	if o.UnrollY == 1 || !isSlidingWindow(p) || p.Along < 0 || len(p.Node.Stages) > 1 || p.Node.IsExact ||
		p.Slopes[p.Across][o.Y] != 1 || p.Tile[p.Across].Extent() != o.UnrollY*o.StepsY {
		return false
	}
	s := p.Node.Stages[0]
	return fitsStep(s, o.UnrollY, nil) && slices.ContainsFunc(s.Uses, func(u *model.Use) bool {
		return u.Motion() <= model.Monotone && u.Rows(p.Along) >= leastRows
	})
}

// boxAtOnce is what one run of a member's loops covers, as far as a reduction's vectors need to know.
func boxAtOnce(o *model.Option, p *model.Placement) []model.Span {
	box := slices.Clone(p.Tile)
	if isSlidingWindow(p) && !p.Node.Fixed[p.Across] {
		box[p.Across] = model.SpanOfCount(o.UnrollY)
	}
	return box
}

func (c *target) writeMembers(w *directive.Writer, o *model.Option, head tileLevels) {
	steps := map[*model.Placement]directive.Level{o.Head: head.step}
	for _, p := range o.Members() {
		at := p.Node.Stages[0].Cursor(w)
		switch {
		case !p.HasLoops():
			at.ComputeAt(steps[p.Nest])
		case sharesRows(o, p):
			at.ComputeAt(head.row)
		case isSlidingWindow(p):
			at.StoreAt(head.tile)
			at.ComputeAt(head.row)
		default:
			at.ComputeAt(head.tile)
		}
		if p.Along >= 0 {
			at.StoreInnermost(p.Node.Func.Args[p.Along])
		}
		for _, s := range p.Node.Stages {
			if p.HasLoops() && sharesRows(o, p) {
				steps[p] = c.writeSharedRows(s.Cursor(w), s, p, o.UnrollY)
			} else if p.HasLoops() {
				steps[p] = c.writeRows(s.Cursor(w), s, p.Along, boxAtOnce(o, p))
			} else {
				c.writeAccumulation(s.Cursor(w), s, p.Along, p.Step)
			}
		}
	}
}

func (c *target) writeSharedRows(
	at directive.Cursor, s *model.Stage, p *model.Placement, rows float64,
) directive.Level {
	x := s.LoopVar(p.Along)
	vectors := c.vectors(at, s, x, p.Width)
	at.Reorder(vectors, []def.Var{at.Unrolled(s.LoopVar(p.Across), rows), x}, s.PureVars(p.Along))
	return at.Level(x)
}

// writeAccumulation unrolls a stage over one step of its nest, inside its reduction.
func (c *target) writeAccumulation(at directive.Cursor, s *model.Stage, along int, step []model.Span) {
	lanes := c.lanes(s, step[along].Extent())
	unrolled := []def.Var{at.Split(s.LoopVar(along), "v", lanes, def.GuardWithIf)}
	at.Mark(ir.Vectorized, unrolled...)
	for d, over := range step {
		count := over.Extent()
		if d == along {
			count = math.Ceil(count / lanes)
		}
		if count > 1 {
			unrolled = append(unrolled, at.Unrolled(s.LoopVar(d), count))
		}
	}
	at.Reorder(unrolled, reductionLoops(at, s, c.vectorsIn(s, step, along)), s.PureVars())
}
