package cuda

import (
	"errors"

	"halgo/internal/native"
	"halgo/pkg/runtime"
)

// lane names a stream with its context, which a default stream's handle leaves open.
type lane struct{ context, stream uintptr }

func (s *session) Follow(stream uintptr) error { return s.order(stream, false) }
func (s *session) Lead(stream uintptr) error   { return s.order(stream, true) }

// order makes the session's stream wait for an array's or, if lead, the other way round.
func (s *session) order(stream uintptr, lead bool) (err error) {
	ours, theirs := lane{s.context.handle, max(s.stream, streamLegacy)}, lane{stream: max(stream, streamLegacy)}
	switch {
	case isDefault(stream):
		// With no primary context started, the array can only have been made in this one.
		if theirs.context, err = s.primaryContext(s.context.device, false); theirs.context == 0 {
			theirs.context = ours.context
		}
	case stream == s.stream:
		return nil
	default:
		theirs.context, err = s.contextOf(stream)
	}
	if err != nil || theirs == ours {
		return err
	}
	// A graph cannot depend on work outside it. Whoever replays it orders that.
	if capturing, err := s.Capturing(); err != nil {
		return err
	} else if capturing {
		if alsoCapturing, err := s.isCapturing(theirs.stream); !alsoCapturing {
			return err
		}
	}
	if lead {
		return s.chain(ours, theirs)
	}
	return s.chain(theirs, ours)
}

// chain makes later work on second wait for what is queued on first.
func (s *session) chain(first, second lane) error {
	within := func(context uintptr, work func() error) error {
		if first.context == second.context {
			return work()
		}
		return s.inContext(context, work)
	}
	return within(first.context, func() error {
		event, err := s.record(first.stream)
		if err != nil {
			return err
		}
		err = within(second.context, func() error { return s.call(cuStreamWaitEvent, second.stream, event, 0) })
		return errors.Join(err, s.call(cuEventDestroy, event))
	})
}

// record puts a new event, which keeps no time, after what is queued on a stream of the current context.
func (c caller) record(stream uintptr) (uintptr, error) {
	event, err := c.query(cuEventCreate, native.Out, eventDisableTiming)
	if err != nil {
		return 0, err
	}
	if err := c.call(cuEventRecord, event, stream); err != nil {
		return 0, errors.Join(err, c.call(cuEventDestroy, event))
	}
	return event, nil
}

// Stream is a CUstream, for programs with no CUDA library of their own.
type Stream uintptr

// NewStream creates a non-blocking stream in the context that options choose.
func NewStream(options runtime.Options) (stream Stream, err error) {
	err = withSession(options, func(s *session) error {
		handle, err := s.query(cuStreamCreate, native.Out, streamNonBlocking)
		stream = Stream(handle)
		return err
	})
	return stream, err
}

// Options run a call on the stream.
func (s Stream) Options() runtime.Options {
	return runtime.Options{Stream: uintptr(s), HasStream: true}
}

// Synchronize waits for the stream's work.
func (s Stream) Synchronize() error { return withSession(s.Options(), (*session).Synchronize) }

// Destroy frees the stream once its work is done.
func (s Stream) Destroy() error {
	return withSession(s.Options(), func(in *session) error { return in.call(cuStreamDestroy, uintptr(s)) })
}

func withSession(options runtime.Options, work func(*session) error) error {
	return runtime.WithSession(options, func(s runtime.Session) error { return work(s.(*session)) })
}
