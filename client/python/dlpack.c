#include "client/python/dlpack.h"

#include <dlpack/dlpack.h>

// DLPack 1's DLManagedTensorVersioned, which the header in Debian 12 (0.6) does not have yet.
typedef struct {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    DLTensor tensor;
} VersionedTensor;

// What is written to a copy never reaches the array, so a copy counts as read-only too.
enum { FLAG_READ_ONLY = 1, FLAG_IS_COPY = 2 };

PyObject *tuple_of_integers(const int64_t *values, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *value = PyLong_FromLongLong(values[i]);
        if (!value || PyTuple_SetItem(tuple, i, value))
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *describe(const DLTensor *tensor, long read_only) {
    PyObject *strides =
        tensor->strides ? tuple_of_integers(tensor->strides, tensor->ndim) : Py_NewRef(Py_None);
    return Py_BuildValue("KNNiiiN", (unsigned long long)(uintptr_t)tensor->data + tensor->byte_offset,
                         tuple_of_integers(tensor->shape, tensor->ndim), strides, tensor->dtype.code,
                         tensor->dtype.bits, tensor->dtype.lanes, PyBool_FromLong(read_only));
}

PyObject *dlpack_describe(PyObject *Py_UNUSED(module), PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return describe(PyCapsule_GetPointer(capsule, "dltensor"), 0);
    const VersionedTensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!versioned)
        return NULL;
    if (versioned->major != 1)
        return PyErr_Format(PyExc_BufferError, "weft reads DLPack 1, not %u", versioned->major);
    return describe(&versioned->tensor, (long)(versioned->flags & (FLAG_READ_ONLY | FLAG_IS_COPY)));
}
