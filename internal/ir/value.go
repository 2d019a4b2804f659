package ir

import "math"

// Value is a scalar whose type is known from its context. Integers are sign- or zero-extended.
// Floats of every width are held as the bits of the equal float64.
type Value uint64

// IntValue wraps n into the integer type t.
func IntValue(t Type, n int64) Value {
	spare := 64 - t.Bits
	if t.IsInt() {
		return Value(n << spare >> spare)
	}
	return Value(uint64(n) << spare >> spare)
}

// FloatValue rounds x to the floating-point type t, ties to even.
func FloatValue(t Type, x float64) Value {
	switch t {
	case Float32:
		x = float64(float32(x))
	case Float16:
		x = roundToFormat(x, 11, -14, 65504)
	case BFloat16:
		x = roundToFormat(x, 8, -126, 0x1.fep127)
	}
	return Value(math.Float64bits(x))
}

// BoolValue is 1 or 0.
func BoolValue(b bool) Value {
	if b {
		return 1
	}
	return 0
}

// Int reads an integer value.
func (v Value) Int() int64 { return int64(v) }

// Float reads a floating-point value.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v)) }

// Stored is v as memory holds a t, in the low bytes of a word.
func (v Value) Stored(t Type) uint64 {
	switch t {
	case Float32:
		return uint64(math.Float32bits(float32(v.Float())))
	case BFloat16:
		return uint64(math.Float32bits(float32(v.Float())) >> 16)
	case Float16:
		return halfBits(v.Float())
	}
	return uint64(v) & (^uint64(0) >> (64 - t.Bits))
}

// FromStored is the inverse of Stored. Bytes above t's size are ignored.
func FromStored(t Type, word uint64) Value {
	switch t {
	case Bool:
		return BoolValue(uint8(word) != 0)
	case Float32:
		return FloatValue(Float64, float64(math.Float32frombits(uint32(word))))
	case BFloat16:
		return FromStored(Float32, word<<16)
	case Float16:
		return FloatValue(Float64, halfValue(uint16(word)))
	}
	return IntValue(t, int64(word))
}

func roundToFormat(x float64, precision, minExponent int, largest float64) float64 {
	if x == 0 || math.IsNaN(x) || math.IsInf(x, 0) {
		return x
	}
	_, exponent := math.Frexp(x)
	step := math.Ldexp(1, max(exponent-1, minExponent)-precision+1)
	rounded := math.RoundToEven(x/step) * step
	if math.Abs(rounded) > largest {
		return math.Copysign(math.Inf(1), x)
	}
	return rounded
}

func halfBits(x float64) uint64 {
	sign, size := math.Float64bits(x)>>63<<15, math.Abs(x)
	switch {
	case math.IsNaN(x):
		return sign | 0x7e00
	case math.IsInf(x, 0):
		return sign | 0x7c00
	case size < 0x1p-14:
		return sign | uint64(size*0x1p24)
	}
	fraction, exponent := math.Frexp(size)
	return sign | uint64(exponent+14)<<10 | (uint64(fraction*2048) - 1024)
}

func halfValue(bits uint16) float64 {
	exponent, fraction := int(bits>>10&31), float64(bits&1023)
	size := math.Ldexp(fraction+1024, exponent-25)
	switch {
	case exponent == 0:
		size = math.Ldexp(fraction, -24)
	case exponent == 31 && fraction == 0:
		size = math.Inf(1)
	case exponent == 31:
		size = math.NaN()
	}
	return math.Copysign(size, float64(1-2*int(bits>>15)))
}
