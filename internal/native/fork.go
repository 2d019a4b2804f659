package native

import (
	"sync"
	"sync/atomic"
)

var (
	loader sync.RWMutex // held for reading while a library is being opened or closed
	paused atomic.Bool
)

// PauseLoading waits for every Open and Close to end, and holds up new ones until ResumeLoading. A process
// needs this around fork: the dynamic loader has a lock that would stay taken in the child for ever.
func PauseLoading() {
	if !paused.Swap(true) {
		loader.Lock()
	}
}

// ResumeLoading undoes PauseLoading, if that was called.
func ResumeLoading() {
	if paused.Swap(false) {
		loader.Unlock()
	}
}

// BetweenForks runs brief work that PauseLoading waits for, as it does for an Open.
func BetweenForks(work func() error) error {
	loader.RLock()
	defer loader.RUnlock()
	return work()
}
