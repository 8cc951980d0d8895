"""fp8 with f32 scales, by token, by group and by block.

The convention is torchao's `Float8Tensor`, worked in f32: a scale is the largest magnitude, or `floor` if
that is more, divided by the type's largest value; and elements are divided by it.
"""

from typing import Any

from .._formula import formula
from .._view import View, view
from ._common import (
    FLOATS,
    FP8,
    LARGEST,
    Array,
    empty,
    expect,
    expect_dimensions,
    expect_leading,
    fp8_name,
    groups,
    rows,
)


def quantize_fp8(
    x: Array,
    *,
    group: int | None = None,
    dtype: Any = "f8e4m3",
    floor: float = 1e-12,
    column_major: bool = False,
) -> tuple[Array, Array]:
    """Gives `q` and `scales[..., g]`, with a scale for each `group` of the last dimension, or for all of it.

    With `column_major`, each matrix's scales lie group by group in memory, as DeepGEMM and CUTLASS read them.
    """
    expect_dimensions("x", x, 1)
    size = x.shape[-1] if group is None else group
    if size < 1 or x.shape[-1] % size != 0:
        raise ValueError(f"rows of length {x.shape[-1]} are not whole groups of {size}")
    shape = (*x.shape[:-1], x.shape[-1] // size)
    q = empty(x, x.shape, dtype)
    scales: Any
    if column_major and len(shape) > 1:
        scales = empty(x, (*shape[:-2], shape[-1], shape[-2]), "f32")
        scales = scales.swapaxes(-2, -1)
    else:
        scales = empty(x, shape, "f32")
    text = f"""s = max(max_over(abs(x[t, g, i]), i), floor) / {LARGEST[fp8_name(dtype)]}
               q[t, g, i] = x[t, g, i] / s
               scales[t, g] = s"""
    formula(text, x=groups(x, size), q=groups(q, size), scales=rows(scales), floor=float(floor))
    return q, scales


def dequantize_fp8(q: Array, scales: Array, *, dtype: Any = "bf16") -> Array:
    """The inverse of `quantize_fp8`. The groups' size follows from the shapes."""
    expect("q", q, FP8)
    expect("scales", scales, FLOATS)
    if len(scales.shape) == 0 or scales.shape[-1] == 0:
        raise ValueError(f"scales has shape {list(scales.shape)}, with no groups in a last dimension")
    expect_leading("scales", scales.shape[:-1], "q", q.shape[:-1])
    size, x = q.shape[-1] // scales.shape[-1], empty(q, q.shape, dtype)
    formula(
        "x[t, g, i] = q[t, g, i] * scales[t, g]", x=groups(x, size), q=groups(q, size), scales=rows(scales)
    )
    return x


def _block_counts(name: str, w: Array, block: tuple[int, int]) -> tuple[int, ...]:
    """The shape of the scales."""
    expect_dimensions(name, w, 2)
    if min(block) < 1:
        raise ValueError(f"a block of shape {list(block)} holds nothing")
    return *w.shape[:-2], (w.shape[-2] + block[0] - 1) // block[0], (w.shape[-1] + block[1] - 1) // block[1]


def _blocks(w: Array, block: tuple[int, int]) -> View[Array]:
    padded = view(w).pad(-2, multiple=block[0]).pad(-1, multiple=block[1])
    return padded.rearrange("... (r i) (c j) -> (... r) i c j", i=block[0], j=block[1])


def quantize_fp8_blocks(
    w: Array, *, block: tuple[int, int] = (128, 128), dtype: Any = "f8e4m3", floor: float = 1e-12
) -> tuple[Array, Array]:
    """With a scale for each block of the last two dimensions, as in DeepSeek-V3's checkpoints.

    Blocks at the edges may be partial.
    """
    scales = empty(w, _block_counts("w", w, block), "f32")
    q = empty(w, w.shape, dtype)
    text = f"""s = max(max_over(abs(w[r, i, c, j]), i, j), floor) / {LARGEST[fp8_name(dtype)]}
               q[r, i, c, j] = w[r, i, c, j] / s
               scales[r, c] = s"""
    formula(text, w=_blocks(w, block), q=_blocks(q, block), scales=rows(scales), floor=float(floor))
    return q, scales


def dequantize_fp8_blocks(
    q: Array, scales: Array, *, block: tuple[int, int] = (128, 128), dtype: Any = "bf16"
) -> Array:
    expect("q", q, FP8)
    expect("scales", scales, FLOATS)
    expect_leading("scales", scales.shape[:-1], "q's blocks", _block_counts("q", q, block)[:-1])
    w = empty(q, q.shape, dtype)
    text = "w[r, i, c, j] = q[r, i, c, j] * scales[r, c]"
    formula(text, w=_blocks(w, block), q=_blocks(q, block), scales=rows(scales))
    return w
