"""MXFP8 and MXFP4 by each of torchao's four rules for a scale, and back, bit for bit against it."""

import numpy as np
import pytest
import torch
from numerics import bf16, f32

if not hasattr(torch, "float4_e2m1fn_x2"):
    pytest.skip(f"PyTorch {torch.__version__} is too old for torchao", allow_module_level=True)

from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx

# Each type in PyTorch, its largest value, the power of two below that, and the bits of its mantissa.
TYPES = {
    "f8e4m3": (torch.float8_e4m3fn, 448, 256, 3),
    "f8e5m2": (torch.float8_e5m2, 57344, 32768, 2),
    "f4e2m1": (torch.float4_e2m1fn_x2, 6, 4, 1),
}
RULES = {
    "FLOOR": "floor_pow2(a) / {power}",
    "CEIL": "ceil_pow2(a) / {power}",
    "RCEIL": "ceil_pow2(a / {largest})",
    "EVEN": "floor_pow2(from_bits(bits(a) + (1 << 22 - {mantissa}))) / {power}",
}
GROUPS = 2048


def raw(tensor):
    return tensor.contiguous().view(torch.uint8).numpy()


def view(dtype, *shape):
    return {"dtype": dtype, "shape": [GROUPS, *shape]}


def groups(random):
    """Of many magnitudes. Their largest have each mantissa of bf16, so each rule meets its own edge."""
    x = np.clip(random(GROUPS, 32, dtype=f32) / 4, -1, 1)
    x[:, 5] = 1 + np.arange(GROUPS) % 128 / 128
    x[0] = 0
    x = np.ldexp(x, random.integers(160, GROUPS, 1) - 80).astype(bf16)
    return x, torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)


@pytest.mark.parametrize("dtype", TYPES)
def test_quantising(check, random, dtype):
    element, largest, power, mantissa = TYPES[dtype]
    x, tensor = groups(random)
    views, lines, expected = {"x": view("bf16", 32)}, ["a = max_over(abs(x[g, i]), i)"], {}
    for rule, scale in RULES.items():
        views |= {f"q_{rule}": view(dtype, 32), f"scales_{rule}": view("f8e8m0")}
        lines += [
            f"{rule} = f8e8m0({scale.format(largest=largest, power=power, mantissa=mantissa)})",
            f"q_{rule}[g, i] = x[g, i] / {rule}",
            f"scales_{rule}[g] = {rule}",
        ]
        scales, q = to_mx(tensor, element, 32, ScaleCalculationMode[rule])
        expected |= {f"q_{rule}": raw(q), f"scales_{rule}": raw(scales)}
    check({"axes": {"g": GROUPS, "i": 32}, "views": views, "formula": lines}, dict(x=x), **expected)


@pytest.mark.parametrize("dtype", ["f8e4m3", "f4e2m1"])
def test_dequantising(check, random, dtype):
    scales, q = to_mx(groups(random)[1], TYPES[dtype][0], 32)
    views = {"q": view(dtype, 32), "scales": view("f8e8m0"), "x": view("bf16", 32)}
    check(
        {"axes": {"g": GROUPS, "i": 32}, "views": views, "formula": "x[g, i] = q[g, i] * scales[g]"},
        dict(q=raw(q), scales=raw(scales)),
        x=raw(to_dtype(q, scales, TYPES[dtype][0], 32, torch.bfloat16)),
    )
