package cpu

import (
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// Before AVX-512 a masked store is slow, and the next load waits for it. An array that a function allocates for itself
// has no other writer, so with a vector of padding at each end its vectors can be read and written back whole.

// padding is the elements at each end of an allocation: none, unless some lanes of a vector may skip a store to it.
func (f *function) padding(s *ir.Allocate) int {
	var isMasked func(inner ir.Stmt, lane *ir.Expr) bool
	isMasked = func(inner ir.Stmt, lane *ir.Expr) (found bool) {
		switch inner := inner.(type) {
		case *ir.For:
			if inner.Kind == ir.Parallel {
				return false
			} else if inner.Kind == ir.Vectorized {
				lane = inner.Var
			}
		case *ir.If:
			if lane != nil && inner.Cond.Uses(lane) {
				return codegen.EffectsOf(inner).Writes[s.Buffer]
			}
		}
		ir.Children(inner, nil, func(child ir.Stmt) { found = found || isMasked(child, lane) })
		return found
	}
	if f.isa.level != avx2 || f.Sanitize || f.enclosing != nil || s.Buffer.Type.IsBool() || !isMasked(s.Body, nil) {
		return 0
	}
	f.padded[s.Buffer] = true
	return f.isa.vectorBytes() / s.Buffer.Type.Bytes()
}

func (f *function) stackArray(s *ir.Allocate) {
	size, padding := codegen.StackSize(s), f.padding(s)
	if padding == 0 {
		f.AlignedArray(s, size, f.isa.vectorBytes())
		return
	}
	f.Nest(codegen.PlainScope, "", func() {
		array := f.Here(f.NewName("b"), false)
		f.Line("%s %s_padded[%d] __attribute__((aligned(%d))), *const %[2]s = %[2]s_padded + %[5]d;",
			codegen.StoredType(s.Buffer.Type), array, size+2*int64(padding), f.isa.vectorBytes(), padding)
		f.Bind(s.Buffer, array)
		f.Stmt(s.Body)
	})
	delete(f.padded, s.Buffer)
}
