package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/tests/handplan"
)

func TestMain(m *testing.M) { handplan.Main(m) }

func TestEachGoroutineGetsItsOwnResultAndAllocations(t *testing.T) {
	handplan.UseStandIn(t)
	for _, onGPU := range []bool{false, true} {
		reports, err := run(onGPU)
		require.NoError(t, err)
		assert.Regexp(t, `^gain 2: grey became 1.00, using [1-9]\d+ bytes, with 0 allocations left$`, reports[0])
		assert.Regexp(t, `^gain 3: grey became 1.50, using [1-9]\d+ bytes, with 0 allocations left$`, reports[1])
	}
}
