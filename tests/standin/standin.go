// Package standin gives Go tests a CUDA driver and an NVRTC that need no GPU. See docs/internals/testing.md.
package standin

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

static uint64_t call(void *function, uint64_t a, uint64_t b, uint64_t c) {
	return ((uint64_t (*)(uint64_t, uint64_t, uint64_t))function)(a, b, c);
}

static void copy(void *function, uint64_t device, void *host, uint64_t size, int to_host) {
	to_host ? call(function, (uint64_t)host, device, size) : call(function, device, (uint64_t)host, size);
}

static const char *ask(void *function) { return (const char *)call(function, 0, 0, 0); }
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Results of the driver that tests ask for.
const (
	OutOfMemory = 2
	Unknown     = 999
)

// Driver controls the stand-in. There is one in a process, so its tests cannot run in parallel.
type Driver struct {
	Path    string // of the library, which serves as both the driver and NVRTC
	library unsafe.Pointer
}

// Call is one call that the driver received, with the context that was current.
type Call struct {
	Name            string // without a version suffix
	Context, Stream uintptr
	Result          int
}

var open = sync.OnceValues(func() (*Driver, error) {
	_, thisFile, _, _ := runtime.Caller(0)
	build := exec.Command("sh", filepath.Join(filepath.Dir(thisFile), "build.sh"))
	build.Stderr = os.Stderr
	output, err := build.Output()
	if err != nil {
		return nil, fmt.Errorf("building the stand-in driver: %w", err)
	}
	driver := &Driver{Path: strings.TrimSpace(string(output))}
	path := C.CString(driver.Path)
	defer C.free(unsafe.Pointer(path))
	if driver.library = C.dlopen(path, C.RTLD_NOW); driver.library == nil {
		return nil, errors.New(C.GoString(C.dlerror()))
	}
	return driver, nil
})

// Load builds the stand-in if need be and clears its records. The test fails if it ends with Problems.
func Load(t testing.TB) *Driver {
	driver, err := open()
	require.NoError(t, err)
	driver.call("reset")
	t.Cleanup(func() { assert.Empty(t, driver.Problems()) })
	return driver
}

func (d *Driver) function(name string) unsafe.Pointer {
	symbol := C.CString("standin_" + name)
	defer C.free(unsafe.Pointer(symbol))
	return C.dlsym(d.library, symbol)
}

func (d *Driver) call(name string, arguments ...uintptr) uintptr {
	var words [3]uintptr
	copy(words[:], arguments)
	return uintptr(C.call(d.function(name), C.uint64_t(words[0]), C.uint64_t(words[1]), C.uint64_t(words[2])))
}

func (d *Driver) ask(name string) []string {
	runtime.LockOSThread() // the answer belongs to the thread
	defer runtime.UnlockOSThread()
	return strings.FieldsFunc(C.GoString(C.ask(d.function(name))), func(r rune) bool { return r == '\n' })
}

// Calls returns the calls made since it was last asked, apart from those of this package.
func (d *Driver) Calls() []Call {
	var calls []Call
	for _, line := range d.ask("take_calls") {
		var call Call
		_, _ = fmt.Sscan(line, &call.Name, &call.Context, &call.Stream, &call.Result)
		calls = append(calls, call)
	}
	return calls
}

// ClearCalls forgets the calls made so far.
func (d *Driver) ClearCalls() { d.call("take_calls") }

// Problems finishes all work, and returns the misuses and kernel faults since it was last asked.
func (d *Driver) Problems() []string {
	d.Synchronize()
	return d.ask("take_problems")
}

// Live counts the allocations, contexts, events, modules, pools and streams.
func (d *Driver) Live() map[string]int {
	live := map[string]int{}
	for _, line := range d.ask("live") {
		var kind string
		var count int
		_, _ = fmt.Sscan(line, &kind, &count)
		live[kind] = count
	}
	return live
}

// FailCall makes the nth call from now return code, or none if n is 0. It reports whether it
// replaced a failure that had not happened yet. A call that releases something still does so.
func (d *Driver) FailCall(n, code int) bool {
	return d.call("fail_call", uintptr(n), uintptr(code)) != 0
}

// Primary retains a device's primary context for good.
func (d *Driver) Primary(device int) uintptr { return d.call("primary", uintptr(device)) }

// NewContext creates a context without making it current.
func (d *Driver) NewContext(device int) uintptr { return d.call("new_context", uintptr(device)) }

// DestroyContext destroys a context and all that belongs to it.
func (d *Driver) DestroyContext(context uintptr) { d.call("destroy_context", context) }

// Current returns the context of the thread, which the caller should have locked.
func (d *Driver) Current() uintptr { return d.call("current") }

// SetCurrent replaces the context of the thread, which the caller should have locked.
func (d *Driver) SetCurrent(context uintptr) { d.call("set_current", context) }

// NewStream creates a non-blocking stream.
func (d *Driver) NewStream(context uintptr) uintptr { return d.call("new_stream", context) }

// Synchronize runs the work of all streams.
func (d *Driver) Synchronize() { d.call("synchronize") }

// Malloc allocates poisoned memory in a device's primary context.
func (d *Driver) Malloc(device, size int) uintptr {
	return d.call("malloc", uintptr(device), uintptr(size))
}

// Free frees what Malloc returned.
func (d *Driver) Free(address uintptr) { d.call("free", address) }

// Read finishes all work and returns a copy of device memory.
func (d *Driver) Read(address uintptr, size int) []byte {
	data := make([]byte, size)
	C.copy(d.function("copy"), C.uint64_t(address), unsafe.Pointer(unsafe.SliceData(data)), C.uint64_t(size), 1)
	return data
}

// Write finishes all work and copies data to device memory.
func (d *Driver) Write(address uintptr, data []byte) {
	C.copy(d.function("copy"), C.uint64_t(address), unsafe.Pointer(unsafe.SliceData(data)), C.uint64_t(len(data)), 0)
}

// Capture records, in global mode, what work puts on a stream. It returns 0 if the capture was broken.
func (d *Driver) Capture(stream uintptr, work func()) (graph uintptr) {
	d.call("begin_capture", stream)
	work()
	return d.call("end_capture", stream)
}

// Replay queues a captured graph on a stream.
func (d *Driver) Replay(graph, stream uintptr) { d.call("replay", graph, stream) }
