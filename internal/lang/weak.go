package lang

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"halgo/internal/ir"
)

// Numbers whose width is still open: literals, and the arguments that stand in for them.

// Weak is an argument that acts as a literal does, or arithmetic on such arguments. It is narrow,
// except that a float32 beside a float64 is wide. A nil wide gives an ordinary operand.
func Weak(narrow, wide *ir.Expr) Operand { return Operand{node: narrow, wide: wide} }

// Wide is what Weak was given, or nil.
func (o Operand) Wide() *ir.Expr { return o.wide }

// widenable lists the operators, besides ir.MathFunctions, that mean the same at either width.
var widenable = []string{
	"+", "-", "*", "/", "//", "%", "**", "pow", "neg", "min", "max", "absd", "clamp", "select", "hypot", "fract",
}

// Combine is Apply, except that arithmetic among weak operands, literals and the integers that
// isUniform accepts stays weak.
func Combine(name string, isUniform func(*ir.Expr) bool, operands ...Operand) (Operand, error) {
	node, err := Apply(name, operands...)
	_, isMath := ir.MathFunctions[name]
	if !slices.ContainsFunc(operands, Operand.isWeak) || !isMath && !slices.Contains(widenable, name) {
		if err == nil && name != "saturating_cast" {
			err = checkHalfLiterals(node.Type, operands)
		}
		return Of(node), err
	}
	switch {
	case errors.Is(err, errTooLarge):
		if wide := widened(name, isUniform, operands); wide != nil {
			return Weak(cast(ir.Float32, wide), wide), nil
		}
	case err != nil:
	case node.Type == ir.Float32:
		return Weak(node, widened(name, isUniform, operands)), nil
	case node.Type.IsInt() && !slices.ContainsFunc(operands, func(o Operand) bool { return !o.isOpen() }):
		return Weak(node, node), nil
	}
	return Of(node), err
}

func (o Operand) isWeak() bool { return o.wide != nil }
func (o Operand) isOpen() bool { return o.isWeak() || o.kind == literalKind }

// widened applies an operator in float64, or gives nil if an operand is data or has a width of its own.
func widened(name string, isUniform func(*ir.Expr) bool, operands []Operand) *ir.Expr {
	wide := make([]Operand, len(operands))
	for i, o := range operands {
		switch {
		case o.node == nil:
			return nil
		case o.node.Type.IsBool():
			wide[i] = o
		case o.isOpen() || o.node.Type.IsInteger() && !o.node.Has(ir.ReadsMemory) && isUniform(o.node):
			wide[i] = Of(cast(ir.Float64, o.settled(ir.Float64)))
		default:
			return nil
		}
	}
	if node, err := Apply(name, wide...); err == nil && node.Type == ir.Float64 {
		return node
	}
	return nil
}

var errTooLarge = errors.New("would become infinity")

// checkFinite refuses a finite constant that the float type t cannot hold.
func checkFinite(t ir.Type, constant *ir.Expr) error {
	x := cast(ir.Float64, constant).Value.Float()
	if math.IsInf(x, 0) || !math.IsInf(ir.FloatValue(t, x).Float(), 0) {
		return nil
	}
	return fmt.Errorf("the number %v is used as a %v, where it %w. Compute in a wider type, such as with f64(), "+
		"or pass infinity if that is meant", x, t, errTooLarge)
}

// checkHalfLiterals refuses the literals that an operator with a result of 16 bits rounds to infinity.
func checkHalfLiterals(result ir.Type, operands []Operand) error {
	for _, o := range operands {
		if o.kind == literalKind && result.IsFloat() && result.Bits == 16 {
			if err := checkFinite(result, o.node); err != nil {
				return err
			}
		}
	}
	return nil
}
