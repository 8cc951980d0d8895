#include "client/python/tensors.h"

#include <dlpack/dlpack.h>
#include <stdbool.h>

// DLPack 1's DLPackExchangeAPI, which the header in Debian 12 (0.6) does not have yet.
typedef struct {
    uint32_t major, minor;
    void *previous, *allocate, *managed_from_object, *managed_to_object;
    int (*tensor_from_object)(void *object, DLTensor *tensor);
} Exchange;

enum { REQUIRES_GRAD, IS_NEG, IS_CONJ, UNTYPED_STORAGE, DATA_PTR, NBYTES, DTYPE, NAME_COUNT };

static struct {
    const Exchange *exchange;
    PyObject *tensor, *parameter, *is_grad_enabled, *names[NAME_COUNT];
} torch;

PyObject *tensors_introduce(PyObject *Py_UNUSED(module), PyObject *args) {
    static const char *const NAMES[] = {"requires_grad", "is_neg", "is_conj", "untyped_storage",
                                        "data_ptr",      "nbytes", "dtype"};
    PyObject *capsule;
    if (torch.exchange)
        Py_RETURN_NONE;
    if (!PyArg_ParseTuple(args, "OOOO", &torch.tensor, &torch.parameter, &capsule, &torch.is_grad_enabled))
        return NULL;
    Py_INCREF(args); // which keeps all four
    for (int i = 0; i < NAME_COUNT; i++)
        if (!(torch.names[i] = PyUnicode_InternFromString(NAMES[i])))
            return NULL;
    if (PyCapsule_IsValid(capsule, "dlpack_exchange_api")) {
        const Exchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
        if (exchange->major == 1 && exchange->tensor_from_object)
            torch.exchange = exchange;
    }
    Py_RETURN_NONE;
}

static PyObject *call(PyObject *object, int method) {
    return object ? PyObject_CallMethodObjArgs(object, torch.names[method], NULL) : NULL;
}

// These two release the object, which is NULL after an exception.

static bool is_false(PyObject *object) {
    bool answer = object == Py_False;
    Py_XDECREF(object);
    return answer;
}

static size_t as_size(PyObject *object) {
    size_t size = object ? PyLong_AsSize_t(object) : 0;
    Py_XDECREF(object);
    return PyErr_Occurred() ? 0 : size;
}

// The end of the tensor's storage, or 0 if the dispatcher has to see it first.
static size_t vouch(PyObject *object, bool dispatched, DLTensor *tensor) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    if (type != torch.tensor && type != torch.parameter)
        return 0;
    if (!dispatched && !is_false(PyObject_GetAttr(object, torch.names[REQUIRES_GRAD])) &&
        (PyErr_Occurred() || !is_false(PyObject_CallNoArgs(torch.is_grad_enabled))))
        return 0;
    if (!is_false(call(object, IS_NEG)))
        return 0;
    PyObject *storage = call(object, UNTYPED_STORAGE);
    size_t start = as_size(call(storage, DATA_PTR)), size = start ? as_size(call(storage, NBYTES)) : 0;
    Py_XDECREF(storage);
    if (!size || torch.exchange->tensor_from_object(object, tensor) || (tensor->ndim && !tensor->strides))
        return 0;
    return tensor->dtype.code != kDLComplex || is_false(call(object, IS_CONJ)) ? start + size : 0;
}

// A signature is, for each tensor, its kind and then its shape and strides.
typedef struct {
    int64_t *words;
    size_t count, capacity;
} Signature;

// DLPack calls PyTorch's integers of 1 to 7 bits bytes, so those are told apart by their dtype, which is
// never freed. 0 after an exception.
static int64_t type_of(PyObject *object, DLDataType type) {
    if (type.bits != 8 || (type.code != kDLInt && type.code != kDLUInt))
        return (int64_t)type.code << 24 | type.bits << 16 | type.lanes;
    PyObject *dtype = PyObject_GetAttr(object, torch.names[DTYPE]);
    int64_t identity = -(int64_t)(intptr_t)dtype;
    Py_XDECREF(dtype);
    return identity;
}

static bool sign(Signature *signature, const DLTensor *tensor, int64_t type) {
    size_t needed = signature->count + 3 + 2 * (size_t)tensor->ndim;
    if (needed > signature->capacity) {
        int64_t *words = PyMem_Realloc(signature->words, 4 * needed * sizeof *words);
        if (!words)
            return false;
        *signature = (Signature){words, signature->count, 4 * needed};
    }
    int64_t *word = signature->words + signature->count;
    *word++ = (int64_t)tensor->device.device_type << 32 | (uint32_t)tensor->device.device_id;
    *word++ = type;
    *word++ = tensor->ndim;
    for (int dim = 0; dim < tensor->ndim; dim++) {
        *word++ = tensor->shape[dim];
        *word++ = tensor->strides[dim];
    }
    signature->count = needed;
    return true;
}

static PyObject *look_at(PyObject *object, bool dispatched, Signature *signature) {
    DLTensor tensor;
    size_t end = vouch(object, dispatched, &tensor);
    int64_t type = end ? type_of(object, tensor.dtype) : 0;
    if (!type || !sign(signature, &tensor, type))
        return NULL;
    size_t first = (size_t)tensor.data + tensor.byte_offset;
    PyObject *address = PyLong_FromSize_t(first), *room = PyLong_FromSsize_t((Py_ssize_t)(end - first));
    PyObject *look = address && room ? PyTuple_Pack(3, Py_None, address, room) : NULL;
    Py_XDECREF(address);
    Py_XDECREF(room);
    return look;
}

PyObject *tensors_look(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (!torch.exchange || count != 2)
        Py_RETURN_NONE;
    Py_ssize_t length = PySequence_Size(args[0]);
    PyObject *looks = length < 0 ? NULL : PyList_New(length);
    Signature signature = {0};
    bool ok = looks && length > 0;
    for (Py_ssize_t i = 0; ok && i < length; i++) {
        PyObject *object = PySequence_GetItem(args[0], i);
        PyObject *look = object ? look_at(object, args[1] == Py_True, &signature) : NULL;
        Py_XDECREF(object);
        ok = look && PyList_SetItem(looks, i, look) == 0;
    }
    Py_ssize_t size = (Py_ssize_t)(signature.count * sizeof *signature.words);
    PyObject *result = ok ? Py_BuildValue("y#O", (const char *)signature.words, size, looks) : NULL;
    PyMem_Free(signature.words);
    Py_XDECREF(looks);
    if (result || (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)))
        return result;
    PyErr_Clear(); // Python looks again, and knows what to say
    Py_RETURN_NONE;
}
