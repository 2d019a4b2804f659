package codegen

import (
	"fmt"
	"slices"

	"halgo/internal/ir"
)

// contended reports whether another thread may be using buffer.
func (f *function) contended(buffer *ir.Buffer) bool {
	if f.cuda {
		return buffer.Memory != ir.Stack
	}
	f.lookup(buffer)
	return f.caller != nil && slices.Contains(f.captured, ir.Referent(buffer))
}

// update is a store's value seen as: what was there, op, operand.
type update struct {
	op      ir.Op
	operand *ir.Expr
}

// updateOf recognizes a store that combines the element with something else by an associative operator.
func updateOf(s *ir.Store) (update, bool) {
	old, op := ir.Load(s.Buffer, s.Index...), s.Value.Op
	if op == ir.OpSub {
		op = ir.OpAdd
	}
	associative := slices.Contains([]ir.Op{ir.OpAdd, ir.OpMul, ir.OpMin, ir.OpMax, ir.OpAnd, ir.OpOr, ir.OpXor}, op)
	if !associative || old.Type.IsBool() || isHalf(old.Type) {
		return update{}, false
	}
	var operand *ir.Expr
	for e := s.Value; e != old; {
		if e.Op != op && (e.Op != ir.OpSub || op != ir.OpAdd) {
			return update{}, false
		}
		inner, other := e.Args[0], e.Args[1]
		if e.Op == op && other.Uses(old) {
			inner, other = other, inner
		}
		if other.Uses(old) {
			return update{}, false
		}
		if e.Op == ir.OpSub {
			other = ir.Negate(other)
		}
		if operand != nil {
			other = ir.Apply(op, other, operand)
		}
		e, operand = inner, other
	}
	return update{op, operand}, true
}

func (f *function) atomicStore(s *ir.Store) {
	t, element := s.Buffer.Type, f.element(s.Buffer, s.Index)
	if u, ok := updateOf(s); ok {
		if format := f.atomicInstruction(u.op, t); format != "" {
			f.line(format, element, f.scalar(u.operand))
			return
		}
	}

	old := ir.Load(s.Buffer, s.Index...)
	ir.Visitor(func(e *ir.Expr) bool { // what does not depend on the element happens once
		if !e.Uses(old) {
			f.scalar(e)
		}
		return e != old && e.Uses(old)
	})(s.Value)
	word, seen := storedType(bitsOf(t)), f.newName("t")
	f.line("%[1]s %[2]s = *(volatile %[1]s *)&%[3]s;", word, seen, element)
	f.nest(branchScope, "for (;;)", func() {
		current := f.pin(scalarType(t), "%s", f.fromBits(t, seen))
		f.scalars.get(old, func(*ir.Expr) value { return current })
		f.line("if (%s((%s *)&%s, &%s, %s)) break;", f.compareAndSwap(t), word, element, seen, f.toBits(t, f.scalar(s.Value).text))
	})
}

// atomicInstruction is the format of a statement that applies op to an element and an operand, if there is one.
func (u *unit) atomicInstruction(op ir.Op, t ir.Type) string {
	if !u.cuda {
		name := map[ir.Op]string{ir.OpAdd: "add", ir.OpAnd: "and", ir.OpOr: "or", ir.OpXor: "xor"}[op]
		if name == "" || t.IsFloat() {
			return ""
		}
		return "__atomic_fetch_" + name + "(&%s, %s, __ATOMIC_RELAXED);"
	}
	name := map[ir.Op]string{ir.OpAdd: "Add", ir.OpMin: "Min", ir.OpMax: "Max", ir.OpAnd: "And", ir.OpOr: "Or", ir.OpXor: "Xor"}[op]
	if name == "" || t.Bits < 32 || t.IsFloat() && op != ir.OpAdd {
		return ""
	}
	if t.IsInt() && op != ir.OpMin && op != ir.OpMax {
		t = bitsOf(t)
	}
	return fmt.Sprintf("atomic%s((%[2]s *)&%%s, (%[2]s)%%s);", name, storedType(t))
}

// compareAndSwap names a function that stores a word if memory holds *seen, and otherwise updates *seen.
func (u *unit) compareAndSwap(t ir.Type) string {
	body := "return __atomic_compare_exchange_n(p, seen, wanted, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED);"
	const firstWithHalfWords = 70
	if u.cuda && (t.Bits >= 32 || t.Bits == 16 && u.Architecture >= firstWithHalfWords) {
		body = "const u64 expected = *seen;\n  *seen = atomicCAS(p, *seen, wanted);\n  return *seen == expected;"
	} else if u.cuda {
		// The hardware swaps whole words, so the neighbors are written back as they are.
		body = `u32 *const word = (u32 *)((char *)p - ((u64)p & 3));
  const u32 shift = 8 * ((u64)p & 3), others = *(volatile u32 *)word & ~(((1u << 8 * sizeof *p) - 1) << shift);
  const u32 expected = others | (u32)*seen << shift, found = atomicCAS(word, expected, others | (u32)wanted << shift);
  *seen = found >> shift;
  return found == expected;`
	}
	word := storedType(bitsOf(t))
	u.needFunction("int swap_%[1]s(%[1]s *p, %[1]s *seen, %[1]s wanted) {\n  %[2]s\n}", word, body)
	return "swap_" + word
}
