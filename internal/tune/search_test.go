package tune_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/tune"
)

func TestAMoveIsTakenOnceUnlessItIsToBeTriedAgain(t *testing.T) {
	var search tune.Search[string]
	search.Offer([]string{"a", "b", "c", "d"})
	assert.Equal(t, []string{"a", "b", "c"}, search.Next(3))
	assert.Equal(t, 1, search.Left())
	search.Offer([]string{"e", "a", "c", "f"}, "c")
	assert.Equal(t, []string{"c", "e", "f"}, search.Next(8))
	assert.Zero(t, search.Left())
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
	wins, once := compare(time.Second, 800)
	assert.False(t, wins)
	assert.Equal(t, 1, once, "a candidate that would eat the budget")

	_, err := tune.Compare(timer(new(int), 1000), func(int) (time.Duration, error) { return 0, errors.ErrUnsupported })
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}
