package halgo

import (
	"errors"
	"fmt"

	"halgo/internal/autodiff"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// Seed says how a loss changes with one output over a region. The zero Adjoint is one everywhere, so
// Seed{Output: loss} differentiates a Func with no dimensions.
type Seed struct {
	Output, Adjoint Func
	Region          []Range
}

// Differentiable is a Func, an ImageParam or a Param.
type Differentiable interface {
	Name() string
	Err() error
}

// Gradient is the derivative of the loss with respect to an input, or to the values that one
// definition of a Func leaves.
type Gradient struct {
	Of     Differentiable
	Update int  // -1 for an input or a pure definition
	Func   Func // has no directives; the zero Func if there is an error
	Err    error
}

// ErrFlat marks the error of a Gradient that would be zero because the outputs move only in steps.
var ErrFlat = autodiff.ErrFlat

// Derivative has a Gradient for everything that some outputs mention.
type Derivative []Gradient

// PropagateAdjoints differentiates in reverse mode. The outputs then take no more updates.
func PropagateAdjoints(seeds ...Seed) (Derivative, error) {
	converted, err := convertAll(seeds, func(seed Seed) (autodiff.Seed, error) {
		region, err := convertAll(seed.Region, boundsOf)
		return autodiff.Seed{Output: seed.Output.fn, Adjoint: seed.Adjoint.fn, Region: region},
			errors.Join(seed.Output.Err(), err)
	})
	if err != nil {
		return nil, err
	}
	definitions.Lock()
	defer definitions.Unlock()
	gradients, err := autodiff.Propagate(converted)
	return ir.Map(gradients, func(g autodiff.Gradient) Gradient {
		gradient := Gradient{Update: g.Update, Func: funcOf(g.Func), Err: g.Err}
		if input, ok := g.Of.(*def.Param); ok {
			gradient.Of = inputOf(input).(Differentiable)
		} else {
			gradient.Of = funcOf(g.Of.(*def.Func))
		}
		return gradient
	}), err
}

// Of is the gradient of an input or of a Func's pure definition. The result keeps any error.
func (d Derivative) Of(x Differentiable) Func { return d.find(x, -1) }

// OfUpdate is the gradient of a Func as the given update leaves it. The result keeps any error.
func (d Derivative) OfUpdate(f Func, update int) Func { return d.find(f, update) }

func (d Derivative) find(x Differentiable, update int) Func {
	if x == nil {
		return failedFunc(errZeroValue)
	}
	for _, g := range d {
		if g.Of == x && g.Update == update {
			return funcOr(g.Func.fn, g.Err)
		}
	}
	return failedFunc(fmt.Errorf("there is no gradient for %q: the outputs do not read it, or it has no such update",
		x.Name()))
}
