// Package tune searches the automatic scheduler's runners-up for the fastest schedule, by measuring.
//
// It is a greedy descent: a candidate is the best schedule so far with one move made. Each schedule that wins offers
// moves of its own, since a change to what is fused makes other groups.
package tune

import "slices"

// Search says which moves to try next. Its zero value has none.
type Search[Move comparable] struct {
	queue []Move
	taken map[Move]bool
}

// Offer replaces the moves that are waiting by those of a new best schedule, the most promising first. Moves that have
// been taken are left out, but for some to try again, which go before all others.
func (s *Search[Move]) Offer(moves []Move, again ...Move) {
	s.queue = slices.Concat(again, slices.DeleteFunc(slices.Clone(moves), func(m Move) bool { return s.taken[m] }))
}

// Left counts the moves still to try.
func (s *Search[Move]) Left() int { return len(s.queue) }

// Next takes at most count moves.
func (s *Search[Move]) Next(count int) (batch []Move) {
	if s.taken == nil {
		s.taken = map[Move]bool{}
	}
	count = min(count, len(s.queue))
	batch, s.queue = s.queue[:count:count], s.queue[count:]
	for _, move := range batch {
		s.taken[move] = true
	}
	return batch
}
