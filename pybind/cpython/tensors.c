// Reads from a PyTorch tensor what DLPack leaves out. Python judges the rare tensor that is in doubt.
#include "arrays.h"

static PyObject *requires_grad;

// There is one PyTorch in a process, so its fields need only one place.
const tensor_fields *fields_of(PyObject *framework) {
    static tensor_fields found;
    PyObject *fields = PyObject_GetAttrString(framework, "fields");
    bool known = fields != NULL && PyTuple_Check(fields) &&
                 PyArg_ParseTuple(fields, "KKKKKKKKK", &found.implementation, &found.keys, &found.plain_keys,
                                  &found.autograd, &found.version_counter, &found.version, &found.storage, &found.data,
                                  &found.size);
    Py_XDECREF(fields);
    PyErr_Clear();
    return known ? &found : NULL;
}

static uint64_t word_at(uintptr_t address) { return *(const uint64_t *)address; }

static uint64_t word_of(const tensor_fields *fields, PyObject *tensor, size_t offset) {
    return word_at(word_at((uintptr_t)tensor + fields->implementation) + offset);
}

int is_plain_tensor(const tensor_fields *fields, PyObject *tensor) {
    if (fields == NULL || word_of(fields, tensor, fields->keys) & ~fields->plain_keys) {
        return false;
    }
    if (word_of(fields, tensor, fields->autograd) == 0) {
        return true;
    }
    PyObject *flag = PyObject_GetAttr(tensor, requires_grad);
    Py_XDECREF(flag);
    return flag == NULL ? -1 : flag == Py_False;
}

bool fits_storage(const tensor_fields *fields, PyObject *tensor, const array_layout *layout) {
    int64_t last = 0;
    for (int i = 0; i < layout->rank; i++) {
        if (layout->dims[i].extent == 0) {
            return true;
        }
        last += (layout->dims[i].extent - 1) * layout->dims[i].stride;
    }
    uintptr_t storage = word_of(fields, tensor, fields->storage);
    uintptr_t start = storage == 0 ? 0 : word_at(storage + fields->data);
    return start != 0 &&
           layout->address + (last + 1) * element_bytes(layout->type) <= start + word_at(storage + fields->size);
}

void bump_version(const tensor_fields *fields, PyObject *tensor) {
    char *counter = (char *)word_of(fields, tensor, fields->version_counter);
    if (counter != NULL) {
        __atomic_fetch_add((uint32_t *)(counter + fields->version), 1, __ATOMIC_SEQ_CST);
    }
}

int halgo_init_tensors(PyObject *module) {
    requires_grad = PyUnicode_InternFromString("requires_grad");
    return requires_grad == NULL ? -1 : 0;
}
