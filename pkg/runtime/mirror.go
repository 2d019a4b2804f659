package runtime

import (
	"errors"
	"fmt"
	goruntime "runtime"
	"slices"
	"sync"

	"halgo/internal/backend"
)

// mirror is the copy on a device of a Buffer on the host. It has the same strides and alignment.
type mirror struct {
	allocation uintptr
	shift      uintptr // from a host address to the device's
	device     int

	// It is freed by the allocator that made it.
	context  *UserContext
	handlers Handlers

	work    backend.PendingWork
	cleanup goruntime.Cleanup
}

// await makes the call wait for the queued work that its use of the mirror conflicts with.
func (m *mirror) await(c *Call, write bool) error {
	if here := c.device.queue.Device; here != m.device {
		return fmt.Errorf("the buffer has its copy on CUDA device %d, but this call is on device %d", m.device, here)
	}
	return m.work.Await(c.device.session, write)
}

// order is await for work that is still queued when the call returns.
func (m *mirror) order(c *Call, write bool) error {
	err := m.await(c, write)
	if err == nil {
		c.device.note(&m.work, write)
	}
	return err
}

func (m *mirror) free(c *Call) error {
	err := m.await(c, true)
	m.work.Forget()
	context, handlers := c.options.Context, c.handlers
	c.options.Context, c.handlers = m.context, m.handlers
	defer func() { c.options.Context, c.handlers = context, handlers }()
	if freeErr := c.releaseDevice(m.allocation); err == nil {
		err = freeErr
	}
	return err
}

// orphans are the mirrors of collected Buffers. A driver call from the collector's thread could end
// another thread's graph capture, so they wait for the next allocation.
var orphans struct {
	sync.Mutex
	mirrors []*mirror
}

func orphan(m *mirror) {
	orphans.Lock()
	defer orphans.Unlock()
	orphans.mirrors = append(orphans.mirrors, m)
}

func takeOrphan(device int) *mirror {
	orphans.Lock()
	defer orphans.Unlock()
	for i, m := range orphans.mirrors {
		if device == AnyDevice || m.device == device {
			orphans.mirrors = slices.Delete(orphans.mirrors, i, i+1)
			return m
		}
	}
	return nil
}

// FreeCollectedBuffers frees the device memory of the Buffers that were collected without DeviceFree.
func FreeCollectedBuffers() error {
	for m := takeOrphan(AnyDevice); m != nil; m = takeOrphan(AnyDevice) {
		if err := withDevice(Options{}, backend.Place{Device: m.device}, m.free); err != nil {
			return err
		}
	}
	return nil
}

// allocateMirror and DeviceFree hold no lock while they run handlers, which may use the Buffer.
func (b *Buffer) allocateMirror(c *Call) error {
	if b.HasDeviceAllocation() {
		return nil
	}
	if err := c.refuseCapture("gives a buffer device memory"); err != nil {
		return err
	}
	s, here := b.storage, c.device.queue
	for m := takeOrphan(here.Device); m != nil; m = takeOrphan(here.Device) {
		if err := m.free(c); err != nil {
			return err
		}
	}
	allocation, err := c.allocateDevice(s.footprint.MirrorBytes())
	if err != nil {
		return err
	}
	m := &mirror{
		allocation: allocation, shift: s.footprint.MirrorAddress(allocation, s.Address) - s.Address, device: here.Device,
		context: c.options.Context, handlers: c.handlers,
	}
	first := locked(b, func(s *storage) bool {
		if s.mirror == nil {
			m.cleanup = goruntime.AddCleanup(s, orphan, m)
			s.mirror, s.hostDirty, s.deviceDirty = m, true, false
		}
		return s.mirror == m
	})
	if !first {
		return m.free(c)
	}
	return m.order(c, true) // the memory may be in use until the stream has got this far
}

// refresh makes one side current. Like place, it needs the mutex.
func (s *storage) refresh(c *Call, onDevice bool) error {
	m := s.mirror
	switch {
	case m == nil:
		return nil
	case s.hostDirty && s.deviceDirty:
		return errors.New("the buffer is dirty on both the host and the device; " +
			"copy it to the host before changing it there")
	case onDevice && !s.hostDirty, !onDevice && !s.deviceDirty:
		return nil
	}
	err := m.await(c, onDevice)
	if err == nil && onDevice {
		err = c.copyArray(&s.footprint, s.Address+m.shift, s.Address, backend.HostToDevice, true)
	} else if err == nil {
		err = c.copyArray(&s.footprint, s.Address, s.Address+m.shift, backend.DeviceToHost, false)
	}
	if err == nil {
		s.hostDirty, s.deviceDirty = false, false
	}
	return err
}

func (s *storage) place() backend.Place {
	switch {
	case s.mirror != nil:
		return backend.Place{Device: s.mirror.device}
	case s.Flags&OnDevice != 0:
		return backend.Place{Device: s.Device, Stream: s.Stream, Inherited: s.Flags&HasStream != 0}
	}
	return backend.Place{Device: AnyDevice}
}
