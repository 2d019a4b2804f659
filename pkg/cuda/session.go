package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"halgo/internal/backend"
	"halgo/internal/native"
	"halgo/internal/plan"
)

// session implements backend.Session.
type session struct {
	caller
	context *contextState
	stream  uintptr
	implied uintptr // the context of the arrays' default streams
	pushed  bool
	kernels map[string]*kernel // of the code last loaded

	// The driver gets the addresses of these. Sessions are pooled, so they lie on the heap, which does not move.
	values      []uint64 // a launch's arguments
	addresses   []uintptr
	captureMode int32 // the thread's own, while isRelaxed
	isRelaxed   bool
}

var sessions = sync.Pool{New: func() any { return new(session) }}

func (provider) Open(place backend.Place) (backend.Session, error) {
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

func (s *session) enter(place backend.Place) error {
	current, err := s.query(cuCtxGetCurrent, native.Out)
	if err != nil {
		return err
	}
	context, stream, err := s.settle(place, current)
	s.implied = place.Implied
	if err == nil && s.implied == 0 && current != context {
		s.implied, err = s.impliedContext(place.Device, current, false)
	}
	s.implied = cmp.Or(s.implied, context)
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
	if ordinal := s.context.device.Ordinal; place.Device != backend.AnyDevice && place.Device != ordinal {
		return fmt.Errorf("the call's stream or context is on CUDA device %d, but its arrays or chosen device are on "+
			"device %d; use a stream and context of that device", ordinal, place.Device)
	}
	return nil
}

func (s *session) Close() (err error) {
	if s.context != nil {
		s.context.sessions.Add(-1)
	}
	if s.isRelaxed {
		err = s.exchangeCaptureMode()
	}
	if s.pushed {
		err = errors.Join(err, s.call(cuCtxPopCurrent, native.Out))
	}
	*s = session{values: s.values, addresses: s.addresses}
	sessions.Put(s)
	return err
}

func (s *session) Queue() backend.Queue {
	return backend.Queue{
		Device: s.context.device.Ordinal, Context: s.context.handle, ContextID: s.context.id, Stream: s.stream,
	}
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

// callRelaxed makes a call that would otherwise fail, and end the capture, while any thread captures
// in CUDA's global mode: allocating, freeing or waiting.
func (s *session) callRelaxed(f function, args ...uintptr) (uintptr, error) {
	if !s.isRelaxed {
		s.captureMode = captureModeRelaxed
		err := s.exchangeCaptureMode()
		if s.isRelaxed = err == nil || s.captureMode != captureModeRelaxed; err != nil {
			return 0, err
		}
	}
	return s.query(f, args...)
}

func (s *session) exchangeCaptureMode() error {
	return s.call(cuThreadExchangeStreamCaptureMode, uintptr(unsafe.Pointer(&s.captureMode)))
}

func (s *session) Synchronize() error {
	_, err := s.callRelaxed(cuStreamSynchronize, s.stream)
	return err
}
