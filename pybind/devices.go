// CUDA's devices, streams and memory, outside any call of a pipeline.

package pybind

import (
	"halgo/internal/backend"
	"halgo/pkg/cuda"
	"halgo/pkg/runtime"
)

func onDevice(device int) runtime.Options {
	return runtime.Options{Context: &runtime.UserContext{Device: device, HasDevice: true}}
}

// OrderStreams makes later work on the stream second wait for what is queued on first.
func OrderStreams(device int, first, second uint64) (err error) {
	defer recoverTo(&err)
	options := onDevice(device)
	options.Stream, options.HasStream = uintptr(second), true
	return runtime.WithSession(options, func(s backend.Session) error {
		return s.Follow(backend.OwnStream{Handle: uintptr(first)})
	})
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
		release(id)
		return true, nil
	}
	return false, err
}

// SynchronizeStream waits for the work on a device's stream.
func SynchronizeStream(device int, stream uint64) (err error) {
	defer recoverTo(&err)
	options := onDevice(device)
	options.Stream, options.HasStream = uintptr(stream), true
	return runtime.WithSession(options, func(s backend.Session) error {
		if err := s.Follow(backend.OwnStream{Handle: uintptr(stream)}); err != nil {
			return err
		}
		return s.Synchronize()
	})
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

// locate lists the fields of an address's cuda.Location.
func locate(address uintptr) ([]any, error) {
	location, err := cuda.Locate(address)
	return []any{location.Device, location.IsManaged, location.IsPinned}, err
}
