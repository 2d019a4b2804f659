package ir

import (
	"fmt"
	"strings"
)

// Prints statements.

var loopKindNames = [...]string{"for", "parallel", "vectorized", "unrolled", "gpu_block", "gpu_thread", "gpu_lane"}

func (k LoopKind) String() string { return loopKindNames[k] }

func (m Memory) String() string { return [...]string{"External", "Heap", "Stack", "GPUShared"}[m] }

// Format prints a statement for people, with each kernel where it is launched.
func Format(s Stmt) string {
	var f formatter
	f.stmt(s)
	return f.String()
}

type formatter struct {
	strings.Builder
	depth int
}

func (f *formatter) line(format string, args ...any) {
	fmt.Fprintf(f, "%s%s\n", strings.Repeat(" ", f.depth), fmt.Sprintf(format, args...))
}

func (f *formatter) nested(body Stmt, format string, args ...any) {
	f.line(format+" {", args...)
	f.depth++
	f.stmt(body)
	f.depth--
	f.line("}")
}

func joined(exprs []*Expr) string { return strings.Join(Map(exprs, (*Expr).String), ", ") }

func (a ExternArg) String() string {
	if a.Scalar != nil {
		return a.Scalar.String()
	}
	return a.Buffer.Name + strings.Join(Map(a.Dims, func(dim [3]*Expr) string { return "[" + joined(dim[:2]) + "]" }), "")
}

func (f *formatter) stmt(s Stmt) {
	switch s := s.(type) {
	case Block:
		Children(s, nil, f.stmt)
	case *Let:
		f.line("let %v = %v", s.Var.Ref.Label(), s.Value)
	case *For:
		f.nested(s.Body, "%v (%v, %v, %v)", s.Kind, s.Var, s.Min, s.Max)
	case *Turn:
		f.stmt(s.Body)
		f.line("break unless %s.%d", s.Flag.Name, s.Flag.ID)
	case *Proceed:
		f.line("%s.%d", s.Flag.Name, s.Flag.ID)
	case *If:
		f.nested(s.Then, "if (%v)", s.Cond)
		if s.Else != nil {
			f.nested(s.Else, "else")
		}
	case *Allocate:
		f.line("allocate %s[%v * %v] in %v", s.Buffer.Name, s.Buffer.Type, s.Size, s.Buffer.Memory)
		f.stmt(s.Body)
		f.line("free %s", s.Buffer.Name)
	case *Store:
		prefix := ""
		if s.Atomic {
			prefix = [...]string{NoLinking: "atomic ", Joins: "join ", Flattens: "flatten "}[s.Linking]
		}
		f.line("%s%s[%s] = %v", prefix, s.Buffer.Name, joined(s.Index), s.Value)
	case *Evaluate:
		f.line("%v", s.Value)
	case *Barrier:
		f.line("gpu_thread_barrier()")
	case *Produce:
		f.nested(s.Body, "produce %s", s.Name)
	case *Memoized:
		f.nested(s.Body, "unless_memoized %s(%s)", s.Memo.Buffers[0].Name, joined(s.Memo.Key))
	case *Extern:
		if args := strings.Join(Map(s.Args, ExternArg.String), ", "); s.IsQuery {
			f.line("let %s = bounds_query %s(%s)", joined(s.Results), s.Name, args)
		} else {
			f.line("extern %s(%s)", s.Name, args)
		}
	case *Assert:
		f.line("assert(%v, %s)", s.Cond, joined(s.Message))
	case *Launch:
		if s.Kernel.CUDA == nil {
			f.nested(s.Kernel.Body, "kernel")
		} else {
			f.nested(s.Kernel.Body, "kernel<CUDA> gpu_blocks(%s) gpu_threads(%s) shared_bytes(%v)",
				joined(s.Grid[:]), joined(s.Threads[:]), s.SharedBytes)
		}
	}
}
