"""What the ready-made formulas share."""

import sys
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from .._arrays import LONG_NAMES, element_type
from .._frameworks import device_of, framework_of
from .._tracing import constant_when_traced, is_tensor
from .._view import View, view


class Shaped(Protocol):
    @property
    def shape(self) -> Any: ...
    @property
    def dtype(self) -> Any: ...


Array = TypeVar("Array", bound=Shaped)
Operands = dict[str, Any]

LARGEST = {"f8e4m3": 448, "f8e5m2": 57344, "f8e4m3fnuz": 240, "f8e5m2fnuz": 57344, "f4e2m1": 6}
FP8 = ("f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz")
FLOATS = ("f64", "f32", "f16", "bf16", *FP8, "f8e8m0")


@constant_when_traced
def name_of(dtype: Any) -> str:
    return element_type(dtype).name


def fp8_name(dtype: Any) -> str:
    name = name_of(dtype)
    if name not in FP8:
        raise TypeError(f"dtype must be one of the four fp8 types, not {name}")
    return name


def expect(name: str, array: Array, types: Sequence[str]) -> str:
    """Nothing else would object: a formula takes any type, and a view with a dtype reads any bytes."""
    held = name_of(array.dtype)
    if held not in types:
        raise TypeError(f"{name} must hold one of {', '.join(types)}, not {held}")
    return held


def expect_dimensions(name: str, array: Array, least: int) -> None:
    if len(array.shape) < least:
        raise ValueError(f"{name} has shape {list(array.shape)}, but needs {least} dimensions")


def expect_leading(name: str, own: Sequence[int], other: str, others: Sequence[int]) -> None:
    """Leading dimensions are read as one, where [2, 3] would pass for [3, 2]. One side may be flat."""
    if len(own) > 1 and len(others) > 1 and [n for n in own if n != 1] != [n for n in others if n != 1]:
        raise ValueError(
            f"the shape of {name} begins with {list(own)}, but that of {other} with {list(others)}"
        )


def one_number(name: str, value: Any) -> Any:
    """A number, or an array of one element as a view of no dimensions."""
    if isinstance(value, (int, float)) or not hasattr(value, "shape") or len(value.shape) == 0:
        return value
    if [n for n in value.shape if n != 1]:
        raise ValueError(f"{name} must be one number, but has shape {list(value.shape)}")
    return view(value)[(0,) * len(value.shape)]


def _own_type(like: Any, dtype: Any) -> Any:
    if is_tensor(like):
        return getattr(sys.modules["torch"], LONG_NAMES[name_of(dtype)])
    return framework_of(like).own_type(name_of(dtype))


def empty(like: Array, shape: Sequence[int], dtype: Any) -> Array:
    """Of the same framework and device. For f4e2m1, `shape` counts bytes."""
    array: Any = like
    new: Array
    if is_tensor(array):
        new = array.new_empty(shape, dtype=_own_type(like, dtype))
    else:
        new = framework_of(like).allocator(tuple(shape), _own_type(like, dtype), device_of(like))()
    return new


def as_type(raw: Array, dtype: Any) -> Array:
    """The same bytes."""
    array: Any = raw
    viewed: Array = array.view(_own_type(raw, dtype))
    return viewed


def rows(x: Array, dtype: Any = None) -> View[Array]:
    """With all dimensions but the last as one."""
    return view(x, dtype) if len(x.shape) == 2 else view(x, dtype).rearrange("... k -> (...) k")


def groups(x: Array, size: int, dtype: Any = None) -> View[Array]:
    """As [rows, groups, size]."""
    return view(x, dtype).rearrange("... (g i) -> (...) g i", i=size)
