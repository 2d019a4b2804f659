package def

import (
	"slices"

	"halgo/internal/idiom"
	"halgo/internal/ir"
	"halgo/internal/lang"
)

// SweepWith gives a Func that folds, in one sweep, the operands of s and of some other reductions over a like domain.
// Each of those is then left to take in its part of the result. So
//
//	least(y) = min(least(y), in(r, y))
//	total(y) += in(r, y)
//
// read their input once, as sweep(y) = {min(sweep(y)[0], in(r, y)), sweep(y)[1] + in(r, y)}.
func (s *Stage) SweepWith(others ...*Stage) (*Func, error) {
	if s.folds() == nil {
		return nil, s.illegal("can't perform sweep_with(), since this is no sum, product, extremum or bitwise fold " +
			"into places that its RDom does not move.")
	}
	stages := append([]*Stage{s}, others...)
	for i, other := range others {
		if slices.Contains(stages[:i+1], other) || !s.CanSweepWith(other) {
			return nil, s.illegal("can't perform sweep_with() with %s, which must be another such fold, over a like RDom "+
				"and as many Vars.", other.Name())
		}
	}
	var folds []sweptFold
	var identity []*ir.Expr
	for _, stage := range stages {
		rename := s.renaming(stage)
		for i, fold := range stage.folds() {
			fold.Operand = rename(fold.Operand)
			swept := sweptFold{fold, len(identity)}
			folds, identity = append(folds, swept), append(identity, swept.identity(stage.Reduction().Identity[i])...)
			if at := slices.IndexFunc(stages, func(other *Stage) bool { return reaches(fold.Operand, other.Func) }); at >= 0 {
				return nil, s.illegal("can't perform sweep_with(), since %s depends on %v.", stage.Name(), stages[at].Func)
			}
		}
	}
	sweep, point := s.Func.helper("sweep"), varExprs(s.pureVars())
	if err := sweep.define(point, identity, nil); err != nil {
		return nil, err
	}
	var values []*ir.Expr
	for _, fold := range folds {
		values = append(values, fold.step(sweep.at(point))...)
	}
	if err := sweep.define(point, values, s.RDom); err != nil {
		return nil, err
	}
	sweep.Stages[1].Predicates, sweep.Frozen = s.Predicates, true
	first := 0
	for _, stage := range stages {
		results, found := stage.Func.at(stage.Args), sweep.at(varExprs(stage.pureVars()))
		for i := range results {
			results[i] = folds[first+i].result(results[i], found)
		}
		first += len(results)
		stage.withoutDomain(results...)
	}
	return sweep, nil
}

// sweptFold is a fold that has moved to a sweep's tuple. A product of floats takes two elements, as an idiom.Scaled.
type sweptFold struct {
	idiom.Fold
	first int
}

func multipliesFloats(fold idiom.Fold) bool {
	return fold.Op == ir.OpMul && fold.Operand.Type.IsFloat()
}

func (f sweptFold) scale(e *ir.Expr) idiom.Scaled {
	return idiom.Scale(lang.Convert(stateType(e.Type, true), e))
}

func (f sweptFold) identity(plain *ir.Expr) []*ir.Expr {
	if multipliesFloats(f.Fold) {
		return idiom.ScaledOne(stateType(plain.Type, true)).Tuple()
	}
	return []*ir.Expr{plain}
}

// step gives the fold's elements of the tuple after one more operand.
func (f sweptFold) step(tuple []*ir.Expr) []*ir.Expr {
	if multipliesFloats(f.Fold) {
		return idiom.ScaledAt(tuple, f.first).Times(f.scale(f.Operand)).Tuple()
	}
	return []*ir.Expr{f.Apply(tuple[f.first], f.Operand)}
}

// result folds what the sweep found into an old value.
func (f sweptFold) result(old *ir.Expr, tuple []*ir.Expr) *ir.Expr {
	if multipliesFloats(f.Fold) {
		return lang.Convert(old.Type, f.scale(old).Times(idiom.ScaledAt(tuple, f.first)).Value())
	}
	return f.Apply(old, tuple[f.first])
}

// MultipliesFloats reports whether s is a fold that SweepWith takes, with a product of floats in it.
func (s *Stage) MultipliesFloats() bool { return slices.ContainsFunc(s.folds(), multipliesFloats) }

// CanSweepWith reports whether two updates, which may be the same, have the form that SweepWith takes.
func (s *Stage) CanSweepWith(other *Stage) bool {
	return s.folds() != nil && other.folds() != nil && s.hasDomainOf(other) &&
		len(s.pureVars()) == len(other.pureVars()) &&
		slices.EqualFunc(s.Predicates, ir.Map(other.Predicates, s.renaming(other)), ir.Equal)
}

// ReadsLike reports whether two updates that CanSweepWith each other fold over just the same loads.
func (s *Stage) ReadsLike(other *Stage) bool {
	loads := func(stage *Stage) []*ir.Expr {
		operand := func(fold idiom.Fold) *ir.Expr { return s.renaming(stage)(fold.Operand) }
		return surveyOf(ir.Map(stage.folds(), operand)...).calls
	}
	covers := func(all, some []*ir.Expr) bool {
		isMissing := func(e *ir.Expr) bool {
			return !slices.ContainsFunc(all, func(each *ir.Expr) bool { return ir.Equal(e, each) })
		}
		return !slices.ContainsFunc(some, isMissing)
	}
	ours, theirs := loads(s), loads(other)
	return covers(ours, theirs) && covers(theirs, ours)
}

// CommonTerms lists the loads, and the operations on their values, that s has in common with one that it CanSweepWith.
func (s *Stage) CommonTerms(other *Stage) []*ir.Expr {
	terms := func(stage *Stage) (all []*ir.Expr) {
		rename, visit := s.renaming(stage), ir.Visitor(func(e *ir.Expr) bool {
			if e.Has(ir.ReadsMemory) && !e.Op.IsHint() {
				all = append(all, e)
			}
			return e.Has(ir.ReadsMemory)
		})
		for _, fold := range stage.folds() {
			visit(rename(fold.Operand))
		}
		return all
	}
	theirs := map[uint64]bool{}
	for _, e := range terms(other) {
		theirs[e.Hash()] = true
	}
	return slices.DeleteFunc(terms(s), func(e *ir.Expr) bool { return !theirs[e.Hash()] })
}

// folds gives the fold of each value, if they are independent and the domain moves no place. Otherwise it is nil.
func (s *Stage) folds() (folds []idiom.Fold) {
	if len(s.Domain) == 0 || s.Reduction() == nil || len(surveyOf(s.Args...).rvars) > 0 || len(s.Specializations) > 0 {
		return nil
	}
	for i := range s.Values {
		fold, ok := s.update().Fold(i)
		if !ok || fold.Operand == nil || reaches(fold.Operand, s.Func) {
			return nil
		}
		folds = append(folds, fold)
	}
	return folds
}

// pureVars lists the Vars in which s is pure.
func (s *Stage) pureVars() (vars []Var) {
	for d, v := range s.Func.Args {
		if ir.Equal(s.Args[d], varExprs(s.Func.Args)[d]) {
			vars = append(vars, v)
		}
	}
	return vars
}

func (s *Stage) hasDomainOf(other *Stage) bool {
	sameRange := func(a, b Range) bool { return ir.Equal(a.Min, b.Min) && ir.Equal(a.Extent, b.Extent) }
	return slices.EqualFunc(s.Domain, other.Domain, sameRange)
}

// renaming puts the variables of s in place of another stage's.
func (s *Stage) renaming(other *Stage) func(*ir.Expr) *ir.Expr {
	renamed, ours := map[ir.Referent]*ir.Expr{}, varExprs(s.pureVars())
	for i := range other.Domain {
		renamed[RVar{other.RDom, i}] = RVar{s.RDom, i}.Expr()
	}
	for i, v := range other.pureVars() {
		renamed[v] = ours[i]
	}
	return substituter(renamed)
}

// withoutDomain gives s new values, which it writes once.
func (s *Stage) withoutDomain(values ...*ir.Expr) {
	s.Values, s.Predicates = values, nil
	s.setDomain(nil)
	s.resetLoops()
	s.Func.Directed = true
}

// reaches reports whether e calls f, or a Func that depends on it.
func reaches(e *ir.Expr, f *Func) bool {
	seen, pending := map[*Func]bool{}, []*ir.Expr{e}
	for len(pending) > 0 && !seen[f] {
		calls := surveyOf(pending...).calls
		pending = nil
		for _, call := range calls {
			if callee, ok := call.Ref.(*Func); ok && !seen[callee] {
				seen[callee] = true
				for _, stage := range callee.Stages {
					pending = append(pending, stage.Definition()...)
				}
			}
		}
	}
	return seen[f]
}
