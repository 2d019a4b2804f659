package halgo

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/pkg/runtime"
	"halgo/tests/handplan"
)

func TestAProfileDescribesTheCallThatItMeasured(t *testing.T) {
	ownCache(t)
	profile, err := pointwise(t, "host", double).Profile(runtime.Options{}, handplan.Image(t, 64, 32),
		handplan.Image(t, 64, 32))
	require.NoError(t, err)
	require.Len(t, profile.Stages, 1)
	assert.Equal(t, 1, profile.Stages[0].Launches)
	assert.EqualValues(t, 64*32*4, profile.Stages[0].ReadBytes)
	assert.EqualValues(t, 64*32*4, profile.Stages[0].WrittenBytes)
	assert.Equal(t, []int64{64, 32}, profile.Program.Sizes)
	assert.Contains(t, profile.Program.Schedule, "def apply_schedule")
	assert.Contains(t, profile.Program.C, "halgo_kernel_0")
}
