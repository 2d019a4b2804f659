package arith

import (
	"slices"

	"halgo/internal/ir"
)

// Trend is how an expression moves as a variable grows.
type Trend uint8

// The trends; they combine as bits.
const (
	Steady  Trend = 0
	Rising  Trend = 1 // never falls
	Falling Trend = 2 // never rises
	Erratic Trend = Rising | Falling
)

func (t Trend) scaled(by span) Trend {
	switch {
	case by.lo >= 0 || t == Steady:
		return t
	case by.hi <= 0:
		return t&Rising<<1 | t&Falling>>1
	}
	return Erratic
}

// TrendOf says how an index expression moves with a variable.
func TrendOf(e, variable *ir.Expr) Trend {
	done := map[*ir.Expr]Trend{variable: Rising}
	var trend func(*ir.Expr) Trend
	trend = func(e *ir.Expr) Trend {
		if e.Has(ir.ReadsMemory) {
			return Erratic
		}
		result, ok := done[e]
		if !ok && e.MayUse(variable) {
			result = combineTrends(e, ir.Map(e.Args, trend))
			done[e] = result
		}
		return result
	}
	return trend(e)
}

func combineTrends(e *ir.Expr, args []Trend) Trend {
	switch {
	case !slices.ContainsFunc(args, func(t Trend) bool { return t != Steady }):
		return Steady
	case !isIndexType(e.Type):
	case e.Op.IsHint():
		return args[0]
	case e.Op == ir.OpAdd || e.Op == ir.OpMin || e.Op == ir.OpMax:
		return args[0] | args[1]
	case e.Op == ir.OpSub:
		return args[0] | args[1].scaled(span{-1, -1})
	case (e.Op == ir.OpMul || e.Op == ir.OpDiv) && args[1] == Steady:
		return args[0].scaled(spanOf(e.Args[1]))
	case e.Op == ir.OpMul && args[0] == Steady:
		return args[1].scaled(spanOf(e.Args[0]))
	case e.Op == ir.OpSelect && args[0] == Steady:
		return args[1] | args[2]
	}
	return Erratic
}
