package cuda

import (
	"errors"
	goruntime "runtime"

	"halgo/internal/native"
	"halgo/pkg/runtime"
)

// HasStarted reports whether the driver is loaded, after which a forked child cannot use it.
func HasStarted() bool { return loadedDriver.Load() != nil }

// Locate gives the device that an address is on, or runtime.AnyDevice for host memory, and whether
// the memory is managed.
func Locate(address uintptr) (device int, isManaged bool, err error) {
	c, err := connect(nil)
	if err != nil || address == 0 {
		return runtime.AnyDevice, false, err
	}
	var pins goruntime.Pinner
	defer pins.Unpin()
	kind, managed, ordinal := new(uint64), new(uint64), new(int32)
	attributes := &[...]int32{pointerMemoryType, pointerIsManaged, pointerDevice}
	answers := &[...]uintptr{native.Pin(&pins, kind), native.Pin(&pins, managed), native.Pin(&pins, ordinal)}
	err = c.call(cuPointerGetAttributes, uintptr(len(attributes)), native.Pin(&pins, attributes), native.Pin(&pins, answers), address)
	if err != nil || *kind != memoryDevice && *managed == 0 {
		return runtime.AnyDevice, false, err
	}
	return max(int(*ordinal), 0), *managed != 0, nil
}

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
	c := caller{driver: loadedDriver.Load()}
	if !c.exists(m.queue.Context, m.queue.ContextID) {
		return true, nil
	}
	ask := cuEventQuery
	if wait {
		ask = cuEventSynchronize
	}
	err = c.inContext(m.queue.Context, func() error {
		return c.despiteCapture(func() error {
			if err := c.call(ask, m.event); err != nil {
				return err
			}
			done = true
			return c.call(cuEventDestroy, m.event)
		})
	})
	if failure, ok := errors.AsType[*Error](err); ok && failure.Code == errorNotReady {
		return false, nil
	}
	return done, err
}
