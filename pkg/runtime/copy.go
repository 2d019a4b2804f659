package runtime

import (
	"cmp"

	"halgo/internal/native"
)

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

// dense reports whether copying the gaps too is cheaper than skipping them.
func (f *footprint) dense() bool {
	payload := f.run
	for _, a := range f.axes {
		payload *= a.extent
	}
	return f.tangled || f.span <= 4*payload
}
