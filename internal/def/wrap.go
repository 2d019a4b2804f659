package def

import (
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Wrapping holds the Funcs that consumers read in place of one. It is empty in a Graph.
type Wrapping struct {
	Wrappers []Wrapper
	Wraps    *Func // what this Func is a wrapper or clone of, or nil
	IsClone  bool
}

// Wrapper has Consumer, or every consumer if that is nil, read Func instead.
type Wrapper struct{ Consumer, Func *Func }

func (f *Func) wrapperFor(consumer *Func) *Func {
	for _, wrapper := range f.Wrappers {
		if wrapper.Consumer == consumer {
			return wrapper.Func
		}
	}
	return nil
}

// cloned is the Func whose definitions f has: f itself, unless it is a clone.
func (f *Func) cloned() *Func {
	for f.IsClone {
		f = f.Wraps
	}
	return f
}

// readBy gives what consumer reads when its definition calls f.
func (f *Func) readBy(consumer *Func) *Func {
	for f != consumer {
		wrapper := f.wrapperFor(consumer)
		if wrapper == nil && consumer.Wraps != f {
			wrapper = f.wrapperFor(nil)
		}
		if wrapper == nil {
			break
		}
		f = wrapper
	}
	return f
}

// In gives a Func that copies f, and that the consumers, or else all, read in its place.
func (f *Func) In(consumers ...*Func) (*Func, error) {
	return f.wrap(consumers, false, func(wrapper *Func) error {
		args := varExprs(f.Args)
		return wrapper.define(args, f.at(args), nil)
	})
}

// CloneIn gives a copy of f's definitions and schedule that the consumers read in its place.
func (f *Func) CloneIn(consumers ...*Func) (*Func, error) {
	if len(consumers) == 0 {
		return nil, lang.Errorf("Could not create a clone of %q for an empty list of Funcs.", f)
	}
	return f.wrap(consumers, true, func(clone *Func) error {
		clone.Types = f.Types
		clone.setRank(len(f.Args))
		clone.copyFrom(f, renamer(f, clone))
		return nil
	})
}

func (f *Func) wrap(consumers []*Func, isClone bool, define func(*Func) error) (*Func, error) {
	if !f.Defined() {
		return nil, lang.Errorf("Can't wrap or clone Func %q because it has not yet been defined.", f)
	}
	if len(consumers) == 0 {
		consumers = []*Func{nil}
	}
	nameBy := func(nameOf func(*Func) string) string {
		if consumers[0] == nil {
			return nameOf(f) + "_global_wrapper"
		} else if isClone {
			return nameOf(f) + "_clone_in_" + nameOf(consumers[0])
		}
		return nameOf(f) + "_in_" + nameOf(consumers[0])
	}
	wrapper := f.wrapperFor(consumers[0])
	for _, consumer := range consumers {
		if consumer == f {
			return nil, lang.Errorf("Cannot wrap %q in itself.", f)
		}
		if f.wrapperFor(consumer) != wrapper {
			return nil, lang.Errorf("Cannot wrap %q in these Funcs together: %q and %q already have different wrappers.",
				f, consumers[0], consumer)
		}
	}
	if wrapper != nil {
		if slices.ContainsFunc(f.Wrappers, func(w Wrapper) bool {
			return w.Func == wrapper && !slices.Contains(consumers, w.Consumer)
		}) {
			return nil, lang.Errorf("Redefinition of shared wrapper %q: it serves more Funcs than those given.", wrapper)
		}
		return wrapper, nil
	}
	wrapper = NewFunc(nameBy((*Func).Label))
	wrapper.Alias, wrapper.Origin = nameBy((*Func).Title), f.Origin
	if err := define(wrapper); err != nil {
		return nil, err
	}
	wrapper.Wrapping, wrapper.Directed, wrapper.Frozen = Wrapping{Wraps: f, IsClone: isClone}, true, true
	for _, consumer := range consumers {
		f.Wrappers = append(f.Wrappers, Wrapper{consumer, wrapper})
	}
	f.Frozen = true
	f.Touch()
	return wrapper, nil
}

// copyFrom gives f the definitions and schedule of source, with redirect applied to the definitions.
func (f *Func) copyFrom(source *Func, redirect func(*ir.Expr) *ir.Expr) {
	f.Origin, f.Args, f.Types, f.Directed = source.Origin, source.Args, source.Types, source.Directed
	f.Storage, f.Trace, f.Extern = source.Storage, source.Trace, source.Extern
	f.Dims, f.Order, f.Trace.Tags = slices.Clone(f.Dims), slices.Clone(f.Order), slices.Clone(f.Trace.Tags)
	for _, stage := range source.Stages {
		f.Stages = append(f.Stages, stage.copyFor(f, redirect))
	}
}

func (s *Stage) copyFor(f *Func, redirect func(*ir.Expr) *ir.Expr) *Stage {
	stage := *s
	stage.Func = f
	stage.mapDefinition(redirect)
	stage.Splits, stage.Loops = slices.Clone(s.Splits), slices.Clone(s.Loops)
	stage.Specializations = slices.Clone(s.Specializations)
	for i, special := range s.Specializations {
		if special.Stage != nil {
			stage.Specializations[i].Stage = special.Stage.copyFor(f, redirect)
		}
	}
	return &stage
}
