package idiom

import (
	"cmp"
	"maps"
	"slices"

	"halgo/internal/ir"
)

// Linear is a value seen as a sum of multiples of an update's reads of its array, plus Rest.
// For (f[r-1] - x) * k, the one weight is k and Rest is -x * k.
type Linear struct {
	Weights map[*ir.Expr]*ir.Expr // by read
	Rest    *ir.Expr              // nil for none
	// IsGuarded says that products by the weights must be GuardedProducts: a select gave them, or they were so.
	IsGuarded bool
	lasting   []*ir.Expr // the reads that were in LastingProducts
}

// Keeps reports whether a NaN or an infinity in a read always reaches the value.
func (l Linear) Keeps(read *ir.Expr) bool {
	return l.Weights[read] != nil && (!l.IsGuarded || slices.Contains(l.lasting, read))
}

// Times multiplies a value that stands for a read by that read's weight, in the way that the definition does.
func (l Linear) Times(read, weight, value *ir.Expr) *ir.Expr {
	switch {
	case !l.IsGuarded:
		return ir.Mul(weight, value)
	case l.Keeps(read):
		return LastingProduct(weight, value)
	}
	return GuardedProduct(weight, value)
}

// TimesGain is Times for a value that is itself a product of weights.
func (l Linear) TimesGain(read, weight, gain *ir.Expr) *ir.Expr {
	if l.Keeps(read) {
		return l.Times(read, weight, gain)
	}
	return guardedGain(weight, gain)
}

const guardedProduct, lastingProduct = "guarded_product", "lasting_product"

// LastingProduct is weight * value, but zero if the value is. It takes a weight of zero for one that has underflowed,
// since no number of steps makes a NaN or an infinity decay.
func LastingProduct(weight, value *ir.Expr) *ir.Expr {
	product := ir.Mul(weight, value)
	if !value.Type.IsFloat() {
		return product
	}
	zero := ir.Number(value.Type, 0)
	is := func(special *ir.Expr) *ir.Expr { return ir.Apply(ir.OpEQ, value, special) }
	isInfinite := ir.Or(is(ir.Neutral(ir.OpMin, value.Type)), is(ir.Neutral(ir.OpMax, value.Type)))
	signed := ir.Int32.WithBits(int(weight.Type.Bits))
	isNegative := ir.Apply(ir.OpLT, ir.Reinterpret(signed, weight), ir.Number(signed, 0))
	lasting := ir.Select(isNegative, ir.Negate(value), value)
	product = ir.Select(ir.And(isInfinite, ir.Apply(ir.OpEQ, weight, zero)), lasting, product)
	return ir.Named(lastingProduct, ir.Select(is(zero), zero, product), weight, value)
}

// GuardedProduct is weight * value, but zero if either is, whatever the other. The gain of many steps of a recurrence
// may overflow where no step does, and a step that starts afresh forgets even a NaN.
func GuardedProduct(weight, value *ir.Expr) *ir.Expr {
	product := ir.Mul(weight, value)
	if !value.Type.IsFloat() {
		return product
	}
	zero := ir.Number(value.Type, 0)
	vanishes := ir.Or(eitherIsZero(value, weight), fadesAway(weight, value))
	return ir.Named(guardedProduct, ir.Select(vanishes, zero, product), weight, value)
}

func fadesAway(weight, value *ir.Expr) *ir.Expr {
	return ir.And(ir.Apply(ir.OpEQ, weight, fadedGain(value.Type)), ir.Math("is_finite", value))
}

// fadedGain stands for one that has underflowed. In a GuardedProduct it leaves nothing of a finite value, but keeps
// an infinity or a NaN, as its steps would. Any tiny number serves that is unlikely to arise, and far from subnormal.
func fadedGain(t ir.Type) *ir.Expr {
	if t == ir.Float64 {
		return ir.Float(t, 0x1.5a5a5ap-900)
	}
	return ir.Float(t, 0x1.5a5a5ap-100)
}

// guardedGain is the gain of some steps and one more. It is zero only if one of them starts afresh.
func guardedGain(weight, gain *ir.Expr) *ir.Expr {
	product := ir.Mul(weight, gain)
	if !gain.Type.IsFloat() {
		return product
	}
	zero, faded := ir.Number(gain.Type, 0), fadedGain(gain.Type)
	fades := ir.Or(ir.Or(ir.Apply(ir.OpEQ, gain, faded), fadesAway(weight, gain)), ir.Apply(ir.OpEQ, product, zero))
	return ir.Select(eitherIsZero(weight, gain), zero, ir.Select(fades, faded, product))
}

func eitherIsZero(a, b *ir.Expr) *ir.Expr {
	zero := ir.Number(a.Type, 0)
	return ir.Or(ir.Apply(ir.OpEQ, a, zero), ir.Apply(ir.OpEQ, b, zero))
}

// Linear takes a value apart, if it is linear in the reads of the array.
func (u *Update) Linear(value *ir.Expr) (Linear, bool) {
	known := map[*ir.Expr]*Linear{}
	var of func(e *ir.Expr) *Linear
	of = func(e *ir.Expr) *Linear {
		if _, seen := known[e]; !seen {
			known[e] = u.deriveLinear(e, of)
		}
		return known[e]
	}
	if l := of(value); l != nil {
		return *l, true
	}
	return Linear{}, false
}

func (u *Update) deriveLinear(e *ir.Expr, of func(*ir.Expr) *Linear) *Linear {
	scaled := func(e *ir.Expr, scale func(*ir.Expr) *ir.Expr) *Linear {
		return zip(of(e), &Linear{}, func(a, _ *ir.Expr) *ir.Expr { return scale(a) })
	}
	product := func(a, b *ir.Expr) *Linear {
		if u.readsSelf(b) {
			a, b = b, a
		}
		if u.readsSelf(b) {
			return nil
		}
		return scaled(a, func(weight *ir.Expr) *ir.Expr { return times(weight, b) })
	}
	switch args := e.Args; {
	case !u.readsSelf(e):
		return &Linear{Rest: e}
	case e.Type.IsBool():
	case u.Element(e) >= 0:
		return &Linear{Weights: map[*ir.Expr]*ir.Expr{e: ir.Number(e.Type, 1)}}
	case isNamed(e, guardedProduct, GuardedProduct), isNamed(e, lastingProduct, LastingProduct):
		l := product(args[1], args[2])
		if l == nil {
			return nil
		}
		if l.IsGuarded = true; e.Text == lastingProduct {
			l.lasting = slices.Collect(maps.Keys(l.Weights))
		}
		return l
	case e.Op == ir.OpStrict:
	case e.Op.IsHint():
		return of(args[0])
	case e.Op == ir.OpAdd:
		return zip(of(args[0]), of(args[1]), plus)
	case e.Op == ir.OpSub:
		return zip(of(args[0]), scaled(args[1], ir.Negate), plus)
	case e.Op == ir.OpMul:
		return product(args[0], args[1])
	case e.Op == ir.OpMath && e.Text == "fma":
		return zip(product(args[0], args[1]), of(args[2]), plus)
	case e.Op == ir.OpDiv && e.Type.IsFloat() && !u.readsSelf(args[1]):
		return scaled(args[0], func(weight *ir.Expr) *ir.Expr { return ir.Div(weight, args[1]) })
	case e.Op == ir.OpSelect && !u.readsSelf(args[0]):
		zero := ir.Number(e.Type, 0)
		l := zip(of(args[1]), of(args[2]), func(a, b *ir.Expr) *ir.Expr {
			return ir.Select(args[0], cmp.Or(a, zero), cmp.Or(b, zero))
		})
		if l != nil {
			l.IsGuarded = true
		}
		return l
	}
	return nil
}

func isNamed(e *ir.Expr, name string, build func(a, b *ir.Expr) *ir.Expr) bool {
	return e.Op == ir.OpNamed && e.Text == name && len(e.Args) == 3 && ir.Equal(e, build(e.Args[1], e.Args[2]))
}

// zip combines the weights of each read, and the rests. Either of a pair may be nil, but not both.
func zip(a, b *Linear, combine func(a, b *ir.Expr) *ir.Expr) *Linear {
	if a == nil || b == nil {
		return nil
	}
	result := &Linear{Weights: maps.Clone(a.Weights), IsGuarded: a.IsGuarded || b.IsGuarded}
	result.lasting = slices.Concat(a.lasting, b.lasting)
	if result.Weights == nil {
		result.Weights = map[*ir.Expr]*ir.Expr{}
	}
	maps.Copy(result.Weights, b.Weights)
	for read := range result.Weights {
		result.Weights[read] = combine(a.Weights[read], b.Weights[read])
	}
	if a.Rest != nil || b.Rest != nil {
		result.Rest = combine(a.Rest, b.Rest)
	}
	return result
}

func plus(a, b *ir.Expr) *ir.Expr {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return ir.Add(a, b)
}

func times(weight, factor *ir.Expr) *ir.Expr {
	if ir.Equal(weight, ir.Number(weight.Type, 1)) {
		return factor
	}
	return ir.Mul(weight, factor)
}
