package footprint

import (
	"cmp"
	"slices"
)

// Apart is a quick test that two arrays share no byte, from their ends alone.
func Apart(a *Footprint, aAddress uintptr, b *Footprint, bAddress uintptr) bool {
	distance := int64(bAddress-aAddress) + b.Low - a.Low
	return distance >= a.Span || -distance >= b.Span
}

// MayOverlap is false only if two arrays share no byte. It is exact unless the search gets long.
func MayOverlap(a *Footprint, aAddress uintptr, b *Footprint, bAddress uintptr) bool {
	if Apart(a, aAddress, b, bAddress) || a.Span == 0 || b.Span == 0 {
		return false
	}
	aStart, bEnd := a.Start(aAddress), b.Start(bAddress)+uintptr(b.Span)
	// Walking up from a's first byte and down from b's last, the steps must add up to the distance.
	axes := slices.Concat(a.Axes, b.Axes, []Axis{{a.Run + b.Run - 1, 1}})
	slices.SortFunc(axes, func(x, y Axis) int { return cmp.Compare(y.Stride, x.Stride) })
	merged := axes[:1]
	for _, next := range axes[1:] {
		if last := &merged[len(merged)-1]; last.Stride == next.Stride {
			last.Extent += next.Extent - 1
		} else {
			merged = append(merged, next)
		}
	}
	budget := 1 << 16
	return reaches(merged, int64(bEnd-1-aStart), a.Span+b.Span-2, &budget)
}

// reaches reports whether steps along the axes, which can go as far as reach, can sum to distance.
func reaches(axes []Axis, distance, reach int64, budget *int) bool {
	if len(axes) == 0 {
		return distance == 0
	}
	first := axes[0]
	reach -= first.Stride * (first.Extent - 1)
	for steps := min(distance/first.Stride, first.Extent-1); steps >= 0 && distance-steps*first.Stride <= reach; steps-- {
		if *budget--; *budget < 0 || reaches(axes[1:], distance-steps*first.Stride, reach, budget) {
			return true
		}
	}
	return false
}
