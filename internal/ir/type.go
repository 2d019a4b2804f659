// Package ir holds the expressions and statements that every stage of the compiler shares, with
// their meaning (Fold) and their printed form. It knows nothing of Funcs or schedules.
package ir

import (
	"fmt"
	"math"
)

// Code is a family of element types.
type Code uint8

// The families, numbered as in Halide's runtime.
const (
	IntCode Code = iota
	UIntCode
	FloatCode
	HandleCode
	BFloatCode
)

// Type is a scalar type. Vectors exist only in emitted code.
type Type struct {
	Code Code
	Bits uint8
}

// The element types.
var (
	Bool     = Type{UIntCode, 1}
	Int8     = Type{IntCode, 8}
	Int16    = Type{IntCode, 16}
	Int32    = Type{IntCode, 32}
	Int64    = Type{IntCode, 64}
	UInt8    = Type{UIntCode, 8}
	UInt16   = Type{UIntCode, 16}
	UInt32   = Type{UIntCode, 32}
	UInt64   = Type{UIntCode, 64}
	Float16  = Type{FloatCode, 16}
	BFloat16 = Type{BFloatCode, 16}
	Float32  = Type{FloatCode, 32}
	Float64  = Type{FloatCode, 64}
	Handle   = Type{HandleCode, 64}
)

// IsBool reports whether t is the 1-bit unsigned type.
func (t Type) IsBool() bool { return t == Bool }

// IsInt reports whether t is a signed integer.
func (t Type) IsInt() bool { return t.Code == IntCode }

// IsUInt reports whether t is an unsigned integer or bool.
func (t Type) IsUInt() bool { return t.Code == UIntCode }

// IsInteger reports whether t is a signed or unsigned integer, or bool.
func (t Type) IsInteger() bool { return t.IsInt() || t.IsUInt() }

// IsFloat reports whether t is any floating-point type, bfloat16 included.
func (t Type) IsFloat() bool { return t.Code == FloatCode || t.Code == BFloatCode }

// Bytes is the size of one element in memory.
func (t Type) Bytes() int { return (int(t.Bits) + 7) / 8 }

// WithBits is t at another width.
func (t Type) WithBits(bits int) Type { return Type{t.Code, uint8(bits)} }

// WithCode is the type of t's width in another family.
func (t Type) WithCode(code Code) Type { return Type{code, t.Bits} }

// Lowest is the least value of t: minus infinity for floats.
func (t Type) Lowest() Value {
	switch {
	case t.IsFloat():
		return FloatValue(t, math.Inf(-1))
	case t.IsInt():
		return Value(int64(-1) << (t.Bits - 1))
	}
	return 0
}

// Highest is the greatest value of t: infinity for floats.
func (t Type) Highest() Value {
	switch {
	case t.IsFloat():
		return FloatValue(t, math.Inf(1))
	case t.IsInt():
		return Value(uint64(1)<<(t.Bits-1) - 1)
	}
	return Value(^uint64(0) >> (64 - t.Bits))
}

func (t Type) String() string {
	if t.IsBool() {
		return "bool"
	}
	return fmt.Sprint([...]string{"int", "uint", "float", "handle", "bfloat"}[t.Code], t.Bits)
}
