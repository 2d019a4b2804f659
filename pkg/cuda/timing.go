package cuda

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"halgo/internal/backend"
	"halgo/internal/native"
)

// Rates is asked for only by profiles, since the driver is slow to tell its clocks.
func (s *session) Rates() (rates backend.Rates, err error) {
	const transfersInCycle = 2
	d := s.context.device
	attribute := func(which uintptr) float64 {
		value, failure := s.integer(cuDeviceGetAttribute, native.Out, which, d.handle)
		err = cmp.Or(err, failure)
		return float64(value)
	}
	lanes := 128
	if slices.Contains([]int{60, 70, 72, 75, 80}, d.Architecture) {
		lanes = 64
	}
	rates = backend.Rates{
		Hertz: 1000 * attribute(deviceKilohertz), Lanes: lanes * d.Multiprocessors,
		BytesPerSecond: transfersInCycle * 1000 * attribute(deviceMemoryKilohertz) * attribute(deviceMemoryBusBits) / 8,
	}
	return rates, err
}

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
