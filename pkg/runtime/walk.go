package runtime

import (
	"fmt"
	"slices"

	"halgo/internal/ir"
	"halgo/internal/plan"
	"halgo/internal/unwind"
)

type stepKind uint8

const (
	runOnCPU stepKind = iota
	runOnDevice
	allocate // names a slot's size; the memory is taken by the first kernel to need it
	release
	event
	callExtern
	beginMemoized
	endMemoized
	recheck // is kept apart from the steps, to be tested before any of them
)

// step is one thing that a call does.
type step struct {
	kind stepKind
	// index is that of a kernel, a slot, a site or a memo.
	index int

	// words are a kernel's arguments, with gaps for operands and patches, or an event's operands.
	words    []uint64
	operands []operand
	patches  []patch
	launch   *Launch
	extern   *externCall

	bytes, arenaOffset int64
	condition          *ir.Expr
}

type operand struct {
	slot  int
	write bool
}

// patch passes a scalar argument straight to a kernel.
type patch struct{ word, arg int }

// walker turns a host plan into steps.
type walker struct {
	*evaluator
	call *Call
	emit func(step) error
}

func walkPlan(c *Call, p *program, emit func(step) error) (err error) {
	defer unwind.Catch(&err)
	w := &walker{newEvaluator(p, c.args), c, emit}
	w.onEvent = func(site int, words []uint64) {
		if at := &p.Sites[site]; at.Kind == plan.FailureSite {
			unwind.If(siteFailure(at, words))
		}
		unwind.If(emit(step{kind: event, index: site, words: words}))
	}
	w.walk(p.Host)
	return nil
}

func (w *walker) walk(s ir.Stmt) {
	switch s := s.(type) {
	case nil:
	case ir.Block:
		for _, inner := range s {
			w.walk(inner)
		}
	case *ir.Produce:
		w.walk(s.Body)
	case *ir.Let:
		w.bind(s.Var, w.value(s.Value))
	case *ir.Evaluate:
		w.epoch++ // an equal event elsewhere is another event
		w.value(s.Value)
	case *ir.If:
		if w.value(s.Cond) != 0 {
			w.walk(s.Then)
		} else {
			w.walk(s.Else)
		}
	case *ir.For:
		for i, last := w.integer(s.Min), w.integer(s.Max); i <= last; i++ {
			if w.call.stopped() {
				unwind.If(w.call.stopReason())
			}
			w.bind(s.Var, ir.Value(i))
			w.walk(s.Body)
		}
	case *ir.Assert:
		if w.value(s.Cond) == 0 {
			unwind.If(&refusal{w.message(s.Message), s.Retry, w.program})
		}
		if w.program.rechecks[s.Cond] != nil {
			unwind.If(w.emit(step{kind: recheck, condition: s.Cond}))
		}
	case *ir.Allocate:
		w.allocate(s)
	case *ir.Launch:
		w.launch(s)
	case *ir.Extern:
		w.extern(s)
	case *ir.Memoized:
		w.memoized(s)
	default:
		panic(fmt.Sprintf("the host plan holds a %T", s))
	}
}

func (w *walker) allocate(s *ir.Allocate) {
	bytes := min(max(w.integer(s.Size), 0), maxSpan) * int64(s.Buffer.Type.Bytes())
	if err := CheckAllocation(bytes); err != nil {
		unwind.If(fmt.Errorf("cannot store %s: %w", s.Buffer.Name, err))
	}
	slot := w.program.slots[s.Buffer]
	unwind.If(w.emit(step{kind: allocate, index: slot, bytes: bytes, arenaOffset: outsideArena}))
	w.walk(s.Body)
	unwind.If(w.emit(step{kind: release, index: slot}))
}

func (w *walker) launch(s *ir.Launch) {
	kernel := s.Kernel
	next := step{kind: runOnCPU, index: w.program.kernels[kernel], words: make([]uint64, len(kernel.Buffers))}
	if kernel.CUDA != nil {
		optional := func(e *ir.Expr, otherwise int64) int64 {
			if e == nil {
				return otherwise
			}
			return w.integer(e)
		}
		launch := &Launch{Kernel: kernel.Name, Label: kernel.Label}
		for d := range 3 {
			launch.Grid[d], launch.Threads[d] = optional(s.Grid[d], 1), optional(s.Threads[d], 1)
		}
		if slices.Min(launch.Grid[:]) < 1 || slices.Min(launch.Threads[:]) < 1 {
			return
		}
		launch.SharedBytes = max(optional(s.SharedBytes, 0), 0)
		next.kind, next.launch = runOnDevice, launch
	}
	for _, access := range kernel.Buffers {
		slot, known := w.program.slots[access.Buffer]
		if !known {
			panic("the host plan never allocates " + access.Buffer.Name)
		}
		next.operands = append(next.operands, operand{slot, access.Write})
	}
	for _, scalar := range kernel.Scalars {
		if arg, isArgument := w.program.scalars[scalar]; isArgument {
			next.patches = append(next.patches, patch{len(next.words), arg})
		}
		next.words = append(next.words, w.value(scalar).Stored(scalar.Type))
	}
	unwind.If(w.emit(next))
}
