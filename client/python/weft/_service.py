"""Requests as text, and the code that the daemon returns for them."""

import json
import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from . import _native
from ._tracing import has_tangent, is_tensor

Capsule = object  # a layout or a kernel, which only `_native` looks into
Json = dict[str, Any]
Request = Mapping[str, Any] | str | os.PathLike[str]

PROGRAMS = Path(__file__).parent / "bin"
# Where libweft looks for the compilers that come in PyTorch's, NVIDIA's and AMD's wheels.
PACKAGES = os.pathsep.join(os.path.abspath(entry) for entry in sys.path if os.path.isdir(entry))


class Options(NamedTuple):
    """In the order that `_native` reads."""

    target: str | None = None
    device: int = -1
    plan: str | None = None
    cache_only: bool = False
    timeout_ms: int = 0
    daemon: bytes = os.fsencode(PROGRAMS / "weftd")
    tiers: bool = False
    packages: bytes = os.fsencode(PACKAGES)


class Loaded(NamedTuple):
    code: Capsule
    target: str
    device: int
    key: str
    plan: str


def constant(number: Any) -> Any:
    if is_tensor(number) and (number.requires_grad or has_tangent(number)):
        raise RuntimeError("a number that requires a gradient cannot get one here: pass it detached")
    return number


def real_number(name: str, value: Any) -> float:
    """Python's own, and an integer stays one. A tracer sees `item`, so it bakes no tensor's value in."""
    if isinstance(value, (int, float)):
        return value
    number = constant(value).item() if hasattr(value, "item") and math.prod(value.shape) == 1 else value
    try:
        return number if isinstance(number, int) else float(number)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a real number, not {value!r}") from None


def plain(value: Any) -> Any:
    """`value` in the types that JSON has, from tuples, NumPy's numbers, element types and infinities."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:  # JSON's integers end with i64
        return str(value) if 0 < value < 1 << 64 else float(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {key: type_name(item) if key in _TYPE_FIELDS else plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(constant(value).tolist())
    raise TypeError(f"a request cannot hold a {type(value).__name__}")


_TYPE_FIELDS = ("dtype", "table_dtype")


def type_name(dtype: Any) -> str:
    """A name that the parser knows, for "f16", torch.float16, numpy.float16 or numpy.dtype("f2")."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(dtype, type) and issubclass(dtype, numpy.generic):
        dtype = numpy.dtype(dtype)  # numpy.longlong is int64 or not, by the platform
    name = _BUILT_IN.get(dtype) or str(getattr(dtype, "__name__", dtype))
    return name.removesuffix("_x2")  # PyTorch's name for a byte of two f4e2m1


_BUILT_IN = {float: "f64", int: "i64", complex: "c128"}


def request_text(request: Request) -> str:
    if isinstance(request, os.PathLike):
        data = Path(request).read_bytes()
        return data.decode(json.detect_encoding(data))
    return request if isinstance(request, str) else json.dumps(plain(request))


_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_MOST_REMEMBERED = 4096


def remember(table: dict[_Key, _Value], key: _Key, value: _Value) -> _Value:
    """Bounds a table by starting afresh when it is full, which costs a look-up nothing."""
    if len(table) >= _MOST_REMEMBERED:
        table.clear()
    table[key] = value
    return value


# Code is never unloaded, since a stream or a graph may still use it. So a process loads each kernel once.
_loaded: dict[tuple[str, str | None, int, str | None, bool], Loaded] = {}


def load(text: str, options: Options) -> Loaded:
    key = text, options.target, options.device, options.plan, options.tiers
    known = _loaded.get(key)
    if known is None:
        known = Loaded(*_native.compile(text, options))
        _loaded[key] = known
    return known
