// Package tune searches the automatic scheduler's picks for the fastest schedule, by measuring.
//
// It is a coordinate descent: a candidate is the best picks so far with one group's changed. Every
// group's second choice is tried before any group's third, since the scheduler ranks them.
package tune

import "slices"

// Candidate is picks to try.
type Candidate struct {
	Picks []int
	move  move
}

type move struct{ group, pick int }

// Search says what to try next.
type Search struct {
	best  []int
	queue []move
}

// NewSearch starts from some picks, which may be empty, given each group's number of choices.
func NewSearch(choices, start []int) *Search {
	s := &Search{best: make([]int, len(choices))}
	copy(s.best, start)
	for group, count := range choices {
		for pick := range count {
			if pick != s.best[group] {
				s.queue = append(s.queue, move{group, pick})
			}
		}
	}
	slices.SortStableFunc(s.queue, func(a, b move) int { return a.pick - b.pick })
	return s
}

// Best is the picks that have won so far.
func (s *Search) Best() []int { return s.best }

// Left counts the candidates still to try.
func (s *Search) Left() int { return len(s.queue) }

// Next takes at most count candidates.
func (s *Search) Next(count int) (batch []Candidate) {
	for ; len(batch) < count && len(s.queue) > 0; s.queue = s.queue[1:] {
		next := Candidate{slices.Clone(s.best), s.queue[0]}
		next.Picks[next.move.group] = next.move.pick
		batch = append(batch, next)
	}
	return batch
}

// Accept takes those of a batch that beat Best, the fastest first. That one is the new Best, and
// the others' changes to other groups are tried again on top of it.
func (s *Search) Accept(winners []Candidate) {
	s.best = winners[0].Picks
	for _, other := range slices.Backward(winners) {
		if other.move.group != winners[0].move.group {
			s.queue = slices.Insert(s.queue, 0, other.move)
		}
	}
}
