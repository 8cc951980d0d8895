"""einops' functions, each as one kernel."""

from typing import Any, TypeVar

from ._join import rearrange_list, stack, stack_for
from ._moves import assign, copy
from ._steps import Step

Array = TypeVar("Array")

_COPY_OPTIONS = ("scale", "scale_op", "pad_value", "round")


def _copy(
    x: Any, step: Step, lengths: dict[str, int], out: Any, dtype: Any, stream: Any, overlap: bool
) -> Any:
    for name, length in lengths.items():
        if isinstance(length, (float, str)) or length is None:
            hint = "; that is an option of weft.view(x).copy()" if name in _COPY_OPTIONS else ""
            raise TypeError(
                f"{step[0]}() takes {name}={length!r} as an axis's length, which is an integer{hint}"
            )
    numbers = tuple(lengths.values())
    if isinstance(x, (list, tuple)):
        if (result := rearrange_list(x, step, numbers, out, dtype, stream, overlap)) is not None:
            return result
        x = stack_for(x, out, dtype, stream)
    if out is None:
        return copy(((step,), (), dtype, None), numbers, (), (x,), stream)
    assign(((step,), (), dtype, ()), numbers, (), (x, out), stream, overlap)
    return out


def rearrange(
    x: Array | list[Array] | tuple[Array, ...],
    pattern: str,
    /,
    *,
    out: Any = None,
    dtype: Any = None,
    stream: Any = None,
    allow_overlap: bool = False,
    **lengths: int,
) -> Array:
    """As `einops.rearrange`, but always a contiguous copy, made by one kernel.

    A list of arrays counts as one with a leading dimension. The result goes into `out`, which may be strided,
    or into a new array of `dtype`.
    """
    result: Array = _copy(x, ("rearrange", pattern, *lengths), lengths, out, dtype, stream, allow_overlap)
    return result


def repeat(
    x: Array | list[Array] | tuple[Array, ...],
    pattern: str,
    /,
    *,
    out: Any = None,
    dtype: Any = None,
    stream: Any = None,
    allow_overlap: bool = False,
    **lengths: int,
) -> Array:
    """As `rearrange`, and the pattern's right side may have new axes, as in `einops.repeat`."""
    result: Array = _copy(x, ("repeat", pattern, *lengths), lengths, out, dtype, stream, allow_overlap)
    return result


def contiguous(
    x: Array, /, *, out: Any = None, dtype: Any = None, stream: Any = None, allow_overlap: bool = False
) -> Array:
    """A contiguous copy of an array with any strides, also of one that is contiguous already."""
    if isinstance(x, (list, tuple)):
        out = stack(x, out=out, dtype=dtype, stream=stream, allow_overlap=allow_overlap)
    elif out is None:
        out = copy(((), (), dtype, None), (), (), (x,), stream)
    else:
        assign(((), (), dtype, ()), (), (), (x, out), stream, allow_overlap)
    result: Array = out
    return result
