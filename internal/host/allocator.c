/* The default host allocator. It keeps large blocks for later calls, because the page faults of a
 * fresh block can cost more than the pipeline that uses it. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "host.h"

enum {
  MARGIN = HALGO_HOST_ALIGNMENT, /* before and after each block */
  LARGE_BYTES = 64 << 10,
  PAGE_BYTES = 4 << 10,
  HUGE_BYTES = 4 << 20,
  MAX_SPARE_BLOCKS = 256,
  MAX_SPARE_BYTES = 1 << 30,
  COLOURS = 13,
  COLOUR_BYTES = 5 * MARGIN,
};

/* Lies just before the address that is handed out. */
typedef struct {
  void *start;
  long long capacity;
} header;

static atomic_llong limit;
static atomic_uint next_colour;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static header *spare[MAX_SPARE_BLOCKS]; /* oldest first */
static int spare_count;
static long long spare_bytes;

static void lock_spares(void) { pthread_mutex_lock(&lock); }
static void unlock_spares(void) { pthread_mutex_unlock(&lock); }

__attribute__((constructor)) static void survive_fork(void) {
  pthread_atfork(lock_spares, unlock_spares, unlock_spares);
}

void halgo_set_allocation_limit(long long bytes) { limit = bytes; }

static header *remove_spare(int index) {
  header *block = spare[index];
  spare_count--;
  spare_bytes -= block->capacity;
  memmove(&spare[index], &spare[index + 1], (spare_count - index) * sizeof *spare);
  return block;
}

/* The tightest spare block, and among equals the last used, which is the likeliest to be cached. */
static header *reuse(long long bytes) {
  lock_spares();
  int best = -1;
  for (int i = spare_count - 1; i >= 0; i--) {
    long long capacity = spare[i]->capacity;
    if (capacity >= bytes && capacity / 2 <= bytes && (best < 0 || capacity < spare[best]->capacity)) best = i;
  }
  header *block = best < 0 ? NULL : remove_spare(best);
  unlock_spares();
  return block;
}

static header *make(long long bytes) {
  /* Large blocks start at different offsets in a page, lest equal rows of each share cache sets. */
  size_t offset = MARGIN + (bytes < LARGE_BYTES ? 0 : next_colour++ % COLOURS * COLOUR_BYTES);
  char *start = malloc(offset + bytes + 2 * MARGIN);
  if (!start) return NULL;
  uintptr_t address = ((uintptr_t)start + offset + MARGIN - 1) & -(uintptr_t)MARGIN;
  if (bytes >= HUGE_BYTES) {
    madvise((void *)((address + PAGE_BYTES) & -(uintptr_t)PAGE_BYTES), bytes - PAGE_BYTES, MADV_HUGEPAGE);
  }
  header *block = (header *)address - 1;
  *block = (header){start, bytes};
  return block;
}

void *halgo_allocate(long long bytes) {
  if (bytes < 0 || bytes > limit) return NULL;
  header *block = bytes >= LARGE_BYTES ? reuse(bytes) : NULL;
  if (!block) block = make(bytes);
  if (!block) {
    halgo_release_spare_memory();
    block = make(bytes);
  }
  return block ? block + 1 : NULL;
}

void halgo_release(void *address) {
  if (!address) return;
  header *block = (header *)address - 1;
  if (block->capacity < LARGE_BYTES || block->capacity > MAX_SPARE_BYTES) {
    free(block->start);
    return;
  }
  lock_spares();
  while (spare_count == MAX_SPARE_BLOCKS || spare_bytes + block->capacity > MAX_SPARE_BYTES) {
    free(remove_spare(0)->start);
  }
  spare[spare_count++] = block;
  spare_bytes += block->capacity;
  unlock_spares();
}

void halgo_release_spare_memory(void) {
  lock_spares();
  while (spare_count) free(remove_spare(spare_count - 1)->start);
  unlock_spares();
}
