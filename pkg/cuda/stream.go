package cuda

import (
	"halgo/internal/backend"
	"halgo/internal/native"
	"halgo/pkg/runtime"
)

// lane names a stream with its context, which a default stream's handle leaves open.
type lane struct{ context, stream uintptr }

func (s *session) Follow(stream backend.OwnStream) error { return s.orderArray(stream, false) }
func (s *session) Lead(stream backend.OwnStream) error   { return s.orderArray(stream, true) }

// orderArray calls order for each stream that an array's handle may mean.
func (s *session) orderArray(own backend.OwnStream, lead bool) error {
	if own.Handle == s.stream && !isDefault(own.Handle) {
		return nil
	}
	if !isDefault(own.Handle) {
		context, err := s.contextOf(own.Handle)
		if err != nil {
			return err
		}
		return s.order(lane{context, own.Handle}, lead)
	}
	handle := max(own.Handle, streamLegacy)
	if err := s.order(lane{s.implied, handle}, lead); err != nil || own.IsCurrent {
		return err
	}
	primary, err := s.primaryContext(s.context.device, false)
	if primary == 0 || primary == s.implied {
		return err
	}
	return s.order(lane{primary, handle}, lead)
}

// order makes the session's stream wait for another or, if lead, the other way round.
func (s *session) order(theirs lane, lead bool) error {
	ours := lane{s.context.handle, max(s.stream, streamLegacy)}
	if theirs == ours {
		return nil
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
	var mark *Mark
	err := s.within(first.context, func() (err error) {
		state := s.context
		if first.context != state.handle {
			if state, err = s.stateOf(first.context); err != nil {
				return err
			}
		}
		mark, err = s.record(state, first.stream)
		return err
	})
	if mark != nil {
		defer mark.Release()
	}
	if err != nil {
		return err
	}
	return s.within(second.context, func() error { return s.call(cuStreamWaitEvent, second.stream, mark.event, 0) })
}

// within runs work in a context that may not be the session's.
func (s *session) within(context uintptr, work func() error) error {
	if context == s.context.handle {
		return work()
	}
	return s.inContext(context, work)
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
	return runtime.WithSession(options, func(s backend.Session) error { return work(s.(*session)) })
}
