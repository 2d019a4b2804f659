package cuda

import (
	"maps"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

// The rows of an odd-sized or cropped image start anywhere, so how far an access lies from an aligned
// address is known only as the kernel runs. The accesses here are aligned all the same, and shift their bytes.

const (
	wordBytes    = 4
	widestAccess = plan.MaxAlignment
)

// alignment is a power of two that the address of a position is known to be a multiple of.
func (r row) alignment(position int64) int64 {
	_, count := r.widest(position, func(start, _ int64) bool { return start == position })
	return count * int64(r.buffer.Type.Bytes())
}

func (f *function) accessTo(buffer *ir.Buffer) (ir.Access, bool) {
	i := slices.IndexFunc(f.Kernel.Buffers, func(access ir.Access) bool { return access.Buffer == buffer })
	if i < 0 {
		return ir.Access{}, false
	}
	return f.Kernel.Buffers[i], true
}

// shiftedWord reads the aligned words that hold a run of narrow elements. It returns the four bytes of the
// run among which a position lies, and how many come before it there; or false if that saves no loads.
func (f *function) shiftedWord(r row, t ir.Type, position int64) (word value, skipped int64, ok bool) {
	size, positions := int64(r.buffer.Type.Bytes()), f.run.loaded[r]
	_, widest := r.widest(position, func(_, _ int64) bool { return true })
	if access, global := f.accessTo(r.buffer); !global || access.Write || widest*size >= wordBytes {
		return value{}, 0, false
	}
	from, found := slices.BinarySearch(positions, position)
	if !found {
		return value{}, 0, false
	}
	to := from
	for from > 0 && (positions[from]-positions[from-1])*size < wordBytes {
		from--
	}
	for to+1 < len(positions) && (positions[to+1]-positions[to])*size < wordBytes {
		to++
	}
	bytes, before := (positions[to]-positions[from]+1)*size, (position-positions[from])*size
	words := (bytes + wordBytes - 1) / wordBytes
	if count := int64(to - from + 1); count < 4 || count <= words+1 {
		return value{}, 0, false
	}
	return f.wordOfRun(r.buffer, f.Element(r.buffer, r.offset(t, positions[from])), bytes, before/wordBytes), before % wordBytes, true
}

// wordOfRun gives one word of the bytes from an element on. It reads only aligned pieces that hold some of those bytes.
func (f *function) wordOfRun(buffer *ir.Buffer, first value, bytes, index int64) value {
	piece := int64(wordBytes)
	if bytes >= widestAccess { // the first cache serves a warp's wide load as fast as one of words that far apart
		piece = widestAccess
	}
	ctype, zero := wideType(piece), map[int64]string{wordBytes: "0", widestAccess: "make_uint4(0, 0, 0, 0)"}[piece]
	excess := f.Define("u32", "(u64)&%s & %d", first, piece-1)
	base := f.Define(ctype+" *const", "(const %s *)((const char *)&%s - %s)", ctype, first, excess)
	aligned := func(i int64) (whole value) {
		switch n := i * wordBytes / piece; {
		case n*piece < bytes:
			whole = f.DefineLoad(buffer, ctype, "__ldg(%s + %d)", base, n)
		case bytes+piece-int64(buffer.Type.Bytes()) <= n*piece:
			return value{Text: "0"}
		default:
			whole = f.DefineLoad(buffer, ctype, "%s > %d ? __ldg(%s + %d) : %s", excess, n*piece-bytes, base, n, zero)
		}
		if piece == wordBytes {
			return whole
		}
		return codegen.Inline("%s.%c", whole, "xyzw"[i%4])
	}
	// moved is an aligned word after moving by those bits of the excess that are worth so many bytes or more.
	var moved func(i, by int64) value
	moved = func(i, by int64) value {
		if by == piece {
			return aligned(i)
		}
		return f.Define("u32", "%s & %d ? %s : %s", excess, by, moved(i+by/wordBytes, 2*by), moved(i, 2*by))
	}
	return f.Define("u32", "__funnelshift_r(%s, %s, 8 * %s)", moved(index, wordBytes), moved(index+1, wordBytes), excess)
}

// chunkBytes is the size of the aligned pieces in which neighbouring threads should store their rows
// together, or 0. Each row must run up to the next thread's, in a buffer that the kernel never reads.
func (f *function) chunkBytes(w *waitingStores) int64 {
	thread, count := f.Kernel.CUDA.ThreadIndex[0], int64(len(w.values))
	if access, global := f.accessTo(w.buffer); !global || access.Read || thread == nil || w.base == nil {
		return 0
	}
	positions, bytes := slices.Sorted(maps.Keys(w.values)), count*int64(w.buffer.Type.Bytes())
	chunk := min(bytes&-bytes, widestAccess)
	known, hasGaps := w.alignment(positions[0]), positions[count-1]-positions[0] >= count
	isWorthwhile := chunk >= wordBytes && chunk > known && min(bytes, widestAccess) >= 4*known // one store for four
	if hasGaps || !isWorthwhile {
		return 0
	}
	at := func(index int64) *ir.Expr { return arith.Substitute(w.base, thread, ir.Int(index)) }
	if !arith.Sub(at(1), at(0)).Is(count) {
		return 0
	}
	return chunk
}

// neighbours names what the threads of a warp have found out about each other's part of a row.
type neighbours struct {
	*waitingStores
	name value
}

// holdFor reports whether the same threads are neighbours in another row.
func (f *function) holdFor(known neighbours, w *waitingStores) bool {
	if known.waitingStores == nil || known.buffer != w.buffer || len(known.values) != len(w.values) {
		return false
	}
	uniform := true
	ir.Visitor(func(e *ir.Expr) bool {
		uniform = uniform && (e.Op != ir.OpVar || slices.Contains(f.Kernel.Scalars, e))
		return uniform
	})(arith.Sub(w.base, known.base))
	return uniform
}

func (f *function) joinedStore(w *waitingStores, first, chunk int64) {
	f.Need("%s", storeJoined)
	words := ir.Map(f.packed(w, first, int64(len(w.values))), func(word value) value { return codegen.Inline("(u32)(%s)", word) })
	element := f.Element(w.buffer, w.offset(w.t, first))
	if !f.holdFor(f.run.neighbours, w) {
		f.run.neighbours = neighbours{w, f.Pin("neighbours", "find_neighbours((u64)&%s, %d)", element, wordBytes*len(words))}
	}
	f.Line("store_joined<%d, %d, %d>(%s, (char *)&%s, {%s});", w.buffer.Type.Bytes(), chunk/wordBytes, len(words), f.run.neighbours.name, element, codegen.List(words))
}

// storeJoined has each thread store from its first aligned address to the next thread's. Neighbours are found
// by their addresses, so it is right whichever threads take part; one with no neighbour stores its own ends.
// SIZE is an element's bytes, and CHUNK the words of one store. The thread appends the next one's first words to its
// own, and drops the head, the bytes before its first aligned address, one bit of their count at a time. If nobody
// leads it, it stores those as it drops them. If nobody follows it, it stores its last chunk, the tail, in parts.
const storeJoined = `struct neighbours { u32 active; bool followed, led; };
static __device__ __forceinline__ neighbours find_neighbours(u64 address, int bytes) {
  const u32 active = __activemask(), lane = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) & 31;
  const u32 followed = (__shfl_down_sync(active, address, 1) == address + bytes) & active >> 1 >> lane;
  return {active, followed != 0, (__shfl_up_sync(active, followed, 1) & active << 1 >> lane & 1) != 0};
}
template <int SIZE, int CHUNK, int WORDS>
static __device__ __forceinline__ void store_joined(neighbours n, char *p, const u32 (&own)[WORDS]) {
  const u32 head = -(u64)p & (4 * CHUNK - SIZE);
  __syncwarp(n.active);
  u32 w[WORDS + CHUNK] = {};
  for (int i = 0; i < WORDS; i++) w[i] = own[i];
  for (int i = 0; i < CHUNK - SIZE / 4; i++) w[WORDS + i] = __shfl_down_sync(n.active, own[i], 1);
  const u32 mine = n.led ? 0 : head;
  if (mine & 1) *(u8 *)p = w[0];
  if (mine & 2) *(u16 *)(p + (head & 1)) = w[0] >> 8 * (head & 1);
  if (SIZE < 4) for (int i = 0; i + 1 < WORDS + CHUNK; i++) w[i] = __funnelshift_r(w[i], w[i + 1], 8 * head);
  if (mine & 4) *(u32 *)(p + (head & 3)) = w[0];
  for (int i = 0; i + 1 < WORDS + CHUNK; i++) w[i] = head & 4 ? w[i + 1] : w[i];
  p += head;
  if (mine & 8) *(uint2 *)(p - 8) = make_uint2(w[0], w[1]);
  for (int i = 0; i + 2 < WORDS + CHUNK; i++) w[i] = head & 8 ? w[i + 2] : w[i];
  for (int i = 0; i < WORDS; i += CHUNK, p += 4 * CHUNK) {
    u32 a = w[i], b = w[i + (1 % CHUNK)], c = w[i + (2 % CHUNK)], d = w[i + (3 % CHUNK)];
    if (i + CHUNK < WORDS || n.followed || !head) {
      if (CHUNK == 4) *(uint4 *)p = make_uint4(a, b, c, d);
      if (CHUNK == 2) *(uint2 *)p = make_uint2(a, b);
      if (CHUNK == 1) *(u32 *)p = a;
      continue;
    }
    const u32 tail = -head & (4 * CHUNK - SIZE);
    if (tail & 8) *(uint2 *)p = make_uint2(a, b), a = c, b = d;
    if (tail & 4) *(u32 *)(p + (tail & 8)) = a, a = b;
    if (tail & 2) *(u16 *)(p + (tail & 12)) = a, a >>= 16;
    if (tail & 1) *(u8 *)(p + (tail & 14)) = a;
  }
  __syncwarp(n.active);
}`
