package cpu

import (
	"fmt"
	"math"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// gather reads an element at any offset for every lane.
//
// On most processors the gather instructions are no faster than single loads, which can moreover share their
// indices between gathers.
func (f *function) gather(t ir.Type, a address) value {
	c := f.chunk
	if f.WideOffsets {
		offsets, offsetType := f.offsets(a)
		return f.DefineLoad(a.buffer, f.vectorType(t), "%s", f.elements(t, t, f.Lookup(a.buffer), offsetType, offsets))
	}
	if c.wrapsAround(a) {
		return f.denseOrGathered(t, a)
	}
	if run, place := f.gatheredRun(t, a); len(run) > 1 {
		return f.fromWords(t, f.defineVector(ir.UInt32, "%s.element[%d]", f.gatherRun(t, run), place))
	}
	if f.isa.fastGather && f.canGather(t) {
		return f.maskedGather(t, a)
	}
	pointer, positions := f.fromAnyOrigin(a)
	// With AVX2 a window gains little, and its test leaves a loop over taps short of registers.
	isInLoop := !slices.Contains(codegen.Flatten(c.body), c.statement)
	if f.largestWindow(t) == 0 || !c.resamples(a) || f.isa.level == avx2 && isInLoop {
		return f.DefineLoad(a.buffer, f.vectorType(t), "%s", f.elements(t, t, pointer, ir.Int32, positions))
	}
	const mostInline = 4 // gathers in a body
	var apart value
	if len(f.companions(a.buffer)) <= mostInline {
		apart = f.elements(ir.UInt32, codegen.BitsOf(t), pointer, ir.Int32, positions)
	} else {
		apart = f.elementsOutOfLine(ir.UInt32, t, pointer, positions)
	}
	fits, window := f.windowOf(t, a)
	return f.fromWords(t, f.DefineLoad(a.buffer, f.vectorType(ir.UInt32), "%s ? %s : %s", fits, window(0), apart))
}

// windowOf tests whether the lanes fall in one window, and can read that or one further on. The test depends on a
// scale factor, so a branch on it is easy to predict.
func (f *function) windowOf(t ir.Type, a address) (fits value, window func(distance int) value) {
	size, lanes := f.largestWindow(t), f.spilled(ir.Int32, f.low32(a.varying))
	last := f.Define("u32", "(u32)%[1]s.lane[%[2]d] - %[1]s.lane[0]", lanes, f.chunk.lanes-1)
	pointer, positions := f.fromFirstLane(a)
	fits = codegen.Inline("%s < %d && !%s", last, size, f.maskWord(f.defineMask(32, "%s > %s", positions, last)))
	return fits, func(distance int) value {
		return f.window(t, size, codegen.Inline("(%s + %d)", pointer, distance), last, positions)
	}
}

// wrapsAround reports whether a coordinate is the remainder of the lane's by a size, as at a mirrored or repeated edge.
func (c *chunk) wrapsAround(a address) (found bool) {
	terms := a.varying.Terms
	if len(terms) != 1 || terms[0].Coefficient != 1 || terms[0].Atom.Has(ir.ReadsMemory|ir.HasFloat) {
		return false
	}
	ir.Visitor(func(e *ir.Expr) bool {
		found = found || e.Op == ir.OpMod && e.Args[1].Op != ir.OpConst && c.varies(e.Args[0]) && c.isAffine(e.Args[0])
		return !found && c.varies(e)
	})(terms[0].Atom)
	return found
}

// denseOrGathered reads one vector if the lanes turn out to be consecutive, as most near such an edge are.
func (f *function) denseOrGathered(t ir.Type, a address) value {
	pointer, positions := f.fromFirstLane(a)
	isDense := f.isAllZero(f.defineVector(ir.UInt32, "%s - %s", positions, f.vector(f.chunk.lane)))
	return f.DefineLoad(a.buffer, f.vectorType(t), "%s ? %s : %s", isDense, f.denseMemory(t, f.chunk.lanes, pointer),
		f.elementsOutOfLine(t, t, pointer, positions))
}

// resamples reports whether one coordinate is computed from the lane's number by rounding a float.
func (c *chunk) resamples(a address) bool {
	terms := a.varying.Terms
	return len(terms) == 1 && terms[0].Coefficient > 0 && c.variation(terms[0].Atom) == byLane &&
		terms[0].Atom.Has(ir.HasFloat) && !terms[0].Atom.Has(ir.ReadsMemory)
}

// fromAnyOrigin gives an address and each lane's distance from it, which fits an int32.
func (f *function) fromAnyOrigin(a address) (pointer, positions value) {
	if low, high := arith.Range(a.varying.Expr(a.t)); low >= math.MinInt32 && high <= math.MaxInt32 {
		return f.pointer(a, arith.Linear{}), f.low32(a.varying)
	}
	return f.fromFirstLane(a)
}

// fromFirstLane is fromAnyOrigin from the first lane's element.
func (f *function) fromFirstLane(a address) (pointer, positions value) {
	varying := f.low32(a.varying)
	first := f.Define("u32", "%s[0]", varying)
	offset := f.Define("i64", "(i32)((u32)%s + %s)", f.Scalar(a.uniform.Expr(a.t)), first)
	return codegen.Inline("(%s + %s)", f.Lookup(a.buffer), offset), f.defineVector(ir.Int32, "%s - %s", varying, first)
}

// elements is a vector of t from single loads of the type stored.
func (f *function) elements(t, stored ir.Type, pointer value, offsetType ir.Type, offsets value) value {
	loads := f.places(stored, pointer, offsetType, offsets)
	if t.Bytes() != stored.Bytes() || t.Bytes() > 4 || f.isa.level < avx || f.Sanitize {
		return codegen.Inline("(%s){%s}", f.vectorType(t), codegen.List(loads))
	}
	// Compilers would hold all the offsets at once, and take narrow elements through the general registers.
	f.Need(`#define INSERT(op, place) ({ __asm__(op " %%1, %%0, %%0" : "+v"(part) : "m"(place)); })`)
	whole, result := f.vectorType(t), value{}
	for segment, loads := range slices.Collect(slices.Chunk(loads, segmentBytes/t.Bytes())) {
		inserts := sequence(len(loads)-1, func(i int) value {
			return codegen.Inline(`INSERT("vpinsr%s $%d,", %s)`, sizeLetter(t), i+1, loads[i+1])
		})
		part := codegen.Inline("({ %s part = {(%s)}; (%s); part; })", f.sizedVector(t, 1), loads[0], codegen.List(inserts))
		if segment == 0 {
			result = f.resize(t, part, 1, f.chunk.lanes)
		} else {
			result = f.assembly(whole, fmt.Sprintf("insert%s $%d,", f.segmentSuffix(), segment), result, part)
		}
	}
	return result
}

// places is each lane's element.
func (f *function) places(stored ir.Type, pointer value, offsetType ir.Type, offsets value) []value {
	pointer = f.opaquePointer(pointer)
	offsets = f.spilled(offsetType, offsets)
	return sequence(f.chunk.lanes, func(i int) value {
		return codegen.Inline("((%s *)%s)[%s.lane[%d]]", codegen.StoredType(stored), pointer, offsets, i)
	})
}

// opaquePointer hides how an address was made, or gcc would add its offset to each lane's.
func (f *function) opaquePointer(pointer value) value {
	return f.Declare(`const void *%[1]s = %[2]s; __asm__("" : "+r"(%[1]s));`, pointer)
}

// spilled is a vector as a structure in memory. Loads take its lanes out faster than the vector units, which are busy.
func (f *function) spilled(t ir.Type, v value) value {
	return f.Declare(`%[2]s %[1]s = {%[3]s}; __asm__("" : "+m"(%[1]s));`, f.spilledType(t), v)
}

func (f *function) spilledType(t ir.Type) string {
	name := "lanes_of_" + f.vectorType(t)
	f.Need("typedef union { %s whole; %s lane[%d]; } %s;", f.vectorType(t), codegen.StoredType(t.WithCode(ir.IntCode)),
		padded(t, f.chunk.lanes), name)
	return name
}

// elementsOutOfLine is a vector of t from the bits of single elements. A function holds the loads, which take long to
// compile for what may never run.
func (f *function) elementsOutOfLine(t, stored ir.Type, pointer, positions value) value {
	if t != stored {
		stored = codegen.BitsOf(stored)
	}
	g := f.helper()
	loads := g.elements(t, stored, value{Text: "first"}, ir.Int32, value{Text: "positions"})
	name := fmt.Sprintf("gather_%d_%s_as_%s", f.chunk.lanes, codegen.StoredType(stored), f.vectorType(t))
	f.NeedAllOf(g.Unit)
	f.Need("static __attribute__((noinline)) %s %s(const void *first, %s positions) {\n%s  return %s;\n}",
		f.vectorType(t), name, f.vectorType(ir.UInt32), g.Body(), loads)
	return codegen.Inline("%s(%s, %s)", name, pointer, positions)
}

// helper starts a function on vectors like the chunk's, whose text is the same in every kernel.
func (f *function) helper() *function {
	g := f.newFunction(f.NewUnit(f.Kernel))
	g.chunk = newChunk(nil, f.chunk.lanes, nil)
	return g
}

func (f *function) canGather(t ir.Type) bool {
	return f.isa.level >= avx2 && !f.Sanitize && !f.WideOffsets && f.chunk.lanes >= 4 && t.Bytes() == 4
}

// maskedGather reads an element at any offset for the active lanes.
func (f *function) maskedGather(t ir.Type, a address) value {
	c, base := f.chunk, f.Lookup(a.buffer)
	offsets, offsetType := f.offsets(a)
	if !f.canGather(t) {
		read := codegen.Inline("if (%s[i]) r[i] = %s[%s]", c.active.mask, base, laneOf(offsetType, offsets, "i"))
		return f.DefineLoad(a.buffer, f.vectorType(t), "%s", f.eachLane(t, read))
	}
	builtin, mask := fmt.Sprintf("__builtin_ia32_gather3siv%dsi", c.lanes), value{Text: "-1"}
	if f.isa.level == avx2 {
		f.Need(`#ifdef __clang__
#define __builtin_ia32_gather3siv4si __builtin_ia32_gatherd_d
#define __builtin_ia32_gather3siv8si __builtin_ia32_gatherd_d256
#else
#define __builtin_ia32_gather3siv4si __builtin_ia32_gathersiv4si
#define __builtin_ia32_gather3siv8si __builtin_ia32_gathersiv8si
#endif`)
	} else if c.lanes == 16 {
		builtin = "__builtin_ia32_gathersiv16si"
	}
	if c.active != nil {
		mask = f.maskOperand(t)
	}
	return f.DefineLoad(a.buffer, f.vectorType(t), "(%s)%s((%s){0}, (void *)%s, %s, %s, 4)",
		f.vectorType(t), builtin, f.vectorType(ir.UInt32), base, offsets, mask)
}
