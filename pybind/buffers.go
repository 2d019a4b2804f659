// Go's side of a Python Buffer that is in device memory or has a copy there.

package pybind

import (
	goruntime "runtime"
	"unsafe"

	"halgo/internal/native"
	"halgo/pkg/halgo"
	"halgo/pkg/runtime"
)

// borrowBuffer wraps memory that Python keeps alive, and gives its ID. A negative device means the host.
func borrowBuffer(
	element halgo.Type, dims []runtime.Dim, address uintptr, device int, managed, hasStream bool, stream uintptr,
) (int64, error) {
	memory := runtime.Memory{Address: address, Device: device, Stream: stream}
	for flag, isSet := range map[runtime.ArgFlags]bool{
		runtime.OnDevice: device >= 0, runtime.Managed: managed, runtime.HasStream: hasStream,
	} {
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

// download copies device memory to host memory with the same layout.
func download(buffer *runtime.Buffer, address uintptr, options runtime.Options) error {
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
