package runtime

import (
	"errors"
	goruntime "runtime"

	"halgo/internal/backend"
)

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
	copied, err := Allocate(b.elementType, b.dims)
	if err != nil {
		return nil, err
	}
	f := &copied.storage.footprint
	if b.storage.Flags&OnDevice != 0 {
		err = b.onDevice(options, func(c *Call) error {
			return c.copyArray(f, copied.address, b.address, backend.DeviceToHost, true)
		})
	} else if err = b.CopyToHost(options); err == nil {
		err = new(Call).copyArray(f, copied.address, b.address, backend.HostToHost, true)
	}
	goruntime.KeepAlive(b)
	return copied, err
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
			return s.mirror.await(c, true)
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

// onDevice runs work with the Buffer's device open, after what is queued on its own stream or,
// if it has none, after halgo's calls on such memory.
func (b *Buffer) onDevice(options Options, work func(*Call) error) error {
	return withDevice(options, locked(b, (*storage).place), func(c *Call) error {
		var err error
		switch arg := b.Arg(); {
		case arg.Flags&HasStream != 0:
			err = c.device.follow(arg.ownStream(), false)
		case arg.Flags&OnDevice != 0:
			err = onRawMemory.Await(c.device.session, true)
		}
		if err != nil {
			return err
		}
		return work(c)
	})
}

func (b *Buffer) refresh(c *Call, onDevice bool) error {
	return locked(b, func(s *storage) error { return s.refresh(c, onDevice) })
}
