package def

import (
	"math/bits"

	"halgo/internal/ir"
)

// Limits on what GPUCombine takes.
const (
	leastSlots = 16
	mostSlots  = 1 << 15
	mostRuns   = 32
)

// GPUCombine has a GPU combine the updates of an atomic stage before they reach main memory: in a table of some
// slots for each block, and in some runs for each thread.
func (s *Stage) GPUCombine(combining ir.Combining) error {
	return s.direct(func() error {
		s.Combining = combining
		return s.checkCombining()
	})
}

func (s *Stage) checkCombining() error {
	switch slots, runs := s.Combining.Slots, s.Combining.Runs; {
	case slots == 0 && runs == 0:
	case slots != 0 && (slots < leastSlots || slots > mostSlots || bits.OnesCount(uint(slots)) != 1):
		return s.illegal("gpu_combine() takes 0 slots, or a power of two from %d to %d, not %d.",
			leastSlots, mostSlots, slots)
	case runs < 0 || runs > mostRuns:
		return s.illegal("gpu_combine() takes from 0 to %d runs, not %d.", mostRuns, runs)
	case !s.Atomic:
		return s.illegal("call atomic() before gpu_combine().")
	case !s.FoldsEachElement():
		return s.illegal("gpu_combine() needs an update that changes each tuple element by itself, with one of " +
			"+, *, min, max, &, | and ^.")
	}
	return nil
}

// FoldsEachElement reports whether s is a Reduction with an operator of its own for each tuple element.
func (s *Stage) FoldsEachElement() bool {
	update := s.update()
	for element := range s.Values {
		if _, ok := update.Fold(element); !ok {
			return false
		}
	}
	return s.Operator() != nil
}
