package def

import (
	"cmp"
	"maps"
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// The proof that iterations of a reduction touch different elements.

// racyVars gives the reduction variables for which there is no proof that iterations with
// different values never write an element that the other reads or writes.
func (s *Stage) racyVars() map[Var]bool {
	racy := map[Var]bool{}
	if len(s.Domain) == 0 || s.Linking != ir.NoLinking {
		return racy
	}
	prover := newRaceProver(s)
	accesses := [][]*ir.Expr{s.Args}
	for _, call := range surveyOf(s.Definition()...).callsOf(s.Func) {
		accesses = append(accesses, call.Args)
	}
	for _, access := range accesses {
		same, possible := prover.collide(s.Args, access)
		for _, dim := range s.Domain {
			racy[dim.Var] = racy[dim.Var] || possible && !same[dim.Var]
		}
	}
	return racy
}

// linear is a sum of multiples of atoms: variables, and whatever else is not linear. Atom 0 is the
// number 1. No coefficient is zero.
type linear map[int]int64

// maxCoefficient keeps a product of two numbers, and a sum of a few of those, within an int64.
const maxCoefficient = 1 << 28

func (l linear) plus(other linear, times int64) linear {
	sum := maps.Clone(l)
	for atom, coefficient := range other {
		if sum[atom] += coefficient * times; sum[atom] == 0 {
			delete(sum, atom)
		}
	}
	return sum
}

func (l linear) constant() (int64, bool) { return l[0], len(l) == 0 || len(l) == 1 && l[0] != 0 }

func (l linear) small() bool {
	const mostAtoms = 64
	for _, coefficient := range l {
		if max(coefficient, -coefficient) > maxCoefficient {
			return false
		}
	}
	return len(l) <= mostAtoms
}

// atom is a term of a linear form.
type atom struct {
	expr      *ir.Expr
	variables []Var // that it depends on
	volatile  bool  // it reads the Func being updated, or is a scatter
}

// raceProver reasons about two iterations of one stage.
type raceProver struct {
	stage  *Stage
	ranges map[Var]Range
	atoms  []atom
	byHash map[uint64][]int
	forms  map[*ir.Expr]linear
}

func newRaceProver(s *Stage) *raceProver {
	p := &raceProver{s, map[Var]Range{}, []atom{{expr: ir.Int(1)}}, map[uint64][]int{}, map[*ir.Expr]linear{}}
	for _, dim := range s.Domain {
		p.ranges[dim.Var] = dim
	}
	if len(surveyOf(s.Predicates...).callsOf(s.Func)) == 0 {
		for _, predicate := range s.Predicates {
			p.narrow(predicate)
		}
	}
	return p
}

// narrow shrinks a constant range by a predicate that compares its variable with a constant.
func (p *raceProver) narrow(predicate *ir.Expr) {
	e := ir.Bare(predicate)
	if !e.Op.IsComparison() || e.Op == ir.OpEQ || e.Op == ir.OpNE {
		return
	}
	for side, operand := range e.Args {
		v, _ := VarOf(operand)
		dim, bounded := p.ranges[v]
		limit, constant := lang.ConstantInt(e.Args[1-side])
		if !bounded || !constant {
			continue
		}
		first, knownMin := lang.ConstantInt(dim.Min)
		extent, knownExtent := lang.ConstantInt(dim.Extent)
		if !knownMin || !knownExtent {
			continue
		}
		end, strict := first+extent, int64(ir.BoolValue(e.Op == ir.OpLT || e.Op == ir.OpGT))
		if isUpper := (e.Op == ir.OpLT || e.Op == ir.OpLE) == (side == 0); isUpper {
			end = min(end, limit+1-strict)
		} else {
			first = max(first, limit+strict)
		}
		if first < end {
			dim.Min, dim.Extent = ir.Int(first), ir.Int(end-first)
			p.ranges[v] = dim
		}
	}
}

func (p *raceProver) form(e *ir.Expr) linear {
	e = ir.Bare(e)
	form, known := p.forms[e]
	if !known {
		if form = p.decompose(e); form == nil || !form.small() {
			form = linear{p.atomOf(e): 1}
		}
		p.forms[e] = form
	}
	return form
}

func (p *raceProver) decompose(e *ir.Expr) linear {
	switch e.Op {
	case ir.OpConst:
		return linear{}.plus(linear{0: 1}, e.Value.Int())
	case ir.OpAdd:
		return p.form(e.Args[0]).plus(p.form(e.Args[1]), 1)
	case ir.OpSub:
		return p.form(e.Args[0]).plus(p.form(e.Args[1]), -1)
	case ir.OpMul:
		for i, arg := range e.Args {
			if factor, ok := p.form(arg).constant(); ok {
				return linear{}.plus(p.form(e.Args[1-i]), factor)
			}
		}
	}
	return nil
}

func (p *raceProver) atomOf(e *ir.Expr) int {
	for _, index := range p.byHash[e.Hash()] {
		if ir.Equal(p.atoms[index].expr, e) {
			return index
		}
	}
	mentions := surveyOf(e)
	a := atom{e, mentions.vars, e.Has(ir.HasUndef) || len(mentions.callsOf(p.stage.Func)) > 0}
	for _, r := range mentions.rvars {
		a.variables = append(a.variables, r.Domain.Dims[r.Index].Var)
	}
	p.atoms, p.byHash[e.Hash()] = append(p.atoms, a), append(p.byHash[e.Hash()], len(p.atoms))
	return len(p.atoms) - 1
}

// collide supposes that one iteration's store and another's access name one element. It gives the
// variables that must then be equal in both, or false if that cannot happen.
func (p *raceProver) collide(store, access []*ir.Expr) (same map[Var]bool, possible bool) {
	same = map[Var]bool{}
	for _, dim := range p.stage.Domain {
		if extent, ok := lang.ConstantInt(dim.Extent); ok && extent <= 1 {
			same[dim.Var] = true
		}
	}
	for known := -1; known < len(same); {
		known = len(same)
		for i := range store {
			a, b := p.varying(p.form(store[i]), p.form(access[i]), same)
			if p.incongruent(a, b) || p.below(a, b) || p.below(b, a) {
				return nil, false
			}
			if v, ok := p.determined(a, same); ok && maps.Equal(a, b) {
				same[v] = true
			}
		}
	}
	return same, true
}

func (p *raceProver) shared(index int, same map[Var]bool) bool {
	a := p.atoms[index]
	return !a.volatile && !slices.ContainsFunc(a.variables, func(v Var) bool { return !same[v] })
}

// varying cancels from both sides the terms that have one value in both iterations.
func (p *raceProver) varying(a, b linear, same map[Var]bool) (linear, linear) {
	common := maps.Clone(a)
	maps.DeleteFunc(common, func(index int, _ int64) bool { return !p.shared(index, same) })
	return a.plus(common, -1), b.plus(common, -1)
}

// incongruent reports whether two forms always differ modulo the divisor of their coefficients.
func (p *raceProver) incongruent(a, b linear) bool {
	var divisor int64
	for _, form := range []linear{a, b} {
		for index, n := range form {
			for index != 0 && n != 0 {
				divisor, n = n, divisor%n
			}
		}
	}
	gap := a[0] - b[0]
	return divisor == 0 && gap != 0 || divisor != 0 && gap%divisor != 0
}

// below reports whether a's greatest value over the domain is less than b's least.
func (p *raceProver) below(a, b linear) bool {
	high, low := p.extreme(a, 1), p.extreme(b, -1)
	if high == nil || low == nil {
		return false
	}
	gap, constant := low.plus(high, -1).constant()
	return constant && gap > 0
}

func (p *raceProver) extreme(form linear, direction int64) linear {
	total := linear{}
	for index, coefficient := range form {
		term := linear{index: 1}
		v, _ := VarOf(p.atoms[index].expr)
		if dim, bounded := p.ranges[v]; bounded {
			if term = p.form(dim.Min); coefficient*direction > 0 {
				term = term.plus(p.form(dim.Extent), 1).plus(linear{0: 1}, -1)
			}
		} else if !p.shared(index, nil) {
			return nil
		}
		if total = total.plus(term, coefficient); !total.small() {
			return nil
		}
	}
	return total
}

// determined finds a variable that the value of form decides: one whose step is greater than all
// that the others can add up to.
func (p *raceProver) determined(form linear, same map[Var]bool) (Var, bool) {
	size := func(index int) int64 { return max(form[index], -form[index]) }
	indices := slices.SortedFunc(maps.Keys(form), func(i, j int) int { return cmp.Or(cmp.Compare(size(j), size(i)), i-j) })
	if len(indices) == 0 {
		return Var{}, false
	}
	reach := int64(0)
	for _, index := range indices[1:] {
		v, _ := VarOf(p.atoms[index].expr)
		dim, bounded := p.ranges[v]
		if !bounded {
			return Var{}, false
		}
		extent, constant := lang.ConstantInt(dim.Extent)
		if reach += size(index) * max(extent-1, 0); !constant || reach >= size(indices[0]) {
			return Var{}, false
		}
	}
	v, isVar := VarOf(p.atoms[indices[0]].expr)
	return v, isVar && !same[v]
}
