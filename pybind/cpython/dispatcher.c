// The base class of traced functions. It finds the trace for a call's arguments, allocates the outputs and runs.
//
// Python makes the first call of each signature, and leaves a halgo._functions.routes.Route or Switch for the later
// ones.
#include "invocation.h"

#include <structmember.h>

#if PY_VERSION_HEX < 0x030D0000
#define PyObject_GetOptionalAttr _PyObject_LookupAttr
#endif

enum { MAX_ARGUMENTS = 16, MAX_OUTPUTS = 8, MOST_CHOICES = 256 };

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *routes;  // a dictionary from keys to Routes and Switches
} DispatcherObject;

// The fields of a Route.
enum { COMPILED, GUARDS, SOURCES, DEFAULTS, FIRST_ARRAY, SHAPES, ALLOCATORS, RETURNS_TUPLE, WRITTEN, FINISH };

// The fields of a Switch, which is told from a Route by their number.
enum { CHOOSE, CHOICES, WATCHED, WATCHES_ADDRESSES, OPTIONS, SWITCH_FIELDS };

// What tells one argument from those that need another trace. A key is the bytes of one for each.
typedef struct {
    PyObject *keyword;  // or NULL
    PyObject *kind;     // the type, or the constant itself; the Route keeps both alive
    int16_t code, bits, rank, device;
} argument_key;

typedef struct {
    PyObject *out, *stream, *context;
    int count, read;  // of the other arguments, and of those looked at
    PyObject *values[MAX_ARGUMENTS];
    argument_key keys[MAX_ARGUMENTS];
    const array_reading *arrays[MAX_ARGUMENTS];  // NULL for an atom
    array_reading readings[MAX_ARGUMENTS];
} arguments;

static struct {
    PyObject *out, *stream, *context, *call, *entries, *attributes, *readings, *recheck, *nothing, *shape;
} names;

static bool is_named(PyObject *keyword, PyObject *name) {
    return keyword == name || (!PyUnicode_CHECK_INTERNED(keyword) && PyUnicode_Compare(keyword, name) == 0);
}

// Returns whether they fit.
static bool sort_arguments(arguments *call, PyObject *const *args, Py_ssize_t positional, PyObject *keywords) {
    Py_ssize_t total = positional + (keywords == NULL ? 0 : PyTuple_GET_SIZE(keywords));
    call->out = call->stream = call->context = Py_None;
    call->count = call->read = 0;
    for (Py_ssize_t i = 0; i < total; i++) {
        PyObject *keyword = i < positional ? NULL : PyTuple_GET_ITEM(keywords, i - positional);
        if (keyword != NULL && is_named(keyword, names.stream)) {
            call->stream = args[i];
        } else if (keyword != NULL && is_named(keyword, names.out)) {
            call->out = args[i];
        } else if (keyword != NULL && is_named(keyword, names.context)) {
            call->context = args[i];
        } else if (call->count == MAX_ARGUMENTS) {
            return false;
        } else {
            call->keys[call->count] = (argument_key){.keyword = keyword, .kind = (PyObject *)Py_TYPE(args[i])};
            call->values[call->count++] = args[i];
        }
    }
    return true;
}

static bool is_numpy(PyObject *value, PyObject **cache, const char *kind) {
    return !PyType_HasFeature(Py_TYPE(value), Py_TPFLAGS_HEAPTYPE) && python_helper(cache, "numpy", kind) &&
           PyObject_TypeCheck(value, (PyTypeObject *)*cache);
}

// Completes the key of a number, or of a constant that its address stands for. Returns whether the value is either.
static bool read_atom(PyObject *value, argument_key *key) {
    static PyObject *integer, *floating;
    if (PyLong_CheckExact(value) || is_numpy(value, &integer, "integer")) {
        int overflow;
        long number = PyLong_AsLongAndOverflow(value, &overflow);
        key->bits = overflow ? 0 : number == (int32_t)number ? 32 : 64;
        return !PyErr_Occurred();
    }
    if (value == Py_None || (PyUnicode_CheckExact(value) && PyUnicode_CHECK_INTERNED(value))) {
        key->kind = value;
        return true;
    }
    return PyFloat_CheckExact(value) || PyBool_Check(value) || is_numpy(value, &floating, "floating");
}

// Returns whether all are atoms and plain arrays. It leaves no exception: Python can name the argument at fault.
static bool read_arguments(arguments *call) {
    for (; call->read < call->count; call->read++) {
        PyObject *value = call->values[call->read];
        argument_key *key = &call->keys[call->read];
        array_reading *reading = &call->readings[call->read];
        call->arrays[call->read] = NULL;
        if (!read_atom(value, key)) {
            if (PyErr_Occurred() || is_quick_array(Py_TYPE(value)) <= 0 ||
                read_array(value, names.nothing, &reading->layout, &reading->origin) < 0) {
                PyErr_Clear();
                return false;
            }
            call->arrays[call->read] = reading;
            key->code = reading->layout.type.code;
            key->bits = reading->layout.type.bits;
            key->rank = reading->layout.rank;
            key->device = reading->layout.device;
        }
    }
    return true;
}

// A producer's deleter may run Python, which must not find an exception pending.
static void release_arguments(arguments *call) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    for (int i = 0; i < call->read; i++) {
        Py_XDECREF(call->arrays[i] == NULL ? NULL : call->arrays[i]->origin.owner);
    }
    call->read = 0;
    PyErr_Restore(type, error, traceback);
}

// Returns whether each (owner, name, expected) in one of the guards' tuples finds the very object that it expects.
static bool all_identical(PyObject *guards, PyObject *field) {
    static PyObject *absent;
    PyObject *checks = PyObject_GetAttr(guards, field);
    bool same = checks != NULL && python_helper(&absent, "halgo._functions.guards", "ABSENT") != NULL;
    for (Py_ssize_t i = 0; same && i < PyTuple_GET_SIZE(checks); i++) {
        PyObject **check = PySequence_Fast_ITEMS(PyTuple_GET_ITEM(checks, i));
        if (field == names.entries) {
            PyObject *found = PyDict_GetItemWithError(check[0], check[1]);
            same = found == NULL ? check[2] == absent && !PyErr_Occurred() : found == check[2];
        } else if (field == names.attributes) {
            PyObject *found;
            int exists = PyObject_GetOptionalAttr(check[0], check[1], &found);
            same = exists >= 0 && (exists ? found : absent) == check[2];
            Py_XDECREF(found);
        } else {
            same = false;  // only Python can take a reading
        }
    }
    Py_XDECREF(checks);
    return same;
}

static int guards_hold(PyObject *guards) {
    if (all_identical(guards, names.entries) && all_identical(guards, names.attributes) &&
        all_identical(guards, names.readings)) {
        return true;
    }
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) {
        return -1;
    }
    PyErr_Clear();
    PyObject *answer = PyObject_CallMethodNoArgs(guards, names.recheck);
    Py_XDECREF(answer);
    return answer == NULL ? -1 : answer == Py_True;
}

// In NumPy's order.
static PyObject *shape_of(const array_layout *layout) {
    PyObject *shape = PyTuple_New(layout->rank);
    for (int i = 0; shape != NULL && i < layout->rank; i++) {
        PyObject *size = PyLong_FromLongLong(layout->dims[layout->rank - 1 - i].extent);
        if (size == NULL || PyTuple_SetItem(shape, i, size) < 0) {
            Py_CLEAR(shape);
        }
    }
    return shape;
}

// Calls an allocator with a tuple of sizes, and the strides that make it dense.
static PyObject *allocate(PyObject *allocator, PyObject *shape) {
    PyObject *strides = PyTuple_New(PyTuple_GET_SIZE(shape));
    uint64_t dense = 1;
    for (Py_ssize_t i = PyTuple_GET_SIZE(shape) - 1; strides != NULL && i >= 0; i--) {
        PyObject *stride = PyLong_FromUnsignedLongLong(dense);
        dense *= Py_MAX(PyLong_AsLongLong(PyTuple_GET_ITEM(shape, i)), 1);
        if (stride == NULL || PyTuple_SetItem(strides, i, stride) < 0 || PyErr_Occurred()) {
            Py_CLEAR(strides);
        }
    }
    PyObject *array = strides == NULL ? NULL : PyObject_Vectorcall(allocator, (PyObject *[]){shape, strides}, 2, NULL);
    Py_XDECREF(strides);
    return array;
}

// Returns a tuple of new arrays. known has their shapes, or is None.
static PyObject *new_outputs(PyObject *const *route, const arguments *call, PyObject *known) {
    bool has_rule = known != Py_None || route[SHAPES] != Py_None;
    PyObject *shapes = known != Py_None ? Py_NewRef(known)
                       : has_rule       ? PyObject_Vectorcall(route[SHAPES], call->values, call->count, NULL)
                                        : shape_of(&call->arrays[PyLong_AsLong(route[FIRST_ARRAY])]->layout);
    PyObject *outputs = shapes == NULL ? NULL : PyTuple_New(PyTuple_GET_SIZE(route[ALLOCATORS]));
    for (Py_ssize_t i = 0; outputs != NULL && i < PyTuple_GET_SIZE(outputs); i++) {
        PyObject *array =
            allocate(PyTuple_GET_ITEM(route[ALLOCATORS], i), has_rule ? PyTuple_GET_ITEM(shapes, i) : shapes);
        if (array == NULL || PyTuple_SetItem(outputs, i, array) < 0) {
            Py_CLEAR(outputs);
        }
    }
    Py_XDECREF(shapes);
    return outputs;
}

// Leaves no exception: Python can say what is wrong.
static bool have_shapes(PyObject *arrays, PyObject *shapes) {
    bool same = true;
    for (Py_ssize_t i = 0; same && i < PyTuple_GET_SIZE(arrays); i++) {
        PyObject *shape = PyObject_GetAttr(PyTuple_GET_ITEM(arrays, i), names.shape);
        same = shape != NULL && PyObject_RichCompareBool(shape, PyTuple_GET_ITEM(shapes, i), Py_EQ) > 0;
        Py_XDECREF(shape);
    }
    PyErr_Clear();
    return same;
}

// Returns a tuple, NotImplemented if out= does not fit the route, or NULL.
static PyObject *outputs_for(PyObject *const *route, const arguments *call, PyObject *shapes) {
    if (call->out == Py_None) {
        return new_outputs(route, call, shapes);
    }
    bool is_sequence = PyTuple_Check(call->out) || PyList_Check(call->out);
    PyObject *outputs = is_sequence ? PySequence_Tuple(call->out) : PyTuple_Pack(1, call->out);
    if (outputs != NULL && (PyTuple_GET_SIZE(outputs) != PyTuple_GET_SIZE(route[ALLOCATORS]) ||
                            route[FINISH] != Py_None || (shapes != Py_None && !have_shapes(outputs, shapes)))) {
        Py_SETREF(outputs, Py_NewRef(Py_NotImplemented));
    }
    return outputs;
}

static PyObject *result_of(PyObject *const *route, const arguments *call, PyObject *outputs) {
    if (route[FINISH] == Py_None) {
        return Py_NewRef(route[RETURNS_TUPLE] == Py_True ? outputs : PyTuple_GET_ITEM(outputs, 0));
    }
    PyObject *values[1 + MAX_ARGUMENTS] = {outputs};
    memcpy(values + 1, call->values, call->count * sizeof *values);
    return PyObject_Vectorcall(route[FINISH], values, 1 + call->count, NULL);
}

static PyObject *follow(PyObject *const *route, const arguments *call, PyObject *shapes) {
    PyObject *outputs = outputs_for(route, call, shapes), *values[2 * MAX_ARGUMENTS + MAX_OUTPUTS];
    const array_reading *readings[Py_ARRAY_LENGTH(values)];
    if (outputs == NULL || outputs == Py_NotImplemented) {
        return outputs;
    }
    int count = 0;
    for (; count < PyTuple_GET_SIZE(route[SOURCES]); count++) {
        long source = PyLong_AsLong(PyTuple_GET_ITEM(route[SOURCES], count));
        bool is_given = source < call->count;
        values[count] = is_given ? call->values[source] : PyTuple_GET_ITEM(route[DEFAULTS], source - call->count);
        readings[count] = is_given ? call->arrays[source] : NULL;
    }
    for (int i = 0; i < PyTuple_GET_SIZE(outputs); i++, count++) {
        values[count] = PyTuple_GET_ITEM(outputs, i);
        readings[count] = NULL;
    }
    for (int i = 0; i < PyTuple_GET_SIZE(route[WRITTEN]); i++, count++) {
        values[count] = call->values[PyLong_AsLong(PyTuple_GET_ITEM(route[WRITTEN], i))];
        readings[count] = NULL;
    }
    PyObject *result = run_callable(route[COMPILED], values, readings, count, call->context, call->stream);
    if (result != NULL) {
        Py_SETREF(result, result_of(route, call, outputs));
    }
    Py_DECREF(outputs);
    return result;
}

// All that a Switch's choice can depend on, as bytes. Returns NULL, with no exception, for a number that is too large.
static PyObject *choice_key(PyObject *const *fields, const arguments *call) {
    int64_t words[MAX_ARGUMENTS * (2 * MAX_RANK + 1)], *word = words;
    long watched = PyLong_AsLong(fields[WATCHED]);
    for (int i = 0; i < call->count; i++) {
        const array_layout *layout = call->arrays[i] == NULL ? NULL : &call->arrays[i]->layout;
        for (int d = 0; layout != NULL && d < layout->rank; d++) {
            *word++ = layout->dims[d].extent;
            *word++ = layout->dims[d].stride;
        }
        if (layout != NULL && fields[WATCHES_ADDRESSES] == Py_True) {
            *word++ = (int64_t)layout->address;
        } else if (layout == NULL && (watched >> i & 1) && PyIndex_Check(call->values[i])) {
            *word++ = PyLong_AsLongLong(call->values[i]);
        } else if (layout == NULL && (watched >> i & 1)) {
            double number = PyFloat_AsDouble(call->values[i]);
            memcpy(word++, &number, sizeof number);
        }
        if (PyErr_Occurred()) {
            PyErr_Clear();
            return NULL;
        }
    }
    return PyBytes_FromStringAndSize((char *)words, (word - words) * sizeof *word);
}

// Returns a pair of a Route and its outputs' shapes, None if no trace serves the call, or NULL.
static PyObject *choose(PyObject *const *fields, const arguments *call) {
    PyObject *key = choice_key(fields, call);
    if (key == NULL) {
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    }
    PyObject *choice = Py_XNewRef(PyDict_GetItem(fields[CHOICES], key));
    if (choice == NULL) {
        choice = PyObject_Vectorcall(fields[CHOOSE], call->values, call->count, NULL);
        if (PyDict_GET_SIZE(fields[CHOICES]) >= MOST_CHOICES && choice != NULL) {
            PyDict_Clear(fields[CHOICES]);
        }
        if (choice != NULL && choice != Py_None && PyDict_SetItem(fields[CHOICES], key, choice) < 0) {
            Py_CLEAR(choice);
        }
    }
    Py_DECREF(key);
    return choice;
}

// Returns NotImplemented if there is no route to take.
static PyObject *take_route(DispatcherObject *self, PyObject *key, const arguments *call) {
    PyObject *found = Py_XNewRef(PyDict_GetItem(self->routes, key)), *route = found, *shapes = Py_None;
    if (found != NULL && PyTuple_GET_SIZE(found) == SWITCH_FIELDS) {
        Py_SETREF(found, choose(PySequence_Fast_ITEMS(found), call));
        if (found == NULL) {
            return NULL;
        }
        route = found == Py_None ? NULL : PyTuple_GET_ITEM(found, 0);
        shapes = found == Py_None ? NULL : PyTuple_GET_ITEM(found, 1);
    }
    int holds = route != NULL;
    for (Py_ssize_t i = 0; holds > 0 && i < PyTuple_GET_SIZE(PyTuple_GET_ITEM(route, GUARDS)); i++) {
        holds = guards_hold(PyTuple_GET_ITEM(PyTuple_GET_ITEM(route, GUARDS), i));
    }
    PyObject *result = holds < 0 ? NULL
                       : holds   ? follow(PySequence_Fast_ITEMS(route), call, shapes)
                                 : Py_NewRef(Py_NotImplemented);
    Py_XDECREF(found);
    return result;
}

static PyObject *dispatch(PyObject *object, PyObject *const *args, size_t flagged_count, PyObject *keywords) {
    Py_ssize_t positional = PyVectorcall_NARGS(flagged_count);
    Py_ssize_t total = positional + (keywords == NULL ? 0 : PyTuple_GET_SIZE(keywords));
    arguments call;
    bool is_plain = sort_arguments(&call, args, positional, keywords) && read_arguments(&call);
    PyObject *key =
        is_plain ? PyBytes_FromStringAndSize((char *)call.keys, call.count * sizeof *call.keys) : Py_NewRef(Py_None);
    PyObject *result = key == NULL ? NULL : take_route((DispatcherObject *)object, key, &call);
    release_arguments(&call);
    if (result == Py_NotImplemented) {
        PyObject **stack = PyMem_New(PyObject *, total + 2);
        Py_SETREF(result, stack == NULL ? PyErr_NoMemory() : NULL);
        if (stack != NULL) {
            stack[0] = object;
            stack[1] = key;
            for (Py_ssize_t i = 0; i < total; i++) {
                stack[i + 2] = args[i];
            }
            result = PyObject_VectorcallMethod(names.call, stack, positional + 2, keywords);
            PyMem_Free(stack);
        }
    }
    Py_XDECREF(key);
    return result;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    DispatcherObject *self = (DispatcherObject *)type->tp_alloc(type, 0);
    if (self != NULL) {
        self->vectorcall = dispatch;
        if ((self->routes = PyDict_New()) == NULL) {
            Py_CLEAR(self);
        }
    }
    inherit_vectorcall(type);
    return (PyObject *)self;
}

// There is no tp_clear: the dictionary can break any cycle.
static int traverse(DispatcherObject *self, visitproc visit, void *arg) {
    Py_VISIT(self->routes);
    return 0;
}

static void destroy(DispatcherObject *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->routes);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject dispatcher_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "halgo._native.Dispatcher",
    .tp_doc = "A call with no route goes to self._call_unrouted(key, ...), where key is None if it can have none.",
    .tp_basicsize = sizeof(DispatcherObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_traverse = (traverseproc)traverse,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(DispatcherObject, vectorcall),
    .tp_members = (PyMemberDef[]){{"_routes", T_OBJECT, offsetof(DispatcherObject, routes), READONLY, NULL}, {0}},
};

int halgo_init_dispatcher(PyObject *module) {
    names.out = PyUnicode_InternFromString("out");
    names.stream = PyUnicode_InternFromString("stream");
    names.context = PyUnicode_InternFromString("context");
    names.call = PyUnicode_InternFromString("_call_unrouted");
    names.entries = PyUnicode_InternFromString("entries");
    names.attributes = PyUnicode_InternFromString("attributes");
    names.readings = PyUnicode_InternFromString("readings");
    names.recheck = PyUnicode_InternFromString("hold");
    names.shape = PyUnicode_InternFromString("shape");
    names.nothing = PyUnicode_InternFromString("");
    if (PyErr_Occurred() || PyModule_AddIntMacro(module, MAX_ARGUMENTS) < 0 ||
        PyModule_AddIntMacro(module, MAX_OUTPUTS) < 0) {
        return -1;
    }
    return PyModule_AddType(module, &dispatcher_type);
}
