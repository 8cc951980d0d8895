"""Derivatives. These calls are linear: tangents go through them, and gradients their transposes.

The functions serve eager calls directly, and the operators from inside the dispatcher. Their rules are made
of weft's own calls, so they can be differentiated again, traced and batched.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd.function import _SingleLevelFunction

from . import _join, _moves
from ._arrays import PACKED_BITS, Shape, element_type
from ._launch import Reals, as_integers
from ._moves import Copy
from ._steps import Numbers, Step, Steps, count_tables
from ._tracing import is_traced, operators
from ._transpose import transpose_now


def refusal(what: str) -> RuntimeError:
    return RuntimeError(f"{what}: pass it detached, or call under torch.no_grad()")


def _scaling(fields: Step, reals: Reals) -> tuple[Step, Reals]:
    """The linear part of a copy's fields. A scale comes first among them and among the reals."""
    kept = [
        item
        for at in range(0, len(fields), 2)
        if fields[at].startswith("scale")
        for item in fields[at : at + 2]
    ]
    return tuple(kept), reals[: kept[1:2] == [None]]


def _scaled(x: Any, fields: Step, scale: Any) -> Any:
    wide = torch.promote_types(torch.float32, x.dtype if x.itemsize > 1 else torch.float32)
    return x.to(wide) / scale.to(wide) if "divide" in fields else x.to(wide) * scale.to(wide)


class _Linear(_SingleLevelFunction):
    """`compute` makes the result, so that one function serves both eager calls and operators.

    The base is `Function` less the wrapper that hands a call to torch.func, and takes as long as a launch.
    """


class CopyFunction(_Linear):
    @staticmethod
    def forward(ctx: Any, src: Any, compute: Callable[..., Any], call: tuple[Any, ...]) -> Any:
        """`call` has the spec, the numbers, the reals, and the arrays, of which `src` is the first."""
        ctx.call, ctx.shape, ctx.dtype = call[:3], src.shape, src.dtype
        if len(call[3]) > 1:
            ctx.save_for_backward(*call[3][1:])
            ctx.save_for_forward(*call[3][1:])
        return compute(*call)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        (steps, fields, _, _), numbers, reals = ctx.call
        tables, (fields, reals) = ctx.saved_tensors, _scaling(fields, reals)
        if len(tables) > count_tables(steps):
            gradient, tables, fields = _scaled(gradient, fields, tables[-1]), tables[:-1], ()
        return (
            transpose((steps, fields, ctx.dtype, None), numbers, reals, (gradient, *tables), ctx.shape),
            None,
            None,
        )

    @staticmethod
    def jvp(ctx: Any, tangent: Any, *_: Any) -> Any:
        (steps, fields, dtype, _), numbers, reals = ctx.call
        fields, reals = _scaling(fields, reals)
        return _moves.copy((steps, fields, dtype, None), numbers, reals, (tangent, *ctx.saved_tensors))


class TransposeFunction(_Linear):
    @staticmethod
    def forward(ctx: Any, gradient: Any, compute: Callable[..., Any], call: tuple[Any, ...]) -> Any:
        ctx.call, ctx.shape, ctx.dtype = call[:3], call[4], gradient.dtype
        ctx.save_for_backward(*call[3][1:])
        ctx.save_for_forward(*call[3][1:])
        return compute(*call)

    @staticmethod
    def backward(ctx: Any, x: Any) -> Any:
        (steps, fields, _, _), numbers, reals = ctx.call
        return (
            _moves.copy((steps, fields, ctx.dtype, None), numbers, reals, (x, *ctx.saved_tensors)),
            None,
            None,
        )

    @staticmethod
    def jvp(ctx: Any, tangent: Any, *_: Any) -> Any:
        spec, numbers, reals = ctx.call
        return transpose(spec, numbers, reals, (tangent, *ctx.saved_tensors), ctx.shape)


class CatFunction(_Linear):
    @staticmethod
    def forward(ctx: Any, compute: Callable[[], Any], dim: int, *arrays: Any) -> Any:
        result = compute()
        ctx.dim, ctx.dtype = dim, result.dtype
        ctx.pieces = [(array.shape, array.dtype) for array in arrays]
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        pieces = gradient.split([shape[ctx.dim] for shape, _ in ctx.pieces], ctx.dim)
        wanted = zip(pieces, ctx.pieces, ctx.needs_input_grad[2:], strict=True)
        return None, None, *(piece.to(dtype) if needed else None for piece, (_, dtype), needed in wanted)

    @staticmethod
    def jvp(ctx: Any, _: Any, __: Any, *tangents: Any) -> Any:
        some = next(tangent for tangent in tangents if tangent is not None)
        pairs = zip(tangents, ctx.pieces, strict=True)
        every = [some.new_zeros(shape) if tangent is None else tangent for tangent, (shape, _) in pairs]
        return _join.cat(every, ctx.dim, dtype=ctx.dtype)


class SplitFunction(_Linear):
    @staticmethod
    def forward(ctx: Any, compute: Callable[[], Any], lengths: Sequence[int], dim: int, x: Any) -> Any:
        ctx.lengths, ctx.dim = lengths, dim
        return tuple(compute())

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return None, None, None, _join.cat(gradients, ctx.dim)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        return tuple(torch.ops.weft.split(tangents[-1], ctx.lengths, ctx.dim))


apply_copy, apply_transpose, apply_cat, apply_split = (
    function.apply for function in (CopyFunction, TransposeFunction, CatFunction, SplitFunction)
)


def check_differentiable(src: Any, steps: Steps, dtype: Any) -> None:
    if steps and steps[0][0] == "bits":
        raise refusal("the source requires a gradient, which its bytes cannot have as another type")
    name = element_type(src.dtype if dtype is None else dtype).name
    if name in PACKED_BITS or ("f" not in name and name[0] != "c"):
        raise refusal(f"the source requires a gradient, which {name} cannot have")


def copy(spec: Copy, numbers: Numbers, reals: Reals, arrays: tuple[Any, ...]) -> Any:
    """An eager copy whose source requires a gradient."""
    if len(arrays) > 1 and (not all(map(torch.is_tensor, arrays)) or arrays[-1].requires_grad):
        return operators().copy(spec, numbers, reals, arrays, None)
    check_differentiable(arrays[0], spec[0], spec[2])
    return apply_copy(arrays[0], _moves.copy_now, (spec, numbers and as_integers(numbers), reals, arrays))


def transpose(spec: Copy, numbers: Numbers, reals: Reals, arrays: tuple[Any, ...], shape: Shape) -> Any:
    """The gradient of an array of this shape, from that of its copy, which is the first of `arrays`."""
    result = None if is_traced() else transpose_now(spec, numbers, reals, arrays, shape, False)
    return operators().transpose(spec, numbers, reals, arrays, shape) if result is None else result
