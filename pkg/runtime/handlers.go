package runtime

import "sync/atomic"

// Task runs one iteration of a parallel loop. Any thread may call it, until the handler that was
// given it returns.
type Task func(index int) error

// Handlers replace parts of the runtime. A nil one leaves the choice to the next level: the call's
// context, then the pipeline, then the process, then the Default function of the same name.
// Those all accept a nil Call, for use outside a handler.
//
// Handlers may be called from several threads at once, and may run pipelines. An error from one
// stops the call, which returns that same error. The Call is valid until the handler returns.
type Handlers struct {
	Print func(call *Call, message string) error
	// Error hears of the call's failure. The call returns the error all the same.
	Error func(call *Call, message string) error
	Trace func(call *Call, event *TraceEvent) error

	// Malloc returns memory aligned to 32 bytes.
	Malloc func(call *Call, size int64) (uintptr, error)
	Free   func(call *Call, address uintptr) error

	// DoParFor runs task once for each min <= index < min+extent. The task goes through DoTask.
	DoParFor func(call *Call, task Task, min, extent int) error
	DoTask   func(call *Call, task Task, index int) error

	// The CUDA handlers run on the caller's thread. A release follows every acquire, even one
	// that failed, and the other three are called between the two.
	CUDAAcquireContext func(call *Call, create bool) (uintptr, error)
	CUDAReleaseContext func(call *Call) error
	CUDAGetStream      func(call *Call, cudaContext uintptr) (uintptr, error)
	// DeviceMalloc returns memory aligned to 32 bytes, for use in the order of the stream.
	DeviceMalloc func(call *Call, size int64, stream uintptr) (uintptr, error)
	DeviceFree   func(call *Call, address, stream uintptr) error
}

// inherit fills each of h's gaps from a lower level, which may be nil.
func (h *Handlers) inherit(lower *Handlers) {
	if lower == nil {
		return
	}
	fill(&h.Print, h.Print == nil, lower.Print)
	fill(&h.Error, h.Error == nil, lower.Error)
	fill(&h.Trace, h.Trace == nil, lower.Trace)
	fill(&h.Malloc, h.Malloc == nil, lower.Malloc)
	fill(&h.Free, h.Free == nil, lower.Free)
	fill(&h.DoParFor, h.DoParFor == nil, lower.DoParFor)
	fill(&h.DoTask, h.DoTask == nil, lower.DoTask)
	fill(&h.CUDAAcquireContext, h.CUDAAcquireContext == nil, lower.CUDAAcquireContext)
	fill(&h.CUDAReleaseContext, h.CUDAReleaseContext == nil, lower.CUDAReleaseContext)
	fill(&h.CUDAGetStream, h.CUDAGetStream == nil, lower.CUDAGetStream)
	fill(&h.DeviceMalloc, h.DeviceMalloc == nil, lower.DeviceMalloc)
	fill(&h.DeviceFree, h.DeviceFree == nil, lower.DeviceFree)
}

func fill[F any](hook *F, missing bool, lower F) {
	if missing {
		*hook = lower
	}
}

// SharedHandlers are the handlers of a pipeline or of the process. The zero value has none. They
// may be set while calls run, and hold from the next call on.
type SharedHandlers struct{ current atomic.Pointer[Handlers] }

// ProcessHandlers apply to every call.
var ProcessHandlers SharedHandlers

// Set replaces all the handlers.
func (s *SharedHandlers) Set(handlers Handlers) { s.current.Store(&handlers) }

// Reset removes them.
func (s *SharedHandlers) Reset() { s.current.Store(nil) }

// Get returns a copy of them.
func (s *SharedHandlers) Get() (handlers Handlers) {
	handlers.inherit(s.load())
	return handlers
}

func (s *SharedHandlers) load() *Handlers {
	if s == nil {
		return nil
	}
	return s.current.Load()
}

// UserContext is what a caller brings to a call. The runtime only reads it, so calls may share one.
type UserContext struct {
	Handlers Handlers
	Data     any // for the handlers' own use

	// These stand for CUDA handlers that return them, unless Handlers has such a handler.
	CUDAContext uintptr
	Stream      uintptr
	HasStream   bool

	// Device, if HasDevice, is the CUDA device to run on.
	Device    int
	HasDevice bool
}

// mergeHandlers settles the handlers of a call, which has none yet.
func (c *Call) mergeHandlers(pipeline *Handlers) {
	process, context := ProcessHandlers.load(), c.options.Context
	if fallback := c.options.Fallback; context == nil && pipeline == nil && process == nil {
		if fallback != nil {
			c.handlers, c.hasHandlers = *fallback, true
			c.route()
		}
		return
	}
	h := &c.handlers
	c.hasHandlers = true
	if context != nil {
		*h = context.Handlers
	}
	h.inherit(pipeline)
	h.inherit(process)
	if context != nil && context.CUDAContext != 0 {
		h.CUDAAcquireContext = context.Handlers.CUDAAcquireContext
		h.CUDAReleaseContext = context.Handlers.CUDAReleaseContext
	}
	if context != nil && context.HasStream {
		h.CUDAGetStream = context.Handlers.CUDAGetStream
	}
	// A framework's allocator must not be paired with half of the user's.
	ownsMemory, malloc, free := h.DeviceMalloc != nil || h.DeviceFree != nil, h.DeviceMalloc, h.DeviceFree
	h.inherit(c.options.Fallback)
	if ownsMemory {
		h.DeviceMalloc, h.DeviceFree = malloc, free
	}
	c.route()
}

// route has kernels come to Go for what the handlers replace.
func (c *Call) route() {
	h := &c.handlers
	c.frame.Route(h.Malloc != nil || h.Free != nil, h.DoParFor != nil || h.DoTask != nil)
}
