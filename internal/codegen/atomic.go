package codegen

import (
	"halgo/internal/idiom"
	"halgo/internal/ir"
)

// UpdateOf recognizes a store that combines the element with something else by an operator of its own type.
func UpdateOf(s *ir.Store) (idiom.Fold, bool) {
	fold, ok := idiom.StoreFold(s)
	return fold, ok && s.Linking == ir.NoLinking && !s.Buffer.Type.IsBool() && !IsHalf(s.Buffer.Type)
}

// Atomics is how a dialect updates memory that other threads use.
type Atomics interface {
	// AtomicInstruction is the format of a statement that applies op to an element and an operand, if there is one.
	AtomicInstruction(op ir.Op, t ir.Type) string

	// CompareAndSwap is the body of a function of p, seen and wanted. If *p is *seen, it stores wanted there and
	// returns true; otherwise it updates *seen.
	CompareAndSwap(t ir.Type) string

	// StaleLoad is the cheapest expression for a value that the i32 at p has had during the kernel.
	StaleLoad() string
}

// AtomicStore prints a store as one instruction or, if there is none, as a loop of compare-and-swap.
func (f *Function) AtomicStore(s *ir.Store, atomics Atomics) {
	defer f.Changed(s.Buffer)
	t, element := s.Buffer.Type, f.Element(s.Buffer, s.Index)
	if u, ok := UpdateOf(s); ok {
		if format := atomics.AtomicInstruction(u.Op, t); format != "" {
			f.Line(format, element, f.Scalar(u.Operand))
			return
		}
	}

	old := ir.Load(s.Buffer, s.Index...)
	ir.Visitor(func(e *ir.Expr) bool { // what does not depend on the element happens once
		if !e.Uses(old) {
			f.Scalar(e)
		}
		return e != old && e.Uses(old)
	})(s.Value)
	word, seen := StoredType(BitsOf(t)), f.NewName("t")
	f.Line("%[1]s %[2]s = *(volatile %[1]s *)&%[3]s;", word, seen, element)
	f.Nest(BranchScope, "for (;;)", func() {
		current := f.Pin(ScalarType(t), "%s", f.FromBits(t, seen))
		f.scalars.Get(old, func(*ir.Expr) Value { return current })
		f.needSwap(t, atomics)
		wanted := f.Pin(word, "%s", f.ToBits(t, f.Scalar(s.Value).Text))
		f.Line("if (%s == %s) break;", wanted, seen) // as a minimum soon is, which then contends for nothing
		f.Line("if (swap_%[1]s((%[1]s *)&%[2]s, &%[3]s, %[4]s)) break;", word, element, seen, wanted)
	})
}

func (f *Function) needSwap(t ir.Type, atomics Atomics) {
	f.NeedFunction("int swap_%[1]s(%[1]s *p, %[1]s *seen, %[1]s wanted) {\n  %[2]s\n}", StoredType(BitsOf(t)),
		atomics.CompareAndSwap(t))
}
