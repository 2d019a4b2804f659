package native

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCloseWaitsWhileLoadingIsPaused(t *testing.T) {
	library, err := Open("libm.so.6")
	require.NoError(t, err)
	PauseLoading()
	closed := make(chan struct{})
	go func() {
		Close(library)
		close(closed)
	}()
	select {
	case <-closed:
		assert.Fail(t, "a library was closed during the pause")
	case <-time.After(50 * time.Millisecond):
	}
	ResumeLoading()
	<-closed
	assert.NotPanics(t, ResumeLoading)
}
