package gpu

import (
	"cmp"
	"math"
	"slices"
)

// Estimates the time of a kernel of sweeps.

// Times, in cycles.
const (
	memoryCycles  = 650 // for main memory to answer
	l2Cycles      = 280
	phaseCycles   = 120 // to start a stage, and pass its barrier
	shuffleCycles = 30
)

// Instructions of a warp.
const (
	setupInstructions = 25  // for each stage
	loadInstructions  = 2.5 // with its address and guard
	mergeInstructions = 3   // for each element of a tuple, in each round of a team
	opInstructions    = 0.8
)

// What one multiprocessor does in a cycle.
const (
	lanes              = 128 // the unit of all costs is a cycle of one lane
	issueRate          = 3   // instructions
	multiprocessorRate = 48  // bytes from L2
)

const (
	// sweepThreads is the threads that a multiprocessor holds of such a kernel, given their registers.
	sweepThreads = 1536
	// stallingBlock is the size of block that would double a kernel's time, since its threads wait at barriers together.
	stallingBlock = 4096
	// mostAdditions bounds the floats that one thread adds in a row, which keeps a sum as accurate as a pairwise one.
	mostAdditions = 512
)

// fromCycles gives a cost for a time in which the whole device waits.
func (g *target) fromCycles(cycles float64) float64 { return cycles * lanes * g.multiprocessors }

// blockLoad is what one block asks of its multiprocessor.
type blockLoad struct {
	threads      float64
	instructions float64 // of its warps
	wavefronts   float64
	cycles       float64 // of its longest serial chain
	edgeCycles   float64 // more, in a block at the end of the rows
	bytes        float64 // that its largest sweep reads
	allBytes     float64
	run          float64 // the contiguous bytes of that
	additions    float64 // in a row, by one thread
}

func (b *blockLoad) add(w *sweep, shares []share) {
	threads, team, width, steps, unroll, points := 1.0, 1.0, 1.0, 1.0, 1.0, 1.0
	for i, s := range shares {
		threads, width, unroll = threads*s.threads, width*s.width, unroll*s.unroll
		if w.axes[i].dim != swept {
			points *= min(s.threads*s.width, w.axes[i].extent)
			continue
		}
		team, steps, points = team*s.threads, steps*s.steps, points*w.axes[i].extent
	}
	warps, rounds := math.Ceil(threads/warpThreads), 0.0
	if w.reduces {
		rounds = math.Log2(team)
	}
	step := width*w.ops*opInstructions + w.loads*loadInstructions
	if w.isRagged && width > 1 { // a warp that has the end of a row runs both versions
		step += min(warpThreads*width/w.axes[0].extent, 1) * width * (w.ops*opInstructions + w.loads*loadInstructions)
	}
	b.instructions += warps * (setupInstructions + steps*step + rounds*w.results*mergeInstructions)
	b.wavefronts += warps * steps * w.loads * linesOfWarp(w, shares)
	latency, bytes := float64(l2Cycles), min(points*w.bytes*w.loads, w.touchedBytes*w.loads)
	if bytes > b.bytes {
		latency, b.bytes, b.run = memoryCycles, bytes, runOfBlock(w, shares)
	}
	if b.cycles += phaseCycles + rounds*shuffleCycles; w.touchedBytes > 0 {
		if b.cycles += max(steps/unroll, 1) * latency; w.isRagged && width > 1 && w.axes[0].dim != swept {
			b.edgeCycles += steps * latency * 2
		}
	}
	if w.addsFloats {
		b.additions = max(b.additions, points/max(threads, 1))
	}
	b.threads, b.allBytes = max(b.threads, threads), b.allBytes+bytes
}

// linesOfWarp is how many lines of L1 one load of a warp touches.
func linesOfWarp(w *sweep, shares []share) float64 {
	count, run, left := 1.0, w.bytes, float64(warpThreads)
	for i, s := range shares {
		threads, stride := min(s.threads, left), w.axes[i].stride
		if left /= threads; math.IsInf(stride, 1) {
			continue
		}
		if covered := min(threads*s.width, w.axes[i].extent); stride*s.width < max(lineBytes, 2*run) {
			run += stride * (covered - 1)
		} else {
			count *= covered
		}
	}
	return min(count*math.Ceil(run/lineBytes), max(warpThreads, run/lineBytes))
}

// runOfBlock is the contiguous bytes that a block reads.
func runOfBlock(w *sweep, shares []share) float64 {
	run := w.bytes
	for i, a := range w.axes {
		if a.stride > 2*run {
			break
		}
		if tile := shares[i].threads * shares[i].width; a.dim != swept && tile < a.extent {
			return a.stride * tile
		}
		run = a.stride * a.extent
	}
	return run
}

// sweepsCost prices a kernel whose stages, producers first, share a geometry. kept has the axes that blocks divide.
func (g *target) sweepsCost(sweeps []sweep, kept []axis, shape geometry, traffic float64) float64 {
	blocks, load := 1.0, blockLoad{run: lineBytes}
	for _, a := range kept {
		tile := shape.threads[a.dim]
		if a.dim == shape.wideDim {
			tile *= shape.width
		}
		blocks *= typicalSteps(a, tile)
	}
	for i := range sweeps {
		load.add(&sweeps[i], shape.shares(&sweeps[i], inGrid))
	}
	const mostResidentBlocks = 32
	resident := clamp(math.Floor(sweepThreads/load.threads), 1, mostResidentBlocks) * g.multiprocessors
	if min(blocks, resident)*load.bytes > estimatedL2Bytes { // later sweeps find nothing left in the cache
		traffic *= load.allBytes / load.bytes
	}
	memory := peakMemoryTime(traffic) * (1 + halfRateRun/load.run)
	each := math.Ceil(blocks / g.multiprocessors) // blocks, on the busiest multiprocessor
	chain := g.fromCycles(max(blocks/resident, 1)*load.cycles + load.edgeCycles)
	cache := g.fromCycles(each * max(load.wavefronts, load.allBytes/multiprocessorRate))
	time := overlapped(g.fromCycles(each*load.instructions/issueRate), max(cache, chain), memory)
	time *= 1 + load.threads/stallingBlock
	return g.launchTime() + time*max(math.Sqrt(load.additions/mostAdditions), 1)
}

// bestGeometry tries each size of block, of team and of access, as the largest sweep would lay them out.
func (g *target) bestGeometry(sweeps []sweep, kept []axis, rank int, traffic float64) (best geometry, least float64) {
	largest := slices.MaxFunc(sweeps, func(a, b sweep) int { return cmp.Compare(a.points(), b.points()) })
	least = math.Inf(1)
	storeWidth := cmp.Or(sweeps[len(sweeps)-1].storeWidth, least)
	for _, block := range []float64{largeBlock, smallBlock, 2 * largeBlock, 4 * largeBlock} {
		for team := 1.0; team <= block; team *= 2 {
			for _, width := range slices.Compact([]float64{largest.widest(), min(largest.widest(), storeWidth), 1}) {
				shape := geometryFor(&largest, rank, block, team, width)
				if shape.wideDim != swept && width > storeWidth {
					continue
				}
				if cost := g.sweepsCost(sweeps, kept, shape, traffic); cost < least && fitsShared(sweeps, shape) {
					best, least = shape, cost
				}
			}
		}
	}
	return best, least
}

// fitsShared reports whether a block has room for the results of each thread.
func fitsShared(sweeps []sweep, shape geometry) bool {
	points, bytes := 1.0, 0.0
	for _, threads := range shape.threads {
		points *= threads
	}
	if shape.wideDim != swept {
		points *= shape.width
	}
	for _, w := range sweeps {
		if bytes += points * w.resultBytes; w.reduces && shape.team > 1 {
			bytes += points * shape.team * w.resultBytes
		}
	}
	return bytes <= mostShared
}
