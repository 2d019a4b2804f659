package codegen

import (
	"fmt"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// vectorLoad reads an element for each active lane, by the cheapest means that the offsets allow.
func (f *function) vectorLoad(e *ir.Expr) value {
	c, t, a := f.chunk, e.Type, f.addressOf(e.Buffer(), e.Args)
	f.vectorType(t)
	pattern := c.pattern(a)
	if c.mask != nil {
		if strideOf(pattern) == 1 && f.canMask(t, c.lanes) {
			return f.maskedLoad(a.buffer, t, c.lanes, f.pointer(a, c.firstLane(a)), f.maskOperand(t))
		}
		return f.gather(t, a)
	}
	if pattern != nil {
		return f.patternLoad(t, a, pattern)
	}
	if course := c.linearCourse(a.varying, 0); course.spread < int64(f.isa.vectorBytes()/4) && t.Bytes() <= 4 && !f.Sanitize {
		if window := max(8, c.lanes, 2*floorPowerOfTwo(int(course.spread))); f.canMask(t, window) {
			return f.windowLoad(t, a, course, window)
		}
	}
	return f.gather(t, a)
}

// memoryAs is count elements at a pointer, as one vector or, if they are too few for that, one integer.
func (f *function) memoryAs(t ir.Type, count int, pointer value) value {
	whole := f.sizedVector(t, count)
	if bytes := count * t.Bytes(); bytes < smallestVector {
		whole = storedType(ir.UInt8.WithBits(8 * bytes))
	}
	f.need("typedef %[1]s unaligned_%[1]s __attribute__((aligned(1)));", whole)
	return inline("*(unaligned_%s *)%s", whole, pointer)
}

// denseLoad reads count elements into the first lanes.
func (f *function) denseLoad(buffer *ir.Buffer, t ir.Type, count int, pointer value) value {
	memory, ctype := f.memoryAs(t, count, pointer), f.sizedVector(t, count)
	if bytes := count * t.Bytes(); bytes < smallestVector {
		memory = inline("(%s)(%s){%s}", ctype, f.sizedVector(ir.UInt8.WithBits(8*bytes), 1), memory)
	}
	return f.resize(t, f.defineLoad(buffer, ctype, "%s", memory), count, f.chunk.lanes)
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
	size := min(padded(t, c.lanes), floorPowerOfTwo(end-sorted[0]))
	var starts []int
	for _, distance := range sorted {
		if len(starts) == 0 || distance >= starts[len(starts)-1]+size {
			starts = append(starts, min(distance, end-size))
		}
	}
	if len(starts) > mostPieces {
		base := at(0)
		elements := ir.Map(pattern, func(distance int) value { return inline("%s[%d]", base, distance) })
		return f.defineLoad(a.buffer, f.vectorType(t), "{%s}", list(elements))
	}
	pieces := ir.Map(starts, func(start int) value { return f.denseLoad(a.buffer, t, size, at(start)) })
	return f.rearrange(t, pieces, ir.Map(pattern, func(distance int) origin {
		piece := slices.IndexFunc(starts, func(start int) bool { return distance < start+size })
		return origin{piece, distance - starts[piece]}
	}))
}

func (f *function) canMask(t ir.Type, count int) bool {
	return f.isa.level == avx512 || f.isa.level == avx2 && t.Bytes() >= 4 && padded(t, count) == count
}

// maskOperand is the active lanes in the form that masked accesses to elements of type t take.
func (f *function) maskOperand(t ir.Type) value {
	if f.isa.level == avx512 {
		return f.maskWord(*f.chunk.mask)
	}
	return f.resizeMask(*f.chunk.mask, 8*t.Bytes())
}

// maskedBuiltin names the function for a masked "load" or "store". It is the same in gcc and clang.
func (f *function) maskedBuiltin(access string, t ir.Type, count int) string {
	bits := 8 * t.Bytes() * padded(t, count)
	if f.isa.level == avx512 {
		return fmt.Sprintf("__builtin_ia32_%sdqu%s%d_mask", access, map[int]string{1: "qi", 2: "hi", 4: "si", 8: "di"}[t.Bytes()], bits)
	}
	return "__builtin_ia32_mask" + access + sizeLetter(t) + map[int]string{256: "256"}[bits]
}

func (f *function) maskedLoad(buffer *ir.Buffer, t ir.Type, count int, pointer, mask value) value {
	if f.isa.level == avx512 {
		mask = inline("(%s){0}, %s", f.sizedVector(bitsOf(t), count), mask)
	}
	ctype := f.sizedVector(t, count)
	return f.defineLoad(buffer, ctype, "(%s)%s((void *)%s, %s)", ctype, f.maskedBuiltin("load", t, count), pointer, mask)
}

// windowLoad reads from the lowest lane's element to the highest's, at most window of them, and permutes those.
func (f *function) windowLoad(t ir.Type, a address, course course, window int) value {
	c := f.chunk
	least, most := c.ends(a.varying.Expr(a.t), course)
	last := f.scalar(arith.Sub(most, least))
	mask := inline("(2u << %s) - 1", last)
	if f.isa.level < avx512 {
		mask = inline("(%s){0,1,2,3,4,5,6,7} <= (i32)%s", f.vectorOf("i32", 4, window), last)
	}
	elements := f.maskedLoad(a.buffer, t, window, f.pointer(a, arith.Modular(least)), mask)

	words := f.sizedVector(ir.UInt32, window)
	if t.Bytes() < 4 {
		elements = f.assembly(words, "pmovzx"+sizeLetter(t)+"d", elements)
	}
	positions := f.defineVector(ir.UInt32, "%s - (u32)%s", f.low32(a.varying), f.scalar(least))
	permuted := f.assembly(words, "permd", f.resize(ir.UInt32, positions, c.lanes, window), f.define(words, "(%s)%s", words, elements))
	return f.fromWords(t, f.resize(ir.UInt32, f.define(words, "%s", permuted), window, c.lanes))
}

// fromWords is the elements whose bits are at the low end of 32-bit lanes.
func (f *function) fromWords(t ir.Type, words value) value {
	return f.castVector(t, "%s", f.convertInteger(words, ir.UInt32, bitsOf(t)))
}

func (f *function) gather(t ir.Type, a address) value {
	c, base := f.chunk, f.lookup(a.buffer)
	offsets, offsetType := f.offsets(a)
	switch {
	case f.isa.level < avx2 || f.Sanitize || offsetType != ir.Int32 || c.lanes < 4 || t.Bytes() > 4:
	case t.Bytes() == 4:
		return f.fromWords(t, f.gatherWords(a.buffer, base, offsets))
	default:
		// An aligned word lies in one page, so reading all of it cannot fault.
		shift := 3 - t.Bytes()
		elements := f.defineVector(ir.Int32, "%s + (u32)(((u64)%s & 3) / %d)", offsets, base, t.Bytes())
		words := f.gatherWords(a.buffer, inline("((u64)%s & -4)", base), f.castVector(ir.Int32, "%s >> %d", f.signed(ir.Int32, elements), shift))
		return f.fromWords(t, f.defineVector(ir.UInt32, "%s >> (%s << %d & 31)", words, elements, 5-shift))
	}
	if c.mask != nil {
		read := inline("if (%s[i]) r[i] = %s[%s]", *c.mask, base, laneOf(offsetType, offsets, "i"))
		return f.defineLoad(a.buffer, f.vectorType(t), "%s", f.eachLane(t, read))
	}
	elements := sequence(c.lanes, func(i int) value { return inline("%s[%s]", base, laneOf(offsetType, offsets, i)) })
	return f.defineLoad(a.buffer, f.vectorType(t), "{%s}", list(elements))
}

func (f *function) gatherWords(buffer *ir.Buffer, base, offsets value) value {
	lanes, words := f.chunk.lanes, f.vectorType(ir.UInt32)
	builtin, mask := fmt.Sprintf("__builtin_ia32_gather3siv%dsi", lanes), value{text: "-1"}
	switch {
	case f.isa.level == avx2:
		f.need(`#ifdef __clang__
#define __builtin_ia32_gathersiv4si __builtin_ia32_gatherd_d
#define __builtin_ia32_gathersiv8si __builtin_ia32_gatherd_d256
#endif`)
		builtin, mask = fmt.Sprintf("__builtin_ia32_gathersiv%dsi", lanes), inline("~(%s){0}", words)
	case lanes == 16:
		builtin = "__builtin_ia32_gathersiv16si"
	}
	if f.chunk.mask != nil {
		mask = f.maskOperand(ir.UInt32)
	}
	return f.defineLoad(buffer, words, "(%[1]s)%[2]s((%[1]s){0}, (void *)%[3]s, %[4]s, %[5]s, 4)", words, builtin, base, offsets, mask)
}
