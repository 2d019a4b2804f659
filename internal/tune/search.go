// Package tune searches the automatic scheduler's picks for the fastest schedule, by measuring.
//
// It is a coordinate descent: a candidate is the best picks so far with one group's changed. Every
// group's second choice is tried before any group's third, since the scheduler ranks them.
package tune

import (
	"slices"
	"time"
)

const (
	sampleLength = 2 * time.Millisecond // short calls are repeated to last this long
	mostRepeats  = 200
	rounds       = 9    // in which a candidate and the best take turns
	margin       = 0.97 // of the best's time, which a candidate must beat
	hopeless     = 1.25 // times the best's, which ends the rounds early
)

// Timer gives the mean time of some calls of one schedule.
type Timer func(calls int) (time.Duration, error)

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

// Comparison is the times of a call of two schedules, measured in turns.
type Comparison struct{ Best, Candidate time.Duration }

// Ratio is below 1 if the candidate was faster.
func (c Comparison) Ratio() float64 { return float64(c.Candidate) / float64(max(c.Best, 1)) }

// Wins reports whether the candidate was faster by more than noise.
func (c Comparison) Wins() bool { return c.Ratio() < margin }

// Compare times two schedules in turns, so that a change in the machine's load reaches both. Load
// only ever adds time, so each gets its least.
func Compare(best, candidate Timer) (c Comparison, err error) {
	if c.Best, err = best(1); err != nil {
		return c, err
	}
	calls := int(min(sampleLength/max(c.Best, 1)+1, mostRepeats))
	var bests, candidates []time.Duration
	for round := range rounds {
		theirs, err := candidate(calls)
		if err != nil {
			return c, err
		}
		ours, err := best(calls)
		if err != nil {
			return c, err
		}
		bests, candidates = append(bests, ours), append(candidates, theirs)
		c = Comparison{slices.Min(bests), slices.Min(candidates)}
		if round > 0 && c.Ratio() > hopeless {
			break
		}
	}
	return c, nil
}
