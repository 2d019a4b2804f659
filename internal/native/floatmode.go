package native

// #cgo nocallback halgo_swap_float_mode
// #include "floatmode.h"
import "C"

import "runtime"

// FloatMode is how a thread rounds, and whether it flushes denormals to zero.
type FloatMode uint32

// UseDefaultFloatMode gives this goroutine the mode that Go assumes, until Restore is called on the
// result. A thread of the host program may have another, and so may a thread that it started.
func UseDefaultFloatMode() FloatMode {
	runtime.LockOSThread()
	return FloatMode(C.halgo_swap_float_mode(C.HALGO_DEFAULT_FLOAT_MODE))
}

// Restore undoes UseDefaultFloatMode.
func (m FloatMode) Restore() {
	if m != C.HALGO_DEFAULT_FLOAT_MODE {
		C.halgo_swap_float_mode(C.uint(m))
	}
	runtime.UnlockOSThread()
}
