// Package host is what a CPU kernel calls without entering Go: the thread pool (pool.c), the default allocator
// (allocator.c), and the frame that leads to those or to its call's handlers (frame.c).
package host

// #cgo CFLAGS: -O2 -I${SRCDIR}/../plan
// #cgo LDFLAGS: -pthread
// #cgo nocallback halgo_call_allocate
// #cgo nocallback halgo_call_release
// #include "host.h"
import "C"

import (
	"runtime"
	"runtime/cgo"
	"sync/atomic"
	"unsafe"
	"weak"

	"halgo/internal/native"
	"halgo/internal/plan"
)

// Frame is the C half of a call.
type Frame struct {
	c      *C.halgo_frame
	routed bool // some of its functions lead to Go
}

// Owner is the Go half of a call. A method that fails stops the call, and keeps the reason.
type Owner interface {
	// Allocate and Release serve a frame whose memory is routed to Go. Allocate fails with 0.
	Allocate(bytes int64) uintptr
	Release(address uintptr)
	// ParallelFor serves one whose threads are. It and its body report whether they succeeded.
	ParallelFor(body func(index int) bool, min, extent int) bool
	// Event reports whether the kernel may go on. The site says how many operands there are.
	Event(site int, operands *uint64) bool
}

// The reasons for which a call stops.
const (
	Failed      = C.HALGO_FAILED
	Interrupted = C.HALGO_INTERRUPTED
)

// Alignment is that of the memory from Allocate.
const Alignment = C.HALGO_HOST_ALIGNMENT

// This compiles only while the compiler and the thread pool agree on the stack.
var _ *[C.HALGO_STACK_BYTES]byte = (*[plan.StackBytes]byte)(nil)

// link leads from C to a frame's owner. It is weak, so that a pool of owners can shrink.
type link struct {
	frame *C.halgo_frame
	owner func() Owner
}

// NewFrame takes a frame, which lasts as long as its owner.
func NewFrame[T any, P interface {
	*T
	Owner
}](owner P) Frame {
	pointer := weak.Make((*T)(owner))
	l := &link{owner: func() Owner { return P(pointer.Value()) }}
	handle := cgo.NewHandle(l)
	if l.frame = C.halgo_take_frame(C.uintptr_t(handle)); l.frame == nil {
		panic("out of memory")
	}
	runtime.AddCleanup((*T)(owner), func(c *C.halgo_frame) {
		handle.Delete()
		C.halgo_return_frame(c)
	}, l.frame)
	return Frame{c: l.frame}
}

func linkOf(handle C.uintptr_t) *link { return cgo.Handle(handle).Value().(*link) }

func cBool(b bool) C.int {
	if b {
		return 1
	}
	return 0
}

// Begin readies the frame for a call. If exact, its allocations have no slack, as a sanitizer needs.
func (f *Frame) Begin(interruptible, exact bool) {
	f.c.call.stop, f.c.refused_bytes = 0, 0
	f.c.interruptible, f.c.exact = cBool(interruptible), cBool(exact)
}

// End follows every Begin.
func (f *Frame) End() {
	f.c.interruptible = 0
	f.Route(false, false)
}

// Route chooses between the Owner's methods and the defaults in C.
func (f *Frame) Route(memoryInGo, threadsInGo bool) {
	if routed := memoryInGo || threadsInGo; routed || f.routed {
		C.halgo_route(f.c, cBool(memoryInGo), cBool(threadsInGo))
		f.routed = routed
	}
}

// Stop is the word that kernels look at. It is 0 while the call may go on.
func (f *Frame) Stop() *atomic.Int32 { return (*atomic.Int32)(unsafe.Pointer(&f.c.call.stop)) }

// Attend makes a poll that is due on this thread, and reports whether the call has stopped.
func (f *Frame) Attend() bool { return C.halgo_attend(&f.c.call) != 0 }

// RefusedBytes is the size of an allocation that failed, or 0.
func (f *Frame) RefusedBytes() int64 { return int64(f.c.refused_bytes) }

// Allocate takes memory as a kernel would by default. If it gives 0, it has stopped the call.
func (f *Frame) Allocate(bytes int64) uintptr {
	return uintptr(C.halgo_call_allocate(&f.c.call, C.longlong(bytes)))
}

// Release frees memory from the frame's Allocate.
func (f *Frame) Release(address uintptr) { C.halgo_call_release(&f.c.call, native.Pointer(address)) }

// RunKernel reports whether a kernel succeeded. It passes plain addresses, which spares each call cgo's pointer
// checks, so args must be on the heap.
func (f *Frame) RunKernel(kernel uintptr, args []uint64) bool {
	address := func(p unsafe.Pointer) C.uintptr_t { return C.uintptr_t(uintptr(p)) }
	frame, words := address(unsafe.Pointer(f.c)), address(unsafe.Pointer(unsafe.SliceData(args)))
	return C.halgo_run_kernel(C.uintptr_t(kernel), frame, words) == 0
}

// Interrupt stops every call that began as interruptible.
func Interrupt() { C.halgo_interrupt() }

// SetLimits sets the threads of a parallel loop, the caller's included, and the most bytes in one allocation.
func SetLimits(threads int, allocationBytes int64) {
	C.halgo_set_threads(C.int(threads))
	C.halgo_set_allocation_limit(C.longlong(allocationBytes))
}

// Allocate takes memory for no call in particular, or gives 0.
func Allocate(bytes int64) uintptr { return uintptr(C.halgo_allocate(C.longlong(bytes))) }

// Release frees memory from Allocate.
func Release(address uintptr) { C.halgo_release(native.Pointer(address)) }

// ReleaseSpareMemory frees the blocks that are kept for later allocations.
func ReleaseSpareMemory() { C.halgo_release_spare_memory() }

// RunOnPool runs iterations until all are done or one returns false.
func RunOnPool(iteration func(index int) bool, min, extent int) {
	handle := cgo.NewHandle(iteration)
	defer handle.Delete()
	C.halgo_parallel_in_go(C.int(min), C.int(extent), C.uintptr_t(handle))
}

//export halgoTask
func halgoTask(handle C.uintptr_t, index C.int) C.int {
	return cBool(!cgo.Handle(handle).Value().(func(int) bool)(int(index)))
}

//export halgoAllocate
func halgoAllocate(handle C.uintptr_t, bytes C.longlong) C.uintptr_t {
	return C.uintptr_t(linkOf(handle).owner().Allocate(int64(bytes)))
}

//export halgoRelease
func halgoRelease(handle, address C.uintptr_t) { linkOf(handle).owner().Release(uintptr(address)) }

//export halgoParallelFor
func halgoParallelFor(handle C.uintptr_t, task C.halgo_task, min, extent C.int, closure C.uintptr_t) C.int {
	l := linkOf(handle)
	body := func(index int) bool { return C.halgo_run_task(task, l.frame, C.int(index), closure) == 0 }
	return cBool(!l.owner().ParallelFor(body, int(min), int(extent)))
}

//export halgoEvent
func halgoEvent(handle C.uintptr_t, site C.int, operands *C.ulonglong) C.int {
	return cBool(!linkOf(handle).owner().Event(int(site), (*uint64)(operands)))
}
