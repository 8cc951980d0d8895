"""Hands a call to its operator. torch.compile reads these functions, up to the operator."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from . import _autograd, _join, _kernel
from ._arrays import Device
from ._launch import Reals
from ._moves import Copy
from ._shapes import Lengths
from ._steps import Numbers, Steps
from ._tracing import is_tensor
from ._transpose import TORCH
from .operators import E8M0, needs_derivative, spec_text

_ops = torch.ops.weft


def _on(stream: Any, arrays: Sequence[Any], call: Callable[[], Any]) -> Any:
    for array in arrays:
        if not isinstance(array, torch.Tensor) and not hasattr(array, "__torch_function__"):
            if any(map(needs_derivative, filter(torch.is_tensor, arrays))):
                raise _autograd.refusal(
                    "a tensor requires a gradient, which a call with other arrays cannot record"
                )
            raise TypeError(
                f"this call goes through PyTorch's dispatcher, which takes no {type(array).__name__}: "
                "make all its arrays tensors"
            )
    if stream is None:
        return call()
    on_gpu = [array for array in arrays if array.is_cuda]
    if not on_gpu:
        raise ValueError("stream= is for arrays on a GPU, and these are on the CPU")
    if isinstance(stream, torch.cuda.Stream) and torch.compiler.is_compiling():
        with torch.cuda.stream(stream):
            return call()
    with TORCH.using(stream, Device("cuda", on_gpu[0].device.index)):
        result = call()
        for array in on_gpu:
            if type(array) in (torch.Tensor, torch.nn.Parameter):
                TORCH.lend(array)
        return result


def copy(spec: Copy, numbers: Numbers, reals: Reals, arrays: Sequence[Any], stream: Any) -> Any:
    return _on(
        stream,
        arrays,
        lambda: _ops.copy(arrays[0], list(arrays[1:]), spec_text(spec), list(numbers), list(reals)),
    )


def transpose(spec: Copy, numbers: Numbers, reals: Reals, arrays: Sequence[Any], shape: Lengths) -> Any:
    return _ops.copy_transposed(
        arrays[0], list(arrays[1:]), spec_text(spec), list(numbers), list(reals), list(shape)
    )


def write(
    name: str,
    spec: Any,
    numbers: Numbers,
    reals: Reals,
    arrays: Sequence[Any],
    written: tuple[int, ...],
    stream: Any,
    overlap: bool,
) -> None:
    """`written` has the numbers of the arrays that are stored into, in order."""
    # Inductor cannot lower an operator that writes in place if any of its tensors holds e8m0.
    is_compiled = torch.compiler.is_compiling() and stream is None
    disguised = tuple([at for at, x in enumerate(arrays) if is_compiled and is_tensor(x) and x.dtype == E8M0])
    passed = list(arrays)
    for at in disguised:
        passed[at] = arrays[at].view(torch.uint8).clone() if at in written else arrays[at].view(torch.uint8)
    reads = [array for at, array in enumerate(passed) if at not in written]
    writes, text = [passed[at] for at in written], spec_text((spec, written, overlap, disguised))
    _on(stream, arrays, lambda: getattr(_ops, name)(reads, writes, text, list(numbers), list(reals)))
    for at in disguised:
        if at in written:
            arrays[at].copy_(passed[at].view(E8M0))


def join(arrays: Sequence[Any], layout: _join.Layout, dtype: Any, stream: Any) -> Any:
    dim = _join.dimension_of(layout, arrays[0].ndim)

    def as_piece(x: Any) -> Any:
        end = x.ndim - layout[2] if layout[0] == "pack" else dim + (layout[0] == "cat")
        return x if layout[0] == "cat" else x.unsqueeze(dim) if end == dim else x.flatten(dim, end - 1)

    return _on(stream, arrays, lambda: _ops.cat([as_piece(x) for x in arrays], dim, spec_text(dtype)))


def split(x: Any, dim: int, stars: Sequence[Lengths], stream: Any) -> list[Any]:
    pieces = _on(stream, [x], lambda: _ops.split(x, [math.prod(star) for star in stars], dim))
    shapes = [(*x.shape[:dim], *star, *x.shape[dim + 1 :]) for star in stars]
    return [piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True)]


def reduce(x: Any, pattern: str, reduction: str, lengths: Mapping[str, Any]) -> Any:
    return _ops.reduce(x, pattern, reduction, " ".join(list(lengths)), list(lengths.values()))


def shape(x: Any, parts: Lengths, steps: Steps, numbers: Numbers, tables: Sequence[Any]) -> Lengths:
    lengths = [*parts, *x.shape, *[table.shape[0] for table in tables], *numbers]
    return tuple(_ops.view_shape(spec_text((steps, x.dtype, len(parts) + x.ndim)), lengths).shape)


def kernel_shape(request: _kernel.Identity, view: str, values: Mapping[str, Any]) -> Lengths:
    return tuple(_ops.kernel_shape(spec_text((request, view, tuple(values))), list(values.values())).shape)
