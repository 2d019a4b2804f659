package steps

import "slices"

// OutsideArena is the ArenaOffset of memory that is allocated by itself.
const OutsideArena = -1

const arenaAlignment = 256

// releaseEarly moves each release up to the buffer's last use, so that later stages reuse its memory.
func releaseEarly(steps []Step) []Step {
	reversed := make([]Step, 0, len(steps))
	pending := map[int]bool{}
	flush := func(slot int) {
		if pending[slot] {
			pending[slot] = false
			reversed = append(reversed, Step{Kind: Release, Index: slot})
		}
	}
	for _, s := range slices.Backward(steps) {
		switch s.Kind {
		case Release:
			pending[s.Index] = true
			continue
		case Allocate:
			flush(s.Index)
		}
		for _, o := range s.Operands {
			flush(o.Slot)
		}
		reversed = append(reversed, s)
	}
	slices.Reverse(reversed)
	return reversed
}

// layOutArena places all device scratch in one allocation, and returns its size. Buffers share
// memory if their lives do not meet.
func layOutArena(steps []Step) (bytes int64) {
	var live []*Step // allocations, by offset
	declared := map[int]*Step{}
	for i := range steps {
		switch s := &steps[i]; s.Kind {
		case Allocate:
			declared[s.Index] = s
		case Release:
			live = slices.DeleteFunc(live, func(a *Step) bool { return a.Index == s.Index })
		case RunOnDevice:
			for _, o := range s.Operands {
				a := declared[o.Slot]
				if a == nil || a.ArenaOffset != OutsideArena {
					continue
				}
				position := 0
				a.ArenaOffset = 0
				for ; position < len(live) && a.arenaEnd() > live[position].ArenaOffset; position++ {
					a.ArenaOffset = live[position].arenaEnd()
				}
				live = slices.Insert(live, position, a)
				bytes = max(bytes, a.arenaEnd())
			}
		}
	}
	return bytes
}

func (s *Step) arenaEnd() int64 {
	return s.ArenaOffset + (max(s.Bytes, 1)+arenaAlignment-1)&^(arenaAlignment-1)
}
