package runtime

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// maxBoundsRounds limits a bounds query whose answer keeps changing its own question.
const maxBoundsRounds = 16

// UnallocatedArg describes an array that is yet to be made.
func UnallocatedArg(t Type, dims []Dim) Arg {
	return Arg{Dims: unsafe.SliceData(dims), Rank: int32(len(dims)), Type: t, Flags: Array | Unallocated}
}

// OutputBounds says how to allocate a request's Unallocated outputs. Each gets the dimensions that
// it asked for or, if the pipeline cannot help computing more, dense ones that cover those too.
// The result has an entry for each argument, nil for the others.
func (e *Executable) OutputBounds(request *Request) (bounds [][]Dim, err error) {
	return e.findBounds(request, true, e.settleOutputs)
}

// InputBounds gives dense dimensions that cover what the pipeline reads of each Unallocated input,
// in order to compute the request's outputs. Such an input starts from the dimensions that it has,
// normally zeros. The result has an entry for each argument, nil for the others.
func (e *Executable) InputBounds(request *Request) (bounds [][]Dim, err error) {
	return e.findBounds(request, false, e.settleInputs)
}

// findBounds lets settle change the dimensions of the Unallocated outputs or inputs.
func (e *Executable) findBounds(request *Request, outputs bool, settle func(*Call, [][]Dim) ([][]Dim, error)) (bounds [][]Dim, err error) {
	c := beginCall(&request.Options, &e.config)
	defer c.end(&err)
	empty, err := e.admit(c, request, true)
	if err != nil {
		return nil, err
	}
	if bounds = e.detachUnallocated(c, outputs); empty {
		return bounds, nil
	}
	return settle(c, bounds)
}

// settleOutputs grows the bounds until the call is no longer refused.
func (e *Executable) settleOutputs(c *Call, bounds [][]Dim) ([][]Dim, error) {
	for round := 0; ; round++ {
		_, err := e.resolved(c)
		refused, ok := errors.AsType[*refusal](err)
		if !ok || round == maxBoundsRounds {
			return bounds, err
		}
		if changed, _ := e.adoptTouched(c, refused.program, bounds, true); !changed {
			return nil, err
		}
	}
}

// settleInputs sets the bounds to what is read, until that stops changing.
func (e *Executable) settleInputs(c *Call, bounds [][]Dim) ([][]Dim, error) {
	for _, dims := range bounds {
		packed(dims)
	}
	for range maxBoundsRounds {
		_, described, err := e.describeCall(c)
		if err != nil {
			return nil, err
		}
		// A call whose inputs are too small for its tails falls back on this variant, so this one's
		// region serves whatever the outputs' size.
		described.Retry |= ir.RetryGuarded
		p, err := e.specialize(c, described)
		if err != nil {
			return nil, err
		}
		if changed, err := e.adoptTouched(c, p, bounds, false); !changed || err != nil {
			return bounds, err
		}
	}
	return nil, fmt.Errorf("the input bounds of %s depend on themselves and do not settle; bind the inputs", e.config.Name)
}

// detachUnallocated points the Unallocated outputs or inputs at copies of their dimensions.
func (e *Executable) detachUnallocated(c *Call, outputs bool) [][]Dim {
	bounds := make([][]Dim, len(c.args))
	for i := range c.args {
		if arg := &c.args[i]; arg.Flags&Unallocated != 0 && e.params[i].IsOutput == outputs {
			bounds[i] = append([]Dim{}, arg.dims()...)
			arg.Dims = unsafe.SliceData(bounds[i])
		}
	}
	return bounds
}

// adoptTouched sets each entry of bounds to the region that the program touches, or grows it to that.
func (e *Executable) adoptTouched(c *Call, p *program, bounds [][]Dim, grow bool) (changed bool, err error) {
	defer unwind.Catch(&err)
	v := newEvaluator(p, c.args)
	v.bindLeadingLets(p.Host)
	for i, dims := range bounds {
		before := slices.Clone(dims)
		for d := range dims {
			binding := p.Args[i].Dims[d]
			if binding.TouchedMin == nil {
				continue
			}
			low, high := v.integer(binding.TouchedMin), v.integer(binding.TouchedMax)
			if grow && high < low {
				continue
			} else if grow {
				low, high = min(low, dims[d].Min), max(high, dims[d].Min+dims[d].Extent-1)
			}
			dims[d].Min, dims[d].Extent = low, max(high-low+1, 0)
		}
		if packed(dims); e.config.Conform != nil && dims != nil {
			e.config.Conform(i, dims)
		}
		changed = changed || !slices.Equal(dims, before)
	}
	return changed, nil
}

// bindLeadingLets binds the variables that touched regions may mention, passing over the asserts.
func (v *evaluator) bindLeadingLets(host ir.Stmt) {
	switch s := host.(type) {
	case *ir.Let:
		v.bind(s.Var, v.value(s.Value))
	case *ir.Extern:
		if s.IsQuery {
			v.queryBounds(s)
		}
	case ir.Block:
		for _, inner := range s {
			v.bindLeadingLets(inner)
		}
	}
}
