package model

import "slices"

// Tiling divides the main stage of a group into tiles, and those into steps. A step is the points that are
// unrolled together: a GPU thread's, or a few vectors. A tile is a GPU block, or part of a CPU task.
//
// With an Unroll of 4 by 2 and Steps of 32 by 8, a tile has 256 steps, and 128 by 16 points.
type Tiling struct {
	X, Y             int     // the head's dimensions along and across its rows, or -1
	Whole            []int   // short dimensions that every step takes whole
	UnrollX, UnrollY float64 // points in a step
	StepsX, StepsY   float64 // steps in a tile; StepsX is 0 for whole rows
}

// TakesWholeRows reports whether a tile is as wide as the head.
func (t Tiling) TakesWholeRows() bool { return t.StepsX == 0 }

func (t Tiling) equal(other Tiling) bool {
	return t.X == other.X && t.Y == other.Y && t.UnrollX == other.UnrollX && t.UnrollY == other.UnrollY &&
		t.StepsX == other.StepsX && t.StepsY == other.StepsY && slices.Equal(t.Whole, other.Whole)
}

// ShortDims lists a node's dimensions, other than two, whose extents are constants up to a limit.
func (n *Node) ShortDims(limit float64, x, y int) []int {
	var dims []int
	for d := range n.Region {
		if d != x && d != y && n.Fixed[d] && n.Extent(d) <= limit && n.Extent(d) > 1 {
			dims = append(dims, d)
		}
	}
	return dims
}

// RowChoices lists the dimensions that could be a tiling's Y: the next in memory, and any along which
// the node's producers are contiguous or its reductions reuse what they read.
func (n *Node) RowChoices(main *Stage) []int {
	const (
		mostRowChoices = 3
		shortRowBytes  = 256
		fewRows        = 2 * ChannelCount
	)
	var long []int
	for d := range n.Region {
		if d != n.Along && n.Extent(d) > ChannelCount {
			long = append(long, d)
		}
	}
	if len(long) == 0 {
		return []int{-1}
	}
	n.sortByPitch(long)
	choices, rows := long[:1:1], n.Extent(long[0])
	isTransposed := func(u *Use) bool {
		return u.Stride(n.Along) > SparseStride && !u.Gathers() && 2*u.Touched() >= n.Size() && len(main.Domain) == 0
	}
	if n.Extent(n.Along)*n.Widest < shortRowBytes && rows > fewRows && !slices.ContainsFunc(main.Uses, isTransposed) {
		return choices // short rows are worth visiting only in order
	}
	for _, d := range long[1:] {
		helps := func(u *Use) bool { return !u.IsRecursive() && (u.Stride(d) <= DenseStride || u.To.HasUpdates()) }
		if len(choices) < mostRowChoices && (slices.ContainsFunc(main.Uses, helps) || rows <= ShortExtent) {
			choices = append(choices, d)
		}
	}
	return choices
}

// WholeChoices lists the sets of short dimensions that could be a tiling's Whole.
func (n *Node) WholeChoices(y int) [][]int {
	const mostPoints = 2 * ShortExtent
	channels, short := n.ShortDims(ChannelCount, n.Along, y), n.ShortDims(ShortExtent, n.Along, y)
	choices := [][]int{nil}
	if slices.Contains(channels, n.Contiguous) {
		choices = [][]int{{n.Contiguous}} // interleaved
	}
	for _, dims := range [][]int{channels, short} {
		points := 1.0
		for _, d := range dims {
			points *= n.Extent(d)
		}
		if len(dims) > len(choices[len(choices)-1]) && points <= mostPoints {
			choices = append(choices, dims)
		}
	}
	return choices
}
