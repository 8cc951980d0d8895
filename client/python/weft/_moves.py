"""Copies between arrays, through chains of transforms, for callers who write no request."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ._arrays import Memory, Shape, element_type, is_number, new_memory
from ._frameworks import by_type, framework_of
from ._launch import Reals, launch
from ._plans import Job, implicit
from ._renumber import Original, Renumbering
from ._service import Json, plain, real_number
from ._steps import (
    Numbers,
    Step,
    Steps,
    checked_shape,
    count_tables,
    element_of,
    spell,
    table_fields,
    view_of,
)
from ._tracing import has_tensor, is_tensor, is_traced, operators

# A copy's spec: the source's steps, the move's other fields, the destination's type, and the destination's
# steps, or None for a new array. Its arrays are the source, its tables, any scale, and then the destination
# and its tables. Among the fields, a value of None is the next real number, and a scale of () is an array.
Copy = tuple[Steps, Step, Any, Steps | None]

_EXACT_IN_A_FLOAT = 1 << 53


def fields_of(
    src: Any, pad_value: Any, scale: Any, scale_op: str | None, round: str | None
) -> tuple[Step, Reals, tuple[Any, ...]]:
    """A copy's options as fields, real numbers and arrays."""
    fields: list[Any] = []
    reals, arrays = [], []
    if isinstance(scale, (list, tuple)):
        raise TypeError("scale= takes a number or an array, not a list")
    if scale is not None and (is_number(scale) or _is_host_scalar(scale, src)):
        fields += ["scale", None]
        reals.append(float(real_number("scale", scale)))
    elif scale is not None:
        fields += ["scale", ()]
        arrays.append(scale)
    if pad_value is not None:
        fixed, real = split_pad_value(pad_value)
        fields += ["pad_value", fixed]
        reals += [real] if fixed is None else []
    if scale_op is not None:
        fields += ["scale_op", scale_op]
    if round is not None:
        fields += ["round", round]
    return tuple(fields), tuple(reals), tuple(arrays)


def split_pad_value(value: Any) -> tuple[Any, float]:
    """The value for a variable; or first, as it stands in a request, an integer that no float holds."""
    number = value if isinstance(value, (int, float)) else real_number("a pad value", value)
    if isinstance(number, int) and _EXACT_IN_A_FLOAT < abs(number) < 1 << 64 and float(number) != number:
        return plain(number), 0.0
    return None, float(number)


def _is_host_scalar(scale: Any, src: Any) -> bool:
    """As in PyTorch, an array of no dimensions on the CPU goes with arrays anywhere."""
    if getattr(scale, "shape", None) != ():
        return False
    if is_tensor(scale):
        return bool(scale.is_cpu and not (is_tensor(src) and src.is_cpu))
    return hasattr(scale, "__array_interface__")


def _tables(memories: Sequence[Memory], first: int, buffers: dict[str, Any]) -> Iterator[Json]:
    for at in range(first, len(memories)):
        name = f"table{len([name for name in buffers if name.startswith('table')])}"
        buffers[name] = at
        yield table_fields(name, memories[at])


def _broadcast(scale: Memory, shape: Shape) -> Json:
    own = scale.elements(scale.type)
    added = len(shape) - len(own.shape)
    if added < 0 or any(
        length not in (1, wanted) for length, wanted in zip(own.shape, shape[added:], strict=True)
    ):
        raise ValueError(f"the scale has shape {list(own.shape)}, which does not broadcast to {list(shape)}")
    kept = [dim for dim, length in enumerate(own.shape) if length != 1]
    squeezed = own._replace(
        shape=tuple(own.shape[d] for d in kept), strides=tuple(own.strides[d] for d in kept)
    )
    inserts = [{"op": "insert", "dim": d, "length": n} for d, n in enumerate(shape) if d - added not in kept]
    return view_of(squeezed, inserts)


class _Written(NamedTuple):
    """A copy as a request, with what the plan needs besides."""

    request: Json
    buffers: dict[str, int]
    results: tuple[Memory, ...]
    src: Memory
    shape: Shape


def _write(spec: Copy, numbers: Numbers, memories: Sequence[Memory], shape: Shape | None = None) -> _Written:
    """With a `shape`, the chains are taken on trust."""
    src_steps, fields, dtype, dst_steps = spec
    remaining, buffers = iter(numbers), {"src": 0}
    src = memories[0].elements(element_of(src_steps, memories[0].type))
    chain = spell(src_steps, remaining, _tables(memories, 1, buffers))
    is_trusted, shape = (
        shape is not None,
        checked_shape(src.shape, src_steps, chain) if shape is None else shape,
    )
    request: Json = {"src": view_of(src, chain)}
    for key, value in zip(fields[::2], fields[1::2], strict=True):
        if value == ():
            request[key], buffers[key] = _broadcast(memories[len(buffers)], shape), len(buffers)
        else:
            request[key] = key if value is None else value
        if value is None:
            request.setdefault("vars", {})[key] = {"type": "float"}
    at = buffers["dst"] = len(buffers)
    if dst_steps is None:
        element = src.type if dtype is None else element_type(dtype)
        request["dst"] = {"dtype": element.name}
        return _Written(request, buffers, (new_memory(shape, element, src.device),), src, shape)

    element = element_of(dst_steps, memories[at].type)
    if dtype is not None and (wanted := element_type(dtype)) != element:
        if element.name != "u8" or (wanted.bits >= 8 and wanted.name != "f8e8m0"):
            raise TypeError(f"out holds {element.name}, but dtype is {wanted.name}")
        element = wanted  # bytes stand in for types that a framework lacks
    dst = memories[at].elements(element)
    chain = spell(dst_steps, remaining, _tables(memories, at + 1, buffers))
    if not is_trusted and (other := checked_shape(dst.shape, dst_steps, chain)) != shape:
        raise ValueError(f"the source has shape {list(shape)}, but the destination {list(other)}")
    # A plain destination's shape follows the source's, variables and all.
    request["dst"] = {"dtype": element.name} if dst.is_packed() and not chain else view_of(dst, chain)
    return _Written(request, buffers, (), src, shape)


def describe_copy(spec: Copy, numbers: Numbers, memories: Sequence[Memory]) -> Job:
    written = _write(spec, numbers, memories)
    code_for = implicit(written.request, (None,) * len(written.request.get("vars", ())))
    renumber = None
    if numbers and "scale" not in written.buffers:
        tables = [table_fields("", table) for table in memories[1 : 1 + count_tables(spec[0])]]
        original = Original(
            numbers,
            lambda other: _write(spec, other, memories, written.shape).request,
            lambda other: spell(spec[0], iter(other), iter(tables)),
            written.src.shape,
            written.shape,
            written.results[0] if written.results else None,
        )
        renumber = Renumbering(original)
    return Job(code_for, written.buffers, written.results, renumber)


def copy(spec: Copy, numbers: Numbers, reals: Reals, arrays: tuple[Any, ...], stream: Any = None) -> Any:
    """Into a new array."""
    if is_traced() and has_tensor(arrays):
        return operators().copy(spec, numbers, reals, arrays, stream)
    if stream is None and (by_type.get(type(arrays[0])) or framework_of(arrays[0])).records(arrays[0]):
        return _autograd().copy(spec, numbers, reals, arrays)
    return copy_now(spec, numbers, reals, arrays, stream)


def copy_now(spec: Copy, numbers: Numbers, reals: Reals, arrays: tuple[Any, ...], stream: Any = None) -> Any:
    results = launch(describe_copy, spec, numbers, reals, arrays, stream)
    return results[0] if results else operators().copy(spec, numbers, reals, arrays, stream)


@functools.cache
def _autograd() -> Any:
    from . import _autograd  # which imports PyTorch

    return _autograd


def assign(
    spec: Copy,
    numbers: Numbers,
    reals: Reals,
    arrays: tuple[Any, ...],
    stream: Any = None,
    overlap: bool = False,
) -> None:
    """Into an array that is given."""
    if (is_traced() and has_tensor(arrays)) or (
        launch(describe_copy, spec, numbers, reals, arrays, stream, overlap) is None
    ):
        written = len(arrays) - 1 - count_tables(spec[3] or ())
        operators().write("assign", spec, numbers, reals, arrays, (written,), stream, overlap)
