// The base class of halgo.Callable: it matches a call's arguments to the pipeline's, by position or keyword.
#include "invocation.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    signature signature;
    int passed;                // how many of the parameters are not fixed
    long forks;                // when the signature's target was made
    PyObject *description;     // owns what the parameters refer to
    PyObject *pipeline_hooks;  // a dictionary, mostly empty
} CallableObject;

static PyTypeObject callable_type;
static PyObject *context_keyword, *stream_keyword;

static PyObject *describe(CallableObject *self, PyObject *args) {
    PyObject *description, *pipeline_hooks;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &description, &PyDict_Type, &pipeline_hooks)) {
        return NULL;
    }
    if (self->description != NULL) {
        return PyErr_Format(PyExc_TypeError, "a Callable's parameters cannot change");
    }
    int count = PyTuple_GET_SIZE(description), passed = 0;
    parameter *parameters = PyMem_Calloc(count + 1, sizeof *parameters);
    if (parameters == NULL) {
        return PyErr_NoMemory();
    }
    for (int i = 0; i < count; i++) {
        parameter *p = &parameters[i];
        int is_array, is_output;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(description, i), "UU(bb)ppO", &p->name, &p->subject, &p->type.code,
                              &p->type.bits, &is_array, &is_output, &p->fixed)) {
            PyMem_Free(parameters);
            return NULL;
        }
        p->is_array = is_array;
        p->is_output = is_output;
        p->fixed = p->fixed == Py_None ? NULL : p->fixed;
        passed += p->fixed == NULL;
    }
    self->signature.parameters = parameters;
    self->signature.count = count;
    self->passed = passed;
    self->description = Py_NewRef(description);
    self->pipeline_hooks = Py_NewRef(pipeline_hooks);
    Py_RETURN_NONE;
}

static PyObject *attach(CallableObject *self, PyObject *args) {
    int uses_gpu;
    if (!PyArg_ParseTuple(args, "Lp", &self->signature.target, &uses_gpu)) {
        return NULL;
    }
    self->signature.uses_gpu = uses_gpu;
    self->forks = forks;
    Py_RETURN_NONE;
}

static int ensure_attached(CallableObject *self) {
    if (self->description == NULL) {
        PyErr_SetString(halgo_error, "This Callable is undefined; make one with compile_to_callable");
        return -1;
    }
    if (self->forks == forks) {
        return 0;
    }
    PyObject *result = PyObject_CallMethod((PyObject *)self, "_compile_again", NULL);
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

static bool same_text(PyObject *a, PyObject *b) {
    return a == b || (PyUnicode_GET_LENGTH(a) == PyUnicode_GET_LENGTH(b) && PyUnicode_Compare(a, b) == 0);
}

// A parameter that is named `context` or `stream` takes that keyword, unless it has been passed by position.
static int match_keyword(const signature *signature, PyObject *keyword, PyObject *value, PyObject **values,
                         PyObject **context, PyObject **stream) {
    bool taken = false;
    for (int i = 0; i < signature->count; i++) {
        if (signature->parameters[i].fixed == NULL && same_text(keyword, signature->parameters[i].name)) {
            if (values[i] == NULL) {
                values[i] = value;
                return 0;
            }
            taken = true;
        }
    }
    if (same_text(keyword, stream_keyword)) {
        *stream = value;
    } else if (same_text(keyword, context_keyword)) {
        *context = value;
    } else {
        PyErr_Format(halgo_error,
                     taken ? "Argument %U specified multiple times." : "Unknown argument '%U' specified via keyword.",
                     keyword);
        return -1;
    }
    return 0;
}

static int match_arguments(const CallableObject *self, PyObject *const *args, Py_ssize_t positional, PyObject *keywords,
                           PyObject **values, PyObject **context, PyObject **stream) {
    const signature *signature = &self->signature;
    if (positional > self->passed || (keywords == NULL && positional < self->passed)) {
        PyErr_Format(halgo_error,
                     "Expected %s %d positional arguments, but saw %zd. Pass the inputs, then the outputs.",
                     positional > self->passed ? "at most" : "exactly", self->passed, positional);
        return -1;
    }
    for (int i = 0, next = 0; i < signature->count; i++) {
        PyObject *fixed = signature->parameters[i].fixed;
        values[i] = fixed != NULL ? fixed : next < positional ? args[next++] : NULL;
    }
    for (Py_ssize_t k = 0; keywords != NULL && k < PyTuple_GET_SIZE(keywords); k++) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, k);
        if (match_keyword(signature, keyword, args[positional + k], values, context, stream) < 0) {
            return -1;
        }
    }
    for (int i = 0; i < signature->count; i++) {
        if (values[i] == NULL) {
            PyErr_Format(halgo_error, "Argument %U was not specified by either positional or keyword argument.",
                         signature->parameters[i].name);
            return -1;
        }
    }
    return 0;
}

// As in Halide, a run with a Buffer that has no memory asks what shape that Buffer should have.
static PyObject *invoke_or_query(CallableObject *self, int operation, PyObject *const *values,
                                 const array_reading *const *readings, PyObject *binding, bool mirror_outputs) {
    PyObject *result = invoke(&self->signature, operation, values, readings, binding, mirror_outputs);
    if (result != Py_NotImplemented) {
        return result;
    }
    Py_SETREF(result, PyTuple_New(self->signature.count));
    for (int i = 0; result != NULL && i < self->signature.count; i++) {
        PyTuple_SET_ITEM(result, i, Py_NewRef(values[i]));
    }
    return PyObject_CallMethod((PyObject *)self, "_query_bounds", "NO", result, binding ? binding : Py_None);
}

static PyObject *run(CallableObject *self, PyObject *const *values, const array_reading *const *readings,
                     PyObject *context, PyObject *stream) {
    PyObject *binding;
    if (bind_call(context, stream, self->pipeline_hooks, &binding) < 0) {
        return NULL;
    }
    PyObject *result = invoke_or_query(self, halgo_operation_run, values, readings, binding, false);
    drop_binding(binding);
    return result;
}

static PyObject *call(PyObject *object, PyObject *const *args, size_t flagged_count, PyObject *keywords) {
    CallableObject *self = (CallableObject *)object;
    if (ensure_attached(self) < 0) {
        return NULL;
    }
    PyObject *values[self->signature.count + 1], *context = Py_None, *stream = Py_None;
    if (match_arguments(self, args, PyVectorcall_NARGS(flagged_count), keywords, values, &context, &stream) < 0) {
        return NULL;
    }
    return run(self, values, NULL, context, stream);
}

PyObject *run_callable(PyObject *callable, PyObject *const *args, const array_reading *const *readings, int count,
                       PyObject *context, PyObject *stream) {
    CallableObject *self = (CallableObject *)callable;
    if (!PyObject_TypeCheck(callable, &callable_type)) {
        return PyErr_Format(PyExc_TypeError, "expected a Callable");
    }
    if (ensure_attached(self) < 0) {
        return NULL;
    }
    PyObject *values[self->signature.count + 1];
    const array_reading *matched[self->signature.count + 1];
    if (match_arguments(self, args, count, NULL, values, NULL, NULL) < 0) {
        return NULL;
    }
    for (int i = 0, next = 0; i < self->signature.count; i++) {
        matched[i] = self->signature.parameters[i].fixed == NULL ? readings[next++] : NULL;
    }
    return run(self, values, matched, context, stream);
}

static PyObject *perform(CallableObject *self, PyObject *args) {
    int operation;
    PyObject *values, *binding;
    if (!PyArg_ParseTuple(args, "iO!O", &operation, &PyTuple_Type, &values, &binding) || ensure_attached(self) < 0) {
        return NULL;
    }
    if (PyTuple_GET_SIZE(values) != self->signature.count) {
        return PyErr_Format(PyExc_TypeError, "expected %d values", self->signature.count);
    }
    binding = binding == Py_None ? NULL : binding;
    return invoke_or_query(self, operation, PySequence_Fast_ITEMS(values), NULL, binding, true);
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    CallableObject *self = (CallableObject *)type->tp_alloc(type, 0);
    if (self != NULL) {
        self->vectorcall = call;
    }
    inherit_vectorcall(type);
    return (PyObject *)self;
}

// There is no tp_clear: any cycle also passes through a dictionary or a Python object, which can break it.
static int traverse(CallableObject *self, visitproc visit, void *arg) {
    Py_VISIT(self->description);
    Py_VISIT(self->pipeline_hooks);
    return 0;
}

static void destroy(CallableObject *self) {
    PyObject_GC_UnTrack(self);
    PyMem_Free(self->signature.parameters);
    Py_XDECREF(self->description);
    Py_XDECREF(self->pipeline_hooks);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject callable_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "halgo._native.Caller",
    .tp_basicsize = sizeof(CallableObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_traverse = (traverseproc)traverse,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(CallableObject, vectorcall),
    .tp_methods =
        (PyMethodDef[]){
            {"_describe", (PyCFunction)describe, METH_VARARGS,
             "_describe(((name, subject, (code, bits), is_array, is_output, fixed), ...), pipeline_hooks)"},
            {"_attach", (PyCFunction)attach, METH_VARARGS, "_attach(target, uses_gpu)"},
            {"_perform", (PyCFunction)perform, METH_VARARGS, "_perform(operation, values, binding)"},
            {NULL},
        },
};

int halgo_init_callable(PyObject *module) {
    context_keyword = PyUnicode_InternFromString("context");
    stream_keyword = PyUnicode_InternFromString("stream");
    return PyErr_Occurred() ? -1 : PyModule_AddType(module, &callable_type);
}
