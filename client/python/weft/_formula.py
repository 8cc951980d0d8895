"""`weft.formula`: the caller writes the statements, and the rest of the request follows from the
arguments."""

import functools
import json
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from . import _native
from ._arrays import Memory, Shape, is_number
from ._errors import RequestError
from ._launch import Reals, launch
from ._moves import split_pad_value
from ._plans import Job, Plan, Values, implicit
from ._service import Json, real_number, remember
from ._steps import Numbers, Steps, checked_shape, element_of, spell, table_fields, view_of
from ._tracing import constant_when_traced, has_tensor, is_traced, operators
from ._variables import LARGEST
from ._view import View

# A view: its name, its first array, the number of parts or None, its steps, its tables, and its pad value.
Operand = tuple[str, int, int | None, Steps, tuple[int, ...], int | str | None]
# The text, the axes that are given, the views, the integers, the reals, and `assume_disjoint`. The call's
# numbers are the axes' lengths, then those of the views' steps, then the integers.
Formula = tuple[str, tuple[str, ...], tuple[Operand, ...], tuple[str, ...], tuple[str, ...], bool]

_MOST_CONSTANTS, _MOST_WIDTHS = 2, 8


class _Outline(NamedTuple):
    """The little that is read from the text here. The request's parser judges it."""

    targets: frozenset[str]  # locals and stored views
    bare: tuple[tuple[str, int, str], ...]  # a view, a dimension, and the name that subscripts it alone
    reduced: frozenset[str]


_TARGET = re.compile(r"^(?:[ \t]*if\b[^:\n]*:)?[ \t]*(\w+)", re.MULTILINE)
_TOKEN = re.compile(r"\w+|\S")


@functools.lru_cache(maxsize=256)
def _outline(text: str) -> _Outline:
    text = "\n".join(line.partition("#")[0] for line in text.splitlines())
    tokens, bare, reduced = ["", *_TOKEN.findall(text), ""], [], set()
    opened: list[tuple[str, int]] = []  # the name before each open bracket, and its commas so far
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if token in "([":
            opened.append((before if token == "[" else f"{before}(", 0))
        elif opened and token in ")]":
            opened.pop()
        elif opened and token == ",":
            opened[-1] = opened[-1][0], opened[-1][1] + 1
        elif opened and token.isidentifier() and before in ("[", ",") and after in ("]", ",", ")"):
            if opened[-1][0].endswith("_over("):
                reduced.add(token)
            else:
                bare.append((*opened[-1], token))
    return _Outline(frozenset(_TARGET.findall(text)), tuple(bare), frozenset(reduced))


@constant_when_traced
def _stored_arrays(spec: Formula) -> tuple[int, ...]:
    targets = _outline(spec[0]).targets
    spans = (range(at, at + (parts or 1)) for name, at, parts, *_ in spec[2] if name in targets)
    return tuple(sorted({at for span in spans for at in span}))


def _infer_axes(
    text: str, given: dict[str, int], shapes: Mapping[str, Shape], taken: set[str]
) -> dict[str, int]:
    outline, axes, sources = _outline(text), dict(given), dict[str, str]()
    for view, dim, name in outline.bare:
        if name in given or name in taken or name in outline.targets or dim >= len(shapes.get(view, ())):
            continue
        length = shapes[view][dim]
        if axes.setdefault(name, length) != length:
            raise ValueError(
                f"the axis {name} has length {axes[name]} in {sources[name]}, but {length} in {view}: "
                f"if that is meant, give it in axes="
            )
        sources.setdefault(name, view)
    return axes


def _one_layout(name: str, parts: Sequence[Memory]) -> Memory:
    for number, part in enumerate(parts):
        if (part.type, part.shape) != (parts[0].type, parts[0].shape) or not part.has_strides(
            parts[0].strides
        ):
            raise ValueError(f"{name}[{number}] differs from {name}[0] in its type, shape or strides")
    return parts[0]


def _views(
    operands: Sequence[Operand], numbers: Iterator[int], memories: Sequence[Memory]
) -> tuple[Json, dict[str, Shape], dict[str, int | range]]:
    """The request's views, their shapes, and each buffer's arrays."""
    views, shapes, names = {}, {}, dict[int | range, str]()
    for name, at, parts, steps, tables, pad_value in operands:
        where = at if parts is None else range(at, at + parts)
        memory = _one_layout(name, memories[at : at + (parts or 1)])
        memory = memory.elements(element_of(steps, memory.type))
        fields = [table_fields(names.setdefault(n, f"{name}_table{n}"), memories[n]) for n in tables]
        chain = spell(steps, numbers, iter(fields))
        shapes[name] = checked_shape(memory.shape if parts is None else (parts, *memory.shape), steps, chain)
        views[name] = {"buffer": names.setdefault(where, name), **view_of(memory, chain, parts is not None)}
        views[name] |= {} if parts is None else {"parts": parts}
        views[name] |= {} if pad_value is None else {"pad_value": pad_value}
    return views, shapes, {name: where for where, name in names.items()}


_seen: dict[Hashable, set[int]] = {}


def _is_variable(text: str, name: str, value: int) -> bool:
    """An integer is compiled in for its first two values, since the best code may need to know it."""
    seen = _seen.get((text, name)) or remember(_seen, (text, name), {value})
    if len(seen) <= _MOST_CONSTANTS:
        seen.add(value)
    return len(seen) > _MOST_CONSTANTS


_known_widths: dict[str, set[Shape]] = {}


def _widths(text: str, memories: Sequence[Memory], views: Json, axes: Mapping[str, int]) -> Shape | None:
    """A model has a few round widths and group sizes, and any number of tokens. Each set of them gets a
    family of its own, so that they stay constants while the tokens become a variable."""
    rows = [memory.shape[-1] for memory in memories if len(memory.shape) > 1 and memory.shape[-1] >= 512]
    groups = [length for name, length in axes.items() if name in _outline(text).reduced]
    patterns = [step for view in views.values() for step in view["chain"] if step["op"] == "rearrange"]
    groups += [length for pattern in patterns for length in pattern["lengths"].values()]
    widths = tuple(sorted({n for n in rows + groups if n in (16, 32) or (n and n % 64 == 0)}))
    known = _known_widths.get(text) or remember(_known_widths, text, {widths})
    if len(known) < _MOST_WIDTHS:
        known.add(widths)
    return widths if widths in known else None


def _declaration(value: int) -> Json:
    largest = LARGEST if abs(value) <= LARGEST else (1 << 63) - 1
    return {"min": -largest if value < 0 else 0, "max": largest}


def describe_formula(spec: Formula, numbers: Numbers, memories: Sequence[Memory]) -> Job:
    text, axis_names, operands, integer_names, real_names, assume_disjoint = spec
    remaining = iter(numbers)
    given = {name: next(remaining) for name in axis_names}
    views, shapes, buffers = _views(operands, remaining, memories)
    integers = dict(zip(integer_names, remaining, strict=True))
    axes = _infer_axes(text, given, shapes, {*views, *integers, *real_names})
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    common = {"axes": axes, "views": views, **({"assume_disjoint": True} if assume_disjoint else {})}
    declared = {name: {"type": "float"} for name in real_names}
    _check({**common, "formula": lines, "vars": declared | dict.fromkeys(integers, _declaration(-1))})

    lines = _merge_twins(lines, views)
    variables = {name: value for name, value in integers.items() if _is_variable(text, name, value)}
    declared |= {name: _declaration(value) for name, value in variables.items()}
    lines[:0] = [f"{name} = {value}" for name, value in integers.items() if name not in variables]
    request = {**({"vars": declared} if declared else {}), **common, "formula": lines}
    reals: Values = (None,) * len(real_names)
    moving = {
        at: declared[name]
        for at, name in enumerate(integers, len(numbers) - len(integers))
        if name in variables
    }

    def renumber(plan: Plan, new: Numbers) -> Plan | None:
        for at, value in enumerate(new):
            if not (
                moving[at]["min"] <= value <= moving[at]["max"] if at in moving else value == numbers[at]
            ):
                return None
        values = (*reals, *[new[at] for at in moving])
        return plan._replace(values=values + plan.values[len(values) :])

    return Job(
        implicit(request, (*reals, *variables.values()), _widths(text, memories, views, axes)),
        buffers,
        (),
        renumber if moving else None,
    )


def _merge_twins(lines: list[str], views: Json) -> list[str]:
    """One array under two names, as in `x=a, y=a`, becomes one view, which work in place needs."""
    for name in list(views):
        first = next(other for other in views if views[other] == views[name])
        if first != name:
            del views[name]
            lines = [re.sub(rf"(?<![\w.]){name}\b(?!\s*\()", first, line) for line in lines]
    return lines


def _check(request: Json) -> None:
    """Refuses a faulty formula while its statements are still numbered as the caller wrote them."""
    try:
        _native.parse(json.dumps(request))
    except RequestError as error:
        error.where = error.where.removeprefix("views.").removeprefix("vars.")
        raise


def _place(arrays: list[Any], new: Sequence[Any]) -> int:
    """Arguments that are one array are one buffer, so that their clashes are judged."""
    for at in range(len(arrays) - len(new) + 1):
        if arrays[at] is new[0] and not [n for n, array in enumerate(new) if arrays[at + n] is not array]:
            return at
    arrays += new
    return len(arrays) - len(new)


def formula(
    text: str | Sequence[str],
    /,
    *,
    axes: Mapping[str, int] | None = None,
    pad_values: Mapping[str, float] | None = None,
    assume_disjoint: bool = False,
    stream: Any = None,
    allow_overlap: bool = False,
    **operands: Any,
) -> None:
    """Runs a formula (docs/formulas.md) as one kernel, and stores into the arrays that it names.

    Each keyword is an array, a `View`, a list of arrays (a view in parts), or a number. An axis that is a
    whole subscript takes its length from that array, and the others are given in `axes`. `pad_values` has
    what a read outside a view gives, where that is not 0.
    """
    spec, numbers, reals, arrays = call_of(text, axes or {}, pad_values or {}, assume_disjoint, operands)
    if (is_traced() and has_tensor(arrays)) or (
        launch(describe_formula, spec, numbers, reals, arrays, stream, allow_overlap) is None
    ):
        operators().write(
            "formula", spec, numbers, reals, arrays, _stored_arrays(spec), stream, allow_overlap
        )


def call_of(
    text: str | Sequence[str],
    axes: Mapping[str, int],
    pad_values: Mapping[str, float],
    assume_disjoint: bool,
    operands: Mapping[str, Any],
) -> tuple[Formula, Numbers, Reals, list[Any]]:
    numbers, views = list(axes.values()), []
    arrays: list[Any] = []
    integers, reals = {}, {}
    for name, operand in operands.items():
        array, steps, tables = operand, (), ()  # type: Any, Steps, tuple[Any, ...]
        if type(operand) is View:
            array, steps, tables = operand._array, operand._steps, operand._tables
            numbers += operand._numbers
        elif not isinstance(operand, (list, tuple)) and is_number(operand):
            if isinstance(operand, float):
                reals[name] = operand
            elif isinstance(operand, int) or hasattr(type(operand), "__index__"):
                integers[name] = operand
            elif hasattr(type(operand), "__float__"):
                reals[name] = float(real_number(name, operand))
            else:
                raise TypeError(
                    f"{name} must be an array, a view, a list of arrays or a real number, not {operand!r}"
                )
            continue
        parts = len(array) if isinstance(array, (list, tuple)) else None
        if parts == 0:
            raise ValueError(f"{name} is a list of no arrays, which has no type or shape")
        at = _place(arrays, [array] if parts is None else array)
        pad_value = None
        if name in pad_values:
            pad_value, real = split_pad_value(pad_values[name])
            if pad_value is None:
                reals[pad_value := f"weft_pad_{name}"] = real
        views.append(
            (name, at, parts, steps, tuple([_place(arrays, [table]) for table in tables]), pad_value)
        )
    for name in pad_values:
        if name not in operands or name in integers or name in reals:
            raise ValueError(f"pad_values names {name}, which is not one of the arrays")
    text = text if isinstance(text, str) else "\n".join(text)
    spec = text, tuple(axes), tuple(views), tuple(integers), tuple(reals), assume_disjoint
    return spec, (*numbers, *integers.values()), tuple(reals.values()), arrays
