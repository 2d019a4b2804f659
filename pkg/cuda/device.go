package cuda

import (
	"cmp"
	"errors"
	"fmt"
	goruntime "runtime"
	"sync"
	"sync/atomic"

	"halgo/internal/backend"
	"halgo/internal/native"
	"halgo/internal/plan"
)

// DeviceInfo describes a GPU.
type DeviceInfo struct {
	Ordinal     int
	Name        string
	MemoryBytes int64
	plan.GPU
}

type device struct {
	DeviceInfo
	handle        uintptr
	supportsPools bool

	mutex         sync.Mutex     // held to make these two, which then last as long as the process
	primary, pool atomic.Uintptr // 0 until needed
}

// IsAvailable reports whether there is a driver with a device. It creates no context.
func IsAvailable() bool {
	_, err := connect(nil)
	return err == nil
}

// HasStarted reports whether the driver is loaded, after which a forked child cannot use it.
func HasStarted() bool { return loadedDriver.Load() != nil }

// Devices lists the GPUs, or says why there are none.
func Devices() ([]DeviceInfo, error) {
	c, err := connect(nil)
	if err != nil {
		return nil, err
	}
	infos := make([]DeviceInfo, len(c.devices))
	for i, d := range c.devices {
		infos[i] = d.DeviceInfo
	}
	return infos, nil
}

// DriverVersion is the newest CUDA that the driver supports: 13000 for 13.0.
func DriverVersion() (int, error) {
	c, err := connect(nil)
	if err != nil {
		return 0, err
	}
	return c.version, nil
}

func (c caller) describeDevice(ordinal int) (*device, error) {
	handle, err := c.query(cuDeviceGet, native.Out, uintptr(ordinal))
	if err != nil {
		return nil, err
	}
	attribute := func(which uintptr) int {
		value, failure := c.integer(cuDeviceGetAttribute, native.Out, which, handle)
		err = cmp.Or(err, failure)
		return value
	}
	d := &device{handle: handle, supportsPools: attribute(deviceSupportsPools) != 0}
	d.GPU = plan.GPU{
		Architecture:    attribute(deviceComputeMajor)*10 + attribute(deviceComputeMinor),
		Multiprocessors: attribute(deviceMultiprocessorCount),
		MaxSharedBytes:  attribute(deviceMaxSharedOptIn),
	}
	var pins goruntime.Pinner
	defer pins.Unpin()
	const nameBytes = 256
	name := native.Pin(&pins, new([nameBytes + 1]byte))
	err = cmp.Or(err, c.call(cuDeviceGetName, name, nameBytes, handle))
	memory, memoryErr := c.query(cuDeviceTotalMem, native.Out, handle)
	d.Ordinal, d.Name, d.MemoryBytes = ordinal, native.String(name), int64(memory)
	return d, cmp.Or(err, memoryErr)
}

// currentDevice is that of the thread's context.
func (c caller) currentDevice() (*device, error) {
	handle, err := c.query(cuCtxGetDevice, native.Out)
	for _, d := range c.devices {
		if err == nil && d.handle == handle {
			return d, nil
		}
	}
	return nil, cmp.Or(err, errors.New("the current CUDA context is on a device that the driver does not list"))
}

// chooseDevice takes AnyDevice to mean that of the thread's current context, or else the first.
func (c caller) chooseDevice(ordinal int, current uintptr) (*device, error) {
	if ordinal == backend.AnyDevice {
		if current == 0 {
			return c.devices[0], nil
		}
		return c.currentDevice()
	}
	if ordinal < 0 || ordinal >= len(c.devices) {
		return nil, fmt.Errorf("there is no CUDA device %d; they are numbered from 0 to %d", ordinal, len(c.devices)-1)
	}
	return c.devices[ordinal], nil
}

// once returns the device's *handle, making it first if it is 0.
func (d *device) once(handle *atomic.Uintptr, create func() (uintptr, error)) (uintptr, error) {
	if known := handle.Load(); known != 0 {
		return known, nil
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if known := handle.Load(); known != 0 {
		return known, nil
	}
	made, err := create()
	handle.Store(made)
	return made, err
}

// primaryContext retains the device's primary context. Without create it is 0 if nobody has started it.
func (c caller) primaryContext(d *device, create bool) (uintptr, error) {
	return d.once(&d.primary, func() (uintptr, error) {
		if !create {
			var pins goruntime.Pinner
			defer pins.Unpin()
			active, err := c.integer(cuDevicePrimaryCtxGetState, d.handle, native.Pin(&pins, new(uint32)), native.Out)
			if active == 0 {
				return 0, err
			}
		}
		return c.query(cuDevicePrimaryCtxRetain, native.Out, d.handle)
	})
}
