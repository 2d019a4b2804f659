package def

import (
	"cmp"
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Validate holds objects that were not built through this package's methods to the same rules. It
// takes each expression to be well typed, and every Func that is referred to to be listed. It works
// out which loops are racy.
func Validate(funcs []*Func, params []*Param, domains []*RDom, pipelines []*Pipeline) error {
	return checkEach([]func() error{
		func() error { return checkEach(params, (*Param).validate) },
		func() error { return checkEach(domains, (*RDom).validate) },
		func() error { return checkEach(funcs, (*Func).validate) },
		func() error { return checkEach(funcs, (*Func).validateExtern) },
		func() error { return checkEach(funcs, (*Func).validateForest) },
		func() error { return checkEach(pipelines, (*Pipeline).validate) },
		func() error { return validateLinks(funcs) },
	}, func(check func() error) error { return check() })
}

func checkEach[T any](objects []T, check func(T) error) error {
	for _, object := range objects {
		if err := check(object); err != nil {
			return err
		}
	}
	return nil
}

func inconsistent(object ir.Referent, part string) error {
	return lang.Errorf("%q is inconsistent in its %s", object, part)
}

func (p *Param) validate() error {
	if p.HostAlignment != 0 {
		if err := p.SetHostAlignment(p.HostAlignment); err != nil {
			return err
		}
	}
	switch {
	case p.IsBuffer && cmp.Or(p.Min, p.Max, p.Estimate) != nil, !p.IsBuffer && (len(p.Dims) > 0 || p.IsOutput):
		return inconsistent(p, "kind")
	case p.IsBuffer:
		return cmp.Or(checkRank(p.Name, len(p.Dims)), lang.CheckNumeric(p.Type),
			checkUniforms("A constraint", ir.Int32, p.declarations()...))
	}
	return checkUniforms("A range", p.Type, p.declarations()...)
}

func (r *RDom) validate() error {
	if len(r.Dims) == 0 || len(r.Dims) > MaxRank {
		return lang.Errorf("RDom %q must have from 1 to %d dimensions.", r.Name, MaxRank)
	}
	for i, dim := range r.Dims {
		if slices.ContainsFunc(r.Dims[:i], func(other Range) bool { return other.Var == dim.Var }) {
			return inconsistent(dim.Var, "name")
		}
		if err := checkUniforms("The bounds of an RDom", ir.Int32, dim.Min, dim.Extent); err != nil {
			return err
		}
	}
	return checkEach(r.Predicates, (&RDom{Name: r.Name}).Where)
}

func (p *Pipeline) validate() error { return checkEach(p.Requirements, Requirement.check) }

func (f *Func) validate() error {
	if err := cmp.Or(checkRank(f.Name, len(f.Dims)), checkEach(f.Types, lang.CheckNumeric),
		f.validateStorage()); err != nil {
		return err
	}
	outputs := 0
	if f.Rank() >= 0 {
		outputs = len(f.Types)
	}
	if !slices.EqualFunc(f.Outputs, f.Types[:outputs], func(p *Param, t ir.Type) bool {
		return p.IsOutput && p.Type == t && len(p.Dims) == f.Rank()
	}) {
		return inconsistent(f, "output buffers")
	}
	if len(f.Types) > MaxTuple || len(f.Stages) > MaxStages || !f.Defined() && len(f.Args) > 0 ||
		f.Defined() && (len(f.Args) != f.Rank() || len(f.Types) == 0) {
		return inconsistent(f, "definition")
	}
	return checkEach(f.Stages, func(stage *Stage) error {
		variants := stage.Variants()
		if len(variants) > MaxSpecializations+1 {
			return inconsistent(f, "specializations")
		}
		return checkEach(variants, (*Stage).validate)
	})
}

func (f *Func) validateStorage() error {
	order := slices.Sorted(slices.Values(f.Order))
	if len(order) != len(f.Dims) || f.Memory > MemoryGPUShared || f.Slots < 0 || f.Slots > mostPrefetch+1 {
		return inconsistent(f, "storage")
	}
	for i, d := range f.Dims {
		if order[i] != i || d.Min != nil && d.Extent == nil || d.Remainder != nil && d.Modulus == nil {
			return inconsistent(f, "storage")
		}
		for _, size := range []*ir.Expr{d.Extent, d.Modulus, d.StorageExtent, d.StorageAlignment, d.Fold, d.ExtentEstimate} {
			if size != nil && checkPositive("", size) != nil {
				return inconsistent(f, "storage")
			}
		}
		if err := checkUniforms("A size in a schedule", ir.Int32, d.sizes()...); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stage) validate() error {
	f, mentions := s.Func, surveyOf(s.Definition()...)
	if len(s.Args) != len(f.Args) || mentions.random ||
		slices.ContainsFunc(s.Args, func(arg *ir.Expr) bool { return arg.Type != ir.Int32 }) {
		return inconsistent(f, "definition")
	}
	if err := cmp.Or(s.checkUpdate(), checkEach(s.Predicates, (&RDom{Name: f.Name}).Where), s.checkAtomic(),
		s.checkCombining()); err != nil {
		return err
	}
	if s.Index == 0 {
		if s.RDom != nil || len(s.Predicates) > 0 || len(s.Variables()) != len(f.Args) || len(mentions.callsOf(f)) > 0 {
			return inconsistent(f, "pure definition")
		}
		if err := s.checkPure(f.Args); err != nil {
			return err
		}
	}
	for i, special := range s.Specializations {
		if special.Stage == nil && (i+1 < len(s.Specializations) || !special.Cond.Is(1)) {
			return inconsistent(f, "specializations")
		}
		if err := s.checkCondition(special.Cond); err != nil {
			return err
		}
	}
	return s.validateLoops()
}

// validateLoops applies the splits again, and requires that they give the stage's loops.
func (s *Stage) validateLoops() error {
	splits, loops := s.Splits, s.Loops
	s.resetLoops()
	if err := checkEach(splits, s.replay); err != nil {
		return err
	}
	derived := slices.Clone(s.Loops)
	for i, loop := range loops {
		at := loopIndex(derived, loop.Var)
		if at < 0 || int(loop.Kind) >= len(kindNames) || loop.Partition > ir.PartitionAlways {
			return inconsistent(s.Func, "loops")
		}
		loops[i].Racy = derived[at].Racy
		derived = slices.Delete(derived, at, at+1)
	}
	if len(derived) > 0 || loops[len(loops)-1].Var != Outermost || loops[len(loops)-1].Kind != ir.Serial {
		return inconsistent(s.Func, "loops")
	}
	s.Loops = loops
	return cmp.Or(checkEach(loops, s.checkConcurrent), s.checkBlends())
}

func (s *Stage) replay(split Split) error {
	switch split.Kind {
	case SplitVar:
		return s.split(split)
	case FuseVars:
		return s.fuse(split.Inner, split.Outer, split.Old)
	case RenameVar:
		return s.rename(split.Old, split.Outer)
	}
	return inconsistent(s.Func, "splits")
}

// validateLinks checks the wrappers, that no output buffer is shared, and that there is no cycle.
func validateLinks(funcs []*Func) error {
	owned, needs := map[*Param]bool{}, map[*Func][]*Func{}
	for _, f := range funcs {
		for _, output := range f.Outputs {
			if owned[output] {
				return inconsistent(f, "output buffers")
			}
			owned[output] = true
		}
		for _, w := range f.Wrappers {
			if w.Func.Wraps != f || w.Consumer == f {
				return inconsistent(f, "wrappers")
			}
		}
		if source := f.Wraps; source != nil {
			if !f.Defined() || !source.Defined() || f.Rank() != source.Rank() || !slices.Equal(f.Types, source.Types) {
				return inconsistent(f, "wrappers")
			}
			needs[f] = []*Func{source}
		} else if f.IsClone {
			return inconsistent(f, "wrappers")
		}
		for _, call := range surveyOf(f.exprs()...).calls {
			if callee, ok := call.Ref.(*Func); ok && callee != f {
				needs[f], callee.Frozen = append(needs[f], callee), true
			}
		}
	}
	_, err := producersFirst(funcs, needs)
	return err
}
