// Package runtime runs compiled pipelines on the caller's memory, threads, CUDA context and stream.
// All the state of a call is in the call, so one Executable serves any number of them at once.
package runtime

// #include "arg.h"
import "C"

import (
	"context"
	"unsafe"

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
)

// Arg is one argument of a call. It has the layout of halgo_arg in arg.h, and does not keep the
// array's memory alive.
type Arg struct {
	// Data is the address of an array's element at the minimum coordinates, or holds a scalar in
	// its low bytes.
	Data   uint64
	Dims   *Dim    // the first of Rank
	Stream uintptr // 0, 1 and 2 are the default streams of the device's primary context
	Rank   int32
	Device int32
	Type   Type
	Flags  ArgFlags
}

// These are for the test that holds the layouts together, which cannot import C.
type (
	cArg    = C.halgo_arg
	cDim    = C.halgo_dim
	cRepeat = C.halgo_repeat
)

func (a *Arg) dims() []Dim { return unsafe.Slice(a.Dims, a.Rank) }

// Options say how to run a call or move data. The zero value takes every default.
type Options struct {
	Context *UserContext

	// Stream, if HasStream, outranks the stream of any context, handler or array.
	Stream    uintptr
	HasStream bool

	// Fallback ranks below every other handler and above the defaults. It is the place for the
	// allocator of the framework that the arrays belong to.
	Fallback *Handlers

	// Cancel, if set, stops compiling and CPU kernels when it is done.
	Cancel context.Context
	// Interruptible lets Interrupt do the same.
	Interruptible bool
}

// Request is one call of an Executable.
type Request struct {
	Args []Arg // one for each Param

	// Buffers is nil, or has for each argument nil or a Buffer whose memory it is a view of. The
	// call then uses that Buffer's copy on the device, and follows and updates its dirty flags.
	Buffers []*Buffer

	Options

	// Used is set by a call that used CUDA, to the place where it ran.
	Used Queue

	// Repeat, if not nil, is filled in by a call that can be repeated with no help from Go.
	Repeat *Repeat
}
