package arith

import "halgo/internal/ir"

// Interval is an inclusive range with symbolic ends. A nil end is unbounded.
type Interval struct{ Min, Max *ir.Expr }

// Point is the interval of one value.
func Point(e *ir.Expr) Interval { return Interval{e, e} }

// Counting is the interval of extent integers from first on.
func Counting(first, extent *ir.Expr) Interval { return Interval{first, Plus(Add(first, extent), -1)} }

// Bounded reports whether both ends are known.
func (i Interval) Bounded() bool { return i.Min != nil && i.Max != nil }

// IsPoint reports whether the ends are the same expression.
func (i Interval) IsPoint() bool { return i.Bounded() && ir.Equal(i.Min, i.Max) }

// Extent is the number of integers in a bounded interval.
func (i Interval) Extent() *ir.Expr { return Plus(Sub(i.Max, i.Min), 1) }

// Union is an interval that covers both.
func (i Interval) Union(other Interval) Interval {
	return Interval{ifBoth(Min, i.Min, other.Min), ifBoth(Max, i.Max, other.Max)}
}

// Intersect is the part common to both.
func (i Interval) Intersect(other Interval) Interval {
	return Interval{ifEither(Max, i.Min, other.Min), ifEither(Min, i.Max, other.Max)}
}

// Map applies an increasing function to the ends that are known.
func (i Interval) Map(f func(*ir.Expr) *ir.Expr) Interval {
	if i.Min != nil {
		i.Min = f(i.Min)
	}
	if i.Max != nil {
		i.Max = f(i.Max)
	}
	return i
}

func (i Interval) flipped() Interval { return Interval{i.Max, i.Min} }

func (i Interval) plus(other Interval) Interval {
	return Interval{ifBoth(Add, i.Min, other.Min), ifBoth(Add, i.Max, other.Max)}
}

func (i Interval) least(other Interval) Interval {
	return Interval{ifBoth(Min, i.Min, other.Min), ifEither(Min, i.Max, other.Max)}
}

func (i Interval) greatest(other Interval) Interval {
	return Interval{ifEither(Max, i.Min, other.Min), ifBoth(Max, i.Max, other.Max)}
}

func ifBoth(f func(a, b *ir.Expr) *ir.Expr, a, b *ir.Expr) *ir.Expr {
	if a == nil || b == nil {
		return nil
	}
	return f(a, b)
}

func ifEither(f func(a, b *ir.Expr) *ir.Expr, a, b *ir.Expr) *ir.Expr {
	if a == nil || b == nil {
		return pick(a == nil, b, a)
	}
	return f(a, b)
}
