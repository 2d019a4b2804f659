package halgo

import (
	"halgo/internal/def"
	"halgo/internal/ir"
)

// Input is a Param or an ImageParam.
type Input interface {
	Name() string
	Type() Type
	parameter() *def.Param
}

func inputOf(p *def.Param) Input {
	if p.IsBuffer {
		return ImageParam{argument{p}}
	}
	return Param{argument{p}}
}

// parameterOf refuses nil and a zero handle.
func parameterOf(input Input) (*def.Param, error) {
	if input == nil || input.parameter() == nil {
		return nil, errZeroValue
	}
	return input.parameter(), nil
}

// argument is what scalar and buffer parameters share.
type argument struct{ param *def.Param }

func (a argument) parameter() *def.Param { return a.param }

// Name is the parameter's name.
func (a argument) Name() string { return read(a.param, func() string { return a.param.Name }) }

// Type is the type of the scalar, or of the buffer's elements.
func (a argument) Type() Type { return read(a.param, func() Type { return a.param.Type }) }

// Err is the first error of a call on the parameter.
func (a argument) Err() error { return faultOf(a.param, false) }

// TakeErr returns Err and clears it.
func (a argument) TakeErr() error { return faultOf(a.param, true) }

// declare changes the parameter with operands that may be undefined.
func (a argument) declare(edit func(values []*ir.Expr) error, values ...any) {
	nodes, err := convertAll(values, optionalNode)
	change(a.param, err, func() error { return edit(nodes) })
}

// Param is a scalar that each call of a pipeline supplies.
type Param struct{ argument }

// NewParam makes a scalar parameter.
func NewParam(t Type, name string) Param { return Param{argument{def.NewScalar(t, name)}} }

// NewWeakParam makes a scalar parameter that acts as a literal does. If it is a float32, it keeps the
// digits of a float64 when it is combined with one, or cast to one or to a wide integer, also after
// arithmetic with other weak parameters, literals and sizes. A pipeline that uses those digits takes it
// as a float64.
func NewWeakParam(t Type, name string) Param {
	p := NewParam(t, name)
	p.param.Weak = true
	return p
}

// Expr is the parameter's value.
func (p Param) Expr() Expr {
	if err := p.Err(); err != nil {
		return Expr{err: err}
	}
	node, wide := p.param.Scalar()
	return Expr{node: node, wide: wide}
}

// SetRange declares the values that calls may pass. Nil leaves a side open.
func (p Param) SetRange(low, high any) Param {
	p.declare(func(v []*ir.Expr) error { return p.param.SetRange(v[0], v[1]) }, p.beside(low), p.beside(high))
	return p
}

// SetEstimate gives a typical value.
func (p Param) SetEstimate(value any) Param {
	p.declare(func(v []*ir.Expr) error { return p.param.SetEstimate(v[0]) }, p.beside(value))
	return p
}

// beside keeps the precision of a float literal.
func (p Param) beside(value any) any {
	if x, ok := value.(float64); ok && p.Type() == Float64 {
		return Cast(Float64, x)
	}
	return value
}

// Min is the least value declared, or undefined.
func (p Param) Min() Expr { return read(p.param, func() Expr { return Expr{node: p.param.Min} }) }

// Max is the greatest value declared, or undefined.
func (p Param) Max() Expr { return read(p.param, func() Expr { return Expr{node: p.param.Max} }) }

// Estimate is the typical value, or undefined.
func (p Param) Estimate() Expr {
	return read(p.param, func() Expr { return Expr{node: p.param.Estimate} })
}
