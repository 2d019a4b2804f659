package pybind

import (
	goruntime "runtime"
	"unsafe"

	"halgo/internal/native"
	"halgo/pkg/cuda"
	"halgo/pkg/halgo"
	"halgo/pkg/runtime"
)

// borrowBuffer wraps memory that Python keeps alive, and gives its ID. A negative device means the host.
func borrowBuffer(element halgo.Type, dims []runtime.Dim, address uintptr, device int, managed, hasStream bool, stream uintptr) (int64, error) {
	memory := runtime.Memory{Address: address, Device: device, Stream: stream}
	for flag, isSet := range map[runtime.ArgFlags]bool{runtime.OnDevice: device >= 0, runtime.Managed: managed, runtime.HasStream: hasStream} {
		if isSet {
			memory.Flags |= flag
		}
	}
	buffer, err := runtime.Borrow(element, dims, memory)
	if err != nil {
		return 0, err
	}
	return newHandle(buffer), nil
}

// bufferState lists a Buffer's device address, device, and host and device dirty flags.
func bufferState(id int64) ([]any, error) {
	buffer, err := lookup[*runtime.Buffer](id)
	if err != nil {
		return nil, err
	}
	address, device := buffer.DeviceAddress()
	return []any{address, device, buffer.HostDirty(), buffer.DeviceDirty()}, nil
}

// SetBufferDirty sets the dirty flag of one side of a Buffer.
func SetBufferDirty(id int64, onDevice, dirty bool) (err error) {
	defer recoverTo(&err)
	buffer, err := lookup[*runtime.Buffer](id)
	if err == nil && onDevice {
		buffer.SetDeviceDirty(dirty)
	} else if err == nil {
		buffer.SetHostDirty(dirty)
	}
	return err
}

// awaitUnknownStreams waits for the whole context of device memory, if nothing names a stream to wait for.
func awaitUnknownStreams(buffer *runtime.Buffer, options runtime.Options) error {
	arg := buffer.Arg()
	if options.Context != nil || arg.Flags&(runtime.OnDevice|runtime.HasStream) != runtime.OnDevice {
		return nil
	}
	return runtime.WithSession(onDevice(int(arg.Device)), func(s runtime.Session) error { return s.SynchronizeContext(s.Queue()) })
}

func onDevice(device int) runtime.Options {
	return runtime.Options{Context: &runtime.UserContext{Device: device, HasDevice: true}}
}

func synchronize(buffer *runtime.Buffer, options runtime.Options) error {
	if err := awaitUnknownStreams(buffer, options); err != nil {
		return err
	}
	return buffer.DeviceSync(options)
}

// download copies device memory to host memory with the same layout.
func download(buffer *runtime.Buffer, address uintptr, options runtime.Options) error {
	if err := awaitUnknownStreams(buffer, options); err != nil {
		return err
	}
	host, err := buffer.HostCopy(options)
	if err != nil {
		return err
	}
	defer goruntime.KeepAlive(host)
	span, err := runtime.SpanBytes(host.Type(), host.Dims())
	var lowest int64
	for _, d := range host.Dims() {
		lowest += min(d.Stride, 0) * (d.Extent - 1) * int64(host.Type().Bytes())
	}
	bytesAt := func(start uintptr) []byte { return unsafe.Slice((*byte)(native.Pointer(start+uintptr(lowest))), span) }
	copy(bytesAt(address), bytesAt(host.Address()))
	return err
}

// OrderStreams makes later work on the stream second wait for what is queued on first.
func OrderStreams(device int, first, second uint64) (err error) {
	defer recoverTo(&err)
	options := onDevice(device)
	options.Stream, options.HasStream = uintptr(second), true
	return runtime.WithSession(options, func(s runtime.Session) error { return s.Follow(uintptr(first)) })
}

// MarkStream marks the end of a stream's queued work. It gives 0 for a stream that is being captured.
func MarkStream(context, stream uint64) (id int64, err error) {
	defer recoverTo(&err)
	place := &runtime.UserContext{CUDAContext: uintptr(context), Stream: uintptr(stream), HasStream: true}
	mark, err := cuda.NewMark(runtime.Options{Context: place})
	if mark == nil {
		return 0, err
	}
	return newHandle(mark), err
}

// FinishMark reports whether a mark's work is done, and if so releases the mark.
func FinishMark(id int64, wait bool) (done bool, err error) {
	defer recoverTo(&err)
	mark, err := lookup[*cuda.Mark](id)
	if err != nil {
		return false, err
	}
	if done, err = mark.Finish(wait); done {
		// There is nothing to do about an event that could not be destroyed.
		return true, Release(id)
	}
	return false, err
}

// locateAddress lists the device that an address is on, or -1, and whether it is managed.
func locateAddress(address uintptr) ([]any, error) {
	device, managed, err := cuda.Locate(address)
	return []any{device, managed}, err
}

// CUDAHasStarted reports whether the driver is loaded.
//
//halgo:keepgil
func CUDAHasStarted() (bool, error) { return cuda.HasStarted(), nil }

// CUDAIsAvailable reports whether there is a driver with a device.
func CUDAIsAvailable() (available bool, err error) {
	defer recoverTo(&err)
	return cuda.IsAvailable(), nil
}

// CUDADevices describes the GPUs as JSON.
func CUDADevices() (text string, err error) {
	defer recoverTo(&err)
	devices, err := cuda.Devices()
	if err != nil {
		return "", err
	}
	return jsonText(devices)
}

// FreeAddress frees managed memory, or host memory from the default allocator.
func FreeAddress(address uint64) (err error) {
	defer recoverTo(&err)
	return cuda.Free(uintptr(address))
}

// ReleaseCUDAContext unloads halgo's kernels from a context.
func ReleaseCUDAContext(context uint64) (err error) {
	defer recoverTo(&err)
	return cuda.ReleaseContext(uintptr(context))
}

// ReleaseUnusedAllocations gives back the memory that is kept for later calls.
func ReleaseUnusedAllocations() (err error) {
	defer recoverTo(&err)
	return cuda.ReleaseUnusedAllocations()
}
