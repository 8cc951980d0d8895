// weft._native: libweft as plain functions over capsules, on Python's limited API so that one wheel serves
// every Python from 3.10 on. _native.pyi has the signatures.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "client/python/dlpack.h"
#include "client/python/tensors.h"
#include "client/weft.h"

static const char LAYOUT[] = "weft.layout", KERNEL[] = "weft.kernel";

// At least the limits of a request, so that a launch keeps its arguments on the stack.
enum { MOST_BUFFERS = 512, MOST_VARIABLES = 32 };

static PyObject *raise_error(const weft_error *error) {
    if (error->status == WEFT_CANCELLED) // by an exception, which is still set
        return NULL;
    PyObject *errors = PyImport_ImportModule("weft._errors");
    if (!errors)
        return NULL;
    Py_XDECREF(PyObject_CallMethod(errors, "raise_error", "syy", weft_status_name(error->status), error->path,
                                   error->message));
    Py_DECREF(errors);
    return NULL;
}

// ---- Arguments. Those that return int are converters for PyArg_ParseTuple's "O&". ----

// A kernel serves wherever a layout does.
static int to_layout(PyObject *capsule, void *result) {
    const weft_layout **layout = result;
    if (PyCapsule_IsValid(capsule, KERNEL))
        *layout = weft_kernel_layout(PyCapsule_GetPointer(capsule, KERNEL));
    else
        *layout = PyCapsule_GetPointer(capsule, LAYOUT);
    return *layout != NULL;
}

// Whether one has raised an exception, as Ctrl-C's does.
static bool run_signal_handlers(void) {
    PyGILState_STATE state = PyGILState_Ensure();
    bool raised = PyErr_Occurred() || PyErr_CheckSignals() != 0;
    PyGILState_Release(state);
    return raised;
}

// The texts are borrowed from the tuple.
static int to_options(PyObject *tuple, void *result) {
    weft_options *options = result;
    int cache_only = 0, tiers = 0;
    *options = (weft_options)WEFT_OPTIONS_INIT;
    if (!PyArg_ParseTuple(tuple, "zizpiypy", &options->target, &options->device, &options->plan, &cache_only,
                          &options->timeout_ms, &options->daemon, &tiers, &options->packages))
        return 0;
    options->cancelled = run_signal_handlers;
    options->flags = (cache_only ? WEFT_CACHE_ONLY : 0) | (tiers ? WEFT_TIERS : 0);
    return 1;
}

// The length of a tuple, or -1 with an exception.
static Py_ssize_t length_within(PyObject *tuple, Py_ssize_t most) {
    Py_ssize_t length = PyTuple_Size(tuple);
    if (length <= most)
        return length;
    PyErr_Format(PyExc_ValueError, "%zd items, where at most %zd are possible", length, most);
    return -1;
}

typedef struct {
    Py_ssize_t count;
    weft_value at[MOST_VARIABLES];
} Values;

// Where `tuple` has None, the next of `reals` stands; that may be NULL.
static bool read_values(const weft_layout *layout, PyObject *tuple, PyObject *reals, Values *values) {
    values->count = length_within(tuple, MOST_VARIABLES);
    for (int i = 0, taken = 0; i < values->count; i++) {
        const weft_variable_info *variable = weft_variable_at(layout, i);
        PyObject *value = PyTuple_GetItem(tuple, i);
        if (value == Py_None && reals && !(value = PyTuple_GetItem(reals, taken++)))
            return false;
        if (variable && variable->is_float)
            values->at[i].f = PyFloat_AsDouble(value);
        else
            values->at[i].i = PyLong_AsLongLong(value);
        if (PyErr_Occurred())
            return false;
    }
    return values->count >= 0;
}

static const weft_view_info *find_view(const weft_layout *layout, const char *path, int *view) {
    *view = weft_view_find(layout, path);
    if (*view < 0)
        PyErr_Format(PyExc_ValueError, "the request has no view '%s'", path);
    return weft_view_at(layout, *view);
}

// ---- Layouts ----

static void free_layout(PyObject *capsule) {
    weft_layout_free(PyCapsule_GetPointer(capsule, LAYOUT));
}

static PyObject *parse(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *json;
    weft_layout *layout;
    weft_error error;
    if (!PyArg_ParseTuple(args, "s", &json))
        return NULL;
    if (weft_layout_parse(json, &layout, &error))
        return raise_error(&error);
    PyObject *capsule = PyCapsule_New(layout, LAYOUT, free_layout);
    if (!capsule)
        weft_layout_free(layout);
    return capsule;
}

static PyObject *buffer(PyObject *Py_UNUSED(module), PyObject *args) {
    const weft_layout *layout;
    int number;
    if (!PyArg_ParseTuple(args, "O&i", to_layout, &layout, &number))
        return NULL;
    const weft_buffer_info *info = weft_buffer_at(layout, number);
    if (!info)
        Py_RETURN_NONE;
    return Py_BuildValue("ssiNNN", info->name, info->dtype, info->element_bytes,
                         PyBool_FromLong(info->written), PyBool_FromLong(info->is_record),
                         PyBool_FromLong(info->has_parts));
}

static PyObject *parts(PyObject *Py_UNUSED(module), PyObject *args) {
    const weft_layout *layout;
    int number;
    PyObject *tuple;
    Values values;
    if (!PyArg_ParseTuple(args, "O&iO", to_layout, &layout, &number, &tuple) ||
        !read_values(layout, tuple, NULL, &values))
        return NULL;
    size_t count, bytes;
    weft_error error;
    if (weft_buffer_parts(layout, number, values.at, values.count, &count, &bytes, &error))
        return raise_error(&error);
    return Py_BuildValue("KK", (unsigned long long)count, (unsigned long long)bytes);
}

static PyObject *shape(PyObject *Py_UNUSED(module), PyObject *args) {
    const weft_layout *layout;
    const char *path;
    PyObject *tuple;
    Values values;
    int view;
    if (!PyArg_ParseTuple(args, "O&sO", to_layout, &layout, &path, &tuple) ||
        !read_values(layout, tuple, NULL, &values))
        return NULL;
    const weft_view_info *info = find_view(layout, path, &view);
    if (!info)
        return NULL;
    int64_t lengths[WEFT_MAX_RANK];
    weft_error error;
    if (weft_view_shape(layout, view, values.at, values.count, lengths, &error))
        return raise_error(&error);
    return tuple_of_integers(lengths, info->rank);
}

// ---- The daemon. Other threads run while these wait. ----

// A kernel is never freed: Python cannot know when streams and graphs have finished with it.
static PyObject *compile(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *json;
    weft_options options;
    weft_kernel *kernel;
    weft_error error;
    if (!PyArg_ParseTuple(args, "sO&", &json, to_options, &options))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    weft_status status = weft_compile(json, &options, &kernel, &error);
    PyEval_RestoreThread(thread);
    if (status)
        return raise_error(&error);
    const weft_kernel_info *info = weft_kernel_about(kernel);
    return Py_BuildValue("Nsiss", PyCapsule_New(kernel, KERNEL, NULL), info->target, info->device, info->key,
                         info->plan);
}

static PyObject *prefetch(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *json;
    weft_options options;
    weft_error error;
    if (!PyArg_ParseTuple(args, "sO&", &json, to_options, &options))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    weft_status status = weft_prefetch(json, &options, &error);
    PyEval_RestoreThread(thread);
    if (status)
        return raise_error(&error);
    Py_RETURN_NONE;
}

static PyObject *text(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *json;
    int kind;
    weft_options options;
    char *answer;
    weft_error error;
    if (!PyArg_ParseTuple(args, "siO&", &json, &kind, to_options, &options))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    weft_status status = weft_text(json, kind, &options, &answer, &error);
    PyEval_RestoreThread(thread);
    if (status)
        return raise_error(&error);
    PyObject *result = PyUnicode_FromString(answer);
    weft_text_free(answer);
    return result;
}

// ---- Tiers ----

static PyObject *specialize(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule, *tuple, *pointers;
    if (!PyArg_ParseTuple(args, "OOO", &capsule, &tuple, &pointers))
        return NULL;
    weft_kernel *kernel = PyCapsule_GetPointer(capsule, KERNEL);
    Values values;
    if (!kernel || !read_values(weft_kernel_layout(kernel), tuple, NULL, &values))
        return NULL;
    weft_buffer buffers[MOST_BUFFERS];
    Py_ssize_t count = length_within(pointers, MOST_BUFFERS);
    for (Py_ssize_t i = 0; i < count; i++)
        buffers[i] = (weft_buffer){PyLong_AsVoidPtr(PyTuple_GetItem(pointers, i)), WEFT_UNKNOWN_SIZE};
    if (PyErr_Occurred())
        return NULL;
    weft_error error;
    PyThreadState *thread = PyEval_SaveThread();
    weft_status status = weft_kernel_specialize(kernel, buffers, count, values.at, values.count, &error);
    PyEval_RestoreThread(thread);
    if (status)
        return raise_error(&error);
    Py_RETURN_NONE;
}

static PyObject *tier_count(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const weft_kernel *kernel = PyCapsule_GetPointer(capsule, KERNEL);
    return kernel ? PyLong_FromLong(weft_kernel_tier_count(kernel)) : NULL;
}

static PyObject *wait_for_tiers(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyThreadState *thread = PyEval_SaveThread();
    weft_wait_for_tiers();
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

// ---- Launching: the one call whose speed matters, so it unpacks its arguments by hand ----

enum { AT_KERNEL, AT_DEVICE, AT_STREAM, AT_ALLOW_OVERLAP, AT_VALUES, AT_REALS, AT_TAKES, AT_LOOKS, AT_END };

static Py_ssize_t integer_at(PyObject *tuple, Py_ssize_t at) {
    PyObject *item = tuple ? PyTuple_GetItem(tuple, at) : NULL;
    return item ? PyLong_AsSsize_t(item) : -1;
}

// `take` is (which of the looks, bytes below the array's first item, size), and a look is (_, that item's
// address, bytes from there to its allocation's end). False if the allocation is too short, or on an
// exception.
static bool read_buffer(PyObject *take, PyObject *looks, weft_buffer *buffer) {
    PyObject *look = PyList_GetItem(looks, integer_at(take, 0));
    Py_ssize_t below = integer_at(take, 1), size = integer_at(take, 2);
    PyObject *address = look ? PyTuple_GetItem(look, 1) : NULL;
    char *first = address ? PyLong_AsVoidPtr(address) : NULL;
    *buffer = (weft_buffer){first ? first - below : NULL, (size_t)size};
    return (size == 0 || integer_at(look, 2) >= size - below) && !PyErr_Occurred();
}

static PyObject *launch(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count != AT_END)
        return PyErr_Format(PyExc_TypeError, "launch() cannot take %zd arguments", count);
    const weft_kernel *kernel = PyCapsule_GetPointer(args[AT_KERNEL], KERNEL);
    Values values;
    if (!kernel || !read_values(weft_kernel_layout(kernel), args[AT_VALUES], args[AT_REALS], &values))
        return NULL;

    weft_buffer buffers[MOST_BUFFERS];
    Py_ssize_t buffer_count = length_within(args[AT_TAKES], MOST_BUFFERS);
    for (Py_ssize_t i = 0; i < buffer_count; i++)
        if (!read_buffer(PyTuple_GetItem(args[AT_TAKES], i), args[AT_LOOKS], &buffers[i]))
            return PyErr_Occurred() ? NULL : Py_NewRef(Py_False);
    int device = (int)PyLong_AsLong(args[AT_DEVICE]);
    void *stream = PyLong_AsVoidPtr(args[AT_STREAM]);
    uint32_t flags = PyObject_IsTrue(args[AT_ALLOW_OVERLAP]) ? WEFT_ALLOW_OVERLAP : 0;
    if (PyErr_Occurred())
        return NULL;

    weft_error error;
    PyThreadState *thread = PyEval_SaveThread();
    weft_status status =
        weft_launch_on(kernel, device, buffers, buffer_count, values.at, values.count, stream, flags, &error);
    PyEval_RestoreThread(thread);
    if (status)
        return raise_error(&error);
    Py_RETURN_TRUE;
}

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return PyUnicode_FromString(weft_version());
}

static PyMethodDef functions[] = {
    {"parse", parse, METH_VARARGS, NULL},
    {"buffer", buffer, METH_VARARGS, NULL},
    {"parts", parts, METH_VARARGS, NULL},
    {"shape", shape, METH_VARARGS, NULL},
    {"compile", compile, METH_VARARGS, NULL},
    {"prefetch", prefetch, METH_VARARGS, NULL},
    {"text", text, METH_VARARGS, NULL},
    {"specialize", specialize, METH_VARARGS, NULL},
    {"tier_count", tier_count, METH_O, NULL},
    {"wait_for_tiers", wait_for_tiers, METH_NOARGS, NULL},
    {"launch", (PyCFunction)(void (*)(void))launch, METH_FASTCALL, NULL},
    {"introduce", tensors_introduce, METH_VARARGS, NULL},
    {"look", (PyCFunction)(void (*)(void))tensors_look, METH_FASTCALL, NULL},
    {"dlpack", dlpack_describe, METH_O, NULL},
    {"version", version, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "weft._native", .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    return PyModuleDef_Init(&definition);
}
