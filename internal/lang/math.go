package lang

import (
	"slices"

	"halgo/internal/ir"
)

// The floating-point functions.

func mathOperators() map[string]operator {
	table := map[string]operator{
		"pow": taking(2, power), "**": taking(2, power), "fast_pow": taking(2, func(c call) *ir.Expr {
			c.args[0] = cast(ir.Float32, c.args[0])
			return power(c)
		}),
		"fract": taking(1, func(c call) *ir.Expr {
			return binary(ir.OpSub, c.args[0], floatMath("trunc", c.args[0]))
		}),
		"hypot": taking(2, func(c call) *ir.Expr {
			if t := commonType(c.args[0].Type, c.args[1].Type); t.IsFloat() {
				c.args[0] = cast(t, c.args[0])
			}
			return floatMath("hypot", c.args...)
		}),
		"fma": taking(3, func(c call) *ir.Expr {
			t := commonType(commonType(c.args[0].Type, c.args[1].Type), c.args[2].Type)
			require(t.IsFloat(), "fma requires floating-point arguments")
			return ir.Math("fma", cast(t, c.args[0]), cast(t, c.args[1]), cast(t, c.args[2]))
		}),
		"fast_inverse":      taking(1, func(c call) *ir.Expr { return fastInverse(c, c.args[0]) }),
		"fast_inverse_sqrt": taking(1, func(c call) *ir.Expr { return fastInverse(c, floatMath("sqrt", c.args[0])) }),
	}
	for name, function := range ir.MathFunctions {
		if function.Integer || slices.Contains([]string{"pow", "hypot", "fma", "abs", "neg", ir.RoughInverse}, name) {
			continue
		}
		table[name] = taking(function.Arity, func(c call) *ir.Expr {
			require(!function.Predicate || c.args[0].Type.IsFloat(), "%s only works for float", name)
			require(name != "erf" || c.args[0].Type.IsFloat(), "erf only takes float arguments")
			return floatMath(name, c.args...)
		})
	}
	for _, name := range []string{"sin", "cos", "exp", "log"} {
		table["fast_"+name] = taking(1, func(c call) *ir.Expr {
			require(c.args[0].Type == ir.Float32, "%s only works for Float(32)", c.name)
			return floatMath(name, c.args[0])
		})
	}
	return table
}

// floatMath works in the first argument's type if that is an IEEE float, and otherwise in float32.
func floatMath(name string, args ...*ir.Expr) *ir.Expr {
	t := args[0].Type
	if t.Code != ir.FloatCode {
		t = ir.Float32
	}
	converted := make([]*ir.Expr, len(args))
	for i, arg := range args {
		converted[i] = cast(t, arg)
	}
	return ir.Math(name, converted...)
}

func fastInverse(c call, divisor *ir.Expr) *ir.Expr {
	t := c.args[0].Type
	require(t == ir.Float32 || t == ir.Float16, "%s only takes float16 or float32 arguments", c.name)
	return ir.Named(c.name+"_f"+t.String()[len("float"):], ir.Div(like(divisor, 1), divisor), c.args[0])
}

func power(c call) *ir.Expr {
	base, exponent := c.args[0], c.args[1]
	n, constant := exponent.AsInt()
	switch {
	case !constant || !exponent.Type.IsInt():
		return floatMath("pow", base, exponent)
	case n < 0:
		return binary(ir.OpDiv, like(base, 1), raise(base, -uint64(n)))
	}
	return raise(base, uint64(n))
}

func raise(base *ir.Expr, n uint64) *ir.Expr {
	switch n {
	case 0:
		return like(base, 1)
	case 1:
		return base
	}
	half := raise(base, n/2)
	square := binary(ir.OpMul, half, half)
	if n%2 == 1 {
		return binary(ir.OpMul, square, base)
	}
	return square
}
