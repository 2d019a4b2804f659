package runtime

import (
	"errors"
	"fmt"
	goruntime "runtime"
	"sync"

	"halgo/internal/backend"
	"halgo/internal/footprint"
	"halgo/internal/host"
)

// ErrOutOfMemory is wrapped by the error of an allocation that the host or the device refused.
var ErrOutOfMemory = errors.New("out of memory")

// handlerAlignment is what is asked of the addresses that handlers return.
const handlerAlignment = footprint.MirrorAlignment

// CheckAllocation refuses a size that is negative or past the settings' limit.
func CheckAllocation(bytes int64) error {
	if bytes < 0 {
		return fmt.Errorf("cannot allocate %d bytes: the size is negative", bytes)
	}
	if limit := settings.Load().AllocationLimit; bytes > limit {
		return fmt.Errorf("%w: an allocation of %d bytes exceeds the limit of %d; "+
			"use smaller sizes, or compute large stages inside their consumers' loops", ErrOutOfMemory, bytes, limit)
	}
	return nil
}

// ReleaseUnusedMemory frees the host memory that is kept for later calls, memoized results included.
func ReleaseUnusedMemory() {
	keptResults.shrink(0)
	host.ReleaseSpareMemory()
}

func hostAllocationError(bytes int64) error {
	if err := CheckAllocation(bytes); err != nil {
		return err
	}
	return fmt.Errorf("%w: could not allocate %d bytes on the host", ErrOutOfMemory, bytes)
}

// allocateByHandler calls an allocating handler, and gives back an address that cannot be used.
func (c *Call) allocateByHandler(
	name string, bytes int64, malloc func() (uintptr, error), release func(uintptr) error,
) (uintptr, error) {
	address, err := guardAddress(name, malloc)
	switch {
	case err != nil:
		return 0, err
	case address == 0:
		err = fmt.Errorf("%w: the %s handler returned a null address for %d bytes", ErrOutOfMemory, name, bytes)
	case address%handlerAlignment != 0:
		err = fmt.Errorf("the %s handler returned the misaligned address %#x; it must be aligned to %d bytes",
			name, address, handlerAlignment)
	default:
		return address, nil
	}
	c.fail(err) // first, so that a failure of the release does not hide it
	c.fail(release(address))
	return 0, err
}

// These hold the addresses from the default allocators, which come back by way of the user's code.
var handedOut, handedOutOnDevice sync.Map

// DefaultMalloc allocates host memory aligned to 64 bytes.
func DefaultMalloc(_ *Call, size int64) (uintptr, error) {
	address := host.Allocate(size)
	if address == 0 {
		return 0, hostAllocationError(size)
	}
	handedOut.Store(address, nil)
	return address, nil
}

// DefaultFree frees memory from DefaultMalloc, and refuses any other address.
func DefaultFree(_ *Call, address uintptr) error {
	if _, known := handedOut.LoadAndDelete(address); !known {
		return fmt.Errorf("cannot free %#x: halgo did not allocate it, or it is already freed", address)
	}
	host.Release(address)
	return nil
}

func (c *Call) allocateHost(bytes int64) (uintptr, error) {
	bytes = max(bytes, 1)
	if c.debug {
		c.logf("malloc %d bytes", bytes)
	}
	malloc := c.handlers.Malloc
	switch {
	case malloc == nil && c.handlers.Free == nil:
		if address := c.frame.Allocate(bytes); address != 0 {
			return address, nil
		}
		return 0, hostAllocationError(bytes)
	case malloc == nil:
		return DefaultMalloc(c, bytes)
	}
	if err := CheckAllocation(bytes); err != nil {
		return 0, err
	}
	return c.allocateByHandler("malloc", bytes, func() (uintptr, error) { return malloc(c, bytes) }, c.releaseHost)
}

func (c *Call) releaseHost(address uintptr) error {
	if c.debug {
		c.logf("free %#x", address)
	}
	switch {
	case address == 0:
	case c.handlers.Free != nil:
		return guard("free", func() error { return c.handlers.Free(c, address) })
	case c.handlers.Malloc == nil:
		c.frame.Release(address)
	case DefaultFree(c, address) != nil:
		return errors.New("the malloc handler returned memory of its own, so it needs a free handler too")
	}
	return nil
}

// DefaultDeviceMalloc allocates from halgo's pool, in the order of the stream.
func DefaultDeviceMalloc(call *Call, size int64, stream uintptr) (address uintptr, err error) {
	if err := CheckAllocation(size); err != nil {
		return 0, err
	}
	err = call.onStream(stream, func(session backend.Session) (err error) {
		address, err = session.Allocate(max(size, 1))
		return err
	})
	if address != 0 {
		handedOutOnDevice.Store(address, nil)
	}
	return address, err
}

// DefaultDeviceFree frees memory from DefaultDeviceMalloc, and refuses any other address.
func DefaultDeviceFree(call *Call, address, stream uintptr) error {
	if _, known := handedOutOnDevice.LoadAndDelete(address); !known {
		return fmt.Errorf("cannot free the device address %#x: halgo did not allocate it, or it is already freed; "+
			"a device_malloc handler with memory of its own needs a device_free handler too", address)
	}
	return call.onStream(stream, func(session backend.Session) error { return session.Free(address) })
}

// onStream runs work in the call's session if that is on the stream, and otherwise in a new one.
func (c *Call) onStream(stream uintptr, work func(backend.Session) error) error {
	if c != nil && c.device.session != nil && c.device.queue.Stream == stream {
		return work(c.device.session)
	}
	if backend.Registered == nil {
		return backend.ErrNone
	}
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	session, err := backend.Registered.Open(backend.Place{Device: AnyDevice, Stream: stream})
	if err != nil {
		return err
	}
	return errors.Join(work(session), session.Close())
}

func (c *Call) allocateDevice(bytes int64) (uintptr, error) {
	bytes = max(bytes, 1)
	malloc, stream := c.handlers.DeviceMalloc, c.device.queue.Stream
	if err := CheckAllocation(bytes); err != nil {
		return 0, err
	}
	switch {
	case malloc == nil && c.handlers.DeviceFree == nil:
		return c.device.session.Allocate(bytes)
	case malloc == nil:
		return DefaultDeviceMalloc(c, bytes, stream)
	}
	return c.allocateByHandler("device_malloc", bytes, func() (uintptr, error) {
		return malloc(c, bytes, stream)
	}, c.releaseDevice)
}

func (c *Call) releaseDevice(address uintptr) error {
	switch stream := c.device.queue.Stream; {
	case address == 0:
		return nil
	case c.handlers.DeviceFree != nil:
		return guard("device_free", func() error { return c.handlers.DeviceFree(c, address, stream) })
	case c.handlers.DeviceMalloc != nil:
		return DefaultDeviceFree(c, address, stream)
	}
	return c.device.session.Free(address)
}
