package autosched

import (
	"math"
	"slices"

	"halgo/internal/ir"
)

// Estimates the time of a kernel. The figures, here and in the formulas, are fitted together to
// timings of the benchmarks' pipelines on an H200.

// Costs, in cycles of one lane of a multiprocessor.
const (
	gpuOpCost     = 0.48  // less than one, since the compiler shares much between the points of a step
	gpuTurnCost   = 2.1   // for each turn of the first cache, which serves 128 bytes of a warp's access
	gpuFetchCost  = 0.2   // for each byte from the second cache
	gpuByteCost   = 7.5   // in main memory
	gpuWaitCost   = 7.6e4 // while main memory answers
	gpuCodeCost   = 1.3e4 // for each unrolled operation: compile time, where it buys little
	gpuLaunchCost = 6e7
)

// Work, in operations of one thread.
const (
	gpuAccessWork  = 1.7
	gpuCacheWork   = 4  // for a load whose pattern is not worked out
	gpuStartWork   = 42 // to work out indices
	gpuBarrierWork = 55
	gpuTeamwork    = 80
	gpuJoinWork    = 20 // to trade the ends of an unaligned run with the neighbouring threads
)

func (gpu) opCost(e *ir.Expr) float64 {
	cost := 1.0
	switch {
	case e.Op == ir.OpMath && !ir.MathFunctions[e.Text].Exact:
		cost = 12
	case e.Op == ir.OpDiv && e.Type.IsFloat(), e.Text == "sqrt":
		cost = 9
	case e.Op == ir.OpDiv, e.Op == ir.OpMod, e.Op == ir.OpCast && e.Type.IsFloat() != e.Args[0].Type.IsFloat():
		cost = 3
	case e.Op == ir.OpMul && e.Type.IsFloat():
		cost = 0.3 // mostly fused with an addition
	}
	if e.Type.Bits == 64 {
		cost *= 2
	}
	return cost
}

func (gpu) inlineCost(ops, loads float64) float64 { return ops + 2.5*loads }

// borderShare is the part of a group's tiles that touch the border, if clamps make those slower.
func (o *option) borderShare() (share float64) {
	clamps := func(u *use) bool {
		return slices.ContainsFunc(u.dims, func(f form) bool { return !f.isFlat() && f.limits != everything })
	}
	for p := o.placement; p != nil; p = p.previous {
		if slices.ContainsFunc(p.node.stages, func(s *stage) bool { return slices.ContainsFunc(s.uses, clamps) }) {
			for _, d := range []int{o.x, o.y} {
				if d >= 0 {
					share += 2 * o.head.tile[d].extent() / o.head.node.extent(d)
				}
			}
			return min(share, 1)
		}
	}
	return 0
}

// fetched is the bytes that a block moves through the second cache, its halos included.
func (o *option) fetched() float64 {
	const sector = 32
	bytes, boxes := volume(o.head.tile)*o.head.node.bytes, map[*node]float64{}
	for p, u := range o.outsideUses {
		s := u.from
		reached := u.reach(s.over(p.tile))
		for d := range reached {
			if all := u.dims[d].within(s.vars); reached[d].extent() > all.extent() {
				reached[d] = all
			}
		}
		box := min(volume(reached), s.points(p.tile)*float64(len(u.calls))) * u.to.bytes
		if c := u.to.contiguous; c >= 0 {
			box *= 1 + sector/(reached[c].extent()*max(u.to.pitch(c), 1))
		}
		bytes, boxes[u.to] = bytes+max(box-boxes[u.to], 0), max(box, boxes[u.to])
	}
	return bytes
}

// waits is how often a block's threads wait for main memory, one step after another.
func (o *option) waits() (count float64) {
	var hosts []*placement
	for p := range o.outsideUses {
		if !slices.Contains(hosts, p.host) {
			hosts, count = append(hosts, p.host), count+p.host.rounds
		}
	}
	return count
}

// residentBlocks is how many of a group's blocks a multiprocessor holds, going by registers and shared memory.
func (o *option) residentBlocks() float64 {
	threads := 2048.0
	for p := o.placement; p != nil; p = p.previous {
		if p.isHost() {
			bytes, _ := o.burden(p)
			threads = min(threads, 65536/(25+bytes/7))
		}
	}
	return max(min(threads/max(o.threads, 128), 220<<10/max(o.memory, 1)), 1)
}

// issueTime is for a group's instructions. Latency is hidden by many threads, and the phases of a block
// overlap only with those of other blocks.
func (g gpu) issueTime(o *option, blocks, barriers float64) float64 {
	work := o.work + gpuAccessWork*o.accesses + gpuStartWork*o.starts + gpuBarrierWork*o.threads*barriers
	idle := max(g.busy()/2/(o.tiles*max(o.threads, 1)), 1)
	return gpuOpCost * work * o.tiles * idle * (1 + 370/(blocks*max(o.threads, 128))) * (1 + 0.33*max(barriers-1, 0)/blocks)
}

// memoryTime is for a group's traffic, which reaches the peak rate only with much in flight, in long and wide runs.
func (g gpu) memoryTime(o *option, blocks, traffic float64) float64 {
	time := traffic * gpuByteCost
	if traffic < secondGPUCache {
		time /= 2
	}
	if o.solo || traffic == 0 {
		return time
	}
	if o.memory > 0 {
		time *= 1 + 0.34/blocks
	}
	threads, head := o.tiles*max(o.threads, 1), o.head.node
	inFlight := min(traffic/threads, 256) * min(blocks*max(o.threads, 128), threads/g.busy()*busyThreads)
	waste := 2830/inFlight + 27/o.run + 0.35/min(o.px*head.widest, wideAccess)
	if o.px == 1 && !head.isAligned() {
		waste += 0.16 // each warp's store spans one more line
	}
	return time * (1 + waste)
}

func (g gpu) total(o *option, traffic float64) float64 {
	code, barriers := 0.0, 0.0
	for p := o.placement; p != nil; p = p.previous {
		if code += p.code; p.isHost() && p != o.head {
			barriers++
		}
	}
	blocks, cache := o.residentBlocks(), gpuTurnCost*o.cacheTurns*o.tiles
	if !o.solo && traffic > 0 {
		cache += gpuFetchCost * o.fetched() * o.tiles
	}
	// The three work side by side, but not perfectly.
	const overlap = 1.73
	issue, memory := g.issueTime(o, blocks, barriers), g.memoryTime(o, blocks, traffic)
	power := func(x, k float64) float64 { return math.Exp(k * math.Log(max(x, 1))) } // faster than math.Pow
	time := power(power(issue, overlap)+power(cache, overlap)+power(memory, overlap), 1/overlap)
	if !o.solo {
		time += gpuWaitCost * o.waits() * o.tiles / blocks
		time *= 1 + min(0.31*blocks*g.busy()/busyThreads/o.tiles, 0.4) // the last blocks run alone
		if o.memory > 0 {
			time *= 1 + 0.16*o.borderShare()
		}
		if o.tx == 0 && o.placement == o.head {
			time *= 1.1 // long blocks end unevenly, and reuse nothing between rows
		}
	}
	return gpuCodeCost*code + gpuLaunchCost*float64(len(o.head.node.stages)) + time
}
