// Converts Python numbers to the bits of an element type, and back.
#include "arrays.h"

#include <math.h>

const char *type_name(element_type type, char name[static 16]) {
    static const char *const families[] = {"int", "uint", "float", "handle", "bfloat"};
    if (type.bits == 1) {
        return "bool";
    }
    snprintf(name, 16, "%s%d", families[type.code], type.bits);
    return name;
}

static bool is_float(element_type type) { return type.code == TYPE_FLOAT || type.code == TYPE_BFLOAT; }

// The number of stored fraction bits of a 16-bit float. The exponent has the rest but the sign.
static int fraction_bits(element_type type) { return type.code == TYPE_BFLOAT ? 7 : 10; }

// Rounds once, to nearest even. Going through float would round twice.
static uint64_t narrow_float(double value, int fraction) {
    uint64_t sign = signbit(value) ? 0x8000 : 0, infinity = 0x7fff >> fraction << fraction;
    if (!isfinite(value)) {
        return sign | infinity | (isnan(value) ? 1u << (fraction - 1) : 0);
    }
    int lowest_exponent = 2 - (1 << (14 - fraction)), exponent;
    frexp(value, &exponent);
    exponent = value == 0 || exponent - 1 < lowest_exponent ? lowest_exponent : exponent - 1;
    // Adding 2^52 rounds to an integer.
    volatile double rounded = ldexp(fabs(value), fraction - exponent) + 0x1p52;
    uint64_t bits = ((uint64_t)(exponent - lowest_exponent) << fraction) + (uint64_t)(rounded - 0x1p52);
    return sign | (bits < infinity ? bits : infinity);
}

static double widen_float(uint64_t bits, int fraction) {
    int highest = 0x7fff >> fraction, biased = (bits >> fraction) & highest, bias = highest / 2;
    double mantissa = bits & ((1u << fraction) - 1);
    double magnitude = biased == highest ? (mantissa ? NAN : INFINITY)
                       : biased == 0     ? ldexp(mantissa, 1 - bias - fraction)
                                         : ldexp(mantissa + (1 << fraction), biased - bias - fraction);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static int refuse(PyObject *value, element_type type, PyObject *subject, const char *reason) {
    char name[16];
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) {
        return -1;
    }
    PyErr_Clear();
    PyErr_Format(halgo_error, "Unable to cast a value of type %s to %s for %U: %s", Py_TYPE(value)->tp_name,
                 type_name(type, name), subject, reason);
    return -1;
}

// Converting an array of one element would hide a mistake, and would synchronize if it were on a device.
static bool is_array(PyObject *value) {
    return !PyLong_Check(value) && !PyFloat_Check(value) && PySequence_Check(value) && PyObject_Length(value) >= 0;
}

static int read_float(PyObject *value, element_type type, bool may_overflow, PyObject *subject, uint64_t *bits) {
    union {
        double wide;
        float single;
        uint64_t wide_bits;
        uint32_t single_bits;
    } number = {.wide = PyFloat_AsDouble(value)};
    if (number.wide == -1 && PyErr_Occurred()) {
        return refuse(value, type, subject, "pass a real number");
    }
    double given = number.wide, held = given;
    if (type.bits == 64) {
        *bits = number.wide_bits;
    } else if (type.bits == 32) {
        held = number.single = (float)given;
        *bits = number.single_bits;
    } else {
        *bits = narrow_float(given, fraction_bits(type));
        held = widen_float(*bits, fraction_bits(type));
    }
    if (!may_overflow && isinf(held) && !isinf(given)) {
        char reason[128];
        snprintf(reason, sizeof reason, "%g would become infinity; use a wider type, or pass infinity if that is meant",
                 given);
        return refuse(value, type, subject, reason);
    }
    return 0;
}

static int read_integer(PyObject *value, element_type type, PyObject *subject, uint64_t *bits) {
    bool is_numpy_bool = !PyLong_Check(value) && strncmp(Py_TYPE(value)->tp_name, "numpy.bool", 10) == 0;
    bool is_null = value == Py_None && type.code == TYPE_HANDLE;
    PyObject *integer = is_numpy_bool || is_null ? PyLong_FromLong(PyObject_IsTrue(value)) : PyNumber_Index(value);
    if (integer == NULL) {
        return refuse(value, type, subject, "pass an integer");
    }
    uint64_t mask = UINT64_MAX >> (64 - type.bits);
    bool is_signed = type.code == TYPE_INT;
    uint64_t wide = is_signed ? (uint64_t)PyLong_AsLongLong(integer) : PyLong_AsUnsignedLongLong(integer);
    Py_DECREF(integer);
    uint64_t lowest = is_signed ? ~(mask >> 1) : 0;
    if ((wide == UINT64_MAX && PyErr_Occurred()) || wide - lowest > mask) {
        char reason[96];
        snprintf(reason, sizeof reason, "it is outside the range %lld to %llu", (long long)lowest,
                 (unsigned long long)(lowest + mask));
        return refuse(value, type, subject, reason);
    }
    *bits = wide & mask;
    return 0;
}

static int read_number(PyObject *value, element_type type, bool may_overflow, PyObject *subject, uint64_t *bits) {
    if (is_array(value)) {
        return refuse(value, type, subject, "pass a number, not an array");
    }
    if (PyErr_Occurred()) {
        PyErr_Clear();  // an array of no dimensions has no length, and does stand for a number
    }
    return is_float(type) ? read_float(value, type, may_overflow, subject, bits)
                          : read_integer(value, type, subject, bits);
}

int read_scalar(PyObject *value, element_type type, PyObject *subject, uint64_t *bits) {
    return read_number(value, type, false, subject, bits);
}

static PyObject *scalar_object(uint64_t bits, element_type type) {
    union {
        uint64_t bits;
        double wide;
        float single;
    } number = {.bits = bits};
    int unused = 64 - type.bits;
    if (type.bits == 1) {
        return PyBool_FromLong(bits & 0xff);
    }
    if (is_float(type)) {
        return PyFloat_FromDouble(type.bits == 64   ? number.wide
                                  : type.bits == 32 ? number.single
                                                    : widen_float(bits, fraction_bits(type)));
    }
    return type.code == TYPE_INT ? PyLong_FromLongLong((int64_t)(bits << unused) >> unused)
                                 : PyLong_FromUnsignedLongLong(bits << unused >> unused);
}

// An element, unlike an argument, rounds to infinity as it does in NumPy.
static PyObject *encode_scalar(PyObject *module, PyObject *args) {
    PyObject *value, *subject;
    element_type type;
    uint64_t bits;
    if (!PyArg_ParseTuple(args, "O(bb)U", &value, &type.code, &type.bits, &subject) ||
        read_number(value, type, true, subject, &bits) < 0) {
        return NULL;
    }
    return PyLong_FromUnsignedLongLong(bits);
}

static PyObject *decode_scalar(PyObject *module, PyObject *args) {
    unsigned long long bits;
    element_type type;
    return PyArg_ParseTuple(args, "K(bb)", &bits, &type.code, &type.bits) ? scalar_object(bits, type) : NULL;
}

int halgo_init_scalars(PyObject *module) {
    static PyMethodDef functions[] = {
        {"encode_scalar", encode_scalar, METH_VARARGS, "encode_scalar(value, (code, bits), subject) -> int"},
        {"decode_scalar", decode_scalar, METH_VARARGS, "decode_scalar(word, (code, bits)) -> bool | int | float"},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
