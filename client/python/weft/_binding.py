"""Fits a call's arrays to a request that the caller wrote, and infers variables from their shapes."""

import bisect
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ._arrays import PACKED_BITS, Memory, element_type, packed_strides
from ._service import Json
from ._shapes import evaluate, shape_after, variables_in


class Written(NamedTuple):
    """A view as the caller wrote it."""

    path: str
    buffer: str
    fields: Json
    source: str | None  # the path of the view whose shape it takes, if it has none


def views_of(request: Json) -> Iterator[Written]:
    for number, move in enumerate(request.get("moves", [request])):
        prefix = f"moves[{number}]." if "moves" in request else ""
        for name, view in move.get("views", {}).items():
            yield Written(f"{prefix}views.{name}", view.get("buffer", name), view, None)
        for role in () if "formula" in move else ("src", "scale", "dst"):
            view = move.get(role, {} if role == "dst" else None)
            if role == "dst" and isinstance(view, dict) and move.get("src", {}).get("column_major"):
                view = {"column_major": True, **view}
            if isinstance(view, dict):
                yield Written(
                    prefix + role, view.get("buffer", role), view, None if "shape" in view else f"{prefix}src"
                )


def shape_of(
    views: Sequence[Written], view: Written, values: Mapping[str, Any], chain: bool
) -> tuple[Any, ...]:
    """Before or after its chain, for a valid request. The values may be symbolic."""

    def bound(key: str, item: Any) -> Any:
        if isinstance(item, dict):
            return {name: evaluate(length, values) for name, length in item.items()}
        if isinstance(item, list):
            return [evaluate(number, values) for number in item]
        return item if key in ("op", "pattern", "mode", "table", "table_dtype") else evaluate(item, values)

    if view.source is None:
        shape = tuple(bound("shape", view.fields["shape"]))
    else:
        shape = shape_of(views, next(each for each in views if each.path == view.source), values, True)
    if not chain:
        return shape
    parts = [evaluate(view.fields["parts"], values)] if "parts" in view.fields else []
    transforms = [
        {key: bound(key, item) for key, item in step.items()} for step in view.fields.get("chain", ())
    ]
    return shape_after((*parts, *shape), transforms)


def _default_strides(view: Json, shape: Sequence[int]) -> Sequence[int]:
    return packed_strides(shape[::-1])[::-1] if view.get("column_major") else packed_strides(shape)


class _Equation(NamedTuple):
    number: int | str  # of the request
    actual: int
    buffer: str


def _equations(views: Sequence[Written], arrays: Mapping[str, Sequence[Memory]]) -> Iterator[_Equation]:
    """What the arrays' shapes say. A buffer with several views may be larger than any, so it says nothing."""
    layouts: dict[str, list[Any]] = {}
    for _, buffer, view, _ in views:
        layouts.setdefault(buffer, []).append(
            [view.get(key) for key in ("dtype", "shape", "strides", "offset")]
        )
    for _, buffer, view, source in views:
        if "parts" in view:
            yield _Equation(view["parts"], len(arrays[buffer]), buffer)
        for step in view.get("chain", ()):
            if step["op"] == "gather":
                yield _Equation(step["length"], math.prod(arrays[step["table"]][0].shape), step["table"])
        if source or not arrays[buffer] or any(each != layouts[buffer][0] for each in layouts[buffer]):
            continue
        memory, shape = arrays[buffer][0], view["shape"]
        element = element_type(view["dtype"]) if "dtype" in view else memory.type
        if view.get("column_major") and "strides" not in view:  # a row-major array's shape means nothing here
            if not memory.has_strides(_default_strides(view, memory.shape)):
                continue
        elif memory.is_packed() and element.bits < 8 * memory.type.size and memory.shape:
            memory = memory.elements(element)
        if len(shape) == len(memory.shape) and element.bits == memory.type.bits:
            yield from (_Equation(*pair, buffer) for pair in zip(shape, memory.shape, strict=True))
            steps = zip(view.get("strides", ()), memory.strides, memory.shape, strict=False)
            yield from (_Equation(step, own, buffer) for step, own, n in steps if n > 1 or variables_in(step))
        elif memory.is_packed() and "strides" not in view and not view.get("offset"):
            product = " * ".join(f"({length})" for length in shape) or "1"
            yield _Equation(product, math.prod(memory.shape) * memory.type.bits // element.bits, buffer)


def _solve(equation: _Equation, name: str, declared: Json, values: Mapping[str, Any]) -> int | None:
    """The one value at which a length that grows with the variable is the actual one."""
    if equation.number == name:
        return equation.actual

    def at(value: int) -> int:
        return int(evaluate(equation.number, {**values, name: value}))

    low = declared.get("min", 0)
    choices = range(low, min(declared["max"], low + (1 << 62)) + 1)
    found = low + bisect.bisect_left(choices, equation.actual, key=at)
    return (
        found
        if at(found) == equation.actual and equation.actual not in (at(found - 1), at(found + 1))
        else None
    )


def infer(
    views: Sequence[Written], declared: Json, arrays: Mapping[str, Sequence[Memory]], given: Mapping[str, Any]
) -> dict[str, Any]:
    """The values of all variables. An inferred one must fit every array that speaks of it exactly."""
    values, sources = dict(given), dict[str, str]()
    equations = list(_equations(views, arrays))
    for equation in equations * (len(declared) - len(given)):
        if len(unknown := variables_in(equation.number) - values.keys()) == 1:
            name = unknown.pop()
            if (value := _solve(equation, name, declared[name], values)) is not None:
                values[name], sources[name] = value, equation.buffer
    if missing := sorted(declared.keys() - values.keys()):
        raise TypeError(f"{missing[0]} is missing, and the arrays' shapes do not tell it")
    for number, actual, buffer in equations:
        inferred = sorted(variables_in(number) & sources.keys()) + [
            n for n in sources if sources[n] == buffer
        ]
        if inferred and (expected := evaluate(number, values)) != actual:
            name = inferred[0]
            raise ValueError(
                f"{sources[name]} gives {name}={values[name]}, but {buffer} has {actual} where the request "
                f"then has {expected}: if that is meant, pass {name}"
            )
    return values


def shapeless(
    views: Sequence[Written], arrays: Mapping[str, Sequence[Memory]]
) -> Iterator[tuple[str, str, Memory]]:
    """The buffers that are just a packed destination of their source's shape, with that source's path."""
    for _, buffer, view, source in views:
        if (
            source
            and view.keys() <= {"buffer", "dtype", "chain"}
            and [v.buffer for v in views].count(buffer) == 1
        ):
            own = view.get("dtype") or next(each for each in views if each.path == source).fields.get("dtype")
            if own and not takes_bytes(element_type(own).name, False):
                yield from ((buffer, source, memory) for memory in arrays[buffer])


def takes_bytes(dtype: str, is_record: bool) -> bool:
    """Frameworks have no type for such a buffer, so any contiguous array will do."""
    return is_record or dtype in PACKED_BITS or dtype == "f8e8m0"


def is_in_the_wrong_order(
    views: Sequence[Written], buffer: str, memory: Memory, values: Mapping[str, Any]
) -> bool:
    """Whether a row-major array has the very shape of a column-major view, as if to be indexed alike."""
    if not memory.is_packed() or sum(length > 1 for length in memory.shape) < 2 or 0 in memory.shape:
        return False
    return any(
        view.buffer == buffer
        and view.fields.get("column_major")
        and "strides" not in view.fields
        and shape_of(views, view, values, False) == memory.shape
        for view in views
    )


def describes(views: Sequence[Written], buffer: str, memory: Memory, values: Mapping[str, Any]) -> bool:
    """Whether every view of a buffer is this strided array, or its leading part."""

    def matches(view: Written) -> bool:
        shape = shape_of(views, view, values, False)
        strides = [
            evaluate(step, values)
            for step in view.fields.get("strides", _default_strides(view.fields, shape))
        ]
        return (
            len(shape) == len(memory.shape)
            and all(wanted <= held for wanted, held in zip(shape, memory.shape, strict=True))
            and memory.has_strides(strides)
            and evaluate(view.fields.get("offset", 0), values) * memory.type.size == memory.span()[0]
        )

    is_table = any(step.get("table") == buffer for view in views for step in view.fields.get("chain", ()))
    return not is_table and all(matches(view) for view in views if view.buffer == buffer)
