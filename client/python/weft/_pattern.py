"""einops patterns, for what a request's `rearrange` cannot do: symbolic shapes, gradients and reductions."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ._errors import RequestError
from ._service import Json
from ._tracing import constant_when_traced

Groups = tuple[tuple[str, ...], ...]

_ITEM = re.compile(r"\(([\w\s.]*)\)|([\w.]+)|(\S)")
_AXIS = re.compile(r"\.\.\.|\w+|\.")


def pattern_error(text: str, message: str) -> RequestError:
    error = RequestError("invalid_request", "pattern", message)
    error.where = repr(text)
    return error


def axes_of(groups: Groups) -> list[str]:
    return [axis for group in groups for axis in group]


class Pattern(NamedTuple):
    """Each side has a group of axes for each dimension. "..." is spelled out, and unit axes are left out."""

    text: str
    left: Groups
    right: Groups
    numbers: Mapping[str, int]  # the lengths of axes that are written as numbers

    def lengths(self, shape: Sequence[Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Of every axis, for an array of this shape."""
        named = {*axes_of(self.left), *axes_of(self.right)}
        for axis in given.keys() - named:
            raise pattern_error(self.text, f'a length is given for "{axis}", which is not in the pattern')
        lengths = {**self.numbers, **given}
        for dim, (group, whole) in enumerate(zip(self.left, shape, strict=True)):
            unknown = [axis for axis in group if axis not in lengths]
            known = math.prod(lengths[axis] for axis in group if axis in lengths)
            if len(unknown) > 1:
                raise pattern_error(self.text, f'give the length of "{unknown[0]}" or of "{unknown[1]}"')
            rest = whole // known if unknown and (type(known) is not int or known > 0) else 1
            if type(whole) is type(known) is int and known * rest != whole:
                message = (
                    f"dimension {dim} has length {whole}, which is not {'a multiple of ' * len(unknown)}"
                )
                raise pattern_error(self.text, f"{message}{known}")
            lengths.update(dict.fromkeys(unknown, rest))
        for axis in named - lengths.keys():
            raise pattern_error(
                self.text, f'the axis "{axis}" is new on the right, so its length must be given'
            )
        return lengths

    def transforms(self, lengths: Mapping[str, Any]) -> list[Json]:
        """The pattern as primitive transforms, if it reduces nothing."""
        left, right = axes_of(self.left), axes_of(self.right)
        chain = split_groups(self.left, lengths)
        chain.append({"op": "permute", "order": [left.index(axis) for axis in right if axis in left]})
        for dim, axis in enumerate(right):
            if axis not in left:
                chain.append({"op": "insert", "dim": dim, "length": lengths[axis]})
        for dim, group in enumerate(self.right):
            if not group:
                chain.append({"op": "insert", "dim": dim, "length": 1})
            elif len(group) > 1:
                chain.append({"op": "merge", "dims": list(range(dim, dim + len(group)))})
        return chain


def split_groups(groups: Groups, lengths: Mapping[str, Any]) -> list[Json]:
    """Transforms that leave one dimension for each axis."""
    chain: list[Json] = []
    for dim, group in reversed(list(enumerate(groups))):
        if not group:
            chain.append({"op": "freeze", "dim": dim, "index": 0})
        elif len(group) > 1:
            chain.append({"op": "unmerge", "dim": dim, "lengths": [lengths[axis] for axis in group]})
    return chain


def _read_side(text: str, side: str, ellipsis: Sequence[str], numbers: dict[str, int]) -> Groups:
    groups: list[tuple[str, ...]] = []
    for item in _ITEM.finditer(side):
        words = _AXIS.findall(item[0])
        if item[3] or "." in words or any(word[0].isdigit() and not word.isdecimal() for word in words):
            raise pattern_error(text, f'"{item[0]}" is not a name, a number, "..." or a group in parentheses')
        axes: list[str] = []
        for word in words:
            if word == "...":
                axes += ellipsis
            elif not word.isdecimal():
                axes.append(word)
            elif int(word) != 1:
                axes.append(f"#{len(numbers)}")
                numbers[axes[-1]] = int(word)
        if item[2] is None:
            groups.append(tuple(axes))
        else:
            groups += [(axis,) for axis in axes] + [()] * sum(word.lstrip("0") == "1" for word in words)
    axes = axes_of(tuple(groups))
    if side.count("...") > 1 or len(set(axes)) < len(axes):
        raise pattern_error(text, "an axis appears twice on one side")
    return tuple(groups)


@functools.lru_cache(maxsize=256)
def read_pattern(text: str, rank: int) -> Pattern:
    left, arrow, right = text.partition("->")
    if not arrow:
        raise pattern_error(text, 'a pattern needs "->" between its two sides, as in "h w -> w h"')
    if re.search(r"\([^)]*\.\.\.", left) or ("..." in right and "..." not in left):
        raise pattern_error(text, '"..." must stand on the left, outside parentheses')
    named = len(_read_side(text, left, (), {}))
    if named > rank or (named < rank and "..." not in left):
        raise pattern_error(text, f"the left side has {named} dimensions, but the array has {rank}")
    ellipsis, numbers = [f"...{n}" for n in range(rank - named)], dict[str, int]()
    before, after = (_read_side(text, side, ellipsis, numbers) for side in (left, right))
    return Pattern(text, before, after, numbers)


@constant_when_traced
def read_star(text: str) -> tuple[int, int]:
    """How many axes a pattern of `pack` has before its "*", and how many after."""
    axes = text.split()
    if axes.count("*") != 1 or len(set(axes)) < len(axes):
        raise pattern_error(text, 'the pattern needs one "*", and no axis twice')
    for axis in axes:
        if axis != "*" and (not axis.isidentifier() or axis.strip("_") != axis):
            raise pattern_error(text, f'"{axis}" is not the name of an axis')
    return axes.index("*"), len(axes) - 1 - axes.index("*")
