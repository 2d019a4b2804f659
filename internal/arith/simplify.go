package arith

import (
	"math"
	"slices"

	"halgo/internal/ir"
)

// Simplify returns an expression with the same value in canonical form.
func Simplify(e *ir.Expr) *ir.Expr {
	if len(e.Args) == 0 && e.Op != ir.OpVar {
		return e
	}
	m := memoOf(e)
	if m.simplified == nil {
		m.simplified = Reduce(e.MapArgs(Simplify))
	}
	return m.simplified
}

// Reduce simplifies the top node of an expression whose arguments are simplified already.
func Reduce(e *ir.Expr) *ir.Expr {
	if e.Op == ir.OpConst {
		return e
	}
	if folded := foldConstants(e); folded != nil {
		return folded
	}
	m := memoOf(e)
	if m.simplified == nil {
		result := reduce(e)
		if result.Type.IsInteger() && result.Op != ir.OpConst && !result.Has(ir.HasEffect) {
			if s := spanOf(result); s.lo == s.hi && !infinite(s.lo) {
				result = ir.Number(e.Type, s.lo)
			}
		}
		m.simplified = result
		if result.Pool() != nil {
			memoOf(result).simplified = result
		}
	}
	return m.simplified
}

func reduce(e *ir.Expr) *ir.Expr {
	switch e.Op {
	case ir.OpNamed:
		return e.Args[0]
	case ir.OpLikely, ir.OpLikelyIfInnermost, ir.OpPromise:
		if inner := e.Args[0]; inner.Op == ir.OpConst || inner.Op == ir.OpLikely && e.Op != ir.OpPromise {
			return inner
		}
	case ir.OpCast:
		return reduceCast(e)
	case ir.OpReinterpret:
		if e.Type.IsInteger() && e.Args[0].Type.IsInteger() {
			return Cast(e.Type, e.Args[0])
		}
	case ir.OpGT:
		return LT(e.Args[1], e.Args[0])
	case ir.OpGE:
		return LE(e.Args[1], e.Args[0])
	case ir.OpEQ, ir.OpNE, ir.OpLT, ir.OpLE:
		return reduceComparison(e)
	case ir.OpAnd, ir.OpOr, ir.OpXor, ir.OpNot, ir.OpShl, ir.OpShr:
		return reduceBitwise(e)
	case ir.OpSelect:
		return reduceSelect(e)
	case ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpDiv, ir.OpMod, ir.OpMin, ir.OpMax:
		if e.Type.IsFloat() {
			return reduceFloat(e)
		}
		return reduceInteger(e)
	}
	return e
}

func foldConstants(e *ir.Expr) *ir.Expr {
	if len(e.Args) == 0 || len(e.Args) > 3 ||
		slices.ContainsFunc(e.Args, func(arg *ir.Expr) bool { return arg.Op != ir.OpConst }) {
		return nil
	}
	if value, ok := ir.Fold(e, ir.Map(e.Args, func(arg *ir.Expr) ir.Value { return arg.Value })); ok {
		return ir.Const(e.Type, value)
	}
	return nil
}

// reduceFloat makes only the changes that keep every bit, for NaN and signed zeros too.
func reduceFloat(e *ir.Expr) *ir.Expr {
	a, b := e.Args[0], e.Args[1]
	commutes := e.Op == ir.OpAdd || e.Op == ir.OpMul || e.Op == ir.OpMin || e.Op == ir.OpMax
	if a.Op == ir.OpConst && commutes {
		return apply(e.Op, b, a)
	}
	if b.Op != ir.OpConst {
		return e
	}
	x := b.Value.Float()
	fraction, _ := math.Frexp(x)
	switch {
	case commutes && b.Value == ir.Neutral(e.Op, e.Type).Value, x == 1 && e.Op == ir.OpDiv, b.Value == 0 &&
		e.Op == ir.OpSub:
		return a
	case e.Op == ir.OpDiv && math.Abs(fraction) == 0.5 && ir.FloatValue(e.Type, 1/x).Float() == 1/x && !math.IsInf(1/x, 0):
		return Mul(a, ir.Float(e.Type, 1/x))
	}
	return e
}

func reduceInteger(e *ir.Expr) *ir.Expr {
	a, b := e.Args[0], e.Args[1]
	switch {
	case e.Op == ir.OpMin || e.Op == ir.OpMax:
		return reduceExtremum(e)
	case e.Op == ir.OpDiv || e.Op == ir.OpMod:
		return reduceDivision(e)
	case isIndexType(e.Type) && isSum(e) && !e.Has(ir.HasEffect):
		return Modular(e).Expr(e.Type)
	case e.Op != ir.OpSub && b.Op != ir.OpConst && (a.Op == ir.OpConst || compareAtoms(a, b) > 0) && !e.Has(ir.HasEffect):
		return apply(e.Op, b, a)
	case e.Op == ir.OpMul && b.Is(1), e.Op != ir.OpMul && b.Is(0):
		return a
	}
	return e
}

func reduceCast(e *ir.Expr) *ir.Expr {
	inner := e.Args[0]
	switch {
	case inner.Type == e.Type:
		return inner
	case inner.Op == ir.OpCast && inner.Type.IsInteger() && inner.Args[0].Type.IsInteger() && !inner.Type.IsBool():
		narrows := e.Type.IsInteger() && !e.Type.IsBool() && e.Type.Bits <= inner.Type.Bits
		if narrows || !Wraps(inner) && e.Type.IsInteger() {
			return Cast(e.Type, inner.Args[0])
		}
	case e.Type == ir.Int64 && inner.Type == ir.Int32 && isIndexArithmetic(inner) && !IsHash(inner) &&
		!e.Has(ir.HasEffect):
		if sum := Modular(inner); len(sum.Terms) != 1 || sum.Terms[0].Atom != inner {
			return Widen(sum).Expr(ir.Int64)
		}
	}
	return e
}

// Widen converts the atoms of a linear form to int64.
func Widen(l Linear) Linear {
	wide := Linear{Constant: l.Constant}
	for _, term := range l.Terms {
		wide = wide.Plus(Modular(Cast(ir.Int64, term.Atom)), term.Coefficient)
	}
	return wide
}

func reduceSelect(e *ir.Expr) *ir.Expr {
	cond, a, b := e.Args[0], e.Args[1], e.Args[2]
	switch {
	case cond.Is(1):
		return a
	case cond.Is(0):
		return b
	case ir.Equal(a, b) && !cond.Has(ir.HasEffect):
		return a
	case cond.Op == ir.OpNot:
		return Select(cond.Args[0], b, a)
	}
	return e
}

func reduceComparison(e *ir.Expr) *ir.Expr {
	a, b := e.Args[0], e.Args[1]
	if e.Has(ir.HasEffect) {
		return e
	}
	less := func(a, b *ir.Expr) bool { return atMost(a, b, -1, quickBudget) }
	notMore := func(a, b *ir.Expr) bool { return atMost(a, b, 0, quickBudget) }
	switch e.Op {
	case ir.OpLT:
		return decide(e, less(a, b), notMore(b, a))
	case ir.OpLE:
		return decide(e, notMore(a, b), less(b, a))
	}
	same, differ := a.Type.IsInteger() && ir.Equal(a, b), less(a, b) || less(b, a)
	if e.Op == ir.OpEQ {
		return decide(e, same, differ)
	}
	return decide(e, differ, same)
}

func decide(e *ir.Expr, always, never bool) *ir.Expr {
	if always || never {
		return ir.Truth(always)
	}
	return e
}

func reduceBitwise(e *ir.Expr) *ir.Expr {
	a := e.Args[0]
	if e.Op == ir.OpNot {
		return reduceNot(e, a)
	}
	b, shift := e.Args[1], e.Op == ir.OpShl || e.Op == ir.OpShr
	n, isConstant := b.AsInt()
	allOnes := b.Op == ir.OpConst && b.Value == ir.IntValue(e.Type, -1)
	switch {
	case a.Op == ir.OpConst && !shift:
		return apply(e.Op, b, a)
	case e.Op != ir.OpAnd && b.Is(0), e.Op == ir.OpAnd && allOnes:
		return a
	case e.Has(ir.HasEffect):
	case e.Op == ir.OpOr && allOnes, (e.Op == ir.OpAnd || e.Op == ir.OpOr) && ir.Equal(a, b):
		return b
	case !isConstant || !isIndexArithmetic(e) || n <= 0:
	case e.Op == ir.OpShr && n < 30:
		return Div(a, ir.Number(e.Type, 1<<n))
	case e.Op == ir.OpAnd && n&(n+1) == 0 && n < largestModulus:
		return Mod(a, ir.Number(e.Type, n+1))
	}
	return e
}

func reduceNot(e, a *ir.Expr) *ir.Expr {
	switch {
	case a.Op == ir.OpNot:
		return a.Args[0]
	case a.Op == ir.OpEQ:
		return apply(ir.OpNE, a.Args...)
	case a.Op == ir.OpNE:
		return EQ(a.Args[0], a.Args[1])
	case a.Op == ir.OpLT && a.Args[0].Type.IsInteger():
		return LE(a.Args[1], a.Args[0])
	case a.Op == ir.OpLE && a.Args[0].Type.IsInteger():
		return LT(a.Args[1], a.Args[0])
	}
	return e
}
