package cuda

import (
	_ "embed" // for storeUnaligned
	"maps"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// A store cannot reach past its elements as a load can. So where each lane of a warp writes the next segment of a row
// that may start anywhere, the lanes cooperate: each takes the first bytes of the next one's segment by a shuffle,
// and stores aligned vectors from its first aligned address to the next lane's. For three lanes with 8 bytes each,
// whose first aligned address comes after 3:
//
//	computed  a a a   a a a a a b b b   b b b b b c c c   c c c c c
//	stored    head  | lane a's vector | lane b's vector | tail
//
// The first lane stores the head by itself, as 1 + 2 bytes, and the last one the tail, as 4 + 1.
// This file decides when that pays, and unaligned_store.cuh does it.

//go:embed unaligned_store.cuh
var storeUnaligned string

// fewestStoresReplaced is how many stores of the known alignment must fit in the segment, or in the widest access if
// that is less, to pay for the shuffles.
const fewestStoresReplaced = 4

// cooperativeBytes is the size of the vectors in which the lanes should store their segments together, or 0.
// Each segment must end where the next lane's starts, in a buffer that the kernel never reads.
func (f *function) cooperativeBytes(w *waitingStores) int64 {
	thread, count := f.Kernel.CUDA.ThreadIndex[0], int64(len(w.values))
	if access, isParameter := f.accessTo(w.buffer); !isParameter || access.Read || thread == nil || w.base == nil {
		return 0
	}
	positions, segmentBytes := slices.Sorted(maps.Keys(w.values)), count*int64(w.buffer.Type.Bytes())
	// A vector's size must divide the segment's, so that every lane has the same misalignment.
	vectorBytes := min(segmentBytes&-segmentBytes, widestAccess)
	knownAlignment, hasGaps := w.alignment(positions[0]), positions[count-1]-positions[0] >= count
	pays := vectorBytes >= wordBytes && vectorBytes > knownAlignment &&
		min(segmentBytes, widestAccess) >= fewestStoresReplaced*knownAlignment
	if hasGaps || !pays {
		return 0
	}
	baseIn := func(index int64) *ir.Expr { return arith.Substitute(w.base, thread, ir.Int(index)) }
	if !arith.Sub(baseIn(1), baseIn(0)).Is(count) {
		return 0
	}
	return vectorBytes
}

// adjacency is a variable that says which lanes' segments touch, with the stores that it was found for.
type adjacency struct {
	stores   *waitingStores
	variable value
}

// canReuse reports whether an adjacency also holds for other stores. It does if their segments are as long, and
// lie equally far from the earlier ones in every lane.
func (f *function) canReuse(earlier adjacency, w *waitingStores) bool {
	if earlier.stores == nil || earlier.stores.buffer != w.buffer || len(earlier.stores.values) != len(w.values) {
		return false
	}
	uniform := true
	ir.Visitor(func(e *ir.Expr) bool {
		uniform = uniform && (e.Op != ir.OpVar || slices.Contains(f.Kernel.Scalars, e))
		return uniform
	})(arith.Sub(w.base, earlier.stores.base))
	return uniform
}

// cooperativeStore prints the stores of a segment that starts at the position first.
func (f *function) cooperativeStore(w *waitingStores, first, vectorBytes int64) {
	f.Need("%s", storeUnaligned)
	asWord := func(bits value) value { return codegen.Inline("(u32)(%s)", bits) }
	words := ir.Map(f.packed(w, first, int64(len(w.values))), asWord)
	element := f.Element(w.buffer, w.offset(w.t, first))
	if !f.canReuse(f.run.adjacency, w) {
		found := f.Pin("adjacency", "find_adjacency((u64)&%s, %d)", element, wordBytes*len(words))
		f.run.adjacency = adjacency{w, found}
	}
	f.Line("store_unaligned<%d, %d, %d>(%s, (char *)&%s, {%s});", w.buffer.Type.Bytes(), vectorBytes/wordBytes,
		len(words), f.run.adjacency.variable, element, codegen.List(words))
}
