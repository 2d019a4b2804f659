package cuda

import (
	"fmt"
	"maps"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

const (
	wordBytes    = 4 // of a register
	widestAccess = plan.MaxAlignment
)

// run is straight-line CUDA code, in which accesses to neighboring elements merge into wide ones.
// A load fetches its neighbors early, and a store waits for its own.
type run struct {
	loaded    map[row][]int64 // every element that the run reads
	waiting   []*waitingStores
	adjacency adjacency // of the last cooperative store
}

// row is the elements of a buffer at constant distances from one offset.
type row struct {
	buffer *ir.Buffer
	base   *ir.Expr // nil for offset 0
}

type waitingStores struct {
	row
	t      ir.Type // of offsets
	values map[int64]value
}

// rowOf finds an access's row and its position there, unless it cannot be merged.
func rowOf(buffer *ir.Buffer, offset *ir.Expr) (r row, position int64, ok bool) {
	if buffer.Memory == ir.Stack || !codegen.IsPure(offset) {
		return row{}, 0, false
	}
	sum := arith.Modular(offset)
	return row{buffer, codegen.BaseOf(sum, offset.Type)}, sum.Constant, true
}

func (r row) offset(t ir.Type, position int64) []*ir.Expr {
	if r.base == nil {
		return []*ir.Expr{ir.Number(t, position)}
	}
	return []*ir.Expr{arith.Plus(r.base, position)}
}

// widest finds the largest aligned access of several elements that includes a position and that fits accepts.
// It returns the position alone if there is none.
func (r row) widest(position int64, fits func(start, count int64) bool) (start, count int64) {
	alignment, size := int64(r.buffer.Alignment), int64(r.buffer.Type.Bytes())
	if r.buffer.Memory == ir.Shared {
		alignment = widestAccess
	}
	var modulus, remainder int64
	if r.base != nil {
		modulus, remainder = arith.Modulus(r.base)
	}
	for count = min(alignment, widestAccess) / size; count > 1; count /= 2 {
		if start = position - (remainder+position)&(count-1); modulus%count == 0 && fits(start, count) {
			return start, count
		}
	}
	return position, 1
}

// alignment is a power of two that the address of a position is known to be a multiple of.
func (r row) alignment(position int64) int64 {
	_, count := r.widest(position, func(start, _ int64) bool { return start == position })
	return count * int64(r.buffer.Type.Bytes())
}

// countIn is the number of positions among count from start.
func countIn(positions []int64, start, count int64) int64 {
	from, _ := slices.BinarySearch(positions, start)
	to, _ := slices.BinarySearch(positions, start+count)
	return int64(to - from)
}

// straightLine prints the first statements, as far as they neither branch nor synchronize, and returns how many.
func (f *function) straightLine(stmts []ir.Stmt) int {
	count := f.runLength(stmts)
	stmts = f.startCopies(stmts[:count])
	f.run = &run{loaded: loadedRows(stmts)}
	fetched := 0
	for i, s := range stmts {
		f.BeginStatement()
		if i >= fetched && branches(s) {
			fetched = i + f.fetchEarly(stmts[i:])
		}
		if store, ok := s.(*ir.Store); ok {
			f.runStore(store)
		} else {
			let := s.(*ir.Let)
			f.Bind(let.Var.Ref, f.Scalar(let.Value))
		}
	}
	f.release(func(*waitingStores) bool { return true })
	f.run = nil
	return count
}

// runLength stops short of a variable that is bound anew, since equal offsets would differ across it.
func (f *function) runLength(stmts []ir.Stmt) int {
	bound := map[*ir.Expr]bool{}
	for i, s := range stmts {
		if let, ok := s.(*ir.Let); ok {
			if bound[let.Var] || i > 0 && f.IsBound(let.Var.Ref) {
				return i
			}
			bound[let.Var] = true
		} else if _, ok := s.(*ir.Store); !ok {
			return i
		}
	}
	return len(stmts)
}

func loadedRows(stmts []ir.Stmt) map[row][]int64 {
	rows := map[row][]int64{}
	ir.WalkExprs(ir.Block(stmts), func(e *ir.Expr) bool {
		if e.Op == ir.OpLoad {
			if r, position, ok := rowOf(e.Buffer(), e.Args[0]); ok {
				rows[r] = append(rows[r], position)
			}
		}
		return e.Has(ir.ReadsMemory)
	})
	for r, positions := range rows {
		slices.Sort(positions)
		rows[r] = slices.Compact(positions)
	}
	return rows
}

// wideType names the type of an access of some bytes.
func wideType(bytes int64) string {
	return map[int64]string{2: "u16", 4: "u32", 8: "uint2", 16: "uint4"}[bytes]
}

func (f *function) runLoad(e *ir.Expr) value {
	buffer, t := e.Buffer(), e.Type
	r, position, ok := rowOf(buffer, e.Args[0])
	f.release(func(w *waitingStores) bool {
		_, written := w.values[position]
		return w.buffer == buffer && (w.row != r || written)
	})
	positions := f.run.loaded[r]
	if !ok || len(positions) < 2 {
		return f.ScalarLoad(e)
	}
	if element, ok := f.unalignedLoad(r, e.Args[0].Type, position); ok {
		return element
	}
	start, count := r.widest(position, func(start, count int64) bool {
		// The pipeline's own buffers are allocated in whole 16-byte chunks.
		inside := buffer.Memory != ir.External || start >= positions[0] && start+count-1 <= positions[len(positions)-1]
		return inside && countIn(positions, start, count) > 1
	})
	if count == 1 {
		return f.ScalarLoad(e)
	}
	size := int64(t.Bytes())
	ctype := wideType(count * size)
	whole := f.DefineLoad(buffer, ctype, "*(const %s *)&%s", ctype, f.Element(buffer, r.offset(e.Args[0].Type, start)))
	return f.unpacked(t, (position-start)*size, whole, func(i int64) string {
		if count*size <= wordBytes {
			return whole.Text
		}
		return whole.Text + "." + "xyzw"[i:i+1]
	})
}

// unpacked is the element that lies some bytes into the words of a wider value.
func (f *function) unpacked(t ir.Type, skipped int64, whole value, word func(int64) string) value {
	bits := word(skipped / wordBytes)
	if t.Bytes() == 8 {
		bits = fmt.Sprintf("(u64)%s << 32 | %s", word(skipped/wordBytes+1), bits)
	} else if t == ir.UInt8 && (skipped%wordBytes == 1 || skipped%wordBytes == 2) {
		// One instruction, not a shift and a mask.
		bits = fmt.Sprintf("__byte_perm(%s, 0, 0x444%d)", bits, skipped%wordBytes)
	} else if skipped%wordBytes != 0 {
		bits = fmt.Sprintf("%s >> %d", bits, skipped%wordBytes*8)
	}
	return f.Define(codegen.ScalarType(t), "%s", codegen.Combine(f.FromBits(t, bits), whole))
}

func (f *function) runStore(s *ir.Store) {
	r, position, ok := rowOf(s.Buffer, s.Index[0])
	if !ok || s.Atomic {
		outer := f.run
		if s.Atomic { // whose loop must not read ahead, so its other loads come first
			ir.WalkExprs(s, func(e *ir.Expr) bool {
				if e.Op == ir.OpLoad && e.Buffer() != s.Buffer {
					f.Scalar(e)
				}
				return e.Has(ir.ReadsMemory)
			})
			f.release(func(*waitingStores) bool { return true })
			f.run = nil
		} else {
			f.Scalar(s.Value)
			f.release(func(w *waitingStores) bool { return w.buffer == s.Buffer })
		}
		f.store(s)
		f.run = outer
		return
	}
	stored := f.Scalar(s.Value)
	isCooperative := slices.ContainsFunc(f.run.waiting, func(w *waitingStores) bool {
		return w.buffer == s.Buffer && w.row != r && f.cooperativeBytes(w) > 0
	})
	// Cooperative stores branch, and no load moves ahead of a branch, so those wait for the end of the run.
	f.release(func(w *waitingStores) bool { return w.buffer == s.Buffer && w.row != r && !isCooperative })
	i := len(f.run.waiting) - 1
	for i >= 0 && f.run.waiting[i].buffer != s.Buffer {
		i--
	}
	if i < 0 || f.run.waiting[i].row != r {
		i, f.run.waiting = len(f.run.waiting), append(f.run.waiting, &waitingStores{r, s.Index[0].Type, map[int64]value{}})
	}
	f.run.waiting[i].values[position] = stored
}

// release prints the waiting stores that pass a test.
func (f *function) release(test func(*waitingStores) bool) {
	f.run.waiting = slices.DeleteFunc(f.run.waiting, func(w *waitingStores) bool {
		if !test(w) {
			return false
		}
		positions := slices.Sorted(maps.Keys(w.values))
		if vectorBytes := f.cooperativeBytes(w); vectorBytes > 0 {
			f.cooperativeStore(w, positions[0], vectorBytes)
			positions = nil
		}
		for i := 0; i < len(positions); {
			start, count := w.widest(positions[i], func(start, count int64) bool {
				return countIn(positions, start, count) == count
			})
			f.wideStore(w, start, count)
			i += int(count)
		}
		f.Changed(w.buffer)
		return true
	})
}

func (f *function) wideStore(w *waitingStores, start, count int64) {
	t, element := w.buffer.Type, f.Element(w.buffer, w.offset(w.t, start))
	if count == 1 {
		f.Line("%s = %s;", element, w.values[start])
		return
	}
	words := f.packed(w, start, count)
	ctype, whole := wideType(count*int64(t.Bytes())), codegen.List(words)
	if len(words) > 1 {
		whole = codegen.Inline("make_%s(%s)", ctype, whole)
	}
	f.Line("*(%s *)&%s = %s;", ctype, element, whole)
}

// packed is the words that some waiting values make in memory.
func (f *function) packed(w *waitingStores, start, count int64) (words []value) {
	t := w.buffer.Type
	size := int64(t.Bytes())
	for i := range count {
		switch bits, shift := f.ToBits(t, w.values[start+i].Text), i*size%wordBytes*8; {
		case size == 8:
			words = append(words, codegen.Inline("(u32)%s", bits), codegen.Inline("(u32)(%s >> 32)", bits))
		case shift == 0:
			words = append(words, codegen.Inline("%s", bits))
		default:
			words[len(words)-1] = codegen.Inline("%s | (u32)%s << %d", words[len(words)-1], bits, shift)
		}
	}
	return words
}
