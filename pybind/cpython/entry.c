// The two crossings: from Python into Go, and from Go's hooks back into Python.
#include "calls.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "internal/host/interrupt.h"

extern int halgoEnter(halgo_request *request);

const halgo_entries *library;
long forks;

static bool cuda_is_prepared;
static PyObject *dispatch_name;

// A thread that asks for the GIL while Python ends is killed, which Go's frames on its stack would not survive.
static atomic_bool exiting;
static atomic_int running_hooks, calls_of_exiting_thread;
static pthread_t exiting_thread;

static void after_fork(void) {
    library = NULL;
    forks++;
    cuda_is_prepared = false;
    running_hooks = 0;
}

// Gives up after two seconds, since a hook may be waiting for something that will never come.
static void await_hooks(void) {
    for (int waited = 0; running_hooks > 0 && waited < 2000; waited++) {
        usleep(1000);
    }
}

static int call_helper(const char *name) {
    PyObject *helper = NULL;
    PyObject *result = python_helper(&helper, "halgo._calls.callpath", name) ? PyObject_CallNoArgs(helper) : NULL;
    Py_XDECREF(helper);
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

int prepare_cuda(void) {
    if (!cuda_is_prepared && call_helper("prepare_cuda") < 0) {
        return -1;
    }
    cuda_is_prepared = true;
    return 0;
}

static void raise_failure(int status, halgo_request *request) {
    if (exiting && !pthread_equal(pthread_self(), exiting_thread)) {
        free(request->message);
        PyErr_SetNone(PyExc_SystemExit);  // which ends a daemon thread quietly
    } else if (status == HALGO_FAILED) {
        PyObject *message = PyUnicode_DecodeUTF8(request->message, strlen(request->message), "replace");
        free(request->message);
        if (message != NULL) {
            PyErr_SetObject(halgo_error, message);
            Py_DECREF(message);
        }
    } else if (status == HALGO_WAS_INTERRUPTED) {
        if (PyErr_CheckSignals() == 0) {
            PyErr_SetNone(PyExc_KeyboardInterrupt);
        }
    } else if (request->raised_by == 0) {
        PyErr_NoMemory();  // there was not even room for a binding
    } else {
        PyObject *error = PyObject_CallMethod((PyObject *)request->raised_by, "take_error", NULL);
        if (error != NULL) {
            PyErr_SetObject((PyObject *)Py_TYPE(error), error);
            Py_DECREF(error);
        }
    }
}

int enter_library(halgo_request *request) {
    if (library == NULL && call_helper("connect") < 0) {
        return -1;
    }
    request->interruptible = watch_interrupts();
    // Other exit handlers may run pipelines, and Python does not end before they return.
    bool delays_exit = exiting && pthread_equal(pthread_self(), exiting_thread);
    if (delays_exit) {
        calls_of_exiting_thread++;
    }
    PyThreadState *thread = PyEval_SaveThread();
    int status = library->enter(request);
    if (delays_exit && --calls_of_exiting_thread == 0) {
        await_hooks();
    }
    PyEval_RestoreThread(thread);
    if (request->interruptible && unwatch_interrupts() < 0) {
        free(status == HALGO_FAILED ? request->message : NULL);
        return -1;
    }
    if (status != HALGO_SUCCEEDED) {
        raise_failure(status, request);
        return -1;
    }
    return 0;
}

static PyObject *binding_of(halgo_listener *listener) {
    if (listener->binding == 0) {
        PyObject *binding = new_binding(Py_None, Py_None, NULL);
        if (listener->binding == 0) {
            listener->binding = (uintptr_t)binding;
        } else {
            Py_XDECREF(binding);  // another thread was quicker
        }
    }
    return (PyObject *)listener->binding;
}

// Moves the current exception into the binding. It runs no Python, which a pending signal could interrupt.
static void keep_first_error(PyObject *binding) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback != NULL) {
        PyException_SetTraceback(error, traceback);
    }
    BindingObject *keeper = (BindingObject *)binding;
    if (keeper != NULL && (keeper->error == NULL || keeper->error == Py_None)) {
        Py_XSETREF(keeper->error, Py_NewRef(error));
    }
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
}

static PyObject *dispatch(const halgo_listener *listener, int hook, int64_t scope, uint64_t first, uint64_t second,
                          const char *text, int64_t text_length) {
    enum { COUNT = 8 };
    PyObject *args[COUNT] = {
        Py_NewRef((PyObject *)listener->binding),
        PyLong_FromLong(hook),
        PyLong_FromLongLong(scope),
        PyLong_FromUnsignedLongLong(first),
        PyLong_FromUnsignedLongLong(second),
        PyUnicode_DecodeUTF8(text, text_length, "replace"),
        Py_NewRef(listener->framework ? (PyObject *)listener->framework : Py_None),
        PyLong_FromLong(listener->device),
    };
    PyObject *value = PyErr_Occurred() ? NULL : PyObject_VectorcallMethod(dispatch_name, args, COUNT, NULL);
    for (int i = 0; i < COUNT; i++) {
        Py_XDECREF(args[i]);
    }
    return value;
}

static bool call_hook(halgo_listener *listener, int hook, int64_t scope, uint64_t first, uint64_t second,
                      const char *text, int64_t text_length, uint64_t *result) {
    running_hooks++;
    if (exiting && calls_of_exiting_thread == 0) {
        running_hooks--;
        return false;
    }
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *binding = binding_of(listener), *value = NULL;
    // A pending Ctrl-C fails the call, but must not keep a hook from freeing or releasing what it holds.
    bool cleans_up =
        hook == halgo_hook_free || hook == halgo_hook_device_free || hook == halgo_hook_cuda_release_context;
    bool failed = binding == NULL || (cleans_up && PyErr_CheckSignals() < 0);
    if (failed) {
        keep_first_error(binding);
    }
    if (binding != NULL) {
        value = dispatch(listener, hook, scope, first, second, text, text_length);
    }
    if (value != NULL) {
        *result = PyLong_AsUnsignedLongLongMask(value);
        Py_DECREF(value);
    } else if (binding != NULL) {
        failed = true;
        keep_first_error(binding);
    }
    PyGILState_Release(state);
    running_hooks--;
    return !failed;
}

static PyObject *stop_hooks(PyObject *module, PyObject *unused) {
    exiting_thread = pthread_self();
    exiting = true;
    Py_BEGIN_ALLOW_THREADS await_hooks();
    Py_END_ALLOW_THREADS Py_RETURN_NONE;
}

static PyObject *connect_library(PyObject *module, PyObject *entries) {
    library = PyLong_AsVoidPtr(entries);
    return library == NULL ? NULL : PyLong_FromVoidPtr(call_hook);
}

static PyObject *operate(PyObject *module, PyObject *args) {
    halgo_request request = {0};
    halgo_arg word = {0};
    PyObject *binding;
    if (!PyArg_ParseTuple(args, "iLO|K", &request.operation, &request.target, &binding, &word.data) ||
        bind_request(&request, binding) < 0) {
        return NULL;
    }
    request.args = &word;
    request.count = 1;
    return enter_library(&request) < 0 ? NULL : PyLong_FromUnsignedLongLong(word.data);
}

#define NAME_AND_SPACE(name) #name " "

int halgo_init_entry(PyObject *module) {
    static const halgo_entries entries = {halgoEnter, halgo_interrupt, halgo_request_poll};
    static PyMethodDef functions[] = {
        {"connect_library", connect_library, METH_O, "connect_library(entries) -> the address of the trampoline"},
        {"operate", operate, METH_VARARGS, "operate(operation, target, binding, word=0) -> word"},
        {"stop_hooks", stop_hooks, METH_NOARGS, "Waits for running hooks and refuses new ones: Python is ending."},
        {NULL},
    };
    dispatch_name = PyUnicode_InternFromString("dispatch");
    if (dispatch_name == NULL || pthread_atfork(NULL, NULL, after_fork) != 0) {
        PyErr_NoMemory();
        return -1;
    }
    if (PyModule_AddFunctions(module, functions) < 0 ||
        PyModule_AddStringConstant(module, "operation_names", HALGO_OPERATIONS(NAME_AND_SPACE)) < 0 ||
        PyModule_AddStringConstant(module, "hook_names", HALGO_HOOKS(NAME_AND_SPACE)) < 0) {
        return -1;
    }
    return PyModule_AddIntConstant(module, "entries", (long)&entries);
}
