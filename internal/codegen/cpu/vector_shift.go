package cpu

import (
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// shiftsOnlyWords reports whether e shifts narrow lanes by counts of their own, which the processor can do only to
// wider ones. A C compiler would go lane by lane.
func (f *function) shiftsOnlyWords(e *ir.Expr) bool {
	isNarrow := e.Type.Bits == 8 && f.isa.level >= avx2 || e.Type.Bits == 16 && f.isa.level == avx2
	return (e.Text == codegen.ShiftLeft || e.Text == codegen.ShiftRight) && isNarrow && f.chunk.varies(e.Args[1])
}

// shiftInWords shifts the words once for each lane that they hold, with that lane at the top.
func (f *function) shiftInWords(e *ir.Expr) value {
	t, bits := e.Type, int(e.Type.Bits)
	count := padded(t, f.chunk.lanes) * bits / 32
	words, top := f.sizedVector(ir.UInt32, count), ^uint32(0)<<(32-bits)
	shifted, operator := words, "<<"
	if e.Text == codegen.ShiftRight {
		if operator = ">>"; t.IsInt() {
			shifted = f.vectorOf(codegen.StoredType(ir.Int32), ir.Int32.Bytes(), count)
		}
	}
	a, counts := f.vector(e.Args[0]), f.vector(e.Args[1])
	result := codegen.Inline("0")
	for low := 0; low < 32; low += bits {
		up := 32 - bits - low
		lane := codegen.Inline("(%s)((%s)%s << %d & %#xu)", shifted, words, a, up, top)
		by := codegen.Inline("(%s)((%s)%s >> %d & %d)", shifted, words, counts, low, bits-1)
		result = codegen.Inline("%s | ((%s)(%s %s %s) & %#xu) >> %d", result, words, lane, operator, by, top, up)
	}
	return f.castVector(t, "%s", result)
}
