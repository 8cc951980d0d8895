"""Carries a gradient back through a chain, by the route that `_adjoint` finds."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ._adjoint import Sum, route_of
from ._arrays import Shape
from ._formula import call_of, describe_formula
from ._frameworks import PyTorch, framework_of
from ._launch import Reals, launch
from ._moves import Copy, copy, describe_copy
from ._steps import Numbers, Step, with_leading_dimension
from ._view import View

TORCH = PyTorch(torch)

# Fewer sums than this do not fill a GPU, so long ones are first made in pieces.
_ENOUGH_SUMS, _LONG_SUM, _PIECES = 1 << 16, 1 << 10, 128


def transpose_now(
    spec: Copy, numbers: Numbers, reals: Reals, arrays: Sequence[Any], shape: Shape, dispatched: bool
) -> Any:
    """The gradient of an array of this shape, from that of its copy, which is the first of `arrays`.

    None if a tensor has to go through PyTorch's dispatcher.
    """
    (steps, fields, dtype, _), (gradient, *tables) = spec, arrays
    if not dispatched and framework_of(gradient).look(gradient, False) is None:
        return None
    shape, numbers = tuple(shape), tuple(map(int, numbers))
    dtype = dtype if isinstance(dtype, torch.dtype) else TORCH.own_type(dtype)
    if not gradient.numel() or 0 in shape:
        return gradient.new_zeros(shape, dtype=dtype)
    route = route_of(steps, numbers, shape)
    adds = route not in ("onto", "one_to_one")
    if adds and gradient.is_complex():  # sums are of reals
        pairs = torch.view_as_real(gradient).movedim(-1, 0)
        spec = with_leading_dimension(steps), fields, pairs.dtype, None
        result = transpose_now(spec, numbers, reals, (pairs, *tables), (2, *shape), True)
        return None if result is None else torch.complex(result[0], result[1])
    wide = dtype if not adds or dtype == torch.float64 else torch.float32  # 16 bits would round at every term
    if isinstance(route, Sum):
        return _sum(route, _scaling(fields, reals), gradient, shape, dtype, wide)
    if adds and torch.are_deterministic_algorithms_enabled():
        return _add_in_order(spec, numbers, reals, arrays, shape, wide).to(dtype, copy=True)
    result = (gradient.new_empty if route == "onto" else gradient.new_zeros)(shape, dtype=wide)
    back = (), (*fields, "mode", "add") if adds else fields, None, steps
    if (
        launch(describe_copy, back, numbers, reals, (gradient, result, *tables), None, False, dispatched)
        is None
    ):
        return None
    return result if wide == dtype else result.to(dtype)


def _scaling(fields: Step, reals: Reals) -> tuple[str, dict[str, float]]:
    if not reals:
        return "", {}
    return " / scale" if "divide" in fields else " * scale", {"scale": reals[0]}


def _sum(
    route: Sum, scaling: tuple[str, dict[str, float]], gradient: Any, shape: Shape, dtype: Any, wide: Any
) -> Any:
    lines, axes, term, place, steps = [*route.lines], {**route.axes}, route.term, route.place, route.steps
    operands: dict[str, Any] = {"g": gradient, **route.integers, **scaling[1]}
    in_pieces = math.prod(shape) < _ENOUGH_SUMS and math.prod(axes.values()) >= _LONG_SUM
    if in_pieces:
        longest = max(axes, key=axes.__getitem__)
        whole = axes.pop(longest)
        axes["within"] = size = -(-whole // _PIECES)
        operands |= {"whole": whole, "size": size}
        lines.insert(0, f"{longest} = size * piece + within")
        term, place = f"where({longest} < whole, {term}, 0)", ("piece", *place)
        shape, steps = (-(-whole // size), *shape), with_leading_dimension(steps)
    result = gradient.new_empty(shape, dtype=wide if in_pieces else dtype)
    operands["x"] = View(result, steps, route.numbers, ())
    total = f"sum_over({term}, {', '.join(axes)})" if axes else term
    lines.append(f"x[{', '.join(place)}] = {total}{scaling[0]}" if place else f"x = {total}{scaling[0]}")
    if launch(describe_formula, *call_of(lines, axes, {}, False, operands), dispatched=True) is None:
        return None
    return result.sum(0).to(dtype) if in_pieces else result


def _add_in_order(
    spec: Copy, numbers: Numbers, reals: Reals, arrays: Sequence[Any], shape: Shape, wide: Any
) -> Any:
    """A table cannot be inverted, but PyTorch can sort the places that it names. -1 names a spare one."""
    (steps, fields, _, _), (gradient, *tables), count = spec, arrays, math.prod(shape)
    elements = torch.arange(count, device=gradient.device).view(shape)
    places = copy((steps, ("pad_value", -1), None, None), numbers, (), (elements, *tables))
    terms = copy(((), fields, wide, None), (), reals, (gradient,))
    sums = terms.new_zeros(count + 1).index_put_((places.view(-1),), terms.view(-1), accumulate=True)
    return sums[:count].view(shape)
