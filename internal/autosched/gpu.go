package autosched

import (
	"math"
	"slices"

	"halgo/internal/ir"
)

// gpu runs a group as one kernel. Each thread takes an unrolled step of the head; a member is
// computed in that thread's registers, or by the whole block into shared memory.
type gpu struct{ Request }

const (
	warpThreads = 32
	wideAccess  = 16 // bytes
	// Costs, in instructions of one thread.
	gpuByteCost     = 7.5 // in main memory
	gpuCacheCost    = 4   // for each 128 bytes that a warp's access spans in the first cache
	gpuThreadCost   = 25  // to work out indices
	gpuBarrierCost  = 12
	gpuTeamworkCost = 80
	gpuCodeCost     = 1e4 // for each unrolled operation: compile time, where it buys little
	gpuLaunchCost   = 6e7
	// Limits.
	secondGPUCache = 16 << 20
	mostShared     = 48 << 10
	mostRegisters  = 800 // bytes of values that one step produces
	mostCode       = 6000
	busyThreads    = 1024 // for each multiprocessor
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

func (gpu) inlineCost(ops, loads float64) float64 { return ops + gpuCacheCost/2*loads }

// isAligned reports whether wide accesses to a node's rows can be proved aligned.
func (n *node) isAligned() bool { return n.layout == nil || n.layout.Alignment >= wideAccess }

// narrowest is the size of a Func's smallest tuple element.
func (n *node) narrowest() float64 {
	return float64(slices.Min(ir.Map(n.f.Types, ir.Type.Bytes)))
}

func (g gpu) tilings(main *stage) []*option {
	head := main.owner
	few := head.size() < g.busy()/8 && main.reductions() >= 256
	if !main.isPointwise() || head.along < 0 || main.maySpread() && (few || main.streamed(head.along) >= 0) {
		return []*option{g.soloOption(main)}
	}
	var options []*option
	width := head.extent(head.along)
	for _, y := range head.rowChoices(main) {
		for _, whole := range head.wholeChoices(y) {
			for _, px := range []float64{1, 2, 4, 8, 16} {
				if px > 1 && (px*head.narrowest() > wideAccess && px > 4 || px*4 > width || !head.isAligned()) {
					continue
				}
				for _, py := range []float64{1, 2, 4, 8} {
					for _, block := range gpuBlocks(width/px, head.extent(y)/py, px, py, y >= 0 || len(head.region) == 1) {
						t := tiling{x: head.along, y: y, whole: whole, px: px, py: py, tx: block[0], ty: block[1]}
						if o := g.newOption(main, t, block[2]); o != nil {
							options = append(options, o)
						}
					}
				}
			}
		}
	}
	if len(options) == 0 {
		return []*option{g.soloOption(main)}
	}
	return options
}

// gpuBlocks lists block shapes for a grid of steps: tx, ty, and the threads along a row.
func gpuBlocks(columns, rows, px, py float64, hasRows bool) (blocks [][3]float64) {
	if rows < 1 {
		return nil
	}
	for _, shape := range [][2]float64{{128, 1}, {64, 2}, {32, 4}, {32, 8}, {16, 8}, {16, 16}} {
		if shape[0] <= columns && shape[1] <= rows {
			blocks = append(blocks, [3]float64{shape[0], shape[1], shape[0]})
		}
	}
	if len(blocks) == 0 { // the steps are numbered straight through, so any shape fills its warps
		blocks = append(blocks, [3]float64{1, 1, 1})
	}
	if py == 1 && hasRows {
		team := min(max(math.Exp2(math.Floor(math.Log2(columns/min(max(16/px, 2), 8)))), warpThreads), 512)
		blocks = append(blocks, [3]float64{0, min(max(128/team, 1), math.Exp2(math.Floor(math.Log2(rows)))), team})
	}
	return blocks
}

func (g gpu) busy() float64 { return float64(max(g.GPU.Multiprocessors, 1) * busyThreads) }

func (g gpu) newOption(main *stage, t tiling, rowThreads float64) *option {
	o := newOption(main, t)
	o.threads, o.registers = rowThreads*t.ty, volume(o.step)*main.owner.bytes
	o.loaded, o.run = inputBytes(main, o.step), shortestRun(main, o)
	o.code = unrolledCode(main, o.step)
	if volume(o.step) > 1 && (o.code > mostCode || o.registers > mostRegisters/3) {
		return nil
	}
	o.steps = max(o.steps, o.threads)
	o.work = o.steps*(g.stepCost(main, o.placement)+g.storeCost(o.placement, main.owner.isAligned())) + o.threads*gpuThreadCost
	if t.tx == 1 {
		o.work += gpuThreadCost * float64(len(o.tile)-1)
	}
	return o
}

// inputBytes is what one step reads of the pipeline's inputs. The compiler issues such loads early, so
// they take registers.
func inputBytes(s *stage, step []span) float64 {
	total := 0.0
	for _, u := range s.uses {
		if _, elements, _ := u.distinct(step); u.to.f == nil {
			total += elements * max(u.to.bytes, 2)
		}
	}
	return total
}

func unrolledCode(s *stage, step []span) float64 {
	points := s.points(step)
	if !s.hasShortReduction() {
		points *= min(s.reductions(), 4) / s.reductions()
	}
	return points * (s.ops + float64(s.loads)/2 + 1)
}

func (g gpu) soloOption(main *stage) *option {
	o := &option{solo: true, tiles: g.busy(), threads: 1, head: &placement{node: main.owner}}
	for _, s := range main.owner.stages {
		o.work += s.points(s.owner.region) * (s.ops + float64(s.loads+1)*(1+gpuCacheCost)) / o.tiles
	}
	return o
}

// maySpread reports whether threads can share a stage's reduction, combining by atomics.
func (s *stage) maySpread() bool {
	for element, value := range s.Values {
		coupled := false
		ir.Visitor(func(e *ir.Expr) bool {
			coupled = coupled || e.Ref == s.Func && int(e.Value) != element
			return e.Has(ir.ReadsMemory)
		})(value)
		if coupled {
			return false
		}
	}
	return s.mayReorder()
}

// stepCost is one thread's work on its step, with every producer in memory.
func (g gpu) stepCost(s *stage, p *placement) float64 {
	work := s.points(p.step) * s.ops
	for _, u := range s.uses {
		if u.to != s.owner {
			work += g.loadCost(u, p)
		} else if !s.isPointwise() {
			work += s.points(p.step) * 2 * (1 + gpuCacheCost)
		}
	}
	return work
}

func (g gpu) loadCost(u *use, p *placement) float64 {
	reached, elements, turns := u.distinct(p.step)
	pitch := 0.0
	for v, drift := range p.drift {
		pitch += u.stride(v) * math.Abs(drift)
	}
	run := 1.0
	if c := u.to.contiguous; c >= 0 && !u.gathers() && u.to.isAligned() && u.to.pitch(c) == u.to.widest && u.dims[c].regularity <= monotone {
		run = min(reached[c].extent(), elements)
		if a := u.to.along; a >= 0 && a != c && u.to.pitch(a) == run*u.to.widest {
			run *= reached[a].extent()
		}
	} else if u.gathers() {
		pitch = max(pitch, 8)
	}
	return turns * accessCost(elements, run, u.to.widest, pitch)
}

func (g gpu) storeCost(p *placement, aligned bool) float64 {
	n, run, pitch := p.node, 1.0, 0.0
	if p.along >= 0 {
		run, pitch = p.step[p.along].extent(), p.drift[p.along]*n.widest
		if n.layout != nil && n.contiguous != p.along {
			run, pitch = run*p.step[n.contiguous].extent(), p.drift[p.along]*n.pitch(p.along)
		}
	}
	if !aligned {
		run = 1
	}
	return n.bytes / n.widest * accessCost(volume(p.step), run, n.widest, pitch)
}

// accessCost is what a thread pays for some elements that lie in runs, when its neighbour's lie some
// bytes further on. An instruction costs more the more of the cache that the warp's addresses span.
func accessCost(elements, run, bytes, pitch float64) float64 {
	width := bytes
	for width < wideAccess && 2*width <= run*bytes && math.Mod(pitch, 2*width) == 0 {
		width *= 2
	}
	instructions := math.Floor(run * bytes / width)
	if excess := math.Mod(run*bytes, width) / bytes; excess > 0 {
		instructions += min(excess, 2)
	}
	spread := min(max(pitch*warpThreads/128, 1), warpThreads)
	unpacking := 0.0
	if bytes < 4 && width > bytes {
		unpacking = elements
	}
	return elements/run*instructions*(1+gpuCacheCost*spread) + unpacking
}

func (g gpu) total(o *option, traffic float64) float64 {
	compute, memory := o.work*o.tiles, traffic*gpuByteCost
	if traffic < secondGPUCache {
		memory /= 2
	}
	// Latency is hidden by many threads, or by much in flight for each.
	resident, inFlight, code := 2048.0, 0.0, 0.0
	for p := o.placement; p != nil && !o.solo; p = p.previous {
		if code += p.code; p.isHost() {
			registers, _ := o.burden(p)
			resident = min(resident, 65536/(28+registers/4))
		}
	}
	block := max(o.threads, 128)
	blocks := max(math.Floor(min(resident/block, 220<<10/max(o.memory, 1))), 1)
	resident = blocks * block
	if o.memory > 0 { // the phases of a block overlap only with those of other blocks
		memory *= 1 + 0.8/blocks
	}
	threads := o.tiles * max(o.threads, 1)
	if inFlight = min(traffic/threads, 256) * min(resident, threads/g.busy()*busyThreads); !o.solo && traffic > 0 {
		memory *= 1 + 4096/inFlight + 40/o.run
	}
	if !o.solo && o.tx == 0 && o.placement == o.head {
		memory, compute = 1.1*memory, 1.1*compute // long blocks end unevenly, and reuse nothing between rows
	}
	compute *= max(g.busy()/2/threads, 1) * (1 + 128/resident)
	return gpuCodeCost*code + gpuLaunchCost*float64(len(o.head.node.stages)) + max(compute, memory) + 0.3*min(compute, memory)
}

// shortestRun is the least contiguous bytes that a block touches of the head or of a large producer.
func shortestRun(main *stage, o *option) float64 {
	run := o.tile[o.x].extent() * main.owner.widest
	if o.tx == 1 {
		return 128 * run
	}
	for _, u := range main.uses {
		if o.y >= 0 && u.stride(o.x) > 64 && u.stride(o.y) > 0 && u.stride(o.y) <= 16 {
			run = min(run, o.tile[o.y].extent()*u.stride(o.y))
		}
	}
	return run
}
