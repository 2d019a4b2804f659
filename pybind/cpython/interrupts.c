// Lets Ctrl-C stop a call. Python only notes a signal, and acts on it when the call has returned, so a handler in
// front of Python's own tells Go. That is done only while Ctrl-C means KeyboardInterrupt.
#include "calls.h"

#include <dlfcn.h>
#include <signal.h>
#include <time.h>

static unsigned long main_thread;
static struct sigaction next_action;

static void on_interrupt(int number, siginfo_t *info, void *context) {
    if (next_action.sa_flags & SA_SIGINFO) {
        next_action.sa_sigaction(number, info, context);
    } else {
        next_action.sa_handler(number);
    }
    const halgo_entries *entries = library;
    if (entries != NULL) {
        entries->interrupt();
    }
}

static bool belongs_to_python(void *function) {
    Dl_info candidate, python;
    return dladdr(function, &candidate) && dladdr(PyErr_CheckSignals, &python) &&
           candidate.dli_fbase == python.dli_fbase;
}

static bool raises_keyboard_interrupt(void) {
    static PyObject *get_handler, *default_handler;
    PyObject *handler = NULL;
    if (python_helper(&get_handler, "_signal", "getsignal") != NULL &&
        python_helper(&default_handler, "_signal", "default_int_handler") != NULL) {
        handler = PyObject_CallFunction(get_handler, "i", SIGINT);
    }
    PyErr_Clear();
    Py_XDECREF(handler);
    return handler != NULL && handler == default_handler;
}

static void install_handler(void) {
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) != 0 || action.sa_sigaction == on_interrupt || action.sa_handler == SIG_DFL ||
        action.sa_handler == SIG_IGN || !raises_keyboard_interrupt()) {
        return;
    }
    // Another library's handler may be passing signals on to this one already.
    if (next_action.sa_handler != NULL && !belongs_to_python(action.sa_handler)) {
        return;
    }
    next_action = action;
    action.sa_sigaction = on_interrupt;
    action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGINT, &action, NULL);
}

bool watch_interrupts(void) {
    static struct timespec checked;
    if (PyThread_get_thread_ident() != main_thread) {
        return false;
    }
    // signal.signal removes the handler, as Jupyter does for each cell. Looking costs a system call, so it is done
    // once in each tick of the coarse clock.
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    if (now.tv_nsec != checked.tv_nsec || now.tv_sec != checked.tv_sec) {
        checked = now;
        install_handler();
    }
    return true;
}

static PyObject *set_main_thread(PyObject *module, PyObject *ident) {
    main_thread = PyLong_AsUnsignedLong(ident);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

int halgo_init_interrupts(PyObject *module) {
    static PyMethodDef functions[] = {{"set_main_thread", set_main_thread, METH_O, "set_main_thread(ident)"}, {NULL}};
    return PyModule_AddFunctions(module, functions);
}
