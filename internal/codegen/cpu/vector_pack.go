package cpu

import (
	"fmt"
	"math"
	"slices"

	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// x86 narrows signed integers with saturation, two vectors at a time, so a clamp before a cast is free.

// unclamped gives what saturates to the same value of a narrow type as e converts to, or nil.
func unclamped(e *ir.Expr, to ir.Type) *ir.Expr {
	lowest, highest, signed := to.Lowest().Int(), to.Highest().Int(), e.Type.WithCode(ir.IntCode)
	least, most := lowest, highest
	for range 2 {
		if inner := otherThan(e, ir.OpMin, highest); inner != nil {
			e, most = inner, signed.Highest().Int()
		} else if inner := otherThan(e, ir.OpMax, lowest); inner != nil {
			e, least = inner, signed.Lowest().Int()
		}
	}
	if !codegen.Within(e, least, most) {
		return nil
	}
	return e
}

// otherThan gives the operand that an operator takes with a constant, or nil if e is no such thing.
func otherThan(e *ir.Expr, op ir.Op, constant int64) *ir.Expr {
	if i := slices.IndexFunc(e.Args, func(arg *ir.Expr) bool { return arg.Is(constant) }); e.Op == op && i >= 0 {
		return e.Args[1-i]
	}
	return nil
}

// narrowing is an integer before it is cast to a narrower type, in the narrowest lanes that can compute it.
type narrowing struct {
	truncated *ir.Expr // has the result in its low bits
	saturated *ir.Expr // has it after saturation; nil if none does
}

func (f *function) narrowingOf(e *ir.Expr) narrowing {
	for e.Op == ir.OpCast && f.Expand(e) != e {
		e = f.Expand(e)
	}
	to := e.Type
	if !to.IsInteger() {
		return narrowing{truncated: e}
	}
	if e.Op != ir.OpCast || !e.Args[0].Type.IsInteger() || e.Args[0].Type.Bytes() <= to.Bytes() ||
		e.Args[0].Type.Bytes() > 4 || !f.chunk.varies(e) {
		return narrowing{e, e}
	}
	n := narrowing{e.Args[0], unclamped(e.Args[0], to)}
	if low := f.chunk.low16(n.truncated); low != nil && n.truncated.Type.Bits > 16 {
		n.truncated = low
		if to.Bits == 16 || n.saturated == nil || !codegen.Within(n.saturated, math.MinInt16, math.MaxInt16) {
			n.saturated = nil
		} else if n.saturated = f.chunk.low16(n.saturated); n.saturated != nil {
			n.saturated = codegen.Converted(ir.Int16, n.saturated)
		}
	}
	return n
}

// beforeNarrowing gives values of one width from which some of one type come: by saturation, or else by truncation.
func (f *function) beforeNarrowing(all []*ir.Expr) (sources []*ir.Expr, saturates bool) {
	narrowings, wide := ir.Map(all, f.narrowingOf), all[0].Type
	for _, n := range narrowings {
		if n.truncated.Type.Bytes() > wide.Bytes() {
			wide = n.truncated.Type.WithCode(ir.IntCode)
		}
	}
	if wide == all[0].Type {
		return all, false
	}
	saturates = !slices.ContainsFunc(narrowings, func(n narrowing) bool { return n.saturated == nil })
	return ir.Map(narrowings, func(n narrowing) *ir.Expr {
		if saturates {
			return codegen.Converted(wide, n.saturated)
		}
		return codegen.Converted(wide, n.truncated)
	}), saturates
}

// pack narrows vectors of some bytes. Each segment of a result has the lanes of that segment of consecutive sources.
func (f *function) pack(vectors []value, bytes int, from, to ir.Type) []value {
	if from.Bytes() == to.Bytes() {
		return vectors
	}
	half, sign := ir.UInt8.WithBits(int(from.Bits)/2), "s"
	if half == to {
		sign = "u"
	}
	ctype, name := f.sizedVector(ir.UInt8, bytes), fmt.Sprint("pack", sign, "s", sizeLetter(from), sizeLetter(half))
	return f.pack(sequence((len(vectors)+1)/2, func(i int) value {
		return f.Define(ctype, "%s", f.assembly(ctype, name, vectors[2*i], vectors[min(2*i+1, len(vectors)-1)]))
	}), bytes, half, to)
}

// saturatingCast prints a narrowing of integers, or gives false unless saturation does the same.
func (f *function) saturatingCast(e *ir.Expr) (value, bool) {
	if f.isa.level == portable || f.isa.level == avx512 { // which has instructions to truncate
		return value{}, false
	}
	source := f.narrowingOf(e).saturated
	if source == nil || source.Type.Bytes() <= e.Type.Bytes() {
		return value{}, false
	}
	t, lanes, v := source.Type, f.chunk.lanes, f.vector(source)
	segments := []value{f.resize(t, v, lanes, 1)}
	if lanes*t.Bytes() > segmentBytes {
		segments = append(segments, f.Define(f.sizedVector(t, 1), "%s",
			f.fromRegister(f.sizedVector(t, 1), "vextracti128 $1,", "=x", v)))
	}
	return f.castVector(e.Type, "%s", f.pack(segments, segmentBytes, t, e.Type)[0]), true
}
