package gpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/model"
	"halgo/internal/ir"
)

// Estimates the time of a contraction's kernel.

// What a multiprocessor does in a cycle.
const (
	schedulers     = 4    // instructions
	tensorCoreRate = 4800 // products, times the bytes of a factor
	fetchRate      = 22   // bytes from L2, while all the others fetch too
)

// blockingCost is the time of the busiest multiprocessor, whose blocks take turns at its units.
func (g *target) blockingCost(b *blocking, traffic float64) float64 {
	const (
		otherRegisters = 64  // for operands and addresses
		halfRateWarps  = 1.2 // resident
		barrierCycles  = 70
		slotStall      = 0.02 // since each takes room from L1
		sumOps         = 4    // to start and store one
		// The estimates of tilings, which these compete with, are about this share of the real time on a contraction.
		tilingScale = 0.55
	)
	blocks, extents := b.parts, b.extents()
	for d := range b.Rank() {
		blocks *= b.tilesAlong(d, extents[d])
	}
	tiles := 1.0 // of a block
	if d := b.sides[rows][0]; b.isSearched {
		tiles = b.tilesAlong(d, extents[d])
	}
	each, warps := max(blocks/tiles/g.multiprocessors, 1), b.threads()/warpThreads
	registers := b.sums()*max(b.Owner.Bytes/wordBytes, 1) + otherRegisters
	resident := min(math.Floor(residentRegisters/registers/b.threads()), math.Floor(g.mostShared/b.sharedBytes()), each)
	resident = max(resident, 1)
	busy, waiting := b.turnCycles()
	turn := busy*(1+halfRateWarps/(resident*warps)) + barrierCycles/resident
	if b.ahead == 0 || slices.ContainsFunc(b.staged, func(s staging) bool { return !s.isCopied }) {
		turn += waiting / resident
	} else {
		turn = overlapped(turn, waiting/(b.ahead*b.ahead+1)/resident, 0)
	}
	turn *= 1 + slotStall*b.ahead
	block := b.turns()*turn + warps*b.sums()*(sumOps+b.consumerOps)/schedulers + memoryCycles/resident
	code := b.sums() * product(b.unrolledTerms())
	waves := (math.Ceil(each) + each) / 2 // since the sizes are estimates
	time := g.fromCycles(waves*tiles*block) * tilingScale
	return g.launchTime() + codeTime*code + overlapped(time, peakMemoryTime(traffic), 0)
}

// turnCycles is how long one chunk keeps a multiprocessor busy, and how long its operands take to arrive.
func (b *blocking) turnCycles() (busy, waiting float64) {
	const (
		copyOps, loadOps, coordinateOps = 3, 5, 5 // for a vector
		loadsInFlight, mostUnrolled     = 8, 20   // of a thread; an edge of more makes them one by one
		fetchStall                      = 0.1     // the share of the time to fetch that arithmetic does not hide
	)
	waiting = memoryCycles
	warps, terms := b.threads()/warpThreads, min(b.chunk, b.Vars[b.chunked].Extent())*b.volume(b.taps)
	var instructions, wavefronts, fetched, arithmetic float64
	for i, s := range b.staged {
		elements := product(s.box)
		steps := s.steps() * warps
		instructions += steps * coordinateOps * s.moving * s.moving
		switch {
		case s.isCopied:
			instructions += steps * copyOps
		case s.inner == s.dense && isAligned(b.operands[i].from):
			instructions += steps * (loadOps + s.vector*s.ops)
		default:
			instructions += steps * (loadOps + s.vector*(s.ops+2))
		}
		if !s.isCopied && s.steps() > mostUnrolled {
			waiting += s.steps() * l2Cycles
		} else if !s.isCopied {
			waiting += math.Ceil(s.steps()/loadsInFlight) * l2Cycles
		}
		wavefronts += max(elements*s.bytes/lineBytes, steps)
		fetched += elements * s.bytes * (1 + sectorBytes/2/(s.box[s.dense]*s.bytes))
		loads, passes := b.termLoads(i)
		instructions, wavefronts = instructions+warps*terms*loads, wavefronts+warps*terms*passes
	}
	if b.onTensorCores {
		depth := 2 * wideAccess / b.staged[0].bytes
		steps := math.Ceil(terms/b.volume(b.taps)/depth) * b.volume(b.taps)
		arithmetic = b.threads() * b.sums() * steps * depth * b.staged[0].bytes / tensorCoreRate
	} else {
		instructions += warps * terms * b.sums() * b.ops
	}
	arithmetic += instructions / schedulers
	if !b.onTensorCores && !b.isFilter && !b.isSearched {
		arithmetic += fetchStall * fetched / fetchRate
	}
	return max(overlapped(arithmetic, wavefronts, 0), fetched/fetchRate), waiting + fetched/fetchRate
}

// termLoads is the instructions, and the wavefronts, in which a warp reads one operand of one term.
func (b *blocking) termLoads(i int) (loads, wavefronts float64) {
	o, s, lanes := &b.operands[i], &b.staged[i], 1.0
	step, unrolled := slices.Repeat([]float64{1}, len(b.Vars)), b.unrolledTerms()
	copy(step[b.Rank():], unrolled)
	runs := 1.0 // of a thread, that share nothing
	for side, t := range b.tilings {
		if first := b.sides[side][0]; o.dimOf(first) >= 0 {
			step[first], runs, lanes = t.run, runs*t.points/t.run, lanes*t.lanes
		}
	}
	if b.onTensorCores {
		return 0, runs * product(step) * lanes * s.bytes / lineBytes
	}
	spans := ir.Map(step, model.SpanOfCount)
	reached := ir.Map(o.dims, func(f model.Form) float64 { return f.Reach(spans).Extent() })
	row := reached[s.inner] * s.bytes
	loads = runs * product(reached) / reached[s.inner] * math.Ceil(row/wideAccess) / product(unrolled)
	return loads, loads * max(min(row, wideAccess)*lanes/lineBytes, min(row, wideAccess)/(2*wordBytes), 1)
}
