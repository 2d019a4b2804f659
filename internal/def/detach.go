package def

import (
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Detach moves the first count definitions of f, with their loops, to a new Func. f then starts as a copy of that,
// and keeps its later updates. Unlike a wrapper, this serves an output too.
func (f *Func) Detach(count int) (*Func, error) {
	if count < 1 || count > len(f.Stages) || f.Extern != "" || f.IsForest() {
		return nil, lang.Errorf("Can't detach %d definitions of Func %q, which has %d.", count, f, len(f.Stages))
	}
	if slices.ContainsFunc(f.Stages[0].Values, func(e *ir.Expr) bool { return e.Has(ir.HasUndef) }) {
		return nil, lang.Errorf("Can't detach definitions of Func %q, since it starts from what its buffer holds.", f)
	}
	inner := f.helper("inner")
	inner.Args, inner.Types = f.Args, f.Types
	inner.setRank(len(f.Args))
	redirect := renamer(f, inner)
	for _, stage := range f.Stages[:count] {
		inner.Stages = append(inner.Stages, stage.copyFor(inner, redirect))
	}
	f.restart(inner.at(varExprs(f.Args)), count)
	return inner, nil
}

// helper is an undefined Func that a directive makes for f.
func (f *Func) helper(role string) *Func {
	helper := NewFunc(f.Name + "_" + role)
	helper.Alias, helper.Origin, helper.Directed = f.Title()+"_"+role, f.Origin, true
	return helper
}

// restart puts one pure definition in place of the first count definitions of f.
func (f *Func) restart(values []*ir.Expr, count int) {
	pure := &Stage{Func: f, Args: varExprs(f.Args), Values: values}
	pure.resetLoops()
	for _, call := range surveyOf(values...).calls {
		if callee, ok := call.Ref.(*Func); ok {
			callee.Frozen = true
		}
	}
	f.Stages, f.Directed = append([]*Stage{pure}, f.Stages[count:]...), true
	for index, stage := range f.Stages {
		for _, variant := range stage.Variants() {
			variant.Index = index
		}
	}
}
