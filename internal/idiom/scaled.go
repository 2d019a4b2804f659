package idiom

import (
	"math"

	"halgo/internal/ir"
)

// Scaled is a float32 or a float64 with its exponent held apart. A product of them neither overflows nor underflows,
// so the order of its factors changes only the rounding: parts of 0, 1e30, 1e30 give 0, and not 0 times infinity.
type Scaled struct {
	Mantissa *ir.Expr // from 1 up to 2 in magnitude, unless it is zero, infinite or NaN
	Exponent *ir.Expr // an int64
}

// floatFormat describes the bits of a float.
type floatFormat struct {
	bits               ir.Type
	fractionBits, bias int64
}

func formatOf(t ir.Type) floatFormat {
	if t == ir.Float64 {
		return floatFormat{ir.Int64, 52, 1023}
	}
	return floatFormat{ir.Int32, 23, 127}
}

func (f floatFormat) number(n int64) *ir.Expr { return ir.Number(f.bits, n) }

// ScaledOne is the identity of Times.
func ScaledOne(t ir.Type) Scaled { return Scaled{ir.Number(t, 1), ir.Number(ir.Int64, 0)} }

// Scale takes a value apart.
func Scale(value *ir.Expr) Scaled {
	t, f := value.Type, formatOf(value.Type)
	fieldMask := f.number((2*f.bias + 1) << f.fractionBits)
	fieldOf := func(e *ir.Expr) *ir.Expr { return ir.And(ir.Reinterpret(f.bits, e), fieldMask) }
	isSubnormal := ir.Apply(ir.OpEQ, fieldOf(value), f.number(0))
	normal := ir.Select(isSubnormal, ir.Mul(value, ir.Float(t, math.Ldexp(1, int(f.fractionBits)))), value)
	field := fieldOf(normal)
	isSpecial := ir.Or(ir.Apply(ir.OpEQ, field, f.number(0)), ir.Apply(ir.OpEQ, field, fieldMask))
	mantissa := ir.Or(ir.Xor(ir.Reinterpret(f.bits, normal), field), f.number(f.bias<<f.fractionBits))
	bias := ir.Select(isSubnormal, f.number(f.bias+f.fractionBits), f.number(f.bias))
	exponent := ir.Sub(ir.Div(field, f.number(1<<f.fractionBits)), bias)
	return Scaled{ir.Select(isSpecial, value, ir.Reinterpret(t, mantissa)), ir.Cast(ir.Int64, exponent)}
}

// Times multiplies two.
func (a Scaled) Times(b Scaled) Scaled {
	product := ir.Mul(a.Mantissa, b.Mantissa)
	t := product.Type
	carries := ir.Or(ir.Apply(ir.OpLE, ir.Float(t, 2), product), ir.Apply(ir.OpLE, product, ir.Float(t, -2)))
	carry := ir.Select(carries, ir.Number(ir.Int64, 1), ir.Number(ir.Int64, 0))
	return Scaled{
		ir.Select(carries, ir.Mul(product, ir.Float(t, 0.5)), product),
		ir.Add(ir.Add(a.Exponent, b.Exponent), carry),
	}
}

// Value is the nearest float. It takes two powers of two, since neither may overflow by itself.
func (a Scaled) Value() *ir.Expr {
	t, f := a.Mantissa.Type, formatOf(a.Mantissa.Type)
	power := func(n *ir.Expr) *ir.Expr {
		return ir.Reinterpret(t, ir.Mul(ir.Add(n, f.number(f.bias)), f.number(1<<f.fractionBits)))
	}
	most := 2 * (f.bias - 1)
	exponent := ir.Cast(f.bits, ir.Max(ir.Min(a.Exponent, ir.Number(ir.Int64, most)), ir.Number(ir.Int64, -most)))
	half := ir.Div(exponent, f.number(2))
	return ir.Mul(ir.Apply(ir.OpStrict, ir.Mul(a.Mantissa, power(half))), power(ir.Sub(exponent, half)))
}

// Tuple lists the mantissa and the exponent.
func (a Scaled) Tuple() []*ir.Expr { return []*ir.Expr{a.Mantissa, a.Exponent} }

// ScaledAt reads them from two elements of a tuple.
func ScaledAt(tuple []*ir.Expr, first int) Scaled { return Scaled{tuple[first], tuple[first+1]} }

// scaledProduct matches a use of Times on the old values of an element and the next.
func (u *Update) scaledProduct(r *Monoid, first int) bool {
	if first+1 >= len(u.Values) {
		return false
	}
	v := ScaledAt(u.Values, first)
	if !v.Mantissa.Type.IsFloat() || v.Mantissa.Op != ir.OpSelect || v.Mantissa.Args[2].Op != ir.OpMul ||
		v.Exponent.Type != ir.Int64 || v.Exponent.Op != ir.OpAdd || v.Exponent.Args[0].Op != ir.OpAdd {
		return false
	}
	factors, exponents := v.Mantissa.Args[2].Args, v.Exponent.Args[0].Args
	old, factor := Scaled{factors[0], exponents[0]}, Scaled{factors[1], exponents[1]}
	product := old.Times(factor)
	if !u.isOld(old.Mantissa, first) || !u.isOld(old.Exponent, first+1) || u.ReadsSelf(factor.Tuple()...) ||
		!ir.Equal(v.Mantissa, product.Mantissa) || !ir.Equal(v.Exponent, product.Exponent) {
		return false
	}
	for i, identity := range ScaledOne(v.Mantissa.Type).Tuple() {
		r.Identity[first+i] = identity
		r.combiners[first+i] = func(a, b []*ir.Expr) *ir.Expr {
			return ScaledAt(a, first).Times(ScaledAt(b, first)).Tuple()[i]
		}
	}
	return true
}
