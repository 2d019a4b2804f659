package native

/*
#include <stdint.h>

#ifdef __x86_64__
#define HALGO_WORD_REGISTERS 6
#define HALGO_REGISTERS(a) a[0], a[1], a[2], a[3], a[4], a[5]
#define HALGO_REGISTER_TYPES uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t
#else
#define HALGO_WORD_REGISTERS 8
#define HALGO_REGISTERS(a) a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]
#define HALGO_REGISTER_TYPES uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t
#endif
#define HALGO_EIGHT(a) (a)[0], (a)[1], (a)[2], (a)[3], (a)[4], (a)[5], (a)[6], (a)[7]

typedef struct { uint64_t words[HALGO_WORD_REGISTERS], stack[32]; double floats[8]; } halgo_foreign_arguments;

// On Linux's 64-bit ABIs, words and floats fill their own registers, and the rest share the stack in order.
static int halgo_call_foreign(uintptr_t function, halgo_foreign_arguments *a) {
	typedef int (*any)(HALGO_REGISTER_TYPES, double, double, double, double, double, double, double, double, ...);
	uint64_t *s = a->stack;
	return ((any)function)(HALGO_REGISTERS(a->words), HALGO_EIGHT(a->floats),
		HALGO_EIGHT(s), HALGO_EIGHT(s + 8), HALGO_EIGHT(s + 16), HALGO_EIGHT(s + 24));
}
*/
import "C"

import "math"

// MaxArguments is the most that CallForeign takes.
const MaxArguments = len(C.halgo_foreign_arguments{}.stack)

// Argument is an integer, an address, or the bits of a float or a double.
type Argument struct {
	Bits    uint64
	IsFloat bool
}

// CallForeign calls a C function that returns an int. Unlike Call, it passes floats, and the function
// may call Go.
func CallForeign(function uintptr, args []Argument) int32 {
	var placed C.halgo_foreign_arguments
	words, floats, stack := placed.words[:], placed.floats[:], placed.stack[:]
	for _, arg := range args {
		switch {
		case arg.IsFloat && len(floats) > 0:
			floats[0], floats = C.double(math.Float64frombits(arg.Bits)), floats[1:]
		case !arg.IsFloat && len(words) > 0:
			words[0], words = C.uint64_t(arg.Bits), words[1:]
		default:
			stack[0], stack = C.uint64_t(arg.Bits), stack[1:]
		}
	}
	return int32(C.halgo_call_foreign(C.uintptr_t(function), &placed))
}
