package runtime

import (
	"cmp"
	"slices"
)

// separateArrays gives the kernels what they assume: that no output overlaps another array.
func (e *Executable) separateArrays(c *Call) error {
	for _, o := range e.outputs {
		output := &c.slots[o]
		for i := range o {
			other := &c.slots[i]
			a, b := output.address[output.home], other.address[other.home]
			if other.footprint == nil || apart(output.footprint, a, other.footprint, b) ||
				other.home != output.home && !other.managed && !output.managed ||
				!mayOverlap(output.footprint, a, other.footprint, b) {
				continue
			}
			if e.params[i].IsOutput {
				return argError(&e.params[o], "overlaps the output %s in memory; give each output its own array", e.params[i].Name)
			}
			if err := c.privatize(other); err != nil {
				return err
			}
		}
	}
	return nil
}

// privatize replaces an input by a copy that no output overlaps.
func (c *Call) privatize(s *slot) (err error) {
	home, original := s.home, s.address[s.home]
	if s.owned[home], err = c.allocateOn(home, s.footprint.mirrorBytes()); err != nil {
		return err
	}
	s.settle(home, s.footprint.mirrorAddress(s.owned[home], original))
	s.managed = false
	return c.copyArray(s.footprint, s.address[home], original, home.towards(home), true)
}

// apart is a quick test that two arrays share no byte, from their ends alone.
func apart(a *footprint, aAddress uintptr, b *footprint, bAddress uintptr) bool {
	distance := int64(bAddress-aAddress) + b.low - a.low
	return distance >= a.span || -distance >= b.span
}

// mayOverlap is false only if two arrays share no byte. It is exact unless the search gets long.
func mayOverlap(a *footprint, aAddress uintptr, b *footprint, bAddress uintptr) bool {
	if apart(a, aAddress, b, bAddress) || a.span == 0 || b.span == 0 {
		return false
	}
	aStart, bEnd := a.start(aAddress), b.start(bAddress)+uintptr(b.span)
	// Walking up from a's first byte and down from b's last, the steps must add up to the distance.
	axes := slices.Concat(a.axes, b.axes, []axis{{a.run + b.run - 1, 1}})
	slices.SortFunc(axes, func(x, y axis) int { return cmp.Compare(y.stride, x.stride) })
	merged := axes[:1]
	for _, next := range axes[1:] {
		if last := &merged[len(merged)-1]; last.stride == next.stride {
			last.extent += next.extent - 1
		} else {
			merged = append(merged, next)
		}
	}
	budget := 1 << 16
	return reaches(merged, int64(bEnd-1-aStart), a.span+b.span-2, &budget)
}

// reaches reports whether steps along the axes, which can go as far as reach, can sum to distance.
func reaches(axes []axis, distance, reach int64, budget *int) bool {
	if len(axes) == 0 {
		return distance == 0
	}
	first := axes[0]
	reach -= first.stride * (first.extent - 1)
	for steps := min(distance/first.stride, first.extent-1); steps >= 0 && distance-steps*first.stride <= reach; steps-- {
		if *budget--; *budget < 0 || reaches(axes[1:], distance-steps*first.stride, reach, budget) {
			return true
		}
	}
	return false
}
