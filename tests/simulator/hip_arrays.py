"""Arrays in the simulated GPU's memory, which reach weft through DLPack as those of ROCm's frameworks do."""

import ctypes

import torch

PROCESS = ctypes.CDLL(None)  # which has HIP and the simulator
DLPACK_ROCM = 10


def call(name, *arguments):
    status = getattr(PROCESS, name)(*arguments)
    assert status == 0, f"{name} failed with error {status}"


class DeviceArray:
    """A copy of a tensor, `skew` elements past an aligned address. A kernel may touch its bytes alone."""

    def __init__(self, tensor, skew=0):
        start, lead = ctypes.c_void_p(), skew * tensor.itemsize
        call("hipMalloc", ctypes.byref(start), ctypes.c_size_t(lead + tensor.nbytes))
        self.address, self.size = ctypes.c_void_p(start.value + lead), ctypes.c_size_t(tensor.nbytes)
        PROCESS.simulator_narrow(self.address, self.size)
        call("hipMemcpyHtoD", self.address, ctypes.c_void_p(tensor.data_ptr()), self.size)
        memory = (ctypes.c_char * tensor.nbytes).from_address(self.address.value)
        self.alias = torch.frombuffer(memory, dtype=tensor.dtype).reshape(tensor.shape)

    def __dlpack_device__(self):
        return DLPACK_ROCM, 0

    def __dlpack__(self, **_):
        """PyTorch makes the capsule, and only the device in it is changed."""
        capsule, pointer_of = self.alias.__dlpack__(), ctypes.pythonapi.PyCapsule_GetPointer
        pointer_of.restype, pointer_of.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
        ctypes.c_int32.from_address(pointer_of(capsule, b"dltensor") + 8).value = DLPACK_ROCM
        return capsule

    def download(self):
        tensor = torch.empty_like(self.alias)
        call("hipDeviceSynchronize")
        call("hipMemcpyDtoH", ctypes.c_void_p(tensor.data_ptr()), self.address, self.size)
        return tensor
