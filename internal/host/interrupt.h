/* How C code stops calls, or gets their attention. */
#ifndef HALGO_INTERRUPT_H
#define HALGO_INTERRUPT_H

#include <stdbool.h>

/* Stops every running call that is Interruptible. A signal handler may call it. */
void halgo_interrupt(void);

/* Has those calls run poll soon, on the thread whose pthread_t is given, and stop if it returns
 * true. A signal handler may call this too. */
void halgo_request_poll(unsigned long thread, bool (*poll)(void));

#endif
