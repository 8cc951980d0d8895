"""What weft needs to know of an array: its element type, its device, and where its elements lie."""

import functools
import json
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _native
from ._errors import RequestError
from ._service import type_name
from ._tracing import is_tensor

Shape = tuple[int, ...]

# weft's names for the element types, and those of NumPy and PyTorch.
LONG_NAMES = {
    **{f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2fnuz": "float8_e5m2fnuz",
    "f8e8m0": "float8_e8m0fnu",
    "f4e2m1": "float4_e2m1fn_x2",
    "c64": "complex64",
    "c128": "complex128",
    "bool": "bool",
}
PACKED_BITS = {"f4e2m1": 4, "int4": 4, "uint4": 4, "int2": 2, "uint2": 2, "bit": 1}


class ElementType(NamedTuple):
    name: str
    size: int  # of one of an array's items, which for a packed type is a byte of several elements
    bits: int


@functools.lru_cache(maxsize=256)
def element_type(dtype: Any) -> ElementType:
    """The parser decides which names there are."""
    try:
        layout = _native.parse(json.dumps({"src": {"dtype": type_name(dtype), "shape": []}}))
    except RequestError as error:
        raise TypeError(error.message) from None
    buffer = _native.buffer(layout, 0)
    assert buffer is not None
    name, size = buffer[1], buffer[2]
    return ElementType(name, size, PACKED_BITS.get(name, 8 * size))


def regrouped(shape: Shape, bits: int, new_bits: int) -> Shape:
    """The shape when the last dimension's items of `bits` are counted as items of `new_bits`."""
    if bits == new_bits:
        return shape
    if not shape or shape[-1] * bits % new_bits != 0:
        raise ValueError(
            f"the last dimension of {list(shape)}, of {bits}-bit items, is not whole {new_bits}-bit ones"
        )
    return (*shape[:-1], shape[-1] * bits // new_bits)


class Device(NamedTuple):
    runtime: str  # "host", "cuda" or "hip"
    number: int

    def __str__(self) -> str:
        return "the CPU" if self == HOST else f"{self.runtime}:{self.number}"


HOST = Device("host", 0)


def packed_strides(shape: Sequence[int]) -> Shape:
    strides = [1] * len(shape)
    for dim in range(len(shape) - 1, 0, -1):
        strides[dim - 1] = strides[dim] * max(shape[dim], 1)
    return tuple(strides)


class Memory(NamedTuple):
    """Where an array's items lie, relative to its first."""

    shape: Shape
    strides: Shape  # in items
    type: ElementType
    device: Device
    writable: bool = True

    def has_strides(self, strides: Sequence[int]) -> bool:
        """A stride that is never taken does not count."""
        pairs = zip(self.shape, self.strides, strides, strict=True)
        return 0 in self.shape or all(length == 1 or own == other for length, own, other in pairs)

    def is_packed(self) -> bool:
        return self.has_strides(packed_strides(self.shape))

    def span(self) -> tuple[int, int]:
        """In bytes: how far the lowest item lies below the first, and the size from there on."""
        if 0 in self.shape:
            return 0, 0
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        below = -sum(reach for reach in reaches if reach < 0)
        return below * self.type.size, (sum(map(abs, reaches)) + 1) * self.type.size

    def elements(self, element: ElementType) -> "Memory":
        """The same bytes, with shape and strides that count elements of this type."""
        bits = 8 * self.type.size
        shape = regrouped(self.shape, bits, element.bits)
        if bits == element.bits:
            return self._replace(type=element)
        taken = [stride if length > 1 else 0 for length, stride in zip(self.shape, self.strides, strict=True)]
        if 0 not in shape and (
            (self.shape[-1] > 1 and taken[-1] != 1) or any(step * bits % element.bits for step in taken[:-1])
        ):
            raise ValueError(
                f"an array with strides {list(self.strides)} cannot be read as {element.name}: "
                "its last dimension must be contiguous, and its rows whole elements apart"
            )
        strides = (*(step * bits // element.bits for step in taken[:-1]), 1)
        return self._replace(shape=shape, strides=strides, type=element)


def new_memory(shape: Shape, element: ElementType, device: Device) -> Memory:
    """Of a new array that holds elements of this shape."""
    items = regrouped(shape, element.bits, 8 * element.size)
    return Memory(items, packed_strides(items), element, device)


def is_number(value: Any) -> bool:
    """Python's, NumPy's, or one that PyTorch is tracing."""
    if isinstance(value, (int, float)):
        return True
    if is_tensor(value):
        return False
    if hasattr(value, "shape") or hasattr(value, "__dlpack__"):
        return isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))
    return True
