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

// The base class of halgo._calls.hooks.Binding: what a caller brings to one call.
typedef struct {
    PyObject_HEAD
    PyObject *hooks;    // a dictionary from names to functions
    PyObject *stream;   // as the caller gave it
    PyObject *error;    // the first exception that a hook raised, or NULL
    PyObject *scratch;  // for Python's own use
    unsigned long long cuda_context, stream_handle;
    int device;  // negative to leave it open
    bool has_stream;
} BindingObject;

// Returns a new Binding. context and stream may be None, and pipeline_hooks NULL.
PyObject *new_binding(PyObject *context, PyObject *stream, PyObject *pipeline_hooks);

// Sets *binding to a new Binding, or to NULL if the call takes every default.
int bind_call(PyObject *context, PyObject *stream, PyObject *pipeline_hooks, PyObject **binding);

// Gives up a reference to a Binding, or does nothing for NULL.
void drop_binding(PyObject *binding);

// Fills in the request's options from a Binding, which must outlive the request.
int bind_request(halgo_request *request, PyObject *binding);

// Python 3.11 does not hand vectorcall down to a class written in Python.
static inline void inherit_vectorcall(PyTypeObject *type) {
    if (type->tp_call == PyVectorcall_Call) {
        type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    }
}

// Enters Go with the GIL released, and turns a failure into an exception.
int enter_library(halgo_request *request);

// Calls halgo._calls.callpath.prepare_cuda, once in each process.
int prepare_cuda(void);

// Reports whether this is the thread that runs Python's signal handlers, and if so has them run during its next call.
bool watch_interrupts(void);

// Follows that call if it did. Returns -1, with the exception set, if a handler raised.
int unwatch_interrupts(void);

#pragma GCC visibility pop

#endif
