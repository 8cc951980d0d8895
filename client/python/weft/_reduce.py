"""einops' `reduce`, as a formula."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ._arrays import Memory, element_type, new_memory
from ._einops import contiguous, rearrange, repeat
from ._formula import describe_formula
from ._frameworks import framework_of, shape_of_array
from ._join import stack
from ._launch import launch
from ._pattern import Pattern, axes_of, pattern_error, read_pattern, split_groups
from ._plans import Job
from ._steps import Numbers, steps_of
from ._tracing import constant_when_traced, is_tensor, is_traced, operators

Array = TypeVar("Array")
Reduction = str | Callable[[Any, tuple[int, ...]], Any]

# A formula's extremes pass over NaN, and a framework's do not.
_FORMULAS = {
    "sum": "sum_over({v}, {axes})",
    "mean": "sum_over({v}, {axes}) / count",
    "max": "where(max_over({v} != {v}, {axes}), nan, max_over({v}, {axes}))",
    "min": "where(max_over({v} != {v}, {axes}), nan, min_over({v}, {axes}))",
    "any": "max_over({v} != 0, {axes})",
    "all": "min_over({v} != 0, {axes})",
}
_INTEGER_FORMULAS = _FORMULAS | {"max": "max_over({v}, {axes})", "min": "min_over({v}, {axes})"}
_REDUCTIONS = (*_FORMULAS, "prod")
_MOST_AXES = 32


def _suits_a_formula(results: int, terms: int, is_innermost: bool) -> bool:
    """Blocks do not share a result, so a few long reductions would leave the GPU idle."""
    if results * terms <= 1 << 16 or terms <= 64:
        return terms > 0
    return results >= (1 << 8 if is_innermost else 1 << 16)


@functools.lru_cache(maxsize=256)
def _read(text: str, rank: int) -> tuple[Pattern, list[str], tuple[int, ...]]:
    """The pattern, the axes of its left side, and which of them are reduced."""
    pattern = read_pattern(text, rank)
    left, right = axes_of(pattern.left), axes_of(pattern.right)
    if new := [axis for axis in right if axis not in left]:
        raise pattern_error(
            text, f'"{pattern.numbers.get(new[0], new[0])}" is on the right, but not on the left'
        )
    return pattern, left, tuple(dim for dim, axis in enumerate(left) if axis not in right)


def _describe(
    spec: tuple[str, str, tuple[str, ...], str], numbers: Numbers, memories: Sequence[Memory]
) -> Job:
    text, reduction, names, dtype = spec
    (x,) = memories
    pattern, left, reduced = _read(text, len(x.shape))
    lengths = pattern.lengths(x.shape, dict(zip(names, numbers, strict=True)))
    result = new_memory(_result_shape(pattern, lengths), element_type(dtype), x.device)
    value = f"x[{', '.join(f'a{dim}' for dim in range(len(left)))}]"
    kept = ", ".join(f"a{left.index(axis)}" for axis in axes_of(pattern.right))
    expression = (_FORMULAS if "f" in x.type.name else _INTEGER_FORMULAS)[reduction]
    target, over = f"y[{kept}]" if kept else "y", ", ".join(f"a{dim}" for dim in reduced)
    line = f"{target} = {expression.format(v=value, axes=over)}"
    (x_steps, x_numbers), (y_steps, y_numbers) = (
        steps_of(split_groups(side, lengths)) for side in (pattern.left, pattern.right)
    )
    views = ("x", 0, None, x_steps, (), None), ("y", 1, None, y_steps, (), None)
    count = [math.prod(lengths[left[dim]] for dim in reduced)] if reduction == "mean" else []
    formula = line, (), views, ("count",) * len(count), (), False
    job = describe_formula(formula, (*x_numbers, *y_numbers, *count), [x, result])
    return Job(job.code_for, job.buffers, (result,))


def _result_shape(pattern: Pattern, lengths: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(math.prod([lengths[axis] for axis in group]) for group in pattern.right)


def reduce_now(x: Any, text: str, reduction: Reduction, given: Mapping[str, Any]) -> Any:
    pattern, left, reduced = _read(text, len(shape_of_array(x)))
    lengths, kind = pattern.lengths(x.shape, given), element_type(x.dtype).name
    if reduction == "mean" and "f" not in kind and kind[0] != "c":
        raise TypeError(f"a mean is of floats, and the array holds {kind}")
    shape, right = _result_shape(pattern, lengths), axes_of(pattern.right)
    if (
        reduced
        and reduction in _FORMULAS
        and kind not in ("u64", "c64", "c128", "f4e2m1")
        and not is_traced()
    ):
        terms = math.prod(lengths[left[dim]] for dim in reduced)
        if len(left) <= _MOST_AXES and _suits_a_formula(
            math.prod(shape), terms, reduced[-1] == len(left) - 1
        ):
            if reduction in ("any", "all"):
                kind = "bool"
            elif reduction == "sum" and "f" not in kind:
                kind = "u64" if kind[0] == "u" and not is_tensor(x) else "i64"
            if results := launch(
                _describe, (text, reduction, tuple(given), kind), tuple(given.values()), (), (x,)
            ):
                return results[0]
    # The framework reduces what a formula cannot, and whatever has a gradient or is being traced.
    x = x.reshape([lengths[axis] for axis in left])
    if reduced:
        x = reduction(x, reduced) if callable(reduction) else _by_framework(x, reduction, reduced)
        x = x if is_tensor(x) else framework_of(x if x.ndim else x[...]).module.asarray(x)
    order = [[axis for axis in left if axis in right].index(axis) for axis in right]
    if reduced and order == sorted(order):
        return x.reshape(shape)
    return contiguous(x.permute(order) if is_tensor(x) else x.transpose(order)).reshape(shape)


def _by_framework(x: Any, reduction: str, dims: tuple[int, ...]) -> Any:
    if not is_tensor(x):
        return getattr(x, reduction)(axis=dims)
    if reduction == "prod":
        return functools.reduce(lambda y, dim: y.prod(dim), reversed(dims), x)
    return getattr(x, f"a{reduction}" if reduction in ("max", "min") else reduction)(dims)


@constant_when_traced
def _split_for_callable(
    text: str, rank: int
) -> tuple[str, tuple[tuple[str, Any], ...], tuple[int, ...], str]:
    """Patterns for `rearrange`: the one before the reduction, with its numbered axes, and the one after."""
    pattern, left, reduced = _read(text, rank)
    names = {axis: axis if axis.isidentifier() else f"axis_{dim}_" for dim, axis in enumerate(left)}
    before, after = (
        " ".join(f"({' '.join(map(names.__getitem__, group))})" for group in side) for side in pattern[1:3]
    )
    kept = " ".join(names[axis] for dim, axis in enumerate(left) if dim not in reduced)
    numbers = tuple((names[axis], length) for axis, length in pattern.numbers.items())
    return f"{before} -> {' '.join(names.values())}", numbers, reduced, f"{kept} -> {after}"


def reduce(
    x: Array | list[Array] | tuple[Array, ...], /, pattern: str, reduction: Reduction, **lengths: Any
) -> Array:
    """As `einops.reduce`. `reduction` is "sum", "mean", "max", "min", "prod", "any", "all", or a function."""
    array: Any = stack(x) if isinstance(x, (list, tuple)) else x
    result: Array
    if reduction in ("rearrange", "repeat"):
        result = (rearrange if reduction == "rearrange" else repeat)(array, pattern, **lengths)
    elif not callable(reduction) and reduction not in _REDUCTIONS:
        raise pattern_error(pattern, f"the reduction {reduction!r} is none of {', '.join(_REDUCTIONS)}")
    elif not (is_traced() and is_tensor(array)):
        result = reduce_now(array, pattern, reduction, lengths)
    elif callable(reduction):
        before, numbers, reduced, after = _split_for_callable(pattern, array.ndim)
        axes = rearrange(array, before, **lengths, **dict(numbers))
        result = rearrange(reduction(axes, reduced) if reduced else axes, after)
    else:
        result = operators().reduce(array, pattern, reduction, lengths)
    return result
