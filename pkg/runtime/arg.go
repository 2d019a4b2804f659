package runtime

// #include "arg.h"
import "C"

import (
	"unsafe"

	"halgo/internal/backend"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

type (
	// Type is the type of a scalar or of an array's elements.
	Type = ir.Type
	// Dim is one dimension of an array. Its stride counts elements and may be negative or zero.
	Dim = plan.Dim
	// Param describes one argument of a pipeline.
	Param = plan.Param
)

// ArgFlags describe an argument.
type ArgFlags uint16

// The flags.
const (
	Array       ArgFlags = C.HALGO_ARRAY       // not a scalar
	ReadOnly    ArgFlags = C.HALGO_READ_ONLY   // cannot be an output
	OnDevice    ArgFlags = C.HALGO_ON_DEVICE   // in the memory of the CUDA device Arg.Device
	Managed     ArgFlags = C.HALGO_MANAGED     // with OnDevice: the host and any device reach it too
	HasStream   ArgFlags = C.HALGO_HAS_STREAM  // the call runs on Arg.Stream, or after what is queued there
	Rejoin      ArgFlags = C.HALGO_REJOIN      // with HasStream: later work there waits for the call
	Unallocated ArgFlags = C.HALGO_UNALLOCATED // has no memory yet; only for bounds queries
	// CurrentStream, with HasStream, says that Arg.Stream is where the array's framework would queue work now.
	CurrentStream ArgFlags = C.HALGO_CURRENT_STREAM
)

// Arg is one argument of a call. It has the layout of halgo_arg in arg.h, and does not keep the
// array's memory alive.
type Arg struct {
	// Data is the address of an array's element at the minimum coordinates, or holds a scalar in
	// its low bytes.
	Data   uint64
	Dims   *Dim    // the first of Rank
	Stream uintptr // 0, 1 and 2 are default streams
	Rank   int32
	Device int32
	Type   Type
	Flags  ArgFlags
}

// These are for the test that holds the layouts together, which cannot import C.
type (
	cArg = C.halgo_arg
	cDim = C.halgo_dim
)

func (a *Arg) dims() []Dim { return unsafe.Slice(a.Dims, a.Rank) }

func (a *Arg) ownStream() backend.OwnStream {
	return backend.OwnStream{Handle: a.Stream, IsCurrent: a.Flags&CurrentStream != 0}
}
