/* A thread's floating-point mode: how it rounds, and whether it flushes denormals to zero. */
#ifndef HALGO_FLOATMODE_H
#define HALGO_FLOATMODE_H

#if defined(__x86_64__)
enum { HALGO_DEFAULT_FLOAT_MODE = 0x1f80, HALGO_FLOAT_EXCEPTION_FLAGS = 0x3f };

static inline unsigned halgo_float_mode(void) { return __builtin_ia32_stmxcsr() & ~HALGO_FLOAT_EXCEPTION_FLAGS; }

static inline void halgo_set_float_mode(unsigned mode) {
  __builtin_ia32_ldmxcsr(mode | (__builtin_ia32_stmxcsr() & HALGO_FLOAT_EXCEPTION_FLAGS));
}
#else
enum { HALGO_DEFAULT_FLOAT_MODE = 0 };

static inline unsigned halgo_float_mode(void) {
  unsigned long mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

static inline void halgo_set_float_mode(unsigned mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"((unsigned long)mode));
}
#endif

/* Sets the mode, and returns the one before. */
static inline unsigned halgo_swap_float_mode(unsigned mode) {
  unsigned previous = halgo_float_mode();
  if (previous != mode) halgo_set_float_mode(mode);
  return previous;
}

#endif
