package codegen

import (
	"fmt"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// Stmt prints a statement.
func (f *Function) Stmt(s ir.Stmt) {
	stmts := Flatten(s)
	for len(stmts) > 0 {
		f.BeginStatement()
		printed := f.dialect.PrintStmts(stmts)
		if printed == 0 {
			f.single(stmts[0])
		}
		stmts = stmts[max(printed, 1):]
	}
}

// Flatten lists the statements of a body, with nested blocks opened.
func Flatten(s ir.Stmt) []ir.Stmt { return flatten(nil, s) }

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

// BeginStatement forgets the loads and events of the last statement.
func (f *Function) BeginStatement() { f.scalars.ForgetImpure() }

// single prints a statement that all dialects share.
func (f *Function) single(s ir.Stmt) {
	switch s := s.(type) {
	case *ir.Let:
		f.Bind(s.Var.Ref, f.Scalar(s.Value))
	case *ir.Evaluate:
		f.Scalar(s.Value)
	case *ir.Store:
		f.Store(s)
	case *ir.If:
		f.Nest(BranchScope, fmt.Sprintf("if (%s)", f.Scalar(s.Cond)), func() { f.Stmt(s.Then) })
		if len(Flatten(s.Else)) > 0 {
			f.Nest(BranchScope, "else", func() { f.Stmt(s.Else) })
		}
	case *ir.Turn:
		flag := f.Here(f.NewName("more"), false)
		f.Line("int %s = 0;", flag)
		f.Bind(s.Flag, flag)
		f.Stmt(s.Body)
		f.Line("if (!%s) break;", flag)
	case *ir.Proceed:
		f.Line("%s = 1;", f.Lookup(s.Flag))
	default:
		panic(Refuse("a kernel holds a %T", s))
	}
}

// Offset is where an access falls in the memory that was allocated for it.
func (f *Function) Offset(buffer *ir.Buffer, index []*ir.Expr) *ir.Expr {
	if len(index) != 1 {
		panic(Refuse("an access has %d coordinates", len(index)))
	}
	return f.dialect.Locate(buffer, index[0])
}

// Element is the memory of one access.
func (f *Function) Element(buffer *ir.Buffer, index []*ir.Expr) Value {
	return Inline("%s[%s]", f.Lookup(buffer), f.Scalar(f.Offset(buffer, index)))
}

// Store prints a store that needs no atomic instruction.
func (f *Function) Store(s *ir.Store) {
	stored := f.Scalar(s.Value)
	f.Line("%s = %s;", f.Element(s.Buffer, s.Index), stored)
	f.Changed(s.Buffer)
}

// UnlessEmpty prints a loop's bounds, and has iterate print the loop where it is sure to run at least once.
func (f *Function) UnlessEmpty(loop *ir.For, iterate func(first, last Value)) {
	first, last := f.Scalar(loop.Min), f.Scalar(loop.Max)
	if shortest, _ := arith.Range(arith.Sub(loop.Max, loop.Min)); shortest >= 0 {
		iterate(first, last)
	} else {
		f.Nest(GuardScope, fmt.Sprintf("if (%s <= %s)", first, last), func() { iterate(first, last) })
	}
}

// Repeat prints a loop that runs at least once, around what body prints for the statement s.
func (f *Function) Repeat(hint string, variable *ir.Expr, first, last Value, s ir.Stmt, body func()) {
	counter, inside := f.NewName("n"), EffectsOf(s)
	head := fmt.Sprintf("for (i32 %[1]s = %[2]s; %[1]s <= %[3]s; %[1]s++)", counter, first, last)
	f.Nest(LoopScope, hint+head, func() {
		f.scope.effects = inside
		f.Apply(inside)
		f.Bind(variable.Ref, f.Here(counter, false))
		body()
	})
}

// StackSize is the number of elements in an allocation on the stack. It refuses any other.
func StackSize(s *ir.Allocate) int64 {
	size, constant := s.Size.AsInt()
	if s.Buffer.Memory != ir.Stack || !constant {
		panic(Refuse("an allocation is in memory of kind %d or has no constant size", s.Buffer.Memory))
	}
	return size
}

// AlignedArray prints an allocation on the stack that suits accesses of up to some bytes.
func (f *Function) AlignedArray(s *ir.Allocate, size int64, widestAccess int) {
	t := s.Buffer.Type
	alignment := max(s.Buffer.Alignment, min(widestAccess, FloorPowerOfTwo(int(size)*t.Bytes())))
	f.Array(s, StoredType(t), size, fmt.Sprintf(" __attribute__((aligned(%d)))", alignment))
}

// Array prints an allocation as a local array, and its body.
func (f *Function) Array(s *ir.Allocate, ctype string, size int64, attributes string) {
	f.Nest(PlainScope, "", func() {
		array := f.Here(f.NewName("b"), false)
		f.Line("%s %s[%d]%s;", ctype, array, max(size, 1), attributes)
		f.Bind(s.Buffer, array)
		f.Stmt(s.Body)
	})
}
