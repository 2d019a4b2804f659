// What the files of the call path share.
//
// A forked child goes on using the types and functions of the first copy of the library, whose C still works.
// Only `library` changes, to point at the Go of a fresh copy.
#ifndef HALGO_CALLS_H
#define HALGO_CALLS_H

#include "arrays.h"
#include "pybind/request.h"

#pragma GCC visibility push(hidden)

extern const halgo_entries *library;  // NULL until Python connects it, and again after a fork
extern long forks;                    // counts them

// Fills in the request's options from a halgo._hooks.Binding, which must outlive the request.
int bind_request(halgo_request *request, PyObject *binding);

// Enters Go with the GIL released, and turns a failure into an exception.
int enter_library(halgo_request *request);

// Calls halgo._callpath.prepare_cuda, once in each process.
int prepare_cuda(void);

// Reports whether this is the thread that runs Python's signal handlers, and if so has them run during its next call.
bool watch_interrupts(void);

// Follows that call if it did. Returns -1, with the exception set, if a handler raised.
int unwatch_interrupts(void);

#pragma GCC visibility pop

#endif
