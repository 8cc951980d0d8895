"""Arrays in the simulated GPU's memory, which reach weft through DLPack as those of ROCm's frameworks do."""

import ctypes

import numpy as np

HIP = ctypes.CDLL("libamdhip64.so.7")
DLPACK_ROCM = 10


def call(name, *arguments):
    status = getattr(HIP, name)(*arguments)
    assert status == 0, f"{name} failed with error {status}"


class DeviceArray:
    """A copy of a NumPy array. NumPy makes its capsule, and only the device in it is changed."""

    def __init__(self, array):
        self.address, self.size = ctypes.c_void_p(), ctypes.c_size_t(array.nbytes)
        call("hipMalloc", ctypes.byref(self.address), self.size)
        call("hipMemcpyHtoD", self.address, array.tobytes(), self.size)
        memory = (ctypes.c_char * array.nbytes).from_address(self.address.value)
        self.alias = np.frombuffer(memory, array.dtype).reshape(array.shape)

    def __dlpack_device__(self):
        return DLPACK_ROCM, 0

    def __dlpack__(self, **_):
        capsule, pointer_of = self.alias.__dlpack__(), ctypes.pythonapi.PyCapsule_GetPointer
        pointer_of.restype, pointer_of.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
        ctypes.c_int32.from_address(pointer_of(capsule, b"dltensor") + 8).value = DLPACK_ROCM
        return capsule

    def download(self):
        array = np.empty_like(self.alias)
        call("hipDeviceSynchronize")
        call("hipMemcpyDtoH", ctypes.c_void_p(array.ctypes.data), self.address, self.size)
        return array
