"""Prints formulas whose lengths are all variables, as jobs for `weft bench` or amd_counts.py.

Each kind comes at short, ordinary and long inner lengths, and last at one that is not whole vectors. Each of
those comes twice: as NAME/fixed with numbers, and as NAME/variable with variables of any size.
"""

import argparse
import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

Json = dict[str, Any]

ELEMENTS = 1 << 25  # about so many in a job; T makes up the number
LARGEST = 1 << 40


class Kind(NamedTuple):
    axes: Json
    views: dict[str, tuple[Any, ...]]  # the type, then the shape
    formula: list[str]
    sizes: list[dict[str, int]]


def rows(*lengths: int) -> list[dict[str, int]]:
    return [{"D": length} for length in lengths]


ROWS = rows(32, 128, 768, 2880, 4096, 5120, 7168, 16384, 53248, 1001)
GROUPS = [{"D": 7168, "G": size} for size in (16, 32, 128, 1024)] + [
    {"D": 256, "G": 64},
    {"D": 7000, "G": 50},
]
HEADS = [{"H": h, "D": d} for h, d in ((32, 128), (8, 64), (1, 256), (40, 80), (12, 512), (16, 70))]
MATRIX = {"t": "T", "k": "D"}

KINDS = {
    "per_token_fp8": Kind(
        MATRIX,
        {"x": ("bf16", "T", "D"), "q": ("f8e4m3", "T", "D"), "scales": ("f32", "T")},
        ["s = max(max_over(abs(x[t, k]), k), 1e-10) / 448", "q[t, k] = x[t, k] / s", "scales[t] = s"],
        ROWS,
    ),
    "add_rms_norm": Kind(
        MATRIX,
        {"x": ("bf16", "T", "D"), "r": ("bf16", "T", "D"), "w": ("bf16", "D"), "y": ("bf16", "T", "D")},
        ["v = x[t, k] + r[t, k]", "r[t, k] = v", "y[t, k] = v * rsqrt(sum_over(v * v, k) / D + 1e-6) * w[k]"],
        ROWS,
    ),
    "softmax": Kind(
        MATRIX,
        {"x": ("f32", "T", "D"), "y": ("f32", "T", "D")},
        ["e = exp(x[t, k] - max_over(x[t, k], k))", "y[t, k] = e * (1 / sum_over(e, k))"],
        rows(32, 256, 1000, 4096, 32000, 197),
    ),
    "group_fp8": Kind(
        {"t": "T", "g": "D // G", "i": "G"},
        {"x": ("bf16", "T", "D"), "q": ("f8e4m3", "T", "D"), "scales": ("f32", "T", "D // G")},
        [
            "v = x[t, G * g + i]",
            "s = max(max_over(abs(v), i), 1e-10) / 448",
            "q[t, G * g + i] = v / s",
            "scales[t, g] = s",
        ],
        GROUPS,
    ),
    "group_dequant": Kind(
        MATRIX,
        {"q": ("i8", "T", "D"), "scales": ("f16", "T", "D // G"), "y": ("f16", "T", "D")},
        ["y[t, k] = q[t, k] * scales[t, k // G]"],
        GROUPS,
    ),
    "rope": Kind(
        {"t": "T", "h": "H", "j": "D // 2"},
        {"x": ("bf16", "T", "H", "D"), "angles": ("f32", "T", 2, "D // 2"), "y": ("bf16", "T", "H", "D")},
        [
            "u = x[t, h, j]",
            "v = x[t, h, D // 2 + j]",
            "y[t, h, j] = u * angles[t, 0, j] - v * angles[t, 1, j]",
            "y[t, h, D // 2 + j] = v * angles[t, 0, j] + u * angles[t, 1, j]",
        ],
        HEADS,
    ),
    "split_heads": Kind(
        {"t": "T", "h": "H", "d": "D"},
        {"x": ("f16", "T", "H", "D"), "bias": ("f16", "H", "D"), "y": ("f16", "H", "T", "D")},
        ["y[h, t, d] = x[t, h, d] + bias[h, d]"],
        HEADS,
    ),
    "silu_mul": Kind(
        MATRIX,
        {"x": ("bf16", "T", "2 * D"), "y": ("bf16", "T", "D")},
        ["y[t, k] = x[t, k] / (1 + exp(-x[t, k])) * x[t, D + k]"],
        rows(64, 768, 14336, 1001),
    ),
    "gather_rows": Kind(
        MATRIX,
        {"x": ("f8e4m3", "T", "D"), "rows": ("i32", "T"), "y": ("bf16", "T", "D")},
        ["y[t, k] = x[rows[t] & 255, k] * 0.5"],
        rows(32, 576, 7168, 1001),
    ),
    "cast_transpose": Kind(
        MATRIX,
        {"x": ("bf16", "T", "D"), "y": ("f8e4m3", "D", "T")},
        ["y[k, t] = x[t, k] * 0.5"],
        rows(32, 128, 4096, 1001),
    ),
    "column_sums": Kind(
        MATRIX,
        {"x": ("bf16", "T", "D"), "y": ("f32", "D")},
        ["y[k] += x[t, k]"],
        rows(64, 768, 8192, 1001),
    ),
}


def with_numbers(node: Any, values: dict[str, int]) -> Any:
    if isinstance(node, dict):
        return {key: with_numbers(item, values) for key, item in node.items()}
    if isinstance(node, list):
        return [with_numbers(item, values) for item in node]
    if not isinstance(node, str):
        return node
    return values.get(node) or re.sub(r"\b[A-Z]\b", lambda name: str(values[name[0]]), node)


def jobs(typical: bool) -> Iterator[Json]:
    for name, kind in KINDS.items():
        views = {key: {"dtype": dtype, "shape": shape} for key, (dtype, *shape) in kind.views.items()}
        request = {"axes": kind.axes, "views": views, "formula": kind.formula}
        for size in kind.sizes:
            row = math.prod(length for key, length in size.items() if key != "G")
            values = {"T": ELEMENTS // row // 16 * 16} | size
            label = f"{name}/{'x'.join(map(str, size.values()))}"
            declared = {
                key: {"max": LARGEST} | ({"typical": n} if typical else {}) for key, n in values.items()
            }
            yield {"name": f"{label}/fixed", "request": with_numbers(request, values)}
            yield {"name": f"{label}/variable", "request": request | {"vars": declared}, "values": values}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--typical", action="store_true", help="declare each job's values as typical")
    for job in jobs(parser.parse_args().typical):
        print(json.dumps(job))
