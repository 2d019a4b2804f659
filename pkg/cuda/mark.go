package cuda

import (
	"errors"

	"halgo/pkg/runtime"
)

// Mark is a point in a stream's work.
type Mark struct {
	event uintptr
	queue runtime.Queue
}

// NewMark marks the end of what is queued on the stream that options choose. It is nil for a
// stream that is being captured, whose work does not run yet.
func NewMark(options runtime.Options) (mark *Mark, err error) {
	err = withSession(options, func(s *session) error {
		if capturing, err := s.Capturing(); capturing || err != nil {
			return err
		}
		event, err := s.record(s.stream)
		if err == nil {
			mark = &Mark{event, s.Queue()}
		}
		return err
	})
	return mark, err
}

// Finish reports whether the marked work is done, after waiting for it if asked to. Once it has
// said so, the Mark must not be used again.
func (m *Mark) Finish(wait bool) (done bool, err error) {
	ask := cuEventQuery
	if wait {
		ask = cuEventSynchronize
	}
	isGone, err := revisit(m.queue, func(c caller) error {
		if err := c.call(ask, m.event); err != nil {
			return err
		}
		done = true
		return c.call(cuEventDestroy, m.event)
	})
	if failure, ok := errors.AsType[*Error](err); ok && failure.Code == errorNotReady {
		return false, nil
	}
	return done || isGone, err
}
