package def

import (
	"slices"

	"halgo/internal/idiom"
	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Preserved is a reduction loop that RFactor turns into a pure variable.
type Preserved struct{ RVar, Var Var }

// RFactor moves the work of s, which must be a Reduction, to a new Func that has one more
// dimension for each preserved loop. It leaves s merging that Func's results.
func (s *Stage) RFactor(preserved ...Preserved) (*Func, error) {
	reduction := s.Operator()
	switch {
	case s.Index == 0:
		return nil, s.illegal("rfactor() must be called on an update definition.")
	case reduction == nil:
		return nil, s.illegal("can't perform rfactor() because we can't prove associativity of the operator.")
	}
	if err := s.checkPreserved(preserved); err != nil {
		return nil, err
	}
	space, err := s.reductionSpace()
	if err != nil {
		return nil, err
	}
	partial, err := s.partialFunc(reduction, space, preserved)
	if err != nil {
		return nil, err
	}
	s.mergeFrom(partial, reduction, space, preserved)
	return partial, nil
}

func (s *Stage) checkPreserved(preserved []Preserved) error {
	for i, p := range preserved {
		taken := slices.Contains(s.Func.Args, p.Var) || s.LoopIndex(p.Var) >= 0 ||
			slices.ContainsFunc(s.Splits, func(split Split) bool { return slices.Contains(split.vars(), p.Var) })
		switch {
		case !p.RVar.Reduction || s.LoopIndex(p.RVar) < 0:
			return s.illegal("can't perform rfactor() on %s since either it is not in the reduction domain, or has already "+
				"been consumed by another scheduling directive\n%s", p.RVar, s.ArgumentList())
		case taken || p.Var.Reduction:
			return s.illegal("can't perform rfactor() on %s because the name %s is already used elsewhere in "+
				"the Func's schedule.\n%s",
				p.RVar, p.Var, s.ArgumentList())
		case slices.ContainsFunc(preserved[:i], func(q Preserved) bool { return q.RVar == p.RVar || q.Var == p.Var }):
			return s.illegal("can't perform rfactor() with %s or %s given twice.", p.RVar, p.Var)
		}
	}
	// The merge is pure in every dimension, so the schedule must leave those names free.
	for i, v := range s.Func.Args {
		if !s.IsPureIn(i) && slices.ContainsFunc(s.Splits, func(split Split) bool {
			return slices.Contains(split.vars(), v)
		}) {
			return s.illegal("can't perform rfactor() because the schedule reuses the name %s. Give that loop another name.", v)
		}
	}
	return nil
}

func (s Split) vars() []Var { return []Var{s.Old, s.Outer, s.Inner} }

// reductionSpace is a stage's domain after its splits, in terms of Vars named as its loops are.
type reductionSpace struct {
	bounds     map[Var]Bounds
	values     []*ir.Expr // of each dimension of the stage's own domain
	guards     []*ir.Expr // that skip the excess of the splits
	pureSplits []Split
}

func (s *Stage) reductionSpace() (*reductionSpace, error) {
	space := &reductionSpace{bounds: map[Var]Bounds{}}
	for _, dim := range s.Domain {
		space.bounds[dim.Var], space.values = Bounds{dim.Min, dim.Extent}, append(space.values, dim.Var.Expr())
	}
	for _, split := range s.Splits {
		switch {
		case !split.Old.Reduction:
			space.pureSplits = append(space.pureSplits, split)
		case split.Kind == SplitVar:
			space.split(split)
		case split.Kind == RenameVar:
			space.bounds[split.Outer] = space.bounds[split.Old]
			space.replace(map[ir.Referent]*ir.Expr{split.Old: split.Outer.Expr()})
		case split.Inner.Reduction && split.Outer.Reduction:
			space.fuse(split)
		default:
			return nil, s.illegal("can't perform rfactor() after fusing the pure Var of %s or %s into an RVar.",
				split.Inner, split.Outer)
		}
	}
	return space, nil
}

func (r *reductionSpace) replace(values map[ir.Referent]*ir.Expr) {
	substitute := substituter(values)
	r.values, r.guards = ir.Map(r.values, substitute), ir.Map(r.guards, substitute)
}

func (r *reductionSpace) split(split Split) {
	old, zero, one := r.bounds[split.Old], ir.Int(0), ir.Int(1)
	value := ir.Add(ir.Mul(split.Outer.Expr(), split.Factor), ir.Add(split.Inner.Expr(), old.Min))
	count := ir.Div(ir.Add(old.Extent, ir.Sub(split.Factor, one)), split.Factor)
	extent, constantExtent := lang.ConstantInt(old.Extent)
	factor, constantFactor := lang.ConstantInt(split.Factor)
	if constantExtent && constantFactor && extent%factor == 0 {
		r.replace(map[ir.Referent]*ir.Expr{split.Old: value})
	} else {
		// The promise keeps the excess, which the guard skips, out of the regions that are needed.
		last := ir.Sub(ir.Add(old.Min, old.Extent), one)
		r.replace(map[ir.Referent]*ir.Expr{split.Old: ir.Apply(ir.OpPromise, value, value, last)})
		r.guards = slices.Insert(r.guards, 0, ir.Likely(ir.Apply(ir.OpLE, value, last)))
	}
	r.bounds[split.Outer], r.bounds[split.Inner] = Bounds{zero, count}, Bounds{zero, split.Factor}
}

func (r *reductionSpace) fuse(split Split) {
	inner, outer, fused, zero := r.bounds[split.Inner], r.bounds[split.Outer], split.Old.Expr(), ir.Int(0)
	r.replace(map[ir.Referent]*ir.Expr{
		split.Inner: ir.Add(ir.Mod(fused, inner.Extent), inner.Min),
		split.Outer: ir.Add(ir.Div(fused, inner.Extent), outer.Min),
	})
	r.bounds[split.Old] = Bounds{zero, ir.Mul(ir.Max(inner.Extent, zero), outer.Extent)}
}

// domainOf makes an RDom of the reduction variables among loops. It is nil if there are none.
func (r *reductionSpace) domainOf(name string, loops []Loop) (domain *RDom, values map[ir.Referent]*ir.Expr) {
	domain, values = &RDom{Name: name, Frozen: true}, map[ir.Referent]*ir.Expr{}
	for _, loop := range loops {
		if v := loop.Var; v.Reduction {
			domain.Dims = append(domain.Dims, Range{v, r.bounds[v].Min, r.bounds[v].Extent})
			values[v] = RVar{domain, len(domain.Dims) - 1}.Expr()
		}
	}
	if len(domain.Dims) == 0 {
		return nil, values
	}
	return domain, values
}

func (s *Stage) setDomain(domain *RDom) {
	if s.RDom, s.Domain = domain, nil; domain != nil {
		s.Domain, domain.Predicates = domain.Dims, s.Predicates
	}
}

// setLoops gives s the loops of another stage, and works out anew which of them are racy.
func (s *Stage) setLoops(splits []Split, loops []Loop) {
	racy := s.racyVars()
	for i, loop := range loops {
		loops[i].Racy = racy[loop.Var]
	}
	s.Splits, s.Loops = slices.Clone(splits), loops
}

func (s *Stage) partialFunc(reduction *idiom.Monoid, space *reductionSpace, preserved []Preserved) (*Func, error) {
	partial, loops := NewFunc(s.Func.Name+"_intm"), slices.Clone(s.Loops)
	var extra []*ir.Expr
	for _, p := range preserved {
		extra, loops[s.LoopIndex(p.RVar)].Var = append(extra, p.Var.Expr()), p.Var
	}
	identity, results := reduction.Identity, s.Values
	if reduction.Counts != nil { // one more element says whether any iteration has counted
		counted := ir.Call(ir.Bool, s.Func, len(results), s.Args...)
		identity = append(slices.Clip(identity), ir.Truth(false))
		results = append(slices.Clip(results), ir.Or(counted, reduction.Counts))
	}
	if err := partial.define(append(varExprs(s.Func.Args), extra...), identity, nil); err != nil {
		return nil, err
	}
	domain, loopValues := space.domainOf(partial.Name, loops)
	if domain != nil && len(domain.Dims) > MaxRank {
		return nil, s.illegal("rfactor() would leave more than %d RVars.", MaxRank)
	}
	for _, p := range preserved {
		loopValues[p.RVar] = p.Var.Expr()
	}
	inLoops, values := substituter(loopValues), map[ir.Referent]*ir.Expr{}
	for i, value := range space.values {
		values[RVar{s.RDom, i}] = inLoops(value)
	}
	update := &Stage{
		Func: partial, Index: 1, Args: slices.Concat(s.Args, extra), Values: results, Predicates: s.Predicates,
		Atomic: s.Atomic, Trusted: s.Trusted, AllowRaces: s.AllowRaces,
	}
	update.mapDefinition(ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if value := values[e.Ref]; value != nil {
			return value
		}
		if e = e.MapArgs(recur); e.Ref == s.Func {
			return ir.Call(e.Type, partial, int(e.Value), slices.Concat(e.Args, extra)...)
		}
		return e
	}))
	update.Predicates = append(ir.Map(space.guards, inLoops), update.Predicates...)
	update.setDomain(domain)
	update.setLoops(space.pureSplits, loops)
	partial.Stages = append(partial.Stages, update)
	partial.Alias = s.Func.Title() + "_intm"
	partial.Origin, partial.Directed, partial.Frozen = s.Func.Origin, true, true
	return partial, nil
}

// mergeFrom turns s into the merger of partial's results.
func (s *Stage) mergeFrom(partial *Func, reduction *idiom.Monoid, space *reductionSpace, preserved []Preserved) {
	f, merge := s.Func, reduction.Combine
	if s.MergesInAnyOrder() {
		merge = reduction.Merge
	}
	loops := slices.DeleteFunc(slices.Clone(s.Loops), func(loop Loop) bool {
		return loop.Var.Reduction && !slices.ContainsFunc(preserved, func(p Preserved) bool { return p.RVar == loop.Var })
	})
	for i, v := range f.Args {
		if !s.IsPureIn(i) {
			loops = slices.Insert(loops, len(loops)-1, Loop{Var: v})
		}
	}
	domain, values := space.domainOf(f.Name, loops)
	s.Args = varExprs(f.Args)
	coordinates := slices.Clone(s.Args)
	for _, p := range preserved {
		coordinates = append(coordinates, values[p.RVar])
	}
	parts := partial.at(coordinates)
	s.Values, s.Predicates = merge(f.at(s.Args), parts[:len(f.Types)]), parts[len(f.Types):]
	s.setDomain(domain)
	s.setLoops(space.pureSplits, loops)
	// A loop that was safe in the original, such as r in f(r) += g(r), is racy in the merge.
	for i, loop := range s.Loops {
		if s.checkConcurrent(loop) != nil {
			s.Loops[i].Kind = ir.Serial
		}
	}
	f.Directed = true
}
