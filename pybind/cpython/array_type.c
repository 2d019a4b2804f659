// The base class of halgo.Buffer: a layout that calls read directly, with the exports that Python cannot write.
#include "arrays.h"

static PyObject *set_layout(ArrayObject *self, PyObject *args) {
    array_layout layout;
    PyObject *dims;
    unsigned long long address;
    int read_only, managed;
    if (!PyArg_ParseTuple(args, "(bb)O!Kipp", &layout.type.code, &layout.type.bits, &PyTuple_Type, &dims, &address,
                          &layout.device, &read_only, &managed)) {
        return NULL;
    }
    if (PyTuple_GET_SIZE(dims) > MAX_RANK) {
        return PyErr_Format(halgo_error, "A Buffer has at most %d dimensions", MAX_RANK);
    }
    layout.address = address;
    layout.rank = PyTuple_GET_SIZE(dims);
    layout.read_only = read_only;
    layout.managed = managed;
    for (int i = 0; i < layout.rank; i++) {
        halgo_dim *dim = &layout.dims[i];
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(dims, i), "LLL", &dim->min, &dim->extent, &dim->stride)) {
            return NULL;
        }
    }
    self->layout = layout;
    Py_RETURN_NONE;
}

// One allocation holds a DLPack tensor of either version, and the shape and strides that it points to.
typedef struct {
    union {
        DLManagedTensor legacy;
        DLManagedTensorVersioned versioned;
    };
    PyObject *owner;
    int64_t shape[MAX_RANK], strides[MAX_RANK];
} exported_tensor;

// A consumer may call this on any thread, and even after Python has ended.
static void delete_tensor(void *tensor) {
    exported_tensor *exported = tensor;
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(exported->owner);
        PyGILState_Release(state);
    }
    free(exported);
}

static void delete_legacy(DLManagedTensor *tensor) { delete_tensor(tensor); }

static void delete_versioned(DLManagedTensorVersioned *tensor) { delete_tensor(tensor); }

// A consumer renames the capsule when it takes over the deleter.
static void delete_unused_capsule(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    if (strncmp(name, "dltensor", 8) == 0) {
        delete_tensor(PyCapsule_GetPointer(capsule, name));
    }
}

static PyObject *export_dlpack(ArrayObject *self, PyObject *args) {
    const array_layout *layout = &self->layout;
    DLTensor tensor = {.data = (void *)layout->address, .ndim = layout->rank, .lanes = 1};
    PyObject *owner;
    int versioned;
    if (!PyArg_ParseTuple(args, "O(ii)p", &owner, &tensor.device_type, &tensor.device_id, &versioned)) {
        return NULL;
    }
    exported_tensor *exported = malloc(sizeof *exported);
    if (exported == NULL) {
        return PyErr_NoMemory();
    }
    for (int i = 0; i < layout->rank; i++) {
        exported->shape[layout->rank - 1 - i] = layout->dims[i].extent;
        exported->strides[layout->rank - 1 - i] = layout->dims[i].stride;
    }
    tensor.code = layout->type.bits == 1 ? DL_BOOL : layout->type.code;
    tensor.bits = 8 * element_bytes(layout->type);
    tensor.shape = exported->shape;
    tensor.strides = exported->strides;
    exported->owner = Py_NewRef(owner);
    if (versioned) {
        uint64_t flags = layout->read_only ? DL_READ_ONLY : 0;
        exported->versioned =
            (DLManagedTensorVersioned){{DLPACK_MAJOR, DLPACK_MINOR}, NULL, delete_versioned, flags, tensor};
    } else {
        exported->legacy = (DLManagedTensor){tensor, NULL, delete_legacy};
    }
    PyObject *capsule = PyCapsule_New(exported, versioned ? "dltensor_versioned" : "dltensor", delete_unused_capsule);
    if (capsule == NULL) {
        delete_tensor(exported);
    }
    return capsule;
}

// The view belongs to a NumPy array, and so outlives any later change to the Buffer.
static int get_buffer(PyObject *self, Py_buffer *view, int flags) {
    view->obj = NULL;
    PyObject *array = PyObject_CallMethod(self, "_shared_view", NULL);
    int status = array == NULL ? -1 : PyObject_GetBuffer(array, view, flags);
    Py_XDECREF(array);
    return status;
}

PyTypeObject array_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "halgo._native.Array",
    .tp_basicsize = sizeof(ArrayObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = get_buffer},
    .tp_methods =
        (PyMethodDef[]){
            {"_set_layout", (PyCFunction)set_layout, METH_VARARGS,
             "_set_layout((code, bits), dims, address, device, read_only, managed)"},
            {"_export_dlpack", (PyCFunction)export_dlpack, METH_VARARGS,
             "_export_dlpack(owner, (device_type, device_id), versioned) -> capsule"},
            {NULL},
        },
};

int halgo_init_array_type(PyObject *module) { return PyModule_AddType(module, &array_type); }
