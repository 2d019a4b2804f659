// Runs Python's signal handlers during a long call. Python only notes a signal, and acts on it between bytecodes of
// the main thread. So a handler in front of Python's own asks the call to poll, and the poll runs Python's handlers.
// The call stops if one raises, and otherwise goes on from where it was.
//
// signal.signal removes the handler in front, and looking for that takes system calls. They are left to a call's first
// poll, which a watchdog thread asks for once the call has lasted a while. It goes on asking now and then, since
// _thread.interrupt_main sends no signal.
#include "calls.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum { TICK_MICROSECONDS = 25 * 1000, TICKS_BETWEEN_POLLS = 10, TICKS_BEFORE_SLEEP = 40 };

static unsigned long main_thread;
static struct sigaction next_actions[NSIG];
static atomic_bool ctrl_c_raises;  // which is then known without a poll, so it stops calls that cannot make one

// Of the main thread's calls, which nest.
static atomic_uint outermost_calls, depth;
static atomic_bool poll_is_due;
static PyObject *raised;  // by a handler
static unsigned depth_of_raised;

static long watchdog_forks = -1;  // the value of `forks` in the process that has the thread
static atomic_bool watchdog_sleeps;
static sem_t watchdog_alarm;

static bool run_handlers(void);

static void request_poll(void) {
    const halgo_entries *entries = library;
    if (entries != NULL) {
        entries->request_poll(main_thread, run_handlers);
    }
}

static void on_signal(int number, siginfo_t *info, void *context) {
    int saved_errno = errno;
    if (next_actions[number].sa_flags & SA_SIGINFO) {
        next_actions[number].sa_sigaction(number, info, context);
    } else {
        next_actions[number].sa_handler(number);
    }
    poll_is_due = true;
    const halgo_entries *entries = library;
    if (number == SIGINT && ctrl_c_raises && entries != NULL) {
        entries->interrupt();
    } else {
        request_poll();
    }
    errno = saved_errno;
}

static bool belongs_to_python(void *function) {
    Dl_info candidate, python;
    return dladdr(function, &candidate) && dladdr(PyErr_CheckSignals, &python) &&
           candidate.dli_fbase == python.dli_fbase;
}

// The function that Python has for a signal, as a borrowed reference, or NULL.
static PyObject *python_handler(int number) {
    static PyObject *get_handler;
    PyObject *handler =
        python_helper(&get_handler, "_signal", "getsignal") ? PyObject_CallFunction(get_handler, "i", number) : NULL;
    bool is_function = handler != NULL && PyCallable_Check(handler);
    PyErr_Clear();
    Py_XDECREF(handler);
    return is_function ? handler : NULL;
}

// Puts on_signal in front of a Python handler, and returns whether that changed anything.
static bool intercept(int number) {
    static PyObject *default_handler;
    PyObject *handler = python_handler(number);
    struct sigaction action;
    if (handler == NULL || sigaction(number, NULL, &action) != 0 || action.sa_sigaction == on_signal ||
        action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        return false;
    }
    // Another library's handler may be passing signals on to this one already.
    if (next_actions[number].sa_handler != NULL && !belongs_to_python(action.sa_handler)) {
        return false;
    }
    if (number == SIGINT) {
        ctrl_c_raises = handler == python_helper(&default_handler, "_signal", "default_int_handler");
        PyErr_Clear();
    }
    next_actions[number] = action;
    action.sa_sigaction = on_signal;
    action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    return sigaction(number, &action, NULL) == 0;
}

static int check_task(void) {
    static PyObject *check;
    PyObject *result =
        python_helper(&check, "halgo._calls.tasks", "raise_if_cancelled") ? PyObject_CallNoArgs(check) : NULL;
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

// Returns whether the call must stop.
static bool run_handlers(void) {
    PyGILState_STATE state = PyGILState_Ensure();
    poll_is_due = false;
    if (raised == NULL && (PyErr_CheckSignals() < 0 || check_task() < 0)) {
        PyObject *type, *traceback;
        PyErr_Fetch(&type, &raised, &traceback);
        PyErr_NormalizeException(&type, &raised, &traceback);
        PyException_SetTraceback(raised, traceback != NULL ? traceback : Py_None);
        Py_XDECREF(type);
        Py_XDECREF(traceback);
        depth_of_raised = depth;
    }
    for (int number = 1; number < NSIG; number++) {
        if (intercept(number)) {
            poll_is_due = true;  // for a signal that came just before
        }
    }
    PyGILState_Release(state);
    return raised != NULL && depth_of_raised == depth;
}

static void *watchdog(void *unused) {
    pthread_setname_np(pthread_self(), "halgo-signals");
    for (unsigned seen = 0, ticks = 0, idle_ticks = 0;; ticks++, usleep(TICK_MICROSECONDS)) {
        unsigned calls = outermost_calls;
        if (calls != seen || depth > 0) {
            idle_ticks = 0;
        }
        if (calls == seen && depth > 0 && (poll_is_due || ticks % TICKS_BETWEEN_POLLS == 0)) {
            request_poll();
        }
        seen = calls;
        // It says so a tick before it sleeps, so that calls need no memory barrier.
        if (++idle_ticks == TICKS_BEFORE_SLEEP) {
            watchdog_sleeps = true;
        } else if (idle_ticks > TICKS_BEFORE_SLEEP) {
            sem_wait(&watchdog_alarm);
            idle_ticks = 0;
        }
    }
    return NULL;
}

// If the thread cannot be made, the next call tries again.
static void start_watchdog(void) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    sem_init(&watchdog_alarm, 0, 0);
    pthread_t thread;
    if (pthread_create(&thread, NULL, watchdog, NULL) == 0) {
        pthread_detach(thread);
        watchdog_forks = forks;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

// Only the main thread writes these, so it needs no atomic addition.
static void add(atomic_uint *counter, int amount) {
    atomic_store_explicit(counter, *counter + amount, memory_order_relaxed);
}

bool watch_interrupts(void) {
    static struct timespec checked;
    if (PyThread_get_thread_ident() != main_thread) {
        return false;
    }
    add(&outermost_calls, depth == 0);
    add(&depth, 1);
    atomic_store_explicit(&poll_is_due, true, memory_order_relaxed);
    if (watchdog_forks != forks) {
        start_watchdog();
    } else if (watchdog_sleeps) {
        watchdog_sleeps = false;
        sem_post(&watchdog_alarm);
    }
    // A call that waits in a handler of the user's makes no poll, so Ctrl-C is seen to here, once in each tick of the
    // coarse clock.
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    if (now.tv_nsec != checked.tv_nsec || now.tv_sec != checked.tv_sec) {
        checked = now;
        intercept(SIGINT);
    }
    return true;
}

int unwatch_interrupts(void) {
    bool failed = raised != NULL && depth_of_raised == depth;
    add(&depth, -1);
    if (failed) {
        PyErr_Restore(Py_NewRef(Py_TYPE(raised)), raised, PyException_GetTraceback(raised));
        raised = NULL;
    }
    return failed ? -1 : 0;
}

static PyObject *set_main_thread(PyObject *module, PyObject *ident) {
    main_thread = PyLong_AsUnsignedLong(ident);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

int halgo_init_interrupts(PyObject *module) {
    static PyMethodDef functions[] = {{"set_main_thread", set_main_thread, METH_O, "set_main_thread(ident)"}, {NULL}};
    return PyModule_AddFunctions(module, functions);
}
