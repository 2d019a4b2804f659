package arith

import (
	"slices"

	"halgo/internal/ir"
)

// Proofs of inequalities.

// Budgets, in case splits. The simplifier asks often; other callers ask rarely and need the answer.
const (
	quickBudget    = 48
	thoroughBudget = 1500
)

// Prove reports whether a condition is sure to hold.
func Prove(cond *ir.Expr) bool {
	cond = Simplify(cond)
	switch cond.Op {
	case ir.OpAnd:
		return Prove(cond.Args[0]) && Prove(cond.Args[1])
	case ir.OpOr:
		return Prove(cond.Args[0]) || Prove(cond.Args[1])
	case ir.OpLT:
		return atMost(cond.Args[0], cond.Args[1], -1, thoroughBudget)
	case ir.OpLE:
		return atMost(cond.Args[0], cond.Args[1], 0, thoroughBudget)
	}
	return cond.Is(1)
}

// UpperBound is the least constant that it can show the integer e never to exceed. Unlike Range,
// it sees that terms move together, as in min(x + 3, w) - min(x, w).
func UpperBound(e *ir.Expr) int64 {
	p := prover{thoroughBudget}
	return min(p.upper(Linearize(e), MinusInfinity), spanOf(e).hi)
}

// LowerBound is the counterpart of UpperBound.
func LowerBound(e *ir.Expr) int64 {
	p := prover{thoroughBudget}
	return max(times(p.upper(Linear{}.Plus(Linearize(e), -1), MinusInfinity), -1), spanOf(e).lo)
}

// atMost reports whether a - b <= goal.
func atMost(a, b *ir.Expr, goal int64, budget int) bool {
	if !a.Type.IsInteger() {
		return false
	}
	if spanOf(a).plus(spanOf(b).negated()).hi <= goal {
		return true
	}
	var room scratch
	p := prover{budget}
	return isIndexType(a.Type) && p.upper(Linearize(a).plusIn(room[:], Linearize(b), -1), goal) <= goal
}

// prover bounds a linear form by taking its atoms apart, so that the parts can cancel.
type prover struct{ budget int }

// upper bounds l from above. It may stop at any bound within goal, or, if there is a goal, at any
// bound once the goal is out of reach.
func (p *prover) upper(l Linear, goal int64) int64 {
	s := l.span()
	hopeless := goal != MinusInfinity && s.lo > goal
	if s.hi <= goal || hopeless || len(l.Terms) == 0 || p.budget <= 0 || !l.isSmall() {
		return s.hi
	}
	p.budget--
	return min(s.hi, p.expand(l, nextTerm(l), goal))
}

// nextTerm picks the term to take apart: the one that loses nothing, or else the innermost.
func nextTerm(l Linear) int {
	best, bestRank := 0, -1
	for i, term := range l.Terms {
		e, rank := term.Atom, 0
		switch {
		case isTransparent(e):
			return i
		case len(e.Args) > 0 &&
			slices.ContainsFunc(l.Terms, func(other Term) bool { return other.Atom.Depth() > e.Depth() && other.Atom.Uses(e) }):
			continue // it may yet cancel
		case needsBothSides(term):
			rank = 1 << 40
		case e.Op == ir.OpDiv:
			rank = 3
		case e.Op == ir.OpMin || e.Op == ir.OpMax:
			rank = 2
			for _, arg := range e.Args {
				if needsBothSides(Term{arg, term.Coefficient}) {
					rank = 4 // to reach that case split sooner
				}
			}
		case e.Op != ir.OpVar:
			rank = 1
		}
		if rank += 5 * e.Newest(); rank > bestRank {
			best, bestRank = i, rank
		}
	}
	return best
}

// isTransparent reports whether e equals its first argument, an int32 or int64.
func isTransparent(e *ir.Expr) bool {
	return e.Op.IsHint() || e.Op == ir.OpCast && isIndexType(e.Args[0].Type) && !Wraps(e)
}

// needsBothSides reports whether a term is the greater of two values.
func needsBothSides(t Term) bool {
	op := t.Atom.Op
	return op == ir.OpSelect || op == ir.OpMax && t.Coefficient > 0 || op == ir.OpMin && t.Coefficient < 0
}

func (p *prover) expand(l Linear, i int, goal int64) int64 {
	term := l.Terms[i]
	e, last := term.Atom, len(term.Atom.Args)-1
	var room scratch
	side := func(value *ir.Expr) int64 { return p.upper(l.replacing(room[:], i, value), goal) }
	switch {
	case isTransparent(e):
		return side(e.Args[0])
	case needsBothSides(term):
		first := side(e.Args[last])
		if first == Infinity || goal != MinusInfinity && first > goal {
			return Infinity
		}
		return max(first, side(e.Args[last-1]))
	case e.Op == ir.OpMin || e.Op == ir.OpMax:
		first := side(e.Args[1])
		if first <= goal {
			return first
		}
		return min(first, side(e.Args[0]))
	case e.Op == ir.OpDiv && positiveConstant(e.Args[1]) > 0:
		return p.expandQuotient(l, i, goal)
	case e.Symbol() != nil && term.Coefficient > 0 && e.Symbol().Max != nil:
		return side(e.Symbol().Max)
	case e.Symbol() != nil && term.Coefficient < 0 && e.Symbol().Min != nil:
		return side(e.Symbol().Min)
	}
	return p.expandConstant(l, i, goal)
}

// expandConstant replaces a term by the end of its range.
func (p *prover) expandConstant(l Linear, i int, goal int64) int64 {
	highest := Linear{Terms: l.Terms[i : i+1]}.span().hi
	if !isSmall(highest) {
		return Infinity
	}
	var room scratch
	return p.upper(l.without(room[:], i).shifted(highest), goal)
}

// expandQuotient uses k*(a/k) = a - a%k.
func (p *prover) expandQuotient(l Linear, i int, goal int64) int64 {
	term := l.Terms[i]
	a, k := term.Atom.Args[0], positiveConstant(term.Atom.Args[1])
	known := residueOf(a)
	step := gcd(known.modulus, k)
	remainder := floorMod(known.remainder, step)
	if term.Coefficient < 0 {
		remainder += k - step
	}
	var room [2]scratch
	rest := Linear{}.plusIn(room[1][:], l.without(room[0][:], i), k)
	scaled := rest.plusIn(room[0][:], Linearize(a).shifted(-remainder), term.Coefficient)
	if goal != MinusInfinity {
		goal = plusUp(times(goal, k), k-1)
	}
	return floorDiv(p.upper(scaled, goal), k)
}

// positiveConstant is e's value if it is a small positive constant, or else 0.
func positiveConstant(e *ir.Expr) int64 {
	if n, ok := e.AsInt(); ok && n > 0 && isSmall(n) {
		return n
	}
	return 0
}
