package cpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
)

// Bounds the unrolling of reductions, since a C compiler's time grows faster than a loop's body.

const (
	mostUnrolledVectors = 150 // statements that a step and its reduction may make together
	mostAccumulators    = 16  // vectors in a step: the registers that there are
	mostStepOps         = 300 // in a step of several vectors; a long statement hides its own latency
)

// mostSerialTaps is the most taps along one dimension that run well for one vector at a time. More wait for each
// other, and down a column they keep more rows open than L1 has ways.
const mostSerialTaps = 16

func (*target) LongestFoldedLoop() float64 { return mostSerialTaps }

// fitsStep reports whether a stage might gain by a step of several vectors, in each of some channels.
func fitsStep(s *model.Stage, vectors float64, whole []int) bool {
	channels := 1.0
	for _, d := range whole {
		channels *= s.Owner.Extent(d)
	}
	vectors *= min(channels, model.ChannelCount)
	return vectors <= mostAccumulators && vectors*s.Ops <= mostStepOps
}

// unrolledChannels lists those of some short dimensions that a step writes out.
func unrolledChannels(s *model.Stage, whole []int) (channels []int) {
	const mostChannelCode = 400 // operations in the copies
	copies := 1.0
	for _, d := range whole {
		if extent := s.Owner.Extent(d); copies*extent <= model.ChannelCount && s.OpsWith(d)*extent < mostChannelCode {
			copies, channels = copies*extent, append(channels, d)
		}
	}
	return channels
}

// opensManyRows reports whether unrolling some planes would read more rows at once than a set of L1 holds.
func opensManyRows(s *model.Stage, d, along int) bool {
	const mostRows = 12
	rows := 0.0
	for _, u := range s.Uses {
		if u.Stride(d) > lineBytes && !u.Gathers() {
			rows += u.Rows(along) * s.Owner.Extent(d)
		}
	}
	return rows > mostRows
}

// sharedWork is what a step saves by doing once, for all its channels, what does not depend on them.
func sharedWork(o *model.Option, s *model.Stage) (work float64) {
	for _, d := range o.Channels {
		work = max(work, s.Points(o.Head.Step)*(s.Ops-s.OpsWith(d))*(1-1/s.Owner.Extent(d)))
	}
	return work
}

// vectorsIn is how many copies of a stage's statement one unrolled step takes.
func (c *target) vectorsIn(s *model.Stage, step []model.Span, along int) float64 {
	if along < 0 {
		return model.Volume(step)
	}
	width := step[along].Extent()
	return model.Volume(step) / width * math.Ceil(width/c.lanes(s, width))
}

// unrollsReduction reports whether a stage's whole domain is written out for each of some copies of its statement.
func unrollsReduction(s *model.Stage, copies float64) bool {
	return s.HasShortReduction() && s.DomainSize()*copies <= max(mostUnrolledVectors, copies)
}

// reductionLoops lists a stage's reduction loops. Of a short domain that does not fit whole, it unrolls the
// innermost dimensions that do.
func reductionLoops(at directive.Cursor, s *model.Stage, copies float64) (loops []def.Var) {
	if r := s.Rank(); !unrollsReduction(s, copies) && slices.ContainsFunc(s.Uses, gathersRuns) {
		return []def.Var{at.Unrolled(s.LoopVar(r), tapsAtOnce), s.LoopVar(r)}
	}
	if !s.HasShortReduction() || unrollsReduction(s, copies) {
		return s.ReductionLoops(at, 1)
	}
	for r := s.Rank(); r < len(s.Vars); r++ {
		count := s.Vars[r].Extent()
		if copies *= count; count > 1 && copies <= mostUnrolledVectors {
			loops = append(loops, at.Unrolled(s.LoopVar(r), count))
		}
		loops = append(loops, s.LoopVar(r))
	}
	return loops
}

// gathersRuns reports whether a reduction reads along a row from a start that each lane has for itself, as in resizing.
// Several taps can then share each lane's load.
func gathersRuns(u *model.Use) bool {
	s := u.From
	return s.IsPointwise() && len(s.Domain) == 1 && s.Open == 0 && u.Motion() >= model.Sized &&
		u.Stride(s.Owner.Along) > 0 && u.Stride(s.Rank()) > 0 && u.Stride(s.Rank()) <= model.DenseStride
}

// tapsAtOnce is how many iterations of a long filter are added to a row in each sweep.
const tapsAtOnce = 4

// isLongFilter reports whether a stage reduces along one dimension that is too long to unroll for each vector.
func isLongFilter(s *model.Stage) bool {
	const longest = 128
	size := s.DomainSize()
	return len(s.Domain) == 1 && s.IsPointwise() && size >= mostSerialTaps && size <= longest &&
		(size > mostSerialTaps || !s.HasShortReduction())
}

// rowStepCost is stepCost for a stage that writeRows runs, whose strips hide the latency of a long filter.
func (c *target) rowStepCost(s *model.Stage, p *model.Placement) float64 {
	if p.Along < 0 || !isLongFilter(s) || suitsLanes(s, p.Along) {
		return c.stepCost(s, p.Step, p.Along) * c.laneCorrection(s, p)
	}
	work := s.Points(p.Step) * (s.Ops + (1+storeCost)/float64(tapsAtOnce))
	for _, u := range s.Uses {
		if !u.IsRecursive() && (u.Gathers() || u.Stride(p.Along) > 0) { // a weight is loaded once for a strip
			work += c.loadCost(u, p.Step, p.Along, false)
		}
	}
	return work
}
