package halgo

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/pkg/runtime"
	"halgo/tests/handplan"
)

// pointwise compiles a function of each element. Its names are new each time.
func pointwise(t *testing.T, target string, function func(Expr) Expr) *Callable {
	x, y, out, source := NewVar(""), NewVar(""), NewFunc(""), NewImageParam(Float32, 2, "")
	out.Ref(x, y).Set(function(source.At(x, y)))
	callable, err := out.Pipeline().Compile(parsed(t, target), source)
	require.NoError(t, err)
	return callable
}

func double(e Expr) Expr { return e.Mul(2) }

func callOn(t *testing.T, c *Callable, side int) *runtime.Request {
	request, err := c.request(runtime.Options{}, []any{handplan.Image(t, side, side), handplan.Image(t, side, side)})
	require.NoError(t, err)
	return request
}

func ownCache(t *testing.T) {
	handplan.Configure(t, func(s *runtime.Settings) { s.CacheDir = t.TempDir() })
}

func TestAWinnerServesItsOwnPipelineAndSizeFromThenOn(t *testing.T) {
	ownCache(t)
	source := func(c *Callable, side int) string {
		schedule, err := c.AutoScheduleFor(callOn(t, c, side))
		require.NoError(t, err)
		return schedule.Source
	}
	tuned := pointwise(t, "host", double)
	untuned, request, tuner := source(tuned, 512), callOn(t, tuned, 512), tuned.NewTuner(time.Hour)
	require.NoError(t, tuner.Step(request))
	require.NoError(t, tuned.executable.Rehearse(request, func(r *runtime.Rehearsal) error {
		all := tuner.search.Next(tuner.search.Left())
		last, err := tuner.contender(all[len(all)-1].Added(nil))
		require.NoError(t, err)
		return tuner.crown(r, []entrant{{Alternative: all[len(all)-1], contender: last}})
	}))
	assert.NotEqual(t, untuned, source(tuned, 512))
	assert.Equal(t, tuner.Progress().Source, source(tuned, 512))

	isTuned := func(c *Callable, side int) bool {
		plain, err := c.compiler.WithDepartures(nil)
		require.NoError(t, err)
		return source(c, side) != source(&Callable{
			compiler: plain, executable: runtime.NewExecutable(plain, runtime.Config{}),
		}, side)
	}
	assert.True(t, isTuned(pointwise(t, "host", double), 528), "built again, for a size of the same class")
	assert.False(t, isTuned(pointwise(t, "host", double), 1024))
	assert.False(t, isTuned(pointwise(t, "host", func(e Expr) Expr { return e.Mul(3) }), 512))
	ownCache(t)
	assert.False(t, isTuned(pointwise(t, "host", double), 512))
}

func TestCandidatesAreCheckedAgainstTheUntunedResult(t *testing.T) {
	handplan.UseStandIn(t)
	oddly := func(odd float64, scale float32) func(Expr) Expr {
		return func(e Expr) Expr {
			return Select(e.EQ(3), float32(math.NaN()), e.EQ(4), float32(math.Inf(1)), e.EQ(5), float32(odd), e.Mul(scale))
		}
	}
	for _, target := range []string{"host", "host-cuda"} {
		expected := pointwise(t, target, oddly(1, 2))
		request := callOn(t, expected, 8)
		require.NoError(t, expected.executable.Rehearse(request, func(r *runtime.Rehearsal) error {
			check := func(odd float64, scale float32) error {
				return r.Check(pointwise(t, target, oddly(odd, scale)).executable)
			}
			require.NoError(t, r.Expect(expected.executable))
			assert.NoError(t, check(1, 2.000002))
			assert.ErrorIs(t, check(1.1, 2), runtime.ErrDisagrees)
			assert.ErrorIs(t, check(math.NaN(), 2), runtime.ErrDisagrees)
			return nil
		}))
		assert.Equal(t, handplan.Ramp(64), handplan.Values(t, request.Buffers[1], runtime.Options{}),
			"the caller's output is not written")
	}
}

func TestAutotuneTriesEveryCandidateOnce(t *testing.T) {
	ownCache(t)
	for _, remembered := range []bool{false, true} {
		found, err := pointwise(t, "host", double).Autotune(runtime.Options{}, time.Hour, handplan.Image(t, 64, 16),
			handplan.Image(t, 64, 16))
		require.NoError(t, err)
		assert.Equal(t, remembered, found.Remembered)
		assert.Equal(t, remembered, found.Tried == 0)
		assert.Zero(t, found.Left+found.Wrong+found.Failed)
	}
}
