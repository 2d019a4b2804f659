package cuda

import (
	"fmt"

	"halgo/internal/codegen"
	"halgo/internal/ir"
)

func (f *function) store(s *ir.Store) {
	if s.Linking != ir.NoLinking {
		f.LinkStore(s, f)
	} else if s.Atomic && s.Buffer.Memory != ir.Stack { // which no other thread sees
		f.AtomicStore(s, f)
	} else {
		f.Store(s)
	}
}

var atomicNames = map[ir.Op]string{
	ir.OpAdd: "Add", ir.OpMin: "Min", ir.OpMax: "Max", ir.OpAnd: "And", ir.OpOr: "Or", ir.OpXor: "Xor",
}

func (*function) AtomicInstruction(op ir.Op, t ir.Type) string {
	name := atomicNames[op]
	if name == "" || t.Bits < 32 || t.IsFloat() && op != ir.OpAdd {
		return ""
	}
	if t.IsInt() && op != ir.OpMin && op != ir.OpMax {
		t = codegen.BitsOf(t)
	}
	return fmt.Sprintf("atomic%s((%[2]s *)&%%s, (%[2]s)%%s);", name, codegen.StoredType(t))
}

func (f *function) CompareAndSwap(t ir.Type) string {
	if t.Bits >= 32 || t.Bits == 16 && f.architecture >= firstWithHalfWordSwap {
		return "const u64 expected = *seen;\n  *seen = atomicCAS(p, *seen, wanted);\n  return *seen == expected;"
	}
	// The hardware swaps whole words, so the neighbors are written back as they are.
	return `u32 *const word = (u32 *)((char *)p - ((u64)p & 3));
  const u32 shift = 8 * ((u64)p & 3), others = *(volatile u32 *)word & ~(((1u << 8 * sizeof *p) - 1) << shift);
  const u32 expected = others | (u32)*seen << shift, found = atomicCAS(word, expected, others | (u32)wanted << shift);
  *seen = found >> shift;
  return found == expected;`
}

// StaleLoad implements codegen.Atomics. A volatile load passes the L1 cache by, and those of one address take turns.
func (*function) StaleLoad() string { return "__ldca(p)" }
