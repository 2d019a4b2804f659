package gpu

import (
	"math"

	"halgo/internal/autosched/model"
)

// Counts the instructions, and the wavefronts of L1, that one step of a thread takes. It follows the rules by
// which codegen merges, shifts and joins accesses, but counts every shifted load as one of words.
//
// A wavefront is one pass through L1, which serves one line of a warp's access. A warp that loads 32 neighbouring
// floats takes one; 32 neighbouring float4s, four; and a column of 32 floats, 32.

// leastJoinedRun is the fewest neighbouring elements of an unaligned row that codegen accesses as whole words.
const leastJoinedRun = 4

// counts is what a thread asks of its multiprocessor, whose arithmetic and L1 work side by side.
type counts struct{ ops, accesses, wavefronts float64 }

func (c counts) plus(other counts) counts {
	return counts{c.ops + other.ops, c.accesses + other.accesses, c.wavefronts + other.wavefronts}
}

func (c counts) times(k float64) counts { return counts{k * c.ops, k * c.accesses, k * c.wavefronts} }

// charge adds some steps to a block's work. A negative number takes back what a member spares it.
func charge(o *model.Option, steps float64, parts ...counts) {
	for _, c := range parts {
		o.Work += steps * c.ops
		o.Accesses += steps * c.accesses
		o.Wavefronts += steps * c.wavefronts
	}
}

// countStep adds a stage to the code and the inputs of a placement's step.
func countStep(p *model.Placement, s *model.Stage) {
	p.CodeSize += unrolledCode(s, p.Step)
	p.InputBytes += inputBytes(s, p.Step)
}

// unrolledCode is the operations that the compiler sees in one step.
func unrolledCode(s *model.Stage, step []model.Span) float64 {
	const loadCode, storeCode = 0.5, 1
	points := s.Points(step)
	if !s.HasShortReduction() {
		points *= min(s.DomainSize(), reductionUnroll) / s.DomainSize()
	}
	return points * (s.Ops + float64(s.Loads)*loadCode + storeCode)
}

// inputBytes is what one step reads of the pipeline's inputs. The compiler issues such loads early, so
// they take registers.
func inputBytes(s *model.Stage, step []model.Span) (total float64) {
	const leastElementBytes = 2 // in a register
	for _, u := range s.Uses {
		if u.To.IsInput() {
			_, elements, _ := u.Distinct(step)
			total += elements * max(u.To.Bytes, leastElementBytes)
		}
	}
	return total
}

// stepCounts is one thread's work on its step, with every producer in main memory.
func stepCounts(s *model.Stage, p *model.Placement) counts {
	loadAndStore := counts{accesses: 2, wavefronts: 2}
	total := counts{ops: s.Points(p.Step) * s.Ops}
	for _, u := range s.Uses {
		if !u.IsRecursive() {
			total = total.plus(loadCounts(u, p))
		} else if !s.IsPointwise() {
			total = total.plus(loadAndStore.times(s.Points(p.Step)))
		}
	}
	return total
}

// threadPitch is how many bytes apart the reads of neighbouring threads are. Another row counts as the next line.
func threadPitch(u *model.Use, p *model.Placement) (pitch float64) {
	for v, stride := range p.StepStride {
		for d := range u.Dims {
			pitch += math.Abs(float64(u.Dims[d].Slope[v])*stride) * min(u.To.Pitch(d), lineBytes)
		}
	}
	return pitch
}

// wavefrontsAt is for one access by a warp whose threads are some bytes apart.
func wavefrontsAt(pitch float64) float64 { return clamp(pitch*warpThreads/lineBytes, 1, warpThreads) }

// loadCounts is for one use in one step.
func loadCounts(u *model.Use, p *model.Placement) counts {
	const shiftSetupOps = 3
	vars, elements, iterations := u.Distinct(p.Step)
	if u.Gathers() {
		return counts{ops: 1, accesses: 1, wavefronts: gatherWavefronts(u, p)}.times(iterations * elements)
	}
	pitch := threadPitch(u, p)
	if nest := p.Nest; nest.Iterations > 0 && nest.Along >= 0 && pitch > 0 {
		// A warp spans several rows of a narrow tile.
		stepsInRow := math.Ceil(nest.Tile[nest.Along].Extent() / nest.Width)
		pitch = max(pitch, ceilPowerOfTwo(lineBytes/stepsInRow))
	}
	run := contiguousRun(u, vars, elements)
	switch {
	case isAligned(u.To):
	case u.To.Widest < wordBytes && run >= leastJoinedRun: // whole words, shifted into place
		words := math.Ceil(run * u.To.Widest / wordBytes)
		shifting := counts{ops: words + shiftSetupOps + run}
		return accessCounts(words+1, 1, wordBytes, pitch).plus(shifting).times(iterations * elements / run)
	default:
		run = 1
	}
	return accessCounts(elements, run, u.To.Widest, pitch).times(iterations)
}

// contiguousRun is how many of the elements that a use reads in a step lie next to each other.
func contiguousRun(u *model.Use, vars []model.Span, elements float64) float64 {
	n, c := u.To, u.To.Contiguous
	if c < 0 || n.Pitch(c) != n.Widest || u.Dims[c].Regularity > model.Monotone {
		return 1
	}
	run := min(u.Dims[c].Reach(vars).Extent(), elements)
	if a := n.Along; a >= 0 && a != c && n.Pitch(a) == run*n.Widest { // all the channels of interleaved pixels
		run *= u.Dims[a].Reach(vars).Extent()
	}
	return run
}

// gatherWavefronts guesses at a load from main memory whose place depends on data.
func gatherWavefronts(u *model.Use, p *model.Placement) float64 {
	const (
		leastWavefronts = 2
		planeWavefronts = 3 // if data choose the row or the plane, each of which has lines of its own
	)
	pitch, rows, chosen := threadPitch(u, p), 0.5, false
	for d := range u.Dims {
		if u.Dims[d].Gathers && d != u.To.Contiguous {
			if chosen { // a warp's rows lie in several planes
				rows *= planeWavefronts
			}
			chosen = true
		}
	}
	if !chosen {
		return max(wavefrontsAt(pitch), leastWavefronts)
	}
	if c, along := u.To.Contiguous, p.Nest.Along; pitch == 0 && c >= 0 && along >= 0 && u.Dims[c].Gathers {
		pitch = p.Nest.StepStride[along] * u.To.Widest // a warp of an image, which mostly keeps neighbours together
	}
	return max(wavefrontsAt(pitch), planeWavefronts+wavefrontsAt(pitch)*rows)
}

// sharedGatherCounts is loadCounts for a gather from shared memory, which waits only for bank conflicts.
// The fewer cells a warp covers, the fewer those are.
func sharedGatherCounts(u *model.Use, p *model.Placement) counts {
	const (
		leastWavefronts, mostWavefronts = 1.2, 3
		cellsPerConflict                = 8
	)
	_, elements, iterations := u.Distinct(p.Step)
	cells := threadPitch(u, p) / u.To.Widest * warpThreads
	wavefronts := min(leastWavefronts+cells/cellsPerConflict, mostWavefronts)
	return counts{accesses: 1, wavefronts: wavefronts}.times(iterations * elements)
}

// storeCounts is for the stores of one step. Threads can join unaligned runs only if each has the next.
func storeCounts(p *model.Placement, aligned, mayJoin bool) counts {
	const (
		joinAccesses = 4 // shuffles, and the stores at a warp's ends
		partialWrite = 2 // wavefronts
	)
	n, run, pitch := p.Node, 1.0, 0.0
	if p.Along >= 0 {
		run, pitch = p.Step[p.Along].Extent(), p.StepStride[p.Along]*n.Widest
		if isInterleaved := n.IsArgument() && n.Contiguous != p.Along; isInterleaved {
			run, pitch = run*p.Step[n.Contiguous].Extent(), p.StepStride[p.Along]*n.Pitch(p.Along)
		}
	}
	elements, bytes, joining := model.Volume(p.Step), run*n.Widest, counts{}
	switch {
	case aligned:
	case mayJoin && run >= leastJoinedRun && bytes == pitch && divides(wordBytes, bytes):
		joining = counts{joinOps + bytes, joinAccesses, joinAccesses}.times(elements / run)
	default: // each element is a write of its own to L2, where a sector could have taken several
		run, joining = 1, counts{wavefronts: partialWrite * max(min(pitch, sectorBytes)/n.Widest-2, 0) * elements}
	}
	return accessCounts(elements, run, n.Widest, pitch).plus(joining).times(n.Bytes / n.Widest)
}

// accessCounts is for some elements that lie in runs, when the neighbouring thread's lie some bytes further on.
//
// A run of 6 floats at a pitch of 16 bytes takes one access of 16 bytes, and two for what is left over.
func accessCounts(elements, run, bytes, pitch float64) counts {
	const mostLeftOver = 2 // accesses
	width := bytes
	for width < wideAccess && 2*width <= run*bytes && divides(2*width, pitch) {
		width *= 2
	}
	accesses := math.Floor(run * bytes / width)
	if excess := run - accesses*width/bytes; excess > 0 {
		accesses += min(excess, mostLeftOver)
	}
	total := counts{accesses: 1, wavefronts: wavefrontsAt(pitch)}.times(elements / run * accesses)
	if bytes < wordBytes && width > bytes {
		total.ops = elements // to unpack them
	}
	return total
}
