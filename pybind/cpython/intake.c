// Reads the layout of any array, without a copy. NumPy arrays and types with DLPack's C exchange API need no Python.
#include "arrays.h"

// The leading fields of a NumPy array and of its dtype, which are the same in NumPy 1 and 2.
typedef struct {
    PyObject_HEAD
    PyTypeObject *scalar_type;
    char kind, character, byte_order, unused;
    int number;
} numpy_dtype;

typedef struct {
    PyObject_HEAD
    char *data;
    int ndim;
    Py_ssize_t *shape, *strides;
    PyObject *base;
    numpy_dtype *dtype;
    int flags;
} numpy_array;

enum { NUMPY_WRITEABLE = 0x400, NUMPY_FIRST_USER_TYPE = 256 };

// What is known of one Python type of array.
typedef struct {
    PyObject *framework;
    const DLPackExchangeAPI *exchange;
    const tensor_fields *fields;
    bool is_tensor, is_quick;
} array_kind;

static PyTypeObject *ndarray_type;

PyObject *python_helper(PyObject **cache, const char *module, const char *name) {
    if (*cache == NULL) {
        PyObject *imported = PyImport_ImportModule(module);
        *cache = imported == NULL ? NULL : PyObject_GetAttrString(imported, name);
        Py_XDECREF(imported);
    }
    return *cache;
}

static int refuse(PyObject *subject, const char *reason) {
    PyErr_Format(halgo_error, "Cannot use %U: %s", subject, reason);
    return -1;
}

static int refuse_type(PyObject *subject) {
    PyErr_Format(halgo_error,
                 "Unsupported Buffer<> type for %U: use bool, 8- to 64-bit integers, float16, bfloat16, float32 or "
                 "float64, in this machine's byte order",
                 subject);
    return -1;
}

// Understands the struct module's format characters, which NumPy shares. No bits means none of them.
static element_type type_of_format(char format) {
    switch (format) {
    case '?': return (element_type){TYPE_UINT, 1};
    case 'b': return (element_type){TYPE_INT, 8};
    case 'B': return (element_type){TYPE_UINT, 8};
    case 'h': return (element_type){TYPE_INT, 16};
    case 'H': return (element_type){TYPE_UINT, 16};
    case 'i': return (element_type){TYPE_INT, 32};
    case 'I': return (element_type){TYPE_UINT, 32};
    case 'l':
    case 'q':
    case 'n': return (element_type){TYPE_INT, 64};
    case 'L':
    case 'Q':
    case 'N': return (element_type){TYPE_UINT, 64};
    case 'e': return (element_type){TYPE_FLOAT, 16};
    case 'f': return (element_type){TYPE_FLOAT, 32};
    case 'd': return (element_type){TYPE_FLOAT, 64};
    default: return (element_type){0, 0};
    }
}

// Sets the dimensions from NumPy's order. Each of `strides` counts 2^-shift elements; NULL means row-major.
static int set_dims(array_layout *layout, int rank, const int64_t *shape, const int64_t *strides, int shift,
                    PyObject *subject) {
    if (rank < 0 || rank > MAX_RANK) {
        PyErr_Format(halgo_error, "Cannot use %U: it has more than %d dimensions", subject, MAX_RANK);
        return -1;
    }
    layout->rank = rank;
    int64_t dense = 1, fractions = 0;
    bool empty = false;
    for (int i = 0; i < rank; i++) {
        int64_t extent = shape[rank - 1 - i], stride = strides ? strides[rank - 1 - i] : dense << shift;
        layout->dims[i] = (halgo_dim){0, extent, stride >> shift};
        fractions |= extent > 1 ? stride & ((1 << shift) - 1) : 0;
        empty |= extent == 0;
        dense *= extent;
    }
    if (empty) {
        return 0;
    }
    if (layout->address == 0) {
        return refuse(subject, "it has no memory behind it");
    }
    if (fractions != 0 || (layout->address & (element_bytes(layout->type) - 1)) != 0) {
        return refuse(subject, "its elements are not aligned to their size; pass a copy");
    }
    return 0;
}

static int read_host_memory(void *data, element_type type, bool read_only, int rank, const Py_ssize_t *shape,
                            const Py_ssize_t *strides, PyObject *subject, array_layout *layout) {
    if (type.bits == 0) {
        return refuse_type(subject);
    }
    layout->address = (uintptr_t)data;
    layout->device = ON_HOST;
    layout->type = type;
    layout->read_only = read_only;
    layout->managed = false;
    return set_dims(layout, rank, shape, strides, __builtin_ctz(element_bytes(type)), subject);
}

static int read_numpy(numpy_array *array, PyObject *subject, array_layout *layout) {
    numpy_dtype *dtype = array->dtype;
    element_type type = {0, 0};
    if (dtype->byte_order == '>') {
        return refuse_type(subject);
    } else if (dtype->number >= 0 && dtype->number < NUMPY_FIRST_USER_TYPE) {
        type = type_of_format(dtype->character);
    } else if (strcmp(dtype->scalar_type->tp_name, "ml_dtypes.bfloat16") == 0) {
        type = (element_type){TYPE_BFLOAT, 16};
    }
    return read_host_memory(array->data, type, !(array->flags & NUMPY_WRITEABLE), array->ndim, array->shape,
                            array->strides, subject, layout);
}

static int read_memoryview(const Py_buffer *view, PyObject *subject, array_layout *layout) {
    const char *format = view->format + (view->format[0] != '\0' && strchr("@=<", view->format[0]) != NULL);
    element_type type = type_of_format(strlen(format) == 1 ? format[0] : '\0');
    if (type.bits == 64 && view->itemsize == 4) {
        type.bits = 32;  // the standard size of a long
    }
    if (view->suboffsets != NULL || view->itemsize != element_bytes(type)) {
        return refuse_type(subject);
    }
    return read_host_memory(view->buf, type, view->readonly, view->ndim, view->shape, view->strides, subject, layout);
}

static int read_tensor(const DLTensor *tensor, bool read_only, PyObject *subject, array_layout *layout) {
    int code = tensor->code, bits = tensor->bits, place = tensor->device_type;
    bool is_wide = bits == 16 || bits == 32 || bits == 64;
    bool is_known = code == DL_INT || code == DL_UINT ? is_wide || bits == 8
                    : code == DL_FLOAT                ? is_wide
                    : code == DL_BFLOAT               ? bits == 16
                                                      : code == DL_BOOL && bits == 8;
    if (!is_known || tensor->lanes != 1) {
        return refuse_type(subject);
    }
    if (place != DL_CPU && place != DL_CUDA && place != DL_CUDA_PINNED && place != DL_CUDA_MANAGED) {
        return refuse(subject, "it is neither in host memory nor on a CUDA device");
    }
    layout->address = (uintptr_t)tensor->data + tensor->byte_offset;
    layout->device = place == DL_CUDA || place == DL_CUDA_MANAGED ? tensor->device_id : ON_HOST;
    layout->type = code == DL_BOOL ? (element_type){TYPE_UINT, 1} : (element_type){code, bits};
    layout->read_only = read_only;
    layout->managed = place == DL_CUDA_MANAGED;
    if (set_dims(layout, tensor->ndim, tensor->shape, tensor->strides, 0, subject) < 0) {
        return -1;
    }
    // CuPy divides a negative stride by the element's size as if it were unsigned. In bytes it wraps back.
    int shift = __builtin_ctz(element_bytes(layout->type));
    for (int i = 0; i < layout->rank; i++) {
        layout->dims[i].stride = (int64_t)((uint64_t)layout->dims[i].stride << shift) >> shift;
    }
    return 0;
}

// The capsule is left unconsumed: dropping it then runs the producer's deleter, once.
static int read_capsule(PyObject *capsule, PyObject *subject, array_layout *layout) {
    if (PyCapsule_IsValid(capsule, "dltensor")) {
        DLManagedTensor *managed = PyCapsule_GetPointer(capsule, "dltensor");
        return read_tensor(&managed->tensor, false, subject, layout);
    }
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        return refuse(subject, "its __dlpack__ did not return an unused DLPack capsule");
    }
    DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (managed->version.major != DLPACK_MAJOR) {
        return refuse(subject, "it is exported in a version of DLPack other than 1");
    }
    return read_tensor(&managed->tensor, managed->flags & (DL_READ_ONLY | DL_COPIED), subject, layout);
}

static const DLPackExchangeAPI *exchange_api_of(PyTypeObject *type) {
    PyObject *capsule = PyObject_GetAttrString((PyObject *)type, "__dlpack_c_exchange_api__");
    const DLPackExchangeAPI *api = capsule == NULL ? NULL : PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    Py_XDECREF(capsule);
    PyErr_Clear();
    return api != NULL && api->version.major == DLPACK_MAJOR && api->borrow != NULL ? api : NULL;
}

// Remembers the last few types that it saw.
static int kind_of(PyTypeObject *type, array_kind *kind) {
    enum { REMEMBERED = 4 };
    static PyObject *framework_of, *types[REMEMBERED];
    static array_kind kinds[REMEMBERED];
    static unsigned next;
    for (int i = 0; i < REMEMBERED; i++) {
        if (types[i] == (PyObject *)type) {
            *kind = kinds[i];
            return 0;
        }
    }
    if (python_helper(&framework_of, "halgo._buffers.frameworks", "framework_of") == NULL) {
        return -1;
    }
    *kind = (array_kind){.framework = PyObject_CallOneArg(framework_of, (PyObject *)type)};
    if (kind->framework == NULL) {
        return -1;
    }
    Py_DECREF(kind->framework);
    PyObject *has_current_stream = PyObject_GetAttrString(kind->framework, "has_current_stream");
    if (has_current_stream == NULL) {
        return -1;
    }
    kind->is_quick = has_current_stream == Py_True;
    Py_DECREF(has_current_stream);
    // Only a known framework can be trusted to keep its memory alive for the work queued on its stream.
    if (PyObject_HasAttrString(kind->framework, "check_tensor")) {
        kind->is_tensor = true;
        kind->exchange = exchange_api_of(type);
        kind->fields = fields_of(kind->framework);
    }
    int place = next++ % REMEMBERED;
    kinds[place] = *kind;
    Py_XSETREF(types[place], Py_NewRef(type));
    return 0;
}

static int read_exported(PyObject *array, PyObject *subject, array_layout *layout, array_origin *origin) {
    static PyObject *export_name;
    if (export_name == NULL) {
        export_name = PyUnicode_InternFromString("export");
    }
    PyObject *exported =
        PyObject_VectorcallMethod(export_name, (PyObject *[]){origin->framework, array, subject}, 3, NULL);
    if (exported == NULL) {
        return -1;
    }
    int status = 0;
    if (PyMemoryView_Check(exported)) {
        status = read_memoryview(PyMemoryView_GET_BUFFER(exported), subject, layout);
    } else if (PyObject_TypeCheck(exported, &array_type)) {
        *layout = ((ArrayObject *)exported)->layout;
    } else {
        status = read_capsule(exported, subject, layout);
    }
    if (status < 0) {
        Py_CLEAR(exported);
    }
    origin->owner = exported;
    return status;
}

static int drop_result(PyObject *result) {
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

static int read_foreign(PyObject *array, const array_kind *kind, PyObject *subject, array_layout *layout,
                        array_origin *origin) {
    origin->framework = kind->framework;
    origin->fields = kind->fields;
    if (kind->exchange != NULL) {
        DLTensor tensor;
        if (kind->exchange->borrow(array, &tensor) == 0) {
            origin->exchange = kind->exchange;
            return read_tensor(&tensor, false, subject, layout);
        }
        PyErr_Clear();  // the slower path explains
    }
    return read_exported(array, subject, layout, origin);
}

static int read_torch(PyObject *tensor, const array_kind *kind, PyObject *subject, array_layout *layout,
                      array_origin *origin) {
    if (is_plain_tensor(kind->fields, tensor) && read_foreign(tensor, kind, subject, layout, origin) == 0 &&
        fits_storage(kind->fields, tensor, layout)) {
        return 0;
    }
    PyErr_Clear();  // reading again raises it, unless Python knows a better reason
    Py_CLEAR(origin->owner);
    if (drop_result(PyObject_CallMethod(kind->framework, "check_tensor", "OO", tensor, subject)) < 0) {
        return -1;
    }
    return read_foreign(tensor, kind, subject, layout, origin);
}

int read_array(PyObject *array, PyObject *subject, array_layout *layout, array_origin *origin) {
    static PyObject *admit_subclass;
    *origin = (array_origin){0};
    if (ndarray_type == NULL && python_helper((PyObject **)&ndarray_type, "numpy", "ndarray") == NULL) {
        return -1;
    }
    if (PyObject_TypeCheck(array, ndarray_type)) {
        if (!Py_IS_TYPE(array, ndarray_type) &&
            (python_helper(&admit_subclass, "halgo._buffers.frameworks.numpy", "admit_subclass") == NULL ||
             drop_result(PyObject_CallFunctionObjArgs(admit_subclass, array, subject, NULL)) < 0)) {
            return -1;
        }
        return read_numpy((numpy_array *)array, subject, layout);
    }
    array_kind kind;
    if (kind_of(Py_TYPE(array), &kind) < 0) {
        return -1;
    }
    return (kind.is_tensor ? read_torch : read_foreign)(array, &kind, subject, layout, origin);
}

int is_quick_array(PyTypeObject *type) {
    array_kind kind;
    if (ndarray_type == NULL && python_helper((PyObject **)&ndarray_type, "numpy", "ndarray") == NULL) {
        return -1;
    }
    return type == ndarray_type ? true : kind_of(type, &kind) < 0 ? -1 : kind.is_quick;
}

PyObject *dims_object(const halgo_dim *dims, int rank) {
    PyObject *result = PyTuple_New(rank);
    for (int i = 0; result != NULL && i < rank; i++) {
        PyObject *dim = Py_BuildValue("LLL", dims[i].min, dims[i].extent, dims[i].stride);
        if (dim == NULL || PyTuple_SetItem(result, i, dim) < 0) {
            Py_CLEAR(result);
        }
    }
    return result;
}

static PyObject *describe_array(PyObject *module, PyObject *args) {
    PyObject *array, *subject;
    array_layout layout;
    array_origin origin;
    if (!PyArg_ParseTuple(args, "OU", &array, &subject) || read_array(array, subject, &layout, &origin) < 0) {
        return NULL;
    }
    PyObject *dims = dims_object(layout.dims, layout.rank);
    return Py_BuildValue("(bb)NKiNNNO", layout.type.code, layout.type.bits, dims, (unsigned long long)layout.address,
                         layout.device, PyBool_FromLong(layout.read_only), PyBool_FromLong(layout.managed),
                         origin.owner ? origin.owner : Py_NewRef(array), origin.framework ? origin.framework : Py_None);
}

int halgo_init_intake(PyObject *module) {
    static PyMethodDef functions[] = {
        {"describe_array", describe_array, METH_VARARGS,
         "describe_array(array, subject) -> (type, dims, address, device, read_only, managed, owner, framework)"},
        {NULL},
    };
    if (PyModule_AddIntMacro(module, ON_HOST) < 0 || PyModule_AddIntMacro(module, DL_CPU) < 0 ||
        PyModule_AddIntMacro(module, DL_CUDA) < 0 || PyModule_AddIntMacro(module, DL_CUDA_MANAGED) < 0 ||
        PyModule_AddIntMacro(module, DLPACK_MAJOR) < 0 || PyModule_AddIntMacro(module, DLPACK_MINOR) < 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
