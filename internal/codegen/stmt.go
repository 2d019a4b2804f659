package codegen

import (
	"fmt"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// stmt prints a statement.
func (f *function) stmt(s ir.Stmt) {
	stmts := flatten(nil, s)
	for len(stmts) > 0 {
		f.beginStatement()
		printed := 0
		if f.cuda {
			printed = f.straightLine(stmts)
		} else if f.chunk != nil {
			printed = f.vectorStmts(stmts)
		}
		if printed == 0 {
			f.single(stmts[0])
		}
		stmts = stmts[max(printed, 1):]
	}
}

func flatten(into []ir.Stmt, s ir.Stmt) []ir.Stmt {
	switch s := s.(type) {
	case nil:
		return into
	case *ir.Produce:
		return flatten(into, s.Body)
	case ir.Block:
		for _, inner := range s {
			into = flatten(into, inner)
		}
		return into
	}
	return append(into, s)
}

func (f *function) beginStatement() {
	f.scalars.impure = nil
	if f.chunk != nil {
		f.chunk.vectors.impure = nil
	}
}

// single prints a statement whose own expressions are scalars.
func (f *function) single(s ir.Stmt) {
	switch s := s.(type) {
	case *ir.Let:
		f.bind(s.Var.Ref, f.scalar(s.Value))
	case *ir.Evaluate:
		f.scalar(s.Value)
	case *ir.Store:
		f.store(s)
	case *ir.If:
		f.nest(branchScope, fmt.Sprintf("if (%s)", f.scalar(s.Cond)), func() { f.stmt(s.Then) })
		if len(flatten(nil, s.Else)) > 0 {
			f.nest(branchScope, "else", func() { f.stmt(s.Else) })
		}
	case *ir.For:
		f.loop(s)
	case *ir.Allocate:
		f.allocate(s)
	case *ir.Barrier:
		f.line("__syncthreads();")
		f.apply(&effects{barrier: true})
	default:
		panic(refuse("a kernel holds a %T", s))
	}
}

// offset is where an access falls in the memory that was allocated for it.
func (f *function) offset(buffer *ir.Buffer, index []*ir.Expr) *ir.Expr {
	if len(index) != 1 {
		panic(refuse("an access has %d coordinates", len(index)))
	}
	if c := f.enclosing; c != nil && c.private[buffer] {
		return interleaved(index[0], c.lane, c.lanes)
	}
	return index[0]
}

// element is the memory of one access.
func (f *function) element(buffer *ir.Buffer, index []*ir.Expr) value {
	return inline("%s[%s]", f.lookup(buffer), f.scalar(f.offset(buffer, index)))
}

func (f *function) store(s *ir.Store) {
	if s.Atomic && f.contended(s.Buffer) {
		f.atomicStore(s)
	} else {
		stored := f.scalar(s.Value)
		f.line("%s = %s;", f.element(s.Buffer, s.Index), stored)
	}
	f.changed(s.Buffer)
}

func (f *function) loop(loop *ir.For) {
	switch {
	case loop.Kind == ir.Serial:
		if wide, rest := f.widen(loop); wide != nil {
			f.serialLoop(wide)
			loop = rest
		}
		f.serialLoop(loop)
	case loop.Kind == ir.Parallel && !f.cuda:
		f.parallelLoop(loop)
	case loop.Kind == ir.Vectorized && !f.cuda && f.chunk == nil:
		f.vectorLoop(loop)
	default:
		panic(refuse("a loop of kind %d is out of place", loop.Kind))
	}
}

func (f *function) serialLoop(loop *ir.For) {
	first, last := f.scalar(loop.Min), f.scalar(loop.Max)
	iterate := func() {
		f.repeat(f.unrollHint(loop), loop.Var, first, last, loop.Body, func() {
			if !f.cuda && mayRunLong(loop) {
				f.poll()
			}
			f.prefetch(loop)
			f.stmt(loop.Body)
		})
	}
	if shortest, _ := arith.Range(arith.Sub(loop.Max, loop.Min)); shortest >= 0 {
		iterate()
	} else {
		f.nest(guardScope, fmt.Sprintf("if (%s <= %s)", first, last), iterate)
	}
}

// repeat prints a loop that runs at least once, around what body prints for the statement s.
func (f *function) repeat(hint string, variable *ir.Expr, first, last value, s ir.Stmt, body func()) {
	counter, inside := f.newName("n"), effectsOf(s)
	f.nest(loopScope, fmt.Sprintf("%[4]sfor (i32 %[1]s = %[2]s; %[1]s <= %[3]s; %[1]s++)", counter, first, last, hint), func() {
		f.scope.effects = inside
		f.apply(inside)
		f.bind(variable.Ref, f.here(counter, false))
		body()
	})
}

func (f *function) allocate(s *ir.Allocate) {
	size, constant := s.Size.AsInt()
	switch {
	case s.Buffer.Memory == ir.Stack && constant:
		f.stackArray(s, size)
	case s.Buffer.Memory == ir.Heap && !f.cuda:
		f.heapArray(s)
	default:
		panic(refuse("an allocation is in memory of kind %d or has no constant size", s.Buffer.Memory))
	}
}

// mostInRegisters is the largest array that a CUDA thread might keep out of memory.
const mostInRegisters = 256

func (f *function) stackArray(s *ir.Allocate, size int64) {
	t := s.Buffer.Type
	alignment := max(s.Buffer.Alignment, min(f.isa.vectorBytes(), floorPowerOfTwo(int(size)*t.Bytes())))
	format := fmt.Sprintf("%s %%s[%%d] __attribute__((aligned(%d)));", storedType(t), alignment)
	if f.cuda && size <= mostInRegisters {
		format = scalarType(t) + " %s[%d];" // narrow elements would be masked at every use
	}
	f.nest(plainScope, "", func() {
		array := f.here(f.newName("b"), false)
		f.line(format, array, max(size, 1))
		f.bind(s.Buffer, array)
		f.stmt(s.Body)
	})
}
