package pybind

import (
	"encoding/json"
	"errors"
	goruntime "runtime"
	"unsafe"

	"halgo/internal/ir"
	"halgo/internal/native"
	"halgo/pkg/cuda"
	"halgo/pkg/runtime"
)

// BorrowBuffer wraps memory that Python keeps alive. dims is a JSON list of minimum, extent and stride.
// A negative device means the host.
//
//halgo:keepgil
func BorrowBuffer(code, bits int, dims string, address uint64, device int, managed, hasStream bool, stream uint64) (id int64, err error) {
	defer recoverTo(&err)
	var triples [][3]int64
	if err := json.Unmarshal([]byte(dims), &triples); err != nil {
		return 0, err
	}
	memory := runtime.Memory{Address: uintptr(address), Device: device, Stream: uintptr(stream)}
	for flag, isSet := range map[runtime.ArgFlags]bool{runtime.OnDevice: device >= 0, runtime.Managed: managed, runtime.HasStream: hasStream} {
		if isSet {
			memory.Flags |= flag
		}
	}
	layout := ir.Map(triples, func(d [3]int64) runtime.Dim { return runtime.Dim{Min: d[0], Extent: d[1], Stride: d[2]} })
	buffer, err := runtime.Borrow(runtime.Type{Code: ir.Code(code), Bits: uint8(bits)}, layout, memory)
	if err != nil {
		return 0, err
	}
	return newHandle(buffer), nil
}

// BufferState gives a JSON list of a Buffer's device address, device, and host and device dirty flags.
func BufferState(id int64) (text string, err error) {
	defer recoverTo(&err)
	buffer, err := lookup[*runtime.Buffer](id)
	if err != nil {
		return "", err
	}
	address, device := buffer.DeviceAddress()
	return jsonText([]any{address, device, buffer.HostDirty(), buffer.DeviceDirty()})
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

// LocateAddress gives a JSON list of the device that an address is on, or -1, and whether it is managed.
func LocateAddress(address uint64) (text string, err error) {
	defer recoverTo(&err)
	device, managed, err := cuda.Locate(uintptr(address))
	text, jsonErr := jsonText([]any{device, managed})
	return text, errors.Join(err, jsonErr)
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
