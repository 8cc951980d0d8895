"""The gradient of a chain: for each element, the sum over the places of the view that read it.

Where there is at most one, that is the same chain on the destination's side. Where there are several, as in
repeats and windows, the chain is inverted step by step into a formula that sums them, which needs no atomics
and gives the same bits on every run.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from ._arrays import Shape
from ._pattern import read_pattern
from ._service import Json
from ._shapes import consumed, replaced, shape_after
from ._steps import Numbers, Steps, spell, steps_of

_ONTO = ("pass_through", "permute", "merge", "unmerge", "flip", "roll", "fragment")
_PADS = ("pad", "left_pad", "right_pad")
_ONE_TO_ONE = (*_ONTO, "slice", "freeze", "vectorize", "xor")
_MOST_AXES, _MOST_INTEGERS, _MOST_LINES = 31, 29, 64  # with room for those that are added later
_WIDEST_EDGE = 16  # every element looks at each place of an edge's padding


class Sum(NamedTuple):
    """A formula that stores into `x`, seen through `steps`, from the gradient `g`."""

    lines: tuple[str, ...]
    term: str
    place: tuple[str, ...]
    axes: dict[str, int]  # that are summed over
    integers: dict[str, int]
    steps: Steps
    numbers: Numbers


# "onto": each element is read once. "one_to_one": at most once. "atomic": no formula is known.
Route = Literal["onto", "one_to_one", "atomic"] | Sum


def _primitive(shape: Shape, chain: Sequence[Json]) -> list[tuple[Json, Shape]]:
    """Each transform with the shape below it, and patterns spelled out."""
    found: list[tuple[Json, Shape]] = []
    for transform in chain:
        some = [transform]
        if transform["op"] == "rearrange":
            pattern = read_pattern(transform["pattern"], len(shape))
            some = pattern.transforms(pattern.lengths(shape, transform["lengths"]))
        for each in some:
            found.append((each, shape))
            shape = shape_after(shape, [each])
    return found


def _is_onto(transform: Json, below: Shape) -> bool:
    if transform["op"] == "freeze":
        return bool(below[transform["dim"]] == 1)
    return transform["op"] in _ONTO or (transform["op"] == "insert" and transform["length"] == 1)


def _is_one_to_one(transform: Json, below: Shape) -> bool:
    if transform["op"] in _PADS:
        return bool(transform.get("mode", "constant") == "constant")
    return transform["op"] in _ONE_TO_ONE or _is_onto(transform, below)


class _Inverse:
    """Follows an element's indices up the chain. A step that reads it from several places adds an axis that
    counts them, and one that may not read it at all adds a condition."""

    def __init__(self, rank: int) -> None:
        self.indices: Sequence[str] = [f"i{dim}" for dim in range(rank)]
        self.lines: list[str] = []
        self.conditions: list[str] = []
        self.axes: dict[str, int] = {}
        self.integers: dict[str, int] = {}

    def number(self, value: int) -> str:
        self.integers[name := f"n{len(self.integers)}"] = value
        return name

    def axis(self, length: int) -> str:
        self.axes[name := f"r{len(self.axes)}"] = length
        return name

    def local(self, expression: str, length: int | None = None) -> str:
        """With a `length`, the index counts only within it."""
        self.lines.append(f"u{len(self.lines)} = {expression}")
        name = f"u{len(self.lines) - 1}"
        if length is not None:
            self.conditions += [f"{name} >= 0", f"{name} < {self.number(length)}"]
        return name

    def follow(self, t: Json, below: Shape) -> bool:
        op, rank = t["op"], len(below)
        if op == "permute":
            self.indices = [self.indices[dim] for dim in t["order"]]
        elif op == "insert":
            dim = t["dim"] % (rank + 1)
            self.indices = [*self.indices[:dim], self.axis(t["length"]), *self.indices[dim:]]
        elif op != "pass_through":
            rule: Callable[..., list[str] | None] | None = getattr(
                self, "_pad" if op in _PADS else f"_{op}", None
            )
            dims, above = consumed(t, rank), shape_after(below, [t])
            lengths = above[min(dims) : min(dims) + len(above) - rank + len(dims)]
            upper = rule and rule(
                t, [self.indices[dim] for dim in dims], [below[dim] for dim in dims], lengths
            )
            if upper is None:
                return False
            self.indices = replaced(self.indices, dims, upper)
        return True

    # Each rule gets the lower indices and lengths, and the upper lengths, and gives the upper indices.

    def _merge(self, t: Json, lower: list[str], lengths: Shape, upper: Shape) -> list[str]:
        text = lower[0]
        for index, length in zip(lower[1:], lengths[1:], strict=True):
            text = f"({text}) * {self.number(length)} + {index}"
        return [self.local(text)]

    def _unmerge(self, t: Json, lower: list[str], lengths: Shape, upper: Shape) -> list[str]:
        (rest,), digits = lower, []
        for length in reversed(upper[1:]):
            size = self.number(length)
            digits.append(self.local(f"{rest} % {size}"))
            rest = self.local(f"{rest} // {size}")
        return [rest, *reversed(digits)][: len(upper)]

    def _flip(self, t: Json, lower: list[str], lengths: Shape, upper: Shape) -> list[str]:
        return [self.local(f"{self.number(lengths[0] - 1)} - {lower[0]}")]

    def _roll(self, t: Json, lower: list[str], lengths: Shape, upper: Shape) -> list[str]:
        return [
            self.local(f"({lower[0]} + {self.number(t['shift'] % lengths[0])}) % {self.number(lengths[0])}")
        ]

    def _freeze(self, t: Json, lower: list[str], lengths: Shape, upper: Shape) -> list[str]:
        self.conditions.append(f"{lower[0]} == {self.number(t['index'])}")
        return []

    def _slice(self, t: Json, lower: list[str], lengths: Shape, upper: Shape) -> list[str]:
        return self._embed(
            {"offset": t.get("begin", 0), "coefficients": [t.get("step", 1)]}, lower, lengths, upper
        )

    def _vectorize(self, t: Json, lower: list[str], lengths: Shape, upper: Shape) -> list[str]:
        return self._embed({"coefficients": [t["size"]]}, lower, lengths, upper)

    def _modulo(self, t: Json, lower: list[str], lengths: Shape, upper: Shape) -> list[str]:
        modulus = t.get("modulus", lengths[0])
        size = self.number(modulus)
        self.conditions.append(f"{lower[0]} < {size}")
        return [self.local(f"{lower[0]} + {size} * {self.axis(-(-upper[0] // modulus))}", upper[0])]

    def _pad(self, t: Json, lower: list[str], lengths: Shape, upper: Shape) -> list[str] | None:
        (i,), (n,), (total,), mode = lower, lengths, upper, t.get("mode", "constant")
        left = self.number(t.get("left", 0))
        if mode == "constant":
            return [self.local(f"{i} + {left}")]
        size = self.number(n)
        if mode == "wrap":
            return [self.local(f"({i} + {left}) % {size} + {size} * {self.axis(-(-total // n))}", total)]
        if mode == "edge":
            if total - n > _WIDEST_EDGE:
                return None
            r = self.axis(1 + total - n)  # the element's own place, then those of the padding
            self.conditions.append(f"({r} == 0 or {i} == where({r} <= {left}, 0, {size} - 1))")
            return [
                self.local(f"where({r} == 0, {i} + {left}, where({r} <= {left}, {r} - 1, {r} - 1 + {size}))")
            ]
        r, repeats_edge = self.axis(3), int(mode == "symmetric")  # its own place, then its two mirror images
        if not repeats_edge:
            self.conditions.append(f"({r} == 0 or {i} != where({r} == 1, 0, {size} - 1))")
        images = f"where({r} == 1, -{repeats_edge}, 2 * {size} - {2 - repeats_edge}) - {i}"
        return [self.local(f"{left} + where({r} == 0, {i}, {images})", total)]

    def _embed(self, t: Json, lower: list[str], lengths: Shape, upper: Shape) -> list[str]:
        """Solves lower = offset + sum of u * coefficient, from the largest coefficient down. Each u is the
        quotient of what is left, or one of the few below it that the smaller coefficients can make up for."""
        steps = [abs(coefficient) for coefficient in t["coefficients"]]
        backwards = [coefficient < 0 for coefficient in t["coefficients"]]
        reaches = [(length - 1) * step for length, step in zip(upper, steps, strict=True)]
        start = t.get("offset", 0) - sum(
            reach for reach, back in zip(reaches, backwards, strict=True) if back
        )
        rest = self.local(f"{lower[0]} - {self.number(start)}") if start else lower[0]
        order, found = sorted(range(len(upper)), key=lambda k: -steps[k]), {}
        for at, k in enumerate(order):
            choices = (
                sum(reaches[later] for later in order[at + 1 :]) // steps[k] + 1 if steps[k] else upper[k]
            )
            step = self.number(steps[k]) if steps[k] != 1 else "1"
            if upper[k] <= choices:
                u = self.axis(upper[k])
                rest = self.local(f"{rest} - {u} * {step}")
            else:
                below = self.axis(choices) if choices > 1 else "0"
                u = self.local(f"{rest} // {step} - {below}", upper[k])
                rest = self.local(f"{rest} % {step} + {below} * {step}")
            found[k] = self.local(f"{self.number(upper[k] - 1)} - {u}") if backwards[k] else u
        self.conditions.append(f"{rest} == 0")
        return [found[k] for k in range(len(upper))]


@functools.lru_cache(maxsize=1024)
def route_of(steps: Steps, numbers: Numbers, shape: Shape) -> Route:
    """For a valid chain over an array of this shape, where neither the array nor the view is empty."""
    if any(step[0] == "gather" for step in steps):
        return "atomic"
    chain = _primitive(shape, spell(steps, iter(numbers), iter(())))
    if all(_is_one_to_one(*each) for each in chain):
        return "onto" if all(_is_onto(*each) for each in chain) else "one_to_one"
    # What only renames the elements stays a chain, on the result's side.
    first = next(at for at, each in enumerate(chain) if not _is_onto(*each))
    inverse = _Inverse(len(chain[first][1]))
    place = tuple(inverse.indices)
    if not all(inverse.follow(*each) for each in chain[first:]):
        return "atomic"
    if (
        len(place) + len(inverse.axes) > _MOST_AXES
        or len(inverse.integers) > _MOST_INTEGERS
        or len(inverse.lines) > _MOST_LINES
    ):
        return "atomic"
    term = f"g[{', '.join(inverse.indices)}]" if inverse.indices else "g"
    if inverse.conditions:
        term = f"where({' and '.join(inverse.conditions)}, {term}, 0)"
    renaming = steps_of([transform for transform, _ in chain[:first]])
    return Sum(tuple(inverse.lines), term, place, inverse.axes, inverse.integers, *renaming)
