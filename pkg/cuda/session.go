package cuda

import (
	"errors"
	"fmt"
	"sync"

	"halgo/internal/native"
	"halgo/internal/plan"
	"halgo/pkg/runtime"
)

// session implements runtime.Session.
type session struct {
	caller
	context *contextState
	stream  uintptr
	pushed  bool
	kernels map[string]*kernel // of the code last loaded

	// A launch's arguments. Sessions are pooled, so these lie on the heap, which does not move.
	values    []uint64
	addresses []uintptr
}

var sessions = sync.Pool{New: func() any { return new(session) }}

func (backend) Open(place runtime.Place) (runtime.Session, error) {
	c, err := connect(place.Log)
	if err != nil {
		return nil, err
	}
	s := sessions.Get().(*session)
	s.caller = c
	if err := s.enter(place); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *session) enter(place runtime.Place) error {
	context, stream, err := s.settle(place)
	if err != nil {
		return err
	}
	current, err := s.query(cuCtxGetCurrent, native.Out)
	if err == nil && current != context {
		err = s.call(cuCtxPushCurrent, context)
		s.pushed = err == nil
	}
	for err == nil && s.context == nil {
		if s.context, err = s.stateOf(context); err == nil && s.context.sessions.Add(1) < 0 {
			s.context = nil // it is being released
		}
	}
	if err != nil {
		return err
	}
	s.stream = stream
	if ordinal := s.context.device.Ordinal; place.Device != runtime.AnyDevice && place.Device != ordinal {
		return fmt.Errorf("the call's stream or context is on CUDA device %d, but its arrays or chosen device are on "+
			"device %d; use a stream and context of that device", ordinal, place.Device)
	}
	return nil
}

func (s *session) Close() (err error) {
	if s.context != nil {
		s.context.sessions.Add(-1)
	}
	if s.pushed {
		err = s.call(cuCtxPopCurrent, native.Out)
	}
	*s = session{values: s.values, addresses: s.addresses}
	sessions.Put(s)
	return err
}

func (s *session) Queue() runtime.Queue {
	return runtime.Queue{Device: s.context.device.Ordinal, Context: s.context.handle, ContextID: s.context.id, Stream: s.stream}
}

func (s *session) GPU() *plan.GPU { return &s.context.device.GPU }

func (s *session) Capturing() (bool, error) { return s.isCapturing(s.stream) }

func (s *session) isCapturing(stream uintptr) (bool, error) {
	// The legacy stream cannot capture, and asking about it fails while some other streams do.
	if stream <= streamLegacy {
		return false, nil
	}
	status, err := s.integer(cuStreamIsCapturing, stream, native.Out)
	return status != 0, err
}

func (s *session) Synchronize() error {
	return s.despiteCapture(func() error { return s.call(cuStreamSynchronize, s.stream) })
}

func (s *session) SynchronizeContext(queue runtime.Queue) error {
	wait := func() error { return s.call(cuCtxSynchronize) }
	if queue.ContextID == s.context.id {
		return wait()
	}
	// A context that was released was waited for then, and its handle may no longer be safe to use.
	if _, known := s.contexts.Load(queue.Context); !known || !s.exists(queue.Context, queue.ContextID) {
		return nil
	}
	return s.inContext(queue.Context, wait)
}
