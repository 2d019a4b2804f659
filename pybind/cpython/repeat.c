#include "repeat.h"

#include <unistd.h>

enum { MAX_KEPT_RANK = 8 };

struct last_call {
    long epoch, forks;
    uintptr_t context, stream;
    int device;
    halgo_repeat repeat;
    halgo_arg args[HALGO_REPEAT_ARGS];
    halgo_dim dims[HALGO_REPEAT_ARGS][MAX_KEPT_RANK];
};

typedef int (*launch_kernel)(uintptr_t kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                             unsigned shared_bytes, uintptr_t stream, void **words, void **extra);
typedef int (*get_context)(uintptr_t *context);
typedef int (*get_context_id)(uintptr_t context, uint64_t *id);

// The GIL guards these. What was remembered in an earlier epoch may name a kernel that has been unloaded.
static long epoch, suspensions, launching, launching_forks;

long repeat_epoch(void) { return epoch; }

void remember_call(signature *signature, const halgo_request *request, long began) {
    if (request->repeat->word_count == 0 || suspensions > 0) {
        return;
    }
    for (int i = 0; i < request->count; i++) {
        if (request->args[i].rank > MAX_KEPT_RANK) {
            return;
        }
    }
    if (signature->last_call == NULL && (signature->last_call = PyMem_Malloc(sizeof(struct last_call))) == NULL) {
        return;
    }
    struct last_call *last = signature->last_call;
    last->epoch = began;
    last->forks = forks;
    last->context = request->used_context;
    last->stream = request->used_stream;
    last->device = request->used_device;
    last->repeat = *request->repeat;
    for (int i = 0; i < request->count; i++) {
        last->args[i] = request->args[i];
        for (int d = 0; d < request->args[i].rank; d++) {
            last->dims[i][d] = request->args[i].dims[d];
        }
    }
}

static int alignment_of(uint64_t address) { return __builtin_ctzll(address | 16); }

static bool is_alike(const struct last_call *last, int index, const halgo_arg *now) {
    const halgo_arg *then = &last->args[index];
    if (!(then->flags & HALGO_ARRAY)) {
        return now->data == then->data || !(last->repeat.pinned >> index & 1);
    }
    return now->flags == then->flags && now->code == then->code && now->bits == then->bits && now->rank == then->rank &&
           now->device == then->device && now->stream == then->stream &&
           alignment_of(now->data) == alignment_of(then->data) &&
           memcmp(now->dims, last->dims[index], now->rank * sizeof(halgo_dim)) == 0;
}

// Outputs come last, so each is compared with all that come before it.
static bool meets_earlier_array(const halgo_repeat *repeat, const halgo_arg *args, int output) {
    uint64_t start = args[output].data + repeat->spans[output].low, end = start + repeat->spans[output].bytes;
    for (int i = 0; i < output; i++) {
        uint64_t other = args[i].data + repeat->spans[i].low;
        if (args[i].flags & HALGO_ARRAY && other < end && start < other + repeat->spans[i].bytes) {
            return true;
        }
    }
    return false;
}

static int fail(signature *signature, const char *function, int code) {
    if (signature->last_call != NULL) {
        signature->last_call->epoch = -1;
    }
    PyErr_Format(halgo_error, "CUDA's %s failed with the error %d; calling again gives the details", function, code);
    return -1;
}

static int launch(signature *signature, const halgo_request *request) {
    const halgo_repeat *repeat = &signature->last_call->repeat;
    halgo_direct_launch direct = repeat->launch;  // another thread may replace the original
    uint64_t words[HALGO_REPEAT_WORDS];
    void *addresses[HALGO_REPEAT_WORDS];
    for (int i = 0; i < repeat->word_count; i++) {
        words[i] = repeat->sources[i] < 0 ? repeat->words[i] : request->args[repeat->sources[i]].data;
        addresses[i] = &words[i];
    }
    int code;
    launching++;
    launching_forks = forks;
    // A launch waits when the queue is full, perhaps for a callback that needs the GIL.
    Py_BEGIN_ALLOW_THREADS
    code = ((launch_kernel)direct.launch_kernel)(direct.kernel, direct.grid[0], direct.grid[1], direct.grid[2],
                                                 direct.threads[0], direct.threads[1], direct.threads[2],
                                                 direct.shared_bytes, request->used_stream, addresses, NULL);
    Py_END_ALLOW_THREADS
    launching--;
    return code == 0 ? 1 : fail(signature, "cuLaunchKernel", code);
}

int repeat_call(signature *signature, halgo_request *request) {
    const struct last_call *last = signature->last_call;
    if (last == NULL || last->epoch != epoch || last->forks != forks) {
        return 0;
    }
    for (int i = 0; i < request->count; i++) {
        if (!is_alike(last, i, &request->args[i]) ||
            (signature->parameters[i].is_output && meets_earlier_array(&last->repeat, request->args, i))) {
            return 0;
        }
    }
    const halgo_direct_launch *direct = &last->repeat.launch;
    uintptr_t context;
    uint64_t id;
    int code = ((get_context)direct->get_context)(&context);
    if (code != 0) {
        return fail(signature, "cuCtxGetCurrent", code);
    }
    // A context that has been reset keeps its handle, but has no ID until Go starts it again.
    if (context != last->context || ((get_context_id)direct->get_context_id)(context, &id) != 0 ||
        id != direct->context_id) {
        return 0;
    }
    request->used_device = last->device;
    request->used_context = context;
    request->used_stream = last->stream;
    return launch(signature, request);
}

static PyObject *suspend_repeats(PyObject *module, PyObject *suspend) {
    epoch++;
    suspensions += suspend == Py_True ? 1 : -1;
    // A launch that was under way at a fork never ends in the child.
    while (suspend == Py_True && launching > 0 && launching_forks == forks) {
        Py_BEGIN_ALLOW_THREADS
        usleep(100);
        Py_END_ALLOW_THREADS
    }
    Py_RETURN_NONE;
}

int halgo_init_repeat(PyObject *module) {
    static PyMethodDef functions[] = {
        {"suspend_repeats", suspend_repeats, METH_O, "True forgets remembered calls; False allows new ones."},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
