// Reads what a caller brings to a call: a context and a stream. Python merges in the rare hooks from elsewhere.
#include "calls.h"

#include <structmember.h>

static PyTypeObject binding_base;
static PyObject *spare;  // a blank Binding, which saves the next call an allocation

static struct {
    PyTypeObject *binding_type, *context_type, *cuda_context_type;
    PyObject *built_in;  // each hook's name, and its method in context_type
    PyObject *bits;      // each hook's name, and its bit in a request
    PyObject *process_hooks, *stream_reader;
} python;

static struct {
    PyObject *handlers, *handles, *given, *get_stream, *add_handlers;
} names;

static int import_helpers(void) {
    const char *module = "halgo._calls.hooks", *contexts = "halgo._calls.context";
    bool found = python.stream_reader != NULL ||
                 (python_helper((PyObject **)&python.binding_type, module, "Binding") &&
                  python_helper((PyObject **)&python.context_type, contexts, "JITUserContext") &&
                  python_helper((PyObject **)&python.cuda_context_type, contexts, "CudaContext") &&
                  python_helper(&python.built_in, module, "BUILT_IN") && python_helper(&python.bits, module, "BITS") &&
                  python_helper(&python.process_hooks, module, "PROCESS_HOOKS") &&
                  python_helper(&python.stream_reader, contexts, "stream_reader"));
    return found ? 0 : -1;
}

static int read_word(PyObject *number, unsigned long long *word) {
    *word = PyLong_AsUnsignedLongLong(number);
    return *word == -1ull && PyErr_Occurred() ? -1 : 0;
}

static int read_stream(BindingObject *self, PyObject *stream) {
    PyObject *reader = PyObject_CallOneArg(python.stream_reader, (PyObject *)Py_TYPE(stream));
    PyObject *handle = reader == NULL ? NULL : PyObject_CallOneArg(reader, stream);
    int status = handle == NULL ? -1 : read_word(handle, &self->stream_handle);
    Py_XDECREF(reader);
    Py_XDECREF(handle);
    self->has_stream = true;
    Py_XSETREF(self->stream, Py_NewRef(stream));
    return status;
}

// Returns a new reference to one of a CudaContext's tuples of stream, context and device.
static PyObject *triple_of(PyObject *context, PyObject *name) {
    PyObject *triple = PyObject_GetAttr(context, name);
    if (triple != NULL && !(PyTuple_Check(triple) && PyTuple_GET_SIZE(triple) == 3)) {
        Py_SETREF(triple, PyErr_Format(halgo_error, "A CudaContext needs its attribute %U; use another name", name));
    }
    return triple;
}

static int read_handles(BindingObject *self, PyObject *context) {
    PyObject *handles = triple_of(context, names.handles);
    PyObject *given = handles == NULL ? NULL : triple_of(context, names.given);
    if (given != NULL) {
        self->has_stream = PyTuple_GET_ITEM(handles, 0) != Py_None;
        self->stream_handle = self->has_stream ? PyLong_AsUnsignedLongLong(PyTuple_GET_ITEM(handles, 0)) : 0;
        self->cuda_context = PyLong_AsUnsignedLongLong(PyTuple_GET_ITEM(handles, 1));
        self->device = PyLong_AsLong(PyTuple_GET_ITEM(handles, 2));
        Py_XSETREF(self->stream, Py_NewRef(PyTuple_GET_ITEM(given, 0)));
    }
    Py_XDECREF(handles);
    Py_XDECREF(given);
    return PyErr_Occurred() ? -1 : 0;
}

static int take_unless_built_in(BindingObject *self, PyObject *context, PyObject *name, PyObject *built_in) {
    PyObject *method = PyObject_GetAttr(context, name);
    if (method == NULL) {
        return -1;
    }
    bool is_built_in = PyMethod_Check(method) && PyMethod_GET_FUNCTION(method) == built_in;
    int status = is_built_in ? 0 : PyDict_SetItem(self->hooks, name, method);
    Py_DECREF(method);
    return status;
}

// Takes the hooks that a subclass overrides. Binding a method costs more than comparing it in the class.
static int read_class(BindingObject *self, PyObject *context) {
    PyTypeObject *type = Py_TYPE(context);
    if (type == python.context_type || type == python.cuda_context_type) {
        return 0;
    }
    PyObject *name, *built_in;
    for (Py_ssize_t position = 0; PyDict_Next(python.built_in, &position, &name, &built_in);) {
        PyObject *inherited = PyObject_GetAttr((PyObject *)type, name);
        bool is_built_in = inherited == built_in && type->tp_getattro == PyObject_GenericGetAttr;
        Py_XDECREF(inherited);
        PyErr_Clear();  // a descriptor may refuse to be read from the class
        if (!is_built_in && take_unless_built_in(self, context, name, built_in) < 0) {
            return -1;
        }
    }
    return 0;
}

// Takes the hooks that are the context's own attributes, and returns whether it has `handlers` too.
static int read_attributes(BindingObject *self, PyObject *context) {
    PyObject *attributes = PyObject_GenericGetDict(context, NULL), *name;
    int status = attributes == NULL ? -1 : 0;
    for (Py_ssize_t position = 0; status == 0 && PyDict_Next(attributes, &position, &name, NULL);) {
        PyObject *built_in = PyDict_GetItem(python.built_in, name);
        if (built_in != NULL) {
            Py_INCREF(name);
            status = take_unless_built_in(self, context, name, built_in);
            Py_DECREF(name);
        }
    }
    status = status < 0 ? -1 : PyDict_Contains(attributes, names.handlers);
    Py_XDECREF(attributes);
    return status;
}

// Returns whether the context has `handlers`.
static int read_context(BindingObject *self, PyObject *context) {
    if (!PyObject_TypeCheck(context, python.context_type)) {
        PyErr_Format(halgo_error,
                     "context= takes a halgo.JITUserContext, not a %s; "
                     "for a raw CUcontext use halgo.CudaContext(context=handle)",
                     Py_TYPE(context)->tp_name);
        return -1;
    }
    if (PyObject_TypeCheck(context, python.cuda_context_type) && read_handles(self, context) < 0) {
        return -1;
    }
    return read_class(self, context) < 0 ? -1 : read_attributes(self, context);
}

static bool has_shared_hooks(PyObject *pipeline_hooks) {
    return PyDict_GET_SIZE(python.process_hooks) > 0 || (pipeline_hooks != NULL && PyDict_GET_SIZE(pipeline_hooks) > 0);
}

static int fill(BindingObject *self, PyObject *context, PyObject *stream, PyObject *pipeline_hooks) {
    self->device = -1;
    if (self->hooks == NULL && (self->hooks = PyDict_New()) == NULL) {
        return -1;
    }
    int has_handlers = context == Py_None ? 0 : read_context(self, context);
    if (has_handlers < 0) {
        return -1;
    }
    if (has_handlers || has_shared_hooks(pipeline_hooks)) {
        PyObject *result = PyObject_CallMethodObjArgs((PyObject *)self, names.add_handlers, context,
                                                      pipeline_hooks ? pipeline_hooks : Py_None, NULL);
        if (result == NULL) {
            return -1;
        }
        Py_DECREF(result);
    }
    bool has_stream_hook = PyDict_GET_SIZE(self->hooks) > 0 && PyDict_GetItem(self->hooks, names.get_stream) != NULL;
    if (stream != Py_None) {
        return has_stream_hook && PyDict_DelItem(self->hooks, names.get_stream) < 0 ? -1 : read_stream(self, stream);
    }
    if (has_stream_hook) {
        Py_CLEAR(self->stream);
    }
    return 0;
}

PyObject *new_binding(PyObject *context, PyObject *stream, PyObject *pipeline_hooks) {
    PyObject *self = spare;
    spare = NULL;
    if (self == NULL && import_helpers() == 0) {
        self = python.binding_type->tp_alloc(python.binding_type, 0);
    }
    if (self != NULL && fill((BindingObject *)self, context, stream, pipeline_hooks) < 0) {
        Py_CLEAR(self);
    }
    return self;
}

int bind_call(PyObject *context, PyObject *stream, PyObject *pipeline_hooks, PyObject **binding) {
    *binding = NULL;
    if (import_helpers() < 0) {
        return -1;
    }
    if (context == Py_None && stream == Py_None && !has_shared_hooks(pipeline_hooks)) {
        return 0;
    }
    return (*binding = new_binding(context, stream, pipeline_hooks)) == NULL ? -1 : 0;
}

int bind_request(halgo_request *request, PyObject *binding) {
    if (!PyObject_TypeCheck(binding, &binding_base)) {
        PyErr_SetString(PyExc_TypeError, "expected a Binding");
        return -1;
    }
    const BindingObject *self = (BindingObject *)binding;
    PyObject *name;
    for (Py_ssize_t position = 0; PyDict_Next(self->hooks, &position, &name, NULL);) {
        request->hooks |= PyLong_AsLong(PyDict_GetItem(python.bits, name));
    }
    request->listener.binding = (uintptr_t)binding;
    request->cuda_context = self->cuda_context;
    request->has_stream = self->has_stream;
    request->stream = self->stream_handle;
    request->device = self->device;
    return 0;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *context = Py_None, *stream = Py_None, *pipeline_hooks = NULL;
    if (!PyArg_ParseTuple(args, "|OOO!", &context, &stream, &PyDict_Type, &pipeline_hooks)) {
        return NULL;
    }
    return new_binding(context, stream, pipeline_hooks);
}

static int traverse(BindingObject *self, visitproc visit, void *arg) {
    Py_VISIT(self->hooks);
    Py_VISIT(self->stream);
    Py_VISIT(self->error);
    Py_VISIT(self->scratch);
    return 0;
}

// The dictionary of hooks clears itself.
static int clear(BindingObject *self) {
    Py_CLEAR(self->stream);
    Py_CLEAR(self->error);
    Py_CLEAR(self->scratch);
    return 0;
}

void drop_binding(PyObject *binding) {
    BindingObject *self = (BindingObject *)binding;
    if (binding != NULL && Py_REFCNT(binding) == 1 && Py_REFCNT(self->hooks) == 1) {
        clear(self);
        PyDict_Clear(self->hooks);
        self->cuda_context = self->stream_handle = self->has_stream = 0;
        Py_XSETREF(spare, binding);
    } else {
        Py_XDECREF(binding);
    }
}

static void destroy(BindingObject *self) {
    PyObject_GC_UnTrack(self);
    clear(self);
    Py_XDECREF(self->hooks);
    Py_TYPE(self)->tp_free(self);
}

#define MEMBER(name, type, flags) {#name, type, offsetof(BindingObject, name), flags, NULL}

static PyTypeObject binding_base = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "halgo._native.Binder",
    .tp_doc = "Binder(context=None, stream=None, pipeline_hooks={}, /)",
    .tp_basicsize = sizeof(BindingObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_traverse = (traverseproc)traverse,
    .tp_clear = (inquiry)clear,
    .tp_members =
        (PyMemberDef[]){
            MEMBER(hooks, T_OBJECT, READONLY),
            MEMBER(stream, T_OBJECT, READONLY),
            MEMBER(error, T_OBJECT, 0),
            MEMBER(scratch, T_OBJECT, 0),
            MEMBER(cuda_context, T_ULONGLONG, READONLY),
            MEMBER(stream_handle, T_ULONGLONG, 0),
            MEMBER(has_stream, T_BOOL, 0),
            MEMBER(device, T_INT, 0),
            {0},
        },
};

int halgo_init_binding(PyObject *module) {
    names.handlers = PyUnicode_InternFromString("handlers");
    names.handles = PyUnicode_InternFromString("_handles");
    names.given = PyUnicode_InternFromString("_given");
    names.get_stream = PyUnicode_InternFromString("cuda_get_stream");
    names.add_handlers = PyUnicode_InternFromString("add_handlers");
    return PyErr_Occurred() ? -1 : PyModule_AddType(module, &binding_base);
}
