// Package lang holds the operators of the language: their type rules, and their expansion into the
// few operations of package ir.
package lang

import (
	"maps"
	"math"
	"slices"
	"strings"

	"halgo/internal/ir"
	"halgo/internal/unwind"
)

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
		arithmeticOperators(), orderOperators(), bitOperators(), castOperators(), mathOperators(), choiceOperators(),
		fixedPointOperators(), effectOperators(), randomOperators(nil), deferredOperators(),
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
		if o.kind == typeKind && (name == "cast" || name == "saturating_cast") && o.node.Type.IsInteger() &&
			o.node.Type.Bits >= 32 {
			beside = ir.Float64 // such an integer has more digits than a float32
		}
	}
	for _, o := range operands {
		if o.kind == typeKind {
			c.target = o.node.Type
		} else {
			c.args, c.literals = append(c.args, o.settled(beside)), append(c.literals, o.isIntLiteral())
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
