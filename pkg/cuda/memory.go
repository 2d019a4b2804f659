package cuda

import (
	"errors"
	"fmt"
	goruntime "runtime"

	"halgo/internal/native"
	"halgo/pkg/runtime"
)

func (s *session) Allocate(bytes int64) (address uintptr, err error) {
	if d := s.context.device; d.supportsPools {
		var pool uintptr
		if pool, err = s.pool(d); err == nil {
			address, err = s.callRelaxed(cuMemAllocFromPoolAsync, native.Out, uintptr(bytes), pool, s.stream)
		}
	} else {
		address, err = s.callRelaxed(cuMemAlloc, native.Out, uintptr(bytes))
	}
	if err != nil {
		return 0, fmt.Errorf("could not allocate %d bytes on CUDA device %d: %w", bytes, s.context.device.Ordinal, err)
	}
	return address, nil
}

func (s *session) Free(address uintptr) (err error) {
	if s.context.device.supportsPools {
		_, err = s.callRelaxed(cuMemFreeAsync, address, s.stream)
		return err
	}
	waited := s.Synchronize()
	_, err = s.callRelaxed(cuMemFree, address)
	return errors.Join(waited, err)
}

// poolProperties is CUmemPoolProps.
type poolProperties struct {
	allocationType, _, locationType, locationID int32
	_                                           [72]byte
}

// pool is halgo's own, so that it can keep memory between calls without changing the user's pools.
func (c caller) pool(d *device) (uintptr, error) {
	return d.once(&d.pool, func() (pool uintptr, err error) {
		var pins goruntime.Pinner
		defer pins.Unpin()
		properties := &poolProperties{
			allocationType: allocationPinned, locationType: locationDevice, locationID: int32(d.Ordinal),
		}
		kept := new(uint64(d.MemoryBytes / 16))
		err = c.despiteCapture(func() (err error) {
			if pool, err = c.query(cuMemPoolCreate, native.Out, native.Pin(&pins, properties)); err != nil {
				return err
			}
			if err = c.call(cuMemPoolSetAttribute, pool, poolReleaseThreshold, native.Pin(&pins, kept)); err != nil {
				err = errors.Join(err, c.call(cuMemPoolDestroy, pool))
				pool = 0
			}
			return err
		})
		return pool, err
	})
}

// ReleaseUnusedAllocations gives back the device and host memory that is kept for later calls. It
// waits for the primary contexts that halgo has used, so it must not be called during a capture.
func ReleaseUnusedAllocations() error {
	runtime.ReleaseUnusedMemory()
	c := caller{driver: loadedDriver.Load()}
	if c.driver == nil {
		return nil
	}
	err := runtime.FreeCollectedBuffers()
	for _, d := range c.devices {
		pool, primary := d.pool.Load(), d.primary.Load()
		trim := func() error { return c.call(cuMemPoolTrimTo, pool, 0) }
		if pool != 0 && primary != 0 {
			err = errors.Join(err, c.inContext(primary, func() error { return errors.Join(c.call(cuCtxSynchronize), trim()) }))
		} else if pool != 0 {
			err = errors.Join(err, trim())
		}
	}
	return err
}
