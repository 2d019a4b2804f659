package cuda

import (
	"math"
	goruntime "runtime"

	"halgo/internal/backend"
	"halgo/internal/native"
)

// copy2D is CUDA_MEMCPY2D.
type copy2D struct {
	from, to      copyEnd
	width, height uintptr
}

type copyEnd struct {
	_, _         uintptr // x and y
	memory       uint32
	host, device uintptr
	_            uintptr // an array
	pitch        uintptr
}

func newCopyEnd(onHost bool, address uintptr, pitch int64) copyEnd {
	if onHost {
		return copyEnd{memory: memoryHost, host: address, pitch: uintptr(pitch)}
	}
	return copyEnd{memory: memoryDevice, device: address, pitch: uintptr(pitch)}
}

var linearCopies = [...]function{
	backend.HostToDevice: cuMemcpyHtoDAsync, backend.DeviceToHost: cuMemcpyDtoHAsync,
	backend.DeviceToDevice: cuMemcpyDtoDAsync,
}

func (s *session) Copy(rows backend.Rows, direction backend.Direction) (err error) {
	// The driver limits a pitch to 31 bits, and within a device to the pitches that it chose itself.
	if rows.Count == 1 || rows.Pitch > math.MaxInt32 || direction == backend.DeviceToDevice {
		for row := int64(0); row < rows.Count && err == nil; row++ {
			skip := uintptr(row * rows.Pitch)
			err = s.call(linearCopies[direction], rows.To+skip, rows.From+skip, uintptr(rows.Bytes), s.stream)
		}
		return err
	}
	var pins goruntime.Pinner
	defer pins.Unpin()
	return s.call(cuMemcpy2DAsync, native.Pin(&pins, &copy2D{
		from:  newCopyEnd(direction == backend.HostToDevice, rows.From, rows.Pitch),
		to:    newCopyEnd(direction == backend.DeviceToHost, rows.To, rows.Pitch),
		width: uintptr(rows.Bytes), height: uintptr(rows.Count),
	}), s.stream)
}
