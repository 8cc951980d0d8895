// Looks at PyTorch's tensors in a third of the time that Python needs, through DLPack's exchange functions.
#ifndef WEFT_CLIENT_PYTHON_TENSORS_H
#define WEFT_CLIENT_PYTHON_TENSORS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

// (Tensor, Parameter, Tensor.__dlpack_c_exchange_api__, is_grad_enabled)
PyObject *tensors_introduce(PyObject *module, PyObject *args);

// (arrays, dispatched) gives one signature for them all and a look for each, as PyTorch.look in
// _frameworks.py defines them. It gives None unless every array is a plain tensor that may be launched on.
PyObject *tensors_look(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
