/* Runs kernels of the library argv[1] on the arguments that stdin holds, and prints what they leave.
 * Everything is in 64-bit words; run.go has the other half of the protocol. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "abi.h"

typedef unsigned long long word;
enum { MOST = 64, THREADS = 3, STOPPING_SITE = 99, LARGEST_ALLOCATION = 1 << 20 };

static _Atomic word live_allocations;
static word events[4096], event_count;

static void *allocate(halgo_call *call, long long bytes) {
  if (bytes > LARGEST_ALLOCATION) return call->stop = 7, NULL;
  live_allocations++;
  return aligned_alloc(32, (bytes + 31) / 32 * 32);
}

static void release(halgo_call *call, void *address) {
  (void)call;
  live_allocations--;
  free(address);
}

/* Records the site and its first operand. Sites past STOPPING_SITE fail with their number. */
static int event(halgo_call *call, int site, const word *operands) {
  events[event_count++] = site;
  events[event_count++] = operands[0];
  if (site == STOPPING_SITE) call->stop = site;
  return site > STOPPING_SITE ? site : 0;
}

static int attend(halgo_call *call) { return call->stop; }

struct loop {
  halgo_call *call;
  halgo_task task;
  void *closure;
  int end;
  _Atomic int next, status;
};

static void *work(void *argument) {
  struct loop *loop = argument;
  for (int index, status; (index = loop->next++) < loop->end;)
    if ((status = loop->task(loop->call, index, loop->closure))) loop->status = status;
  return NULL;
}

static int parallel_for(halgo_call *call, halgo_task task, int min, int extent, void *closure) {
  struct loop loop = {call, task, closure, min + extent, min, 0};
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, &loop);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  return loop.status;
}

/* Memory that starts or ends at a page that cannot be touched. */
static char *guarded(word bytes, int at_end) {
  word page = getpagesize(), size = (bytes + page - 1) / page * page;
  char *start = (char *)mmap(NULL, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + page;
  mprotect(start, size, PROT_READ | PROT_WRITE);
  return at_end ? start + size - bytes : start;
}

static word get(void) {
  word w;
  if (fread(&w, sizeof w, 1, stdin) != 1) exit(0);
  return w;
}

static void put(word w) { fwrite(&w, sizeof w, 1, stdout); }

int main(int argc, char **argv) {
  if (argc != 2) return EXIT_FAILURE;
  void *library = dlopen(argv[1], RTLD_NOW);
  if (!library) return fputs(dlerror(), stderr), 1;
  for (;;) {
    char name[32];
    word args[MOST], sizes[MOST];
    sprintf(name, "k%llu", get());
    word at_end = get(), buffers = get(), scalars = get();
    for (word i = 0; i < buffers; i++) {
      sizes[i] = get();
      args[i] = (word)guarded(sizes[i], at_end);
      if (fread((void *)args[i], 1, sizes[i], stdin) != sizes[i]) return 1;
    }
    for (word i = 0; i < scalars; i++) args[buffers + i] = get();

    halgo_call call = {allocate, release, parallel_for, event, attend, 0};
    event_count = 0;
    put(((halgo_kernel)dlsym(library, name))(&call, args));
    put(live_allocations);
    put(event_count);
    fwrite(events, sizeof(word), event_count, stdout);
    for (word i = 0; i < buffers; i++) fwrite((void *)args[i], 1, sizes[i], stdout);
    fflush(stdout);
  }
}
