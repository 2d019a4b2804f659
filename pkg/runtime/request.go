package runtime

import (
	"context"

	"halgo/internal/backend"
)

// Queue is the device, context and stream where a call runs.
type Queue = backend.Queue

// AnyDevice stands for no device in particular.
const AnyDevice = backend.AnyDevice

// Options say how to run a call or move data. The zero value takes every default.
type Options struct {
	Context *UserContext

	// Stream, if HasStream, outranks the stream of any context, handler or array.
	Stream    uintptr
	HasStream bool

	// Fallback ranks below every other handler and above the defaults. It is the place for the
	// allocator of the framework that the arrays belong to.
	Fallback *Handlers

	// BeforeCompile, if set, runs on the caller's thread before machine code is made. It may call Configure.
	BeforeCompile func() error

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
}
