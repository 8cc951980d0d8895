"""How each framework describes its arrays, makes new ones, and names its streams.

No framework is imported here: whoever holds an array has imported its framework already.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from . import _native
from ._arrays import (
    HOST,
    LONG_NAMES,
    PACKED_BITS,
    Device,
    ElementType,
    Memory,
    Shape,
    element_type,
    packed_strides,
)
from ._service import remember
from ._tracing import is_tensor

# A signature, equal only for arrays of equal `Memory`; the first item's address; and the bytes from there to
# the end of the allocation.
Look = tuple[Hashable, int, int]
UNKNOWN_ROOM = sys.maxsize


class Framework:
    """The defaults suit a framework with no streams and no gradients."""

    module: Any

    def look(self, array: Any, dispatched: bool) -> Look | None:
        """All that a repeated call needs. None for a tensor that has yet to pass PyTorch's dispatcher."""
        raise NotImplementedError

    def memory(self, array: Any) -> Memory:
        raise NotImplementedError

    def pointer(self, array: Any) -> int:
        raise NotImplementedError

    def records(self, array: Any) -> bool:
        """Whether a plain eager call has to record the array's gradient."""
        return False

    def own_type(self, name: str) -> Any:
        """The framework's object for one of weft's element types. Bytes stand in for a packed type."""
        raise TypeError("weft can allocate only PyTorch, CuPy and NumPy arrays: pass out=")

    def allocator(self, shape: Shape, own_type: Any, device: Device) -> Callable[[], Any]:
        raise NotImplementedError

    def promote(self, arrays: Sequence[Any]) -> Any:
        """The type in which the framework would join these arrays."""
        raise TypeError("the arrays' types differ: choose with dtype=")

    def stream_reader(self, device: Device) -> Callable[[], int] | None:
        """A function for the handle of the current stream."""
        return None

    def using(self, stream: Any, device: Device) -> contextlib.AbstractContextManager[Any]:
        """Makes the device and any `stream` current, so that new arrays take memory that is free there."""
        return contextlib.nullcontext()

    def is_capturing(self) -> bool:
        return False

    def is_pinned(self, array: Any, pointer: int) -> bool:
        """Whether this framework's GPUs can reach an array in host memory, which may be another's."""
        return False

    def mark(self) -> Callable[[], bool]:
        """A function that tells whether the current stream has done all that it holds now."""
        raise NotImplementedError

    def lend(self, array: Any) -> bool:
        """Tells the allocator that the current stream uses `array`, if the allocator can be told."""
        return False

    def were_written(self, arrays: Sequence[Any]) -> None:
        pass


def _item_type(dtype: Any) -> ElementType:
    element = element_type(dtype)
    if element.name in PACKED_BITS and not str(dtype).endswith("_x2"):
        raise TypeError(f"{dtype} takes a byte for each element, but weft packs them: pass bytes")
    return element


class NumPy(Framework):
    def __init__(self, module: Any) -> None:
        self.module = module

    def look(self, array: Any, dispatched: bool) -> Look | None:
        signature = array.shape, array.strides, array.dtype, array.flags.writeable
        return signature, array.ctypes.data, UNKNOWN_ROOM

    def memory(self, array: Any) -> Memory:
        return self._memory(array, HOST, array.flags.writeable)

    def _memory(self, array: Any, device: Device, writable: bool) -> Memory:
        if not array.dtype.isnative:
            raise TypeError(f"{array.dtype} is not in this machine's byte order")
        element = _item_type(array.dtype)
        if any(s % element.size for n, s in zip(array.shape, array.strides, strict=True) if n > 1):
            raise ValueError(f"the strides {array.strides} are not whole elements of {element.size} bytes")
        return Memory(array.shape, tuple(s // element.size for s in array.strides), element, device, writable)

    def pointer(self, array: Any) -> int:
        return int(array.ctypes.data)

    def own_type(self, name: str) -> Any:
        try:
            return self.module.dtype("uint8" if name in PACKED_BITS else LONG_NAMES[name])
        except TypeError:
            raise TypeError(f"{self.module.__name__} has no {name} until ml_dtypes is imported") from None

    def allocator(self, shape: Shape, own_type: Any, device: Device) -> Callable[[], Any]:
        return functools.partial(self.module.empty, shape, own_type)

    def promote(self, arrays: Sequence[Any]) -> Any:
        return self.module.result_type(*{array.dtype for array in arrays})


class CuPy(NumPy):
    def look(self, array: Any, dispatched: bool) -> Look | None:
        data = array.data
        return (array.shape, array.strides, array.dtype, "device", data.device_id), data.ptr, UNKNOWN_ROOM

    def memory(self, array: Any) -> Memory:
        runtime = "hip" if self.module.cuda.runtime.is_hip else "cuda"
        return self._memory(array, Device(runtime, array.device.id), True)

    def pointer(self, array: Any) -> int:
        return int(array.data.ptr)

    def allocator(self, shape: Shape, own_type: Any, device: Device) -> Callable[[], Any]:
        def allocate() -> Any:
            with self.module.cuda.Device(device.number):
                return self.module.empty(shape, own_type)

        return allocate

    def stream_reader(self, device: Device) -> Callable[[], int] | None:
        return lambda: int(self.module.cuda.get_current_stream(device.number).ptr)

    def using(self, stream: Any, device: Device) -> contextlib.AbstractContextManager[Any]:
        cuda, stack = self.module.cuda, contextlib.ExitStack()
        stack.enter_context(cuda.Device(device.number))
        if stream is None:
            return stack
        if not isinstance(stream, cuda.Stream):
            handle = stream_handle(stream)
            if hasattr(cuda.Stream, "from_external"):  # CuPy 14, which deprecates ExternalStream
                stream = cuda.Stream.from_external(_Stream(handle))
            else:
                stream = cuda.ExternalStream(handle, device.number)
        stack.enter_context(stream)
        return stack

    def is_capturing(self) -> bool:
        return bool(self.module.cuda.get_current_stream().is_capturing())

    def is_pinned(self, array: Any, pointer: int) -> bool:
        runtime = self.module.cuda.runtime
        with contextlib.suppress(runtime.CUDARuntimeError):  # HIP's answer for memory that it does not know
            return bool(runtime.pointerGetAttributes(pointer).devicePointer == pointer)
        return False

    def mark(self) -> Callable[[], bool]:
        event = self.module.cuda.Event(disable_timing=True)
        event.record()
        return lambda: bool(event.done)


class _Stream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class PyTorch(Framework):
    """It calls a few of PyTorch's private functions, where the public one takes as long as a launch."""

    def __init__(self, module: Any, is_subclass: bool = False) -> None:
        self.module, self._is_subclass = module, is_subclass
        self._records_gradients = module.is_grad_enabled
        # PyTorch 1.13 has neither of these.
        self._is_transforming = getattr(module._C, "_are_functorch_transforms_active", lambda: False)
        self._storage_of = getattr(module.Tensor, "untyped_storage", lambda x: x.storage().untyped())
        if module.__version__ >= "2.5":
            self.were_written = module._C._increment_version  # type: ignore[method-assign]
        if exchange := getattr(module.Tensor, "__dlpack_c_exchange_api__", None):
            _native.introduce(module.Tensor, module.nn.Parameter, exchange, module.is_grad_enabled)
        self.pointer = module.Tensor.data_ptr  # type: ignore[method-assign]

    def look(self, array: Any, dispatched: bool) -> Look | None:
        if not dispatched and (self._is_subclass or (array.requires_grad and self._records_gradients())):
            return None
        try:
            storage = self._storage_of(array)
            start = storage.data_ptr()
            signature = array.shape, array.stride(), array.dtype, array.device
        except RuntimeError:  # sparse, nested, or wrapped by torch.func
            return None
        if array.is_neg() or array.is_conj() or (not start and (array.numel() or array.is_meta)):
            return None
        pointer = array.data_ptr()
        return signature, pointer, start + storage.nbytes() - pointer

    def records(self, array: Any) -> bool:
        if self._is_subclass or not array.requires_grad:
            return False
        return bool(self._records_gradients() and not self._is_transforming())

    def memory(self, array: Any) -> Memory:
        if array.device.type == "cuda":
            device = Device("hip" if self.module.version.hip else "cuda", array.device.index)
        elif array.device.type in ("cpu", "meta"):
            device = HOST
        else:
            raise ValueError(f"weft cannot run on the device {array.device}")
        return Memory(tuple(array.shape), array.stride(), _item_type(array.dtype), device)

    def own_type(self, name: str) -> Any:
        long_name = LONG_NAMES.get(name, "uint8")
        if not hasattr(self.module, long_name):
            raise TypeError(f"PyTorch {self.module.__version__} has no {long_name}")
        return getattr(self.module, long_name)

    def allocator(self, shape: Shape, own_type: Any, device: Device) -> Callable[[], Any]:
        return functools.partial(_torch_empty(self.module, device), shape, packed_strides(shape), own_type)

    def promote(self, arrays: Sequence[Any]) -> Any:
        return functools.reduce(self.module.promote_types, [array.dtype for array in arrays])

    def stream_reader(self, device: Device) -> Callable[[], int] | None:
        if device == HOST:
            return None
        return functools.partial(self.module._C._cuda_getCurrentRawStream, device.number)

    def using(self, stream: Any, device: Device) -> contextlib.AbstractContextManager[Any]:
        cuda, stack = self.module.cuda, contextlib.ExitStack()
        if device == HOST:
            return stack
        stack.enter_context(cuda.device(device.number))
        if stream is None:
            return stack
        if not isinstance(stream, cuda.Stream):
            handle = stream_handle(stream)
            stream = (
                cuda.ExternalStream(handle, device.number) if handle else cuda.default_stream(device.number)
            )
        stack.enter_context(cuda.stream(stream))
        return stack

    def is_capturing(self) -> bool:
        return bool(self.module.cuda.is_current_stream_capturing())

    def is_pinned(self, array: Any, pointer: int) -> bool:
        if isinstance(array, Exported):
            return False
        if not isinstance(array, self.module.Tensor):  # NumPy's, of which one byte is enough to ask about
            first = array[(slice(0, 1),) * array.ndim + (None,)]
            array = self.module.from_numpy(first.reshape(1).view("u1"))
        return bool(array.is_pinned())

    def mark(self) -> Callable[[], bool]:
        is_done: Callable[[], bool] = self.module.cuda.current_stream().record_event().query
        return is_done

    def lend(self, array: Any) -> bool:
        if array.is_cuda:
            array.record_stream(self.module.cuda.current_stream(array.device))
        return bool(array.is_cuda)

    def were_written(self, arrays: Sequence[Any]) -> None:
        """So that a backward pass which saved the old values fails, as after any in-place operation."""
        for array in arrays if hasattr(self.module.autograd.graph, "increment_version") else ():
            if not array.is_inference():
                self.module.autograd.graph.increment_version(array)


@functools.cache
def _torch_empty(torch: Any, device: Device) -> Callable[[Shape, Shape, Any], Any]:
    """Inductor's allocation skips the dispatcher, but knows only the current device."""
    place = torch.device("cpu") if device == HOST else torch.device("cuda", device.number)
    guards = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
    quick: Callable[..., Any] | None = getattr(guards, f"_empty_strided_{place.type}", None)
    if quick and (device == HOST or torch.cuda.device_count() == 1):
        return quick

    def empty(shape: Shape, strides: Shape, own_type: Any) -> Any:
        if quick and torch._C._cuda_getDevice() == device.number:
            return quick(shape, strides, own_type)
        return torch.empty(shape, dtype=own_type, device=place)

    return empty


class Exported(NamedTuple):
    """An array of any other framework, for one launch."""

    capsule: object  # keeps the memory alive
    pointer: int
    memory: Memory


class DLPack(Framework):
    """It looks only at arrays that are `Exported`, for which the launch's stream must be known."""

    _RUNTIMES = {1: "host", 2: "cuda", 10: "hip", 13: "cuda"}  # noqa: RUF012
    _KINDS = {0: "i", 1: "u", 2: "f", 4: "bf", 5: "c"}  # noqa: RUF012
    _BYTES = {6: "bool", 10: "f8e4m3", 11: "f8e4m3fnuz", 12: "f8e5m2", 13: "f8e5m2fnuz", 14: "f8e8m0"}  # noqa: RUF012

    def device(self, producer: Any) -> Device:
        kind, number = producer.__dlpack_device__()
        if kind not in self._RUNTIMES:
            raise ValueError(f"weft cannot run on DLPack's device type {int(kind)}")
        return HOST if self._RUNTIMES[kind] == "host" else Device(self._RUNTIMES[kind], number)

    def export(self, producer: Any, stream: int) -> Exported:
        """The producer makes `stream` wait for its own pending work."""
        device = self.device(producer)
        # DLPack's number for CUDA's default stream is 1.
        wait = {} if device is HOST else {"stream": stream or int(device.runtime == "cuda")}
        try:
            capsule = producer.__dlpack__(max_version=(1, 0), **wait)
        except TypeError:
            capsule = producer.__dlpack__(**wait)
        pointer, shape, strides, code, bits, lanes, read_only = _native.dlpack(capsule)
        name = f"{self._KINDS[code]}{bits}" if code in self._KINDS else self._BYTES.get(code)
        if name is None or lanes != 1 or bits < 8 or element_type(name).bits != bits:
            raise TypeError(f"weft has no type for DLPack's code {code} with {lanes} x {bits} bits")
        memory = Memory(shape, strides or packed_strides(shape), element_type(name), device, not read_only)
        return Exported(capsule, pointer, memory)

    def look(self, array: Any, dispatched: bool) -> Look | None:
        return (array.memory, array.pointer, UNKNOWN_ROOM) if isinstance(array, Exported) else None

    def memory(self, array: Any) -> Memory:
        return array.memory if isinstance(array, Exported) else self.export(array, 0).memory


DLPACK = DLPack()

by_type: dict[type, Framework] = {Exported: DLPACK}


def framework_of(array: Any) -> Framework:
    return by_type.get(type(array)) or remember(by_type, type(array), _find_framework(type(array)))


def _find_framework(kind: type) -> Framework:
    if issubclass(kind, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise TypeError("weft would lose a masked array's mask: pass its .data or .filled()")
    if hasattr(kind, "__torch_function__"):  # a tensor, or what stands for one in torch.fx
        torch = sys.modules["torch"]
        return PyTorch(torch, is_subclass=kind not in (torch.Tensor, torch.nn.Parameter))
    for name, framework in (("numpy", NumPy), ("cupy", CuPy)):
        if issubclass(kind, getattr(sys.modules.get(name), "ndarray", ())):
            return framework(sys.modules[name])
    if issubclass(kind, getattr(sys.modules.get("numpy"), "generic", ())):
        raise TypeError(f"weft takes arrays, and a {kind.__name__} is a scalar: use numpy.asarray()")
    if hasattr(kind, "_steps"):
        raise TypeError("this takes an array, not a View: copy() it, or go on with the view's own methods")
    if kind is Exported or hasattr(kind, "__dlpack__"):
        return DLPACK
    raise TypeError(f"weft takes PyTorch, CuPy, NumPy and DLPack arrays, not {kind.__name__}")


def memory_of(array: Any) -> Memory:
    return framework_of(array).memory(array)


def shape_of_array(array: Any) -> Shape:
    """Also of a tensor that is being traced."""
    return tuple(array.shape) if is_tensor(array) else memory_of(array).shape


def extent_of(array: Any) -> range:
    """The addresses from the array's lowest byte to its highest."""
    framework, (below, size) = framework_of(array), memory_of(array).span()
    first = DLPACK.export(array, 0).pointer if framework is DLPACK else framework.pointer(array)
    return range(first - below, first - below + size)


def overlapping(arrays: Sequence[Any], others: Sequence[Any]) -> list[int]:
    """Which of the arrays share addresses with one of the others."""
    theirs = [extent_of(other) for other in others]
    return [
        at
        for at, own in enumerate(map(extent_of, arrays))
        if any(max(own.start, other.start) < min(own.stop, other.stop) for other in theirs)
    ]


def device_of(array: Any) -> Device:
    framework = framework_of(array)
    if framework is DLPACK and not isinstance(array, Exported):
        return DLPACK.device(array)
    return framework.memory(array).device


def stream_handle(stream: Any) -> int:
    if isinstance(stream, int):
        return stream
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for field in ("cuda_stream", "ptr"):
        if hasattr(stream, field):
            return int(getattr(stream, field))
    raise TypeError(f"stream= takes a PyTorch or CuPy stream or a handle, not {type(stream).__name__}")
