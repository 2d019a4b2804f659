package lang

import (
	"halgo/internal/ir"
	"halgo/internal/unwind"
)

type operandKind uint8

const (
	valueKind operandKind = iota
	literalKind
	typeKind
)

// Operand is an expression, a literal whose type is still open, or a type. The zero value is an
// undefined expression.
type Operand struct {
	node *ir.Expr
	wide *ir.Expr // set if it is Weak
	kind operandKind
}

// Of is an expression as an operand.
func Of(e *ir.Expr) Operand { return Operand{node: e} }

// TypeOperand is the first operand of a cast.
func TypeOperand(t ir.Type) Operand { return Operand{node: ir.Const(t, 0), kind: typeKind} }

// FromGo converts a Go number, bool or string. An int or a float64 gives a literal.
func FromGo(value any) (Operand, bool) {
	switch v := value.(type) {
	case int:
		if v != int(int32(v)) {
			return literal(ir.Number(ir.Int64, int64(v))), true
		}
		return literal(ir.Int(int64(v))), true
	case float64:
		return literal(ir.Float(ir.Float64, v)), true
	case float32:
		return Of(ir.Float(ir.Float32, float64(v))), true
	case bool:
		return Of(ir.Truth(v)), true
	case string:
		return Of(ir.String(v)), true
	case int8:
		return integer(ir.Int8, v)
	case int16:
		return integer(ir.Int16, v)
	case int32:
		return integer(ir.Int32, v)
	case int64:
		return integer(ir.Int64, v)
	case uint8:
		return integer(ir.UInt8, v)
	case uint16:
		return integer(ir.UInt16, v)
	case uint32:
		return integer(ir.UInt32, v)
	case uint64:
		return integer(ir.UInt64, int64(v))
	}
	return Operand{}, false
}

func literal(constant *ir.Expr) Operand { return Operand{node: constant, kind: literalKind} }

func integer[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32](t ir.Type, n T) (Operand, bool) {
	return Of(ir.Number(t, int64(n))), true
}

// Beside gives a literal or a weak operand its type: a float is a float32, unless t is float64. The
// result is nil for a type or an undefined expression.
func (o Operand) Beside(t ir.Type) (_ *ir.Expr, err error) {
	defer unwind.Catch(&err)
	return o.settled(t), nil
}

func (o Operand) settled(t ir.Type) *ir.Expr {
	switch {
	case o.kind == typeKind:
		return nil
	case o.kind == literalKind && o.node.Type.IsFloat() && t != ir.Float64:
		unwind.If(checkFinite(ir.Float32, o.node))
		return cast(ir.Float32, o.node)
	case o.isWeak() && t == ir.Float64:
		return o.wide
	}
	return o.node
}

// NaturalType is the type that an operand has by itself. It refuses one that is no number or bool.
func (o Operand) NaturalType() (ir.Type, error) {
	switch {
	case o.node == nil || o.kind == typeKind:
		return ir.Type{}, Errorf("Expected an Expr or a number.")
	case o.kind == literalKind && o.node.Type.IsFloat():
		return ir.Float32, nil
	}
	return o.node.Type, CheckNumeric(o.node.Type)
}

// As gives an operand as a t, or nil. A literal or a weak operand may become any float, and if it is an integer,
// any integer that holds it. Others keep their types.
func (o Operand) As(t ir.Type) *ir.Expr {
	switch {
	case o.node == nil || o.kind == typeKind:
		return nil
	case o.node.Type == t:
		return o.node
	case !o.isOpen():
		return nil
	case o.isWeak() && t == ir.Float64:
		return cast(t, o.wide)
	case t.IsFloat() && (o.node.Op != ir.OpConst || checkFinite(t, o.node) == nil):
		return cast(t, o.node)
	case o.node.Type.IsFloat() || t.IsFloat():
		return nil
	}
	return Lossless(t, o.node)
}

func (o Operand) isIntLiteral() bool { return o.kind == literalKind && o.node.Type.IsInt() }
