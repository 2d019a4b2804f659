package runtime

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"halgo/internal/native"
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

// dense reports whether copying the gaps too is cheaper than skipping them.
func (f *footprint) dense() bool {
	payload := f.run
	for _, a := range f.axes {
		payload *= a.extent
	}
	return f.tangled || f.span <= 4*payload
}

// copyArray copies between two arrays with one footprint. It writes the gaps between elements only
// if ownGaps. A copy to or from the host has finished when it returns.
func (c *Call) copyArray(f *footprint, to, from uintptr, direction Direction, ownGaps bool) error {
	if f.span == 0 {
		return nil
	}
	session, crosses := c.device.session, direction == HostToDevice || direction == DeviceToHost
	if crosses {
		if err := c.refuseCapture("copies between the host and the device"); err != nil {
			return err
		}
	}
	rows, outer := Rows{Bytes: f.run, Count: 1}, f.axes
	if ownGaps && (f.dense() || direction == DeviceToDevice) {
		rows.Bytes, outer = f.span, nil
	} else if len(outer) > 0 && outer[0].stride >= f.run {
		rows.Count, rows.Pitch, outer = outer[0].extent, outer[0].stride, outer[1:]
	}
	err := eachOffset(outer, f.low, func(offset int64) error {
		rows.To, rows.From = to+uintptr(offset), from+uintptr(offset)
		if direction != HostToHost {
			return session.Copy(rows, direction)
		}
		for row := range rows.Count {
			skip := uintptr(row * rows.Pitch)
			copy(native.Bytes(rows.To+skip, rows.Bytes), native.Bytes(rows.From+skip, rows.Bytes))
		}
		return nil
	})
	if crosses {
		// Even after a failure, since the rows already queued use memory that may soon be freed.
		err = cmp.Or(err, session.Synchronize())
	}
	return err
}

func (c *Call) refuseCapture(action string) error {
	capturing, err := c.device.session.Capturing()
	if capturing {
		return fmt.Errorf("this call %s, which a CUDA graph cannot capture; "+
			"keep every array on the device and every stage on the GPU", action)
	}
	return err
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

// apart is a quick test that two arrays share no byte, from their ends alone.
func apart(a *footprint, aAddress uintptr, b *footprint, bAddress uintptr) bool {
	distance := int64(bAddress-aAddress) + b.low - a.low
	return distance >= a.span || -distance >= b.span
}

// mayOverlap is false only if two arrays share no byte. It is exact unless the search gets long.
func mayOverlap(a *footprint, aAddress uintptr, b *footprint, bAddress uintptr) bool {
	if apart(a, aAddress, b, bAddress) || a.span == 0 || b.span == 0 {
		return false
	}
	aStart, bEnd := a.start(aAddress), b.start(bAddress)+uintptr(b.span)
	// Walking up from a's first byte and down from b's last, the steps must add up to the distance.
	axes := slices.Concat(a.axes, b.axes, []axis{{a.run + b.run - 1, 1}})
	slices.SortFunc(axes, func(x, y axis) int { return cmp.Compare(y.stride, x.stride) })
	merged := axes[:1]
	for _, next := range axes[1:] {
		if last := &merged[len(merged)-1]; last.stride == next.stride {
			last.extent += next.extent - 1
		} else {
			merged = append(merged, next)
		}
	}
	budget := 1 << 16
	return reaches(merged, int64(bEnd-1-aStart), a.span+b.span-2, &budget)
}

// reaches reports whether steps along the axes, which can go as far as reach, can sum to distance.
func reaches(axes []axis, distance, reach int64, budget *int) bool {
	if len(axes) == 0 {
		return distance == 0
	}
	first := axes[0]
	reach -= first.stride * (first.extent - 1)
	for steps := min(distance/first.stride, first.extent-1); steps >= 0 && distance-steps*first.stride <= reach; steps-- {
		if *budget--; *budget < 0 || reaches(axes[1:], distance-steps*first.stride, reach, budget) {
			return true
		}
	}
	return false
}
