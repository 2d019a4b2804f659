package cuda

import (
	"errors"
	"math"
	"time"

	"halgo/internal/backend"
	"halgo/internal/native"
)

// Time puts an event before and after what work queues on the stream.
func (s *session) Time(work func() error) (backend.Elapsed, error) {
	var start, end uintptr
	destroy := func() (err error) {
		for _, event := range [...]uintptr{start, end} {
			if event != 0 {
				err = errors.Join(err, s.call(cuEventDestroy, event))
			}
		}
		return err
	}
	for _, step := range [...]func() error{
		func() (err error) { start, err = s.query(cuEventCreate, native.Out, 0); return err },
		func() (err error) { end, err = s.query(cuEventCreate, native.Out, 0); return err },
		func() error { return s.call(cuEventRecord, start, s.stream) },
		work,
		func() error { return s.call(cuEventRecord, end, s.stream) },
	} {
		if err := step(); err != nil {
			return nil, errors.Join(err, destroy())
		}
	}
	return func() (time.Duration, error) {
		var bits uintptr
		_, err := s.callRelaxed(cuEventSynchronize, end)
		if err == nil {
			bits, err = s.callRelaxed(cuEventElapsedTime, native.Out, start, end)
		}
		milliseconds := float64(math.Float32frombits(uint32(bits)))
		return time.Duration(milliseconds * float64(time.Millisecond)), errors.Join(err, destroy())
	}, nil
}
