package cpu

import (
	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// isSmallTable reports whether every element that any lane could ask for exists, and permuting them all
// beats a load for each lane. One permutation covers a window, and costs about two such loads.
func (f *function) isSmallTable(t ir.Type, a address) bool {
	const farthest = 1 << 30
	if f.isa.level < avx512 {
		return false
	}
	least, most := arith.Range(a.varying.Expr(a.t))
	first, last := arith.Range(a.uniform.Expr(a.t))
	if min(least, first) < -farthest || max(most, last) > farthest {
		return false
	}
	return first+least >= 0 && last+most < int64(a.buffer.Elements) &&
		most-least < int64(f.largestWindow(t)*f.chunk.lanes/2)
}

// tableLoad holds a table in registers, and has each lane pick its element from the window that it falls in.
func (f *function) tableLoad(t ir.Type, a address) value {
	least, most := arith.Range(a.varying.Expr(a.t))
	size, count := int(most-least)+1, f.largestWindow(t)/2
	lanes, all := f.chunk.lanes, f.isa.vectorBytes()/4
	register := func(start int) value {
		pointer := f.pointer(a, arith.Linear{Constant: least + int64(start)})
		mask := codegen.Inline("%dull", uint64(1)<<min(max(size-start, 0), count)-1)
		return f.DefineLoad(a.buffer, f.sizedVector(f.permutable(t), count), "(%s)%s",
			f.sizedVector(f.permutable(t), count), f.permutableLoad(t, count, pointer, mask))
	}
	positions := f.defineVector(ir.UInt32, "%s - (u32)%d", f.low32(a.varying), least)
	var picked value
	for start := 0; start < size; start += 2 * count {
		permuted := f.Define(f.sizedVector(ir.UInt32, all), "%s", f.ternary(f.sizedVector(ir.UInt32, all),
			"vpermi2"+sizeLetter(f.permutable(t)), register(start), register(start+count),
			f.resize(ir.UInt32, positions, lanes, all)))
		permuted = f.defineVector(ir.UInt32, "%s", f.resize(ir.UInt32, permuted, all, lanes))
		if start > 0 {
			permuted = f.blend(ir.UInt32, f.defineMask(32, "%s >= %d", positions, start), permuted, picked)
		}
		picked = permuted
	}
	return f.fromWords(t, picked)
}
