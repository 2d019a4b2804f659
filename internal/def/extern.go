package def

import (
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Funcs that a C function computes.

// DefineExtern makes f the work of the C function called name. Each argument is a Source or a
// uniform *ir.Expr.
//
// f gets one stage, which stores undef and mentions the arguments. So whatever follows the calls in
// a definition, as wrappers and serialization do, follows these too.
func (f *Func) DefineExtern(name string, arguments []any, types []ir.Type, vars []Var) error {
	switch {
	case f.Defined():
		return lang.Errorf("In extern definition for Func %q:\nFunc with a definition cannot have an extern definition.", f)
	case name == "" || len(types) == 0 || len(types) > MaxTuple:
		return lang.Errorf("The extern definition of Func %q needs a name, and from 1 to %d types.", f, MaxTuple)
	}
	if err := checkEach(types, lang.CheckNumeric); err != nil {
		return err
	}
	mentions := make([]*ir.Expr, len(arguments))
	for i, argument := range arguments {
		var err error
		if mentions[i], err = mentionOf(argument); err != nil {
			return lang.Errorf("In argument %d of the extern definition of Func %q:\n%w", i+1, f, err)
		}
	}
	values := make([]*ir.Expr, len(types))
	for i, t := range types {
		values[i] = ir.Named(name, lang.Undef(t), mentions...)
	}
	if err := f.define(varExprs(vars), values, nil); err != nil {
		return err
	}
	f.Extern, f.Frozen = name, true
	return nil
}

func mentionOf(argument any) (*ir.Expr, error) {
	switch argument := argument.(type) {
	case Source:
		calls, err := argument.read(slices.Repeat([]*ir.Expr{ir.Int(0)}, len(argument.arguments())))
		if err != nil {
			return nil, err
		}
		return calls[0], nil
	case *ir.Expr:
		return argument, checkUniform("An argument of an extern function", argument)
	}
	return nil, lang.Errorf("a %T is not a Func, a buffer or an expression.", argument)
}

// ExternArguments gives the arguments of an extern Func. An ir.OpCall stands for the whole of the
// Func or buffer that it names, and anything else is a scalar.
func (f *Func) ExternArguments() []*ir.Expr { return f.Stages[0].Values[0].Args[1:] }

func (f *Func) validateExtern() error {
	if f.Extern == "" {
		return nil
	}
	if len(f.Stages) != 1 || f.Stages[0].Values[0].Op != ir.OpNamed {
		return inconsistent(f, "extern definition")
	}
	return checkEach(f.ExternArguments(), func(argument *ir.Expr) error {
		if argument.Op == ir.OpCall {
			return nil
		}
		return checkUniform("An argument of an extern function", argument)
	})
}

// placeExtern puts an extern Func and the Funcs that it reads at root, unfolded, whatever their
// schedules say. It is for the copies in a Graph.
func (f *Func) placeExtern() {
	if f.Extern == "" {
		return
	}
	f.placeAtRoot()
	for _, argument := range f.ExternArguments() {
		if producer, ok := argument.Ref.(*Func); ok && !producer.IsInlineReader() {
			producer.placeAtRoot()
		}
	}
}

func (f *Func) placeAtRoot() {
	f.ComputeAt, f.StoreAt, f.HoistAt, f.Memory = LoopLevel{Kind: Root}, LoopLevel{}, LoopLevel{}, MemoryAuto
	for d := range f.Dims {
		f.Dims[d].Fold = nil
	}
}

// IsInlineReader reports whether calls to f are as good as calls to a buffer.
func (f *Func) IsInlineReader() bool {
	first := f.Stages[0]
	p, isParam := first.Values[0].Ref.(*Param)
	return isParam && p.IsBuffer && f.ComputeAt == LoopLevel{} && len(f.Stages) == 1 && len(f.Types) == 1 &&
		slices.EqualFunc(first.Values[0].Args, first.Args, ir.Equal)
}
