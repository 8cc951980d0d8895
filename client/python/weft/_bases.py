"""Carries written tensors through PyTorch's functionalisation, which mistakes their offsets in two ways.

It remakes a written view from an offset into the storage. Inductor drops that offset where it is symbolic,
and counts it twice where the base has one of its own. So a view travels as its base and its place in that.

Where Inductor writes into a copy of a base that has an offset, it fills the copy from the wrong address. So
such a base travels among the reads too, and the operator fills the copy again.

`places` is the number of those reads, and then for each view: the number of its base, its offset from that
base's, its rank, its lengths and its strides.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch._higher_order_ops import auto_functionalize
from torch._subclasses.functional_tensor import FunctionalTensorMode


def write_through_bases(operator: Any, library: torch.library.Library) -> None:
    """For an operator whose arguments begin with its reads and its writes, and end with `places`."""
    torch.library.register_torch_dispatch(operator, FunctionalTensorMode, _functionalize, lib=library)


def _has_offset(x: Any) -> bool:
    return not isinstance(x.storage_offset(), int) or x.storage_offset() != 0


def _base_of(mode: Any, x: Any) -> Any:
    base = auto_functionalize.get_base(x)
    if base is not None and base.dtype != x.dtype:  # as_strided could not remake it, so it stands as a base
        return mode.__torch_dispatch__(torch.ops.aten.detach.default, (), (x,))
    return x if base is None else base


def _functionalize(mode: Any, operator: Any, types: Any, arguments: Sequence[Any], keywords: Any) -> Any:
    reads, writes, *call, places = arguments
    pairs = [] if places else [(x, _base_of(mode, x)) for x in writes]
    if any(base is not x or _has_offset(base) for x, base in pairs):
        bases = {id(base): base for _, base in pairs}
        writes = list(bases.values())
        originals = writes if any(map(_has_offset, writes)) else []
        reads, places = [*reads, *originals], [len(originals)]
        for x, base in pairs:
            offset = x.storage_offset() - base.storage_offset()
            places += [list(bases).index(id(base)), offset, x.ndim, *x.shape, *x.stride()]
    return mode.__torch_dispatch__(operator, types, (reads, writes, *call, places), keywords)


def copyable(x: Any) -> Any:
    """PyTorch cannot copy every type of one byte."""
    return x.view(torch.uint8) if x.itemsize == 1 and x.ndim else x


def restore(reads: list[Any], bases: list[Any], places: Sequence[int]) -> tuple[list[Any], list[Any]]:
    """The reads and the writes as the caller gave them."""
    views, numbers = [], iter(places)
    own = len(reads) - next(numbers)
    for base, original in zip(bases, reads[own:], strict=False):
        if base.data_ptr() != original.data_ptr():
            copyable(base).copy_(copyable(original))
    for number in numbers:
        base, offset, rank = bases[number], next(numbers), next(numbers)
        shape, strides = tuple(itertools.islice(numbers, rank)), tuple(itertools.islice(numbers, rank))
        views.append(base.as_strided(shape, strides, base.storage_offset() + offset))
    return reads[:own], views
