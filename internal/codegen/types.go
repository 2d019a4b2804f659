package codegen

import (
	"fmt"
	"math"
	"strconv"

	"halgo/internal/ir"
)

const scalarTypes = `typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
`

// isHalf reports whether t is a 16-bit float. Emitted code holds those as their bits.
func isHalf(t ir.Type) bool { return t.IsFloat() && t.Bits == 16 }

// isNativeFloat reports whether t is float or double.
func isNativeFloat(t ir.Type) bool { return t.IsFloat() && t.Bits > 16 }

// bitsOf is the unsigned type as large as a t in memory.
func bitsOf(t ir.Type) ir.Type { return ir.UInt8.WithBits(8 * t.Bytes()) }

// storedType names the C type of a t in memory.
func storedType(t ir.Type) string {
	family := "u"
	if t.IsInt() {
		family = "i"
	} else if isNativeFloat(t) {
		family = "f"
	}
	return family + strconv.Itoa(8*t.Bytes())
}

// scalarType names the C type of a t in a variable. Narrow types have their exact value in an int.
func scalarType(t ir.Type) string {
	if t.Bits < 32 {
		return "i32"
	}
	return storedType(t)
}

// wordType names the unsigned C type in which arithmetic on a t wraps without promotion.
func wordType(t ir.Type) string { return scalarType(ir.UInt32.WithBits(max(32, int(t.Bits)))) }

func (u *unit) literal(t ir.Type, v ir.Value) string {
	var text string
	switch x := v.Float(); {
	case isHalf(t):
		return strconv.FormatUint(v.Stored(t), 10)
	case t.IsFloat() && (math.IsNaN(x) || math.IsInf(x, 0)):
		return u.fromBits(t, u.literal(bitsOf(t), ir.Value(v.Stored(t))))
	case t == ir.Float32:
		text = strconv.FormatFloat(x, 'e', -1, 32) + "f"
	case t == ir.Float64:
		text = strconv.FormatFloat(x, 'e', -1, 64)
	case t.IsInt() && t.Bits >= 32 && v == t.Lowest():
		return fmt.Sprintf("(%s - 1)", u.literal(t, v+1))
	case t.IsInt() && t.Bits == 64:
		text = strconv.FormatInt(v.Int(), 10) + "ll"
	case t.IsInt() || t.Bits < 32:
		text = strconv.FormatInt(v.Int(), 10)
	case t.Bits == 32:
		text = strconv.FormatUint(uint64(v), 10) + "u"
	default:
		text = strconv.FormatUint(uint64(v), 10) + "ull"
	}
	if text[0] == '-' {
		return "(" + text + ")"
	}
	return text
}

// fromBits is the t that memory would hold as the low bytes of word.
func (u *unit) fromBits(t ir.Type, word string) string {
	switch {
	case t.IsBool():
		return fmt.Sprintf("((u8)(%s) != 0)", word)
	case isNativeFloat(t):
		return u.pun(storedType(bitsOf(t)), storedType(t), word)
	}
	return fmt.Sprintf("(%s)(%s)", storedType(t), word)
}

// toBits is the inverse of fromBits.
func (u *unit) toBits(t ir.Type, x string) string {
	if isNativeFloat(t) {
		return u.pun(storedType(t), storedType(bitsOf(t)), x)
	}
	return fmt.Sprintf("(%s)%s", storedType(bitsOf(t)), x)
}

func (u *unit) pun(from, to, x string) string {
	u.needFunction("%[2]s %[1]s_as_%[2]s(%[1]s x) { union { %[1]s from; %[2]s to; } u = {x}; return u.to; }", from, to)
	return fmt.Sprintf("%s_as_%s(%s)", from, to, x)
}
