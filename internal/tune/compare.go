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
	ruinous      = 10   // times the best's, which one call is enough to show
)

// Timer gives the mean time of some calls of one schedule.
type Timer func(calls int) (time.Duration, error)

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
	if c.Candidate, err = candidate(1); err != nil {
		return c, err
	}
	if c.Candidate > sampleLength && c.Ratio() > ruinous {
		return c, nil
	}
	calls := int(min(sampleLength/max(c.Best, c.Candidate/ruinous, 1)+1, mostRepeats))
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
