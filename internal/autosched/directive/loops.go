package directive

import (
	"fmt"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// The directives that shape one stage's loops.

// Split cuts an inner variable off v, which keeps its name. The inner one is named with a suffix.
func (c Cursor) Split(v def.Var, suffix string, factor float64, tail def.Tail) def.Var {
	return c.SplitAs(v, c.Fresh(v, suffix), factor, tail)
}

// SplitAs is Split with the inner variable given.
func (c Cursor) SplitAs(v, inner def.Var, factor float64, tail def.Tail) def.Var {
	size := ir.Int(max(int64(factor), 1)) // estimates can be fractions
	call := fmt.Sprintf("split(%s, %s)", c.w.names(v, v, inner), sizes(def.Split{Factor: size, Tail: tail}))
	c.onLoops(call, func(s *def.Stage) error { return s.Split(v, v, inner, size, tail) })
	return inner
}

// Renamed gives a loop a name that no other stage of the Func has.
func (c Cursor) Renamed(v def.Var, suffix string) def.Var {
	renamed := c.Fresh(v, suffix)
	c.onLoops("rename("+c.w.names(v, renamed)+")", func(s *def.Stage) error { return s.Rename(v, renamed) })
	return renamed
}

// Fuse makes one variable of several, the innermost first.
func (c Cursor) Fuse(vars ...def.Var) def.Var {
	fused := vars[0]
	for _, outer := range vars[1:] {
		next := c.Fresh(vars[0], "f")
		next.Reduction = fused.Reduction || outer.Reduction
		c.FuseAs(fused, outer, next)
		fused = next
	}
	return fused
}

// FuseAs makes a given variable of two.
func (c Cursor) FuseAs(inner, outer, fused def.Var) {
	c.onLoops("fuse("+c.w.names(inner, outer, fused)+")", func(s *def.Stage) error { return s.Fuse(inner, outer, fused) })
}

// Reorder puts the loops in an order, innermost first, unless they are in it.
func (c Cursor) Reorder(lists ...[]def.Var) {
	vars, stage := slices.Concat(lists...), c.Stage()
	if !slices.IsSortedFunc(vars, func(a, b def.Var) int { return stage.LoopIndex(a) - stage.LoopIndex(b) }) {
		c.onLoops("reorder("+c.w.names(vars...)+")", func(s *def.Stage) error { return s.Reorder(vars...) })
	}
}

// Mark makes loops parallel, vectorized, unrolled, or a GPU's blocks or threads.
func (c Cursor) Mark(kind ir.LoopKind, vars ...def.Var) {
	for _, v := range vars {
		c.onLoops(def.MarkNames[kind]+"("+c.w.names(v)+")", func(s *def.Stage) error { return s.Mark(kind, v) })
	}
}

// Unrolled cuts off a loop of some iterations, and unrolls it. It is legal whatever the extent.
func (c Cursor) Unrolled(v def.Var, count float64) def.Var {
	return c.UnrolledWithTail(v, count, def.GuardWithIf)
}

// UnrolledWithTail is Unrolled with a choice of tail.
func (c Cursor) UnrolledWithTail(v def.Var, count float64, tail def.Tail) def.Var {
	inner := c.Split(v, "u", count, tail)
	c.Mark(ir.Unrolled, inner)
	return inner
}

// AlwaysPartition gives a loop an interior, however short it is and however little that saves.
func (c Cursor) AlwaysPartition(v def.Var) { c.partition("always_partition", ir.PartitionAlways, v) }

// NeverPartition keeps one copy of a loop's body.
func (c Cursor) NeverPartition(v def.Var) { c.partition("never_partition", ir.PartitionNever, v) }

func (c Cursor) partition(directive string, policy ir.Partition, v def.Var) {
	c.onStage(directive+"(["+c.w.names(v)+"])", func(s *def.Stage) error { return s.Partition(policy, v) })
}

// Atomic lets an update's reduction loops run in parallel.
func (c Cursor) Atomic() {
	c.onStage("atomic()", func(s *def.Stage) error { return s.MakeAtomic(false) })
}

// SingleThread runs the stage on one thread of a GPU.
func (c Cursor) SingleThread() { c.onStage("gpu_single_thread()", (*def.Stage).GPUSingleThread) }

// ComputeWith fuses the stage's loops with those of another, from the outermost to a level.
func (c Cursor) ComputeWith(l Level) {
	receiver := c.stageName()
	call := fmt.Sprintf("compute_with(%s, %s)", l.at.stageName(), c.w.names(l.v))
	c.w.record(receiver, call, func(funcs *[]*def.Func) error {
		level := def.LoopLevel{Kind: def.AtLoop, Func: (*funcs)[l.at.function], Stage: l.at.stage, Var: l.v}
		return c.stageIn(*funcs).FuseWith(level)
	})
}
