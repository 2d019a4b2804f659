package halgo

import (
	"errors"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Func is a function over integer coordinates: a pure definition, any updates, and a schedule.
//
// Its loop directives are those of Stage, which apply to the pure definition and return that
// Stage. So a chain calls ComputeAt and the other directives of Func first.
type Func struct{ Stage }

func funcOf(f *def.Func) Func { return Func{Stage{fn: f}} }

func failedFunc(err error) Func {
	f := def.NewFunc("")
	f.Fault = located(err)
	return funcOf(f)
}

func funcOr(f *def.Func, err error) Func {
	if err != nil {
		return failedFunc(err)
	}
	return funcOf(f)
}

// NewFunc makes an undefined Func.
func NewFunc(name string) Func { return funcOf(def.NewFunc(name)) }

// NewTypedFunc makes a Func whose definition must have the given types, unless there are none, and
// rank, unless that is -1.
func NewTypedFunc(name string, types []Type, dimensions int) Func {
	return funcOr(def.NewTypedFunc(name, types, dimensions))
}

// Lambda defines a Func of the given Vars, followed by any implicit Vars that value uses.
func Lambda(value any, args ...Var) Func {
	f := NewFunc(def.NameOr("", "lambda_"))
	f.Ref(append(ir.Map(args, func(v Var) any { return v }), Placeholder)...).Set(value)
	return f
}

// Name is the Func's name, which need not be unique.
func (f Func) Name() string { return read(f.fn, func() string { return f.fn.Name }) }

// SetOrigin says where f is defined, as "file:line", for error messages. The default is the line
// of Go that gives f its pure definition.
func (f Func) SetOrigin(origin string) Func {
	change(f.fn, nil, func() error { f.fn.Origin = origin; return nil })
	return f
}

// ExpectDomain notes that r's conditions look meant for f's next update. Pipelines then refuse f if that
// update has no RDom and nothing uses r. Where does this for the Funcs that a condition reads.
func (f Func) ExpectDomain(r RDom) Func {
	change(f.fn, r.Err(), func() error { f.fn.ExpectDomain(r.domain); return nil })
	return f
}

// Scheduled reports whether f has a directive other than Bound or an estimate.
func (f Func) Scheduled() bool { return read(f.fn, func() bool { return f.fn.Directed }) }

// Defined reports whether f has a pure definition.
func (f Func) Defined() bool { return read(f.fn, f.fn.Defined) }

// Dimensions is the rank of f, or -1 if it is neither defined nor declared.
func (f Func) Dimensions() int { return read(f.fn, f.fn.Rank) }

// Types has the type of each tuple element. It is empty if they are neither defined nor declared.
func (f Func) Types() []Type { return read(f.fn, func() []Type { return slices.Clone(f.fn.Types) }) }

// Vars are the arguments of the pure definition.
func (f Func) Vars() []Var {
	return read(f.fn, func() []Var { return ir.Map(f.fn.Args, func(v def.Var) Var { return Var{v.Name} }) })
}

// Updates is the number of update definitions.
func (f Func) Updates() int { return read(f.fn, func() int { return max(len(f.fn.Stages)-1, 0) }) }

// Update is one of the update definitions, counted from 0.
func (f Func) Update(index int) Stage {
	return read(f.fn, func() Stage {
		stage, err := f.fn.Update(index)
		if err != nil && f.fn.Fault == nil {
			f.fn.Fault = err
			f.fn.Touch()
		}
		return Stage{f.fn, stage}
	})
}

// OutputBuffers are the buffers that f fills as an output, one for each tuple element. There are
// none until its types and rank are known.
func (f Func) OutputBuffers() []ImageParam {
	return read(f.fn, func() []ImageParam {
		return ir.Map(f.fn.Outputs, func(p *def.Param) ImageParam { return ImageParam{argument{p}} })
	})
}

// At is the value of a Func that returns one.
func (f Func) At(coordinates ...any) Expr { return f.Ref(coordinates...).Expr() }

// Ref is a Func at some coordinates: a value to read, or the left side of a definition.
type Ref struct {
	fn          *def.Func
	coordinates []*ir.Expr
	err         error
}

// Ref names f at the given coordinates.
func (f Func) Ref(coordinates ...any) Ref {
	nodes, err := convertAll(coordinates, nodeOf)
	return Ref{f.fn, nodes, err}
}

// Tuple reads every element.
func (r Ref) Tuple() ([]Expr, error) {
	if err := errors.Join(faultOf(r.fn, false), r.err); err != nil {
		return nil, err
	}
	definitions.Lock()
	defer definitions.Unlock()
	nodes, err := r.fn.Call(r.coordinates)
	return exprsOf(nodes), err
}

// Expr reads a Func that returns one value.
func (r Ref) Expr() Expr {
	values, err := r.Tuple()
	if err == nil && len(values) > 1 {
		err = lang.Errorf("Can't convert a reference Func %q to an Expr, because %s returns a Tuple.", r.fn.Name, r.fn.Name)
	}
	if err != nil {
		return Expr{err: err}
	}
	return values[0]
}

// Element reads one element of a tuple.
func (r Ref) Element(index int) Expr {
	values, err := r.Tuple()
	if err == nil && (index < 0 || index >= len(values)) {
		err = lang.Errorf("Tuple index out of range in reference to Func %q.", r.fn.Name)
	}
	if err != nil {
		return Expr{err: err}
	}
	return values[index]
}

// Set adds a definition with one value for each tuple element: the pure one first, then updates.
func (r Ref) Set(values ...any) Stage {
	return r.define(values, func(operands []lang.Operand) error { return r.fn.Define(r.coordinates, operands) })
}

// SetElement adds an update that changes one element of a tuple.
func (r Ref) SetElement(index int, value any) Stage {
	return r.define([]any{value}, func(operands []lang.Operand) error {
		return r.fn.DefineElement(r.coordinates, index, operands[0])
	})
}

// Accumulate adds the update that Halide writes +=, -=, *= or /=, for the operator "+", "-", "*" or
// "/". An undefined Func is first defined as 0, or as 1 for the last two.
func (r Ref) Accumulate(operator string, values ...any) Stage {
	return r.define(values, func(operands []lang.Operand) error {
		return r.fn.Accumulate(operator, r.coordinates, operands)
	})
}

func (r Ref) define(values []any, add func([]lang.Operand) error) Stage {
	operands, err := convertAll(values, operandOf)
	stage := Stage{fn: r.fn}
	change(r.fn, errors.Join(r.err, err), func() error {
		if r.fn.Origin == "" && !r.fn.Defined() {
			r.fn.Origin = callerLine()
		}
		if err := add(operands); err != nil {
			return err
		}
		if last := len(r.fn.Stages) - 1; last > 0 {
			stage.stage = r.fn.Stages[last]
		}
		return nil
	})
	return stage
}

// In gives a Func that copies f, and that the consumers read in place of f: all consumers, if
// none is given. The result keeps any error.
func (f Func) In(consumers ...Func) Func { return f.wrap((*def.Func).In, consumers) }

// CloneIn gives a Func with the definitions and schedule of f, which the consumers read in place
// of f. The result keeps any error.
func (f Func) CloneIn(consumers ...Func) Func { return f.wrap((*def.Func).CloneIn, consumers) }

func (f Func) wrap(derive func(*def.Func, ...*def.Func) (*def.Func, error), consumers []Func) Func {
	funcs, err := definitionsOf(append([]Func{f}, consumers...))
	if err != nil {
		return failedFunc(err)
	}
	return read(f.fn, func() Func { return funcOr(derive(f.fn, funcs[1:]...)) })
}

func definitionsOf(funcs []Func) ([]*def.Func, error) {
	return convertAll(funcs, func(f Func) (*def.Func, error) { return f.fn, f.Err() })
}
