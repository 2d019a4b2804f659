package cpu

import (
	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// A window is a run of elements that is read whole and then permuted, in place of a load for each lane.

// largestWindow is the most elements that one instruction can permute after masked loads.
func (f *function) largestWindow(t ir.Type) int {
	if f.Sanitize || t.Bytes() > 4 || !f.canMask(t, 8) {
		return 0
	}
	if f.isa.level == avx512 {
		return 2 * f.isa.vectorBytes() / f.permutable(t).Bytes()
	}
	return f.isa.vectorBytes() / f.permutable(t).Bytes()
}

// permutable is the narrowest type that holds a t and whose lanes can be permuted.
func (f *function) permutable(t ir.Type) ir.Type {
	if t.Bytes() == 1 && !f.isa.vbmi {
		return ir.UInt16
	}
	return codegen.BitsOf(t)
}

// permutableLoad reads those of count elements that a mask allows, as lanes that can be permuted.
func (f *function) permutableLoad(t ir.Type, count int, pointer, mask value) value {
	elements := f.maskedLoad(t, count, pointer, mask)
	if unit := f.permutable(t); unit.Bytes() > t.Bytes() {
		return f.assembly(f.sizedVector(unit, count), "pmovzxbw", elements)
	}
	return elements
}

// window reads elements 0 to last, which is less than size, and gives each 32-bit lane the one at its position.
func (f *function) window(t ir.Type, size int, pointer, last, positions value) value {
	unit, lanes := f.permutable(t), f.chunk.lanes
	bytes := min(f.isa.vectorBytes(), max(32, 4*lanes, 2*codegen.FloorPowerOfTwo(size-1)*unit.Bytes()))
	count, words := bytes/unit.Bytes(), f.sizedVector(ir.UInt32, bytes/4)
	mask := f.Define("u64", "(2ull << (%s & %d)) - 1", last, count-1)
	if f.isa.level < avx512 {
		mask = codegen.Inline("(%s){0,1,2,3,4,5,6,7} <= (i32)%s", f.vectorOf("i32", 4, count), last)
	}
	positions = f.resize(ir.UInt32, positions, lanes, bytes/4)
	var permuted value
	if size > count {
		reachesUpper := f.Define("u64", "-(u64)(%s >= %d)", last, count)
		lower := f.permutableLoad(t, count, pointer, codegen.Inline("%s | %s", mask, reachesUpper))
		upper := f.permutableLoad(t, count, codegen.Inline("(%s + %d)", pointer, count),
			codegen.Inline("%s & %s", mask, reachesUpper))
		permuted = f.ternary(words, "vpermi2"+sizeLetter(unit), lower, upper, positions)
	} else {
		permuted = f.assembly(words, "perm"+sizeLetter(unit), positions, f.permutableLoad(t, count, pointer, mask))
	}
	return f.resize(ir.UInt32, permuted, bytes/4, lanes)
}

// windowLoad reads from the lowest lane's element to the highest's, and permutes those.
func (f *function) windowLoad(t ir.Type, a address, course course) value {
	least, most := f.chunk.ends(a.varying.Expr(a.t), course)
	positions := f.defineVector(ir.UInt32, "%s - (u32)%s", f.low32(a.varying), f.Scalar(least))
	words := f.window(t, int(course.spread)+1, f.pointer(a, arith.Modular(least)),
		f.Scalar(arith.Sub(most, least)), positions)
	return f.fromWords(t, f.DefineLoad(a.buffer, f.vectorType(ir.UInt32), "%s", words))
}

// fromWords is the elements whose bits are at the low end of 32-bit lanes.
func (f *function) fromWords(t ir.Type, words value) value {
	if t.Bytes() == 4 {
		return f.castVector(t, "%s", words)
	}
	return f.convertInteger(words, ir.UInt32, codegen.BitsOf(t))
}
