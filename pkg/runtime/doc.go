// Package runtime runs compiled pipelines on the caller's memory, threads, CUDA context and stream.
// All the state of a call is in the call, so one Executable serves any number of them at once.
package runtime

// Executable.Run (executable.go) takes a Request (request.go) of Args (arg.go, scalar.go), and keeps
// its state in a Call (call.go). It goes through these files in order:
//
//	admit.go      checks each argument
//	place.go      takes a CUDA context and stream, from the back end that device.go describes
//	signature.go  finds the steps of an earlier call like this one
//	recheck.go    tests the scalars that a signature leaves out
//	resolve.go    otherwise picks a variant, and checks its whole host plan
//	walk.go       turns that plan into steps, with the arithmetic of evaluate.go
//	lifetimes.go  lets scratch buffers share memory
//	program.go    makes a variant's machine code
//	overlap.go    keeps the outputs apart from the other arrays
//	execute.go    runs the steps
//
// The compilers run where a signal can stop them (cancellable.go).
//
// Some steps have files of their own: events.go for prints and failures, trace.go, extern.go and
// memoize.go. A call of another kind finds bounds (bounds.go), or is held open (rehearse.go) to
// compare schedules (agree.go) or to measure stages (profile.go, profile_memory.go).
//
// Memory:
//
//	footprint.go      the bytes that an array covers
//	copy.go           copies them
//	slot.go           on which side a call has each array
//	memory.go         allocates on either side, by way of the handlers
//	buffer.go         arrays for Go callers
//	buffer_device.go  their methods that involve a device
//	mirror.go         the life of their copies there
//	pending.go        the queued work on memory that has no stream of its own
//
// What the caller can replace:
//
//	handlers.go  the hooks, and which level each comes from
//	guard.go     carries their errors and panics to the caller
//	parallel.go  holds the parallel hooks to their contract
//	library.go   the hooks that find the driver and NVRTC
//	settings.go  what holds for the whole process
//
// A CPU kernel reaches the runtime without entering Go, through frame.c, allocator.c and pool.c.
// Only native.go calls them.
