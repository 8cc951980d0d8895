"""MXFP8, MXFP4 and NVFP4, by torchao's conventions: `to_mx`, `nvfp4_quantize` and `to_blocked`.

Groups lie along the last dimension. fp4 is two to a byte, the first in the low bits:
`torch.float4_e2m1fn_x2`, or bytes. Scales are `[..., groups]`. With `tiled`, they are in the 128 x 4 tiles
that block-scaled matrix units read, with rows and groups padded with zeros to whole tiles.
"""

import math
from typing import Any, Literal

from .._formula import formula
from .._tracing import is_traced
from .._view import View, view
from ._common import (
    FP8,
    LARGEST,
    Array,
    Operands,
    as_type,
    empty,
    expect,
    expect_leading,
    fp8_name,
    groups,
    one_number,
    rows,
)

Rule = Literal["floor", "rceil", "ceil", "even"]

# A float's bits are ordered as its magnitude, with NaN on top. So a NaN, which fp4 lacks, reaches the scale.
_PEAK = "from_bits(max_over(bits(abs(x[t, g, i])), i))"
_FP4 = ("f4e2m1", "u8")
_MANTISSA_BITS = {"f8e4m3": 3, "f8e5m2": 2, "f8e4m3fnuz": 3, "f8e5m2fnuz": 2, "f4e2m1": 1}


def _new_scales(x: Array, size: int, dtype: str, tiled: bool) -> Array:
    leading, count = x.shape[:-1], x.shape[-1] // size
    shape = ((math.prod(leading) + 127) // 128 * 128, (count + 3) // 4 * 4) if tiled else (*leading, count)
    return empty(x, shape, dtype)


def _scales(scales: Array, dtype: str, tiled: bool, x: Array, size: int) -> View[Array]:
    """As [rows, groups], for groups of `size` in `x`. Tiled ones may have any shape, as torchao's do."""
    expect("scales", scales, (dtype, "u8"))
    if not tiled:
        expect_leading("scales", scales.shape[:-1], "q", x.shape[:-1])
        return rows(scales, dtype)
    flat, count = view(scales, dtype).rearrange("... -> (...)"), x.shape[-1] // size
    return flat.rearrange("(r c m k j) -> (r k m) (c j)", c=(count + 3) // 4, m=32, k=4, j=4)


def _groups(x: Array, size: int, tiled: bool, dtype: str | None = None) -> View[Array]:
    """As [rows, groups, size], and as many of those as there are scales."""
    found = groups(x, size, dtype)
    return found.pad(0, multiple=128).pad(1, multiple=4) if tiled else found


def _quantize_mx(x: Array, q: Array, dtype: str, rule: Rule, tiled: bool) -> tuple[Array, Array]:
    largest = LARGEST[dtype]
    top = 1 << (largest.bit_length() - 1)
    rules = {
        "floor": f"floor_pow2(peak) / {top}",
        "rceil": f"ceil_pow2(peak / {largest})",
        "ceil": f"ceil_pow2(peak) / {top}",
        "even": f"floor_pow2(peak + floor_pow2(peak) / {2 << _MANTISSA_BITS[dtype]}) / {top}",
    }
    if rule not in rules:
        raise ValueError(f"rule is one of {', '.join(rules)}, not {rule!r}")
    as_bytes = is_traced()  # which torch.compile can write in place, unlike e8m0
    scales = _new_scales(x, 32, "u8" if as_bytes else "f8e8m0", tiled)
    text = f"""peak = {_PEAK}
               s = f8e8m0({rules[rule]})
               q[t, g, i] = x[t, g, i] / s
               scales[t, g] = s"""
    by_group = _scales(scales, "f8e8m0", tiled, x, 32)
    formula(text, x=_groups(x, 32, tiled), q=_groups(q, 32, tiled, dtype), scales=by_group)
    return q, as_type(scales, "f8e8m0") if as_bytes else scales


def quantize_mxfp8(
    x: Array, *, dtype: Any = "f8e4m3", rule: Rule = "floor", tiled: bool = False
) -> tuple[Array, Array]:
    """Gives `q` and an f8e8m0 scale for each 32 elements.

    `rule` is torchao's `ScaleCalculationMode`. "floor" is the OCP specification's, and may saturate; "rceil"
    is cuBLAS's and TransformerEngine's, and does not.
    """
    return _quantize_mx(x, empty(x, x.shape, dtype), fp8_name(dtype), rule, tiled)


def quantize_mxfp4(x: Array, *, rule: Rule = "floor", tiled: bool = False) -> tuple[Array, Array]:
    """As `quantize_mxfp8`, to fp4."""
    return _quantize_mx(x, empty(x, (*x.shape[:-1], x.shape[-1] // 2), "f4e2m1"), "f4e2m1", rule, tiled)


def dequantize_mx(q: Array, scales: Array, *, dtype: Any = "bf16", tiled: bool = False) -> Array:
    """Of MXFP8 if `q` holds fp8, and of MXFP4 if it holds fp4 or bytes."""
    held = expect("q", q, (*FP8, *_FP4))
    held = "f4e2m1" if held in _FP4 else held
    x = empty(q, (*q.shape[:-1], q.shape[-1] * (2 if held == "f4e2m1" else 1)), dtype)
    text = "x[t, g, i] = q[t, g, i] * scales[t, g]"
    by_group = _scales(scales, "f8e8m0", tiled, x, 32)
    formula(text, x=_groups(x, 32, tiled), q=_groups(q, 32, tiled, held), scales=by_group)
    return x


def _nvfp4_views(x: Array, q: Array, scales: Array, tiled: bool) -> Operands:
    return {
        "x": _groups(x, 16, tiled),
        "q": _groups(q, 16, tiled, "f4e2m1"),
        "scales": _scales(scales, "f8e4m3", tiled, x, 16),
    }


def quantize_nvfp4(
    x: Array, tensor_scale: Array | float = 1.0, *, tiled: bool = False
) -> tuple[Array, Array]:
    """Gives `q` and an f8e4m3 scale for each 16 elements.

    `tensor_scale` is the tensor's largest magnitude divided by 448 * 6: a number, or an array of
    one. As in torchao, 0 gives NaN.
    """
    q, scales = empty(x, (*x.shape[:-1], x.shape[-1] // 2), "f4e2m1"), _new_scales(x, 16, "f8e4m3", tiled)
    text = f"""peak = {_PEAK}
               s = f8e4m3(where(peak / 6 / whole < 1 / 64, 1 / 64, peak / 6 / whole))
               q[t, g, i] = x[t, g, i] * (1 / whole / s)
               scales[t, g] = {"where(t < live_rows and g < live_groups, s, 0)" if tiled else "s"}"""
    live: Operands = {"live_rows": math.prod(x.shape[:-1]), "live_groups": x.shape[-1] // 16} if tiled else {}
    formula(text, whole=one_number("tensor_scale", tensor_scale), **_nvfp4_views(x, q, scales, tiled), **live)
    return q, scales


def dequantize_nvfp4(
    q: Array, scales: Array, tensor_scale: Array | float = 1.0, *, dtype: Any = "bf16", tiled: bool = False
) -> Array:
    expect("q", q, _FP4)
    x = empty(q, (*q.shape[:-1], 2 * q.shape[-1]), dtype)
    text = "x[t, g, i] = q[t, g, i] * (scales[t, g] * whole)"
    formula(text, whole=one_number("tensor_scale", tensor_scale), **_nvfp4_views(x, q, scales, tiled))
    return x
