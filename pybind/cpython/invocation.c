#include "invocation.h"

enum { ARGUMENTS_ON_STACK = 12 };

// What a call holds of one argument.
typedef struct {
    array_layout layout;
    array_origin origin;
    PyObject *array;  // the framework's own, which is not the argument if that is a Buffer
} held_array;

typedef struct {
    halgo_request request;
    int64_t *buffers;
    held_array *held;
    const array_reading *const *readings;
    PyObject *binding;
    bool on_device, is_query;
    const halgo_arg *leader;  // the first array whose framework has a current stream
} invocation;

static struct {
    PyObject *lend, *stream_of, *stream, *has_current_stream, *mark_written, *tracks, *after_launch;
} names;

static bool is_a_buffer(PyObject *value) {
    return Py_TYPE(value)->tp_flags & Py_TPFLAGS_HEAPTYPE && PyObject_TypeCheck(value, &array_type);
}

// A Buffer keeps a copy on the device only if nothing in the call may have chosen another than the default one.
static bool leaves_device_open(const signature *signature, PyObject *const *values) {
    for (int i = 0; i < signature->count; i++) {
        PyObject *value = values[i];
        if (signature->parameters[i].is_array && strcmp(Py_TYPE(value)->tp_name, "numpy.ndarray") != 0 &&
            !(is_a_buffer(value) && ((ArrayObject *)value)->layout.device == ON_HOST)) {
            return false;
        }
    }
    return true;
}

static void copy_layout(array_layout *to, const array_layout *from) {
    memcpy(to, from, offsetof(array_layout, dims) + from->rank * sizeof(halgo_dim));
}

// Asks a Buffer for what stands behind it: its memory, the framework and its array (each may be None),
// and the ID of a runtime.Buffer or 0.
static int borrow_buffer(invocation *call, int index, PyObject *buffer, const parameter *parameter, bool mirror) {
    held_array *held = &call->held[index];
    PyObject *arguments[] = {buffer, parameter->subject, parameter->is_output ? Py_True : Py_False,
                             mirror ? Py_True : Py_False, call->binding ? call->binding : Py_None};
    PyObject *loan = PyObject_VectorcallMethod(names.lend, arguments, 5, NULL);
    held->origin = (array_origin){.owner = loan};
    if (loan == NULL) {
        return -1;
    }
    copy_layout(&held->layout, &((ArrayObject *)buffer)->layout);
    if (PyTuple_GET_ITEM(loan, 1) != Py_None) {
        held->origin.framework = PyTuple_GET_ITEM(loan, 1);
        held->array = PyTuple_GET_ITEM(loan, 2);
    }
    call->buffers[index] = PyLong_AsLongLong(PyTuple_GET_ITEM(loan, 3));
    if (call->buffers[index] != 0) {
        call->request.buffers = call->buffers;
        call->on_device = true;
    }
    return 0;
}

static int ask(PyObject *answer) {
    int truth = answer == NULL ? -1 : PyObject_IsTrue(answer);
    Py_XDECREF(answer);
    return truth;
}

// Whether the framework can be told that an array is in use on the call's stream. If not, its stream has to wait.
static int is_tracked(const invocation *call, PyObject *framework, const halgo_arg *arg) {
    if (call->binding == NULL || !call->request.has_stream || call->request.stream == arg->stream) {
        return 0;
    }
    return ask(PyObject_CallMethodOneArg(framework, names.tracks, call->binding));
}

// Takes a reference to a stream's handle, or to None. Returns whether there is a stream.
static int take_stream(PyObject *stream, halgo_arg *arg) {
    bool is_known = stream != NULL && stream != Py_None;
    arg->stream = is_known ? (uintptr_t)PyLong_AsVoidPtr(stream) : 0;
    Py_XDECREF(stream);
    return PyErr_Occurred() ? -1 : is_known;
}

// Finds the stream that a device array's pending work is on, and returns whether it has one.
static int find_stream(const invocation *call, const held_array *held, halgo_arg *arg, bool is_buffer) {
    const array_origin *origin = &held->origin;
    if (call->request.listener.framework == (uintptr_t)origin->framework && call->leader->device == arg->device) {
        arg->stream = call->leader->stream;
        arg->flags |= HALGO_CURRENT_STREAM;
        return 1;
    }
    if (origin->exchange != NULL) {
        arg->flags |= HALGO_CURRENT_STREAM;
        return origin->exchange->current_stream(DL_CUDA, arg->device, (void **)&arg->stream) == 0 ? 1 : -1;
    }
    int is_current = ask(PyObject_GetAttr(origin->framework, names.has_current_stream));
    if (is_current < 0) {
        return -1;
    }
    arg->flags |= is_current ? HALGO_CURRENT_STREAM : 0;
    if (is_buffer) {
        return take_stream(PyObject_CallMethodNoArgs(PyTuple_GET_ITEM(origin->owner, 0), names.stream), arg);
    }
    PyObject *arguments[] = {origin->framework, held->array, PyLong_FromLong(arg->device)};
    PyObject *stream = arguments[2] == NULL ? NULL : PyObject_VectorcallMethod(names.stream_of, arguments, 3, NULL);
    Py_XDECREF(arguments[2]);
    return take_stream(stream, arg);
}

// A Buffer that is written always has its stream wait, because reading it from Python waits for that one alone.
static int read_stream(invocation *call, const held_array *held, halgo_arg *arg, bool is_buffer, bool is_output) {
    int found = find_stream(call, held, arg, is_buffer);
    if (found <= 0) {
        return found;
    }
    int tracked = is_buffer && is_output ? 0 : is_tracked(call, held->origin.framework, arg);
    arg->flags |= HALGO_HAS_STREAM | (tracked ? 0 : HALGO_REJOIN);
    if (call->leader == NULL && arg->flags & HALGO_CURRENT_STREAM) {
        call->leader = arg;
        call->request.listener.framework = (uintptr_t)held->origin.framework;
        call->request.listener.device = arg->device;
    }
    return tracked < 0 ? -1 : 0;
}

static int read_argument(invocation *call, int index, PyObject *value, const parameter *parameter, bool mirror) {
    halgo_arg *arg = &call->request.args[index];
    held_array *held = &call->held[index];
    held->origin = (array_origin){0};
    held->array = value;
    call->buffers[index] = 0;
    if (!parameter->is_array) {
        *arg = (halgo_arg){.code = parameter->type.code, .bits = parameter->type.bits};
        return read_scalar(value, parameter->type, parameter->subject, &arg->data);
    }
    const array_reading *reading = call->readings == NULL ? NULL : call->readings[index];
    bool is_buffer = reading == NULL && is_a_buffer(value);
    if (reading != NULL) {
        copy_layout(&held->layout, &reading->layout);
        held->origin = reading->origin;
        Py_XINCREF(held->origin.owner);
    } else if ((is_buffer ? borrow_buffer(call, index, value, parameter, mirror)
                          : read_array(value, parameter->subject, &held->layout, &held->origin)) < 0) {
        return -1;
    }
    const array_layout *layout = &held->layout;
    *arg = (halgo_arg){
        .data = layout->address,
        .dims = layout->dims,
        .rank = layout->rank,
        .code = layout->type.code,
        .bits = layout->type.bits,
        .flags = HALGO_ARRAY | (layout->read_only ? HALGO_READ_ONLY : 0),
    };
    if (is_buffer && PyTuple_GET_ITEM(held->origin.owner, 0) == Py_None) {
        arg->flags |= HALGO_UNALLOCATED;
        call->is_query = true;
    }
    if (layout->device == ON_HOST) {
        return 0;
    }
    call->on_device = true;
    arg->device = layout->device;
    arg->flags |= HALGO_ON_DEVICE | (layout->managed ? HALGO_MANAGED : 0);
    return held->origin.framework == NULL ? 0 : read_stream(call, held, arg, is_buffer, parameter->is_output);
}

static int mark_written(const held_array *held) {
    if (held->origin.fields != NULL) {
        bump_version(held->origin.fields, held->array);
        return 0;
    }
    PyObject *method = PyObject_GetAttr(held->origin.framework, names.mark_written);
    Py_XDECREF(method == NULL || method == Py_None ? NULL : PyObject_CallOneArg(method, held->array));
    Py_XDECREF(method);
    return PyErr_Occurred() ? -1 : 0;
}

// A framework whose current stream waits for the call will not hand the array's memory out too soon.
static int after_launch(const invocation *call, const held_array *held, const halgo_arg *arg) {
    const halgo_request *request = &call->request;
    bool is_ordered = arg->flags & HALGO_CURRENT_STREAM && arg->flags & HALGO_REJOIN;
    if (held->layout.device == ON_HOST || request->used_context == 0 || is_ordered) {
        return 0;
    }
    PyObject *arguments[] = {held->origin.framework, held->array, held->origin.owner ? held->origin.owner : Py_None,
                             call->binding ? call->binding : Py_None,
                             Py_BuildValue("iKK", request->used_device, (unsigned long long)request->used_context,
                                           (unsigned long long)request->used_stream)};
    int status = arguments[4] == NULL ? -1 : ask(PyObject_VectorcallMethod(names.after_launch, arguments, 5, NULL));
    Py_XDECREF(arguments[4]);
    return status;
}

// Tells each array's framework what the call has done with it.
static int notify_frameworks(const invocation *call, const signature *signature) {
    for (int i = 0; i < signature->count; i++) {
        const held_array *held = &call->held[i];
        if (held->origin.framework != NULL && ((signature->parameters[i].is_output && mark_written(held) < 0) ||
                                               after_launch(call, held, &call->request.args[i]) < 0)) {
            return -1;
        }
    }
    return 0;
}

static PyObject *all_dimensions(const invocation *call) {
    PyObject *result = PyTuple_New(call->request.count);
    for (int i = 0; result != NULL && i < call->request.count; i++) {
        PyObject *dims = dims_object(call->request.args[i].dims, call->request.args[i].rank);
        if (dims == NULL || PyTuple_SetItem(result, i, dims) < 0) {
            Py_CLEAR(result);
        }
    }
    return result;
}

static PyObject *perform(invocation *call, const signature *signature) {
    int operation = call->request.operation;
    if (call->is_query && operation == halgo_operation_run) {
        return Py_NewRef(Py_NotImplemented);
    }
    if (((call->on_device || signature->uses_gpu) && prepare_cuda() < 0) || enter_library(&call->request) < 0) {
        return NULL;
    }
    if (operation == halgo_operation_output_bounds || operation == halgo_operation_input_bounds) {
        return all_dimensions(call);
    }
    return notify_frameworks(call, signature) < 0 ? NULL : Py_NewRef(Py_None);
}

PyObject *invoke(const signature *signature, int operation, PyObject *const *values,
                 const array_reading *const *readings, PyObject *binding, bool mirror_outputs) {
    halgo_arg args[ARGUMENTS_ON_STACK];
    int64_t buffers[ARGUMENTS_ON_STACK];
    held_array held[ARGUMENTS_ON_STACK];
    int count = signature->count;
    invocation call = {
        .request = {.operation = operation, .target = signature->target, .count = count, .args = args, .device = -1},
        .buffers = buffers,
        .held = held,
        .readings = readings,
        .binding = binding,
    };
    if (binding != NULL && bind_request(&call.request, binding) < 0) {
        return NULL;
    }
    if (count > ARGUMENTS_ON_STACK) {
        if ((call.held = PyMem_Malloc(count * (sizeof *held + sizeof *args + sizeof *buffers))) == NULL) {
            return PyErr_NoMemory();
        }
        call.request.args = (halgo_arg *)(call.held + count);
        call.buffers = (int64_t *)(call.request.args + count);
    }

    bool mirrors = signature->uses_gpu && operation == halgo_operation_run && leaves_device_open(signature, values);
    int started = 0, status = 0;
    for (; started < count && status == 0; started++) {
        const parameter *parameter = &signature->parameters[started];
        bool mirror = mirrors && (mirror_outputs || !parameter->is_output);
        status = read_argument(&call, started, values[started], parameter, mirror);
    }
    PyObject *result = status == 0 ? perform(&call, signature) : NULL;

    // A producer's deleter may run Python, which must not find an exception pending.
    PyObject *type = NULL, *error = NULL, *traceback = NULL;
    if (result == NULL) {
        PyErr_Fetch(&type, &error, &traceback);
    }
    for (int i = 0; i < started; i++) {
        Py_XDECREF(call.held[i].origin.owner);
    }
    if (binding == NULL) {
        drop_binding((PyObject *)call.request.listener.binding);  // a hook may have made one
    }
    if (call.held != held) {
        PyMem_Free(call.held);
    }
    if (result == NULL) {
        PyErr_Restore(type, error, traceback);
    }
    return result;
}

int halgo_init_invocation(PyObject *module) {
    names.lend = PyUnicode_InternFromString("_lend");
    names.stream_of = PyUnicode_InternFromString("stream_of");
    names.has_current_stream = PyUnicode_InternFromString("has_current_stream");
    names.mark_written = PyUnicode_InternFromString("mark_written");
    names.stream = PyUnicode_InternFromString("stream");
    names.after_launch = PyUnicode_InternFromString("after_launch");
    names.tracks = PyUnicode_InternFromString("tracks");
    return PyErr_Occurred() ? -1 : 0;
}
