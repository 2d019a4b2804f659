package codegen

import (
	"fmt"
	"math"
	"math/bits"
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

// IsHalf reports whether t is a 16-bit float. Emitted code holds those as their bits.
func IsHalf(t ir.Type) bool { return t.IsFloat() && t.Bits == 16 }

// IsNativeFloat reports whether t is float or double.
func IsNativeFloat(t ir.Type) bool { return t.IsFloat() && t.Bits > 16 }

// BitsOf is the unsigned type as large as a t in memory.
func BitsOf(t ir.Type) ir.Type { return ir.UInt8.WithBits(8 * t.Bytes()) }

// StoredType names the C type of a t in memory.
func StoredType(t ir.Type) string {
	family := "u"
	if t.IsInt() {
		family = "i"
	} else if IsNativeFloat(t) {
		family = "f"
	}
	return family + strconv.Itoa(8*t.Bytes())
}

// ScalarType names the C type of a t in a variable. Narrow types have their exact value in an int.
func ScalarType(t ir.Type) string {
	if t.Bits < 32 {
		return "i32"
	}
	return StoredType(t)
}

// wordType names the unsigned C type in which arithmetic on a t wraps without promotion.
func wordType(t ir.Type) string { return ScalarType(ir.UInt32.WithBits(max(32, int(t.Bits)))) }

// Literal spells a constant.
func (u *Unit) Literal(t ir.Type, v ir.Value) string {
	var text string
	switch x := v.Float(); {
	case IsHalf(t):
		return strconv.FormatUint(v.Stored(t), 10)
	case t.IsFloat() && (math.IsNaN(x) || math.IsInf(x, 0)):
		return u.FromBits(t, u.Literal(BitsOf(t), ir.Value(v.Stored(t))))
	case t == ir.Float32:
		text = strconv.FormatFloat(x, 'e', -1, 32) + "f"
	case t == ir.Float64:
		text = strconv.FormatFloat(x, 'e', -1, 64)
	case t.IsInt() && t.Bits >= 32 && v == t.Lowest():
		return fmt.Sprintf("(%s - 1)", u.Literal(t, v+1))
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

// FromBits is the t that memory would hold as the low bytes of word.
func (u *Unit) FromBits(t ir.Type, word string) string {
	switch {
	case t.IsBool():
		return fmt.Sprintf("((u8)(%s) != 0)", word)
	case IsNativeFloat(t):
		return u.pun(StoredType(BitsOf(t)), StoredType(t), word)
	}
	return fmt.Sprintf("(%s)(%s)", StoredType(t), word)
}

// ToBits is the inverse of fromBits.
func (u *Unit) ToBits(t ir.Type, x string) string {
	if IsNativeFloat(t) {
		return u.pun(StoredType(t), StoredType(BitsOf(t)), x)
	}
	return fmt.Sprintf("(%s)%s", StoredType(BitsOf(t)), x)
}

func (u *Unit) pun(from, to, x string) string {
	u.NeedFunction("%[2]s %[1]s_as_%[2]s(%[1]s x) { union { %[1]s from; %[2]s to; } u = {x}; return u.to; }", from, to)
	return fmt.Sprintf("%s_as_%s(%s)", from, to, x)
}

// FloorPowerOfTwo is the greatest power of two that is at most n, and at least 1.
func FloorPowerOfTwo(n int) int { return 1 << (bits.Len(uint(max(n, 1))) - 1) }
