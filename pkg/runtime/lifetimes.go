package runtime

import "slices"

const (
	outsideArena   = -1
	arenaAlignment = 256
)

// releaseEarly moves each release up to the buffer's last use, so that later stages reuse its memory.
func releaseEarly(steps []step) []step {
	reversed := make([]step, 0, len(steps))
	pending := map[int]bool{}
	flush := func(slot int) {
		if pending[slot] {
			pending[slot] = false
			reversed = append(reversed, step{kind: release, index: slot})
		}
	}
	for _, s := range slices.Backward(steps) {
		switch s.kind {
		case release:
			pending[s.index] = true
			continue
		case allocate:
			flush(s.index)
		}
		for _, o := range s.operands {
			flush(o.slot)
		}
		reversed = append(reversed, s)
	}
	slices.Reverse(reversed)
	return reversed
}

// layOutArena places all device scratch in one allocation, and returns its size. Buffers share
// memory if their lives do not meet.
func layOutArena(steps []step) (bytes int64) {
	var live []*step // allocations, by offset
	declared := map[int]*step{}
	for i := range steps {
		switch s := &steps[i]; s.kind {
		case allocate:
			declared[s.index] = s
		case release:
			live = slices.DeleteFunc(live, func(a *step) bool { return a.index == s.index })
		case runOnDevice:
			for _, o := range s.operands {
				a := declared[o.slot]
				if a == nil || a.arenaOffset != outsideArena {
					continue
				}
				position := 0
				a.arenaOffset = 0
				for ; position < len(live) && a.arenaEnd() > live[position].arenaOffset; position++ {
					a.arenaOffset = live[position].arenaEnd()
				}
				live = slices.Insert(live, position, a)
				bytes = max(bytes, a.arenaEnd())
			}
		}
	}
	return bytes
}

func (s *step) arenaEnd() int64 {
	return s.arenaOffset + (max(s.bytes, 1)+arenaAlignment-1)&^(arenaAlignment-1)
}
