"""Shapes in plain arithmetic, which also serves for the symbolic lengths that PyTorch traces.

The request's parser is the judge of a chain. These rules are for chains that it accepts.
"""

import ast
import functools
import math
import operator
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._pattern import read_pattern
from ._service import Json

Lengths = tuple[Any, ...]


def hint(number: Any) -> int | None:
    """The value that a symbolic number had when it was traced, if any. Reading it does not fix it."""
    value: int | None = number.node.hint if hasattr(number, "node") else number
    return value


def _ceiling(length: Any, step: Any) -> Any:
    return (length + step - 1) // step


def _padded(t: Json, n: Any) -> list[Any]:
    multiple = t.get("multiple", 1)
    return [_ceiling(t.get("left", 0) + n + t.get("right", 0), multiple) * multiple]


def _unmerged(t: Json, n: Any) -> list[Any]:
    is_open = [hint(length) == -1 and bool(length == -1) for length in t["lengths"]]
    known = math.prod(length for length, left in zip(t["lengths"], is_open, strict=True) if not left)
    return [n // known if left else length for length, left in zip(t["lengths"], is_open, strict=True)]


def _fragment(t: Json, _: Any) -> list[Any]:
    across = t.get("interleave", t["columns"])
    groups = t["columns"] // across if "interleave" in t else 1
    return [groups * t["rows"] * t.get("steps", 2), across * t.get("width", 2)]


# The lengths that a transform puts in the place of the dimensions that it consumes.
_LENGTHS: dict[str, Callable[..., Sequence[Any]]] = {
    **dict.fromkeys(("pad", "left_pad", "right_pad"), _padded),
    **dict.fromkeys(("modulo", "gather"), lambda t, _: [t["length"]]),
    "slice": lambda t, n: [_ceiling(t.get("end", n) - t.get("begin", 0), t.get("step", 1))],
    "embed": lambda t, _: t["lengths"],
    "merge": lambda _, *lengths: [math.prod(lengths)],
    "unmerge": _unmerged,
    "freeze": lambda t, n: [],
    "vectorize": lambda t, n: [n // t["size"]],
    "fragment": _fragment,
    "conv_bwd_data": lambda t, *_: [t["k0"], t["m"], t["k1"]],
}


def consumed(transform: Json, rank: int) -> list[int]:
    return [dim % rank for dim in (transform["dims"] if "dims" in transform else [transform["dim"]])]


def replaced(items: Sequence[Any], dims: Sequence[int], new: Sequence[Any]) -> Lengths:
    """`new` stands where the first of `dims` stood, and the others are gone."""
    first = min(dims)
    return (*items[:first], *new, *[items[dim] for dim in range(first + 1, len(items)) if dim not in dims])


def shape_after(shape: Lengths, transforms: Sequence[Json]) -> Lengths:
    for transform in transforms:
        op = transform["op"]
        if op in _LENGTHS:
            dims = consumed(transform, len(shape))
            shape = replaced(shape, dims, _LENGTHS[op](transform, *[shape[dim] for dim in dims]))
        elif op == "permute":
            shape = tuple(shape[dim] for dim in transform["order"])
        elif op == "insert":
            dim = transform["dim"] % (len(shape) + 1)
            shape = (*shape[:dim], transform["length"], *shape[dim:])
        elif op == "rearrange":
            pattern = read_pattern(transform["pattern"], len(shape))
            lengths = pattern.lengths(shape, transform.get("lengths", {}))
            shape = tuple(math.prod(lengths[axis] for axis in group) for group in pattern.right)
    return shape


def _extreme(name: str, plain: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: (
        plain(a, b) if type(a) is type(b) is int else getattr(sys.modules["torch"], name)(a, b)
    )


_OPERATIONS: dict[Any, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: 0 if type(b) is int and b == 0 else a // b,
    ast.Mod: lambda a, b: 0 if type(b) is int and b == 0 else a % b,
    ast.USub: operator.neg,
    "min": _extreme("sym_min", min),
    "max": _extreme("sym_max", max),
}
_VARIABLE = re.compile(r"\b[A-Za-z_]\w*\b(?!\s*\()")


def variables_in(number: int | str) -> set[str]:
    return set(_VARIABLE.findall(str(number)))


@functools.lru_cache(maxsize=256)
def _tree(text: str) -> ast.expr:
    """Variables become strings, since Python reserves some of their names."""
    return ast.parse(_VARIABLE.sub(r'"\g<0>"', text).strip(), mode="eval").body


def evaluate(number: int | str, values: Mapping[str, Any]) -> Any:
    """A number of a valid request: an integer, a variable, or an expression over variables."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.BinOp(left, op, right):
                return _OPERATIONS[type(op)](value(left), value(right))
            case ast.UnaryOp(op, operand):
                return _OPERATIONS[type(op)](value(operand))
            case ast.Call(ast.Name(name), arguments):
                return functools.reduce(_OPERATIONS[name], map(value, arguments))
        leaf = ast.literal_eval(node)
        return values[leaf] if isinstance(leaf, str) else leaf

    return value(_tree(number)) if isinstance(number, str) else number
