"""A chain as a call holds it: steps that say what is done, and apart from them the numbers that may change.

The steps are a key of the plans and, as text, an operator's argument, so they are tuples of plain values:

    ("slice", "dim", 1, "begin", None, "end", None)     a transform's fields, with None for the next number
    ("unmerge", "dim", 0, "lengths", (None, None))
    ("rearrange", "t (h d) -> h t d", "h")              a pattern and the axes whose lengths are given
    ("gather", "dim", 0)                                takes the next table
    ("bits", "uint4")                                   first only: the array's bytes, read as this type
"""

import functools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from operator import index
from typing import Any

from . import _native
from ._arrays import ElementType, Memory, Shape, element_type, packed_strides
from ._errors import RequestError
from ._service import Json

Step = tuple[Any, ...]
Steps = tuple[Step, ...]
Numbers = tuple[Any, ...]  # integers, which PyTorch may be tracing

PATTERN_VERBS = ("rearrange", "repeat")
_NUMBER_FIELDS = (
    *("lengths", "length", "coefficients", "offset", "left", "right", "begin", "end", "step"),
    *("index", "shift", "size", "modulus"),
)


def step_of(op: str, fields: Mapping[str, Any]) -> tuple[Step, Numbers]:
    """From a transform's fields in a request."""
    if op == "rearrange" and fields.keys() <= {"pattern", "lengths"} and "pattern" in fields:
        lengths = fields.get("lengths") or {}
        return ("repeat", fields["pattern"], *lengths), tuple(lengths.values())
    step: list[Any] = [op]
    numbers: list[Any] = []
    for key, value in fields.items():
        if value is None:
            continue
        if key not in _NUMBER_FIELDS:
            step += [key, tuple([_fixed(item) for item in value]) if is_list(value) else _fixed(value)]
        elif is_list(value):
            step += [key, (None,) * len(value)]
            numbers += list(value)
        else:
            step += [key, None]
            numbers.append(value)
    return tuple(step), tuple(numbers)


def is_list(value: Any) -> bool:
    """torch.compile cannot ask a symbolic integer for attributes."""
    return not isinstance(value, (int, str)) and hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def _fixed(value: Any) -> Any:
    return value if isinstance(value, (str, bool)) else index(value)


def steps_of(transforms: Sequence[Json]) -> tuple[Steps, Numbers]:
    pairs = [step_of(t["op"], {key: t[key] for key in t if key != "op"}) for t in transforms]
    return tuple(step for step, _ in pairs), tuple(number for _, numbers in pairs for number in numbers)


def count_tables(steps: Steps) -> int:
    return len([step for step in steps if step[0] == "gather"])


def spell(steps: Steps, numbers: Iterator[Any], tables: Iterator[Json]) -> list[Json]:
    """The transforms as they stand in a request. It takes as many numbers and tables as they need."""
    transforms = []
    for step in steps:
        op = step[0]
        if op in PATTERN_VERBS:
            lengths = {name: next(numbers) for name in step[2:]}
            transforms.append({"op": "rearrange", "pattern": step[1], "lengths": lengths})
        elif op != "bits":
            transform = {"op": op, **next(tables)} if op == "gather" else {"op": op}
            for at in range(1, len(step), 2):
                value = step[at + 1]
                if value is None:
                    value = next(numbers)
                elif type(value) is tuple:
                    value = [next(numbers) if item is None else item for item in value]
                transform[step[at]] = value
            transforms.append(transform)
    return transforms


def table_fields(name: str, memory: Memory) -> Json:
    if len(memory.shape) != 1:
        raise ValueError(f"a gather table has one dimension, not shape {list(memory.shape)}")
    if not memory.is_packed():
        raise ValueError("a gather table must be contiguous")
    return {"table": name, "table_dtype": memory.type.name, "length": memory.shape[0]}


def element_of(steps: Steps, own: ElementType) -> ElementType:
    """The type that a chain sees in an array."""
    return element_type(steps[0][1]) if steps and steps[0][0] == "bits" else own


def view_of(memory: Memory, transforms: Sequence[Json], leading: int = 0) -> Json:
    """An array as a view from its lowest address. `leading` is 1 for an array that is one of several parts.

    Dimensions are listed in the order of memory and permuted into place, so that a transposed array needs no
    strides, which would hide from the planner that its elements are adjacent once lengths are variables.
    """
    view: Json = {"dtype": memory.type.name, "shape": list(memory.shape)}
    chain: list[Json] = []
    if not memory.is_packed():
        dims = range(len(memory.shape))
        order = sorted(dims, key=lambda dim: -abs(memory.strides[dim]))
        shape, strides = (tuple(abs(each[dim]) for dim in order) for each in (memory.shape, memory.strides))
        view["shape"] = list(shape)
        if not memory._replace(shape=shape, strides=strides).has_strides(packed_strides(shape)):
            view["strides"] = list(strides)
        if order != list(dims):
            places = [leading + order.index(dim) for dim in dims]
            chain.append({"op": "permute", "order": [*range(leading), *places]})
        chain += [{"op": "flip", "dim": leading + dim} for dim in dims if memory.strides[dim] < 0]
    return {**view, "chain": [*chain, *transforms]}


@functools.lru_cache(maxsize=256)
def _parsed_shape(shape: Shape, chain: str) -> Shape:
    view = f'{{"dtype": "u8", "shape": {list(shape)}, "chain": {chain}}}'
    return _native.shape(_native.parse(f'{{"src": {view}}}'), "src", ())


def checked_shape(shape: Shape, steps: Steps, transforms: Sequence[Json]) -> Shape:
    """The shape after a chain. A faulty one is refused here, where its steps are the caller's own."""
    steps = tuple(step for step in steps if step[0] != "bits")

    def after(count: int) -> Shape:
        return _parsed_shape(shape, json.dumps(transforms[:count])) if count else shape

    try:
        for at, step in enumerate(steps):
            if step[0] == "rearrange" and math.prod(after(at)) != math.prod(after(at + 1)):
                message = "the pattern changes the number of elements, which only repeat may do"
                raise RequestError("invalid_request", f"src.chain[{at}].pattern", message)
        return after(len(steps))
    except RequestError as error:
        number, _, field = error.path.removeprefix("src.chain[").partition("]")
        if number.isdigit():
            at = int(number)
            error.where = _name_step(steps[at], field.lstrip("."), after(at) if at else shape)
        raise


def _name_step(step: Step, field: str, shape: Shape) -> str:
    if step[0] in PATTERN_VERBS:
        return f"{step[0]}({step[1]!r}) on shape {list(shape)}"
    return f"{step[0]}({field + '=...' if field else ''}) on shape {list(shape)}"


def with_leading_dimension(steps: Steps) -> Steps:
    """The same steps for an array with one more dimension in front, which they leave there."""

    def moved(key: str, value: Any) -> Any:
        if key == "order":
            return (0, *(dim % len(value) + 1 for dim in value))
        if key == "dims":
            return tuple(dim + (dim >= 0) for dim in value)
        return value + (value >= 0) if key == "dim" else value

    def lead(step: Step) -> Step:
        if step[0] in PATTERN_VERBS:
            left, right = step[1].split("->")
            name = "batch" + "_" * (step[1].count("_") + 1)  # longer than any such name in the pattern
            return step[0], f"{name} {left}-> {name} {right}", *step[2:]
        return step[0], *(moved(step[at - 1], step[at]) for at in range(1, len(step)))

    return tuple(map(lead, steps))
