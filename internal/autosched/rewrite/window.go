package rewrite

import (
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/idiom"
	"halgo/internal/ir"
)

// foldWork is the work of loading one stored term and folding it in.
const foldWork = 2

// Windows is what a target has to say about window sums, minima and their kin.
type Windows struct {
	// Blocks chooses the levels for a window of some length, which may run along the rows. A short one gets none.
	Blocks func(length float64, isAlongRows bool) def.WindowBlocks
	// PassWork is what one more pass adds to each point of a box that is only separated.
	PassWork float64
	// StoresBlocks keeps the totals of blocks from being inlined into the next level.
	StoresBlocks bool
}

// Slide is a model.Rewrite. It slides one axis of each update, the rows' if that pays, so that those come last in
// the pipeline. The other axes are left to the Func of the terms, and so to the next round.
func (t Windows) Slide(r *model.Rewriting, n *model.Node) (changed bool) {
	for index, s := range n.Func.Stages {
		var along def.Var
		var chosen *def.WindowBlocks
		for i, dim := range s.Domain {
			if window := s.Window(dim.Var); window != nil && (chosen == nil || window.Dim == n.Along) {
				if blocks, pays := t.consider(r, n, n.Bodies[index], i, window); pays {
					along, chosen = dim.Var, &blocks
				}
			}
		}
		if chosen != nil {
			shared := ir.Map(r.Writer.At(n.Index, index).SlideWindow(along, *chosen)[1:], directive.Cursor.Func)
			if r.Settled, changed = append(r.Settled, shared...), true; t.StoresBlocks {
				r.Stored = append(r.Stored, shared[:len(chosen.Sizes)]...)
			}
		}
	}
	return changed
}

// consider compares the work on one line of points with and without sliding one variable of a domain.
func (t Windows) consider(
	r *model.Rewriting, n *model.Node, b model.Body, variable int, window *idiom.Window,
) (def.WindowBlocks, bool) {
	length, points := b.Domain[variable].Extent(), n.Extent(window.Dim)
	others, blocks := model.Volume(b.Domain)/length, t.Blocks(length, window.Dim == n.Along)
	span, termWork := math.Abs(float64(window.Stride))*(points-1)+length, others*b.Work()
	slid := span*termWork + foldingWork(blocks, length, span, points)
	if len(blocks.Sizes) == 0 {
		slid += points * t.PassWork
	}
	return blocks, (others > 1 || len(blocks.Sizes) > 0) && r.Pays(slid < n.ComputedShare()*points*length*termWork)
}

// foldingWork is that of the blocks over a span of terms, and of some windows over those.
func foldingWork(blocks def.WindowBlocks, length, span, points float64) (work float64) {
	for _, whole := range blocks.Sizes {
		size := float64(whole)
		count := math.Floor(length / size)
		if !blocks.Overlap {
			count = math.Floor((length - size + 1) / size)
		}
		work += points * (length - size*count + 1)
		if length = count; !blocks.Overlap {
			span /= size
			points = min(points, span)
		}
		work += span * size
	}
	return foldWork * (work + points*length)
}

// Levels adds levels of one size to some others, until a window of some length has at most so many blocks.
func Levels(sizes []int, size int, length, mostBlocks float64) []int {
	sizes, covered := slices.Clone(sizes), 1
	for _, earlier := range sizes {
		covered *= earlier
	}
	for ; length > mostBlocks*float64(covered) && covered*size <= def.MaxBlockLength; covered *= size {
		sizes = append(sizes, size)
	}
	return sizes
}
