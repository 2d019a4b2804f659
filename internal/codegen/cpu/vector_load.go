package cpu

import (
	"fmt"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// vectorLoad reads an element for each active lane, by the cheapest means that the offsets allow.
func (f *function) vectorLoad(e *ir.Expr) value {
	c, t, a := f.chunk, e.Type, f.addressOf(e.Buffer(), e.Args)
	f.vectorType(t)
	if column, ok := f.stridedLoad(t, a); ok {
		return column
	}
	switch pattern, course := c.pattern(a), c.linearCourse(a.varying, 0); {
	case c.active == nil && strideOf(pattern) == 1 && f.loadsOnce(e):
		return f.loadOnce(t, a)
	case f.suitsSegments(t, t, a):
		return f.segmentLoad(t, t, a)
	case c.active == nil && pattern != nil, strideOf(pattern) == 1 && f.ownsAllLanes(a):
		return f.patternLoad(t, a, pattern)
	case strideOf(pattern) == 1 && f.canMask(t, c.lanes):
		return f.DefineLoad(a.buffer, f.vectorType(t), "%s",
			f.maskedLoad(t, c.lanes, f.pointer(a, c.firstLane(a)), f.maskOperand(t)))
	case strideOf(pattern) == 1 && !f.Sanitize && a.buffer.Memory != ir.Stack:
		return f.loadWithinPage(t, a)
	case f.clampedRunOf(t, a) != nil:
		return f.clampedLoad(t, a)
	case course.spread < int64(f.largestWindow(t)) && (c.active == nil || course.period == 1):
		return f.windowLoad(t, a, course)
	case f.byteIndexOf(t, a) != nil:
		return f.byteTableLoad(t, a)
	case f.isSmallTable(t, a):
		return f.tableLoad(t, a)
	case c.active != nil:
		return f.maskedGather(t, a)
	}
	return f.gather(t, a)
}

const pageBytes = 4096 // at least

// loadWithinPage stands in for a masked load. A vector that has an active lane and lies within one page cannot fault.
func (f *function) loadWithinPage(t ir.Type, a address) value {
	c, pointer := f.chunk, f.pointer(a, f.chunk.firstLane(a))
	bytes := padded(t, c.lanes) * t.Bytes()
	ctype, mask := f.vectorType(t), f.vectorType(ir.UInt8.WithBits(c.active.mask.MaskBits))
	name := fmt.Sprintf("load_%d_of_%s_by_%s", c.lanes, ctype, mask)
	f.Need("static __attribute__((cold, pure, noinline)) %[1]s %[2]s(const void *p, %[3]s mask) {\n  %[1]s r = {0};\n"+
		"  for (int i = 0; i < %[4]d; i++) if (mask[i]) r[i] = ((const __typeof__(r[0]) *)p)[i];\n  return r;\n}",
		ctype, name, mask, c.lanes)
	byLane := codegen.Inline("%s(%s, %s)", name, pointer, c.active.mask)
	return f.DefineLoad(a.buffer, f.vectorType(t), "(u64)%s %% %d <= %d ? %s : %s", pointer, pageBytes, pageBytes-bytes,
		f.memoryAs(t, padded(t, c.lanes), pointer), byLane)
}

// memoryAs is count elements at a pointer, as one vector or, if they are too few for that, one integer.
func (f *function) memoryAs(t ir.Type, count int, pointer value) value {
	whole := f.sizedVector(t, count)
	if bytes := count * t.Bytes(); bytes < smallestVector {
		whole = codegen.StoredType(ir.UInt8.WithBits(8 * bytes))
	}
	f.Need("typedef %[1]s unaligned_%[1]s __attribute__((aligned(1)));", whole)
	return codegen.Inline("*(unaligned_%s *)%s", whole, pointer)
}

// denseLoad reads count elements into the first lanes.
func (f *function) denseLoad(buffer *ir.Buffer, t ir.Type, count int, pointer value) value {
	loaded := f.DefineLoad(buffer, f.sizedVector(t, count), "%s", f.denseMemory(t, count, pointer))
	return f.resize(t, loaded, count, f.chunk.lanes)
}

// denseMemory is memoryAs, but always a vector.
func (f *function) denseMemory(t ir.Type, count int, pointer value) value {
	memory := f.memoryAs(t, count, pointer)
	if bytes := count * t.Bytes(); bytes < smallestVector {
		return codegen.Inline("(%s)(%s){%s}", f.sizedVector(t, count), f.sizedVector(ir.UInt8.WithBits(8*bytes), 1), memory)
	}
	return memory
}

// mostPieces is the number of vectors up to which shuffling them beats moving single elements.
const mostPieces = 4

// patternLoad covers the elements with dense pieces that stay between the first and the last, and shuffles those.
func (f *function) patternLoad(t ir.Type, a address, pattern []int) value {
	c, first := f.chunk, f.chunk.firstLane(a)
	at := func(distance int) value { return f.pointer(a, first.Plus(arith.Linear{Constant: int64(distance)}, 1)) }
	if strideOf(pattern) == 1 {
		return f.denseLoad(a.buffer, t, c.lanes, at(0))
	}
	sorted := slices.Sorted(slices.Values(pattern))
	end := sorted[len(sorted)-1] + 1
	size := min(padded(t, c.lanes), codegen.FloorPowerOfTwo(end-sorted[0]))
	starts := cover(sorted, size, end)
	if len(starts) > mostPieces {
		base := at(0)
		elements := ir.Map(pattern, func(distance int) value { return codegen.Inline("%s[%d]", base, distance) })
		return f.DefineLoad(a.buffer, f.vectorType(t), "{%s}", codegen.List(elements))
	}
	pieces := ir.Map(starts, func(start int) value { return f.denseLoad(a.buffer, t, size, at(start)) })
	return f.rearrange(t, pieces, ir.Map(pattern, func(distance int) origin {
		piece := slices.IndexFunc(starts, func(start int) bool { return distance < start+size })
		return origin{piece, distance - starts[piece]}
	}))
}

// cover gives the starts of the fewest pieces of one size that hold some sorted places, and stop before an end.
func cover(sorted []int, size, end int) (starts []int) {
	for _, place := range sorted {
		if len(starts) == 0 || place >= starts[len(starts)-1]+size {
			starts = append(starts, min(place, end-size))
		}
	}
	return starts
}

func (f *function) canMask(t ir.Type, count int) bool {
	return f.isa.level == avx512 || f.isa.level == avx2 && t.Bytes() >= 4 && padded(t, count) == count
}

// maskOperand is the active lanes in the form that masked accesses to elements of type t take.
func (f *function) maskOperand(t ir.Type) value {
	if f.isa.level == avx512 {
		return f.maskWord(f.chunk.active.mask)
	}
	return f.resizeMask(f.chunk.active.mask, 8*t.Bytes())
}

// maskedBuiltin names the function for a masked "load" or "store". It is the same in gcc and clang.
func (f *function) maskedBuiltin(access string, t ir.Type, count int) string {
	bits := 8 * t.Bytes() * padded(t, count)
	if f.isa.level == avx512 {
		return fmt.Sprintf("__builtin_ia32_%sdqu%s%d_mask", access,
			map[int]string{1: "qi", 2: "hi", 4: "si", 8: "di"}[t.Bytes()], bits)
	}
	return "__builtin_ia32_mask" + access + sizeLetter(t) + map[int]string{256: "256"}[bits]
}

func (f *function) maskedLoad(t ir.Type, count int, pointer, mask value) value {
	if f.isa.level == avx512 {
		mask = codegen.Inline("(%s){0}, %s", f.sizedVector(codegen.BitsOf(t), count), mask)
	}
	return codegen.Inline("(%s)%s((void *)%s, %s)", f.sizedVector(t, count), f.maskedBuiltin("load", t, count),
		pointer, mask)
}
