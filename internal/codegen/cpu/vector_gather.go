package cpu

import (
	"fmt"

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
	if first, ok := f.pairOf(a); ok && t.Bytes() == 4 && c.lanes >= 4 {
		return f.gatherPair(t, first, int(a.uniform.Constant-first.uniform.Constant))
	}
	if f.isa.fastGather && f.canGather(t) {
		return f.maskedGather(t, a)
	}
	pointer, positions := f.fromFirstLane(a)
	size := f.largestWindow(t)
	if size == 0 || !c.resamples(a) {
		return f.DefineLoad(a.buffer, f.vectorType(t), "%s", f.elements(t, t, pointer, ir.Int32, positions))
	}
	// Whether the lanes fall in one window depends on a scale factor, so the branch is easy to predict.
	last := f.Define("u32", "%s[%d]", positions, c.lanes-1)
	outside := f.maskWord(f.defineMask(32, "%s > %s", positions, last))
	return f.fromWords(t, f.DefineLoad(a.buffer, f.vectorType(ir.UInt32), "%s ? %s : %s",
		f.Define("i32", "(%s < %d) & !%s", last, size, outside), f.window(t, size, pointer, last, positions),
		f.elementsOutOfLine(t, pointer, positions)))
}

// resamples reports whether one coordinate is computed from the lane's number by rounding a float.
func (c *chunk) resamples(a address) bool {
	terms := a.varying.Terms
	return len(terms) == 1 && terms[0].Coefficient > 0 && c.variation(terms[0].Atom) == byLane &&
		terms[0].Atom.Has(ir.HasFloat) && !terms[0].Atom.Has(ir.ReadsMemory)
}

// fromFirstLane gives the first lane's element and each lane's distance from it, which fits an int32.
func (f *function) fromFirstLane(a address) (pointer, positions value) {
	varying := f.low32(a.varying)
	if low, high := arith.Range(a.varying.Expr(a.t)); low >= 0 && high < 1<<31 && !f.chunk.resamples(a) {
		return f.pointer(a, arith.Linear{}), varying // needs no common origin
	}
	first := f.Define("u32", "%s[0]", varying)
	offset := f.Define("i64", "(i32)((u32)%s + %s)", f.Scalar(a.uniform.Expr(a.t)), first)
	return codegen.Inline("(%s + %s)", f.Lookup(a.buffer), offset), f.defineVector(ir.Int32, "%s - %s", varying, first)
}

// elements is a vector of t from single loads of the type stored.
func (f *function) elements(t, stored ir.Type, pointer value, offsetType ir.Type, offsets value) value {
	loads := sequence(f.chunk.lanes, func(i int) value {
		return codegen.Inline("((%s *)%s)[%s]", codegen.StoredType(stored), pointer, laneOf(offsetType, offsets, i))
	})
	return codegen.Inline("(%s){%s}", f.vectorType(t), codegen.List(loads))
}

// elementsOutOfLine is the bits of single elements in 32-bit lanes. A function holds the loads, which take long to
// compile for what may never run.
func (f *function) elementsOutOfLine(t ir.Type, pointer, positions value) value {
	words := f.vectorType(ir.UInt32)
	name := fmt.Sprintf("gather_%d_%s", f.chunk.lanes, codegen.StoredType(codegen.BitsOf(t)))
	f.Need("static __attribute__((noinline)) %s %s(const void *first, %[1]s positions) { return %[3]s; }",
		words, name, f.elements(ir.UInt32, codegen.BitsOf(t), value{Text: "first"}, ir.Int32, value{Text: "positions"}))
	return codegen.Inline("%s(%s, %s)", name, pointer, positions)
}

// pairOf finds out whether the statement also reads the element next to a's, as interpolation does, and gives
// the lower of the two.
func (f *function) pairOf(a address) (address, bool) {
	c := f.chunk
	if c.loads == nil {
		c.loads = map[neighbor]bool{}
		ir.Children(c.statement, ir.Visitor(func(e *ir.Expr) bool {
			if e.Op == ir.OpLoad {
				c.loads[f.addressOf(e.Buffer(), e.Args).neighbor(0)] = true
			}
			return e.Has(ir.ReadsMemory)
		}), nil)
	}
	before := int64(0)
	for c.loads[a.neighbor(-before-1)] {
		before++
	}
	a.uniform.Constant -= before % 2
	return a, c.loads[a.neighbor(0)] && c.loads[a.neighbor(1)]
}

// neighbor identifies an element.
type neighbor struct {
	buffer           *ir.Buffer
	uniform, varying *ir.Expr
	constant         int64
}

func (a address) neighbor(distance int64) neighbor {
	return neighbor{
		a.buffer, codegen.BaseOf(a.uniform, a.t), codegen.BaseOf(a.varying, a.t), a.uniform.Constant + distance,
	}
}

// gatherPair reads two 32-bit elements with each load, and gives the first or the second of every pair.
func (f *function) gatherPair(t ir.Type, a address, which int) value {
	half := f.chunk.lanes / 2
	pointer, positions := f.fromFirstLane(a)
	halves := sequence(2, func(h int) value {
		pairs := sequence(half, func(i int) value {
			return f.memoryAs(t, 2, codegen.Inline("(%s + %s)", pointer, laneOf(ir.Int32, positions, h*half+i)))
		})
		return f.DefineLoad(a.buffer, f.vectorType(t), "(%s)(%s){%s}", f.vectorType(t), f.sizedVector(ir.UInt64, half),
			codegen.List(pairs))
	})
	return f.shuffle(t, 2*half, halves[0], halves[1], sequence(2*half, func(i int) int { return 2*i + which }))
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
