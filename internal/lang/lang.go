// Package lang holds the operators of the language: their type rules, and their expansion into the
// few operations of package ir.
package lang

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// MaxDepth is the most nodes that a path through an expression may have.
const MaxDepth = 10_000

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

// call is one use of an operator, with literals settled.
type call struct {
	name     string
	target   ir.Type // of an operator that takes a type
	args     []*ir.Expr
	literals []bool // which arguments were integer literals
}

// named makes meaning print as this call.
func (c call) named(meaning *ir.Expr, shown ...*ir.Expr) *ir.Expr {
	return ir.Named(c.name, meaning, shown...)
}

const unlimited = math.MaxInt

type operator struct {
	least, most int     // arguments, not counting a type
	typed       bool    // takes a type first
	message     bool    // takes strings and handles
	peers       int     // how many leading operands decide a float literal's type; 0 for all
	implied     ir.Type // the target of a cast that takes no type
	build       func(call) *ir.Expr
}

func taking(count int, build func(call) *ir.Expr) operator {
	return operator{least: count, most: count, build: build}
}

func takingType(count int, build func(call) *ir.Expr) operator {
	return operator{least: count, most: count, typed: true, build: build}
}

var operators = func() map[string]operator {
	all := map[string]operator{}
	for _, group := range []map[string]operator{
		arithmeticOperators(), bitOperators(), castOperators(), mathOperators(), choiceOperators(),
		fixedPointOperators(), effectOperators(), randomOperators(), deferredOperators(),
	} {
		maps.Copy(all, group)
	}
	return all
}()

// Names lists the operators.
func Names() []string { return slices.Sorted(maps.Keys(operators)) }

// Apply checks and builds a use of the named operator.
func Apply(name string, operands ...Operand) (_ *ir.Expr, err error) {
	defer unwind.Catch(&err)
	op, known := operators[name]
	require(known, "halgo does not support the operator %q", name)
	result := op.build(op.settle(name, operands))
	unwind.If(CheckDepth(result))
	return result, nil
}

func (op operator) settle(name string, operands []Operand) call {
	c, beside := call{name: name}, op.implied
	for i, o := range operands {
		require(o.node != nil, "%s of undefined Expr", displayName(name))
		require((o.kind == typeKind) == (op.typed && i == 0), "%s: argument %d has the wrong kind: "+
			"only casts take a Type, as their first argument", displayName(name), i+1)
		if !op.message {
			unwind.If(CheckNumeric(o.node.Type))
		}
		if o.kind != literalKind && o.node.Type == ir.Float64 && !op.message && (op.peers == 0 || i < op.peers) {
			beside = ir.Float64
		}
	}
	for _, o := range operands {
		if o.kind == typeKind {
			c.target = o.node.Type
		} else {
			c.args, c.literals = append(c.args, o.Beside(beside)), append(c.literals, o.isIntLiteral())
		}
	}
	require(len(c.args) >= op.least && len(c.args) <= op.most && len(operands) >= int(ir.BoolValue(op.typed)),
		"%s does not take %d arguments", displayName(name), len(operands))
	return c
}

func displayName(name string) string {
	if strings.ContainsAny(name, "+-*/%<>=&|^~") {
		return "operator" + name
	}
	return name
}

var numericTypes = []ir.Type{
	ir.Bool, ir.Int8, ir.Int16, ir.Int32, ir.Int64, ir.UInt8, ir.UInt16, ir.UInt32, ir.UInt64,
	ir.Float16, ir.BFloat16, ir.Float32, ir.Float64,
}

// NumericTypes lists the types that values can have.
func NumericTypes() []ir.Type { return slices.Clone(numericTypes) }

// CheckNumeric refuses handles, text, and widths that halgo lacks.
func CheckNumeric(t ir.Type) error {
	switch {
	case slices.Contains(numericTypes, t):
		return nil
	case t.Code >= ir.HandleCode && t.Code != ir.BFloatCode:
		return Errorf("Can't do arithmetic on a handle or a string, cast to one, or store one")
	}
	return fmt.Errorf("halgo has no type %v: use bool, an 8- to 64-bit integer, float16, bfloat16, float32 or float64", t)
}

// CheckDepth enforces MaxDepth.
func CheckDepth(e *ir.Expr) error {
	if e.Depth() > MaxDepth {
		return fmt.Errorf("the expression exceeds the limit of %d nested operations: "+
			"use an RDom for a long sum, or divide it among several Funcs", MaxDepth)
	}
	return nil
}

// Errorf is fmt.Errorf for messages in Halide's words. It shortens expressions, spells types as
// Halide does, and prints a Referent as its label.
func Errorf(format string, args ...any) error {
	const longest = 300
	shown := slices.Clone(args)
	for i, arg := range args {
		switch arg := arg.(type) {
		case ir.Type:
			shown[i] = arg.HalideName()
		case ir.Referent:
			shown[i] = arg.Label()
		case *ir.Expr:
			if text := arg.String(); len(text) > longest {
				shown[i] = strings.ToValidUTF8(text[:longest], "") + "..."
			}
		}
	}
	return fmt.Errorf(strings.Clone(format), shown...)
}

func require(ok bool, format string, args ...any) {
	if !ok {
		unwind.If(Errorf(format, args...))
	}
}
