package tune_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/tune"
)

func TestTheSearchFindsEachGroupsBestWhateverTheBatch(t *testing.T) {
	costs := [][]int{{5, 4, 9, 1}, {3}, {7, 2, 6}, {2, 8}}
	cost := func(picks []int) (total int) {
		for group, pick := range picks {
			total += costs[group][pick]
		}
		return total
	}
	for batch := 1; batch <= 8; batch++ {
		for _, start := range [][]int{nil, {2, 0, 2, 1}} {
			search := tune.NewSearch([]int{4, 1, 3, 2}, start)
			for search.Left() > 0 {
				winners := slices.DeleteFunc(search.Next(batch), func(c tune.Candidate) bool {
					return cost(c.Picks) >= cost(search.Best())
				})
				if slices.SortFunc(winners, func(a, b tune.Candidate) int {
					return cost(a.Picks) - cost(b.Picks)
				}); len(winners) > 0 {
					search.Accept(winners)
				}
			}
			assert.Equal(t, []int{3, 0, 1, 0}, search.Best(), "batches of %d from %v", batch, start)
		}
	}
}

// timer gives the times in turn, and then the last for ever.
func timer(samples *int, times ...time.Duration) tune.Timer {
	return func(int) (time.Duration, error) {
		*samples++
		return times[min(*samples, len(times))-1], nil
	}
}

func TestComparing(t *testing.T) {
	compare := func(times ...time.Duration) (wins bool, samples int) {
		c, err := tune.Compare(timer(new(int), 1000), timer(&samples, times...))
		require.NoError(t, err)
		return c.Wins(), samples
	}
	wins, all := compare(9000, 800)
	assert.True(t, wins, "one slow sample is forgiven")
	wins, _ = compare(990)
	assert.False(t, wins, "a gain within the noise is none")
	wins, few := compare(3000)
	assert.False(t, wins)
	assert.Less(t, few, all)

	_, err := tune.Compare(timer(new(int), 1000), func(int) (time.Duration, error) { return 0, errors.ErrUnsupported })
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}
