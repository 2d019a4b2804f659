package cpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/model"
)

// boxing cuts the free axes of some nests into boxes, which run in parallel. The first nest is the head, and the
// others are computed within its boxes.
type boxing struct {
	nests []*nest
	box   []float64 // an extent for each dimension
	count float64
	work  float64 // of all the boxes, with their traffic
	cost  float64 // counting idle cores as busy, but not the traffic that any schedule would have
}

// bestBoxing tries boxes that take longer and longer runs of each large array.
func (c *target) bestBoxing(nests ...*nest) (best boxing) {
	var tried [][]float64
	for _, run := range []float64{lineBytes, 256, 1024, 4096, 16384, 65536} {
		for _, least := range []float64{1, 8, 64} {
			box := boxFor(nests, run, least)
			if slices.ContainsFunc(tried, func(other []float64) bool { return slices.Equal(other, box) }) {
				continue
			}
			if b := c.price(nests, box); tried == nil || b.cost < best.cost {
				best = b
			}
			tried = append(tried, box)
		}
	}
	return best
}

// boxFor is the smallest box with runs of some bytes, and at least some points.
func boxFor(nests []*nest, run, least float64) []float64 {
	const smallShare = 8 // of the largest array, below which runs do not matter
	box, largest := slices.Repeat([]float64{1}, 2*model.MostVars), 0.0
	grow := func(axes []axis, factor float64) {
		for _, a := range axes {
			taken := a.extent
			if a.dim != swept && factor > 1 {
				if wanted := ceilPowerOfTwo(factor); wanted < taken && taken > model.ChannelCount {
					taken = wanted
				}
				box[a.dim] = max(box[a.dim], taken)
			}
			factor /= taken
		}
	}
	for _, n := range nests {
		for _, a := range n.accesses {
			if a.array != nil {
				largest = max(largest, a.size)
			}
		}
	}
	for _, n := range nests {
		for k, a := range n.accesses {
			if a.array != nil && a.size*smallShare >= largest {
				grow(n.along(k), run/a.bytes)
			}
		}
	}
	grow(slices.DeleteFunc(slices.Clone(nests[0].axes), func(a axis) bool { return a.dim == swept }), least)
	return box
}

func (c *target) price(nests []*nest, box []float64) boxing {
	const boxCost, nestStartCost = 600, 300
	b := boxing{nests: nests, box: box, count: points(nests[0].axes) / points(nests[0].within(box).axes)}
	work, held, reread, local := float64(boxCost), 0.0, 0.0, 0.0
	sizes := map[*model.Node]float64{}
	traffic := 0.0
	for _, whole := range nests {
		n := whole.within(box)
		work += nestStartCost + c.workIn(n)
		if n.accesses[0].array == nil && n.chain() == 1 {
			local += points(n.axes) * n.state
		}
		var seen []*model.Node
		for k, a := range n.accesses {
			if a.array == nil || slices.Contains(seen, a.array) {
				continue
			}
			bytes := min(points(n.along(k))*a.bytes, a.size)
			if seen = append(seen, a.array); sizes[a.array] > 0 {
				reread += bytes
			} else {
				sizes[a.array], held, traffic = a.size, held+bytes, traffic+a.size
				work += max(bytes-a.size/b.count, 0) * byteCost(a.size) // for what other boxes read too
			}
		}
	}
	work += (reread + 2*local) * byteCost(held+local)
	plain := traffic * byteCost(traffic/trafficSlack)
	b.work = b.count*work + plain
	if b.cost = c.withIdleCores(b.work, b.count) - plain; local > l3Bytes {
		b.cost = math.Inf(1)
	}
	return b
}

// workIn is that of one nest over one box.
func (c *target) workIn(n *nest) float64 {
	_, work := c.bestStep(n)
	var seen []*model.Node
	for k, a := range n.accesses {
		if a.array != nil && !slices.Contains(seen, a.array) {
			seen, work = append(seen, a.array), work+n.strideCost(k)
		}
	}
	return work
}

// strideCost is what an access pays in one box for not running straight through memory: to start each run, and for
// each cache line that is gone before the loops come back for more of it.
func (n *nest) strideCost(k int) (cost float64) {
	const openShare = 4 // of L1, for lines that stay open, since rows that lie far apart share few sets
	a, axes := n.accesses[k], n.along(k)
	if len(axes) == 0 || a.size <= l1Bytes {
		return 0
	}
	run := 1.0
	for _, each := range axes {
		if run *= each.extent; each.isCut {
			break
		}
	}
	if cost = points(axes) / run * columnCost; a.size <= l2Bytes {
		cost *= l2ByteCost / memoryByteCost
	}
	open, closest := 1.0, float64(lineBytes)
	for _, each := range n.axes[:n.indexOf(axes[0].v)] {
		if each.strides[k] > 0 {
			open, closest = open*each.extent, min(closest, each.strides[k])
		}
	}
	return cost + points(axes)*closest*byteCost(open*closest*openShare)/min(run, model.ShortExtent, axes[0].extent)
}

// head is the first nest within a box, with its loops over boxes.
func (c *target) head(b boxing) *nest {
	const (
		leastTaskWork  = 8 * tileCost
		leastCoreTasks = 8
		mostCoreTasks  = 64
	)
	n := b.nests[0].within(b.box)
	n.axes = slices.DeleteFunc(n.axes, func(a axis) bool {
		if a.isCut || a.dim != swept && len(b.nests) > 1 && !a.isConstant { // members need a bound to be on the stack
			n.boxes = append(n.boxes, a.v)
		}
		return a.isCut && a.extent == 1
	})
	if cores := float64(c.Cores); b.work > forkCost && cores > 1 && b.count > 1 {
		tasks := min(max(b.work/leastTaskWork, leastCoreTasks*cores), mostCoreTasks*cores)
		n.batch = max(math.Floor(b.count/tasks), 1)
	}
	return n
}
