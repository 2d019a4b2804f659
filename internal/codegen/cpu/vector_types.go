package cpu

import (
	"fmt"
	"strconv"
	"strings"

	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// A vector is a GNU C vector of at least 16 bytes; any lanes past the chunk's hold rubbish. Integer
// elements are unsigned, so that arithmetic wraps, and are cast for the operations that need a sign.
//
// Register operations that compilers do not find by themselves are inline assembly: the intrinsics' header
// takes longer to compile than most kernels, and the builtins behind it vary between compilers.

const smallestVector = 16

// padded is the number of elements in the C vector that holds some lanes.
func padded(t ir.Type, lanes int) int { return max(lanes, smallestVector/t.Bytes()) }

func (f *function) vectorOf(element string, bytes, lanes int) string {
	count := max(lanes, smallestVector/bytes)
	name := element + "x" + strconv.Itoa(count)
	f.Need("typedef %s %s __attribute__((vector_size(%d)));", element, name, count*bytes)
	return name
}

// sizedVector names the type that holds some lanes of t.
func (f *function) sizedVector(t ir.Type, lanes int) string {
	if !codegen.IsNativeFloat(t) {
		t = codegen.BitsOf(t)
	}
	return f.vectorOf(codegen.StoredType(t), t.Bytes(), lanes)
}

// vectorType names the type that holds a t for each lane.
func (f *function) vectorType(t ir.Type) string {
	f.chunk.widest = max(f.chunk.widest, t.Bytes())
	return f.sizedVector(t, f.chunk.lanes)
}

// signed is v with signed elements if t has them.
func (f *function) signed(t ir.Type, v value) value {
	if !t.IsInt() {
		return v
	}
	return codegen.Inline("(%s)%s", f.vectorOf(codegen.StoredType(t), t.Bytes(), f.chunk.lanes), v)
}

func (f *function) defineVector(t ir.Type, format string, args ...any) value {
	return f.Define(f.vectorType(t), format, args...)
}

// castVector is defineVector for an expression of any vector type of the same size.
func (f *function) castVector(t ir.Type, format string, args ...any) value {
	return f.defineVector(t, "(%s)(%s)", f.vectorType(t), codegen.Inline(format, args...))
}

func (f *function) defineMask(bits int, format string, args ...any) value {
	mask := f.castVector(ir.UInt8.WithBits(bits), format, args...)
	mask.MaskBits = bits
	return mask
}

// laneOf is one element of a vector as a scalar.
func laneOf(t ir.Type, v value, lane any) value {
	if t.IsBool() {
		return codegen.Inline("(%s[%v] & 1)", v, lane)
	}
	return codegen.Inline("(%s)%s[%v]", codegen.StoredType(t), v, lane)
}

func (f *function) broadcast(t ir.Type, x value) value {
	element := t
	if !codegen.IsNativeFloat(t) {
		element = codegen.BitsOf(t)
	}
	// Subtracting zero, unlike adding it, keeps the sign of a zero.
	return f.defineVector(t, "(%s)%s - (%s){0}", codegen.StoredType(element), x, f.vectorType(t))
}

func sequence[T any](n int, item func(int) T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = item(i)
	}
	return items
}

func commaSeparated(numbers []int) string { return strings.Join(ir.Map(numbers, strconv.Itoa), ",") }

// assembly is an instruction's result. Its name is the one without VEX encoding, followed by any constant operand.
func (f *function) assembly(ctype, instruction string, operands ...value) value {
	f.Need(`#ifdef __clang__
#define SOURCE "v" /* given the choice, clang always takes memory */
#else
#define SOURCE "vm"
#endif`)
	macro, body := "UNARY", `op " %1, %0" : "=x"(r) : "x"(a)`
	switch binary := len(operands) == 2; {
	case binary && f.isa.level >= avx:
		macro, body = "BINARY", `"v" op " %2, %1, %0" : "=v"(r) : "v"(a), SOURCE(b)`
	case binary:
		macro, body = "BINARY", `op " %2, %0" : "=x"(r) : "0"((T)(a)), "x"(b)`
	case f.isa.level >= avx:
		body = `"v" op " %1, %0" : "=v"(r) : SOURCE(a)`
	}
	f.Need("#define %s(T, op, %s) ({ T r; __asm__(%s); r; })", macro, "a, b"[:3*len(operands)-2], body)
	return codegen.Inline("%s(%s, %q, %s)", macro, ctype, instruction, codegen.List(operands))
}

// ternary is assembly for the instructions that overwrite the last of three operands.
func (f *function) ternary(ctype, instruction string, operands ...value) value {
	f.Need(`#define TERNARY(T, op, a, b, c) ` +
		`({ T result = c; __asm__(op " %%2, %%1, %%0" : "+v"(result) : "v"(a), "v"(b)); result; })`)
	return codegen.Inline("TERNARY(%s, %q, %s)", ctype, instruction, codegen.List(operands))
}

// fromRegister is assembly for the instructions that cannot read memory.
func (f *function) fromRegister(ctype, instruction, resultConstraint string, a value) value {
	f.Need(`#define FROM_REGISTER(T, op, to, a) ({ T r; __asm__(op " %%1, %%0" : to(r) : "v"(a)); r; })`)
	return codegen.Inline("FROM_REGISTER(%s, %q, %q, %s)", ctype, instruction, resultConstraint, a)
}

func (f *function) instruction(t ir.Type, name string, operands ...value) value {
	return f.defineVector(t, "%s", f.assembly(f.vectorType(t), name, operands...))
}

// sizeLetter is x86's letter for integers of t's size.
func sizeLetter(t ir.Type) string { return map[int]string{1: "b", 2: "w", 4: "d", 8: "q"}[t.Bytes()] }

// floatSuffix is x86's suffix for vectors of t.
func floatSuffix(t ir.Type) string { return map[ir.Type]string{ir.Float32: "ps", ir.Float64: "pd"}[t] }

// shuffle picks elements of a followed by b, which hold lanes of t. Lanes past the indices do not matter.
func (f *function) shuffle(t ir.Type, lanes int, a, b value, indices []int) value {
	f.Need(`#ifdef __clang__
#define SHUFFLE(I, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(I, a, b, ...) __builtin_shuffle(a, b, (I){__VA_ARGS__})
#endif`)
	for i := len(indices); i < padded(t, lanes); i++ {
		indices = append(indices, i)
	}
	return f.Define(f.sizedVector(t, lanes), "SHUFFLE(%s, %s, %s, %s)", f.sizedVector(codegen.BitsOf(t), lanes), a, b,
		commaSeparated(indices))
}

// origin is where an element of a rearrangement comes from.
type origin struct{ source, lane int }

// rearrange builds a vector from the elements of any number of others.
func (f *function) rearrange(t ir.Type, sources []value, origins []origin) value {
	count := padded(t, f.chunk.lanes)
	result, indices := sources[0], ir.Map(origins, func(o origin) int { return o.lane })
	if len(sources) == 1 {
		return f.shuffle(t, count, result, result, indices)
	}
	for source := 1; source < len(sources); source++ {
		for i, o := range origins {
			if o.source == source {
				indices[i] = count + o.lane
			}
		}
		result = f.shuffle(t, count, result, sources[source], indices)
		indices = sequence(len(origins), func(i int) int { return i })
	}
	return result
}

// resize moves a vector to a register for another number of lanes, keeping the first ones.
func (f *function) resize(t ir.Type, v value, from, to int) value {
	from, to = padded(t, from), padded(t, to)
	if from == to {
		return v
	}
	small, large := f.sizedVector(t, min(from, to)), f.sizedVector(t, max(from, to))
	body := fmt.Sprintf("union { %s whole; %s part; } u = {x}; return u.part;", large, small)
	if to > from {
		body = large + ` r; __asm__("" : "=v"(r) : "0"(x)); return r;`
	}
	indices := sequence(to, func(i int) int { return min(i, from) })
	source, result := f.sizedVector(t, from), f.sizedVector(t, to)
	f.NeedFunction(`%[1]s %[2]s_as_%[1]s(%[2]s x) {
#ifdef __clang__
  return __builtin_shufflevector(x, (%[2]s){0}, %[3]s);
#else
  %[4]s
#endif
}`, result, source, commaSeparated(indices), body)
	return codegen.Inline("%s_as_%s(%s)", source, result, v)
}

// convertInteger sign-extends, zero-extends or truncates each lane.
func (f *function) convertInteger(v value, from, to ir.Type) value {
	f.vectorType(from)
	switch words, wasNarrowed := f.chunk.narrowed[v]; {
	case from.Bytes() == to.Bytes():
		return v
	case from.Bytes() > to.Bytes():
		narrowed := f.narrow(v, from, to)
		if from.Bytes() == 4 {
			f.chunk.narrowed[narrowed] = v
		}
		return narrowed
	case wasNarrowed && from.IsUInt() && to.Bytes() == 4:
		return f.defineVector(to, "%s & %d", words, from.Highest())
	case f.isa.level >= sse41 && from.IsInt():
		return f.instruction(to, "pmovsx"+sizeLetter(from)+sizeLetter(to), v)
	case f.isa.level >= sse41:
		return f.instruction(to, "pmovzx"+sizeLetter(from)+sizeLetter(to), v)
	}
	count, upper := padded(from, f.chunk.lanes), f.broadcast(from, value{Text: "0"})
	if from.IsInt() {
		upper = f.castVector(from, "%s < 0", f.signed(from, v))
	}
	doubled := from.WithBits(2 * int(from.Bits))
	zipped := f.shuffle(from, count, v, upper, sequence(count, func(i int) int { return i/2 + i%2*count }))
	return f.convertInteger(f.castVector(doubled, "%s", zipped), doubled, to)
}

func (f *function) narrow(v value, from, to ir.Type) value {
	if f.isa.level == avx512 {
		return f.defineVector(to, "%s", f.fromRegister(f.vectorType(to), "vpmov"+sizeLetter(from)+sizeLetter(to), "=v", v))
	}
	ratio := from.Bytes() / to.Bytes()
	count, perHalf := padded(from, f.chunk.lanes)*ratio, smallestVector/to.Bytes()
	if count > perHalf && ratio > 4 {
		return f.narrow(f.narrow(v, from, ir.UInt32), ir.UInt32, to)
	}
	// AVX2 moves small elements only within 16-byte halves, so each half is packed before they are joined.
	parts := f.Define(f.sizedVector(to, count), "(%s)%s", f.sizedVector(to, count), v)
	packed := f.shuffle(to, count, parts, parts, sequence(count, func(i int) int {
		return i/perHalf*perHalf + i*ratio%perHalf
	}))
	if count == perHalf {
		return packed
	}
	piece := ir.UInt8.WithBits(8 * smallestVector / ratio)
	pieces := f.Define(f.sizedVector(piece, 2*ratio), "(%s)%s", f.sizedVector(piece, 2*ratio), packed)
	joined := f.shuffle(piece, 2*ratio, pieces, pieces, []int{0, ratio})
	return f.castVector(to, "%s", f.resize(piece, joined, 2*ratio, ratio))
}

func (f *function) resizeMask(mask value, bits int) value {
	mask = f.convertInteger(mask, ir.Int8.WithBits(mask.MaskBits), ir.Int8.WithBits(bits))
	mask.MaskBits = bits
	return mask
}

// maskWord packs a mask into an integer: a bit for each lane with AVX-512, and one for each byte with AVX2.
func (f *function) maskWord(mask value) value {
	t, used := ir.UInt8.WithBits(mask.MaskBits), f.chunk.lanes
	word := f.fromRegister("u64", "vpmov"+sizeLetter(t)+"2m", "=k", mask)
	if f.isa.level < avx512 {
		word, used = f.fromRegister("u32", "vpmovmskb", "=r", mask), used*t.Bytes()
	}
	if padded(t, f.chunk.lanes) > f.chunk.lanes {
		word = codegen.Inline("%s & %d", word, 1<<used-1)
	}
	return f.Define("u64", "%s", word)
}
