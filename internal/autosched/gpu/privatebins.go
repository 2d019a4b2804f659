package gpu

import (
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/autosched/rewrite"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// Many small histograms: each thread has bins of its own, in shared memory.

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
