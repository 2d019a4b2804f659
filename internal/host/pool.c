/* The thread pool. The thread that starts a loop, its owner, works on it too, so nested loops and
 * any number of callers make progress whatever the workers are doing. */
#define _GNU_SOURCE
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "../native/floatmode.h"
#include "host.h"

enum {
  MAX_THREADS = 1024,
  STACK_BYTES = 64 * HALGO_STACK_BYTES,
  SPIN_NANOSECONDS = 100 * 1000, /* long enough to bridge the gap between a pipeline's loops */
  SPINS_PER_YIELD = 64,
  MAX_RANGES = 64,
  CLAIMS_PER_RANGE = 4, /* a claim takes one such part of what is left */
};

/* Iterations that one thread has first call on. It has the same ones in the next loop of that length, whose data are
 * then likely to be in its own cache. */
typedef struct {
  _Alignas(64) atomic_int next;
  int end;
} range;

typedef struct loop {
  halgo_call *call;
  halgo_task task;
  void *closure;
  int min, depth, range_count;
  range *ranges;
  unsigned float_mode; /* the owner's */
  struct loop *older;
  _Alignas(64) atomic_int handed_out; /* every iteration has been */
  atomic_int helpers, result;
} loop;

/* A place to sleep. */
typedef struct {
  _Alignas(64) atomic_uint rings;
  atomic_int sleepers;
} bell;

static struct pool {
  _Alignas(64) atomic_int locked;
  loop *newest;
  _Alignas(64) atomic_uint posted; /* counts the loops ever started */
  atomic_int workers;
  bell idle, owners;
} pool;

static atomic_uint thread_count = 1;
static atomic_uint configurations; /* counts the calls of halgo_set_threads */

static __thread int seat;  /* a worker's number, or 0 */
static __thread int depth; /* of the loop whose iteration this thread is running */

static void futex(atomic_uint *word, int operation, unsigned value) {
  syscall(SYS_futex, word, operation, value, NULL, NULL, 0);
}

/* Returns whether it gave up the core. */
static int relax(int spins) {
  if (spins % SPINS_PER_YIELD == 0) return sched_yield(), 1;
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
  return 0;
}

static void lock(void) {
  for (int spins = 1; pool.locked || atomic_exchange(&pool.locked, 1); spins++) relax(spins);
}

static void unlock(void) { atomic_store_explicit(&pool.locked, 0, memory_order_release); }

static void ring(bell *b, int count) {
  if (!b->sleepers) return;
  b->rings++;
  futex(&b->rings, FUTEX_WAKE_PRIVATE, count);
}

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int has_news(unsigned posted, loop *own) {
  return pool.posted != posted || (own && (!own->helpers || own->call->stop == HALGO_POLL_REQUESTED));
}

/* Waits for a new loop, for the helpers of own to leave, or for its call to want a poll. It may return early. */
static void await(bell *b, unsigned posted, loop *own) {
  long long deadline = 0;
  for (int spins = 1; !has_news(posted, own); spins++) {
    if (!relax(spins)) continue;
    if (!deadline) deadline = now() + SPIN_NANOSECONDS;
    if (now() < deadline) continue;
    b->sleepers++;
    unsigned rings = b->rings;
    if (!has_news(posted, own)) futex(&b->rings, FUTEX_WAIT_PRIVATE, rings);
    b->sleepers--;
    return;
  }
}

/* Claims shrinking runs of iterations: long ones keep neighbours on one core, short ones even out the end. */
static void work_through(loop *l, range *r) {
  for (int first = r->next; first < r->end && !l->result;) {
    int end = first + (r->end - first - 1) / CLAIMS_PER_RANGE + 1;
    if (!atomic_compare_exchange_weak(&r->next, &first, end)) continue;
    for (; first < end; first++) {
      int result = l->call->stop ? halgo_attend(l->call) : 0;
      if (!result) result = l->task(l->call, l->min + first, l->closure);
      if (result) {
        l->result = result;
        return;
      }
    }
    first = r->next;
  }
}

/* Takes its own range, and then what is left of the others. */
static void work(loop *l) {
  int outer = depth;
  depth = l->depth;
  for (int i = 0; i < l->range_count && !l->handed_out; i++) work_through(l, &l->ranges[(seat + i) % l->range_count]);
  l->handed_out = 1;
  depth = outer;
}

/* Works on the oldest loop with iterations left, if any. A waiting owner takes only deeper loops
 * of its own call, which bounds its stack and keeps other callers' handlers off its thread. */
static int help(loop *own) {
  loop *chosen = NULL;
  lock();
  for (loop *l = pool.newest; l; l = l->older) {
    if (!l->handed_out && (!own || (l->call == own->call && l->depth > own->depth))) chosen = l;
  }
  if (chosen) chosen->helpers++;
  unlock();
  if (!chosen) return 0;
  unsigned own_mode = halgo_swap_float_mode(chosen->float_mode);
  work(chosen);
  halgo_swap_float_mode(own_mode);
  if (--chosen->helpers == 0) ring(&pool.owners, INT_MAX);
  return 1;
}

/* Setting a process's affinity moves only its first thread. */
static void follow_affinity(void) {
  cpu_set_t mask;
  if (sched_getaffinity(getpid(), sizeof mask, &mask) == 0) sched_setaffinity(0, sizeof mask, &mask);
}

static void *worker(void *number) {
  pthread_setname_np(pthread_self(), "halgo");
  seat = (uintptr_t)number;
  for (unsigned followed = 0;;) {
    if (followed != configurations) {
      followed = configurations;
      follow_affinity();
    }
    unsigned threads = thread_count, posted = pool.posted;
    if ((uintptr_t)number >= threads) {
      futex(&thread_count, FUTEX_WAIT_PRIVATE, threads);
    } else if (!help(NULL)) {
      await(&pool.idle, posted, NULL);
    }
  }
  return NULL;
}

/* If threads cannot be made, loops run on those there are. */
static void start_workers(int wanted) {
  /* Signals meant for the process should reach the threads that wait for them. */
  sigset_t blocked, previous;
  sigfillset(&blocked);
  int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGPROF};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  for (int count = pool.workers; count < wanted; count = pool.workers) {
    pthread_t thread;
    if (atomic_compare_exchange_strong(&pool.workers, &count, count + 1)) {
      pthread_create(&thread, &attributes, worker, (void *)(uintptr_t)(count + 1));
    }
  }
  pthread_attr_destroy(&attributes);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static void forget_threads(void) { pool = (struct pool){0}; }

__attribute__((constructor)) static void survive_fork(void) { pthread_atfork(NULL, NULL, forget_threads); }

void halgo_set_threads(int count) {
  thread_count = count < 1 ? 1 : count > MAX_THREADS ? MAX_THREADS : count;
  configurations++;
  futex(&thread_count, FUTEX_WAKE_PRIVATE, INT_MAX);
  ring(&pool.idle, INT_MAX);
}

void halgo_wake_owners(void) { ring(&pool.owners, INT_MAX); }

int halgo_parallel_for(halgo_call *call, halgo_task task, int min, int extent, void *closure) {
  if (extent <= 0) return 0;
  int threads = thread_count, count = threads < extent ? threads : extent;
  if (count > MAX_RANGES) count = MAX_RANGES;
  range ranges[count];
  for (long long i = 0; i < count; i++) {
    atomic_init(&ranges[i].next, extent * i / count);
    ranges[i].end = extent * (i + 1) / count;
  }
  loop l = {.call = call,
            .task = task,
            .closure = closure,
            .min = min,
            .depth = depth + 1,
            .range_count = count,
            .ranges = ranges,
            .float_mode = halgo_float_mode()};
  if (count == 1) {
    work(&l);
    return l.result;
  }
  if (pool.workers < threads - 1) start_workers(threads - 1);
  lock();
  l.older = pool.newest;
  pool.newest = &l;
  unlock();
  pool.posted++;
  ring(&pool.idle, extent - 1);
  if (l.depth > 1) ring(&pool.owners, INT_MAX);

  work(&l);

  lock();
  loop **link = &pool.newest;
  while (*link != &l) link = &(*link)->older;
  *link = l.older;
  unlock();
  for (unsigned posted = pool.posted; l.helpers; posted = pool.posted) {
    if (call->stop) halgo_attend(call);
    if (!help(&l)) await(&pool.owners, posted, &l);
  }
  return l.result;
}
