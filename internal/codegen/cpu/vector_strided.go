package cpu

import (
	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// Accesses whose lanes lie equally far apart, as in a column of an array.

// laneOffsets gives each lane's distance from the first lane's element, or nil unless they go in equal steps.
func (c *chunk) laneOffsets(a address) []*ir.Expr {
	varying := a.varying.Expr(a.t)
	if c.variation(varying) != byLane {
		return nil
	}
	first := c.firstLane(a)
	step := arith.Modular(c.inLane(varying, 1)).Plus(first, -1)
	offsets := make([]*ir.Expr, c.lanes)
	for lane := range offsets {
		offset := arith.Linear{}.Plus(step, int64(lane))
		if rest := arith.Modular(c.inLane(varying, lane)).Plus(first, -1).Plus(offset, -1); len(rest.Terms) > 0 ||
			rest.Constant != 0 {
			return nil
		}
		offsets[lane] = offset.Expr(a.t)
	}
	return offsets
}

// lanePointers is the address of each lane's element, if they go in equal steps, or else nil.
func (f *function) lanePointers(a address) []value {
	offsets := f.chunk.laneOffsets(a)
	if offsets == nil || f.chunk.active != nil || f.chunk.lanes <= 2 {
		return nil
	}
	first := f.pointer(a, f.chunk.firstLane(a))
	return ir.Map(offsets, func(offset *ir.Expr) value { return codegen.Inline("(%s + %s)", first, f.Scalar(offset)) })
}

// stridedLoad reads a column. It gives false if the lanes do not lie in one.
func (f *function) stridedLoad(t ir.Type, a address) (value, bool) {
	if first, column, ok := f.blockOf(t, a); ok {
		return f.transposed(t, a.buffer, f.lanePointers(first))[column], true
	}
	if f.chunk.pattern(a) != nil {
		return value{}, false
	}
	pointers := f.lanePointers(a)
	if pointers == nil {
		return value{}, false
	}
	elements := ir.Map(pointers, func(pointer value) value { return codegen.Inline("*%s", pointer) })
	return f.DefineLoad(a.buffer, f.vectorType(t), "{%s}", codegen.List(elements)), true
}

// blockOf finds out whether the chunk is sure to read enough neighbouring columns to fill the smallest vector.
// It gives the first of those, and a's place among them.
func (f *function) blockOf(t ir.Type, a address) (first address, column int, ok bool) {
	c, columns := f.chunk, smallestVector/t.Bytes()
	stride := strideOf(c.pattern(a))
	if c.active != nil || c.lanes < max(columns, 4) || stride != 0 && max(stride, -stride) <= max(mostPieces, columns-1) ||
		!codegen.IsPure(a.uniform.Expr(a.t)) || c.laneOffsets(a) == nil {
		return a, 0, false
	}
	loads := f.sureLoads()
	for loads[a.neighbor(int64(-column-1))] {
		column++
	}
	column %= columns
	a.uniform.Constant -= int64(column)
	for i := range columns {
		if !loads[a.neighbor(int64(i))] {
			return a, 0, false
		}
	}
	return a, column, true
}

// transposed reads such a block by its rows, and gives its columns. Each stage zips the vectors of one half with those
// of the other, within every 16 bytes.
func (f *function) transposed(t ir.Type, buffer *ir.Buffer, pointers []value) []value {
	lanes, columns := f.chunk.lanes, smallestVector/t.Bytes()
	vectors := sequence(columns, func(row int) value { // every columns'th from one on, side by side
		return f.castVector(t, "%s", f.joinSegments(sequence(lanes/columns, func(segment int) value {
			return f.DefineLoad(buffer, f.sizedVector(ir.UInt8, segmentBytes), "%s",
				f.memoryAs(ir.UInt8, segmentBytes, pointers[row+segment*columns]))
		})))
	})
	for done := 1; done < columns; done *= 2 {
		vectors = sequence(columns, func(i int) value {
			return f.shuffle(t, lanes, vectors[i/2], vectors[i/2+columns/2], sequence(lanes, func(lane int) int {
				return lane%2*lanes + lane/columns*columns + i%2*columns/2 + lane%columns/2
			}))
		})
	}
	return vectors
}
