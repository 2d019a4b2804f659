package runtime

import (
	"errors"
	"fmt"
	goruntime "runtime"
	"slices"
	"sync"
)

// mirror is the copy on a device of a Buffer on the host. It has the same strides and alignment.
type mirror struct {
	allocation uintptr
	shift      uintptr // from a host address to the device's
	device     int

	// It is freed by the allocator that made it.
	context  *UserContext
	handlers Handlers

	writer  Queue       // whose write may be under way; zero if none
	users   []mirrorUse // that may still be using it, one for each context
	cleanup goruntime.Cleanup
}

type mirrorUse struct {
	Queue
	manyStreams bool
}

// order waits for the other streams whose use of the mirror conflicts with the call's. A stream
// may be gone by now, so it is their contexts that are waited for.
func (m *mirror) order(c *Call, write bool) error {
	here, session := c.device.queue, c.device.session
	if here.Device != m.device {
		return fmt.Errorf("the buffer has its copy on CUDA device %d, but this call is on device %d", m.device, here.Device)
	}
	// What a graph will use must be ready before it is replayed, and waiting would end the capture.
	if capturing, err := session.Capturing(); capturing || err != nil {
		return err
	}
	for i := len(m.users) - 1; i >= 0; i-- {
		use := m.users[i]
		if write && (use.Queue != here || use.manyStreams) || m.writer != here && m.writer.ContextID == use.ContextID {
			if err := session.SynchronizeContext(use.Queue); err != nil {
				return err
			}
			m.users = slices.Delete(m.users, i, i+1)
		}
	}
	if write {
		m.writer = here
	} else if m.writer != here {
		m.writer = Queue{}
	}
	if i := slices.IndexFunc(m.users, func(use mirrorUse) bool { return use.ContextID == here.ContextID }); i < 0 {
		m.users = append(m.users, mirrorUse{Queue: here})
	} else if m.users[i].Queue != here {
		m.users[i].manyStreams = true
	}
	return nil
}

func (m *mirror) free(c *Call) error {
	err := m.order(c, true)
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
		if err := withDevice(Options{}, Place{Device: m.device}, m.free); err != nil {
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
	allocation, err := c.allocateDevice(s.footprint.mirrorBytes())
	if err != nil {
		return err
	}
	m := &mirror{
		allocation: allocation, shift: s.footprint.mirrorAddress(allocation, s.Address) - s.Address, device: here.Device,
		context: c.options.Context, handlers: c.handlers, writer: here, users: []mirrorUse{{Queue: here}},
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
	return nil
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
	err := m.order(c, onDevice)
	if err == nil && onDevice {
		err = c.copyArray(&s.footprint, s.Address+m.shift, s.Address, HostToDevice, true)
	} else if err == nil {
		err = c.copyArray(&s.footprint, s.Address, s.Address+m.shift, DeviceToHost, false)
	}
	if err == nil {
		s.hostDirty, s.deviceDirty = false, false
	}
	return err
}

func (s *storage) place() Place {
	switch {
	case s.mirror != nil:
		return Place{Device: s.mirror.device}
	case s.Flags&OnDevice != 0:
		return Place{Device: s.Device, Stream: s.Stream, Inherited: s.Flags&HasStream != 0}
	}
	return Place{Device: AnyDevice}
}

func locked[T any](b *Buffer, read func(*storage) T) T {
	b.storage.mutex.Lock()
	defer b.storage.mutex.Unlock()
	return read(b.storage)
}

// onDevice runs work with the Buffer's device open, after what is queued on its own stream.
func (b *Buffer) onDevice(options Options, work func(*Call) error) error {
	return withDevice(options, locked(b, (*storage).place), func(c *Call) error {
		if s := b.storage; s.Flags&HasStream != 0 {
			if err := c.device.session.Follow(s.Stream); err != nil {
				return err
			}
		}
		return work(c)
	})
}

func (b *Buffer) refresh(c *Call, onDevice bool) error {
	return locked(b, func(s *storage) error { return s.refresh(c, onDevice) })
}

// DeviceAddress is where a device finds the element at the minimum coordinates, and which device.
// The address is 0 if the Buffer has no device memory.
func (b *Buffer) DeviceAddress() (address uintptr, device int) {
	s := b.storage
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch {
	case s.mirror != nil:
		address = b.address + s.mirror.shift
	case s.Flags&OnDevice != 0:
		address = b.address
	}
	return address, s.place().Device
}

// HasDeviceAllocation reports whether the Buffer is on a device or has a copy there.
func (b *Buffer) HasDeviceAllocation() bool { return locked(b, (*storage).place).Device != AnyDevice }

// HostDirty reports whether the host's side is newer than the device's.
func (b *Buffer) HostDirty() bool { return locked(b, func(s *storage) bool { return s.hostDirty }) }

// DeviceDirty reports whether the device's side is newer than the host's.
func (b *Buffer) DeviceDirty() bool { return locked(b, func(s *storage) bool { return s.deviceDirty }) }

// SetHostDirty must follow a change to the host's side of a Buffer that has a copy on a device.
func (b *Buffer) SetHostDirty(dirty bool) {
	b.storage.mutex.Lock()
	defer b.storage.mutex.Unlock()
	b.storage.hostDirty = dirty
}

// SetDeviceDirty must follow a change to the device's side that halgo did not make.
func (b *Buffer) SetDeviceDirty(dirty bool) {
	b.storage.mutex.Lock()
	defer b.storage.mutex.Unlock()
	b.storage.deviceDirty = dirty && b.storage.mirror != nil
}

// DeviceMalloc gives the Buffer device memory, which is filled when it is first needed.
func (b *Buffer) DeviceMalloc(options Options) error {
	if b.HasDeviceAllocation() {
		return nil
	}
	return b.onDevice(options, b.allocateMirror)
}

// CopyToDevice gives the Buffer device memory and brings it up to date.
func (b *Buffer) CopyToDevice(options Options) error {
	if b.storage.Flags&OnDevice != 0 {
		return nil
	}
	return b.onDevice(options, func(c *Call) error {
		if err := b.allocateMirror(c); err != nil {
			return err
		}
		return b.refresh(c, true)
	})
}

// CopyToHost brings the host's side up to date. For managed memory it waits for the stream.
func (b *Buffer) CopyToHost(options Options) error {
	switch flags := b.storage.Flags; {
	case flags&Managed != 0:
		return b.DeviceSync(options)
	case flags&OnDevice != 0:
		return errors.New("the buffer borrows device memory and has none on the host; make a copy of it there")
	case !b.DeviceDirty():
		return nil
	}
	return b.onDevice(options, func(c *Call) error { return b.refresh(c, false) })
}

// HostCopy returns a new Buffer on the host with the same layout and current contents.
func (b *Buffer) HostCopy(options Options) (*Buffer, error) {
	host, err := Allocate(b.elementType, b.dims)
	if err != nil {
		return nil, err
	}
	f := &host.storage.footprint
	if b.storage.Flags&OnDevice != 0 {
		err = b.onDevice(options, func(c *Call) error {
			return c.copyArray(f, host.address, b.address, DeviceToHost, true)
		})
	} else if err = b.CopyToHost(options); err == nil {
		err = new(Call).copyArray(f, host.address, b.address, HostToHost, true)
	}
	goruntime.KeepAlive(b)
	return host, err
}

// DeviceSync waits for the queued work that uses the Buffer.
func (b *Buffer) DeviceSync(options Options) error {
	if !b.HasDeviceAllocation() {
		return nil
	}
	return b.onDevice(options, func(c *Call) error {
		if err := c.refuseCapture("waits for the device"); err != nil {
			return err
		}
		err := locked(b, func(s *storage) error {
			if s.mirror == nil {
				return nil
			}
			return s.mirror.order(c, true)
		})
		if err != nil {
			return err
		}
		return c.device.session.Synchronize()
	})
}

// DeviceFree drops the Buffer's copy on the device, with any changes that only it has.
func (b *Buffer) DeviceFree(options Options) error {
	if b.storage.Flags&OnDevice != 0 || !b.HasDeviceAllocation() {
		return nil
	}
	return b.onDevice(options, func(c *Call) error {
		m := locked(b, func(s *storage) (m *mirror) {
			m, s.mirror, s.deviceDirty = s.mirror, nil, false
			return m
		})
		if m == nil {
			return nil
		}
		m.cleanup.Stop()
		goruntime.KeepAlive(b)
		return m.free(c)
	})
}
