package runtime

// #cgo CFLAGS: -O2 -I${SRCDIR}/../../internal/plan
// #cgo LDFLAGS: -pthread
// #cgo nocallback halgo_call_allocate
// #cgo nocallback halgo_call_release
// #include "native.h"
import "C"

import (
	goruntime "runtime"
	"runtime/cgo"
	"sync/atomic"
	"unsafe"
	"weak"

	"halgo/internal/native"
	"halgo/internal/plan"
)

// frame is the C half of a Call.
type frame struct {
	c      *C.halgo_frame
	routed bool // some of its functions lead to Go
}

const (
	stopFailed      = C.HALGO_FAILED
	stopInterrupted = C.HALGO_INTERRUPTED
)

const hostAlignment = C.HALGO_HOST_ALIGNMENT

// This compiles only while the compiler and the thread pool agree on the stack.
var _ *[C.HALGO_STACK_BYTES]byte = (*[plan.StackBytes]byte)(nil)

func newCall() any {
	call := new(Call)
	// The handle is weak, so that the pool of Calls can shrink.
	handle := cgo.NewHandle(weak.Make(call))
	if call.frame.c = C.halgo_take_frame(C.uintptr_t(handle)); call.frame.c == nil {
		panic("out of memory")
	}
	goruntime.AddCleanup(call, func(c *C.halgo_frame) {
		handle.Delete()
		C.halgo_return_frame(c)
	}, call.frame.c)
	return call
}

func callOf(owner C.uintptr_t) *Call { return cgo.Handle(owner).Value().(weak.Pointer[Call]).Value() }

func cBool(b bool) C.int {
	if b {
		return 1
	}
	return 0
}

func (f *frame) begin(interruptible, exact bool) {
	f.c.call.stop, f.c.refused_bytes = 0, 0
	f.c.interruptible, f.c.exact = cBool(interruptible), cBool(exact)
}

func (f *frame) end() {
	f.c.interruptible = 0
	f.route(false, false)
}

func (f *frame) route(memoryInGo, threadsInGo bool) {
	if routed := memoryInGo || threadsInGo; routed || f.routed {
		C.halgo_route(f.c, cBool(memoryInGo), cBool(threadsInGo))
		f.routed = routed
	}
}

func (f *frame) stop() *atomic.Int32 { return (*atomic.Int32)(unsafe.Pointer(&f.c.call.stop)) }

// attend makes a poll that is due on this thread, and reports whether the call has stopped.
func (f *frame) attend() bool { return C.halgo_attend(&f.c.call) != 0 }

func (f *frame) refusedBytes() int64 { return int64(f.c.refused_bytes) }

func (f *frame) allocate(bytes int64) uintptr {
	return uintptr(C.halgo_call_allocate(&f.c.call, C.longlong(bytes)))
}

func (f *frame) release(address uintptr) { C.halgo_call_release(&f.c.call, native.Pointer(address)) }

// runKernel passes plain addresses, which spares each call cgo's pointer checks. So args must be a
// field of the Call, on the heap.
func (f *frame) runKernel(kernel uintptr, args []uint64) bool {
	address := func(p unsafe.Pointer) C.uintptr_t { return C.uintptr_t(uintptr(p)) }
	return C.halgo_run_kernel(C.uintptr_t(kernel), address(unsafe.Pointer(f.c)), address(unsafe.Pointer(unsafe.SliceData(args)))) == 0
}

// Interrupt stops every running call that is Interruptible, with ErrInterrupted.
func Interrupt() { C.halgo_interrupt() }

func setNativeLimits(threads int, allocationBytes int64) {
	C.halgo_set_threads(C.int(threads))
	C.halgo_set_allocation_limit(C.longlong(allocationBytes))
}

func allocateBlock(bytes int64) uintptr { return uintptr(C.halgo_allocate(C.longlong(bytes))) }

func releaseBlock(address uintptr) { C.halgo_release(native.Pointer(address)) }

// ReleaseUnusedMemory frees the host memory that is kept for later calls, memoized results included.
func ReleaseUnusedMemory() {
	keptResults.shrink(0)
	C.halgo_release_spare_memory()
}

// runOnPool runs iterations until all are done or one returns false.
func runOnPool(iteration func(index int) bool, min, extent int) {
	handle := cgo.NewHandle(iteration)
	defer handle.Delete()
	C.halgo_parallel_in_go(C.int(min), C.int(extent), C.uintptr_t(handle))
}

//export halgoTask
func halgoTask(handle C.uintptr_t, index C.int) C.int {
	return cBool(!cgo.Handle(handle).Value().(func(int) bool)(int(index)))
}

//export halgoAllocate
func halgoAllocate(owner C.uintptr_t, bytes C.longlong) C.uintptr_t {
	call := callOf(owner)
	address, err := call.allocateHost(int64(bytes))
	call.fail(err)
	return C.uintptr_t(address)
}

//export halgoRelease
func halgoRelease(owner, address C.uintptr_t) {
	call := callOf(owner)
	call.fail(call.releaseHost(uintptr(address)))
}

//export halgoParallelFor
func halgoParallelFor(owner C.uintptr_t, task C.halgo_task, min, extent C.int, closure C.uintptr_t) C.int {
	call := callOf(owner)
	body := func(index int) bool { return C.halgo_run_task(task, call.frame.c, C.int(index), closure) == 0 }
	return cBool(call.fail(call.parallelFor(body, int(min), int(extent))))
}

//export halgoEvent
func halgoEvent(owner C.uintptr_t, site C.int, operands *C.ulonglong) C.int {
	call := callOf(owner)
	at := &call.sites[site]
	words := unsafe.Slice((*uint64)(operands), len(at.Operands))
	return cBool(call.fail(call.report(at, words)))
}
