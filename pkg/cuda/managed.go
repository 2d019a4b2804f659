package cuda

import (
	"errors"
	goruntime "runtime"
	"sync"

	"halgo/internal/backend"
	"halgo/internal/native"
	"halgo/pkg/runtime"
)

// managed maps each live address from MallocManaged to the backend.Queue that it was made in.
var managed sync.Map

// MallocManaged allocates memory that the host and every device can use, in the context that
// options choose. Size 0 gives an address of its own too.
func MallocManaged(size int64, options runtime.Options) (address uintptr, err error) {
	if err := runtime.CheckAllocation(size); err != nil {
		return 0, err
	}
	err = withSession(options, func(s *session) (err error) {
		if address, err = s.callRelaxed(cuMemAllocManaged, native.Out, uintptr(max(size, 1)), attachGlobal); err == nil {
			managed.Store(address, s.Queue())
		}
		return err
	})
	if err != nil && address != 0 {
		return 0, errors.Join(err, Free(address))
	}
	return address, err
}

// Free frees an address from MallocManaged or runtime.DefaultMalloc, and refuses any other.
func Free(address uintptr) error {
	entry, isManaged := managed.LoadAndDelete(address)
	if !isManaged {
		return runtime.DefaultFree(nil, address)
	}
	c, queue := caller{driver: loadedDriver.Load()}, entry.(backend.Queue)
	isLeft, err := c.exists(queue.Context, queue.ContextID) // memory goes with its context
	if isLeft {
		err = c.revisit(queue.Context, func() error {
			isLeft = false
			return c.call(cuMemFree, address)
		})
	} else {
		isLeft = err != nil
	}
	if isLeft {
		managed.Store(address, queue)
	}
	return err
}

// Location says where an address lies.
type Location struct {
	Device    int  // backend.AnyDevice for host memory that no device can reach
	IsManaged bool // it moves to the side that uses it
	IsPinned  bool // it stays on the host, where the device reaches it
}

// Locate finds an address, whoever allocated it.
func Locate(address uintptr) (Location, error) {
	onHost := Location{Device: backend.AnyDevice}
	c, err := connect(nil)
	if err != nil || address == 0 {
		return onHost, err
	}
	var pins goruntime.Pinner
	defer pins.Unpin()
	kind, managed, ordinal := new(uint64), new(uint64), new(int32)
	attributes := &[...]int32{pointerMemoryType, pointerIsManaged, pointerDevice}
	answers := &[...]uintptr{native.Pin(&pins, kind), native.Pin(&pins, managed), native.Pin(&pins, ordinal)}
	err = c.call(cuPointerGetAttributes, uintptr(len(attributes)), native.Pin(&pins, attributes),
		native.Pin(&pins, answers), address)
	if err != nil || *kind == 0 && *managed == 0 {
		return onHost, err
	}
	return Location{max(int(*ordinal), 0), *managed != 0, *managed == 0 && *kind == memoryHost}, nil
}

// IsManaged reports whether an address lies in managed memory, whoever allocated it.
func IsManaged(address uintptr) (bool, error) {
	location, err := Locate(address)
	if errors.Is(err, ErrUnavailable) {
		return false, nil
	}
	return location.IsManaged, err
}

// NewManagedBuffer allocates a dense Buffer that the host and kernels use with no copies. Its
// contents are undefined. Free its Address when it is no longer needed.
func NewManagedBuffer(t runtime.Type, sizes []int, options runtime.Options) (*runtime.Buffer, error) {
	dims := runtime.DenseDims(sizes...)
	bytes, err := runtime.SpanBytes(t, dims)
	if err != nil {
		return nil, err
	}
	address, err := MallocManaged(bytes, options)
	if err != nil {
		return nil, err
	}
	queue, _ := managed.Load(address)
	return runtime.Borrow(t, dims, runtime.Memory{
		Address: address, Flags: runtime.Managed, Device: queue.(backend.Queue).Device,
	})
}
