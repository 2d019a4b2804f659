// Passes the runtime's hooks to Python, and runs their defaults for it.

package pybind

/*
#include "request.h"

static bool call_trampoline(uintptr_t trampoline, halgo_listener *listener, int hook, int64_t scope, uint64_t first,
                            uint64_t second, _GoString_ text, uint64_t *result) {
    const char *bytes = _GoStringLen(text) > 0 ? _GoStringPtr(text) : "";
    return ((halgo_trampoline)trampoline)(listener, hook, scope, first, second, bytes, _GoStringLen(text), result);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"sync/atomic"

	"halgo/pkg/runtime"
)

// trampoline is the C function through which every hook reaches Python.
var trampoline atomic.Uintptr

// SetTrampoline must come before any hook is called.
//
//halgo:keepgil
func SetTrampoline(address uint64) error {
	trampoline.Store(uintptr(address))
	return nil
}

// hookFailure is the address of the Python object that holds a hook's exception. It is 0 if Python is ending.
type hookFailure uintptr

func (hookFailure) Error() string { return "a hook raised an exception" }

// scope is what the default hooks need of the hook that Python is running. Its ID lasts as long as that hook.
type scope struct {
	call  *runtime.Call
	task  runtime.Task
	event *runtime.TraceEvent
}

// listener turns the runtime's handlers into calls of one Python object.
type listener struct {
	owner *C.halgo_listener
	// Printing always goes to Python, and allocating does if the arrays' framework has an allocator.
	all, printing, allocating runtime.Handlers
	beforeCompile             func() error
}

func (l *listener) ask(hook C.int, within scope, first, second uint64, text string) (uintptr, error) {
	id := newHandle(within)
	defer release(id)
	var result C.uint64_t
	if !C.call_trampoline(C.uintptr_t(trampoline.Load()), l.owner, hook, C.int64_t(id), C.uint64_t(first),
		C.uint64_t(second), text, &result) {
		return 0, hookFailure(l.owner.binding)
	}
	return uintptr(result), nil
}

func (l *listener) tell(hook C.int, within scope, first, second uint64, text string) error {
	_, err := l.ask(hook, within, first, second, text)
	return err
}

func newListener() *listener {
	l := &listener{owner: new(C.halgo_listener)}
	l.all = runtime.Handlers{
		Print: func(call *runtime.Call, message string) error {
			return l.tell(C.halgo_hook_print, scope{call: call}, 0, 0, message)
		},
		Error: func(call *runtime.Call, message string) error {
			return l.tell(C.halgo_hook_error, scope{call: call}, 0, 0, message)
		},
		Trace: func(call *runtime.Call, event *runtime.TraceEvent) error {
			text, err := traceJSON(event)
			if err != nil {
				return err
			}
			return l.tell(C.halgo_hook_trace, scope{call: call, event: event}, 0, 0, text)
		},
		Malloc: func(call *runtime.Call, size int64) (uintptr, error) {
			return l.ask(C.halgo_hook_malloc, scope{call: call}, uint64(size), 0, "")
		},
		Free: func(call *runtime.Call, address uintptr) error {
			return l.tell(C.halgo_hook_free, scope{call: call}, uint64(address), 0, "")
		},
		DoParFor: func(call *runtime.Call, task runtime.Task, min, extent int) error {
			return l.tell(C.halgo_hook_do_par_for, scope{call: call, task: task}, uint64(min), uint64(extent), "")
		},
		DoTask: func(call *runtime.Call, task runtime.Task, index int) error {
			return l.tell(C.halgo_hook_do_task, scope{call: call, task: task}, uint64(index), 0, "")
		},
		CUDAAcquireContext: func(call *runtime.Call, create bool) (uintptr, error) {
			var flag uint64
			if create {
				flag = 1
			}
			return l.ask(C.halgo_hook_cuda_acquire_context, scope{call: call}, flag, 0, "")
		},
		CUDAReleaseContext: func(call *runtime.Call) error {
			return l.tell(C.halgo_hook_cuda_release_context, scope{call: call}, 0, 0, "")
		},
		CUDAGetStream: func(call *runtime.Call, context uintptr) (uintptr, error) {
			return l.ask(C.halgo_hook_cuda_get_stream, scope{call: call}, uint64(context), 0, "")
		},
		DeviceMalloc: func(call *runtime.Call, size int64, stream uintptr) (uintptr, error) {
			return l.ask(C.halgo_hook_device_malloc, scope{call: call}, uint64(size), uint64(stream), "")
		},
		DeviceFree: func(call *runtime.Call, address, stream uintptr) error {
			return l.tell(C.halgo_hook_device_free, scope{call: call}, uint64(address), uint64(stream), "")
		},
	}
	l.beforeCompile = func() error { return l.tell(C.halgo_hook_before_compile, scope{}, 0, 0, "") }
	l.printing = l.chosen(1 << C.halgo_hook_print)
	l.allocating = l.chosen(1<<C.halgo_hook_print | 1<<C.halgo_hook_device_malloc | 1<<C.halgo_hook_device_free)
	return l
}

func traceJSON(event *runtime.TraceEvent) (string, error) {
	fields := struct {
		*runtime.TraceEvent
		Stored uint64
		Text   string
	}{TraceEvent: event, Text: event.String()}
	if event.Code <= runtime.TraceStore {
		fields.Stored = event.Value.Stored(event.Type)
	}
	return jsonText(fields)
}

// chosen gives the handlers whose bits are set.
func (l *listener) chosen(hooks uint32) (h runtime.Handlers) {
	h.Print = pick(hooks, C.halgo_hook_print, l.all.Print)
	h.Error = pick(hooks, C.halgo_hook_error, l.all.Error)
	h.Trace = pick(hooks, C.halgo_hook_trace, l.all.Trace)
	h.Malloc = pick(hooks, C.halgo_hook_malloc, l.all.Malloc)
	h.Free = pick(hooks, C.halgo_hook_free, l.all.Free)
	h.DoParFor = pick(hooks, C.halgo_hook_do_par_for, l.all.DoParFor)
	h.DoTask = pick(hooks, C.halgo_hook_do_task, l.all.DoTask)
	h.CUDAAcquireContext = pick(hooks, C.halgo_hook_cuda_acquire_context, l.all.CUDAAcquireContext)
	h.CUDAReleaseContext = pick(hooks, C.halgo_hook_cuda_release_context, l.all.CUDAReleaseContext)
	h.CUDAGetStream = pick(hooks, C.halgo_hook_cuda_get_stream, l.all.CUDAGetStream)
	h.DeviceMalloc = pick(hooks, C.halgo_hook_device_malloc, l.all.DeviceMalloc)
	h.DeviceFree = pick(hooks, C.halgo_hook_device_free, l.all.DeviceFree)
	return h
}

func pick[F any](hooks uint32, hook int, handler F) (picked F) {
	if hooks>>hook&1 != 0 {
		picked = handler
	}
	return picked
}

func (l *listener) fallback() *runtime.Handlers {
	if l.owner.framework != 0 {
		return &l.allocating
	}
	return &l.printing
}

func listenerOf(binding uint64) *listener {
	return &listener{owner: &C.halgo_listener{binding: C.uintptr_t(binding)}}
}

// SetLibraryHooks has a Python binding, which lives for ever, find the libraries not yet loaded.
//
//halgo:keepgil
func SetLibraryHooks(binding uint64, hooks uint32) error {
	l := listenerOf(binding)
	runtime.SetLibraryHandlers(runtime.LibraryHandlers{
		GetSymbol: pick(hooks, C.halgo_hook_get_symbol, func(name string) (uintptr, error) {
			return l.ask(C.halgo_hook_get_symbol, scope{}, 0, 0, name)
		}),
		LoadLibrary: pick(hooks, C.halgo_hook_load_library, func(name string) (uintptr, error) {
			return l.ask(C.halgo_hook_load_library, scope{}, 0, 0, name)
		}),
		GetLibrarySymbol: pick(hooks, C.halgo_hook_get_library_symbol, func(library uintptr, name string) (uintptr, error) {
			return l.ask(C.halgo_hook_get_library_symbol, scope{}, uint64(library), 0, name)
		}),
	})
	return nil
}

// RunDefaultHook runs the runtime's default for a hook, within a scope, or outside any call if that is 0.
func RunDefaultHook(scopeID int64, hook int, first, second uint64) (result uint64, err error) {
	defer recoverTo(&err)
	var s scope
	if scopeID != 0 {
		if s, err = lookup[scope](scopeID); err != nil {
			return 0, err
		}
	}
	var address uintptr
	switch hook {
	case C.halgo_hook_trace:
		if s.event == nil {
			return 0, errors.New("within a call, only the trace hook can use the default one")
		}
		err = runtime.DefaultTrace(s.call, s.event)
	case C.halgo_hook_malloc:
		address, err = runtime.DefaultMalloc(s.call, int64(first))
	case C.halgo_hook_free:
		err = runtime.DefaultFree(s.call, uintptr(first))
	case C.halgo_hook_cuda_acquire_context:
		address, err = runtime.DefaultCUDAAcquireContext(s.call, first != 0)
	case C.halgo_hook_cuda_get_stream:
		address, err = runtime.DefaultCUDAGetStream(s.call, uintptr(first))
	case C.halgo_hook_device_malloc:
		address, err = runtime.DefaultDeviceMalloc(s.call, int64(first), uintptr(second))
	case C.halgo_hook_device_free:
		err = runtime.DefaultDeviceFree(s.call, uintptr(first), uintptr(second))
	default:
		err = fmt.Errorf("hook %d has no default in Go", hook)
	}
	return uint64(address), err
}

func taskOf(scopeID int64) (runtime.Task, error) {
	s, err := lookup[scope](scopeID)
	if err != nil {
		return nil, errors.New("a task was run after its handler had returned; wait for every task before returning")
	}
	return s.task, nil
}

// RunTask runs one iteration of a scope's parallel loop.
func RunTask(scopeID int64, index int) (err error) {
	defer recoverTo(&err)
	task, err := taskOf(scopeID)
	if err != nil {
		return err
	}
	return task(index)
}

// RunTasksOnPool runs iterations of a scope's parallel loop on the thread pool.
func RunTasksOnPool(scopeID int64, first, extent int) (err error) {
	defer recoverTo(&err)
	task, err := taskOf(scopeID)
	if err != nil {
		return err
	}
	return runtime.DefaultDoParFor(nil, task, first, extent)
}

// RunHookOnPool calls a Python binding's do_task hook for each index, on the thread pool.
func RunHookOnPool(binding uint64, first, extent int) (err error) {
	defer recoverTo(&err)
	l := listenerOf(binding)
	task := func(index int) error { return l.tell(C.halgo_hook_do_task, scope{}, uint64(index), 0, "") }
	return runtime.DefaultDoParFor(nil, task, first, extent)
}
