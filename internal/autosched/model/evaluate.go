package model

import (
	"math"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Finds the forms of the coordinates in definitions.

const (
	// guessedParameter stands for a scalar that is no Size and has no estimate, such as an offset.
	guessedParameter = 8
	// mostCallsFollowed bounds the calls that an evaluator looks into.
	mostCallsFollowed = 16
	// mostBoundingBits is the width of the widest integer type whose range is a useful bound.
	mostBoundingBits = 16
)

// evaluator turns a definition's expressions into forms.
type evaluator struct {
	graph  *Graph
	values map[def.Var]Form
	vars   []Span // what the stage's variables range over
	done   map[*ir.Expr]Form
	budget *int // of Func values that may still be looked into
}

func (g *Graph) evaluator(values map[def.Var]Form, vars []Span) *evaluator {
	budget := mostCallsFollowed
	return &evaluator{g, values, vars, map[*ir.Expr]Form{}, &budget}
}

func (ev *evaluator) of(e *ir.Expr) Form {
	for _, size := range ev.graph.sizes {
		if ir.Equal(size.Expr, e) {
			return constantForm(float64(size.Value)+size.Scale, size.Known)
		}
	}
	switch {
	case e.Op == ir.OpConst:
		return constantForm(ir.Convert(e.Type, ir.Float64, e.Value).Float(), Affine)
	case e.Op == ir.OpVar:
		return ev.variable(e)
	}
	result, ok := ev.done[e]
	if !ok {
		result = ev.derive(e)
		result.isGuess = ev.restsOnGuess(e, result)
		if limits := typeRange(e.Type); limits != everything {
			if s := result.Within(ev.vars); !(s.lo >= limits.lo && s.hi <= limits.hi) {
				result = anyIn(limits, Bounded).marked(e, result)
			}
		}
		ev.done[e] = result
	}
	return result
}

func (ev *evaluator) restsOnGuess(e *ir.Expr, result Form) bool {
	isArithmetic := e.Op >= ir.OpCast && e.Op <= ir.OpMax && !e.Type.IsBool()
	return isArithmetic && slices.ContainsFunc(e.Args, func(arg *ir.Expr) bool {
		form := ev.of(arg)
		return form.isGuess && (result.isConstant() || !form.isFlat() || e.Op == ir.OpMul || e.Op == ir.OpDiv)
	})
}

func typeRange(t ir.Type) Span {
	if !t.IsInteger() || t.Bits > mostBoundingBits {
		return everything
	}
	return Span{float64(t.Lowest().Int()), float64(t.Highest().Int())}
}

func (ev *evaluator) variable(e *ir.Expr) Form {
	if v, ok := def.VarOf(e); ok {
		return ev.values[v]
	}
	if field, ok := e.Ref.(def.Field); ok && field.Dim < len(ev.graph.layouts[field.Buffer].Dims) {
		dim := ev.graph.layouts[field.Buffer].Dims[field.Dim]
		value := [...]int64{dim.Min, dim.Extent, dim.Stride}[field.Kind]
		if value <= ChannelCount && value >= 0 { // a variant takes these as constants
			return constantForm(float64(value), Affine)
		}
		return constantForm(float64(value), Sized)
	}
	guess := constantForm(guessedParameter, Unknown)
	guess.isGuess = e.Type.IsInteger()
	if param, ok := e.Ref.(*def.Param); ok && ev.graph.definitions.Declared(param).Estimate != nil {
		guess = ev.of(ev.graph.definitions.Declared(param).Estimate).atLeast(Unknown)
	} else if e.Type.IsFloat() {
		guess.offset = Span{1, 1}
	}
	guess.identity = e.Hash()
	return guess
}

func (ev *evaluator) derive(e *ir.Expr) Form {
	switch {
	case e.Op == ir.OpNamed && (e.Text == "abs" || e.Text == "absd") && len(e.Args) == 2:
		return ev.magnitude(e, ev.of(e.Args[1]))
	case len(lang.Scattered(e)) > 0:
		forms := ir.Map(lang.Scattered(e), ev.of)
		either := forms[0]
		for _, form := range forms[1:] {
			either = eitherForm(either, form, ev.vars)
		}
		return either.marked(e, forms...)
	case e.Op == ir.OpRequire:
		return ev.of(e.Args[0])
	case e.Op == ir.OpPromise && e.Args[0].Has(ir.ReadsMemory):
		promised := Span{ev.of(e.Args[1]).Within(ev.vars).lo, ev.of(e.Args[2]).Within(ev.vars).hi}
		return anyIn(promised, Sized).marked(e, ev.of(e.Args[0]))
	case e.Op.IsHint():
		return ev.of(e.Args[0])
	case e.Op == ir.OpCall:
		return ev.call(e)
	case e.Type.IsBool():
		condition := anyIn(Span{0, 1}, Bounded)
		condition.Gathers, condition.identity = e.Has(ir.ReadsMemory), e.Hash()
		return condition
	}
	args := ir.Map(e.Args, ev.of)
	if value, ok := exactly(e, args); ok {
		return constantForm(float64(value), Affine)
	}
	switch e.Op {
	case ir.OpAdd:
		return sumOfForms(args[0], args[1], ev.vars)
	case ir.OpSub:
		return sumOfForms(args[0], args[1].scaled(-1), ev.vars)
	case ir.OpCast:
		if e.Args[0].Type.IsFloat() && e.Type.IsInteger() {
			return rounded(args[0]).marked(e, args...)
		}
		return args[0]
	case ir.OpMin:
		return lesserForm(args[0], args[1], ev.vars).marked(e, args...)
	case ir.OpMax:
		return lesserForm(args[0].scaled(-1), args[1].scaled(-1), ev.vars).scaled(-1).marked(e, args...)
	case ir.OpSelect:
		for _, arm := range []int{1, 2} {
			if e.Args[arm].Has(ir.HasLikely) && !e.Args[3-arm].Has(ir.HasLikely) && !args[arm].Gathers {
				args[arm].limits = args[arm].Within(ev.vars).union(args[3-arm].Within(ev.vars))
				return args[arm].atLeast(Unknown).marked(e, args...)
			}
		}
		return eitherForm(args[1], args[2], ev.vars).marked(e, args...)
	case ir.OpMath:
		return ev.math(e, args)
	case ir.OpMul, ir.OpDiv, ir.OpMod, ir.OpShl, ir.OpShr, ir.OpAnd:
		return ev.arithmetic(e, args[0], args[1])
	}
	return anyIn(everything, Unknown).marked(e, args...)
}

// exactly works out arithmetic on int32s that are all compile-time constants.
func exactly(e *ir.Expr, args []Form) (int64, bool) {
	values := make([]ir.Value, len(args))
	for i, arg := range args {
		if e.Type != ir.Int32 || e.Args[i].Type != ir.Int32 || !arg.isConstant() || arg.Regularity != Affine {
			return 0, false
		}
		values[i] = ir.IntValue(ir.Int32, int64(arg.offset.lo))
	}
	value, ok := ir.Fold(e, values)
	return value.Int(), ok
}

// rounded is a float made whole.
func rounded(f Form) Form {
	if f.isFlat() {
		f.offset = Span{math.Floor(f.offset.lo), math.Floor(f.offset.hi)}
		return f
	}
	f.offset.lo -= almostOne
	return f.atLeast(Sized)
}

func (ev *evaluator) magnitude(e *ir.Expr, arg Form) Form {
	s := arg.Within(ev.vars)
	return anyIn(Span{0, max(s.hi, -s.lo)}, max(arg.Regularity, Sized)).marked(e, arg)
}

func (ev *evaluator) math(e *ir.Expr, args []Form) Form {
	switch e.Text {
	case "floor", "ceil", "round", "trunc":
		return rounded(args[0]).marked(e, args...)
	case "abs":
		return ev.magnitude(e, args[0])
	case "neg":
		return args[0].scaled(-1)
	case "sin", "cos", "tanh":
		return anyIn(Span{-1, 1}, Bounded).marked(e, args...)
	}
	return anyIn(everything, Unknown).marked(e, args...)
}

func (ev *evaluator) arithmetic(e *ir.Expr, a, b Form) Form {
	if e.Op == ir.OpMul && a.isConstant() {
		a, b = b, a
	}
	op, k := e.Op, b.offset.lo
	if e.Type.IsFloat() && !a.isFlat() && b.isConstant() && (b.isGuess || a.isGuess && b.Regularity >= Sized) {
		// A factor such as width / size is no likelier to be large than small.
		if k = float64(max(slices.Max(a.Slope[:]), -slices.Min(a.Slope[:]))); op == ir.OpMul {
			k = 1 / k
		}
	}
	if op == ir.OpShl || op == ir.OpShr {
		op, k = map[ir.Op]ir.Op{ir.OpShl: ir.OpMul, ir.OpShr: ir.OpDiv}[op], math.Exp2(k)
	}
	x, y := a.Within(ev.vars), b.Within(ev.vars)
	if b.isConstant() && b.Regularity == Bounded && !a.isFlat() {
		b.Regularity = Sized // a limit on a factor says little of the steps
	}
	switch {
	case op == ir.OpMod && y.isBounded():
		return anyIn(Span{0, max(y.hi, -y.lo, 1) - 1}, b.Regularity).marked(e, a, b)
	case op == ir.OpAnd && y.lo >= 0:
		return anyIn(Span{0, y.hi}, b.Regularity).marked(e, a, b)
	case b.isConstant() && op == ir.OpMul:
		return a.scaled(k).atLeast(b.Regularity)
	case b.isConstant() && op == ir.OpDiv && k != 0:
		quotient := a.scaled(1 / k).atLeast(max(b.Regularity, Monotone))
		if e.Type.IsInteger() && quotient.isFlat() {
			quotient = rounded(quotient)
		} else if e.Type.IsInteger() {
			quotient.offset.lo -= 1 - 1/max(math.Abs(k), 1)
		}
		return quotient.marked(e, a, b)
	case e.Op == ir.OpMul:
		return anyIn(x.times(y.lo).union(x.times(y.hi)), max(a.Regularity, b.Regularity, Sized)).marked(e, a, b)
	case e.Op == ir.OpDiv && e.Type.IsInteger():
		return anyIn(x.union(x.times(-1)), max(a.Regularity, Sized)).marked(e, a, b)
	}
	return anyIn(everything, Unknown).marked(e, a, b)
}

// call looks into a pure Func, since its value may be a coordinate or a clamped one.
func (ev *evaluator) call(e *ir.Expr) Form {
	args := ir.Map(e.Args, ev.of)
	result := anyIn(everything, Bounded)
	if f, ok := e.Ref.(*def.Func); ok && len(f.Stages) == 1 && *ev.budget > 0 {
		*ev.budget--
		inner := evaluator{ev.graph, bind(f.Args, args), ev.vars, map[*ir.Expr]Form{}, ev.budget}
		if result = inner.of(f.Stages[0].Values[e.Value]); !result.Gathers && result.offset.isBounded() {
			return result
		}
	}
	result.Gathers = true
	return result.marked(e, args...)
}

func bind(vars []def.Var, forms []Form) map[def.Var]Form {
	values := make(map[def.Var]Form, len(vars))
	for i, v := range vars {
		values[v] = forms[i]
	}
	return values
}
