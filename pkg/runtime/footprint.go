package runtime

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// maxSpan bounds the bytes between an array's ends, so that sums of offsets cannot overflow.
const maxSpan = 1 << 56

// footprint is the set of bytes that an array covers: runs of contiguous ones, repeated along axes.
type footprint struct {
	low, span int64 // the first byte, from the array's address, and the distance past the last
	run       int64
	axes      []axis // by rising stride
	broadcast bool   // a dimension has stride 0
	tangled   bool   // the axes interleave, so runs may overlap
}

type axis struct{ extent, stride int64 } // the stride is in bytes, and positive

func isEmpty(dims []Dim) bool {
	return slices.ContainsFunc(dims, func(d Dim) bool { return d.Extent == 0 })
}

// newFootprint also checks that the dimensions make sense.
func newFootprint(t Type, dims []Dim) (footprint, error) {
	size := int64(t.Bytes())
	f := footprint{run: size, span: size}
	for i, d := range dims {
		if d.Extent < 0 {
			return f, fmt.Errorf("has the negative extent %d in dimension %d", d.Extent, i)
		}
		if d.Extent > math.MaxInt32 || d.Min < math.MinInt32 || d.Min > math.MaxInt32-max(d.Extent-1, 0) {
			return f, fmt.Errorf("has %d elements from %d in dimension %d, but extents and coordinates must fit "+
				"32 bits; split it into more dimensions", d.Extent, d.Min, i)
		}
	}
	if isEmpty(dims) {
		return footprint{}, nil
	}
	var axes []axis
	for i, d := range dims {
		if d.Extent == 1 {
			continue
		}
		step := max(d.Stride, -d.Stride)
		if high, low := bits.Mul64(uint64(step), uint64((d.Extent-1)*size)); high != 0 || low > uint64(maxSpan-f.span) {
			return f, fmt.Errorf("spans more memory than exists, with stride %d in dimension %d", d.Stride, i)
		}
		reach := step * size * (d.Extent - 1)
		f.span += reach
		f.low += min(d.Stride, 0) * size * (d.Extent - 1)
		if step == 0 {
			f.broadcast = true
		} else {
			axes = append(axes, axis{d.Extent, step * size})
		}
	}
	slices.SortFunc(axes, func(a, b axis) int { return cmp.Compare(a.stride, b.stride) })
	inner := size
	for _, a := range axes {
		f.tangled = f.tangled || a.stride < inner
		inner += a.stride * (a.extent - 1)
		switch last := len(f.axes) - 1; {
		case last < 0 && a.stride == f.run:
			f.run *= a.extent
		case last >= 0 && a.stride == f.axes[last].stride*f.axes[last].extent:
			f.axes[last].extent *= a.extent
		default:
			f.axes = append(f.axes, a)
		}
	}
	return f, nil
}

// start is the first byte of an array at address.
func (f *footprint) start(address uintptr) uintptr { return address + uintptr(f.low) }

// mirrorBytes is the size of an allocation that can hold a copy with the same strides and alignment.
func (f *footprint) mirrorBytes() int64 { return f.span + handlerAlignment }

// mirrorAddress is the address of that copy, in an allocation at base, of an array at original.
func (f *footprint) mirrorAddress(base, original uintptr) uintptr {
	return base + f.start(original)%handlerAlignment - uintptr(f.low)
}

func eachOffset(axes []axis, offset int64, visit func(offset int64) error) error {
	if len(axes) == 0 {
		return visit(offset)
	}
	last := axes[len(axes)-1]
	for i := range last.extent {
		if err := eachOffset(axes[:len(axes)-1], offset+i*last.stride, visit); err != nil {
			return err
		}
	}
	return nil
}
