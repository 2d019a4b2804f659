package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"halgo/internal/backend"
	"halgo/internal/footprint"
	"halgo/internal/native"
	"halgo/internal/plan"
	"halgo/internal/toolchain"
)

// Rehearsal is a call held open, so that several Executables of one pipeline can be run on its
// inputs, in its context and stream. They write to scratch: the caller's arrays are only read.
type Rehearsal struct {
	call    *Call
	owner   *Executable
	side    side // of the scratch
	outputs []rehearsedOutput
	blocks  []slot // own the memory that the outputs use
}

// rehearsedOutput has three arrays of one output's layout. The last two are on the host.
type rehearsedOutput struct {
	footprint.Footprint
	element            Type
	scratch, got, want uintptr
}

// Rehearse checks a request's arguments and opens its device, and then calls work.
func (e *Executable) Rehearse(request *Request, work func(*Rehearsal) error) (err error) {
	c := beginCall(&request.Options, &e.config)
	defer c.end(&err)
	if empty, err := e.admit(c, request, false); err != nil {
		return err
	} else if empty {
		return fmt.Errorf("the outputs of %s are empty, so there is no schedule to choose; pass arrays of a typical size",
			e.config.Name)
	}
	request.Used = c.device.queue
	r := &Rehearsal{call: c, owner: e}
	defer func() {
		for i := range r.blocks {
			c.releaseSlot(&r.blocks[i])
		}
	}()
	return work(r)
}

// Variant is the program that an Executable would run, and what its compiler was asked for that.
func (r *Rehearsal) Variant(e *Executable) (*plan.Program, plan.Request, error) {
	resolved, err := e.resolved(r.call)
	if err != nil {
		return nil, plan.Request{}, err
	}
	return resolved.program.Program, resolved.request, nil
}

// Stopped is not nil once the call has been interrupted or has failed for good.
func (r *Rehearsal) Stopped() error { return r.call.callbacks().Stopped() }

// Compile makes machine code for the Executables in parallel, and returns an error or nil for each.
func (r *Rehearsal) Compile(executables []*Executable, deadline time.Time) (failures []error) {
	// An interruption shows in Stopped.
	_ = r.call.cancellable(func(ctx context.Context) error {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		failures, _ = toolchain.InParallel(context.Background(), executables,
			func(_ context.Context, e *Executable) (error, error) {
				return r.compile(ctx, e), nil
			})
		return nil
	})
	return failures
}

func (r *Rehearsal) compile(ctx context.Context, e *Executable) (err error) {
	c := beginCall(&Options{Cancel: ctx}, &e.config)
	defer c.end(&err)
	// The session is another thread's, and is only asked what GPU it has.
	c.args, c.device.session = append(c.args[:0], r.call.args...), r.call.device.session
	defer func() { c.device.session = nil }()
	resolved, err := e.resolved(c)
	if err == nil {
		_, err = resolved.program.machineCode(c)
	}
	return err
}

// Expect runs an Executable, whose results are those that Check compares with. It comes first.
func (r *Rehearsal) Expect(e *Executable) error {
	if err := r.divertOutputs(); err != nil {
		return err
	}
	if _, err := r.Time(e, 1); err != nil {
		return err
	}
	for _, o := range r.outputs {
		if err := r.call.copyArray(&o.Footprint, o.want, o.scratch, r.side.towards(onHost), true); err != nil {
			return err
		}
	}
	return nil
}

func (r *Rehearsal) divertOutputs() error {
	c := r.call
	if c.device.session != nil {
		r.side = onDevice
		if err := c.refuseCapture("times kernels"); err != nil {
			return err
		}
	}
	footprints, _, err := r.owner.describeCall(c)
	if err != nil {
		return err
	}
	for _, i := range r.owner.outputs {
		arg, f := &c.args[i], &footprints[i]
		allocate := func(where side) uintptr {
			var block slot
			if err == nil {
				block.owned[where], err = c.allocateOn(where, f.MirrorBytes())
				r.blocks = append(r.blocks, block)
			}
			return f.MirrorAddress(block.owned[where], uintptr(arg.Data))
		}
		o := rehearsedOutput{Footprint: *f, element: arg.Type, scratch: allocate(r.side), want: allocate(onHost)}
		o.got, arg.Flags = o.scratch, Array
		if r.side == onDevice {
			o.got, arg.Flags, arg.Device = allocate(onHost), Array|OnDevice|HasStream|CurrentStream, int32(c.device.queue.Device)
			arg.Stream = c.device.queue.Stream
		}
		if arg.Data = uint64(o.scratch); len(c.buffers) > 0 {
			c.buffers[i] = nil
		}
		r.outputs = append(r.outputs, o)
	}
	return err
}

// ErrDisagrees is the error of an Executable whose results are not those expected.
var ErrDisagrees = errors.New("the results differ")

// Check runs an Executable, and compares its results with those expected.
func (r *Rehearsal) Check(e *Executable) error {
	for _, o := range r.outputs {
		// What the run leaves unwritten must not look right.
		got, want := native.Bytes(o.Start(o.got), o.Span), native.Bytes(o.Start(o.want), o.Span)
		footprint.Complement(got, want)
		if r.side == onDevice {
			if err := r.call.copyArray(&o.Footprint, o.scratch, o.got, backend.HostToDevice, true); err != nil {
				return err
			}
		}
	}
	if _, err := r.Time(e, 1); err != nil {
		return err
	}
	for _, o := range r.outputs {
		if r.side == onDevice {
			if err := r.call.copyArray(&o.Footprint, o.got, o.scratch, backend.DeviceToHost, true); err != nil {
				return err
			}
		}
		if !footprint.Agree(o.element, &o.Footprint, o.got, o.want) {
			return ErrDisagrees
		}
	}
	return nil
}

// Time runs an Executable several times, waits for the stream, and gives the mean.
func (r *Rehearsal) Time(e *Executable, calls int) (time.Duration, error) {
	c := r.call
	resolved, err := e.resolved(c)
	start := time.Now()
	for i := 0; i < calls && err == nil; i++ {
		err = e.execute(c, resolved)
		c.releaseSlots()
		c.fail(c.releaseDevice(c.device.arena))
		c.device.arena, c.memos = 0, memoState{}
	}
	if _, isHandlers := errors.AsType[handlerError](err); isHandlers {
		c.fail(err)
	}
	if c.device.session != nil {
		c.fail(c.device.session.Synchronize())
	}
	return time.Since(start) / time.Duration(calls), cmp.Or(r.Stopped(), err)
}
