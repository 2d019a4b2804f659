package gpu

import (
	"cmp"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// blockedScan is a scan that has been cut into blocks, with the kernels that are to run it.
type blockedScan struct {
	scanShape
	scanLayout
	head       *def.Func
	reader     *def.Func               // if set, the kernel stores this, and keeps the scan in shared memory
	levels     []directive.BlockedScan // each after the first cuts the carries of the one before
	isResident bool
}

// shares deals a Func of the scan whose scanned axis has steps of some width. lines is where the other axes go.
func (b blockedScan) shares(width float64, along, lines home) []share {
	shares := make([]share, len(b.axes))
	for i, a := range b.axes {
		shares[i] = share{v: a.v, threads: b.threads[i], rest: lines, steps: a.extent / b.threads[i]}
	}
	scanned := &shares[b.along]
	scanned.width, scanned.rest, scanned.steps = width, along, scanned.steps/b.length
	return shares
}

func (b blockedScan) prescribe(r *model.Rewriting) {
	p := model.Prescription{Head: b.head, Write: b.write}
	if b.reader != nil {
		p.Head, p.Inlined = b.reader, []*def.Func{b.head}
	}
	for i, level := range b.levels {
		if p.Members = append(p.Members, level.Local.Func()); i > 0 {
			p.Inlined = append(p.Inlined, level.Start.Func())
		}
		if b.isResident || i+1 < len(b.levels) {
			p.Members = append(p.Members, level.Carries.Func())
		}
		if b.isResident {
			p.Members = append(p.Members, level.Totals.Func())
			continue
		}
		r.Prescribe(model.Prescription{Head: level.Totals.Func(), Write: func(*directive.Writer, *model.Graph) {
			stored := level.Totals.Wrapper()
			stored.ComputeRoot()
			stored.StoreInnermost(b.axes[0].v)
			writeTotals(level.Totals, dealKernel(stored, b.shares(1, inGrid, inGrid)).step)
		}})
	}
	r.Prescribe(p)
}

// write gives the directives for the kernel that stores the result.
func (b blockedScan) write(w *directive.Writer, g *model.Graph) {
	block := b.writeResult(w, g.NodeOf(cmp.Or(b.reader, b.head)))
	inShared := func(at directive.Cursor) directive.Cursor {
		at.ComputeAt(block)
		at.StoreInnermost(b.axes[0].v)
		return at
	}
	for i, level := range b.levels {
		if b.isResident {
			writeTotals(level.Totals, deal(inShared(level.Totals.Wrapper()), b.shares(1, inThread, inBlock)).step)
		}
		if carries := level.Carries.PureStage(); i+1 < len(b.levels) {
			inShared(carries).AlignBounds(b.axes[b.along].v, carryLength)
			b.writeLocal(b.levels[i+1].Local, carryLength, deal(carries, b.shares(carryLength, inThread, inBlock)).step)
		} else if b.isResident {
			shares := b.shares(1, inThread, inBlock)
			deal(inShared(carries), shares)
			shares[b.along] = share{v: level.Carries.Stage().Domain[0].Var}
			deal(level.Carries, shares)
		}
	}
}

// writeResult schedules the head and the scans of its own blocks, and gives the loop over thread blocks.
func (b blockedScan) writeResult(w *directive.Writer, n *model.Node) directive.Level {
	n.WriteStorage(w)
	at, local, scanned, rest := n.Stages[0].Cursor(w), b.levels[0].Local, b.axes[b.along].v, inGrid
	if !b.isAlongRows() {
		if b.isResident {
			rest = inThread
		}
		kernel := dealKernel(at, b.shares(b.length, rest, inGrid))
		b.writeLocal(local, b.length, kernel.step)
		return kernel.block
	}

	if b.reader != nil {
		rest = inThread
	} else if b.isResident {
		rest = inBlock
	}
	width := 1.0
	if isAligned(n) && b.along == 0 {
		width = clamp(wideAccess/n.Widest, 1, b.length)
	}
	shares := b.shares(width, rest, inGrid)
	shares[b.along].unroll = b.length / width
	for i, a := range b.axes {
		shares[i].v = n.Func.Args[a.dim]
	}
	kernel := dealKernel(at, shares)
	tile := kernel.block
	if rest == inBlock {
		tile = at.Level(scanned)
	}
	staged, within := local.Wrapper(), local.Func().Args[len(b.axes)]
	staged.ComputeAt(tile)
	order := slices.Insert(ir.Map(b.axes, func(a axis) def.Var { return a.v }), b.along, within)
	staged.StoreInOrder(order...)
	staged.Bound(within, 0, b.length)
	staged.AlignStorage(within, b.length+1) // an odd stride puts each thread in another bank
	shares = slices.Insert(b.shares(1, inBlock, inBlock), 0, share{v: within, width: b.length})
	b.writeLocal(local, b.length, deal(staged, shares).step)
	return kernel.block
}

// writeTotals folds one block in a thread's registers. A product of matrices is too much code to unroll.
func writeTotals(totals directive.Cursor, step directive.Level) {
	const mostUnrolledValues = 2
	if totals.ComputeAt(step); len(totals.Func().Types) <= mostUnrolledValues {
		totals.Mark(ir.Unrolled, totals.Stage().Domain[0].Var)
	}
}

// writeLocal unrolls the scan of one block likewise.
func (b blockedScan) writeLocal(local directive.Cursor, length float64, step directive.Level) {
	args := local.Func().Args
	within, first := args[len(args)-1], 0.0
	if b.isForwards {
		first = -1 // which holds the carry
	}
	local.Bound(within, first, length+1)
	inRegisters(local, step, share{v: within, width: length + 1})
	local.Mark(ir.Unrolled, local.Stage().Domain[0].Var)
}
