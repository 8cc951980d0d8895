"""4-bit weights in the checkpoint formats of AutoAWQ (its GEMM layout) and AutoGPTQ.

Weights are [K, N], inputs first, with a scale and a zero point for each group of K. Quantising rounds to
nearest over each group's range. The methods' own searches, which need activations, come before it and are not
here.
"""

from typing import Any, Literal

from .._formula import formula
from .._view import View, view
from ._common import FLOATS, Array, Operands, empty, expect

_QUANTIZE = """
    low = min(min_over(w[g, i, n], i), 0)
    high = max(max_over(w[g, i, n], i), 0)
    s = f16(max(max(high - low, 1e-5) / 15, high / (15 - {stored_less})))
    z = clamp(rint(-low / s), {stored_less}, 15)
    q[g, i, n] = clamp(rint(w[g, i, n] / s) + z, 0, 15)
    zeros[g, n] = z - {stored_less}
    scales[g, n] = s"""


def _awq_columns(words: Array) -> View[Array]:
    """A word holds the even columns of eight, and then the odd ones."""
    return view(words, "uint4").rearrange("k (n odd pair) -> k (n pair odd)", odd=2, pair=4)


def _gptq_rows(words: Array) -> View[Array]:
    """A word holds eight rows of one column."""
    return view(words, "uint4").rearrange("k (n row) -> (k row) n", row=8)


def _grouped(matrix: View[Array], size: int) -> View[Array]:
    return matrix.rearrange("(g i) n -> g i n", i=size)


def _count_groups(w: Array, group: int) -> int:
    if (
        len(w.shape) != 2
        or group < 1
        or w.shape[0] % group != 0
        or w.shape[0] % 8 != 0
        or w.shape[1] % 8 != 0
    ):
        raise ValueError(
            f"weights of shape {list(w.shape)} are not whole groups of {group} rows, and words of 8"
        )
    count: int = w.shape[0] // group
    return count


def _check_packed(qweight: Array, qzeros: Array, scales: Array) -> None:
    expect("qweight", qweight, ("i32", "u32"))
    expect("qzeros", qzeros, ("i32", "u32"))
    expect("scales", scales, FLOATS)


def quantize_awq(w: Array, *, group: int = 128) -> tuple[Array, Array, Array]:
    """Gives `qweight[K, N / 8]` and `qzeros[K / group, N / 8]` in i32, and `scales[K / group, N]` in f16."""
    count, (k, n) = _count_groups(w, group), w.shape
    q, zeros, scales = (
        empty(w, (k, n // 8), "i32"),
        empty(w, (count, n // 8), "i32"),
        empty(w, (count, n), "f16"),
    )
    views: Operands = {
        "w": _grouped(view(w), group),
        "q": _grouped(_awq_columns(q), group),
        "zeros": _awq_columns(zeros),
    }
    formula(_QUANTIZE.format(stored_less=0), scales=scales, **views)
    return q, zeros, scales


def dequantize_awq(qweight: Array, qzeros: Array, scales: Array, *, dtype: Any = None) -> Array:
    """Gives [K, N], by default in the scales' type."""
    _check_packed(qweight, qzeros, scales)
    group = qweight.shape[0] // scales.shape[0]
    w = empty(qweight, (qweight.shape[0], scales.shape[1]), scales.dtype if dtype is None else dtype)
    views: Operands = {
        "w": _grouped(view(w), group),
        "q": _grouped(_awq_columns(qweight), group),
        "zeros": _awq_columns(qzeros),
    }
    formula("w[g, i, n] = (q[g, i, n] - zeros[g, n]) * scales[g, n]", scales=scales, **views)
    return w


def quantize_gptq(w: Array, *, group: int = 128, version: Literal[1, 2] = 1) -> tuple[Array, Array, Array]:
    """As `quantize_awq`, with `qweight[K / 8, N]`. Version 1 stores each zero point less one."""
    count, (k, n) = _count_groups(w, group), w.shape
    q, zeros, scales = (
        empty(w, (k // 8, n), "i32"),
        empty(w, (count, n // 8), "i32"),
        empty(w, (count, n), "f16"),
    )
    views: Operands = {
        "w": _grouped(view(w), group),
        "q": _grouped(_gptq_rows(q), group),
        "zeros": view(zeros, "uint4"),
    }
    formula(_QUANTIZE.format(stored_less=_stored_less(version)), scales=scales, **views)
    return q, zeros, scales


def dequantize_gptq(
    qweight: Array,
    qzeros: Array,
    scales: Array,
    g_idx: Array | None = None,
    *,
    version: Literal[1, 2] = 1,
    dtype: Any = None,
) -> Array:
    """Gives [K, N]. `g_idx[k]` is row k's group, in a checkpoint that was quantised in activation order.

    Without it the groups are taken to be equal, so a checkpoint whose last group is short needs it too.
    """
    _check_packed(qweight, qzeros, scales)
    group, less = 8 * qweight.shape[0] // scales.shape[0], _stored_less(version)
    w = empty(qweight, (8 * qweight.shape[0], qweight.shape[1]), scales.dtype if dtype is None else dtype)
    q, zeros = _gptq_rows(qweight), view(qzeros, "uint4")
    if g_idx is None:
        text = f"w[g, i, n] = (q[g, i, n] - (zeros[g, n] + {less} & 15)) * scales[g, n]"
        formula(text, w=_grouped(view(w), group), q=_grouped(q, group), zeros=zeros, scales=scales)
    else:
        text = f"w[k, n] = (q[k, n] - (zeros[group[k], n] + {less} & 15)) * scales[group[k], n]"
        formula(text, w=w, q=q, zeros=zeros, scales=scales, group=g_idx)
    return w


def _stored_less(version: int) -> int:
    if version not in (1, 2):
        raise ValueError(f"GPTQ's versions are 1 and 2, not {version}")
    return 1 if version == 1 else 0
