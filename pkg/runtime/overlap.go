package runtime

import "halgo/internal/footprint"

// separateArrays gives the kernels what they assume: that no output overlaps another array.
func (e *Executable) separateArrays(c *Call, used []bool) error {
	for _, o := range e.outputs {
		output := &c.slots[o]
		for i := range o {
			other := &c.slots[i]
			a, b := output.address[output.home], other.address[other.home]
			if other.footprint == nil || footprint.Apart(output.footprint, a, other.footprint, b) ||
				!used[i] && !e.params[i].IsOutput ||
				other.home != output.home && !other.managed && !output.managed ||
				!footprint.MayOverlap(output.footprint, a, other.footprint, b) {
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
	if s.owned[home], err = c.allocateOn(home, s.footprint.MirrorBytes()); err != nil {
		return err
	}
	s.settle(home, s.footprint.MirrorAddress(s.owned[home], original))
	s.managed = false
	return c.copyArray(s.footprint, s.address[home], original, home.towards(home), true)
}
