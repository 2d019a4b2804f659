package gpu

import (
	"cmp"
	"math"
	"slices"

	"halgo/internal/autosched/model"
	"halgo/internal/ir"
)

// Estimates the time of a kernel. It is a roofline with a soft corner: issuing instructions, the caches and main
// memory each take some time, and the longest dominates. Latency, the last wave of blocks and the launch add to that.
//
// Time is in lane cycles, summed over the device: one clock tick is as many as it has lanes. The figures are fitted
// together to timings of the benchmarks' pipelines on an H200, so a change to one shifts what the others mean.

// Times, in lane cycles.
const (
	opTime         = 0.48  // less than one, since the compiler shares much between the points of a step
	wavefrontTime  = 2.1   // for each thread in a wavefront of L1
	l2ByteTime     = 0.2   // for each byte from L2
	memoryByteTime = 7.5   // for each byte in main memory
	memoryLatency  = 7.6e4 // for which a block waits while main memory answers
	codeTime       = 1.3e4 // for each unrolled operation: it stands for compile time, where that buys little
)

// Work, in simple operations of one thread.
const (
	multiplyOps      = 0.3 // of floats: mostly fused with an addition
	integerDivideOps = 3   // or a conversion to or from a float
	floatDivideOps   = 9   // or a square root
	mathOps          = 12  // a function that is not exact
	doubleFactor     = 2   // on any of those, for 64 bits

	accessOps        = 1.7 // to issue a load or a store
	inlinedLoadOps   = 2.5
	untiledAccessOps = 5  // for an access whose pattern is not worked out
	indexSetupOps    = 42 // to work out a thread's indices
	barrierOps       = 55
	teamReductionOps = 80 // to combine the results of a row's threads
	joinOps          = 20 // to trade the ends of an unaligned run with the neighbouring threads
)

// Slowdowns, as shares of the time that they add to.
const (
	barrierIssueStall  = 0.33 // for each barrier after the first, if a multiprocessor holds one block
	barrierMemoryStall = 0.34 // for using shared memory at all, likewise
	misalignedStall    = 0.16 // when each warp's store spans one more line
	tailStall          = 0.31 // of one wave of blocks, since the last blocks run alone
	mostTailStall      = 0.4
	borderStall        = 0.16 // of a tile in shared memory that has clamps to test
	wholeRowsStall     = 0.1  // long blocks end unevenly, and reuse nothing between rows
)

// Sizes at which a rate is half its peak. A size of x adds half/x of the time at the peak.
const (
	halfRateThreads     = 370  // resident on a multiprocessor, for issuing instructions
	halfRateInFlight    = 2830 // bytes that a multiprocessor has asked of main memory
	halfRateRun         = 27   // contiguous bytes that a block touches
	halfRateAccessBytes = 0.35 // in one store
)

// blockStartCycles is the least time between the starts of two blocks on a multiprocessor.
const blockStartCycles = 165

// edgeFactor is how much longer than the interior a step at an edge takes, with its clamps and narrow loads.
const edgeFactor = 3

// overlapNorm is the p-norm in which the three times add: 1 if they did not overlap, infinite if they did wholly.
const overlapNorm = 1.73

func (*target) OpCost(e *ir.Expr) float64 {
	cost := 1.0
	switch {
	case e.Text == ir.RoughInverse && e.Type == ir.Float32:
		cost = integerDivideOps
	case e.Op == ir.OpMath && !ir.MathFunctions[e.Text].Exact:
		cost = mathOps
	case e.Op == ir.OpDiv && e.Type.IsFloat(), e.Text == "sqrt":
		cost = floatDivideOps
	case e.Op == ir.OpDiv, e.Op == ir.OpMod, e.Op == ir.OpCast && e.Type.IsFloat() != e.Args[0].Type.IsFloat():
		cost = integerDivideOps
	case e.Op == ir.OpMul && e.Type.IsFloat():
		cost = multiplyOps
	}
	if e.Type.Bits == 64 {
		cost *= doubleFactor
	}
	return cost
}

func (*target) InlineCost(ops, loads float64) float64 { return ops + inlinedLoadOps*loads }

// launchTime is what one more kernel costs, whatever the size of the device.
func (g *target) launchTime() float64 {
	const cycles = 3550
	return g.fromCycles(cycles)
}

// Total is in lane cycles. With no traffic it leaves out L2 as well as main memory.
func (g *target) Total(o *model.Option, traffic float64) float64 {
	code, barriers := 0.0, 0.0
	for p := o.Last; p != nil; p = p.Previous {
		if code += p.CodeSize; p.HasLoops() && p != o.Head {
			barriers++
		}
	}
	blocks := residentBlocks(o)
	edges := 1 + edgeFactor*edgeWarps(o)
	issuing := g.issueTime(o, blocks, barriers)
	time := overlapped(edges*issuing, edges*cacheTime(o, traffic), g.memoryTime(o, blocks, traffic))
	if !o.Untiled {
		time += memoryLatency * memoryWaits(o) * o.Tiles / blocks
		time *= 1 + min(tailStall*blocks*g.multiprocessors/o.Tiles, mostTailStall)
		if o.ScratchBytes > 0 {
			time *= 1 + borderStall*borderShare(o)
		}
		if o.TakesWholeRows() && o.Last == o.Head {
			time *= 1 + wholeRowsStall
		}
	}
	waves := max(gridThreads(o)/(blocks*blockThreads(o)*g.multiprocessors), 1)
	busy, idle := serialCycles(o)
	starting := blockStartCycles * gridThreads(o) / blockThreads(o) / g.multiprocessors
	time = max(time, g.fromCycles(max(busy*waves, starting))) + g.fromCycles(idle*waves)
	return codeTime*code + g.launchTime()*float64(len(o.Head.Node.Stages)) + time
}

// overlapped is the time of three units that work side by side. Times of 10, 10 and 0 give 15; of 10, 1 and 1, 10.2.
func overlapped(a, b, c float64) float64 {
	power := func(x, k float64) float64 { return math.Exp(k * math.Log(max(x, 1))) } // faster than math.Pow
	return power(power(a, overlapNorm)+power(b, overlapNorm)+power(c, overlapNorm), 1/overlapNorm)
}

// blockThreads is the threads of a real block, which holds many of the tiles of a linear or untiled option.
func blockThreads(o *model.Option) float64 { return max(o.Threads, smallBlock) }

// gridThreads is the threads of the whole kernel.
func gridThreads(o *model.Option) float64 { return o.Tiles * max(o.Threads, 1) }

// residentBlocks is a kernel's occupancy: how many of its blocks a multiprocessor holds, going by registers and
// shared memory.
func residentBlocks(o *model.Option) float64 {
	const (
		baseRegisters    = 25 // for a thread's indices and addresses
		bytesPerRegister = 7  // of register pressure, not all of which is live at once
	)
	threads := float64(residentThreads)
	for p := o.Last; p != nil; p = p.Previous {
		if p.HasLoops() {
			threads = min(threads, residentRegisters/(baseRegisters+registerPressure(o, p)/bytesPerRegister))
		}
	}
	return max(min(threads/blockThreads(o), residentShared/max(o.ScratchBytes, 1)), 1)
}

// issueTime is for a kernel's instructions. Latency is hidden by many threads, and the phases of a block
// overlap only with those of other blocks.
func (g *target) issueTime(o *model.Option, blocks, barriers float64) float64 {
	work := o.Work + accessOps*o.Accesses + indexSetupOps*o.IndexSetups + barrierOps*o.Threads*barriers
	underuse := max(g.threadsAt(halfOccupancy)/gridThreads(o), 1)
	latency := 1 + halfRateThreads/(blocks*blockThreads(o))
	stalls := 1 + barrierIssueStall*max(barriers-1, 0)/blocks
	return opTime * work * o.Tiles * underuse * latency * stalls
}

// cacheTime is for a kernel's accesses to L1 and L2.
func cacheTime(o *model.Option, traffic float64) float64 {
	time := wavefrontTime * o.Wavefronts * o.Tiles
	if !o.Untiled && traffic > 0 {
		time += l2ByteTime * l2Traffic(o) * o.Tiles
	}
	return time
}

// peakMemoryTime is for some bytes of traffic at the peak rate.
func peakMemoryTime(traffic float64) float64 {
	const l2Speedup = 2 // for traffic that all fits there
	if traffic < l2Bytes {
		return traffic * memoryByteTime / l2Speedup
	}
	return traffic * memoryByteTime
}

// memoryTime is for a kernel's traffic, which reaches the peak rate only with much in flight, in long and wide runs.
func (g *target) memoryTime(o *model.Option, blocks, traffic float64) float64 {
	const mostThreadInFlight = 256 // bytes
	time := peakMemoryTime(traffic)
	if o.Untiled || traffic == 0 {
		return time
	}
	if o.ScratchBytes > 0 {
		time *= 1 + barrierMemoryStall/blocks
	}
	threads, head := gridThreads(o), o.Head.Node
	inFlight := min(traffic/threads, mostThreadInFlight) * min(blocks*blockThreads(o), threads/g.multiprocessors)
	accessBytes := min(o.UnrollX*head.Widest, wideAccess)
	stalls := halfRateInFlight/inFlight + halfRateRun/o.ShortestRun + halfRateAccessBytes/accessBytes
	if o.UnrollX == 1 && !isAligned(head) {
		stalls += misalignedStall
	}
	return time * (1 + stalls)
}

// l2Traffic is the bytes that a block moves through L2, its halos included.
func l2Traffic(o *model.Option) float64 {
	bytes, boxes := model.Volume(o.Head.Tile)*o.Head.Node.Bytes, map[*model.Node]float64{}
	for p, u := range o.OutsideUses {
		s := u.From
		reached := u.Reach(s.Over(p.Tile))
		for d := range reached {
			if all := u.Dims[d].Within(s.Vars); reached[d].Extent() > all.Extent() {
				reached[d] = all
			}
		}
		box := min(model.Volume(reached), s.Points(p.Tile)*float64(len(u.Calls))) * u.To.Bytes
		if c := u.To.Contiguous; c >= 0 { // the ends of each row waste a sector between them
			box *= 1 + sectorBytes/(reached[c].Extent()*max(u.To.Pitch(c), 1))
		}
		bytes, boxes[u.To] = bytes+max(box-boxes[u.To], 0), max(box, boxes[u.To])
	}
	return bytes
}

// memoryWaits is how often a block's threads wait for main memory, one iteration after another.
func memoryWaits(o *model.Option) (count float64) {
	var nests []*model.Placement
	for p := range o.OutsideUses {
		if !slices.Contains(nests, p.Nest) {
			nests, count = append(nests, p.Nest), count+p.Nest.Iterations
		}
	}
	return count
}

// borderShare is the part of a group's tiles that touch the border, if clamps make those slower.
func borderShare(o *model.Option) (share float64) {
	if !hasClamps(o) {
		return 0
	}
	for _, d := range []int{o.X, o.Y} {
		if d >= 0 {
			share += 2 * o.Head.Tile[d].Extent() / o.Head.Node.Extent(d) // a tile at each end
		}
	}
	return min(share, 1)
}

// hasSmallPlanes reports whether a Func is a stack of many images, each so narrow that most warps touch an edge.
func hasSmallPlanes(n *model.Node) bool {
	const narrowRow, leastPlanes = 256, 16
	row := n.Extent(n.Along)
	return n.Along >= 0 && row < narrowRow && n.Size() >= leastPlanes*row*row
}

// edgeWarps is the share of warps that run an edge as well as the interior. In large images it counts as none.
func edgeWarps(o *model.Option) float64 {
	if o.Untiled || !hasSmallPlanes(o.Head.Node) || !hasClamps(o) {
		return 0
	}
	return min(2*warpThreads*o.UnrollX/o.Head.Node.Extent(o.X), 1)
}

func hasClamps(o *model.Option) bool {
	isClamped := func(u *model.Use) bool { return slices.ContainsFunc(u.Dims, model.Form.IsClamped) }
	for p := o.Last; p != nil; p = p.Previous {
		for _, s := range p.Node.Stages {
			if slices.ContainsFunc(s.Uses, isClamped) {
				return true
			}
		}
	}
	return false
}

func (g *target) Streaming(work, traffic float64) float64 {
	return opTime*work + memoryByteTime*traffic
}

// serialCycles is the longest chain of one thread: its loops, in which a few loads at a time wait for memory.
// During the idle part, most of its block waits for it.
func serialCycles(o *model.Option) (busy, idle float64) {
	const iterationCycles = l2Cycles / reductionUnroll
	for p := cmp.Or(o.Last, o.Head); p != nil; p = p.Previous {
		for _, s := range p.Node.Stages {
			iterations := s.DomainSize()
			switch {
			case s.HasShortReduction():
				continue
			case o.Untiled && isWorthSharing(s) && !s.IsPointwise():
				iterations = math.Log2(iterations)
			case !o.Untiled && o.TakesWholeRows() && p != o.Head && isReducedByTeam(s):
				iterations /= rowThreads(o) * o.UnrollX
			case p != o.Head && p.HasLoops() && 2*model.Volume(p.Tile) < o.Threads && len(s.Domain) > 0:
				idle += iterations * iterationCycles
				continue
			}
			busy += iterations * iterationCycles
		}
	}
	return busy, idle
}
