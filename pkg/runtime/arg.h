/* What C code needs to call a pipeline through Go with no conversion. arg.go explains the fields. */
#ifndef HALGO_ARG_H
#define HALGO_ARG_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  int64_t min, extent, stride;
} halgo_dim;

enum {
  HALGO_ARRAY = 1,
  HALGO_READ_ONLY = 2,
  HALGO_ON_DEVICE = 4,
  HALGO_MANAGED = 8,
  HALGO_HAS_STREAM = 16,
  HALGO_REJOIN = 32,
  HALGO_UNALLOCATED = 64,
};

typedef struct {
  uint64_t data;
  const halgo_dim *dims;
  uintptr_t stream;
  int32_t rank, device;
  uint8_t code, bits;
  uint16_t flags;
} halgo_arg;

/* repeat.go explains these. */
enum { HALGO_REPEAT_ARGS = 12, HALGO_REPEAT_WORDS = 48 };

typedef struct {
  uintptr_t launch_kernel, get_context, get_context_id, kernel;
  uint64_t context_id;
  uint32_t grid[3], threads[3], shared_bytes;
  int32_t zeros;
} halgo_direct_launch;

typedef struct {
  halgo_direct_launch launch;
  uint64_t words[HALGO_REPEAT_WORDS];
  int8_t sources[HALGO_REPEAT_WORDS];
  struct {
    int64_t low, bytes;
  } spans[HALGO_REPEAT_ARGS];
  uint32_t pinned;
  int32_t word_count;
} halgo_repeat;

/* Stops every running call that is Interruptible. A signal handler may call it. */
void halgo_interrupt(void);

/* Has those calls run poll soon, on the thread whose pthread_t is given, and stop if it returns
 * true. A signal handler may call this too. */
void halgo_request_poll(unsigned long thread, bool (*poll)(void));

#endif
