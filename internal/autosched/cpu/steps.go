package cpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/model"
	"halgo/internal/def"
)

// step is what one iteration of a nest's innermost loop does: some points along one axis, as vectors or else as
// scalars that do not wait for each other. The zero step is one point.
type step struct {
	v        def.Var
	width    float64
	isVector bool

	// Vectors that go down the columns of an array take several at once, which are read by rows and transposed.
	across  def.Var
	columns float64
}

// blockBytes is the width of the columns that a step transposes.
const blockBytes = 16

func (s step) widthAlong(v def.Var) float64 {
	switch v {
	case s.v:
		return s.width
	case s.across:
		return s.columns
	}
	return 1
}

// bestStep tries vectors along every axis, and gives the cheapest with its cost.
func (c *target) bestStep(n *nest) (best step, least float64) {
	const (
		leastLanes  = 4
		mostVectors = 4
		scalars     = 4
	)
	if n.sumsAlongRows() {
		const shiftsAndAdds = 10
		return best, points(n.axes) * (n.ops + float64(len(n.accesses)) + shiftsAndAdds)
	}
	least = c.nestCost(n, best)
	try := func(s step) {
		if cost := c.nestCost(n, s); cost < least {
			best, least = s, cost
		}
	}
	hasChains := n.chain() > 1
	for _, a := range n.axes {
		if a.extent < leastLanes || a.isRacy && !n.commutes {
			continue
		}
		lanes := min(c.fullLanes(n), floorPowerOfTwo(a.extent))
		for width := lanes; width <= min(mostVectors*lanes, a.extent); width *= 2 {
			if s := (step{v: a.v, width: width, isVector: true}); width == lanes || hasChains || n.isShortRow(s) {
				try(s)
			}
		}
		if a.isRacy {
			const mostCode = 256 // operations on elements
			if width := a.bound(); a.v == n.axes[0].v && !a.isConstant && width <= 2*mostVectors*c.fullLanes(n) &&
				width*n.ops <= mostCode {
				try(step{v: a.v, width: width, isVector: true}) // the whole row, under masks that do not change
			}
			continue
		}
		for _, s := range n.transposingSteps(a, lanes) {
			try(s)
		}
		if hasChains {
			try(step{v: a.v, width: scalars})
		}
	}
	return best, least
}

// transposingSteps lists the ways for a vector along an axis to read several columns at once.
func (n *nest) transposingSteps(along axis, lanes float64) (steps []step) {
	const mostCode = 300
	for k, read := range n.accesses {
		columns := blockBytes / read.bytes
		isWritten := read.array != nil && read.array == n.accesses[0].array
		if k == 0 || isWritten || read.isGather || along.strides[k] <= mostShuffledStride*read.bytes ||
			lanes < columns || columns*n.ops > mostCode {
			continue
		}
		for i, a := range n.axes {
			// Only the innermost loop is sure to have its guards taken out.
			mayUnroll := n.tailAlong(a.v) != def.GuardWithIf || a.isConstant && math.Mod(a.extent, columns) == 0 || i == 0
			isInOrder := !a.isRacy || !n.isOrdered || len(freeAxes(n.axes[:i])) == i
			if a.strides[k] == read.bytes && a.extent >= columns && mayUnroll && isInOrder {
				steps = append(steps, step{along.v, lanes, true, a.v, columns})
			}
		}
	}
	return steps
}

// isShortRow reports whether two steps cover the innermost axis, and are worth unrolling.
func (n *nest) isShortRow(s step) bool {
	const mostCode = 16 * 32 // operations on elements
	a := n.axes[0]
	return s.isVector && a.v == s.v && !a.isRacy && !a.isConstant && a.bound() == 2*s.width && s.width*n.ops <= mostCode
}

func (c *target) fullLanes(n *nest) float64 { return float64(c.VectorBytes) / min(n.widest, wordBytes) }

// unrolledAxes lists the thin axes that lie innermost, apart from the step's own.
func (n *nest) unrolledAxes(s step) (thin []axis) {
	const mostCopies, mostCode = 16, 300
	copies, hasRacy := max(s.columns, 1), s.across.Reduction
	for _, a := range n.axes {
		if a.v == s.v || a.v == s.across || a.extent == 1 {
			hasRacy = hasRacy || a.isRacy
			continue
		}
		copies *= a.extent
		isThin := a.isConstant && !a.isCut && a.extent <= model.ChannelCount
		if !isThin || copies > mostCopies || copies*n.ops > mostCode || a.isRacy && hasRacy && n.isOrdered {
			break
		}
		thin, hasRacy = append(thin, a), hasRacy || a.isRacy
	}
	return thin
}

// nestCost is the work of all a nest's iterations, if its data are in L1.
func (c *target) nestCost(n *nest, s step) float64 {
	const (
		turnInstructions  = 2   // to count and branch
		startInstructions = 8   // for a loop, with the branch that is mispredicted at its end
		throughMemory     = 3   // times the latency, for an accumulator that is stored and loaded again
		typicalExcess     = 1.5 // of an extent over its estimate
	)
	if run := n.run(s); run > 0 {
		return c.registerCost(n, s, run)
	}
	instruction, thin := c.wordLanes(), n.unrolledAxes(s)
	each, vectors := c.pointCost(n, s, thin)
	steps := vectors * points(thin) * max(s.columns, 1)
	cost := each*steps + turnInstructions*instruction
	latency := addLatency * instruction * points(thin) / points(freeAxes(thin))
	if s.across.Reduction {
		latency *= s.columns
	}
	if n.state > n.widest || !n.commutes && n.tail == def.GuardWithIf {
		latency *= 2
	}
	isFirst, isChained, scale := true, false, 1.0
	for _, a := range n.axes {
		width := s.widthAlong(a.v)
		turns := a.extent / width
		if a.extent == 1 || hasAxis(thin, a.v) {
			continue
		}
		if turns < 1 {
			const maskInstructions = 3
			cost += steps * maskInstructions * instruction
			scale /= typicalExcess
			continue
		}
		if a.isRacy && !isChained && turns > 1 {
			if isChained = true; !isFirst {
				latency *= throughMemory
			}
			cost = max(cost, latency) + min(cost, latency)/4
		}
		extra := startInstructions * instruction
		switch {
		case width == 1:
		case a.isConstant && math.Mod(a.extent, width) == 0:
			extra *= min(turns-1, 1)
		case a.v != s.v:
			extra += cost
		case n.isShortRow(s):
			extra = cost/2 + steps/vectors*c.maskCost(n, s)
		default:
			extra += cost/2 + steps/vectors*c.maskCost(n, s)
		}
		if !a.isConstant {
			extra /= typicalExcess
		}
		cost, steps, isFirst = cost*turns+extra, steps*turns, isFirst && turns <= 1
	}
	cost *= scale
	held := points(freeAxes(n.axes[:n.racyEnd()])) * n.state
	if n.runsInLanes(s) {
		held *= s.width
		cost += c.laneMergeCost(n, s)
	}
	if n.commutes { // accumulators are read and written, in up to twice the room
		cost += points(n.axes) * 2 * n.state * byteCost(4*held)
	}
	return cost
}

// registerCost is for a reduction whose steps stay in registers for runs of some length.
func (c *target) registerCost(n *nest, s step, run float64) float64 {
	const (
		registers       = 12 // for accumulators
		spillFactor     = 1.3
		runInstructions = 4 // to store and merge one vector
	)
	pure := n.results()
	thin := pure.unrolledAxes(s)
	others := slices.DeleteFunc(slices.Clone(pure.axes), func(a axis) bool { return hasAxis(thin, a.v) })
	lanes := min(c.fullLanes(n), s.width)
	cost := c.nestCost(pure.with(thin, racyAxes(n.axes), others), s)
	words := math.Ceil(n.state / n.widest)
	if points(thin)*s.width/lanes*words > registers {
		cost *= spillFactor
	}
	return cost + points(n.axes)/lanes/run*words*runInstructions*c.wordLanes()
}

func hasAxis(axes []axis, v def.Var) bool {
	return slices.ContainsFunc(axes, func(a axis) bool { return a.v == v })
}

// pointCost is the work of one vector or scalar, and how many of those make a step.
func (c *target) pointCost(n *nest, s step, thin []axis) (each, count float64) {
	const (
		laneLoadCost  = 1.4 * gatherCost // since each has a cache line of its own
		scatterCost   = 2 * gatherCost
		transposeCost = 3
	)
	if !s.isVector {
		each = n.ops
		for _, a := range n.accesses {
			each += a.count
		}
		return each * c.wordLanes(), max(s.width, 1)
	}
	full, along := c.fullLanes(n), n.axes[n.indexOf(s.v)]
	lanes := min(full, s.width)
	each = full * n.ops
	for k, a := range n.accesses {
		isInterleaved := func(t axis) bool { return t.strides[k] == a.bytes && t.extent*a.bytes == along.strides[k] }
		switch stride := along.strides[k] / a.bytes; {
		case k == 0 && stride > 1 && (n.chain() > 1 || !slices.ContainsFunc(thin, isInterleaved)):
			each += lanes * scatterCost
		case !a.isGather && stride > 1 && s.columns*a.bytes >= blockBytes &&
			n.axes[n.indexOf(s.across)].strides[k] == a.bytes:
			each += a.count * full * transposeCost
		case a.isGather, stride > mostShuffledStride:
			each += a.count * lanes * laneLoadCost
		default:
			each += a.count * full * max(stride, 1)
		}
	}
	return each, s.width / lanes
}

// maskCost is what a vector adds if only some of its lanes are active.
func (c *target) maskCost(n *nest, s step) float64 {
	const (
		masking     = 80
		laneByLane  = 40  // for each lane that no masked instruction can load
		maskedStore = 400 // outside a box, within which the whole vector is written back
	)
	if !s.isVector || n.tailAlong(s.v) != def.GuardWithIf {
		return 0
	}
	cost, along := float64(masking), n.axes[n.indexOf(s.v)]
	for k, a := range n.accesses {
		switch stride := along.strides[k]; {
		case a.array == nil || stride == 0:
		case stride > a.bytes || k == 0 && a.bytes < wordBytes:
			cost += laneByLane * min(c.fullLanes(n), s.width)
		case k == 0:
			cost += maskedStore
		}
	}
	return cost
}

// laneMergeCost is for merging the lanes of each result.
func (c *target) laneMergeCost(n *nest, s step) float64 {
	const resultCost, wordCost = 40, 8
	return points(freeAxes(n.axes)) * (resultCost + s.width*wordCost*math.Ceil(n.state/wordBytes))
}
