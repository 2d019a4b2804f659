package def

import (
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Reduction is the operator of an update that folds values into each element in a way that is
// associative and, floating-point rounding aside, commutative.
type Reduction struct {
	Identity []*ir.Expr // one for each tuple element
	// BreaksTies is set for argmin and its kin: another order may pick another of equal keys.
	BreaksTies bool
	combiners  []combiner
}

// combiner gives one element of the merger of two tuples.
type combiner func(a, b []*ir.Expr) *ir.Expr

// Combine merges two partial results.
func (r *Reduction) Combine(a, b []*ir.Expr) []*ir.Expr {
	merged := make([]*ir.Expr, len(a))
	for i, combine := range r.combiners {
		merged[i] = combine(a, b)
	}
	return merged
}

// Reduction recognises the operator of s, or gives nil.
func (s *Stage) Reduction() *Reduction {
	if s.Index == 0 || s.Scatters() || len(surveyOf(slices.Concat(s.Args, s.Predicates)...).callsOf(s.Func)) > 0 {
		return nil
	}
	for _, call := range surveyOf(s.Values...).callsOf(s.Func) {
		if !slices.EqualFunc(call.Args, s.Args, ir.Equal) {
			return nil
		}
	}
	m := matcher{stage: s, reads: map[*ir.Expr]bool{}}
	r := &Reduction{Identity: make([]*ir.Expr, len(s.Values)), combiners: make([]combiner, len(s.Values))}
	if m.complexProduct(r) {
		return r
	}
	for i := range s.Values {
		if !m.fold(r, i) && !m.pick(r, i) {
			return nil
		}
	}
	return r
}

type matcher struct {
	stage *Stage
	reads map[*ir.Expr]bool
}

// isSelf reports whether e is the old value of the given element.
func (m matcher) isSelf(e *ir.Expr, element int) bool {
	e = Bare(e)
	return e.Op == ir.OpCall && e.Ref == m.stage.Func && int(e.Value) == element
}

// readsSelf reports whether e depends on the old value of any element.
func (m matcher) readsSelf(e *ir.Expr) bool {
	reads, known := m.reads[e]
	if !known {
		reads = e.Ref == m.stage.Func || slices.ContainsFunc(e.Args, m.readsSelf)
		m.reads[e] = reads
	}
	return reads
}

// saturatingSum stands for unsigned saturating_add among the operators.
const saturatingSum = ir.OpNamed

// operatorOf takes apart a use of an associative operator. A difference counts as a sum.
func operatorOf(e *ir.Expr) (op ir.Op, args []*ir.Expr) {
	if e.Op == ir.OpNamed && e.Text == "saturating_add" && e.Type.IsUInt() && len(e.Args) == 3 &&
		ir.Equal(e.Args[0], lang.SaturatingAdd(e.Args[1], e.Args[2])) {
		return saturatingSum, e.Args[1:]
	}
	switch e = Bare(e); e.Op {
	case ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpMin, ir.OpMax, ir.OpAnd, ir.OpOr, ir.OpXor:
		return e.Op, e.Args
	}
	return ir.OpConst, nil
}

// fold matches a chain of one operator that holds the element's old value once.
func (m matcher) fold(r *Reduction, element int) bool {
	e, chain := m.stage.Values[element], ir.OpConst
	for !m.isSelf(e, element) && Bare(e).Op != ir.OpUndef {
		op, args := operatorOf(e)
		if args == nil || m.readsSelf(args[0]) == m.readsSelf(args[1]) || op == ir.OpSub && m.readsSelf(args[1]) {
			return false
		}
		if op == ir.OpSub {
			op = ir.OpAdd
		}
		if chain != ir.OpConst && chain != op {
			return false
		}
		if chain, e = op, args[0]; m.readsSelf(args[1]) {
			e = args[1]
		}
	}
	r.Identity[element] = ir.Neutral(chain, e.Type)
	r.combiners[element] = func(a, b []*ir.Expr) *ir.Expr {
		switch chain {
		case ir.OpConst:
			return a[element]
		case saturatingSum:
			return ir.Named("saturating_add", lang.SaturatingAdd(a[element], b[element]), a[element], b[element])
		}
		return ir.Apply(chain, a[element], b[element])
	}
	return true
}

// contest is a condition that compares a candidate with the old value of a key element.
type contest struct {
	key       int
	candidate *ir.Expr
	seeks     ir.Op // OpMin or OpMax
	strict    bool  // a tie keeps the old value
	findsNaN  bool  // it is lang.Beats
}

// contestOf matches select(condition, a, b), where one arm is the element's old value and the
// other, taken, does not depend on any.
func (m matcher) contestOf(element int) (c contest, taken *ir.Expr, ok bool) {
	e := Bare(m.stage.Values[element])
	if e.Op != ir.OpSelect {
		return c, nil, false
	}
	condition, taken, kept := Bare(e.Args[0]), e.Args[1], e.Args[2]
	condition, findsNaN := lang.WithoutNaN(condition)
	if condition.Op < ir.OpLT || condition.Op > ir.OpGE {
		return c, nil, false
	}
	less, strict := condition.Op <= ir.OpLE, condition.Op == ir.OpLT || condition.Op == ir.OpGT
	candidate, old := condition.Args[0], Bare(condition.Args[1])
	if findsNaN && (m.readsSelf(candidate) || m.readsSelf(taken)) {
		return c, nil, false
	}
	if m.readsSelf(candidate) {
		candidate, old, less = old, Bare(candidate), !less
	}
	if m.readsSelf(taken) {
		taken, kept, less, strict = kept, taken, !less, !strict
	}
	c = contest{int(old.Value), candidate, ir.OpMax, strict, findsNaN}
	if less {
		c.seeks = ir.OpMin
	}
	return c, taken, m.isSelf(old, c.key) && m.isSelf(kept, element) && !m.readsSelf(candidate) && !m.readsSelf(taken)
}

// keeps reports whether the key element ends up as the winner of c.
func (m matcher) keeps(c contest) bool {
	if own, taken, ok := m.contestOf(c.key); ok {
		return own.key == c.key && own.seeks == c.seeks && own.findsNaN == c.findsNaN && same(own.candidate, c.candidate) && same(taken, c.candidate)
	}
	e := Bare(m.stage.Values[c.key])
	return e.Op == c.seeks &&
		(m.isSelf(e.Args[0], c.key) && same(e.Args[1], c.candidate) || m.isSelf(e.Args[1], c.key) && same(e.Args[0], c.candidate))
}

func same(a, b *ir.Expr) bool { return ir.Equal(Bare(a), Bare(b)) }

// pick matches an element that follows the least or greatest key, as in argmin.
func (m matcher) pick(r *Reduction, element int) bool {
	c, taken, ok := m.contestOf(element)
	if !ok || !m.keeps(c) {
		return false
	}
	if r.Identity[element] = ir.Neutral(c.seeks, taken.Type); element != c.key {
		r.Identity[element], r.BreaksTies = ir.Number(taken.Type, 0), true
	}
	wins := ir.OpLE
	if c.strict {
		wins = ir.OpLT
	}
	r.combiners[element] = func(a, b []*ir.Expr) *ir.Expr {
		if c.findsNaN {
			return ir.Select(lang.Beats(c.seeks, b[c.key], a[c.key]), b[element], a[element])
		}
		low, high := b[c.key], a[c.key]
		if c.seeks == ir.OpMax {
			low, high = high, low
		}
		return ir.Select(ir.Apply(wins, low, high), b[element], a[element])
	}
	return true
}

// factorOf matches the product of an element's old value and something else, which it gives.
func (m matcher) factorOf(e *ir.Expr, element int) *ir.Expr {
	if e = Bare(e); e.Op == ir.OpMul {
		for i, arg := range e.Args {
			if m.isSelf(arg, element) && !m.readsSelf(e.Args[1-i]) {
				return e.Args[1-i]
			}
		}
	}
	return nil
}

// complexProduct matches a pair that is multiplied as a complex number.
func (m matcher) complexProduct(r *Reduction) bool {
	if len(m.stage.Values) != 2 {
		return false
	}
	difference, sum := Bare(m.stage.Values[0]), Bare(m.stage.Values[1])
	if difference.Op != ir.OpSub || sum.Op != ir.OpAdd {
		return false
	}
	re, im := m.factorOf(difference.Args[0], 0), m.factorOf(difference.Args[1], 1)
	crosses := func(a, b *ir.Expr) bool {
		a, b = m.factorOf(a, 0), m.factorOf(b, 1)
		return a != nil && b != nil && same(a, im) && same(b, re)
	}
	if re == nil || im == nil || !crosses(sum.Args[0], sum.Args[1]) && !crosses(sum.Args[1], sum.Args[0]) {
		return false
	}
	r.Identity = []*ir.Expr{ir.Number(re.Type, 1), ir.Number(re.Type, 0)}
	r.combiners = []combiner{
		func(a, b []*ir.Expr) *ir.Expr { return ir.Sub(ir.Mul(a[0], b[0]), ir.Mul(a[1], b[1])) },
		func(a, b []*ir.Expr) *ir.Expr { return ir.Add(ir.Mul(a[0], b[1]), ir.Mul(a[1], b[0])) },
	}
	return true
}
