package autosched

import (
	"math"
	"slices"

	"halgo/internal/ir"
)

// Lists and estimates the tilings of a CPU.

// cpu runs a group as parallel strips of rows. Members are computed a row at a time, sliding where
// they can, or a strip at a time; reductions that are read point by point stay in registers.
type cpu struct{ Request }

const (
	firstCache  = 32 << 10
	secondCache = 512 << 10
	// Costs, in operations on one element.
	cpuStoreCost  = 2
	cpuGatherCost = 10
	cpuRowCost    = 600  // to start one Func's loop over one row
	cpuStreamCost = 4000 // to start reading one row from main memory
	cpuTileCost   = 20_000
	cpuCallCost   = 4000
	cpuByteCost   = 3       // in main memory
	cpuForkCost   = 400_000 // to share a loop between threads
)

func (cpu) opCost(e *ir.Expr) float64 {
	switch {
	case e.Op == ir.OpMath && (e.Text == "exp" || e.Text == "log" || e.Text == "hypot"):
		return 14
	case e.Op == ir.OpMath && !ir.MathFunctions[e.Text].Exact:
		return 60
	case e.Op == ir.OpDiv, e.Op == ir.OpMod, e.Text == "sqrt":
		return 5
	}
	return 1
}

func (cpu) inlineCost(ops, loads float64) float64 { return ops + 1.5*loads }

// lanes is the vector width for a stage, as far as an extent fills it.
func (c cpu) lanes(s *stage, extent float64) float64 {
	lanes := float64(c.VectorBytes) / min(s.widest, 4)
	for lanes > max(extent, 1) {
		lanes /= 2
	}
	return lanes
}

func (c cpu) tilings(main *stage) []*option {
	head := main.owner
	if !main.isPointwise() || head.along < 0 || main.mayReorder() && (main.streamed(head.along) >= 0 || head.size() < 4096 && main.reductions() > 4096) {
		return []*option{c.soloOption(main)}
	}
	width := head.extent(head.along)
	lanes := c.lanes(main, width)
	var options []*option
	if main.reductions() > 256 {
		options = append(options, c.soloOption(main))
	}
	for _, y := range head.rowChoices(main) {
		for _, whole := range head.wholeChoices(y) {
			for _, unroll := range [][2]float64{{1, 1}, {4, 1}, {2, 4}, {1, 4}} {
				px, py := lanes*unroll[0], unroll[1]
				if px > width || py > head.extent(y) || px*py > lanes && !mayAccumulate(main) {
					continue
				}
				for _, tile := range cpuTiles(width, head.extent(y), px, py, y >= 0) {
					o := newOption(main, tiling{x: head.along, y: y, whole: whole, px: px, py: py, tx: tile[0], ty: tile[1]})
					o.work = o.steps*c.stepCost(main, o.step, o.along) + volume(o.tile)/o.tile[o.x].extent()*c.rowCost(o, main) + c.sweepCost(o, main) + cpuTileCost
					if px*py > lanes || len(whole) > 1 {
						o.work *= 1.02 // more code, for nothing unless a member gains by it
					}
					options = append(options, o)
				}
			}
		}
	}
	return options
}

// mayAccumulate reports whether a stage, or one that it reads, has a reduction.
func mayAccumulate(s *stage) bool {
	return len(s.Domain) > 0 || slices.ContainsFunc(s.uses, func(u *use) bool { return u.to.f != nil && len(u.to.f.Stages) > 1 })
}

func cpuTiles(width, height, px, py float64, hasRows bool) (tiles [][2]float64) {
	widths, heights := []float64{0, 1024, 256, 64}, []float64{128, 64, 32, 8, py}
	if !hasRows {
		widths, heights = []float64{0, 16384, 2048}, []float64{1}
	}
	for _, w := range widths {
		for _, h := range heights {
			if (w == 0 || w < width && w >= px) && h <= height && h >= py {
				tiles = append(tiles, [2]float64{w / px, h / py})
			}
		}
	}
	return tiles
}

func (c cpu) soloOption(main *stage) *option {
	o := &option{solo: true, tiles: 1, head: &placement{node: main.owner}}
	for _, s := range main.owner.stages {
		o.work += s.points(s.owner.region) * (s.ops + float64(s.loads) + cpuStoreCost)
	}
	return o
}

// rowCost is what starting a row costs a stage. Short rows defeat the prefetcher, and a transposed
// read keeps a cache line open for every point of the row.
func (c cpu) rowCost(o *option, s *stage) float64 {
	cost, width := float64(cpuRowCost), o.tile[o.x].extent()
	if o.tx != 0 && s.owner.size()*s.owner.bytes > secondCache {
		cost += cpuStreamCost
	}
	for _, u := range s.uses {
		if u.stride(o.x) > 64 && u.to != s.owner {
			reused := min(o.py*o.ty*u.stride(o.y), 64)
			if width*64 > firstCache/4 || u.stride(o.y) > 64 || o.y < 0 {
				reused = u.to.widest
			}
			cost += width * cpuByteCost * 64 * u.to.widest / max(reused, u.to.widest)
		}
	}
	return cost
}

// sweepCost is what a tile pays for using one channel of interleaved input, whose others it fetches as well.
func (cpu) sweepCost(o *option, s *stage) (cost float64) {
	for _, d := range s.owner.shortDims(channelCount, o.x, o.y) {
		for _, u := range s.uses {
			if u.to.layout != nil && !slices.Contains(o.whole, d) && u.stride(d) > 0 && u.stride(d) < u.stride(o.x) {
				cost += volume(o.tile) * (min(u.stride(o.x), 64) - u.to.widest) * cpuByteCost
			}
		}
	}
	return cost
}

// stepCost is the work of a stage on a box whose points are unrolled together.
func (c cpu) stepCost(s *stage, step []span, along int) float64 {
	work := s.points(step) * s.ops
	for _, u := range s.uses {
		if u.to != s.owner {
			work += c.loadCost(u, step, along)
		}
	}
	if len(s.Domain) > 0 && !s.hasShortReduction() {
		// Too few accumulators leave the adders waiting for each other.
		work = max(work, s.reductions()*float64(c.VectorBytes)/4*8)
		for _, u := range s.uses {
			// A walk down the columns of a large input waits for memory at every row.
			if u.to.layout != nil && u.to != s.owner && u.stride(along) > 0 && u.stride(s.rank()) >= 1024 && u.to.size()*u.to.bytes > 8*secondCache {
				work += s.reductions() * cpuStreamCost / 4
			}
		}
	}
	return work + volume(step)*cpuStoreCost
}

func (c cpu) loadCost(u *use, step []span, along int) float64 {
	// Vectors at different offsets along a row are different loads.
	width := 1.0
	if step = slices.Clone(step); along >= 0 {
		width, step[along] = step[along].extent(), span{}
	}
	_, elements, turns := u.distinct(step)
	stride := u.stride(along) / u.to.widest
	switch {
	case u.gathers() || stride > 4 || stride > 0 && u.regularity() >= sized:
		return elements * turns * width * cpuGatherCost
	case stride == 0:
		return elements * turns * min(width, float64(c.VectorBytes)/4)
	}
	return elements * turns * width * max(stride, 1)
}

func (c cpu) join(o *option, n *node) []*option { return []*option{c.joinTile(o, n)} }

// joinTile computes a member in the loops over a tile.
func (c cpu) joinTile(o *option, n *node) *option {
	p := o.place(n)
	if p == nil {
		return nil
	}
	larger := o.with(p)
	if host := p.host; host != nil && isAccumulator(p) {
		for _, s := range n.stages {
			larger.work += host.steps * c.stepCost(s, p.step, p.along)
		}
		return larger
	}
	p.host, p.width = p, 1
	if p.along < 0 && n.along >= 0 && p.tile[n.along].extent() >= 8 {
		p.along = n.along
	}
	p.rows = p.rows && o.y >= 0 && p.across != p.along
	p.step, p.drift = make([]span, len(p.tile)), make([]float64, len(p.tile))
	width := 1.0
	if p.along >= 0 {
		p.width = c.lanes(n.stages[0], p.tile[p.along].extent())
		p.step[p.along], p.drift[p.along] = spanOfCount(p.width), p.width
		width = math.Ceil(p.tile[p.along].extent()/p.width) * p.width
	}
	rows, live := volume(p.tile), volume(p.tile)
	if p.along >= 0 {
		rows /= p.tile[p.along].extent()
	}
	p.steps = rows * width / p.width
	if p.rows && p.across >= 0 {
		live *= 1 - max(o.ty-1, 0)*o.py*math.Abs(float64(p.pace[p.across][o.y]))/p.tile[p.across].extent()
	}
	for _, s := range n.stages {
		larger.work += rows*cpuRowCost + p.steps*c.stepCost(s, p.step, p.along)*c.scalarPenalty(s, p)
	}
	if larger.memory += live * n.bytes; larger.memory > 8*secondCache {
		return nil
	}
	larger.spilled += volume(p.tile) * n.bytes
	return larger
}

// isAccumulator reports whether a member is a reduction of which its host needs just its own points.
func isAccumulator(p *placement) bool {
	n := p.node
	pointwise := !slices.ContainsFunc(n.stages, func(s *stage) bool { return !s.isPointwise() })
	regular := !slices.ContainsFunc(n.uses, func(u *use) bool { return u.regularity() > affine || len(u.from.Domain) > 0 })
	return len(n.stages) > 1 && pointwise && regular && p.along >= 0 && math.Abs(p.drift[p.along]) == p.host.width &&
		volume(p.step) <= volume(p.host.step) && !slices.ContainsFunc(n.stages, func(s *stage) bool { return s.mayReorder() && s.streamed(p.along) >= 0 })
}

// scalarPenalty corrects stepCost for a stage that runs in vectors along a reduction, or not at all.
func (c cpu) scalarPenalty(s *stage, p *placement) float64 {
	if s.isPointwise() && s.mayReorder() && s.streamed(p.along) >= 0 {
		return s.points(p.step) * (s.ops + float64(s.loads)) / c.stepCost(s, p.step, p.along)
	}
	return 1
}

func (c cpu) total(o *option, traffic float64) float64 {
	byteCost := func(bytes float64) float64 {
		switch {
		case bytes <= firstCache:
			return 0
		case bytes <= secondCache:
			return 0.4
		}
		return cpuByteCost
	}
	work := o.tiles*(o.work+o.spilled*2*byteCost(o.memory)) + traffic*byteCost(traffic/4)
	// Threads finish together only if each has several tiles.
	if cores := float64(c.Cores); !o.solo && work > cpuForkCost {
		work *= max(cores/o.tiles, 1) * (1 + 0.5*min(cores-1, o.tiles)/o.tiles)
	}
	return cpuCallCost + work
}

func (cpu) trimmed(*stage, *option) []*option { return nil }
