package runtime

import (
	"context"
	"fmt"
	"time"

	"halgo/internal/native"
)

// cancellable runs a compiler's work with a context that ends when the call stops. The work has a
// goroutine of its own, which leaves this thread to make polls, and holding none of the work's locks.
func (c *Call) cancellable(work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("internal error in halgo's runtime: %v", cause)
			}
		}()
		defer native.UseDefaultFloatMode().Restore()
		done <- work(ctx)
	}()
	// A signal handler can only set a word, so the word is looked at now and then.
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if c.stopped() {
				cancel()
			}
		case err := <-done:
			if c.stopped() {
				return c.stopReason()
			}
			return err
		}
	}
}
