/* Frames, and the functions behind halgo_call. */
#include <pthread.h>
#include <stdlib.h>

#include "_cgo_export.h"
#include "host.h"

/* Frames of different calls share no cache line. */
enum { FRAME_BYTES = 128 };
_Static_assert(sizeof(halgo_frame) <= FRAME_BYTES, "a frame outgrew its block");

static halgo_frame *frames;

void *halgo_call_allocate(halgo_call *call, long long bytes) {
  halgo_frame *frame = (halgo_frame *)call;
  void *address = NULL;
  if (!frame->exact) {
    address = halgo_allocate(bytes);
  } else if (bytes < 0 || posix_memalign(&address, HALGO_HOST_ALIGNMENT, bytes ? bytes : 1)) {
    address = NULL;
  }
  if (!address) {
    frame->refused_bytes = bytes ? bytes : 1;
    call->stop = HALGO_FAILED;
  }
  return address;
}

void halgo_call_release(halgo_call *call, void *address) {
  (((halgo_frame *)call)->exact ? free : halgo_release)(address);
}

static uintptr_t owner(halgo_call *call) { return ((halgo_frame *)call)->owner; }

static void *allocate_in_go(halgo_call *call, long long bytes) { return (void *)halgoAllocate(owner(call), bytes); }

static void release_in_go(halgo_call *call, void *address) { halgoRelease(owner(call), (uintptr_t)address); }

static int parallel_for_in_go(halgo_call *call, halgo_task task, int min, int extent, void *closure) {
  return halgoParallelFor(owner(call), task, min, extent, (uintptr_t)closure);
}

static int event(halgo_call *call, int site, const unsigned long long *operands) {
  return halgoEvent(owner(call), site, (unsigned long long *)operands);
}

void halgo_route(halgo_frame *frame, int memory_in_go, int threads_in_go) {
  frame->call.allocate = memory_in_go ? allocate_in_go : halgo_call_allocate;
  frame->call.release = memory_in_go ? release_in_go : halgo_call_release;
  frame->call.parallel_for = threads_in_go ? parallel_for_in_go : halgo_parallel_for;
}

static halgo_frame *first_frame(void) { return __atomic_load_n(&frames, __ATOMIC_ACQUIRE); }

halgo_frame *halgo_take_frame(uintptr_t handle) {
  halgo_frame *frame = first_frame();
  while (frame && __atomic_exchange_n(&frame->taken, 1, __ATOMIC_ACQUIRE)) frame = frame->next;
  if (!frame) {
    frame = aligned_alloc(FRAME_BYTES, FRAME_BYTES);
    if (!frame) return NULL;
    *frame = (halgo_frame){.call.event = event, .call.attend = halgo_attend, .taken = 1, .next = first_frame()};
    while (!__atomic_compare_exchange_n(&frames, &frame->next, frame, 0, __ATOMIC_RELEASE, __ATOMIC_ACQUIRE)) {
    }
  }
  frame->owner = handle;
  halgo_route(frame, 0, 0);
  return frame;
}

void halgo_return_frame(halgo_frame *frame) { __atomic_store_n(&frame->taken, 0, __ATOMIC_RELEASE); }

void halgo_interrupt(void) {
  for (halgo_frame *frame = first_frame(); frame; frame = frame->next) {
    if (__atomic_load_n(&frame->interruptible, __ATOMIC_ACQUIRE)) frame->call.stop = HALGO_INTERRUPTED;
  }
}

static _Atomic unsigned long polling_thread;
static bool (*_Atomic poll_function)(void);

static bool change_stop(halgo_call *call, int from, int to) {
  return __atomic_compare_exchange_n(&call->stop, &from, to, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

void halgo_request_poll(unsigned long thread, bool (*poll)(void)) {
  polling_thread = thread;
  poll_function = poll;
  for (halgo_frame *frame = first_frame(); frame; frame = frame->next) {
    if (__atomic_load_n(&frame->interruptible, __ATOMIC_ACQUIRE) &&
        change_stop(&frame->call, 0, HALGO_POLL_REQUESTED)) {
      halgo_wake_owners();
    }
  }
}

int halgo_attend(halgo_call *call) {
  if (!((halgo_frame *)call)->interruptible) {
    change_stop(call, HALGO_POLL_REQUESTED, 0); /* it was meant for the frame's last call */
  } else if (pthread_self() == polling_thread && change_stop(call, HALGO_POLL_REQUESTED, 0) && poll_function()) {
    call->stop = HALGO_INTERRUPTED;
  }
  int stop = call->stop;
  return stop == HALGO_POLL_REQUESTED ? 0 : stop;
}

int halgo_run_kernel(uintptr_t kernel, uintptr_t frame, uintptr_t args) {
  return ((halgo_kernel)kernel)((halgo_call *)frame, (const unsigned long long *)args);
}

int halgo_run_task(halgo_task task, halgo_frame *frame, int index, uintptr_t closure) {
  return task(&frame->call, index, (void *)closure);
}

static int task_in_go(halgo_call *call, int index, void *handle) {
  (void)call;
  return halgoTask((uintptr_t)handle, index);
}

void halgo_parallel_in_go(int min, int extent, uintptr_t handle) {
  halgo_call call = {0};
  halgo_parallel_for(&call, task_in_go, min, extent, (void *)handle);
}
