package array

import (
	"slices"

	"halgo/internal/ir"
)

// A boundary value such as u[0] = u[1] is chosen against the interior at every row y, so every tile and every chunk
// would need row 1. It is used only where y is 0, so reading row y + 1 does as well, and keeps the reads of all near.

// anchor says that what is read from a site is used only where drift is zero.
type anchor struct {
	size    Size // of the axis along which it drifts
	fromEnd int  // the place of that among its array's
	drift   *ir.Expr
}

func (a anchor) isSame(other anchor) bool {
	return a.fromEnd == other.fromEnd && a.size.isSame(other.size) && ir.Equal(a.drift, other.drift)
}

func isThin(size Size) bool { return size.isConstant() && size.Hint() <= shortAxis }

func (s site) anchored(anchors []anchor) site {
	s.anchors = slices.Concat(s.anchors, anchors)
	return s
}

// drifted moves a place in a thin view of an axis along with the anchor for that axis, which it uses up.
func (s site) drifted(place *ir.Expr, size Size, fromEnd int) (site, *ir.Expr) {
	at := -1
	for i, a := range s.anchors {
		if a.size.Minus(size).isConstant() && (at < 0 || a.fromEnd == fromEnd) {
			at = i
		}
	}
	if at < 0 {
		return s, place
	}
	place = clamp(ir.Add(place, s.anchors[at].drift), size)
	s.anchors = slices.Delete(slices.Clone(s.anchors), at, at+1)
	return s, place
}
