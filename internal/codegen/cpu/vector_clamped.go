package cpu

import (
	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// Narrow elements at the edge of an image. Their offsets would fill several registers, and loads for each lane can
// take as long as the rest of a row. Instead each segment reads some bytes that cannot fault, and shuffles those.

// clampedRun is offsets that rise in equal steps, but for limits at either end.
type clampedRun struct {
	coordinate, unclamped *ir.Expr
	step, pitch           int // of the unclamped coordinate, and the bytes for each unit of it
}

// clampedRunOf describes an access as one, or gives nil if clampedLoad does not suit it.
func (f *function) clampedRunOf(t ir.Type, a address) *clampedRun {
	c := f.chunk
	if t.Bytes() > 2 || f.isa.level == portable || f.Sanitize || c.active != nil || a.buffer.Memory == ir.Stack ||
		len(a.varying.Terms) != 1 {
		return nil
	}
	coordinate, scale := a.varying.Terms[0].Atom, a.varying.Terms[0].Coefficient
	if coordinate.Op == ir.OpCast && coordinate.Type == ir.Int64 {
		coordinate = coordinate.Args[0]
	}
	if coordinate.Type != ir.Int32 || c.variation(coordinate) != byLane || !codegen.IsPure(coordinate) {
		return nil
	}
	inner := coordinate
	for inner.Op == ir.OpMin || inner.Op == ir.OpMax {
		switch {
		case !c.varies(inner.Args[1]):
			inner = inner.Args[0]
		case !c.varies(inner.Args[0]):
			inner = inner.Args[1]
		default:
			return nil
		}
	}
	varying, _ := arith.Linearize(inner).Split(func(term arith.Term) bool { return c.varies(term.Atom) })
	if len(varying.Terms) != 1 || varying.Terms[0].Atom != c.lane {
		return nil
	}
	step := varying.Terms[0].Coefficient
	if step < 1 || scale < 1 || step*scale > mostPieces {
		return nil
	}
	return &clampedRun{coordinate, inner, int(step), int(scale) * t.Bytes()}
}

func (f *function) clampedLoad(t ir.Type, a address) value {
	c, run, bytes := f.chunk, f.clampedRunOf(t, a), f.sizedVector(ir.UInt8, segmentBytes)
	lanes := min(c.lanes, segmentBytes/t.Bytes())
	pieces := ((lanes-1)*run.step*run.pitch + t.Bytes() + segmentBytes - 1) / segmentBytes
	constant := func(byteOf func(i int) int) value {
		return f.Define(bytes, "{%s}", commaSeparated(sequence(segmentBytes, byteOf)))
	}
	rising := constant(func(i int) int { return i / t.Bytes() % lanes * run.step * run.pitch })
	segments := sequence(c.lanes/lanes, func(segment int) value {
		first := segment * lanes
		least, most := c.inLane(run.coordinate, first), c.inLane(run.coordinate, first+lanes-1)
		before := arith.Sub(arith.Cast(ir.Int64, least), arith.Cast(ir.Int64, c.inLane(run.unclamped, first)))
		before = arith.Clamp(before, ir.Number(ir.Int64, 0), ir.Number(ir.Int64, int64(lanes*run.step)))
		last := f.Define("i32", "%s * %d", f.Scalar(arith.Sub(most, least)), run.pitch)
		places := f.withByte("psubusb", rising, codegen.Inline("%s * %d", f.Scalar(before), run.pitch))
		places = f.withByte("pminub", places, last)
		places = f.Define(bytes, "%s + %s", places, constant(func(i int) int { return i % t.Bytes() }))

		// Bytes that start with the first element and stay in its page exist. If they would not stay, so do those that
		// end with the last.
		pointer := f.Define("u64", "(u64)%s", f.pointer(a, arith.Modular(c.inLane(a.varying.Expr(a.t), first))))
		shift := f.Define("u64", "-(u64)(%s %% %d > %d) & (%d - %s)", pointer, pageBytes, pageBytes-pieces*segmentBytes,
			pieces*segmentBytes-t.Bytes(), last)
		return f.lookUp(sequence(pieces, func(piece int) value {
			return f.DefineLoad(a.buffer, bytes, "%s", f.memoryAs(ir.UInt8, segmentBytes,
				codegen.Inline("((u8 *)%s + (%s - (u64)%[1]s - %[3]s + %[4]d))", f.Lookup(a.buffer), pointer, shift,
					piece*segmentBytes)))
		}), f.Define(bytes, "%s + (u8)%s", places, shift))
	})
	return f.castVector(t, "%s", f.joinSegments(segments))
}

// lookUp gives the bytes at some places of consecutive segments.
func (f *function) lookUp(table []value, places value) (result value) {
	const toTopBit = 0x80 - segmentBytes // which makes the shuffle give zero
	bytes := f.sizedVector(ir.UInt8, segmentBytes)
	for i, segment := range table {
		inside := f.Define(bytes, "%s - %d", places, i*segmentBytes)
		if i < len(table)-1 {
			inside = f.withByte("paddusb", inside, toTopBit)
		}
		part := f.Define(bytes, "%s", f.assembly(bytes, "pshufb", segment, inside))
		if i > 0 {
			part = f.Define(bytes, "%s | %s", result, part)
		}
		result = part
	}
	return result
}

// withByte applies an instruction to each byte of a segment and a scalar.
func (f *function) withByte(instruction string, segment value, scalar any) value {
	bytes := f.sizedVector(ir.UInt8, segmentBytes)
	everywhere := f.Define(bytes, "(u8)(%v) - (%s){0}", scalar, bytes)
	return f.Define(bytes, "%s", f.assembly(bytes, instruction, segment, everywhere))
}
