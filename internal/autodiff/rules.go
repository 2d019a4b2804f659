package autodiff

import (
	"errors"
	"math"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// The derivative of each operation.

// weighted is a forward expression with its adjoint.
type weighted struct{ node, adjoint *ir.Expr }

var errBits = errors.New("it reaches the output through reinterpret, which has no derivative. Use arithmetic instead")

// operands lists the positions of the arguments with which a float varies smoothly.
func operands(e *ir.Expr) []int {
	switch {
	case e.Op == ir.OpLoad, e.Op == ir.OpReinterpret, e.Op == ir.OpCast && !e.Args[0].Type.IsFloat():
		return nil
	case e.Op == ir.OpMath && slices.Contains([]string{"floor", "ceil", "trunc", "round"}, e.Text):
		return nil
	case e.Op == ir.OpSelect:
		return []int{1, 2}
	}
	return []int{0, 1, 2}[:len(e.Args)]
}

// pullBack applies the chain rule from some roots down to the reads and parameters, which it returns.
// It lets share replace an adjoint that is about to be spread over several taps of a stencil.
func (d *differentiator) pullBack(roots []weighted, share func(adjoint *ir.Expr) *ir.Expr) (leaves []weighted) {
	type use struct {
		varies bool
		taps   int // reads elsewhere than at the function's own point, counted up to 2
	}
	uses, order := map[*ir.Expr]use{}, []*ir.Expr(nil)
	var survey func(e *ir.Expr) use
	survey = func(e *ir.Expr) use {
		u, known := uses[e]
		if known {
			return u
		}
		_, isLeaf := d.elements[e.Ref]
		if u.varies = isLeaf || e.Op == ir.OpReinterpret; isLeaf && !slices.Equal(e.Args, d.coords[:len(e.Args)]) {
			u.taps = 1
		}
		for _, i := range operands(e) {
			below := survey(e.Args[i])
			u = use{u.varies || below.varies, min(u.taps+below.taps, 2)}
		}
		uses[e], order = u, append(order, e)
		return u
	}
	adjoints := map[*ir.Expr]*ir.Expr{}
	for _, root := range roots {
		if survey(root.node).varies {
			adjoints[root.node] = plus(adjoints[root.node], root.adjoint)
		}
	}
	for _, e := range slices.Backward(order) {
		adjoint := adjoints[e]
		switch _, isLeaf := d.elements[e.Ref]; {
		case adjoint == nil:
			continue
		case isLeaf:
			leaves = append(leaves, weighted{e, adjoint})
		case e.Op == ir.OpReinterpret:
			d.spoil(errBits, e)
		case share != nil && uses[e].taps > 1 && (e.Op == ir.OpAdd || e.Op == ir.OpSub):
			adjoint = share(adjoint)
		}
		for _, i := range operands(e) {
			if arg := e.Args[i]; uses[arg].varies {
				adjoints[arg] = plus(adjoints[arg], d.through(e, i, adjoint))
			}
		}
	}
	slices.Reverse(leaves)
	return leaves
}

// through gives the share of e's adjoint that goes to one argument.
func (d *differentiator) through(e *ir.Expr, position int, adjoint *ir.Expr) *ir.Expr {
	switch {
	case e.Op == ir.OpCast:
		return arith.Cast(wide(e.Args[0].Type), adjoint)
	case e.Op == ir.OpSelect && position == 1:
		return where(e.Args[0], adjoint)
	case e.Op == ir.OpSelect:
		return unless(e.Args[0], adjoint)
	case e.Op == ir.OpMin, e.Op == ir.OpMax:
		own, other := e.Args[position], e.Args[1-position]
		loses := arith.LT(own, other)
		if e.Op == ir.OpMin {
			loses = arith.LT(other, own)
		}
		return unless(loses, arith.Select(arith.EQ(e.Args[0], e.Args[1]),
			arith.Mul(adjoint, ir.Float(adjoint.Type, 0.5)), adjoint))
	case e.Op == ir.OpSub && position == 1, e.Text == "neg":
		return negative(adjoint)
	case e.Op == ir.OpAdd, e.Op == ir.OpSub, e.Op.IsHint():
		return adjoint
	}
	args := ir.Map(e.Args, func(arg *ir.Expr) *ir.Expr { return arith.Cast(adjoint.Type, arg) })
	slope := partial(e, position,
		arith.Reduce(ir.New(ir.Expr{Op: e.Op, Type: adjoint.Type, Text: e.Text, Args: args})), args)
	product := arith.Mul(adjoint, slope)
	if !d.isSingular(slope) {
		return product
	}
	// A value that a select discards must not turn the gradient into NaN. Testing the product, and
	// not the adjoint alone, keeps second derivatives right where the adjoint happens to be zero.
	return unless(arith.All(arith.EQ(adjoint, zeroLike(adjoint)), mathOf("is_nan", product)), product)
}

// partial is the derivative of result, which is e on the given arguments, with respect to one of them.
func partial(e *ir.Expr, position int, result *ir.Expr, args []*ir.Expr) *ir.Expr {
	x, y := args[0], args[min(len(args)-1, 1)]
	zero, one := zeroLike(x), ir.Number(x.Type, 1)
	inverse := func(e *ir.Expr) *ir.Expr { return arith.Div(one, e) }
	square := func(e *ir.Expr) *ir.Expr { return arith.Mul(e, e) }
	switch {
	case e.Text == "fma" && position == 2, e.Op == ir.OpMod && position == 0, e.Text == "tf32":
		return one
	case e.Op == ir.OpMul, e.Text == "fma":
		return args[1-position]
	case e.Op == ir.OpDiv && position == 0:
		return inverse(y)
	case e.Op == ir.OpDiv:
		return negative(arith.Mul(result, inverse(y)))
	case e.Op == ir.OpMod:
		return negative(mathOf("floor", arith.Div(x, y)))
	case e.Text == "pow" && position == 0:
		return unless(arith.All(arith.EQ(x, zero), arith.EQ(y, zero)), arith.Mul(y, mathOf("pow", x, arith.Sub(y, one))))
	case e.Text == "pow":
		return unless(arith.EQ(x, zero), arith.Mul(result, mathOf("log", x)))
	case e.Text == "atan2":
		length := mathOf("hypot", x, y)
		return arith.Div(arith.Div([]*ir.Expr{y, negative(x)}[position], length), length)
	case e.Text == "hypot":
		return unless(arith.EQ(result, zero), arith.Div(args[position], result))
	}
	switch e.Text {
	case "abs":
		return arith.Select(arith.LT(x, zero), negative(one), where(arith.LT(zero, x), one))
	case "sqrt":
		return arith.Div(ir.Float(x.Type, 0.5), result)
	case "exp":
		return result
	case "log":
		return inverse(x)
	case "sin":
		return mathOf("cos", x)
	case "cos":
		return negative(mathOf("sin", x))
	case "tan":
		return arith.Add(square(result), one)
	case "asin":
		return inverse(mathOf("sqrt", arith.Sub(one, square(x))))
	case "acos":
		return negative(inverse(mathOf("sqrt", arith.Sub(one, square(x)))))
	case "atan":
		return inverse(arith.Add(square(x), one))
	case "sinh":
		return mathOf("cosh", x)
	case "cosh":
		return mathOf("sinh", x)
	case "tanh":
		return arith.Sub(one, square(result))
	case "asinh":
		return inverse(mathOf("hypot", x, one))
	case "acosh":
		return inverse(arith.Mul(mathOf("sqrt", arith.Sub(x, one)), mathOf("sqrt", arith.Add(x, one))))
	case "atanh":
		return inverse(arith.Sub(one, square(x)))
	case "erf":
		return arith.Mul(mathOf("exp", negative(square(x))), ir.Float(x.Type, 2/math.SqrtPi))
	}
	refuse("halgo knows no derivative of %v.", e)
	return nil
}

var tameFunctions = []string{
	"abs", "neg", "fma", "floor", "ceil", "trunc", "round", "sin", "cos", "atan", "atan2", "hypot", "tanh", "asinh", "erf",
}

// isSingular reports whether a float may be infinite or NaN although the inputs are moderate.
func (d *differentiator) isSingular(e *ir.Expr) bool {
	singular, known := d.singular[e]
	if known || !e.Type.IsFloat() {
		return singular
	}
	d.singular[e] = false // an update reads itself
	switch e.Op {
	case ir.OpLoad:
		for f := d.elements[e.Ref].function; f != nil && !singular; f = f.previous {
			singular = slices.ContainsFunc(f.values, d.isSingular)
		}
	case ir.OpDiv, ir.OpMod:
		singular = e.Args[1].Op != ir.OpConst
	case ir.OpMath:
		singular = !slices.Contains(tameFunctions, e.Text)
	}
	d.singular[e] = singular || slices.ContainsFunc(e.Args, d.isSingular)
	return d.singular[e]
}
