package array

import (
	"slices"

	"halgo/internal/ir"
)

// coordinate is a place along one axis, as the digits of a number in mixed radix, outermost first. It is kept so for as
// long as possible: the digits (y, x) of an axis of size h*w read an h x w array with no division.
type coordinate []digit

type digit struct {
	value *ir.Expr
	radix Size // may be zero in the outermost, for one that is not known
}

// at is the coordinate with one digit.
func (a axis) at(place *ir.Expr) coordinate {
	if a.size.is(1) {
		return nil
	}
	return coordinate{{place, a.size}}
}

func (c coordinate) flat() *ir.Expr {
	place := ir.Int(0)
	for i, d := range c {
		if i > 0 {
			place = times(place, d.radix.Coordinate())
		}
		place = plus(place, d.value)
	}
	return place
}

// regrouped is the same place in other radices. It divides only where a digit has to be cut.
func (c coordinate) regrouped(radices []Size) coordinate {
	if slices.EqualFunc(c, radices, func(d digit, radix Size) bool { return d.radix.isSame(radix) }) {
		return c // even if a guard has since shown one of them to be 1
	}
	result, rest := make(coordinate, len(radices)), slices.Clone(c)
	for i, radix := range slices.Backward(radices) {
		cut, missing := len(rest), radix
		for ; cut > 0 && i > 0 && !missing.is(1); cut-- {
			quotient, ok := missing.dividedBy(rest[cut-1].radix)
			if !ok {
				break
			}
			missing = quotient
		}
		if i == 0 {
			cut = 0
		}
		taken := slices.Clone(rest[cut:])
		if rest = rest[:cut]; cut > 0 && !missing.is(1) {
			left, ok := rest[cut-1].radix.dividedBy(missing)
			if !ok {
				rest = coordinate{{value: rest.flat()}}
			}
			last, divisor := &rest[len(rest)-1], missing.Coordinate()
			taken = slices.Insert(taken, 0, digit{ir.Mod(last.value, divisor), missing})
			*last = digit{ir.Div(last.value, divisor), left}
		}
		result[i] = digit{taken.flat(), radix}
	}
	return result
}

func (c coordinate) values() []*ir.Expr { return ir.Map(c, func(d digit) *ir.Expr { return d.value }) }

func isSameIndex(a, b []coordinate) bool {
	return slices.EqualFunc(a, b, func(x, y coordinate) bool {
		return slices.EqualFunc(x, y, func(d, e digit) bool { return ir.Equal(d.value, e.value) && d.radix.isSame(e.radix) })
	})
}

// indexOver makes an index of one variable for each factor of some axes. It takes the innermost first.
func indexOver(axes []axis, variable func(number int) *ir.Expr) []coordinate {
	index, number := make([]coordinate, len(axes)), 0
	for i, a := range slices.Backward(axes) {
		index[i] = make(coordinate, len(a.factors))
		for j, factor := range slices.Backward(a.factors) {
			index[i][j] = digit{variable(number), factor}
			number++
		}
	}
	return index
}

// arguments gives the coordinates at which to call a Func over the factors of some axes.
func arguments(axes []axis, index []coordinate) (args []*ir.Expr) {
	for i, a := range axes {
		args = append(args, index[i].regrouped(a.factors).values()...)
	}
	return reversed(args)
}

func factorsOf(axes []axis) (factors []Size) {
	for _, a := range axes {
		factors = append(factors, a.factors...)
	}
	return factors
}
