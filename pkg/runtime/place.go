package runtime

import (
	"fmt"
	goruntime "runtime"
	"slices"

	"halgo/internal/backend"
	"halgo/internal/plan"
)

// deviceState is what a call holds of the GPU.
type deviceState struct {
	wanted  bool // the thread is locked, and the context acquired or tried for
	place   backend.Place
	session backend.Session
	queue   Queue
	arena   uintptr // holds the call's scratch

	// These keep their capacity from call to call.
	followed []backend.OwnStream // that the call waits for
	rejoin   []backend.OwnStream // that are to wait for the call
	uses     []use               // that are to be noted when the call's work has been queued
}

// onRawMemory holds the calls on borrowed device memory that names no stream. Ordering those calls
// is left to the caller, but reading such a Buffer from the host waits for them.
var onRawMemory backend.PendingWork

// use is a call's access to the memory behind a PendingWork.
type use struct {
	work  *backend.PendingWork
	write bool
}

// note has the call's work added to a PendingWork when the call ends.
func (d *deviceState) note(work *backend.PendingWork, write bool) {
	if u := (use{work, write}); !slices.Contains(d.uses, u) {
		d.uses = append(d.uses, u)
	}
}

// choosePlace starts from where the arrays live, and applies the caller's choices that are not handlers.
func (c *Call) choosePlace(arrays backend.Place) (backend.Place, error) {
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
func (c *Call) openDevice(arrays backend.Place) (err error) {
	if backend.Registered == nil {
		return backend.ErrNone
	}
	d := &c.device
	if d.place, err = c.choosePlace(arrays); err != nil {
		return err
	}
	acquire := c.handlers.CUDAAcquireContext
	if acquire != nil {
		unchosen := backend.Place{Device: d.place.Device, Log: d.place.Log}
		if d.place.Implied, err = backend.Registered.DefaultContext(unchosen, false); err != nil {
			return err
		}
	}
	goruntime.LockOSThread()
	d.wanted = true
	if acquire != nil {
		context, err := guardAddress("cuda_acquire_context", func() (uintptr, error) { return acquire(c, true) })
		if err != nil {
			return err
		} else if context < backend.MinimumHandle {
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
	if d.session, err = backend.Registered.Open(d.place); err != nil {
		return err
	}
	d.queue = d.session.Queue()
	return nil
}

func (c *Call) closeDevice() {
	d := &c.device
	if d.session != nil {
		if d.arena != 0 {
			c.fail(c.releaseDevice(d.arena))
		}
		for _, stream := range d.rejoin {
			c.fail(d.session.Lead(stream))
		}
		for _, u := range d.uses {
			c.fail(u.work.Add(d.session, u.write))
		}
		clear(d.uses)
		c.fail(d.session.Close())
	}
	if release := c.handlers.CUDAReleaseContext; release != nil {
		c.fail(guard("cuda_release_context", func() error { return release(c) }))
	}
	*d = deviceState{followed: d.followed[:0], rejoin: d.rejoin[:0], uses: d.uses[:0]}
	goruntime.UnlockOSThread()
}

// follow makes the call wait for an array's stream and, if rejoin, that stream for the call.
func (d *deviceState) follow(stream backend.OwnStream, rejoin bool) error {
	if rejoin && !slices.Contains(d.rejoin, stream) {
		d.rejoin = append(d.rejoin, stream)
	}
	if slices.Contains(d.followed, stream) {
		return nil
	}
	d.followed = append(d.followed, stream)
	return d.session.Follow(stream)
}

func (c *Call) gpu() *plan.GPU {
	if c.device.session == nil {
		return nil
	}
	return c.device.session.GPU()
}

func (c *Call) refuseCapture(action string) error {
	capturing, err := c.device.session.Capturing()
	if capturing {
		return fmt.Errorf("this call %s, which a CUDA graph cannot capture; "+
			"keep every array on the device and every stage on the GPU", action)
	}
	return err
}

// WithSession runs work in the context and stream that options choose.
func WithSession(options Options, work func(backend.Session) error) error {
	return withDevice(options, backend.Place{Device: AnyDevice}, func(c *Call) error { return work(c.device.session) })
}

func withDevice(options Options, place backend.Place, work func(*Call) error) (err error) {
	c := beginCall(&options, &Config{})
	defer c.end(&err)
	if err := c.openDevice(place); err != nil {
		return err
	}
	return work(c)
}

// DefaultCUDAAcquireContext returns the context of the call's stream. That of a default stream is the
// thread's current one if it is on the call's device, and otherwise the device's primary one.
func DefaultCUDAAcquireContext(call *Call, create bool) (uintptr, error) {
	place := backend.Place{Device: AnyDevice}
	if call != nil && call.device.wanted {
		place = call.device.place
	}
	switch {
	case place.Context != 0:
		return place.Context, nil
	case backend.Registered == nil:
		return 0, backend.ErrNone
	}
	return backend.Registered.DefaultContext(place, create)
}

// DefaultCUDAReleaseContext does nothing, since primary contexts stay retained.
func DefaultCUDAReleaseContext(*Call) error { return nil }

// DefaultCUDAGetStream returns the stream of the call's context or arrays, or else the default one.
func DefaultCUDAGetStream(call *Call, _ uintptr) (uintptr, error) {
	if call == nil {
		return 0, nil
	}
	return call.device.place.Stream, nil
}
