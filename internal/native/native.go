// Package native loads shared libraries and calls their functions.
package native

/*
#cgo CFLAGS: -O2 -D_GNU_SOURCE
#cgo LDFLAGS: -ldl
#cgo noescape halgo_invoke
#cgo nocallback halgo_invoke
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

// cgo reads a constant with its top bit set as negative under some compilers, so Go gets the complement.
enum { HALGO_MAX_WORDS = 11, HALGO_OUT_COMPLEMENT = 0xa17 };

typedef uintptr_t word;
typedef struct { word function, args[HALGO_MAX_WORDS], out; } halgo_invocation;

// On Linux's 64-bit ABIs a function ignores the extra words, and reads a narrower integer from the low bytes of one.
static word halgo_invoke(halgo_invocation *call) {
	word *a = call->args;
	for (int i = 0; i < HALGO_MAX_WORDS; i++) {
		if (a[i] == ~(word)HALGO_OUT_COMPLEMENT) a[i] = (word)&call->out;
	}
	return ((word (*)(word, word, word, word, word, word, word, word, word, word, word))call->function)(
		a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}
*/
import "C"

import (
	"runtime"
	"unsafe"
)

// LoadError says that a library or one of its symbols is not there.
type LoadError string

func (e LoadError) Error() string { return string(e) }

// Open loads a library by path or name, and returns its handle.
func Open(name string) (uintptr, error) {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	runtime.LockOSThread() // for dlerror
	defer runtime.UnlockOSThread()
	loader.RLock()
	defer loader.RUnlock()
	handle := C.dlopen(text, C.RTLD_NOW|C.RTLD_LOCAL)
	if handle == nil {
		return 0, LoadError(C.GoString(C.dlerror()))
	}
	return uintptr(handle), nil
}

// Close undoes an Open.
func Close(library uintptr) {
	loader.RLock()
	defer loader.RUnlock()
	C.dlclose(Pointer(library))
}

// Symbol is the address of a library's symbol, or 0.
func Symbol(library uintptr, name string) uintptr {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	return uintptr(C.dlsym(Pointer(library), text))
}

// FileOf is the path of the library that holds an address, or empty.
func FileOf(address uintptr) string {
	var info C.Dl_info
	if C.dladdr(Pointer(address), &info) == 0 {
		return ""
	}
	return C.GoString(info.dli_fname)
}

// Out, as an argument of Call, stands for the address of a zeroed word that the function may set.
const Out = ^uintptr(C.HALGO_OUT_COMPLEMENT)

// Call calls a C function whose parameters are integers and pointers, and which does not call Go.
// An address among them must be pinned, or not Go's.
func Call(function uintptr, args ...uintptr) (result, out uintptr) {
	call := C.halgo_invocation{function: C.word(function)}
	for i, arg := range args {
		call.args[i] = C.word(arg)
	}
	result = uintptr(C.halgo_invoke(&call))
	return result, uintptr(call.out)
}

// Pin keeps *value in place until the pinner lets go, and returns its address.
func Pin[T any](pinner *runtime.Pinner, value *T) uintptr {
	pinner.Pin(value)
	return uintptr(unsafe.Pointer(value))
}

// PinString is Pin for a C copy of text.
func PinString(pinner *runtime.Pinner, text string) uintptr {
	return Pin(pinner, &append([]byte(text), 0)[0])
}

// String copies a C string.
func String(address uintptr) string { return C.GoString((*C.char)(Pointer(address))) }

// Pointer converts the address of memory that its owner keeps alive and in place.
func Pointer(address uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&address)) }

// Bytes views such memory.
// Inlined into a copy of constant size, it crashes the compiler of Go 1.26.
//
//go:noinline
func Bytes(address uintptr, count int64) []byte {
	return unsafe.Slice((*byte)(Pointer(address)), count)
}
