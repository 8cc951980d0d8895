"""Rotating tokens, sending them to experts and back, and padding their sequences."""

import math
from typing import Any

from .._formula import formula
from .._view import View, view
from ._common import Array, Operands, empty, expect_dimensions, expect_leading


def _pairs(x: Array, rotated: int, interleaved: bool) -> View[Array]:
    split = "(j side)" if interleaved else "(side j)"
    return view(x).slice(-1, 0, rotated).rearrange(f"... h {split} -> (...) h side j", side=2)


def rope(
    x: Array, cos_sin: Array, positions: Array, *, interleaved: bool = False, in_place: bool = False
) -> Array:
    """As vLLM's `rotary_embedding` and ONNX's `RotaryEmbedding`, worked in f32 and rounded once.

    `x` is [..., heads, size] and `positions` is [...]. Row p of `cos_sin` has R / 2 cosines and then as many
    sines; the first R values of each head are rotated. Value j pairs with j + R / 2 (NeoX, Llama), or with
    `interleaved` 2j with 2j + 1 (GPT-J). A position outside the table gives NaN.
    """
    if math.prod(x.shape[:-2]) != math.prod(positions.shape):
        raise ValueError(
            f"x has shape {list(x.shape)}, but positions of shape {list(positions.shape)} need it to have "
            "those lengths, and then heads and size"
        )
    expect_leading("positions", positions.shape, "x", x.shape[:-2])
    rotated, y = cos_sin.shape[-1], x if in_place else empty(x, x.shape, x.dtype)

    result = "x" if in_place else "y"
    text = f"""cos = table[positions[t], 0, j]
               sin = table[positions[t], 1, j]
               {result}[t, h, 0, j] = x[t, h, 0, j] * cos - x[t, h, 1, j] * sin
               {result}[t, h, 1, j] = x[t, h, 1, j] * cos + x[t, h, 0, j] * sin"""
    views: Operands = {"x": _pairs(x, rotated, interleaved), result: _pairs(y, rotated, interleaved)}
    views["table"] = view(cos_sin).unmerge(1, [2, -1])
    if not in_place and rotated < x.shape[-1]:
        text += "\ny_rest[t, h, e] = x_rest[t, h, e]"
        for name, array in (("x_rest", x), ("y_rest", y)):
            views[name] = view(array).slice(-1, rotated).rearrange("... h e -> (...) h e")
    formula(
        text, positions=view(positions).rearrange("... -> (...)"), pad_values={"table": math.nan}, **views
    )
    return y


def moe_permute(x: Array, rows: Array, *, out: Array | None = None) -> Array:
    """Copies token t to row `rows[t, k]` for each of its experts k, and skips -1, as TransformerEngine does.

    The result has a row for each entry of `rows`, unless `out` is given. Rows that none names are not
    written.
    """
    expect_dimensions("x", x, 2)
    expect_dimensions("rows", rows, 2)
    y = empty(x, (rows.shape[0] * rows.shape[1], x.shape[1]), x.dtype) if out is None else out
    formula("y[rows[t, k], h] = x[t, h]", x=x, rows=rows, y=y)
    return y


def moe_combine(y: Array, rows: Array, weights: Array, *, dtype: Any = None) -> Array:
    """The weighted sum of each token's rows: as in vLLM, made in f32 and rounded once.

    Row -1 counts as zeros, so it is skipped if its weight is finite.
    """
    expect_dimensions("y", y, 2)
    x = empty(y, (rows.shape[0], y.shape[1]), y.dtype if dtype is None else dtype)
    formula("x[t, h] = sum_over(weights[t, k] * y[rows[t, k], h], k)", x=x, y=y, rows=rows, weights=weights)
    return x


def pad_sequences(x: Array, starts: Array, length: int, *, value: float = 0) -> Array:
    """From packed tokens to [sequences, length, ...], as PyTorch's `pad_sequence` with `batch_first`.

    Sequence b is `x[starts[b]:starts[b + 1]]`, as with FlashAttention's `cu_seqlens`. A longer one is cut.
    """
    padded = empty(x, (starts.shape[0] - 1, length, *x.shape[1:]), x.dtype)
    text = "padded[b, s, h] = x[where(starts[b] + s < starts[b + 1], starts[b] + s, -1), h]"
    views: Operands = {
        "x": view(x).rearrange("t ... -> t (...)"),
        "padded": view(padded).rearrange("b s ... -> b s (...)"),
    }
    formula(text, axes={"b": padded.shape[0]}, pad_values={"x": value}, starts=starts, **views)
    return padded


def unpad_sequences(padded: Array, starts: Array, tokens: int) -> Array:
    """The inverse of `pad_sequences`. `tokens` is `starts[-1]`, given so that the host need not read it."""
    if starts.shape[0] != padded.shape[0] + 1:
        raise ValueError(
            f"starts has length {starts.shape[0]}, but {padded.shape[0]} sequences need {padded.shape[0] + 1}"
        )
    x = empty(padded, (tokens, *padded.shape[2:]), padded.dtype)
    text = """b = segment(starts, t)
              x[t, h] = padded[b, t - starts[b], h]"""
    views: Operands = {
        "x": view(x).rearrange("t ... -> t (...)"),
        "padded": view(padded).rearrange("b s ... -> b s (...)"),
    }
    formula(text, starts=starts, **views)
    return x
