package cpu

import (
	"math"
	"slices"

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

// byteIndexOf gives as a byte the index into a table of up to 256 bytes that all exist, or nil if there is none or
// the vector is too short to gain by shuffles.
func (f *function) byteIndexOf(t ir.Type, a address) *ir.Expr {
	const farthest = 1 << 30
	if t.Bytes() != 1 || f.isa.level == portable || f.isa.level == avx512 || f.Sanitize || len(a.varying.Terms) != 1 ||
		a.varying.Terms[0].Coefficient != 1 {
		return nil
	}
	index := a.varying.Terms[0].Atom
	for index.Op == ir.OpCast && index.Args[0].Type.IsInteger() && !arith.Wraps(index) {
		index = index.Args[0]
	}
	least, most := arith.Range(index)
	first, last := arith.Range(a.uniform.Expr(a.t))
	if least != 0 || most > math.MaxUint8 || first < 0 || last > farthest ||
		index.Type.Bits > 16 && f.chunk.low16(index) == nil {
		return nil
	}
	pieces := most/segmentBytes + 1
	if last+pieces*segmentBytes > int64(a.buffer.Elements) || pieces > int64(f.chunk.lanes) {
		return nil
	}
	return ir.Cast(ir.UInt8, index)
}

// byteTableLoad shuffles each 16 bytes of a table in turn. A shuffle gives zero for the lanes whose index has run out,
// so the differences between pieces add up to the right entry. Each half of the table takes its own lanes.
func (f *function) byteTableLoad(t ir.Type, a address) value {
	const half = 8 // pieces
	indices, ctype := f.vector(f.byteIndexOf(t, a)), f.vectorType(t)
	_, most := arith.Range(a.varying.Expr(a.t))
	pieces, segments := int(most)/segmentBytes+1, max(f.chunk.lanes/segmentBytes, 1)
	piece := func(i int) value {
		return f.joinSegments(slices.Repeat([]value{f.DefineLoad(a.buffer, f.sizedVector(t, segmentBytes), "%s",
			f.memoryAs(t, segmentBytes, f.pointer(a, arith.Linear{Constant: int64(i * segmentBytes)})))}, segments))
	}
	halves := sequence((pieces+half-1)/half, func(h int) (total value) {
		places := f.Define(ctype, "%s & 127", indices)
		for i := h * half; i < min(pieces, (h+1)*half); i++ {
			difference := f.Define(ctype, "%s", piece(i))
			if i%half > 0 {
				difference, places = f.Define(ctype, "%s ^ %s", difference, piece(i-1)), f.Define(ctype, "%s - 16", places)
			}
			part := f.Define(ctype, "%s", f.assembly(ctype, "pshufb", difference, places))
			if i%half > 0 {
				part = f.Define(ctype, "%s ^ %s", total, part)
			}
			total = part
		}
		return total
	})
	if len(halves) == 1 {
		return halves[0]
	}
	return f.blend(t, f.compare(ir.OpLT, ir.Int8, indices, f.broadcast(t, value{Text: "0"})), halves[1], halves[0])
}
