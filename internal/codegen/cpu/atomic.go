package cpu

import (
	"slices"

	"halgo/internal/ir"
)

func (f *function) store(s *ir.Store) {
	if s.Linking != ir.NoLinking {
		f.LinkStore(s, f)
	} else if s.Atomic && f.contended(s.Buffer) {
		f.AtomicStore(s, f)
	} else {
		f.Store(s)
	}
}

// contended reports whether another thread may be using buffer.
func (f *function) contended(buffer *ir.Buffer) bool {
	f.Lookup(buffer)
	return f.Caller != nil && slices.Contains(f.Captured, ir.Referent(buffer))
}

func (*function) AtomicInstruction(op ir.Op, t ir.Type) string {
	name := map[ir.Op]string{ir.OpAdd: "add", ir.OpAnd: "and", ir.OpOr: "or", ir.OpXor: "xor"}[op]
	if name == "" || t.IsFloat() {
		return ""
	}
	return "__atomic_fetch_" + name + "(&%s, %s, __ATOMIC_RELAXED);"
}

func (*function) CompareAndSwap(ir.Type) string {
	return "return __atomic_compare_exchange_n(p, seen, wanted, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED);"
}

// StaleLoad implements codegen.Atomics.
func (*function) StaleLoad() string { return "*(volatile i32 *)p" }
