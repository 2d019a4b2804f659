package cpu

import (
	"fmt"
	"math"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// x86 moves bytes freely, and cheaply, only within each 16 bytes of a register: a segment. Interleaved data is loaded
// and stored a segment at a time. One shuffle then separates a channel and widens it, or does the reverse.

const segmentBytes = smallestVector

// zeroByte is the origin of a byte that comes from no source.
var zeroByte = origin{source: -1}

// pickBytes gives each byte of a vector from the same segment of some source.
func (f *function) pickBytes(sources []value, origins []origin) value {
	const cleared = 0x80
	bytes := f.sizedVector(ir.UInt8, len(origins))
	if picked, ok := f.pickWordPairs(sources, origins); ok {
		return picked
	}
	var result value
	for source, v := range sources {
		if !slices.ContainsFunc(origins, func(o origin) bool { return o.source == source }) {
			continue
		}
		indices := f.Define(bytes, "{%s}", commaSeparated(ir.Map(origins, func(o origin) int {
			if o.source != source {
				return cleared
			}
			return o.lane
		})))
		part := f.Define(bytes, "%s", f.assembly(bytes, "pshufb", v, indices))
		if result.Text != "" {
			part = f.Define(bytes, "%s | %s", result, part)
		}
		result = part
	}
	return result
}

// pickWordPairs is pickBytes by one instruction, if every segment takes the same two words of each of two sources.
func (f *function) pickWordPairs(sources []value, origins []origin) (value, bool) {
	const word, half = 4, segmentBytes / 2
	selector := 0
	for i, o := range origins {
		first := origins[i%segmentBytes/word*word]
		if o.source < 0 || o.source != origins[i%segmentBytes/half*half].source || first.lane%word != 0 ||
			o.lane != first.lane+i%word {
			return value{}, false
		}
		selector |= o.lane / word << (i % segmentBytes / word * 2)
	}
	bytes := f.sizedVector(ir.UInt8, len(origins))
	return f.Define(bytes, "%s", f.assembly(bytes, fmt.Sprintf("shufps $%d,", selector), sources[origins[0].source],
		sources[origins[half].source])), true
}

// segmentPlan is the pieces of memory from which each segment of a vector takes its lanes.
type segmentPlan struct {
	size   int     // of a piece, in elements
	starts [][]int // for each segment
}

// planSegments covers the channels beside a load's own as well, so that their loads are the same.
func (f *function) planSegments(from, to ir.Type, a address) segmentPlan {
	pattern := f.chunk.pattern(a)
	places, gap := slices.Compact(slices.Sorted(slices.Values(pattern))), math.MaxInt
	for i := 1; i < len(places); i++ {
		gap = min(gap, places[i]-places[i-1])
	}
	before, length := f.runAround(a, min(gap, segmentBytes/from.Bytes()))
	first, end := places[0]-before, places[len(places)-1]-before+length
	plan := segmentPlan{size: min(segmentBytes/from.Bytes(), codegen.FloorPowerOfTwo(end-first))}
	for lanes := range slices.Chunk(pattern, segmentBytes/to.Bytes()) {
		var needed []int
		for _, place := range lanes {
			needed = append(needed, sequence(length, func(i int) int { return place - before + i })...)
		}
		slices.Sort(needed)
		plan.starts = append(plan.starts, cover(needed, plan.size, end))
	}
	return plan
}

func (p segmentPlan) pieces() int {
	return len(slices.MaxFunc(p.starts, func(a, b []int) int { return len(a) - len(b) }))
}

// permutesAcrossSegments reports whether one instruction takes lanes of t from anywhere in two registers.
func (f *function) permutesAcrossSegments(t ir.Type) bool {
	return f.isa.level == avx512 && (t.Bytes() > 1 || f.isa.vbmi)
}

// suitsSegments reports whether segmentLoad is the best way to read some elements into lanes of another type.
func (f *function) suitsSegments(from, to ir.Type, a address) bool {
	c := f.chunk
	if f.isa.level == portable || f.Sanitize || c.active != nil || c.pattern(a) == nil || strideOf(c.pattern(a)) == 1 ||
		from != to && to.Bytes() > 4 || from == to && f.permutesAcrossSegments(from) {
		return false
	}
	_, _, isColumn := f.blockOf(from, a)
	isSparse := strideOf(c.pattern(a))*from.Bytes() > segmentBytes // a piece for each lane, which gains nothing
	return !isColumn && !isSparse && f.planSegments(from, to, a).pieces() <= mostPieces
}

// segmentLoad reads elements at constant distances, and extends them to a type that may be wider.
func (f *function) segmentLoad(from, to ir.Type, a address) value {
	c, plan := f.chunk, f.planSegments(from, to, a)
	sources := sequence(plan.pieces(), func(piece int) value {
		return f.sideBySide(from, a, plan.size, ir.Map(plan.starts, func(starts []int) int {
			return starts[min(piece, len(starts)-1)]
		}))
	})
	origins, extra := slices.Repeat([]origin{zeroByte}, len(plan.starts)*segmentBytes), 0
	if from.IsInt() { // goes to the top of its lane, from where a shift spreads its sign
		extra = to.Bytes() - from.Bytes()
	}
	for lane, place := range c.pattern(a) {
		starts := plan.starts[lane*to.Bytes()/segmentBytes]
		piece := slices.IndexFunc(starts, func(start int) bool { return place < start+plan.size })
		for i := range from.Bytes() {
			origins[lane*to.Bytes()+extra+i] = origin{piece, (place-starts[piece])*from.Bytes() + i}
		}
	}
	result := f.castVector(to, "%s", f.pickBytes(sources, origins))
	if extra > 0 {
		return f.castVector(to, "%s >> %d", f.signed(to.WithCode(ir.IntCode), result), 8*extra)
	}
	return result
}

// sideBySide reads some elements into each segment of a vector, from its own distance.
func (f *function) sideBySide(t ir.Type, a address, size int, starts []int) value {
	bytes, whole := size*t.Bytes(), f.sizedVector(ir.UInt8, len(starts)*segmentBytes)
	at := func(distance int) value {
		return f.pointer(a, f.chunk.firstLane(a).Plus(arith.Linear{Constant: int64(distance)}, 1))
	}
	isRun := func(step int) bool {
		return slices.Equal(starts, sequence(len(starts), func(i int) int { return starts[0] + i*step }))
	}
	switch {
	case bytes == segmentBytes && isRun(size):
		return f.DefineLoad(a.buffer, whole, "%s", f.memoryAs(ir.UInt8, len(starts)*bytes, at(starts[0])))
	case len(starts) == 1:
		return f.DefineLoad(a.buffer, whole, "%s", f.denseMemory(ir.UInt8, bytes, at(starts[0])))
	case isRun(0):
		name := "vbroadcast" + f.segmentSuffix()
		if bytes < segmentBytes {
			name = "vpbroadcast" + sizeLetter(ir.UInt8.WithBits(8*bytes))
		}
		f.Need(`#define FROM_MEMORY(T, op, place) ({ T r; __asm__(op " %%1, %%0" : "=v"(r) : "m"(place)); r; })`)
		return f.DefineLoad(a.buffer, whole, "FROM_MEMORY(%s, %q, %s)", whole, name,
			f.memoryAs(ir.UInt8, bytes, at(starts[0])))
	}
	return f.joinSegments(sequence(len(starts), func(i int) value { return f.sideBySide(t, a, size, starts[i:i+1]) }))
}

func (f *function) joinSegments(segments []value) value {
	bytes := len(segments) * segmentBytes
	result, whole := f.resize(ir.UInt8, segments[0], segmentBytes, bytes), f.sizedVector(ir.UInt8, bytes)
	for i := 1; i < len(segments); i++ {
		name := fmt.Sprintf("insert%s $%d,", f.segmentSuffix(), i)
		result = f.Define(whole, "%s", f.assembly(whole, name, result, segments[i]))
	}
	return result
}

// segmentSuffix ends the names of the instructions that move one segment.
func (f *function) segmentSuffix() string {
	if f.isa.level == avx512 {
		return "i32x4"
	}
	return "i128"
}

// interleaveInSegments stores channels from an address on, and narrows them on the way. It gives false if whole
// registers are better.
func (f *function) interleaveInSegments(a address, channels []*ir.Expr) bool {
	c, t := f.chunk, a.buffer.Type
	if f.isa.level == portable || f.Sanitize || t.IsBool() {
		return false
	}
	sources, saturates := f.beforeNarrowing(channels)
	wide := sources[0].Type
	if wide.Bytes() == t.Bytes() && (f.permutesAcrossSegments(t) || len(channels) == 2 && t.Bytes() >= 4) {
		return false
	}
	f.vectorType(wide)
	vectors, held := ir.Map(sources, f.vector), segmentBytes/wide.Bytes()
	originOf := func(channel, lane int) origin { return origin{channel, lane * wide.Bytes()} }
	if saturates {
		vectors = f.pack(vectors, c.lanes*wide.Bytes(), wide, t)
		ratio := wide.Bytes() / t.Bytes()
		originOf = func(channel, lane int) origin {
			return origin{channel / ratio, (channel%ratio*held + lane) * t.Bytes()}
		}
	}
	segments, bytes := max(c.lanes/held, 1), min(held, c.lanes)*len(channels)*t.Bytes() // that a segment fills
	from := func(start int) value {
		return f.pickBytes(vectors, sequence(segments*segmentBytes, func(i int) origin {
			place := min(start+i%segmentBytes, bytes-1)
			o := originOf(place/t.Bytes()%len(channels), place/t.Bytes()/len(channels))
			return origin{o.source, o.lane + place%t.Bytes()}
		}))
	}
	first := f.pointer(a, c.firstLane(a))
	at := func(place int) value { return codegen.Inline("((u8 *)%s + %d)", first, place) }
	if bytes <= segmentBytes {
		f.storeJoined(from(0), segments, bytes, at)
		return true
	}
	starts := cover(sequence(bytes, func(i int) int { return i }), segmentBytes, bytes)
	pieces := ir.Map(starts, from)
	for segment := range segments {
		for i, start := range starts {
			f.storeSegment(pieces[i], segments, segment, at(segment*bytes+start))
		}
	}
	return true
}

// storeJoined writes the first bytes of each segment, with no gaps between them.
func (f *function) storeJoined(v value, segments, bytes int, at func(place int) value) {
	const word = 4
	all := segments * segmentBytes
	if used := bytes / word; segments > 1 && bytes < segmentBytes {
		words := f.Define(f.sizedVector(ir.UInt32, all/word), "(%s)%s", f.sizedVector(ir.UInt32, all/word), v)
		v = f.Define(f.sizedVector(ir.UInt8, all), "(%s)%s", f.sizedVector(ir.UInt8, all),
			f.shuffle(ir.UInt32, all/word, words, words, sequence(segments*used, func(i int) int {
				return i/used*segmentBytes/word + i%used
			})))
	}
	for done, size := 0, 0; done < segments*bytes; done += size {
		switch size = codegen.FloorPowerOfTwo(segments*bytes - done); {
		case size < segmentBytes:
			f.Line("%s = ((%s)%s)[%d];", f.memoryAs(ir.UInt8, size, at(done)),
				f.sizedVector(ir.UInt8.WithBits(8*size), all/size), v, done/size)
		case done == 0:
			f.Line("%s = %s;", f.memoryAs(ir.UInt8, size, at(0)), f.resize(ir.UInt8, v, all, size))
		default:
			size = segmentBytes
			f.storeSegment(v, segments, done/size, at(done))
		}
	}
}

func (f *function) storeSegment(v value, segments, which int, pointer value) {
	place := f.memoryAs(ir.UInt8, segmentBytes, pointer)
	if which == 0 {
		f.Line("%s = %s;", place, f.resize(ir.UInt8, v, segments*segmentBytes, segmentBytes))
		return
	}
	f.Need(`#define TO_MEMORY(op, place, a) __asm__(op " %%1, %%0" : "=m"(place) : "v"(a))`)
	f.Line(`TO_MEMORY("vextract%s $%d,", %s, %s);`, f.segmentSuffix(), which, place, v)
}
