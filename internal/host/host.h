/* The parts of the runtime that kernels call without entering Go. */
#ifndef HALGO_HOST_H
#define HALGO_HOST_H

#include <stdint.h>

#include "abi.h"
#include "interrupt.h"

/* Why halgo_call.stop is set. */
enum { HALGO_FAILED = 1, HALGO_INTERRUPTED = 2, HALGO_POLL_REQUESTED = 3 };

/* Of the host memory that halgo allocates. */
enum { HALGO_HOST_ALIGNMENT = 64 };

/* The C half of a call. Frames are reused and never freed, so a signal handler can walk them. */
typedef struct halgo_frame {
  halgo_call call;
  uintptr_t owner;         /* a cgo.Handle */
  long long refused_bytes; /* the size of an allocation that failed, or 0 */
  int interruptible;
  int exact; /* allocate with no slack or reuse, so that a sanitizer sees every overrun */
  int taken;
  struct halgo_frame *next;
} halgo_frame;

halgo_frame *halgo_take_frame(uintptr_t owner);
void halgo_return_frame(halgo_frame *frame);
/* Makes the poll that was requested, if this is the thread for it. Returns non-zero if the call has stopped. */
int halgo_attend(halgo_call *call);
/* The defaults of halgo_call's allocate and release. */
void *halgo_call_allocate(halgo_call *call, long long bytes);
void halgo_call_release(halgo_call *call, void *address);
/* Chooses between Go's handlers and the C defaults. */
void halgo_route(halgo_frame *frame, int memory_in_go, int threads_in_go);
int halgo_run_kernel(uintptr_t kernel, uintptr_t frame, uintptr_t args);
int halgo_run_task(halgo_task task, halgo_frame *frame, int index, uintptr_t closure);
/* Runs the Go Task behind a cgo.Handle on the thread pool. */
void halgo_parallel_in_go(int min, int extent, uintptr_t handle);

void halgo_set_allocation_limit(long long bytes);
/* Aligned memory with slack on both sides, or null. */
void *halgo_allocate(long long bytes);
void halgo_release(void *address);
void halgo_release_spare_memory(void);

void halgo_set_threads(int count);
/* Has the threads that wait for their loops look at their calls' stop. */
void halgo_wake_owners(void);
int halgo_parallel_for(halgo_call *call, halgo_task task, int min, int extent, void *closure);

#endif
