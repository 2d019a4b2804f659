package halgo

import (
	"errors"
	"fmt"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Type is the type of a scalar.
type Type = ir.Type

// The types.
var (
	Bool                          = ir.Bool
	Int8, Int16, Int32, Int64     = ir.Int8, ir.Int16, ir.Int32, ir.Int64
	UInt8, UInt16, UInt32, UInt64 = ir.UInt8, ir.UInt16, ir.UInt32, ir.UInt64
	Float16, BFloat16             = ir.Float16, ir.BFloat16
	Float32, Float64              = ir.Float32, ir.Float64
	Handle                        = ir.Handle
)

var (
	errUndefinedExpr = errors.New("use of undefined Expr")
	errZeroValue     = errors.New("use of a zero handle: make it with its New function")
)

// Expr is an immutable scalar expression. The zero Expr is undefined.
type Expr struct {
	node *ir.Expr
	wide *ir.Expr // as lang.Weak takes it
	err  error
}

func newExpr(node *ir.Expr, err error) Expr {
	if err != nil {
		return Expr{err: err}
	}
	return Expr{node: node}
}

// ExprOf converts an operand. A literal int becomes an int32 if it fits, and a float64 a float32.
func ExprOf(value any) Expr {
	return settle(operandOf(value))
}

func settle(operand lang.Operand, err error) Expr {
	if err != nil {
		return Expr{err: err}
	}
	node, err := operand.Beside(Float32)
	return Expr{node, operand.Wide(), err}
}

// WeakFloat is a float32 that keeps the digits of value where a parameter from NewWeakParam would.
func WeakFloat(value float64) Expr {
	return Expr{node: ir.Float(ir.Float32, value), wide: ir.Float(ir.Float64, value)}
}

// Weak is WeakFloat for a float64 Expr.
func Weak(value Expr) Expr {
	narrow := Cast(Float32, value)
	narrow.wide = value.node
	return narrow
}

// Constant is the value of any numeric type that has the given bits in memory.
func Constant(t Type, bits uint64) Expr {
	if err := lang.CheckNumeric(t); err != nil {
		return Expr{err: err}
	}
	return Expr{node: ir.Const(t, ir.FromStored(t, bits))}
}

// Apply applies the operator or function that Halide calls name, such as "+", "//", "lerp" or
// "widening_mul". Unary minus is "neg". Those that take a Type, such as "cast", take it first, and
// those that print take strings too. Operators lists the names.
func Apply(name string, args ...any) Expr {
	operands, err := convertAll(args, operandOf)
	if err != nil {
		return Expr{err: err}
	}
	return settle(lang.Combine(name, def.IsUniform, operands...))
}

// Operators lists the names that Apply knows.
func Operators() []string { return lang.Names() }

// Err is the error that building e met, if any.
func (e Expr) Err() error { return e.err }

// Defined reports whether e has a value.
func (e Expr) Defined() bool { return e.node != nil }

// Type is the type of a defined Expr.
func (e Expr) Type() Type {
	if e.node == nil {
		return Type{}
	}
	return e.node.Type
}

// AsInt gives the value of an integer constant.
func (e Expr) AsInt() (int64, bool) {
	if e.node == nil {
		return 0, false
	}
	return e.node.AsInt()
}

// IsBinaryQuotient reports whether e is an integer division that can give no more than 1, such as a
// uint16 by 65535. Its author most likely meant floats.
func (e Expr) IsBinaryQuotient() bool { return e.node != nil && lang.IsBinaryQuotient(e.node) }

// AsVar gives the Var that e is.
func (e Expr) AsVar() (Var, bool) { return varOfNode(e.node) }

// String prints e as Halide does.
func (e Expr) String() string { return e.node.String() }

// Describe prints e for a message: shortened, and with the user's names for all that it reads.
func (e Expr) Describe() string { return lang.Describe(e.node) }

// Expr returns e.
func (e Expr) Expr() Expr { return e }

// expression is what converts to an Expr.
type expression interface{ Expr() Expr }

func operandOf(value any) (lang.Operand, error) {
	switch value := value.(type) {
	case nil:
		return lang.Operand{}, nil
	case expression:
		e := value.Expr()
		return lang.Weak(e.node, e.wide), e.err
	case Type:
		return lang.TypeOperand(value), nil
	}
	if operand, ok := lang.FromGo(value); ok {
		return operand, nil
	}
	return lang.Operand{}, fmt.Errorf("a %T is not an operand: pass an Expr, Var, RVar, Param or number", value)
}

// optionalNode gives nil for nil and for an undefined Expr.
func optionalNode(value any) (*ir.Expr, error) {
	e := ExprOf(value)
	if e.node != nil {
		return e.node, lang.CheckNumeric(e.node.Type)
	}
	if _, isType := value.(Type); isType {
		return nil, errors.New("expected a value, not a Type")
	}
	return nil, e.err
}

func nodeOf(value any) (*ir.Expr, error) {
	node, err := optionalNode(value)
	if node == nil && err == nil {
		err = errUndefinedExpr
	}
	return node, err
}

func convertAll[From, To any](values []From, convert func(From) (To, error)) ([]To, error) {
	converted := make([]To, len(values))
	for i, value := range values {
		var err error
		if converted[i], err = convert(value); err != nil {
			return nil, err
		}
	}
	return converted, nil
}

func exprsOf(nodes []*ir.Expr) []Expr {
	return ir.Map(nodes, func(node *ir.Expr) Expr { return Expr{node: node} })
}
