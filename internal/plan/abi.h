/* What a CPU kernel and the runtime know of each other. It includes nothing, to compile quickly.
 *
 * A kernel is a halgo_kernel. Each word of args holds a buffer's address or, in its low bytes, a
 * scalar. Every function that returns int gives 0 on success; on anything else the caller frees
 * what it allocated and returns the same. The runtime has recorded the reason. */
#ifndef HALGO_ABI_H
#define HALGO_ABI_H

typedef struct halgo_call halgo_call;
typedef int (*halgo_kernel)(halgo_call *call, const unsigned long long *args);
typedef int (*halgo_task)(halgo_call *call, int index, void *closure);

/* The runtime keeps the rest of a call's state behind these fields. */
struct halgo_call {
  /* Memory aligned to at least 32 bytes, or null after recording the failure. */
  void *(*allocate)(halgo_call *call, long long bytes);
  void (*release)(halgo_call *call, void *address);
  /* Runs task for min <= index < min + extent. Calls may nest. */
  int (*parallel_for)(halgo_call *call, halgo_task task, int min, int extent, void *closure);
  /* Reports Program.Sites[site]. A failure site always returns non-zero. */
  int (*event)(halgo_call *call, int site, const unsigned long long *operands);
  /* Says whether to go on, after stop was seen to be set. It touches none of the kernel's memory. */
  int (*attend)(halgo_call *call);
  /* Set when the call has failed, is cancelled or wants attention. Loops that can run long poll it. */
  volatile int stop;
};

/* The most that one kernel or task keeps on its thread's stack. */
#define HALGO_STACK_BYTES (128 * 1024)

#endif
