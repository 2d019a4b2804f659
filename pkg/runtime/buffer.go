package runtime

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	"halgo/internal/footprint"
	"halgo/internal/host"
	"halgo/internal/native"
)

// Buffer is an array. Its shape never changes; views of it share its memory and dirty flags.
//
// A Buffer on the host can also have a copy on a device, made by CopyToDevice or DeviceMalloc. Calls
// then use whichever side they need, copy only when that is stale, and leave results where they
// were computed. Without one, each call that uses CUDA stages the data and brings results back.
type Buffer struct {
	elementType Type
	dims        []Dim
	address     uintptr
	storage     *storage
}

// Memory describes borrowed memory.
type Memory struct {
	Address uintptr  // of the element at the minimum coordinates
	Flags   ArgFlags // any but Array and Unallocated
	Device  int
	Stream  uintptr
	Owner   any // kept alive with the Buffer
}

// storage is what the views of a Buffer share.
type storage struct {
	Memory
	footprint footprint.Footprint

	mutex                  sync.Mutex
	mirror                 *mirror
	hostDirty, deviceDirty bool
}

func locked[T any](b *Buffer, read func(*storage) T) T {
	b.storage.mutex.Lock()
	defer b.storage.mutex.Unlock()
	return read(b.storage)
}

// DenseDims lays out an array with dimension 0 innermost and every minimum 0.
func DenseDims(sizes ...int) []Dim {
	dims := make([]Dim, len(sizes))
	for i, size := range sizes {
		dims[i].Extent = int64(size)
	}
	return packed(dims)
}

func packed(dims []Dim) []Dim {
	stride := int64(1)
	for i := range dims {
		dims[i].Stride = stride
		// A size too large to hold saturates, to be refused with the rest of the checks.
		if extent := max(dims[i].Extent, 1); stride > footprint.MaxSpan/extent {
			stride = footprint.MaxSpan
		} else {
			stride *= extent
		}
	}
	return dims
}

// SpanBytes is the distance from an array's first byte to just past its last.
func SpanBytes(t Type, dims []Dim) (int64, error) {
	f, err := bufferFootprint(t, dims)
	return f.Span, err
}

func bufferFootprint(t Type, dims []Dim) (footprint.Footprint, error) {
	f, err := footprint.Of(t, dims)
	if err != nil {
		return f, fmt.Errorf("the buffer %w", err)
	}
	return f, nil
}

// Borrow makes a Buffer of memory that the caller owns.
func Borrow(t Type, dims []Dim, memory Memory) (*Buffer, error) {
	f, err := bufferFootprint(t, dims)
	if err != nil {
		return nil, err
	}
	if memory.Address == 0 && f.Span > 0 {
		return nil, errors.New("a buffer with elements cannot have a null address")
	}
	if memory.Flags&Managed != 0 {
		memory.Flags |= OnDevice
	}
	return &Buffer{t, slices.Clone(dims), memory.Address, &storage{Memory: memory, footprint: f}}, nil
}

// NewBuffer allocates a dense array of zeros on the host.
func NewBuffer(t Type, sizes ...int) (*Buffer, error) { return Allocate(t, DenseDims(sizes...)) }

// Allocate makes an array of zeros on the host, with any layout.
func Allocate(t Type, dims []Dim) (*Buffer, error) {
	f, err := bufferFootprint(t, dims)
	if err != nil {
		return nil, err
	}
	if err := CheckAllocation(f.Span); err != nil {
		return nil, err
	}
	const risky = 64 << 20
	if f.Span >= risky {
		// Go ends the process when it is refused memory, so ask the system first.
		probe, err := syscall.Mmap(-1, 0, int(f.Span), syscall.PROT_READ|syscall.PROT_WRITE,
			syscall.MAP_PRIVATE|syscall.MAP_ANON)
		if err != nil || syscall.Munmap(probe) != nil {
			return nil, hostAllocationError(f.Span)
		}
	}
	bytes := make([]byte, f.Span+host.Alignment)
	start := (uintptr(unsafe.Pointer(&bytes[0])) + host.Alignment - 1) &^ (host.Alignment - 1)
	return Borrow(t, dims, Memory{Address: start - uintptr(f.Low), Owner: bytes})
}

// Type is the type of the elements.
func (b *Buffer) Type() Type { return b.elementType }

// Dims returns a copy of the dimensions.
func (b *Buffer) Dims() []Dim { return slices.Clone(b.dims) }

// Address is that of the element at the minimum coordinates.
func (b *Buffer) Address() uintptr { return b.address }

// Arg describes the Buffer for a Request, whose Buffers should hold it too.
func (b *Buffer) Arg() Arg {
	s := b.storage
	return Arg{
		Data: uint64(b.address), Dims: unsafe.SliceData(b.dims), Rank: int32(len(b.dims)), Type: b.elementType,
		Flags: s.Flags | Array, Device: int32(s.Device), Stream: s.Stream,
	}
}

func (b *Buffer) view(dim int, change func(view *Buffer, d *Dim) error) (*Buffer, error) {
	if dim < 0 || dim >= len(b.dims) {
		return nil, fmt.Errorf("a buffer of %d dimensions has no dimension %d", len(b.dims), dim)
	}
	view := &Buffer{b.elementType, b.Dims(), b.address, b.storage}
	if err := change(view, &view.dims[dim]); err != nil {
		return nil, err
	}
	return view, nil
}

// Cropped is a view of part of one dimension. Elements keep their coordinates.
func (b *Buffer) Cropped(dim, min, extent int) (*Buffer, error) {
	return b.view(dim, func(view *Buffer, d *Dim) error {
		skipped := int64(min) - d.Min
		if int64(min) < d.Min || extent < 0 || skipped < 0 || skipped > d.Extent-int64(extent) {
			return fmt.Errorf("cannot crop dimension %d to %d elements from %d: it has %d from %d",
				dim, extent, min, d.Extent, d.Min)
		}
		view.address += uintptr(skipped * d.Stride * int64(b.elementType.Bytes()))
		d.Min, d.Extent = int64(min), int64(extent)
		return nil
	})
}

// Translated is a view in which the coordinates of one dimension are greater by delta.
func (b *Buffer) Translated(dim, delta int) (*Buffer, error) {
	return b.view(dim, func(_ *Buffer, d *Dim) error {
		d.Min += int64(delta)
		return nil
	})
}

// Element is a Go type that a Buffer can hold. The 16-bit floats are reached as uint16.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// FromSlice makes a dense Buffer that shares the memory of elements.
func FromSlice[T Element](elements []T, sizes ...int) (*Buffer, error) {
	var zero T
	t, _ := scalarOf(zero)
	b, err := Borrow(t, DenseDims(sizes...), Memory{
		Address: uintptr(unsafe.Pointer(unsafe.SliceData(elements))), Owner: elements,
	})
	if err == nil && b.storage.footprint.Span != int64(len(elements)*t.Bytes()) {
		return nil, fmt.Errorf("%d elements do not fill a buffer of sizes %v", len(elements), sizes)
	}
	return b, err
}

// ToSlice copies a Buffer's elements from the host, dimension 0 varying fastest.
func ToSlice[T Element](b *Buffer) ([]T, error) {
	var zero T
	t, _ := scalarOf(zero)
	switch halves := b.elementType.IsFloat() && b.elementType.Bits == 16 && t.IsUInt() && t.Bits == 16; {
	case t != b.elementType && !halves:
		return nil, fmt.Errorf("cannot read a buffer of %v as %v", b.elementType, t)
	case b.storage.Flags&(OnDevice|Managed) == OnDevice:
		return nil, errors.New("the buffer is on a device; read its HostCopy")
	case b.DeviceDirty():
		return nil, errors.New("the buffer was last written on the device; call CopyToHost first")
	}
	elements := []T{}
	axes := make([]footprint.Axis, len(b.dims))
	for i, d := range b.dims {
		axes[i] = footprint.Axis{Extent: d.Extent, Stride: d.Stride * int64(t.Bytes())}
	}
	err := footprint.EachOffset(axes, 0, func(offset int64) error {
		elements = append(elements, *(*T)(native.Pointer(b.address + uintptr(offset))))
		return nil
	})
	return elements, err
}
