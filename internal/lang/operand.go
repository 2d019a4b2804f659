package lang

import "halgo/internal/ir"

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
	kind operandKind
}

// Of is an expression as an operand.
func Of(e *ir.Expr) Operand { return Operand{node: e} }

// TypeOperand is the first operand of a cast.
func TypeOperand(t ir.Type) Operand { return Operand{ir.Const(t, 0), typeKind} }

// FromGo converts a Go number, bool or string. An int or a float64 gives a literal.
func FromGo(value any) (Operand, bool) {
	switch v := value.(type) {
	case int:
		if v != int(int32(v)) {
			return Operand{ir.Number(ir.Int64, int64(v)), literalKind}, true
		}
		return Operand{ir.Int(int64(v)), literalKind}, true
	case float64:
		return Operand{ir.Float(ir.Float64, v), literalKind}, true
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

func integer[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32](t ir.Type, n T) (Operand, bool) {
	return Of(ir.Number(t, int64(n))), true
}

// Settle gives a literal its default type. It is nil for a type or an undefined expression.
func (o Operand) Settle() *ir.Expr { return o.Beside(ir.Float32) }

// Beside is Settle, except that a float literal beside a float64 keeps its precision.
func (o Operand) Beside(t ir.Type) *ir.Expr {
	switch {
	case o.kind == typeKind:
		return nil
	case o.kind == literalKind && o.node.Type.IsFloat() && t != ir.Float64:
		return cast(ir.Float32, o.node)
	}
	return o.node
}

func (o Operand) isIntLiteral() bool { return o.kind == literalKind && o.node.Type.IsInt() }
