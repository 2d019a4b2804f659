package lang

import (
	"slices"

	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// Printing and requirements.

func effectOperators() map[string]operator {
	return map[string]operator{
		"print": {least: 1, most: unlimited, message: true, build: func(c call) *ir.Expr {
			return event(ir.OpPrint, c.args[0], ir.Truth(true), Message(c.args))
		}},
		"print_when": {least: 2, most: unlimited, message: true, build: func(c call) *ir.Expr {
			require(c.args[0].Type.IsBool(), "The condition of print_when must be a boolean type.")
			return event(ir.OpPrint, c.args[1], c.args[0], Message(c.args[1:]))
		}},
		"require": {least: 2, most: unlimited, message: true, build: func(c call) *ir.Expr {
			require(c.args[0].Type.IsBool(), "Require condition must be a boolean type.")
			return event(ir.OpRequire, c.args[1], c.args[0], FailureMessage(c.args[1:]))
		}},
	}
}

func event(op ir.Op, value, condition *ir.Expr, parts []*ir.Expr) *ir.Expr {
	require(value.Op != ir.OpString, "the value that print or require returns cannot be a string: put a number first")
	unwind.If(CheckNumeric(value.Type))
	return ir.Apply(op, slices.Concat([]*ir.Expr{value, condition}, parts)...)
}

// Message puts spaces between the parts and a newline after them. What it gives is to be
// concatenated as it is.
func Message(parts []*ir.Expr) []*ir.Expr {
	var spaced []*ir.Expr
	for i, part := range parts {
		if i > 0 {
			spaced = append(spaced, ir.String(" "))
		}
		spaced = append(spaced, part)
	}
	return append(spaced, ir.String("\n"))
}

// FailureMessage is the Message of a requirement that does not hold.
func FailureMessage(parts []*ir.Expr) []*ir.Expr {
	message := Message(append([]*ir.Expr{ir.String("Requirement Failed: (false)")}, parts...))
	return message[:len(message)-1]
}
