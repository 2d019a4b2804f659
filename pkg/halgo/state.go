package halgo

import (
	"sync"

	"halgo/internal/def"
)

// definitions guards every live Func, RDom, parameter, LoopLevel and Pipeline. They refer to each
// other freely, and the work done on them is short. Compiled code works on snapshots.
var definitions sync.Mutex

// tracked is a live object that keeps its first error.
type tracked interface {
	comparable
	Status() *def.State
}

// change runs edit under the lock, unless the object has failed already, and keeps its error.
// Operands are converted beforehand, since that takes the lock too; conversion is their error.
func change[T tracked](object T, conversion error, edit func() error) {
	var zero T
	if object == zero {
		return
	}
	definitions.Lock()
	defer definitions.Unlock()
	state := object.Status()
	if state.Fault != nil {
		return
	}
	err := conversion
	if err == nil {
		err = edit()
	}
	state.Fault = located(err)
	state.Touch()
}

// read runs get under the lock. A zero handle gives the zero result.
func read[T comparable, Result any](object T, get func() Result) (result Result) {
	var zero T
	if object == zero {
		return result
	}
	definitions.Lock()
	defer definitions.Unlock()
	return get()
}

func faultOf[T tracked](object T, take bool) error {
	var zero T
	if object == zero {
		return errZeroValue
	}
	return read(object, func() error {
		fault := object.Status().Fault
		if take {
			object.Status().Fault = nil
		}
		return fault
	})
}
