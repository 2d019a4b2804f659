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

// Reports whether this thread is the one that Ctrl-C stops, and sees to it that Ctrl-C reaches Go.
bool watch_interrupts(void);

#pragma GCC visibility pop

#endif
