// Gives the library the exception class that every failed facade call raises.
#include <Python.h>

PyObject *halgo_error;

int halgo_init_errors(PyObject *module) {
    (void)module;
    PyObject *errors = PyImport_ImportModule("halgo._go.errors");
    if (errors == NULL) {
        return -1;
    }
    halgo_error = PyObject_GetAttrString(errors, "HalideError");
    Py_DECREF(errors);
    return halgo_error == NULL ? -1 : 0;
}
