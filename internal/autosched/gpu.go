package autosched

import (
	"math"
	"slices"

	"halgo/internal/ir"
	"halgo/internal/plan"
)

// gpu runs a group as one kernel. Each thread takes an unrolled step of the head; a member is
// computed in that thread's registers, or by the whole block into shared memory.
type gpu struct{ Request }

const (
	warpThreads = 32
	wordBytes   = 4
	wideAccess  = plan.MaxAlignment
	lineBytes   = 128
	// Limits.
	secondGPUCache = 16 << 20
	mostShared     = 48 << 10
	mostRegisters  = 800 // bytes of values that one step produces
	mostCode       = 6000
	busyThreads    = 1024 // for each multiprocessor
)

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
				if px > 1 && (px*head.narrowest() > wideAccess && px > 4 || px*4 > width || px < 4 && !head.isAligned()) {
					continue
				}
				for py := 1.0; py <= 8 || py*px <= 16; py *= 2 {
					// Threads reread their own parts of a whole row, so it must be cheap to read.
					wholeRows := (y >= 0 || len(head.region) == 1) && (px == 1 || head.isAligned() || head.widest < wordBytes)
					for _, block := range gpuBlocks(width/px, head.extent(y)/py, px, py, wholeRows) {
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
	for _, shape := range [][2]float64{{128, 1}, {64, 2}, {32, 4}, {64, 4}, {32, 8}, {16, 8}, {16, 16}} {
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

// trimmed leaves some threads idle in the head, so that a member's halo takes no turn of its own.
func (g gpu) trimmed(main *stage, o *option) (options []*option) {
	if o.solo || o.tx < 16 || !slices.ContainsFunc(o.placements()[1:], func(p *placement) bool { return p.isHost() && !p.isNarrow() }) {
		return nil
	}
	for _, share := range []float64{31. / 32, 15. / 16, 7. / 8} {
		t := o.tiling
		// Rows still start on the 32-byte sectors of main memory.
		if t.tx *= share; divides(1, t.tx) && divides(32, t.tx*t.px*main.owner.narrowest()) {
			if smaller := g.newOption(main, t, o.tx); smaller != nil {
				options = append(options, smaller)
			}
		}
	}
	return options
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
	o.spend(o.steps, stepEffort(main, o.placement), storeEffort(o.placement, main.owner.isAligned()))
	if o.starts = o.threads; t.tx == 1 {
		o.starts += float64(len(o.tile) - 1)
	}
	return o
}

// inputBytes is what one step reads of the pipeline's inputs. The compiler issues such loads early, so
// they take registers.
func inputBytes(s *stage, step []span) float64 {
	total := 0.0
	for _, u := range s.uses {
		if u.to.f == nil {
			_, elements, _ := u.distinct(step)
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
		o.work += s.points(s.owner.region) * (s.ops + float64(s.loads+1)*(1+gpuCacheWork)) / o.tiles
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
