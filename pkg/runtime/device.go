package runtime

import (
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"time"

	"halgo/internal/plan"
)

// Device is the GPU back end. Importing package cuda registers one.
type Device interface {
	// DefaultContext is the context to use when the caller supplies none: that of the place's
	// stream, or else its device's primary context. Without create it may be 0.
	DefaultContext(place Place, create bool) (uintptr, error)
	// Open makes the place's context current on this thread, until the session is closed.
	Open(place Place) (Session, error)
	// CheckLaunch refuses a launch that is past the GPU's limits.
	CheckLaunch(gpu *plan.GPU, launch *Launch) error
	// Compile makes machine code for an architecture.
	Compile(ctx context.Context, sources []plan.Source, architecture int) (Code, error)
}

// Code is a Device's machine code, for any of its contexts.
type Code any

// AnyDevice leaves a Place's device open.
const AnyDevice = -1

// Place is where a call asks to run.
type Place struct {
	Device  int
	Context uintptr // 0 for the default
	Stream  uintptr
	// Inherited says that Stream is an array's. If it is not of Context, that one's default serves.
	Inherited bool
	Log       func(message string) // nil unless debugging
}

// Queue is where a call runs.
type Queue struct {
	Device    int
	Context   uintptr
	ContextID uint64 // never repeats, as a context's address may
	Stream    uintptr
}

// Launch is one run of a GPU kernel.
type Launch struct {
	Kernel, Label string
	Grid, Threads [3]int64
	SharedBytes   int64
}

// Direction says in which memories a copy's source and destination lie.
type Direction uint8

// The directions.
const (
	HostToHost Direction = iota
	HostToDevice
	DeviceToHost
	DeviceToDevice
)

// Rows is memory to copy: Count runs of Bytes each, Pitch apart on both sides.
type Rows struct {
	To, From            uintptr
	Bytes, Count, Pitch int64
}

// Session is a context and stream, in use by one OS thread. Its work is queued on the stream.
type Session interface {
	Queue() Queue
	GPU() *plan.GPU
	Capturing() (bool, error)

	// Load readies code for launches no larger than those given.
	Load(code Code, largest []Launch) error
	Launch(launch *Launch, args []uint64) error
	// Time measures on the GPU what work queues.
	Time(work func() error) (Elapsed, error)
	// Direct describes a launch of the code last loaded, if that takes one call of the driver.
	Direct(launch *Launch) (DirectLaunch, bool)

	Allocate(bytes int64) (uintptr, error)
	Free(address uintptr) error
	Copy(rows Rows, direction Direction) error

	// Follow makes the session's stream wait for an array's; Lead makes the array's wait.
	Follow(stream uintptr) error
	Lead(stream uintptr) error
	// Synchronize waits for the stream.
	Synchronize() error
	// SynchronizeContext waits for all the work of a queue's context, if that still exists.
	SynchronizeContext(queue Queue) error

	Close() error
}

// Elapsed waits for timed work, and gives its duration. It must be called once, within the session.
type Elapsed func() (time.Duration, error)

var registeredDevice Device

// RegisterDevice is for the init function of the package that implements Device.
func RegisterDevice(device Device) { registeredDevice = device }

var errNoDevice = errors.New(`CUDA support is not linked into this program; import "halgo/pkg/cuda"`)

// deviceState is what a call holds of the GPU.
type deviceState struct {
	wanted  bool // the thread is locked, and the context acquired or tried for
	place   Place
	session Session
	queue   Queue
	arena   uintptr   // holds the call's scratch
	rejoin  []uintptr // streams that are to wait for the call
}

// choosePlace starts from where the arrays live, and applies the caller's choices that are not handlers.
func (c *Call) choosePlace(arrays Place) (Place, error) {
	place := arrays
	if context := c.options.Context; context != nil {
		place.Context = context.CUDAContext
		if context.HasStream {
			place.Stream, place.Inherited = context.Stream, false
		}
		if context.HasDevice && context.Device < 0 {
			return place, fmt.Errorf("the context asks for CUDA device %d, but devices are numbered from 0", context.Device)
		}
		if context.HasDevice && arrays.Device != AnyDevice && arrays.Device != context.Device {
			return place, fmt.Errorf("the context asks for CUDA device %d, but the arrays are on device %d; "+
				"move them, or name their device", context.Device, arrays.Device)
		}
		if context.HasDevice {
			place.Device = context.Device
		}
	}
	if c.options.HasStream {
		place.Stream, place.Inherited = c.options.Stream, false
	}
	if c.debug {
		place.Log = func(message string) { c.logf("%s", message) }
	}
	return place, nil
}

// openDevice acquires the call's context and stream. The call's end releases them.
func (c *Call) openDevice(arrays Place) (err error) {
	if registeredDevice == nil {
		return errNoDevice
	}
	d := &c.device
	if d.place, err = c.choosePlace(arrays); err != nil {
		return err
	}
	goruntime.LockOSThread()
	d.wanted = true
	if acquire := c.handlers.CUDAAcquireContext; acquire != nil {
		context, err := guardAddress("cuda_acquire_context", func() (uintptr, error) { return acquire(c, true) })
		if err != nil {
			return err
		} else if context < MinimumHandle {
			return fmt.Errorf("the cuda_acquire_context handler returned %#x, which is not a CUDA context", context)
		}
		d.place.Context = context
	}
	if getStream := c.handlers.CUDAGetStream; getStream != nil && !c.options.HasStream {
		context, err := DefaultCUDAAcquireContext(c, true)
		if err != nil {
			return err
		}
		stream, err := guardAddress("cuda_get_stream", func() (uintptr, error) { return getStream(c, context) })
		if err != nil {
			return err
		}
		if stream != d.place.Stream {
			d.place.Stream, d.place.Inherited = stream, false
		}
	}
	if d.session, err = registeredDevice.Open(d.place); err != nil {
		return err
	}
	d.queue = d.session.Queue()
	return nil
}

// MinimumHandle is below every address that a driver's object can have.
const MinimumHandle = 4096

func (c *Call) closeDevice() {
	d := &c.device
	if d.session != nil {
		if d.arena != 0 {
			c.fail(c.releaseDevice(d.arena))
		}
		for _, stream := range d.rejoin {
			c.fail(d.session.Lead(stream))
		}
		c.fail(d.session.Close())
	}
	if release := c.handlers.CUDAReleaseContext; release != nil {
		c.fail(guard("cuda_release_context", func() error { return release(c) }))
	}
	*d = deviceState{rejoin: d.rejoin[:0]}
	goruntime.UnlockOSThread()
}

// WithSession runs work in the context and stream that options choose.
func WithSession(options Options, work func(Session) error) error {
	return withDevice(options, Place{Device: AnyDevice}, func(c *Call) error { return work(c.device.session) })
}

func withDevice(options Options, place Place, work func(*Call) error) (err error) {
	c := beginCall(&options, &Config{})
	defer c.end(&err)
	if err := c.openDevice(place); err != nil {
		return err
	}
	return work(c)
}

// DefaultCUDAAcquireContext returns the context of the call's stream, or its device's primary one.
func DefaultCUDAAcquireContext(call *Call, create bool) (uintptr, error) {
	place := Place{Device: AnyDevice}
	if call != nil && call.device.wanted {
		place = call.device.place
	}
	switch {
	case place.Context != 0:
		return place.Context, nil
	case registeredDevice == nil:
		return 0, errNoDevice
	}
	return registeredDevice.DefaultContext(place, create)
}

// DefaultCUDAGetStream returns the stream of the call's context or arrays, or else the default one.
func DefaultCUDAGetStream(call *Call, _ uintptr) (uintptr, error) {
	if call == nil {
		return 0, nil
	}
	return call.device.place.Stream, nil
}

// DefaultDeviceMalloc allocates from halgo's pool, in the order of the stream.
func DefaultDeviceMalloc(call *Call, size int64, stream uintptr) (address uintptr, err error) {
	if err := CheckAllocation(size); err != nil {
		return 0, err
	}
	err = call.onStream(stream, func(session Session) (err error) {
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
	return call.onStream(stream, func(session Session) error { return session.Free(address) })
}

// onStream runs work in the call's session if that is on the stream, and otherwise in a new one.
func (c *Call) onStream(stream uintptr, work func(Session) error) error {
	if c != nil && c.device.session != nil && c.device.queue.Stream == stream {
		return work(c.device.session)
	}
	if registeredDevice == nil {
		return errNoDevice
	}
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	session, err := registeredDevice.Open(Place{Device: AnyDevice, Stream: stream})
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
	return c.allocateByHandler("device_malloc", bytes, func() (uintptr, error) { return malloc(c, bytes, stream) }, c.releaseDevice)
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
