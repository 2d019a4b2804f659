// One call of a pipeline, from Python's values to Go's answer.
#ifndef HALGO_INVOCATION_H
#define HALGO_INVOCATION_H

#include "calls.h"

#pragma GCC visibility push(hidden)

// One argument of a pipeline. The references are borrowed from the tuple that the signature was made from.
typedef struct {
    PyObject *name;     // as a keyword
    PyObject *subject;  // in messages
    PyObject *fixed;    // the value of an argument that callers do not pass, or NULL
    element_type type;
    bool is_array, is_output;
} parameter;

typedef struct {
    int64_t target;  // the ID of the object in Go
    bool uses_gpu;   // wherever the arrays are
    int count;
    parameter *parameters;
} signature;

// Performs an operation with a value for each parameter. readings is NULL, or has for each NULL or what was read of it
// already. binding may be NULL. Buffers on the host get a copy on the device if the pipeline runs there: inputs always,
// and outputs if mirror_outputs. A bounds query returns each argument's dimensions, a run that was given a Buffer with
// no memory NotImplemented, and anything else None.
PyObject *invoke(const signature *signature, int operation, PyObject *const *values,
                 const array_reading *const *readings, PyObject *binding, bool mirror_outputs);

// Calls a halgo.Callable with count arguments by position, and readings of them as for invoke.
PyObject *run_callable(PyObject *callable, PyObject *const *args, const array_reading *const *readings, int count,
                       PyObject *context, PyObject *stream);

#pragma GCC visibility pop

#endif
