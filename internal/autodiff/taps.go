package autodiff

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// mostTaps is how many scatters one update takes, which a schedule can then unroll.
const mostTaps = 16

// withTaps makes one update of the scatters that share a domain, as the corners of an interpolation do. One sweep then
// reads the adjoint and works out the coordinates for all.
func (d *differentiator) withTaps(updates []stage) []stage {
	var groups [][]stage
	for _, update := range updates {
		takes := func(group []stage) bool { return len(group) < mostTaps && d.areTaps(group[0], update) }
		i := slices.IndexFunc(groups, takes)
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], update)
	}
	return ir.Map(groups, d.merged)
}

// areTaps reports whether two updates scatter in the same dimensions over the same long domain.
func (d *differentiator) areTaps(a, b stage) bool {
	for dim := range a.args {
		if (a.args[dim] == d.coords[dim]) != (b.args[dim] == d.coords[dim]) {
			return false
		}
	}
	isLong := slices.ContainsFunc(a.domain, func(over arith.Interval) bool {
		count, isConstant := over.Extent().AsInt()
		return !isConstant || count > longWindow
	})
	return a.isScatter && b.isScatter && isLong && len(a.args)+len(a.domain) < def.MaxRank &&
		slices.EqualFunc(a.domain, b.domain, sameInterval)
}

// merged runs some updates as the iterations of one more counter.
func (d *differentiator) merged(taps []stage) stage {
	all := taps[0]
	if len(taps) == 1 {
		return all
	}
	tap := d.counter(len(all.domain))
	all.args, all.values = slices.Clone(all.args), slices.Clone(all.values)
	all.domain = append(slices.Clip(all.domain), upTo(ir.Int(int64(len(taps)))))
	for i, next := range taps[1:] {
		isEarlier := arith.LE(tap, ir.Int(int64(i)))
		for dim, arg := range next.args {
			all.args[dim] = arith.Select(isEarlier, all.args[dim], arg)
		}
		all.values[0] = arith.Select(isEarlier, all.values[0], next.values[0])
	}
	return all
}
