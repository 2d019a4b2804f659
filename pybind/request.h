// What the C call path and Go know of each other. It does not need Python's headers.
#ifndef HALGO_REQUEST_H
#define HALGO_REQUEST_H

#include <stdbool.h>
#include <stdint.h>

#include "../pkg/runtime/arg.h"

// Python learns the names and numbers of the operations and hooks from these two lists.
// clang-format off
#define HALGO_OPERATIONS(X)                                                      \
    X(run) X(check) X(precompile)                         /* on a Callable */    \
    X(output_bounds) X(input_bounds)                                             \
    X(interpret)                                          /* on a Pipeline */    \
    X(malloc_managed)                                     /* on nothing */       \
    X(device_malloc) X(copy_to_device) X(copy_to_host) X(device_sync) X(device_free) X(download) /* on a Buffer */

#define HALGO_HOOKS(X)                                                                                   \
    X(print) X(error) X(trace) X(malloc) X(free) X(do_par_for) X(do_task) X(cuda_acquire_context)        \
    X(cuda_release_context) X(cuda_get_stream) X(device_malloc) X(device_free)                           \
    X(get_symbol) X(load_library) X(get_library_symbol) X(before_compile)
// clang-format on

#define HALGO_OPERATION_CONSTANT(name) halgo_operation_##name,
#define HALGO_HOOK_CONSTANT(name) halgo_hook_##name,
enum { HALGO_OPERATIONS(HALGO_OPERATION_CONSTANT) };
enum { HALGO_HOOKS(HALGO_HOOK_CONSTANT) };

// Whom a hook calls. The addresses are those of Python objects.
typedef struct {
    uintptr_t binding;    // a halgo._calls.hooks.Binding, or 0 until a hook needs one
    uintptr_t framework;  // of the device arrays, if it has an allocator; otherwise 0
    int32_t device;       // of those arrays
} halgo_listener;

// Calls a hook with the GIL. On false, the listener's binding holds the exception.
typedef bool (*halgo_trampoline)(halgo_listener *listener, int hook, int64_t scope, uint64_t first, uint64_t second,
                                 const char *text, int64_t text_length, uint64_t *result);

enum { HALGO_SUCCEEDED, HALGO_FAILED, HALGO_HOOK_RAISED, HALGO_WAS_INTERRUPTED };

// One entry into Go.
typedef struct {
    int32_t operation;
    int64_t target;  // the ID of what it operates on
    int32_t count;
    halgo_arg *args;
    int64_t *buffers;  // NULL, or for each argument 0 or the ID of a runtime.Buffer

    halgo_listener listener;
    uint32_t hooks;  // a bit for each that Python overrides
    uintptr_t cuda_context, stream;
    int32_t device;  // negative to leave it open
    bool has_stream, interruptible;

    // Go fills in the rest.
    char *message;        // after HALGO_FAILED, from malloc
    uintptr_t raised_by;  // after HALGO_HOOK_RAISED, the binding
    uintptr_t used_context, used_stream;
    int32_t used_device;
} halgo_request;

// The functions of one copy of the library. A forked child has a second copy.
typedef struct {
    int (*enter)(halgo_request *request);
    void (*interrupt)(void);
    void (*request_poll)(unsigned long thread, bool (*poll)(void));
} halgo_entries;

#endif
