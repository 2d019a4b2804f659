package cpu

import (
	"fmt"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// Interpolation gathers a few neighbors for each lane: taps along a row, or the channels of a pixel. One load for
// each lane reads such a run, and the runs are then transposed. Clamps may part the neighbors, so where there are any
// a test comes first.

// unclamped is a sum without the limits on its varying terms. Its atoms may be of either integer type.
func (c *chunk) unclamped(sum arith.Linear) arith.Linear {
	result := arith.Linear{Constant: sum.Constant}
	for _, term := range sum.Terms {
		e, part := term.Atom, arith.Linear{Terms: []arith.Term{{Atom: term.Atom, Coefficient: 1}}}
		switch {
		case e.Op == ir.OpCast && e.Type == ir.Int64 && e.Args[0].Type == ir.Int32:
			part = c.unclamped(arith.Modular(e.Args[0]))
		case e.Op != ir.OpMin && e.Op != ir.OpMax || !e.Has(ir.ReadsMemory|ir.HasFloat):
		case c.varies(e.Args[0]) && !c.varies(e.Args[1]):
			part = c.unclamped(arith.Modular(e.Args[0]))
		case c.varies(e.Args[1]) && !c.varies(e.Args[0]):
			part = c.unclamped(arith.Modular(e.Args[1]))
		}
		result = result.Plus(part, term.Coefficient)
	}
	return result
}

func (a address) sum() arith.Linear { return a.uniform.Plus(a.varying, 1) }

// gatheredRun gives the loads that are probably consecutive with one, a power of two of them, and its place there.
func (f *function) gatheredRun(t ir.Type, a address) (run []address, place int) {
	c, longest := f.chunk, segmentBytes/t.Bytes()
	if t.Bytes() > 4 || c.lanes < 4 {
		return nil, 0
	}
	own, others := c.unclamped(a.sum()), map[int]address{}
	for _, other := range f.companions(a.buffer) {
		if distance := c.unclamped(other.sum()).Plus(own, -1); len(distance.Terms) == 0 {
			others[int(distance.Constant)] = other
		}
	}
	if others[0].buffer == nil { // it reads what the body writes
		return nil, 0
	}
	others[0] = a
	before, length := runAmong(func(distance int) bool { return others[distance].buffer != nil }, longest)
	size := codegen.FloorPowerOfTwo(length)
	if place = before; before >= size { // the rest of the run overlaps its start
		place -= length - size
	}
	return sequence(size, func(i int) address { return others[i-place] }), place
}

// gatherRun gives a structure with the elements of a run, each at the low end of 32-bit lanes.
func (f *function) gatherRun(t ir.Type, run []address) value {
	c, first, words := f.chunk, run[0], f.vectorType(ir.UInt32)
	structure := fmt.Sprintf("%s_times_%d", words, len(run))
	f.Need("typedef struct { %s element[%d]; } %s;", words, len(run), structure)
	each := func(element func(i int) value) value {
		return codegen.Inline("(%s){{%s}}", structure, codegen.List(sequence(len(run), element)))
	}
	pointer, positions := f.fromAnyOrigin(first)
	result := codegen.Inline("%s((u8 *)%s, &%s)", f.runGatherer(t, len(run), structure), pointer,
		f.spilled(ir.Int32, positions))
	if f.largestWindow(t) > 0 && c.resamples(first) {
		fits, window := f.windowOf(t, first)
		result = codegen.Inline("(%s ? %s : %s)", fits, each(window), result)
	}
	var gaps value
	for i, a := range run {
		gap := a.sum().Plus(first.sum(), -1).Plus(arith.Linear{Constant: int64(-i)}, 1)
		if len(gap.Terms) == 0 && gap.Constant == 0 {
			continue
		}
		varying, rest := gap.Split(func(term arith.Term) bool { return c.varies(term.Atom) })
		v := f.defineVector(ir.UInt32, "%s + (u32)%s", f.low32(varying), f.Scalar(rest.Expr(a.t)))
		if gaps.Text != "" {
			v = f.defineVector(ir.UInt32, "%s | %s", gaps, v)
		}
		gaps = v
	}
	if gaps.Text != "" {
		result = codegen.Inline("__builtin_expect(%s, 1) ? %s : %s", f.isAllZero(gaps), result, each(func(i int) value {
			pointer, positions := f.fromAnyOrigin(run[i])
			return f.elementsOutOfLine(ir.UInt32, t, pointer, positions)
		}))
	}
	return f.DefineLoad(first.buffer, structure, "%s", result)
}

// isAllZero tests a vector of words.
func (f *function) isAllZero(words value) value {
	if f.isa.level >= avx2 {
		if words.MaskBits == 0 {
			words = f.defineMask(32, "%s != 0", words)
		}
		return f.Define("i32", "!%s", f.maskWord(words))
	}
	return f.Define("i32", "!(((%[1]s)%[2]s)[0] | ((%[1]s)%[2]s)[1])", f.sizedVector(ir.UInt64, 2), words)
}

// runGatherer names a function that reads some consecutive elements from each lane's position.
func (f *function) runGatherer(t ir.Type, count int, structure string) string {
	const word = 4
	g, lanes, bytes := f.helper(), f.chunk.lanes, count*t.Bytes()
	at := func(lane int) value {
		return codegen.Inline("(first + (i64)positions->lane[%d] * %d)", lane, t.Bytes())
	}
	var columns []value
	switch bytes {
	case segmentBytes:
		columns = g.transposed(ir.UInt32, nil, sequence(lanes, at))
	case 2 * word:
		g.Need("typedef f64 unaligned_f64 __attribute__((aligned(1)));")
		halves := sequence(2, func(half int) value {
			pairs := sequence(lanes/2, func(i int) value { return codegen.Inline("*(unaligned_f64 *)%s", at(i/2*4+2*half+i%2)) })
			return g.castVector(ir.Float32, "(%s){%s}", g.sizedVector(ir.Float64, lanes/2), codegen.List(pairs))
		})
		columns = sequence(2, func(column int) value {
			return g.castVector(ir.UInt32, "%s", g.shuffle(ir.Float32, lanes, halves[0], halves[1],
				sequence(lanes, func(i int) int { return i%4/2*lanes + i/4*4 + i%2*2 + column })))
		})
	default:
		loads := sequence(lanes, func(lane int) value { return g.memoryAs(t, count, at(lane)) })
		columns = []value{g.defineVector(ir.UInt32, "{%s}", codegen.List(loads))}
	}
	elements := sequence(count, func(i int) value {
		return codegen.Inline("%s >> %d", columns[i*t.Bytes()/word], 8*(i*t.Bytes()%word))
	})
	name := fmt.Sprintf("gather_%d_runs_of_%d_%s", lanes, count, codegen.StoredType(codegen.BitsOf(t)))
	f.NeedAllOf(g.Unit)
	f.NeedFunction("__attribute__((always_inline)) %s %s(const u8 *first, const %s *positions) {\n"+
		"%s  return (%[1]s){{%[5]s}};\n}",
		structure, name, f.spilledType(ir.Int32), g.Body(), codegen.List(elements))
	return name
}
