package arith

import (
	"math"
	"slices"

	"halgo/internal/ir"
)

// Bounder finds the intervals of expressions as some variables range over intervals and memory
// holds anything. The results mention neither.
//
// Float intervals leave out NaN and may be off by a rounding, so an index derived from a float
// must also be clamped to its buffer.
type Bounder struct {
	scope map[*ir.Expr]Interval
	done  map[*ir.Expr]Interval
	cases int // how many minima and maxima are being distributed over

	enforce func(*ir.Expr) *ir.Expr // made on first use
}

// NewBounder returns a Bounder for variables with the given intervals.
func NewBounder(scope map[*ir.Expr]Interval) *Bounder {
	return &Bounder{scope: scope, done: map[*ir.Expr]Interval{}}
}

// Bounds is the interval of e as one variable ranges over another.
func Bounds(e, variable *ir.Expr, over Interval) Interval {
	return NewBounder(map[*ir.Expr]Interval{variable: over}).Of(e)
}

// mostCases bounds how many nested minima and maxima a sum is distributed over.
const mostCases = 4

// deepestValueRange stops the range of a chain of Funcs from growing into the whole chain inlined.
const deepestValueRange = 24

// ValueRange bounds a definition's value, whatever memory holds. It is in terms of the definition's
// variables, unless that would make it too deep.
func ValueRange(value *ir.Expr, variables []*ir.Expr) Interval {
	isDeep := func(end *ir.Expr) bool { return end != nil && end.Depth() > deepestValueRange }
	if limits := NewBounder(nil).Of(value); !isDeep(limits.Min) && !isDeep(limits.Max) {
		return limits
	}
	anywhere := map[*ir.Expr]Interval{}
	for _, v := range variables {
		anywhere[v] = Interval{}
	}
	return NewBounder(anywhere).Of(value)
}

// OfInterval covers every value that an interval may hold.
func (b *Bounder) OfInterval(i Interval) Interval {
	if i.Min != nil {
		i.Min = b.Of(i.Min).Min
	}
	if i.Max != nil {
		i.Max = b.Of(i.Max).Max
	}
	return i
}

// Of is the interval of a simplified expression.
func (b *Bounder) Of(e *ir.Expr) Interval {
	if !b.mayVary(e) {
		return Point(e)
	}
	result, ok := b.scope[e]
	if ok {
		return result
	}
	if result, ok = b.done[e]; !ok {
		result = b.derive(e)
		if !result.Bounded() && e.Type.IsInteger() {
			result = fillFromRange(result, e)
		}
		b.done[e] = result
	}
	return result
}

func (b *Bounder) mayVary(e *ir.Expr) bool {
	if e.Has(ir.ReadsMemory | ir.HasEffect | ir.HasUndef) {
		return true
	}
	for variable := range b.scope {
		if e.MayUse(variable) {
			return true
		}
	}
	return false
}

// fillFromRange completes an interval with constants. The limits of a wide type do not count.
func fillFromRange(i Interval, e *ir.Expr) Interval {
	s := spanOf(e)
	if i.Min == nil && isSmall(s.lo) {
		i.Min = ir.Number(e.Type, s.lo)
	}
	if i.Max == nil && isSmall(s.hi+1) && s.hi != Infinity {
		i.Max = ir.Number(e.Type, s.hi)
	}
	return i
}

func (b *Bounder) derive(e *ir.Expr) Interval {
	switch {
	case e.Op == ir.OpUndef, e.Op.IsWarpWide(), e.Op == ir.OpCall, e.Op == ir.OpLoad:
		return Interval{}
	case e.Op == ir.OpEvent, e.Op == ir.OpPrint, e.Op == ir.OpRequire:
		return b.Of(e.Args[0])
	}
	args := ir.Map(e.Args, b.Of)
	if !slices.ContainsFunc(args, func(i Interval) bool { return !i.IsPoint() }) {
		// A promise holds only inside its guard, so one that loses a variable must become real limits.
		if point := e.WithArgs(ir.Map(args, func(i Interval) *ir.Expr { return i.Min })...); e.Op != ir.OpPromise ||
			point == e {
			return Point(Reduce(point))
		}
	}
	if e.Type.IsBool() || e.Type.IsInteger() && Wraps(e) && !isBenign(e) {
		return Interval{}
	}
	switch e.Op {
	case ir.OpLikely, ir.OpLikelyIfInnermost, ir.OpStrict:
		return args[0].Map(func(end *ir.Expr) *ir.Expr { return Reduce(e.WithArgs(end)) })
	case ir.OpPromise:
		return args[0].Intersect(Interval{args[1].Min, args[2].Max})
	case ir.OpCast:
		return castInterval(e, args[0])
	case ir.OpSelect:
		if args[0].IsPoint() {
			either := func(a, b *ir.Expr) *ir.Expr { return Select(args[0].Min, a, b) }
			return Interval{ifBoth(either, args[1].Min, args[2].Min), ifBoth(either, args[1].Max, args[2].Max)}
		}
		return args[1].Union(args[2])
	case ir.OpMin:
		return args[0].least(args[1])
	case ir.OpMax:
		if isAbsolute(e) {
			return args[0].greatest(args[1]).greatest(Point(ir.Number(e.Type, 0)))
		}
		return args[0].greatest(args[1])
	case ir.OpMath:
		return mathInterval(e, args)
	case ir.OpAdd, ir.OpSub, ir.OpMul:
		if isSum(e) && isIndexType(e.Type) {
			if sum := Linearize(e); len(sum.Terms) != 1 || sum.Terms[0].Atom != e {
				return b.ofSum(sum, e.Type)
			}
		}
		fallthrough
	case ir.OpDiv, ir.OpMod, ir.OpShl, ir.OpShr, ir.OpAnd:
		if mixesEnds(e, args[0], args[1]) {
			// Where a promise's guard fails its interval is empty, with one end past the limits.
			if b.enforce == nil {
				b.enforce = Enforcing(nil)
			}
			args = ir.Map(ir.Map(e.Args, b.enforce), b.Of)
		}
		return arithmeticInterval(e, args[0], args[1])
	}
	return Interval{}
}

// mixesEnds reports whether either end of an operand might give either end of e.
func mixesEnds(e *ir.Expr, a, b Interval) bool {
	hasSign := func(i Interval) bool { return i.IsPoint() && sign(i) != 0 }
	return e.Type.IsInteger() && (e.Op == ir.OpMul && !hasSign(a) || e.Op == ir.OpDiv) && !hasSign(b)
}

// Enforcing returns a rewriter that turns promises into clamps, except within some expressions.
func Enforcing(except map[*ir.Expr]bool) func(*ir.Expr) *ir.Expr {
	return Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if except[e] {
			return e
		} else if e.Op != ir.OpPromise {
			return nil
		}
		value := recur(e.Args[0])
		if e.Args[2] != e.Args[0] {
			value = Min(value, recur(e.Args[2]))
		}
		if e.Args[1] != e.Args[0] {
			value = Max(value, recur(e.Args[1]))
		}
		return value
	})
}

// ofSum bounds a linear form, letting terms that move together cancel.
func (b *Bounder) ofSum(sum Linear, t ir.Type) Interval {
	limits := b.ofCases(sum, t)
	if inBlocks, ok := b.inBlocks(sum); ok {
		return limits.Intersect(b.ofCases(inBlocks, t))
	}
	return limits
}

// ofCases moves a sum inside a minimum or maximum that shares a variable with another term.
func (b *Bounder) ofCases(sum Linear, t ir.Type) Interval {
	if i := b.entangled(sum); i >= 0 && b.cases < mostCases {
		b.cases++
		defer func() { b.cases-- }()
		term := sum.Terms[i]
		side := func(arg int) Interval { return b.ofSum(sum.replacing(nil, i, term.Atom.Args[arg]), t) }
		switch {
		case term.Atom.Op == ir.OpPromise:
			limits := Interval{side(1).Min, side(2).Max}
			if term.Coefficient < 0 {
				limits = Interval{side(2).Min, side(1).Max}
			}
			return side(0).Intersect(limits)
		case term.Atom.Op.IsHint():
			return side(0)
		case needsBothSides(term):
			return side(0).greatest(side(1))
		}
		return side(0).least(side(1))
	}
	if limits, ok := b.ofNumerator(sum, t); ok {
		return limits
	}
	return b.ofTerms(sum, t)
}

// ofNumerator moves terms back into a quotient, out of which the simplifier took them, if they cancel there:
// 4*p + min(7, n - 8*p)/2 is min(8*p + 7, n)/2.
func (b *Bounder) ofNumerator(sum Linear, t ir.Type) (Interval, bool) {
	for i, term := range sum.Terms {
		k := constantDivisor(term.Atom)
		if k == 0 || !isIndexArithmetic(term.Atom) || !b.mayVary(term.Atom) {
			continue
		}
		numerator := Linearize(term.Atom.Args[0])
		inside := func(other Term) Term { return Term{other.Atom, other.Coefficient / term.Coefficient * k} }
		moved, rest := sum.without(nil, i).Split(func(other Term) bool {
			return other.Coefficient%term.Coefficient == 0 && b.mayVary(other.Atom) &&
				cancelsInACase(numerator, 1, inside(other), mostCases)
		})
		for _, other := range moved.Terms {
			numerator = numerator.Plus(Linear{Terms: []Term{inside(other)}}, 1)
		}
		if len(moved.Terms) == 0 || !numerator.isSmall() || b.cases >= mostCases {
			continue
		}
		b.cases++
		defer func() { b.cases-- }()
		ends := b.ofSum(numerator, t).Map(func(end *ir.Expr) *ir.Expr {
			return Times(Div(end, term.Atom.Args[1]), term.Coefficient)
		})
		if term.Coefficient < 0 {
			ends = ends.flipped()
		}
		return ends.plus(b.ofSum(rest, t)), true
	}
	return Interval{}, false
}

// cancelsInACase reports whether some operand of a minimum or maximum in scale*sum holds the opposite of a term.
func cancelsInACase(sum Linear, scale int64, term Term, depth int) bool {
	return depth > 0 && slices.ContainsFunc(sum.Terms, func(own Term) bool {
		factor := times(scale, own.Coefficient)
		return hasCases(own) && slices.ContainsFunc(own.Atom.Args, func(operand *ir.Expr) bool {
			parts := Linearize(operand)
			return cancelsInACase(parts, factor, term, depth-1) || slices.ContainsFunc(parts.Terms, func(part Term) bool {
				return part.Atom == term.Atom && times(part.Coefficient, factor) == -term.Coefficient
			})
		})
	})
}

func hasCases(t Term) bool {
	return t.Atom.Op == ir.OpMin || t.Atom.Op == ir.OpMax || t.Atom.Op.IsHint()
}

func (b *Bounder) sharesVariable(e, other *ir.Expr) bool {
	for variable := range b.scope {
		if e.MayUse(variable) && e.Uses(variable) && other.Uses(variable) {
			return true
		}
	}
	return false
}

// inBlocks rewrites a sum in which some e works against e/k or e%k, as in a butterfly's 2*k*(e/k) - e.
// With e as k*(e/k) + e%k they cancel, and the block and the place within it vary freely.
func (b *Bounder) inBlocks(sum Linear) (Linear, bool) {
	for _, blocked := range sum.Terms {
		if op := blocked.Atom.Op; op != ir.OpDiv && op != ir.OpMod || !isIndexArithmetic(blocked.Atom) {
			continue
		}
		for _, other := range sum.Terms {
			e, k := blocked.Atom.Args[0], positiveConstant(blocked.Atom.Args[1])
			if k == 0 || other == blocked || !b.mayVary(other.Atom) {
				continue
			}
			if j := constantDivisor(other.Atom); blocked.Atom.Op == ir.OpDiv && j > 0 && j < k && k%j == 0 &&
				!e.Uses(other.Atom) {
				e, k = Div(e, other.Atom.Args[1]), k/j // the simplifier merged the divisions of (e/j)/(k/j)
			}
			parts := Linearize(e)
			i := slices.IndexFunc(parts.Terms, func(part Term) bool { return part.Atom == other.Atom })
			if i < 0 || other.Coefficient%parts.Terms[i].Coefficient != 0 {
				continue
			}
			if n := other.Coefficient / parts.Terms[i].Coefficient; (n < 0) != (blocked.Coefficient < 0) {
				size := ir.Number(e.Type, k)
				blocks := Linearize(Mod(e, size)).Plus(Linearize(Div(e, size)), k)
				rewritten := sum.Plus(parts, -n).Plus(blocks, n)
				return rewritten, rewritten.isSmall()
			}
		}
	}
	return sum, false
}

// constantDivisor is k if e is a quotient by a positive constant k, and else 0.
func constantDivisor(e *ir.Expr) int64 {
	if e.Op != ir.OpDiv {
		return 0
	}
	return positiveConstant(e.Args[1])
}

// ofTerms bounds a linear form as if its terms varied freely.
func (b *Bounder) ofTerms(sum Linear, t ir.Type) Interval {
	var lows, highs scratch
	low, high := lows[:0], highs[:0]
	for _, term := range sum.Terms {
		ends := b.Of(term.Atom)
		if term.Coefficient < 0 {
			ends = ends.flipped()
		}
		low, high = append(low, Term{ends.Min, term.Coefficient}), append(high, Term{ends.Max, term.Coefficient})
	}
	total := func(parts []Term) *ir.Expr {
		if slices.ContainsFunc(parts, func(part Term) bool { return part.Atom == nil }) {
			return nil
		}
		return Sum(t, sum.Constant, parts...)
	}
	return Interval{total(low), total(high)}
}

// entangled picks the term for ofCases, or gives -1. A term that another one holds waits for its turn:
// once taken apart, it would no longer cancel.
func (b *Bounder) entangled(sum Linear) int {
	for i, term := range sum.Terms {
		holds := func(other Term) bool { return other.Atom != term.Atom && hasCases(other) && other.Atom.Uses(term.Atom) }
		if !hasCases(term) || len(sum.Terms) < 2 || slices.ContainsFunc(sum.Terms, holds) {
			continue
		}
		shares := func(other Term) bool { return other.Atom != term.Atom && b.sharesVariable(term.Atom, other.Atom) }
		if slices.ContainsFunc(sum.Terms, shares) {
			return i
		}
	}
	return -1
}

func castInterval(e *ir.Expr, from Interval) Interval {
	source := e.Args[0].Type
	if source.IsInteger() && e.Type.IsInteger() && Wraps(e) {
		for _, end := range []*ir.Expr{from.Min, from.Max} {
			if end == nil || end.Op == ir.OpConst && !spanOf(end).within(typeSpan(e.Type)) {
				return Interval{}
			}
		}
	}
	ends := from.Map(func(end *ir.Expr) *ir.Expr { return Cast(e.Type, end) })
	if source.IsFloat() && e.Type.IsInteger() && from.Bounded() && (MayBeNaN(from.Min) || MayBeNaN(from.Max)) {
		return ends.Union(ends.flipped()) // an end that is NaN becomes 0, which may be past the other
	}
	return ends
}

func mathInterval(e *ir.Expr, args []Interval) Interval {
	arg, at := args[0], func(end *ir.Expr) *ir.Expr { return Reduce(e.WithArgs(end)) }
	switch {
	case e.Text == "hypot":
		longest := func(x, y *ir.Expr) *ir.Expr { return Reduce(e.WithArgs(x, y)) }
		return Interval{ir.Float(e.Type, 0), ifBoth(longest, largestSize(arg), largestSize(args[1]))}
	case e.Text == "sqrt", e.Text == "log":
		return arg.greatest(Point(ir.Float(e.Type, 0))).Map(at)
	case ir.MathFunctions[e.Text].Increasing:
		return arg.Map(at)
	case e.Text == "neg":
		return arg.flipped().Map(at)
	case e.Text == "abs":
		return Interval{ir.Float(e.Type, 0), largestSize(arg)}
	case e.Text == "sin", e.Text == "cos", e.Text == "tanh", e.Text == "erf":
		return Interval{ir.Float(e.Type, -1), ir.Float(e.Type, 1)}
	}
	return Interval{}
}

// largestSize bounds the absolute value of the floats in an interval, or is nil.
func largestSize(i Interval) *ir.Expr {
	sizes := i.Map(func(end *ir.Expr) *ir.Expr { return Reduce(ir.Math("abs", end)) })
	return ifBoth(Max, sizes.Min, sizes.Max)
}

// sign is 1 or -1 if no value in the interval has the other sign, and else 0.
func sign(i Interval) int {
	ends := func(e *ir.Expr) (lo, hi float64) {
		if e == nil {
			return math.Inf(-1), math.Inf(1)
		}
		if e.Type.IsFloat() {
			return floatBounds(e, 6)
		}
		return float64(spanOf(e).lo), float64(spanOf(e).hi)
	}
	if lo, _ := ends(i.Min); lo >= 0 {
		return 1
	}
	if _, hi := ends(i.Max); hi <= 0 {
		return -1
	}
	return 0
}

func arithmeticInterval(e *ir.Expr, a, b Interval) Interval {
	op := func(x, y *ir.Expr) *ir.Expr { return apply(e.Op, x, y) }
	negate := func(x *ir.Expr) *ir.Expr { return Sub(ir.Number(e.Type, 0), x) }
	zero := ir.Number(e.Type, 0)
	if e.Op == ir.OpMul && a.IsPoint() {
		a, b = b, a
	}
	switch {
	case e.Op == ir.OpAdd:
		return a.plus(b)
	case e.Op == ir.OpSub:
		return Interval{ifBoth(Sub, a.Min, b.Max), ifBoth(Sub, a.Max, b.Min)}
	case e.Op == ir.OpAnd && sign(b) > 0 && b.Max != nil:
		return Interval{zero, b.Max}
	case e.Op == ir.OpAnd && sign(a) > 0:
		return Interval{zero, a.Max}
	case e.Op == ir.OpAnd:
		return Interval{}
	case e.Op == ir.OpMod && e.Type.IsFloat():
		return b.Union(Point(zero))
	case e.Op == ir.OpMod:
		largest := b.Max
		if sign(b) <= 0 {
			largest = ifBoth(Max, b.Max, b.Map(negate).Min)
		}
		one := ir.Number(e.Type, 1)
		return Interval{zero, ifBoth(Sub, ifBoth(Max, largest, one), one)}
	case b.IsPoint() && sign(b) > 0:
		return a.Map(func(end *ir.Expr) *ir.Expr { return op(end, b.Min) })
	case (e.Op == ir.OpShl || e.Op == ir.OpShr) && sign(b) <= 0 && !b.IsPoint(), !a.Bounded():
		return Interval{}
	case b.IsPoint() && sign(b) < 0 && e.Op != ir.OpShl && e.Op != ir.OpShr:
		return Interval{op(a.Max, b.Min), op(a.Min, b.Min)}
	case e.Op == ir.OpDiv && !b.IsPoint() && !excludesZero(b):
		if e.Type.IsFloat() {
			return Interval{}
		} else if sign(b) > 0 {
			return a.Union(Point(zero))
		}
		return a.Union(a.flipped().Map(negate))
	case !b.Bounded():
		return Interval{}
	}
	corners := Point(op(a.Min, b.Min)).Union(Point(op(a.Max, b.Min)))
	if b.IsPoint() {
		return corners
	}
	return corners.Union(Point(op(a.Min, b.Max))).Union(Point(op(a.Max, b.Max)))
}

func excludesZero(i Interval) bool {
	if !i.Bounded() {
		return false
	}
	zero := ir.Number(i.Min.Type, 0)
	return LT(zero, i.Min).Is(1) || LT(i.Max, zero).Is(1)
}
