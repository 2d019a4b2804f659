package arith

import (
	"math"
	"slices"

	"halgo/internal/ir"
)

// Solves inequalities for one variable.

// Excesses rewrites a condition as index expressions that, if none is positive, make it true. It
// returns false if the condition has another form.
func Excesses(cond *ir.Expr) ([]*ir.Expr, bool) {
	switch {
	case cond.Op == ir.OpConst:
		return nil, cond.Is(1)
	case cond.Op.IsHint():
		return Excesses(cond.Args[0])
	case cond.Op == ir.OpAnd:
		left, leftOK := Excesses(cond.Args[0])
		right, rightOK := Excesses(cond.Args[1])
		return append(left, right...), leftOK && rightOK
	case cond.Op == ir.OpNot && cond.Args[0].Op.IsHint():
		return Excesses(Not(cond.Args[0].Args[0]))
	case cond.Op == ir.OpNot && cond.Args[0].Op == ir.OpOr:
		return Excesses(All(ir.Map(cond.Args[0].Args, Not)...))
	case !cond.Op.IsComparison() || cond.Op == ir.OpNE || cond.Args[0].Type != ir.Int32 ||
		cond.Has(ir.ReadsMemory|ir.HasEffect):
		return nil, false
	}
	excess := Sub(cond.Args[0], cond.Args[1])
	switch cond.Op {
	case ir.OpLT:
		return []*ir.Expr{Plus(excess, 1)}, true
	case ir.OpEQ:
		return []*ir.Expr{excess, Times(excess, -1)}, true
	}
	return []*ir.Expr{excess}, true
}

// Solution is a sufficient condition for an inequality: a variable lies in Interval and Given,
// which does not mention the variable, holds.
type Solution struct {
	Interval
	Given *ir.Expr
}

// And is the solution of two inequalities at once.
func (s Solution) And(other Solution) Solution {
	return Solution{s.Intersect(other.Interval), All(s.Given, other.Given)}
}

// Solve finds values of an int32 variable for which excess <= 0.
func Solve(excess, variable *ir.Expr) (Solution, bool) {
	budget := 64
	return solve(Linearize(excess), variable, &budget)
}

func solve(l Linear, variable *ir.Expr, budget *int) (Solution, bool) {
	uses := func(t Term) bool { return t.Atom.Uses(variable) }
	varying, rest := l.Split(uses)
	if *budget--; *budget < 0 || !l.isSmall() {
		return Solution{}, false
	}
	if len(varying.Terms) == 0 {
		return Solution{Given: LE(l.Expr(ir.Int32), ir.Int(0))}, true
	}
	term := varying.Terms[nextTerm(varying)]
	e, i := term.Atom, slices.Index(l.Terms, term)
	side := func(arg int) (Solution, bool) { return solve(l.replacing(nil, i, e.Args[arg]), variable, budget) }
	switch {
	case e.Op.IsHint():
		return side(0)
	case needsBothSides(term):
		first, firstOK := side(len(e.Args) - 2)
		second, secondOK := side(len(e.Args) - 1)
		if !firstOK || !secondOK {
			return Solution{}, false
		}
		return first.And(second), true
	case e.Op == ir.OpMin || e.Op == ir.OpMax:
		if e.Args[1].Uses(variable) && (e.Args[1].Has(ir.HasLikely) || !e.Args[0].Has(ir.HasLikely)) {
			return side(1)
		}
		return side(0)
	case len(varying.Terms) > 1:
		return Solution{}, false
	}
	// The atom is at most limit, or at least -limit.
	divisor, isExtreme := max(term.Coefficient, -term.Coefficient), slices.ContainsFunc(rest.Terms, mayBeExtreme)
	limit := Div(Times(rest.Expr(ir.Int32), -1), ir.Int(divisor))
	if isExtreme {
		limit = saturatedQuotient(Linear{}.Plus(rest, -1), divisor)
	}
	switch {
	case e == variable && term.Coefficient > 0:
		return Solution{Interval{Max: limit}, ir.Truth(true)}, true
	case e == variable:
		return Solution{Interval{Min: Times(limit, -1)}, ir.Truth(true)}, true
	case e.Op != ir.OpDiv || positiveConstant(e.Args[1]) == 0 || isExtreme:
		return Solution{}, false
	}
	k, numerator := positiveConstant(e.Args[1]), Linearize(e.Args[0])
	if term.Coefficient > 0 {
		return solve(numerator.Plus(Linearize(limit), -k).shifted(1-k), variable, budget)
	}
	return solve(Linear{}.Plus(numerator, -1).Plus(Linearize(limit), -k), variable, budget)
}

// mayBeExtreme reports whether a term depends on a parameter that may, and nothing confines it.
func mayBeExtreme(t Term) (found bool) {
	const confined = 1 << 24 // so that many such terms still add up safely
	if spanOf(t.Atom).scaled(t.Coefficient).within(span{-confined, confined}) {
		return false
	}
	ir.Visitor(func(e *ir.Expr) bool {
		symbol, ok := e.Ref.(*ir.Symbol)
		found = found || ok && symbol.MayBeExtreme
		return !found
	})(t.Atom)
	return found
}

// saturatedQuotient divides a sum that may not fit an int32. The result's neighbours and negation do.
func saturatedQuotient(sum Linear, divisor int64) *ir.Expr {
	const largest = math.MaxInt32 - 1
	wide := Sum(ir.Int64, sum.Constant, ir.Map(sum.Terms, func(t Term) Term {
		return Term{Cast(ir.Int64, t.Atom), t.Coefficient}
	})...)
	quotient := Div(wide, ir.Number(ir.Int64, divisor))
	return Cast(ir.Int32, Clamp(quotient, ir.Number(ir.Int64, -largest), ir.Number(ir.Int64, largest)))
}

// Limits is an interval outside which a variable makes cond false.
func Limits(cond, variable *ir.Expr) Interval {
	var limits Interval
	excesses, _ := Excesses(cond)
	for _, excess := range excesses {
		if solution, ok := Solve(excess, variable); ok && IsLinearIn(excess, variable) {
			limits = limits.Intersect(solution.Interval)
		}
	}
	return limits
}

// IsLinearIn reports whether e is a multiple of a variable plus something that does not mention it.
func IsLinearIn(e, variable *ir.Expr) bool {
	varying, _ := Linearize(e).Split(func(t Term) bool { return t.Atom.Uses(variable) })
	return len(varying.Terms) == 1 && varying.Terms[0].Atom == variable
}
