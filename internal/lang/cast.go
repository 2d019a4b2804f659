package lang

import (
	"fmt"
	"math"

	"halgo/internal/ir"
)

// Casts, and which conversions lose nothing.

func castOperators() map[string]operator {
	table := map[string]operator{
		"cast":            takingType(1, func(c call) *ir.Expr { return wrappingCast(c.target, c.args[0]) }),
		"saturating_cast": takingType(1, func(c call) *ir.Expr { return saturatingCast(c.target, c.args[0]) }),
		"reinterpret":     takingType(1, func(c call) *ir.Expr { return reinterpret(c.target, c.args[0]) }),
		"undef":           takingType(0, func(c call) *ir.Expr { return Undef(c.target) }),
	}
	for _, t := range numericTypes {
		if t.IsBool() || t == ir.BFloat16 {
			continue
		}
		name := fmt.Sprint(t.String()[:1], t.Bits)
		table[name] = operator{least: 1, most: 1, implied: t, build: func(c call) *ir.Expr { return cast(t, c.args[0]) }}
		if t.IsInteger() {
			table[name+"_sat"] = taking(1, func(c call) *ir.Expr { return saturatingCast(t, c.args[0]) })
		}
	}
	return table
}

// Undef is a value that leaves its place unwritten.
func Undef(t ir.Type) *ir.Expr { return ir.New(ir.Expr{Op: ir.OpUndef, Type: t}) }

func cast(t ir.Type, e *ir.Expr) *ir.Expr {
	if e.Op == ir.OpConst && e.Type != t {
		return ir.Const(t, ir.Convert(e.Type, t, e.Value))
	}
	return ir.Cast(t, e)
}

// wrappingCast is cast, except that a bool keeps the lowest bit as any other narrow integer would.
func wrappingCast(t ir.Type, e *ir.Expr) *ir.Expr {
	if !t.IsBool() || e.Type.IsBool() {
		return cast(t, e)
	}
	whole := e
	if e.Type.IsFloat() {
		whole = cast(ir.Int32, e)
	}
	if whole.Op == ir.OpConst {
		return ir.Truth(whole.Value&1 != 0)
	}
	return ir.Named(t.HalideName(), cast(t, ir.And(whole, like(whole, 1))), e)
}

func reinterpret(t ir.Type, e *ir.Expr) *ir.Expr {
	require(t.Bits == e.Type.Bits, "Reinterpret cast from type %v which has %d bits, to type %v which has %d bits",
		e.Type, e.Type.Bits, t, t.Bits)
	if t == e.Type {
		return e
	}
	return ir.Reinterpret(t, e)
}

// precision is the number of bits in which t holds a magnitude exactly.
func precision(t ir.Type) int {
	if t.IsFloat() {
		return map[ir.Type]int{ir.BFloat16: 8, ir.Float16: 11, ir.Float32: 24, ir.Float64: 53}[t]
	}
	return int(t.Bits) - int(ir.BoolValue(t.IsInt()))
}

// CanRepresent reports whether t holds every value of other.
func CanRepresent(t, other ir.Type) bool {
	switch {
	case other.IsFloat():
		return t == other || t.IsFloat() && t.Bits > other.Bits
	case other.IsInt() && t.IsUInt():
		return false
	}
	return precision(t) >= precision(other)
}

// Lossless converts e to t, or gives nil if that might change its value.
func Lossless(t ir.Type, e *ir.Expr) *ir.Expr {
	switch {
	case CanRepresent(t, e.Type):
		return cast(t, e)
	case e.Op == ir.OpCast && CanRepresent(e.Type, e.Args[0].Type):
		return Lossless(t, e.Args[0])
	case e.Op != ir.OpConst:
		if folded := foldConstants(e); folded != nil {
			return Lossless(t, folded)
		}
		return nil
	}
	converted := cast(t, e)
	if t.IsFloat() && math.IsNaN(converted.Value.Float()) {
		return converted
	}
	if cast(ir.Float64, converted).Value.Float() != cast(ir.Float64, e).Value.Float() ||
		ir.Binary(ir.OpNE, e.Type, cast(e.Type, converted).Value, e.Value) != 0 {
		return nil
	}
	return converted
}

// foldConstants evaluates a small expression that mentions only constants, or gives nil.
func foldConstants(e *ir.Expr) *ir.Expr {
	const deepest = 8
	if _, unknown := FeatureTested(e); unknown || e.Depth() > deepest {
		return nil
	}
	if e.Op.IsHint() {
		return foldConstants(e.Args[0])
	}
	values := make([]ir.Value, len(e.Args))
	for i, arg := range e.Args {
		folded := foldConstants(arg)
		if folded == nil {
			return nil
		}
		values[i] = folded.Value
	}
	if value, ok := ir.Fold(e, values); ok {
		return ir.Const(e.Type, value)
	}
	return nil
}

// ConstantInt gives the value of a small integer expression that mentions only constants.
func ConstantInt(e *ir.Expr) (int64, bool) {
	if folded := foldConstants(e); folded != nil {
		return folded.AsInt()
	}
	return 0, false
}

// Convert casts between numeric types, and folds a constant.
func Convert(t ir.Type, e *ir.Expr) *ir.Expr { return cast(t, e) }

var largestFinite = map[ir.Type]float64{
	ir.Float16: 65504, ir.BFloat16: 0x1.fep127, ir.Float32: math.MaxFloat32, ir.Float64: math.MaxFloat64,
}

func saturatingCast(t ir.Type, e *ir.Expr) *ir.Expr {
	if t == e.Type {
		return e
	}
	return ir.Named("saturating_cast", saturate(t, e), e)
}

func saturate(t ir.Type, e *ir.Expr) *ir.Expr {
	switch {
	case t.IsFloat():
		e = cast(commonType(commonType(t, ir.Float32), e.Type), e)
		e = clamp(e, ir.Float(e.Type, -largestFinite[t]), ir.Float(e.Type, largestFinite[t]))
	case e.Type.IsFloat() && t.IsBool():
		return ir.Apply(ir.OpGE, e, like(e, 1))
	case e.Type.IsInteger():
		if precision(t) < precision(e.Type) {
			e = ir.Min(e, ir.Const(e.Type, t.Highest()))
		}
		if t.Lowest().Int() > e.Type.Lowest().Int() {
			e = ir.Max(e, ir.Const(e.Type, t.Lowest()))
		}
	}
	return cast(t, e) // saturates by itself from a float to an integer
}
