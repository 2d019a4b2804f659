package gpu

import (
	"cmp"
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/autosched/rewrite"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// Scans along any axis. A scan is cut into blocks that each fit a thread's registers; see def.Stage.BlockScan.
//
// If a thread block can take whole lines, the scan is one kernel: the blocks' totals and carries stay in shared memory,
// and the second read of the input finds it in the cache. Otherwise totals and carries get kernels of their own.
// Either way the carries are a shorter scan, which is treated likewise.

const (
	// mostSerialCarries is the longest scan in shared memory that is left to one thread for each line.
	mostSerialCarries = 16
	carryLength       = 16 // of the blocks of a longer one
)

// scanShape is the array that a scan runs over.
type scanShape struct {
	axes       []axis // in the order of memory; dim is each one's own
	along      int    // which of them is scanned
	bytes      float64
	stateBytes float64 // of one block's totals and carries
	state      float64 // values
}

// scanLayout is how a thread block takes part of that.
type scanLayout struct {
	length  float64   // points that a thread scans
	threads []float64 // along each axis
}

func (g *target) ScansAlongRows(update *def.Stage) bool { return update.Recurrence() != nil }

// blockScan rewrites a Func's first recurrence, and prescribes its kernels.
func (g *target) blockScan(r *model.Rewriting, n *model.Node) bool {
	s, recurrence := rewrite.FirstRecurrence(n)
	if s == nil || s.HasShortReduction() {
		return false
	}
	if rewrite.Isolate(r.Writer, s) {
		return true
	}
	shape := shapeOfScan(n, recurrence)
	at, head := s.Cursor(r.Writer), n.Func
	layout, isResident := g.residentLayout(shape)
	if !isResident {
		layout = shape.flatLayout()
	}
	levels := []directive.BlockedScan{at.BlockScan(layout.length)}
	if at.Failed() {
		return true
	}
	if isResident {
		shape.prescribeResident(r, head, layout, levels)
	} else {
		shape.prescribeFlat(r, head, layout, levels[0])
	}
	return true
}

func shapeOfScan(n *model.Node, recurrence *def.Recurrence) scanShape {
	shape := scanShape{bytes: n.Bytes, state: float64(recurrence.State()), stateBytes: 2 * max(n.Bytes, wordBytes)}
	if recurrence.Monoid == nil {
		const doubleBytes = 8
		shape.stateBytes = shape.state * (shape.state + 2) * doubleBytes
	}
	for d, stride := range n.Strides() {
		shape.axes = append(shape.axes, axis{n.Func.Args[d], n.Extent(d), stride, n.Fixed[d], d})
	}
	slices.SortStableFunc(shape.axes, func(a, b axis) int { return cmp.Compare(a.stride, b.stride) })
	shape.along = slices.IndexFunc(shape.axes, func(a axis) bool { return a.dim == recurrence.Dim })
	return shape
}

func (s scanShape) points() float64 { return (&sweep{axes: s.axes}).points() }

// layout gives a block's threads first to a warp's worth of the lines that lie side by side, then to the scanned
// axis, and what is left to more lines.
func (s scanShape) layout(length, block, mostAlong float64) scanLayout {
	l := scanLayout{length, slices.Repeat([]float64{1}, len(s.axes))}
	grow := func(i int, limit float64) float64 {
		a := s.axes[i]
		if i == s.along {
			a.extent /= length
		}
		factor := threadsFor(a.extent, a.isConstant, l.threads[i]*min(limit, block)) / l.threads[i]
		l.threads[i], block = l.threads[i]*factor, block/factor
		return factor
	}
	for i, left := 0, float64(warpThreads); i < s.along; i++ {
		left /= grow(i, left)
	}
	grow(s.along, mostAlong)
	for i := range s.axes {
		if i != s.along {
			grow(i, block)
		}
	}
	return l
}

// flatLayout is for a scan whose carries get kernels of their own. Longer blocks leave fewer levels of those.
func (s scanShape) flatLayout() scanLayout {
	length, mostAlong := 16.0, float64(largeBlock)
	if s.points()*s.bytes < l2Bytes && s.state == 1 {
		length = 32
	}
	if s.axes[s.along].stride >= lineBytes*warpThreads/wordBytes {
		mostAlong = 1 // a block reads fewer, longer runs
	}
	return s.layout(length, largeBlock, mostAlong)
}

// residentLayout is the best for one kernel, if that fits and costs less than several.
func (g *target) residentLayout(s scanShape) (best scanLayout, ok bool) {
	const (
		flatKernels = 4 // for the totals, the carries and the result
		flatPasses  = 3
	)
	bytes, scanned := s.points()*s.bytes, s.axes[s.along]
	least := flatKernels*launchTime + flatPasses*bytes*memoryByteTime + g.fromCycles(flatKernels*4*memoryCycles)
	for _, length := range []float64{8, 16, 32} {
		for _, block := range []float64{largeBlock, 2 * largeBlock} {
			l := s.layout(min(length, max(threadsFor(scanned.extent, scanned.isConstant, length), 2)), block, block)
			lines, blocks, threads := 1.0, 1.0, l.threads[s.along]
			for i, a := range s.axes {
				if i != s.along {
					lines, blocks, threads = lines*l.threads[i], blocks*typicalSteps(a, l.threads[i]), threads*l.threads[i]
				}
			}
			chunks := math.Ceil(2 * scanned.extent / l.length)
			shared := lines * chunks * s.stateBytes
			resident := min(math.Floor(sweepThreads/threads), math.Floor(residentShared/shared)) * g.multiprocessors
			passes, blockBytes := 2.0, bytes/blocks
			if min(blocks, resident)*blockBytes > 2*l2Bytes {
				passes = flatPasses
			}
			steps := typicalSteps(scanned, l.length*l.threads[s.along])
			chain := steps*(memoryCycles+l2Cycles) + math.Log2(chunks+1)*2*phaseCycles + l.length*shuffleCycles
			cache := math.Ceil(blocks/g.multiprocessors) * flatPasses * blockBytes / multiprocessorRate
			cost := launchTime + overlapped(g.fromCycles(max(blocks/resident, 1)*chain), g.fromCycles(cache/2),
				passes*bytes*memoryByteTime)
			if shared <= mostShared && (length <= 16 || s.state == 1) && cost < least {
				best, least, ok = l, cost, true
			}
		}
	}
	return best, ok
}

// shares deals a Func of the scan whose scanned axis has steps of some width. lines is where the other axes go.
func (s scanShape) shares(l scanLayout, width float64, along, lines home) []share {
	shares := make([]share, len(s.axes))
	for i, a := range s.axes {
		shares[i] = share{v: a.v, threads: l.threads[i], rest: lines, steps: a.extent / l.threads[i]}
	}
	scanned := &shares[s.along]
	scanned.width, scanned.rest, scanned.steps = width, along, scanned.steps/l.length
	return shares
}

func (s scanShape) prescribeFlat(r *model.Rewriting, head *def.Func, l scanLayout, b directive.BlockedScan) {
	r.Prescribe(model.Prescription{Head: head, Members: []*def.Func{b.Local.Func()},
		Write: func(w *directive.Writer, g *model.Graph) {
			n := g.NodeOf(head)
			n.WriteStorage(w)
			s.writeLocal(b.Local, l.length, dealKernel(n.Stages[0].Cursor(w), s.shares(l, l.length, inGrid, inGrid)).step)
		}})
	r.Prescribe(model.Prescription{Head: b.Totals.Func(), Write: func(_ *directive.Writer, g *model.Graph) {
		stored := b.Totals.Wrapper()
		if stored.ComputeRoot(); g.NodeOf(b.Totals.Func()).Contiguous >= 0 {
			stored.StoreInnermost(head.Args[g.NodeOf(b.Totals.Func()).Contiguous])
		}
		writeTotals(b.Totals, dealKernel(stored, s.shares(l, 1, inGrid, inGrid)).step)
	}})
}

func (s scanShape) prescribeResident(r *model.Rewriting, head *def.Func, l scanLayout, levels []directive.BlockedScan) {
	p := model.Prescription{Head: head}
	for count := s.axes[s.along].extent / l.length; count > mostSerialCarries; count /= carryLength {
		level := levels[len(levels)-1].Carries.BlockScan(carryLength)
		levels, p.Inlined = append(levels, level), append(p.Inlined, level.Start.Func())
	}
	for _, level := range levels {
		p.Members = append(p.Members, level.Totals.Func(), level.Carries.Func(), level.Local.Func())
	}
	p.Write = func(w *directive.Writer, g *model.Graph) {
		n := g.NodeOf(head)
		n.WriteStorage(w)
		kernel := dealKernel(n.Stages[0].Cursor(w), s.shares(l, l.length, inThread, inGrid))
		s.writeLocal(levels[0].Local, l.length, kernel.step)
		for i, level := range levels {
			totals, carries := level.Totals.Wrapper(), level.Carries.PureStage()
			for _, stored := range []directive.Cursor{totals, carries} {
				stored.ComputeAt(kernel.block)
				stored.StoreInnermost(s.axes[0].v)
			}
			writeTotals(level.Totals, deal(totals, s.shares(l, 1, inThread, inBlock)).step)
			if i+1 < len(levels) {
				carries.AlignBounds(s.axes[s.along].v, carryLength)
				s.writeLocal(levels[i+1].Local, carryLength, deal(carries, s.shares(l, carryLength, inThread, inBlock)).step)
				continue
			}
			shares := s.shares(l, 1, inThread, inBlock)
			deal(carries, shares)
			shares[s.along] = share{v: level.Carries.Stage().Domain[0].Var}
			deal(level.Carries, shares)
		}
	}
	r.Prescribe(p)
}

// writeTotals unrolls the fold of one block, in a thread's registers.
func writeTotals(totals directive.Cursor, step directive.Level) {
	totals.ComputeAt(step)
	totals.Mark(ir.Unrolled, totals.Stage().Domain[0].Var)
}

// writeLocal unrolls the scan of one block likewise.
func (s scanShape) writeLocal(local directive.Cursor, length float64, step directive.Level) {
	args := local.Func().Args
	inRegisters(local, step, share{v: args[len(args)-1], width: length + 1})
	local.Mark(ir.Unrolled, local.Stage().Domain[0].Var)
}
