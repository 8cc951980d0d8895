"""Copies between arrays, through chains of transforms, for callers who write no request.

The first call with given shapes and strides writes the request and keeps a `_Plan`. Later ones look it up.
"""

import functools
import json
import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from . import _native
from ._arrays import Device, ElementType, Framework, Memory, element_type, packed_strides
from ._errors import RequestError
from ._kernel import buffers_of
from ._launch import Launch, facts_of
from ._service import Capsule, Json, remember
from ._variables import family_of, numbers_of

# A transform is a key of the plans, so it is hashable: its JSON text, or else (verb, pattern, axis names,
# their lengths), which is quicker to make.
Step = str | tuple[str, str, tuple[str, ...], tuple[int, ...]]
Chain = tuple[Step, ...]


def transform_of(step: Step) -> Json:
    if isinstance(step, str):
        transform: Json = json.loads(step)
        return transform
    _, pattern, names, lengths = step
    return {"op": "rearrange", "pattern": pattern, "lengths": dict(zip(names, lengths, strict=True))}


def view_of(memory: Memory, chain: Chain) -> Json:
    """An array as a view from its lowest address.

    Dimensions are listed in the order of memory and permuted into place, so that a transposed array needs no
    strides, which would hide from the planner that its elements are adjacent once lengths are variables.
    """
    view: Json = {"dtype": memory.type.name, "shape": list(memory.shape)}
    transforms: list[Json] = []
    if not memory.is_packed():
        dims = range(len(memory.shape))
        order = sorted(dims, key=lambda dim: -abs(memory.strides[dim]))
        shape, strides = (tuple(abs(each[dim]) for dim in order) for each in (memory.shape, memory.strides))
        view["shape"] = list(shape)
        if not memory._replace(shape=shape, strides=strides).has_strides(packed_strides(shape)):
            view["strides"] = list(strides)
        if order != list(dims):
            transforms.append({"op": "permute", "order": [order.index(dim) for dim in dims]})
        transforms += [{"op": "flip", "dim": dim} for dim in dims if memory.strides[dim] < 0]
    return {**view, "chain": transforms + [transform_of(step) for step in chain]}


def _parsed_shape(shape: tuple[int, ...], chain: Chain) -> tuple[int, ...]:
    view = {"dtype": "u8", "shape": shape, "chain": [transform_of(step) for step in chain]}
    return _native.shape(_native.parse(json.dumps({"src": view})), "src", ()) if chain else shape


@functools.lru_cache(maxsize=256)
def shape_after(shape: tuple[int, ...], chain: Chain) -> tuple[int, ...]:
    """Also where a faulty chain is refused, with the transforms numbered as the caller made them."""
    for at, step in enumerate(chain):
        if not isinstance(step, str) and step[0] == "rearrange":
            before, after = (math.prod(_parsed_shape(shape, chain[:end])) for end in (at, at + 1))
            if before != after:
                message = f"{step[1]!r} changes the number of elements, which only repeat may do"
                raise RequestError("invalid_request", f"src.chain[{at}].pattern", message)
    return _parsed_shape(shape, chain)


class Move(NamedTuple):
    """All of a copy but its arrays."""

    src_chain: Chain
    dst_chain: Chain = ()
    fields: str = "{}"  # the move's other fields, as JSON


class _Plan(NamedTuple):
    code: Capsule
    values: tuple[float, ...]
    buffers: dict[str, bool]


def _request(move: Move, src: Memory, dst: Memory) -> Json:
    src_shape, dst_shape = shape_after(src.shape, move.src_chain), shape_after(dst.shape, move.dst_chain)
    if src_shape != dst_shape:
        raise ValueError(f"the source has shape {list(src_shape)}, but the destination {list(dst_shape)}")
    plain = dst.is_packed() and not move.dst_chain  # then its shape follows the source's, variables and all
    return {
        "src": view_of(src, move.src_chain),
        "dst": {"dtype": dst.type.name} if plain else view_of(dst, move.dst_chain),
        **json.loads(move.fields),
    }


def _plan(move: Move, src: Memory, dst: Memory, fixed: bool = False) -> _Plan:
    request = _request(move, src, dst)
    family = family_of(request, src.device)
    code, values = (family.fixed if fixed else family.kernel_for)(numbers_of(request))
    return _Plan(code, values, {buffer.name: buffer.written for buffer in buffers_of(code)})


_plans: dict[Hashable, _Plan] = {}


def copy_into(move: Move, src: Any, dst: Any, tables: Mapping[str, Any], stream: Any) -> None:
    launch = Launch({"src": src, "dst": dst, **tables}, ("dst",), stream)
    for name in tables:
        if not launch.facts(name).packed:
            raise ValueError("a gather table must be contiguous")
    key = move, launch.facts("src").memory, launch.facts("dst").memory
    plan = _plans.get(key)
    if plan is None:
        plan = remember(_plans, key, _plan(*key))
    try:
        launch.run(plan.code, plan.buffers, plan.values)
    except RequestError as error:
        if error.code != "invalid_request" or not plan.values:
            raise
        # The rule against clashes that a launch checks is stricter than the proof for fixed numbers.
        plan = remember(_plans, key, _plan(*key, fixed=True))
        launch.run(plan.code, plan.buffers, plan.values)


def allocate(framework: Framework, src: Any, chain: Chain, dtype: Any) -> Any:
    """An array for the result of a chain."""
    memory = facts_of(framework, src).memory
    element = memory.type if dtype is None else element_type(dtype)
    return framework.empty(src, shape_after(memory.shape, chain), framework.own_type(element.name))


class _Shortcut(NamedTuple):
    """A plan for the commonest call: one array in, a new one out, on the current stream."""

    code: Capsule
    values: tuple[float, ...]
    device: Device
    shape: tuple[int, ...]
    own_type: Any
    src_below: int
    src_size: int
    dst_size: int


_shortcuts: dict[Hashable, _Shortcut] = {}


def _shortcut(framework: Framework, src: Any, chain: Chain, fields: str, dtype: Any) -> _Shortcut:
    memory, _, below, size = facts_of(framework, src)
    element: ElementType = memory.type if dtype is None else element_type(dtype)
    own_type, shape = framework.own_type(element.name), shape_after(memory.shape, chain)
    dst = Memory(shape, packed_strides(shape), element, memory.device, True)
    code, values, _ = _plan(Move(chain, (), fields), memory, dst)
    return _Shortcut(code, values, memory.device, shape, own_type, below, size, dst.span()[1])


def copy_to_new(framework: Framework, src: Any, chain: Chain, fields: str, dtype: Any) -> Any:
    """Every call on this path counts: it has about as long as PyTorch takes to start a copy."""
    key = chain, fields, dtype, framework.signature(src)
    shortcut = _shortcuts.get(key)
    if shortcut is None:
        shortcut = remember(_shortcuts, key, _shortcut(framework, src, chain, fields, dtype))
    code, values, device, shape, own_type, src_below, src_size, dst_size = shortcut
    dst, pointer = framework.empty(src, shape, own_type), framework.pointer
    stream = framework.current_stream(device) or 0
    _native.launch(
        code, device.number, stream, False, values, pointer(src) - src_below, src_size, pointer(dst), dst_size
    )
    return dst
