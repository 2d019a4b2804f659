package cpu

import (
	"cmp"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/autosched/rewrite"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// Scans along any axis. Many run side by side, in place, like any other nest. Too few for that are cut into blocks;
// see def.Stage.BlockScan. The blocks' totals are then a reduction, and their carries a shorter scan.

// blockScan rewrites the first of a Func's recurrences that gains by it.
func (c *target) blockScan(r *model.Rewriting, n *model.Node) bool {
	for _, s := range n.Stages {
		recurrence := s.Recurrence()
		if recurrence == nil || !c.suitsBlocks(r, s, recurrence) {
			continue
		}
		if !rewrite.Isolate(r.Writer, s) {
			b := c.blocksOf(n, recurrence.Dim)
			if at := s.Cursor(r.Writer); !at.Failed() {
				local := at.BlockScan(b.length).Local.Func()
				r.Prescribe(model.Prescription{Head: n.Func, Members: []*def.Func{local},
					Write: func(w *directive.Writer, g *model.Graph) { c.writeBlocks(w, b, g.NodeOf(n.Func), g.NodeOf(local)) },
				})
			}
		}
		return true
	}
	return false
}

func (c *target) suitsBlocks(r *model.Rewriting, s *model.Stage, recurrence *def.Recurrence) bool {
	const (
		leastLength  = 256
		longestChain = 1 << 15        // of floats, whose rounding errors add up
		sweeps       = 3              // over the array: for the totals, and to read and write the result
		copyingCost  = 2 * gatherCost // into a box and out of it
		margin       = 2              // for the reads that no prefetcher follows, and two more groups
	)
	n := s.Owner
	length := n.Extent(recurrence.Dim)
	if length < leastLength {
		return false
	}
	if length >= longestChain && recurrence.Monoid != nil && s.AddsFloats() {
		return true
	}
	totals := s.Ops + 1
	if state := float64(recurrence.State()); recurrence.Monoid == nil {
		totals = s.Ops*(state+1)*state + gatherCost
	}
	byteWork := n.Bytes * byteCost(n.Size()*n.Bytes)
	blocked := s.AllPoints()*(s.Ops+float64(s.Loads)+copyingCost+totals+sweeps*byteWork) + 2*sweeps*forkCost
	inPlace := c.bestBoxing(c.standalone(s)).cost + s.AllPoints()*sweeps*byteWork
	least := min(inPlace, n.Group.Cost())
	if group := c.wrapped(n.Group.Main); group != nil { // which an output is not offered until it is detached
		least = min(least, group.Cost(n.Group.Traffic()))
	}
	return r.Pays(margin*blocked < least)
}

// isRunningSum reports whether a stage adds to each 32-bit integer the one before it.
func isRunningSum(s *model.Stage) bool {
	if len(s.Domain) != 1 || s.IsPointwise() || len(s.Values) != 1 || s.Widest != wordBytes {
		return false
	}
	value, recurrence := ir.Bare(s.Values[0]), s.Recurrence()
	return value.Type.IsInteger() && value.Type.Bits == 32 && value.Op == ir.OpAdd && recurrence != nil &&
		recurrence.Monoid != nil && recurrence.Step == 1 && recurrence.Order == 1
}

// sumsAlongRows reports whether a nest is such a sum, along long rows of all its arrays.
func (n *nest) sumsAlongRows() bool {
	const leastLength = 64
	if !n.isRunningSum || !n.axes[0].isRacy || n.axes[0].extent < leastLength {
		return false
	}
	return !slices.ContainsFunc(counting(len(n.accesses)), func(k int) bool {
		return n.accesses[k].isGather || n.axes[0].strides[k] > n.accesses[k].bytes
	})
}

// blocks is how a scanned array is cut up. A box is some blocks of some lines, and stays in L2.
type blocks struct {
	order  []int // of the dimensions in memory
	dim    int   // that is scanned
	length float64
	box    []float64 // in blocks, along the scanned dimension
}

func (c *target) blocksOf(n *model.Node, dim int) blocks {
	const (
		boxPoints         = 1 << 14
		leastBoxes        = 4 // along a line, since its last takes slower code
		mostLines         = 128
		shortest, longest = 128, 1024
	)
	strides := n.Strides()
	b := blocks{order: counting(len(strides)), dim: dim, box: slices.Repeat([]float64{1}, len(strides))}
	slices.SortStableFunc(b.order, func(x, y int) int { return cmp.Compare(strides[x], strides[y]) })
	lines := 1.0
	for _, d := range b.order[:slices.Index(b.order, dim)] {
		b.box[d] = min(n.Extent(d), floorPowerOfTwo(mostLines/lines))
		lines *= b.box[d]
	}
	if lines < 2*c.wordLanes() { // too few to fill vectors, which take a point from each of several blocks
		b.box[dim] = c.wordLanes()
	}
	b.length = min(max(floorPowerOfTwo(min(boxPoints/lines, n.Extent(dim)/leastBoxes)/b.box[dim]), shortest), longest)
	return b
}

// writeBlocks scans the blocks of a box into a local array, and copies that out.
func (c *target) writeBlocks(w *directive.Writer, b blocks, head, local *model.Node) {
	args, members := head.Func.Args, layouts{local: anyLayout}
	at, scan := head.Stages[0].Cursor(w), local.Stages[1]
	if at.ComputeRoot(); !head.IsArgument() {
		head.Contiguous = b.order[0]
		at.StoreInOrder(ir.Map(b.order, func(d int) def.Var { return args[d] })...)
	}
	copying := nestOf(head.Stages[0], counting(len(args)), members)
	within := copying.axes[copying.indexOf(args[b.dim])]
	copying.axes[copying.indexOf(args[b.dim])].extent = max(within.extent/b.length, 1) // less than a block may be read
	within.v, within.dim = at.Split(args[b.dim], "w", b.length, def.GuardWithIf), swept
	within.extent, within.isConstant = b.length, true
	copying.axes = append(copying.axes, within)
	copying = b.arranged(copying, args, within.v)

	scanning := b.arranged(nestOf(scan, counting(len(args)), members), args, scan.Domain[0].Var)
	priced := c.price([]*nest{copying, scanning}, b.box)
	local.Stages[0].Cursor(w).ComputeAt(at.Level(c.writeNest(at, c.head(priced)).box()))
	c.writeNest(scan.Cursor(w), scanning.within(b.box))

	place := local.Func.Args[len(args)]
	filling := b.arranged(nestOf(local.Stages[0], counting(len(args)), members), args, place)
	filling.axes = filling.along(0)
	local.Stages[0].Cursor(w).StoreInOrder(ir.Map(filling.axes, func(a axis) def.Var { return a.v })...)
	c.writeNest(local.Stages[0].Cursor(w), filling.within(b.box))
}

// arranged orders a nest's axes as the array's, with one for the place within a block. Local arrays are laid out so
// too, but that the blocks of a box lie side by side.
func (b blocks) arranged(n *nest, args []def.Var, within def.Var) *nest {
	order := ir.Map(b.order, func(d int) def.Var { return args[d] })
	order = slices.Insert(order, slices.Index(b.order, b.dim), within)
	n = n.with(ir.Map(order, func(v def.Var) axis { return n.axes[n.indexOf(v)] }))
	pitch := b.box[b.dim]
	for i, a := range n.axes {
		a.strides = slices.Clone(a.strides)
		for k, each := range n.accesses {
			if each.array == nil && a.v == args[b.dim] && b.box[b.dim] > 1 {
				a.strides[k] = each.bytes
			} else if each.array == nil {
				a.strides[k] = pitch * each.bytes
			} else if a.v == args[b.dim] {
				a.strides[k] = max(a.strides[k], n.axes[i-1].strides[k]*b.length)
			}
		}
		n.axes[i], pitch = a, pitch*a.extent
	}
	return n
}
