"""Hands a call to its operator. torch.compile reads these functions, up to the operator."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from . import _autograd, _join, _kernel
from ._arrays import Device
from ._frameworks import framework_of, shape_of_array
from ._launch import Reals, launch
from ._moves import Copy, describe_copy
from ._shapes import Lengths
from ._steps import Numbers, Steps
from ._tracing import is_tensor
from ._transpose import TORCH
from .operators import E8M0, WRITERS, needs_derivative, spec_text, untraced

_ops = torch.ops.weft
_FP4 = getattr(torch, "float4_e2m1fn_x2", None)


def _has_others(arrays: Sequence[Any]) -> bool:
    return bool([array for array in arrays if not is_tensor(array)])


@untraced
def _unseen(arrays: Sequence[Any], call: Callable[..., Any], *arguments: Any) -> Any:
    """Only tensors pass the dispatcher. A call with other arrays too goes past it if nothing is lost by that,
    and breaks a compiled graph. None if it may not."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode  # which is slow to import

    def is_plain(x: Any) -> bool:
        is_memory = (
            isinstance(x, torch.Tensor) and type(x).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        )
        return is_memory and not needs_derivative(x)

    if get_proxy_mode() or torch.jit.is_tracing() or not all(map(is_plain, filter(is_tensor, arrays))):
        return None
    return call(*arguments, dispatched=True)


def _lengths(numbers: Sequence[Any]) -> list[Any]:
    if torch.jit.is_tracing() and any(map(torch.is_tensor, numbers)):
        raise RuntimeError(
            "torch.jit.trace cannot record a length or position that it traces: fix it with int(), or use "
            "torch.export"
        )
    return list(numbers)


def _is_numpy(array: Any) -> bool:
    """torch.compile takes NumPy's arrays for tensors, but the caller's code goes on with their methods."""
    return bool(torch.compiler.is_dynamo_compiling() and not isinstance(array, torch.Tensor))


def _like(array: Any, result: Any) -> Any:
    return result.numpy() if _is_numpy(array) else result


def _on(stream: Any, arrays: Sequence[Any], call: Callable[[], Any]) -> Any:
    for array in arrays:
        if isinstance(array, torch.Tensor):
            if array.is_nested:
                raise TypeError("weft takes strided tensors, not nested ones")
        elif not is_tensor(array):
            framework_of(array)  # which refuses what is no array
            if any(isinstance(x, torch.Tensor) and needs_derivative(x) for x in arrays):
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
    if _has_others(arrays) and (
        results := _unseen(arrays, launch, describe_copy, spec, numbers, reals, arrays, stream)
    ):
        return results[0]
    call = list(arrays[1:]), spec_text(spec), _lengths(numbers), list(reals)
    return _like(arrays[0], _on(stream, arrays, lambda: _ops.copy(arrays[0], *call)))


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
    direct = launch, WRITERS[name], spec, numbers, reals, arrays, stream, overlap
    if _has_others(arrays) and _unseen(arrays, *direct) is not None:
        return
    if torch.jit.is_tracing():
        raise RuntimeError("torch.jit.trace would drop a call that writes into a tensor: use torch.export")
    # The tensors that the caller reads and writes at once, and vouches for.
    in_place = tuple(
        [at for at, x in enumerate(arrays) if overlap and [n for n in written if arrays[n] is x]]
    )
    # Inductor cannot lower an operator that writes in place if any of its tensors holds e8m0.
    is_compiled = torch.compiler.is_compiling() and stream is None
    disguised = tuple([at for at, x in enumerate(arrays) if is_compiled and is_tensor(x) and x.dtype == E8M0])
    passed = list(arrays)
    for at in disguised:
        passed[at] = arrays[at].view(torch.uint8).clone() if at in written else arrays[at].view(torch.uint8)
    reads = [array for at, array in enumerate(passed) if at not in written]
    writes, text = [passed[at] for at in written], spec_text((spec, written, overlap, in_place, disguised))
    _on(stream, arrays, lambda: getattr(_ops, name)(reads, writes, text, list(numbers), list(reals), []))
    for at in disguised:
        if at in written:
            arrays[at].copy_(passed[at].view(E8M0))


def join(arrays: Sequence[Any], layout: _join.Layout, dtype: Any, stream: Any) -> Any:
    direct = _join.join_now, tuple(arrays), layout, None, dtype, stream, False
    if _has_others(arrays) and (result := _unseen(arrays, *direct)) is not None:
        return result
    dim = _join.dimension_of(layout, len(shape_of_array(arrays[0])))

    def as_piece(array: Any) -> Any:
        x = torch.from_numpy(array) if _is_numpy(array) else array
        end = x.ndim - layout[2] if layout[0] == "pack" else dim + (layout[0] == "cat")
        if dim == end == x.ndim and x.dtype == _FP4:
            raise ValueError(
                f"under PyTorch's dispatcher, {layout[0]}() cannot give fp4 a new last dimension"
            )
        return x if layout[0] == "cat" else x.unsqueeze(dim) if end == dim else x.flatten(dim, end - 1)

    result = _on(stream, arrays, lambda: _ops.cat([as_piece(x) for x in arrays], dim, spec_text(dtype)))
    return _like(arrays[0], result)


def split(x: Any, dim: int, stars: Sequence[Lengths], stream: Any) -> list[Any]:
    pieces = _on(stream, [x], lambda: _ops.split(x, _lengths([math.prod(star) for star in stars]), dim))
    shapes = [(*x.shape[:dim], *star, *x.shape[dim + 1 :]) for star in stars]
    return [_like(x, piece.view(shape)) for piece, shape in zip(pieces, shapes, strict=True)]


def reduce(x: Any, pattern: str, reduction: str, lengths: Mapping[str, Any]) -> Any:
    return _like(
        x, _ops.reduce(x, pattern, reduction, " ".join(list(lengths)), _lengths(list(lengths.values())))
    )


def shape(x: Any, parts: Lengths, steps: Steps, numbers: Numbers, tables: Sequence[Any]) -> Lengths:
    lengths = [*parts, *x.shape, *[table.shape[0] for table in tables], *numbers]
    return tuple(_ops.view_shape(spec_text((steps, x.dtype, len(parts) + x.ndim)), _lengths(lengths)).shape)


def kernel_shape(request: _kernel.Identity, view: str, values: Mapping[str, Any]) -> Lengths:
    return tuple(
        _ops.kernel_shape(spec_text((request, view, tuple(values))), _lengths(list(values.values()))).shape
    )
