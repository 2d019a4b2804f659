package cuda

import (
	"slices"

	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// The rows of an odd-sized or cropped image start anywhere, so a thread learns how far its elements lie from an
// aligned address only as it runs. It loads the aligned words around them all the same, and funnel-shifts each pair
// of those by the misalignment. For the six bytes a to f, one byte past an aligned address:
//
//	loaded   [. a b c] [d e f .] [0 0 0 0]   the third is loaded only if the misalignment is over 2
//	shifted    [a b c d] [e f . 0]           by 8 bits, after which each element's place is a constant
//
// Only words that hold some of the elements are loaded, so none can fault.

// fewestRealignedElements is how many loads must be replaced to pay for the shifts.
const fewestRealignedElements = 4

// span is elements of a row with less than a word between one and the next.
type span struct {
	first int64 // position in the row
	count int64 // of the elements that are loaded
	bytes int64 // from the start of the first to the end of the last
}

// spanAround finds the span that includes a position, among sorted ones whose elements have some size.
func spanAround(positions []int64, position, size int64) (s span, found bool) {
	from, found := slices.BinarySearch(positions, position)
	if !found {
		return span{}, false
	}
	isCloseToNext := func(i int) bool { return (positions[i+1]-positions[i])*size < wordBytes }
	to := from
	for from > 0 && isCloseToNext(from-1) {
		from--
	}
	for to+1 < len(positions) && isCloseToNext(to) {
		to++
	}
	return span{positions[from], int64(to - from + 1), (positions[to] - positions[from] + 1) * size}, true
}

// savesLoads reports whether it pays to load words. A misaligned span touches one more than it fills.
func (s span) savesLoads() bool {
	touchedWords := (s.bytes+wordBytes-1)/wordBytes + 1
	return s.count >= fewestRealignedElements && s.count > touchedWords
}

// unalignedLoad reads an element out of the realigned words of its span. It returns false if that saves nothing, if
// the row is known to be aligned, or if the kernel writes the buffer, which rules out the read-only cache.
func (f *function) unalignedLoad(r row, offsetType ir.Type, position int64) (value, bool) {
	size := int64(r.buffer.Type.Bytes())
	_, alignedCount := r.widest(position, func(_, _ int64) bool { return true })
	if access, isParameter := f.accessTo(r.buffer); !isParameter || access.Write || alignedCount*size >= wordBytes {
		return value{}, false
	}
	s, found := spanAround(f.run.loaded[r], position, size)
	if !found || !s.savesLoads() {
		return value{}, false
	}
	intoSpan := (position - s.first) * size
	firstElement := f.Element(r.buffer, r.offset(offsetType, s.first))
	word := f.newRealigner(r.buffer, firstElement, s.bytes).word(intoSpan / wordBytes)
	return f.unpacked(r.buffer.Type, intoSpan%wordBytes, word, func(int64) string { return word.Text }), true
}

// realigner prints the words of one span. Equal computations get one name, so the words share their loads.
type realigner struct {
	*function
	buffer    *ir.Buffer
	spanBytes int64
	loadBytes int64 // of each aligned load: a word, or the widest access

	misalignment value // of the span, in bytes
	base         value // the aligned address at or below it
}

func (f *function) newRealigner(buffer *ir.Buffer, firstElement value, spanBytes int64) *realigner {
	r := &realigner{function: f, buffer: buffer, spanBytes: spanBytes, loadBytes: wordBytes}
	if spanBytes >= widestAccess { // L1 serves a warp's wide load as fast as one of words that far apart
		r.loadBytes = widestAccess
	}
	ctype := wideType(r.loadBytes)
	r.misalignment = f.Define("u32", "(u64)&%s & %d", firstElement, r.loadBytes-1)
	r.base = f.Define(ctype+" *const", "(const %s *)((const char *)&%s - %s)", ctype, firstElement, r.misalignment)
	return r
}

// word is the span's ith four bytes. The funnel shift takes its count modulo 32, so it undoes just the part of the
// misalignment that is less than a word.
func (r *realigner) word(i int64) value {
	low, high := r.selectedWord(i, wordBytes), r.selectedWord(i+1, wordBytes)
	return r.Define("u32", "__funnelshift_r(%s, %s, 8 * %s)", low, high, r.misalignment)
}

// selectedWord undoes the whole words of a wide load's misalignment. Registers cannot be indexed, so it is a barrel
// shifter, with one select for each bit of the misalignment from the given one up: for 13, or 8 + 4 + 1, it picks
// the loaded word i + 2 + 1.
func (r *realigner) selectedWord(i, bit int64) value {
	if bit == r.loadBytes {
		return r.loadedWord(i)
	}
	ifSet, ifClear := r.selectedWord(i+bit/wordBytes, 2*bit), r.selectedWord(i, 2*bit)
	return r.Define("u32", "%s & %d ? %s : %s", r.misalignment, bit, ifSet, ifClear)
}

// loadedWord is the ith word from the base, or zero if its load would hold nothing of the span.
func (r *realigner) loadedWord(i int64) value {
	wordsPerLoad, ctype := r.loadBytes/wordBytes, wideType(r.loadBytes)
	load := i / wordsPerLoad
	// The span reaches into this load if the misalignment is greater than the gap.
	gap, greatestMisalignment := load*r.loadBytes-r.spanBytes, r.loadBytes-int64(r.buffer.Type.Bytes())
	var loaded value
	switch {
	case gap < 0:
		loaded = r.DefineLoad(r.buffer, ctype, "__ldg(%s + %d)", r.base, load)
	case gap >= greatestMisalignment:
		return value{Text: "0"}
	default:
		zero := map[int64]string{wordBytes: "0", widestAccess: "make_uint4(0, 0, 0, 0)"}[r.loadBytes]
		loaded = r.DefineLoad(r.buffer, ctype, "%s > %d ? __ldg(%s + %d) : %s", r.misalignment, gap, r.base, load, zero)
	}
	if wordsPerLoad == 1 {
		return loaded
	}
	return codegen.Inline("%s.%c", loaded, "xyzw"[i%wordsPerLoad])
}
