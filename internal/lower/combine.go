package lower

import (
	"math/bits"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/idiom"
	"halgo/internal/ir"
)

// Combines a GPU kernel's atomic updates on their way to main memory, where those of one element wait for each other.
//
// A thread keeps a run: the place that it last updated, and what it has for that place. When the place changes, the
// run goes to the block's table in shared memory, where a place takes one of two slots for good if either is free.
// Frequent places come early, so they get slots. The others go straight to main memory, as the table does at the end.

// combiner does that for one buffer. Its places are flattened offsets.
type combiner struct {
	*lowering
	ir.Combining
	target       *ir.Buffer
	fold         idiom.Fold // whose operand means nothing
	nowhere      *ir.Expr   // the place of an empty run or slot
	places, sums *ir.Buffer // of the table
	runs         []run
	stores       int // that have been rewritten
}

// run is two registers.
type run struct{ place, sum scalar }

// scalar is a buffer of one element.
type scalar struct{ *ir.Buffer }

func (s scalar) get() *ir.Expr { return register(s.Buffer) }

func (s scalar) set(value *ir.Expr) ir.Stmt {
	return assign([]*ir.Buffer{s.Buffer}, []*ir.Expr{value})[0]
}

// combineUpdates rewrites a launch whose accesses have been flattened.
func (l *lowering) combineUpdates(launch *ir.Launch) {
	kernel := launch.Kernel
	combiners := l.combinersOf(kernel)
	if len(combiners) == 0 {
		return
	}
	var starts, ends, drains ir.Block
	var registers []*ir.Buffer
	for _, c := range combiners {
		if c.Slots > 0 {
			c.places, c.sums = c.column(launch, "places", c.nowhere.Type), c.column(launch, "sums", c.target.Type)
			starts = append(starts, c.forSlots(launch, c.clear))
			drains = append(drains, c.forSlots(launch, c.drain))
		}
		for range c.Runs {
			place, sum := l.temporary("place", c.nowhere.Type, 1), l.temporary("sum", c.target.Type, 1)
			r := run{scalar{place}, scalar{sum}}
			c.runs, registers = append(c.runs, r), append(registers, place, sum)
			starts = append(starts, r.place.set(c.nowhere), r.sum.set(ir.Neutral(c.fold.Op, c.target.Type)))
			ends = append(ends, c.endRun(r, ir.Truth(true)))
		}
	}
	var barrier ir.Stmt
	if len(drains) > 0 {
		barrier = &ir.Barrier{}
		l.check(arith.LE(launch.SharedBytes, ir.Number(ir.Int64, int64(l.GPU.MaxSharedBytes))), l.Fallback,
			"The GPU kernel that computes "+kernel.Label+" needs ", launch.SharedBytes,
			" bytes of shared memory a block, which is more than the device has. Give gpu_combine() fewer slots.")
	}
	kernel.Body = withRegisters(registers,
		ir.Sequence(starts, barrier, l.withCombiners(kernel.Body, combiners), ends, barrier, drains))
}

// combinersOf finds the buffers whose stores ask to be combined.
func (l *lowering) combinersOf(kernel *ir.Kernel) (combiners []*combiner) {
	ir.WalkStmts(kernel.Body, func(s ir.Stmt) bool {
		store, ok := s.(*ir.Store)
		if !ok || kernel.CUDA == nil || store.Combining == (ir.Combining{}) || combinerFor(store, combiners) != nil {
			return true
		}
		if owner := l.storages[store.Buffer].owner; owner != nil && !owner.isRoot() {
			fail("%v has gpu_combine(), so it must be an output or compute_root.", owner)
		}
		// Simplification can leave a store that is no fold, such as one that keeps its element.
		fold, _ := idiom.StoreFold(store)
		differs := func(s ir.Stmt) bool {
			other, ok := s.(*ir.Store)
			if !ok || other.Buffer != store.Buffer {
				return false
			}
			theirs, isFold := idiom.StoreFold(other)
			return !isFold || theirs.Op != fold.Op || other.Combining != store.Combining
		}
		if !contains(kernel.Body, differs) {
			combiners = append(combiners, &combiner{
				lowering: l, Combining: store.Combining, target: store.Buffer, fold: fold,
				nowhere: ir.Neutral(ir.OpMax, store.Index[0].Type),
			})
		}
		return true
	})
	return combiners
}

func combinerFor(s ir.Stmt, combiners []*combiner) *combiner {
	store, ok := s.(*ir.Store)
	if i := slices.IndexFunc(combiners, func(c *combiner) bool { return ok && c.target == store.Buffer }); i >= 0 {
		return combiners[i]
	}
	return nil
}

// withCombiners rewrites the stores. Those that follow each other make their loads first, since none can be moved
// ahead of a branch later.
func (l *lowering) withCombiners(s ir.Stmt, combiners []*combiner) ir.Stmt {
	block, ok := s.(ir.Block)
	if combinerFor(s, combiners) != nil {
		block = ir.Block{s}
	} else if !ok {
		return ir.MapChildren(s, nil, func(inner ir.Stmt) ir.Stmt { return l.withCombiners(inner, combiners) })
	}
	var stmts, updates ir.Block
	hold := func(name string, e *ir.Expr) *ir.Expr {
		variable := l.pool.Variable(name, e.Type, ir.Known{})
		stmts = append(stmts, &ir.Let{Var: variable, Value: e})
		return variable
	}
	for _, each := range block {
		c := combinerFor(each, combiners)
		if c == nil || len(updates) == mostReadAhead {
			stmts, updates = append(stmts, updates...), nil
		}
		if c == nil {
			stmts = append(stmts, l.withCombiners(each, combiners))
			continue
		}
		store := each.(*ir.Store)
		fold, _ := idiom.StoreFold(store)
		updates = append(updates, c.update(hold("place", store.Index[0]), hold("operand", fold.Operand)))
	}
	return ir.Sequence(append(stmts, updates...)...)
}

// update extends or replaces a run. The copies of an unrolled store take the runs in turn.
func (c *combiner) update(place, operand *ir.Expr) ir.Stmt {
	if c.Runs == 0 {
		return c.send(place, operand)
	}
	r := c.runs[c.stores%c.Runs]
	c.stores++
	continues := arith.EQ(r.place.get(), place)
	return ir.Sequence(c.endRun(r, arith.Not(continues)),
		r.sum.set(ir.Select(continues, c.fold.Apply(r.sum.get(), operand), operand)), r.place.set(place))
}

func (c *combiner) endRun(r run, when *ir.Expr) ir.Stmt {
	return branch(arith.All(when, c.isSomewhere(r.place.get())), c.send(r.place.get(), r.sum.get()), nil)
}

func (c *combiner) isSomewhere(place *ir.Expr) *ir.Expr { return arith.Not(arith.EQ(place, c.nowhere)) }

// send passes an operand to the table, or past it.
func (c *combiner) send(place, operand *ir.Expr) ir.Stmt {
	direct := c.atomic(c.target, place, operand)
	if c.Slots == 0 {
		return direct
	}
	holds := func(slot, place *ir.Expr) *ir.Expr { return arith.EQ(ir.Load(c.places, slot), place) }
	first, second := c.slotOf(place, 0x9e3779b1, 0), c.slotOf(place, 0x85ebca6b, c.Slots/2)
	slot := c.pool.Variable("slot", ir.Int32, ir.Known{Min: ir.Int(0), Max: ir.Int(int64(c.Slots - 1))})
	claim := &ir.Store{
		Buffer: c.places, Index: []*ir.Expr{slot}, Atomic: true,
		Value: ir.Select(holds(slot, c.nowhere), place, ir.Load(c.places, slot)),
	}
	return ir.Block{
		&ir.Let{Var: slot, Value: ir.Select(arith.Or(holds(first, place), holds(first, c.nowhere)), first, second)},
		branch(holds(slot, c.nowhere), claim, nil),
		branch(holds(slot, place), c.atomic(c.sums, slot, operand), direct),
	}
}

// slotOf hashes only the bits of a place that the table has no room for. So neighbours get different banks, and no
// two elements of an array that fits collide.
func (c *combiner) slotOf(place *ir.Expr, multiplier int64, offset int) *ir.Expr {
	word := func(n int64) *ir.Expr { return ir.Number(ir.UInt32, n) }
	low, slotBits := arith.Cast(ir.UInt32, place), bits.Len(uint(c.Slots-1))
	hash := arith.Div(arith.Mul(arith.Div(low, word(1<<slotBits)), word(multiplier)), word(1<<(32-slotBits)))
	return arith.Cast(ir.Int32, arith.Mod(arith.Plus(arith.Add(low, hash), int64(offset)), word(1<<slotBits)))
}

func (c *combiner) atomic(buffer *ir.Buffer, index, operand *ir.Expr) ir.Stmt {
	value := c.fold.Apply(ir.Load(buffer, index), operand)
	return &ir.Store{Buffer: buffer, Index: []*ir.Expr{index}, Value: value, Atomic: true}
}

// column adds to a launch's shared memory an array with an element for each slot.
func (c *combiner) column(launch *ir.Launch, name string, t ir.Type) *ir.Buffer {
	buffer, gpu := c.temporary(name, t, int64(c.Slots)), launch.Kernel.CUDA
	buffer.Memory = ir.Shared
	gpu.Shared = append(gpu.Shared, ir.SharedBuffer{Buffer: buffer, Offset: arith.Cast(ir.Int32, launch.SharedBytes)})
	launch.SharedBytes = arith.Plus(launch.SharedBytes, int64(c.Slots*t.Bytes()))
	return buffer
}

// forSlots deals the slots to a block's threads.
func (c *combiner) forSlots(launch *ir.Launch, body func(slot *ir.Expr) ir.Stmt) ir.Stmt {
	thread, threads, slots := ir.Int(0), ir.Int(1), ir.Int(int64(c.Slots))
	for d, index := range launch.Kernel.CUDA.ThreadIndex {
		thread, threads = arith.Add(thread, arith.Mul(orZero(index), threads)), arith.Mul(threads, launch.Threads[d])
	}
	last := arith.Plus(arith.CeilDiv(slots, threads), -1)
	turn := c.pool.Variable("turn", ir.Int32, ir.Known{Min: ir.Int(0), Max: last})
	slot := arith.Add(arith.Mul(arith.Simplify(turn), threads), thread)
	return &ir.For{Var: turn, Min: ir.Int(0), Max: last, Body: branch(arith.LT(slot, slots), body(slot), nil)}
}

func (c *combiner) clear(slot *ir.Expr) ir.Stmt {
	return ir.Block{
		&ir.Store{Buffer: c.places, Index: []*ir.Expr{slot}, Value: c.nowhere},
		&ir.Store{Buffer: c.sums, Index: []*ir.Expr{slot}, Value: ir.Neutral(c.fold.Op, c.target.Type)},
	}
}

func (c *combiner) drain(slot *ir.Expr) ir.Stmt {
	place := ir.Load(c.places, slot)
	return branch(c.isSomewhere(place), c.atomic(c.target, place, ir.Load(c.sums, slot)), nil)
}
