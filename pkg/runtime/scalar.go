package runtime

import (
	"fmt"
	"math"
	"reflect"

	"halgo/internal/ir"
)

// scalarOf reads a Go bool or number. The type is the zero one for anything else.
func scalarOf(value any) (Type, ir.Value) {
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.Bool:
		return ir.Bool, ir.BoolValue(v.Bool())
	case v.CanInt():
		return ir.Int64.WithBits(v.Type().Bits()), ir.Value(v.Int())
	case v.CanUint():
		return ir.UInt64.WithBits(v.Type().Bits()), ir.Value(v.Uint())
	case v.CanFloat():
		return ir.Float64.WithBits(v.Type().Bits()), ir.FloatValue(ir.Float64, v.Float())
	}
	return Type{}, 0
}

// Scalar converts a Go bool or number to an argument of type t. Only floats are rounded, and never to infinity.
func Scalar(t Type, value any) (Arg, error) {
	from, v := scalarOf(value)
	if from.Bits == 0 || from.IsBool() != t.IsBool() || from.IsFloat() && !t.IsFloat() {
		return Arg{}, fmt.Errorf("must be a %v, not a %T", t, value)
	}
	converted := ir.Convert(from, t, v)
	fits := converted == v && (from.IsInt() == t.IsInt() || v.Int() >= 0)
	if t.IsFloat() {
		fits = !math.IsInf(converted.Float(), 0) || from.IsFloat() && math.IsInf(v.Float(), 0)
	}
	if !fits {
		return Arg{}, fmt.Errorf("is %v, which does not fit a %v", value, t)
	}
	return Arg{Data: converted.Stored(t), Type: t}, nil
}
