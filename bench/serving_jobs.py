"""Jobs of inference servers that need formulas: each a request, and the same job in PyTorch.

A job's defaults are its benchmark size, and `small` holds sizes for the host target. Its PyTorch function
takes an array for each buffer, by name, and either writes into them or returns new ones.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

Json = dict[str, Any]
BF16, FP8 = torch.bfloat16, torch.float8_e4m3fn


class Job(NamedTuple):
    request: Json
    values: dict[str, float]
    peer: Callable[..., Any]
    tables: dict[str, np.ndarray]  # inputs that cannot be random
    bytes: int | None  # moved, where that is not each buffer once
    approximate: bool


JOBS: dict[str, tuple[Callable[..., Job], Json]] = {}


def job(**small: int) -> Callable[[Callable[..., Job]], Any]:
    return lambda make: JOBS.setdefault(make.__name__, (make, small))


def view(dtype: str, *shape: Any, pattern: str = "", **fields: Any) -> Json:
    return {"dtype": dtype, "shape": list(shape), **fields} | (
        {"chain": [{"op": "rearrange", "pattern": pattern}]} if pattern else {}
    )


def formula(
    axes: Json,
    views: Json,
    text: str,
    peer: Any,
    *,
    tables: Any = None,
    moved: int | None = None,
    approximate: bool = False,
    more: Any = None,
    **values: float,
) -> Job:
    declared = {k: {"type": "float"} if isinstance(v, float) else {"max": 1 << 20} for k, v in values.items()}
    lines = [line.strip() for line in text.strip().splitlines()]
    request = (
        ({"vars": declared} if values else {})
        | {"axes": axes, "views": views, "formula": lines}
        | (more or {})
    )
    return Job(request, values, peer, tables or {}, moved, approximate)


def shuffled(count: int, of: int | None = None) -> np.ndarray:
    return np.random.default_rng(count).permutation(of or count)[:count]


def offsets(count: int, longest: int) -> np.ndarray:
    """Of sequences with random lengths, the second one empty."""
    lengths = np.random.default_rng(count).integers(1, longest + 1, count) * (np.arange(count) != 1)
    return np.concatenate([[0], np.cumsum(lengths)])


def tiled_scales(dtype: str, rows: str, columns: int) -> Json:
    """The 128 x 4 tiles that block-scaled matrix units read."""
    return view(
        dtype, f"({rows} + 127) // 128", -(-columns // 4), 32, 4, 4, pattern="r c m k j -> (r k m) (c j)"
    )


def tile(scales: Any) -> Any:
    rows, columns = scales.shape
    padded = torch.nn.functional.pad(scales.view(torch.uint8), (0, -columns % 4, 0, -rows % 128))
    return padded.view(-1, 4, 32, -(-columns // 4), 4).permute(0, 3, 2, 1, 4).contiguous()


def to_fp8(x: Any) -> Any:
    return x.clamp(-448, 448).to(FP8)


def to_fp4(x: Any) -> Any:
    size = x.abs().clamp(max=6)
    top = (size.view(torch.int32) & 0x7F800000).clamp(min=0x3F800000)
    code = ((size + (top + (22 << 23)).view(torch.float32)).view(torch.int32) & 7) + (top >> 22) - 254
    pairs = (code | (x.view(torch.int32) >> 28 & 8)).view(-1, 2)
    return (pairs[:, 0] | pairs[:, 1] << 4).to(torch.uint8)


def nibbles(raw: Any) -> Any:
    return raw.view(-1, 1).int() >> torch.arange(0, 8, 4, device=raw.device, dtype=torch.int32) & 15


def from_fp4(raw: Any) -> Any:
    code = nibbles(raw)
    return ((code & 7) << 22 | (code & 8) << 28).view(torch.float32) * 2.0**126


def from_e8m0(byte: Any) -> Any:
    return (byte.int() << 23).clamp(min=1 << 22).view(torch.float32)


def exponent_up(x: Any) -> Any:
    return (x.view(torch.int32) + 0x7FFFFF >> 23).to(torch.uint8)


def absmax(x: Any, *dims: int) -> Any:
    return x.abs().amax(dims, keepdim=True)


def group_fp8(v: Any) -> tuple[Any, Any]:
    s = absmax(v, -1).clamp(min=1e-10) * (1 / 448)
    return to_fp8(v / s), s


# ---- Quantisation


@job(T=5, K=1000)
def fp8_per_token(T: int = 16384, K: int = 7168) -> Job:
    views = {"x": view("bf16", "T", K), "q": view("f8e4m3", "T", K), "scales": view("f32", "T")}
    text = """s = max(max_over(abs(x[t, k]), k), 1e-10) * (1 / 448)
              q[t, k] = x[t, k] / s
              scales[t] = s"""

    def peer(x: Any, **_: Any) -> Any:
        return dict(zip(("q", "scales"), group_fp8(x.float()), strict=True))

    return formula({"t": "T", "k": K}, views, text, peer, T=T)


@job(T=37, G=3)
def fp8_per_group(T: int = 16384, G: int = 56) -> Job:
    def peer(x: Any, **_: Any) -> Any:
        q, s = group_fp8(x.float().view(T, G, 128))
        return {"q": q, "scales": s.view(T, G).t().contiguous()}

    views = {
        "x": view("bf16", "T", G * 128),
        "q": view("f8e4m3", "T", G * 128),
        "scales": view("f32", G, "T"),
    }
    text = """v = x[t, 128 * g + i]
              s = max(max_over(abs(v), i), 1e-10) * (1 / 448)
              q[t, 128 * g + i] = v / s
              scales[g, t] = s"""
    return formula({"t": "T", "g": G, "i": 128}, views, text, peer, T=T)


@job(N=192, G=2)
def fp8_per_block(N: int = 18496, G: int = 56) -> Job:
    """The last row of blocks is half empty."""
    R = -(-N // 128)

    def peer(w: Any, **_: Any) -> Any:
        v = torch.nn.functional.pad(w.float(), (0, 0, 0, -N % 128)).view(R, 128, G, 128)
        s = absmax(v, 1, 3).clamp(min=1e-4) * (1 / 448)
        return {"q": to_fp8(v * s.reciprocal()).view(R * 128, -1)[:N], "scales": s}

    views = {"w": view("bf16", N, G * 128), "q": view("f8e4m3", N, G * 128), "scales": view("f32", R, G)}
    text = """v = w[128 * r + i, 128 * g + j]
              s = max(max_over(abs(v), i, j), 1e-4) * (1 / 448)
              q[128 * r + i, 128 * g + j] = v * (1 / s)
              scales[r, g] = s"""
    return formula({"r": R, "i": 128, "g": G, "j": 128}, views, text, peer)


@job(T=133, G=6)
def mxfp8_tiled_scales(T: int = 16384, G: int = 224) -> Job:
    """The round-up rule. The scales' padding is written too, as zero bytes."""

    def peer(x: Any, **_: Any) -> Any:
        v = x.float().view(T, G, 32)
        e = exponent_up(absmax(v, 2) * (1 / 448))
        return {"q": to_fp8(v / from_e8m0(e)), "scales": tile(e.view(T, G))}

    views = {
        "x": view("bf16", "T", G * 32),
        "q": view("f8e4m3", "T", G * 32),
        "scales": tiled_scales("f8e8m0", "T", G),
    }
    text = """v = x[t, 32 * g + i]
              s = f8e8m0(ceil_pow2(max_over(abs(v), i) * (1 / 448)))
              q[t, 32 * g + i] = v / s
              scales[t, g] = s"""
    return formula({"t": "(T + 127) // 128 * 128", "g": -(-G // 4) * 4, "i": 32}, views, text, peer, T=T)


@job(R=2, G=3)
def mxfp8_both_axes(R: int = 512, G: int = 224) -> Job:
    """Training keeps a copy scaled along rows and a transposed one scaled along columns."""

    def peer(x: Any, **_: Any) -> Any:
        v = x.float().view(R, 32, G, 32)
        across, down = (exponent_up(absmax(v, d) * (1 / 448)) for d in (3, 1))
        return {
            "q": to_fp8(v / from_e8m0(across)),
            "scales": across,
            "scales_t": down.permute(2, 3, 0, 1).contiguous(),
            "q_t": to_fp8(v / from_e8m0(down)).permute(2, 3, 0, 1).contiguous(),
        }

    M, K = 32 * R, 32 * G
    views = {
        "x": view("bf16", M, K),
        "q": view("f8e4m3", M, K),
        "scales": view("f8e8m0", M, G),
        "q_t": view("f8e4m3", K, M),
        "scales_t": view("f8e8m0", K, R),
    }
    text = """m = 32 * r + i
              k = 32 * g + j
              across = f8e8m0(ceil_pow2(max_over(abs(x[m, k]), j) * (1 / 448)))
              down = f8e8m0(ceil_pow2(max_over(abs(x[m, k]), i) * (1 / 448)))
              q[m, k] = x[m, k] / across
              scales[m, g] = across
              q_t[k, m] = x[m, k] / down
              scales_t[k, r] = down"""
    return formula({"r": R, "i": 32, "g": G, "j": 32}, views, text, peer)


@job(T=9, G=5)
def mxfp4(T: int = 49152, G: int = 90) -> Job:
    """The OCP rule."""

    def peer(x: Any, **_: Any) -> Any:
        v = x.float().view(-1, 32)
        e = ((absmax(v, 1).view(torch.int32) >> 23) - 2).clamp(min=0)
        return {"q": to_fp4(v / from_e8m0(e)), "scales": e.to(torch.uint8)}

    views = {"x": view("bf16", "T", G, 32), "q": view("f4e2m1", "T", G, 32), "scales": view("f8e8m0", "T", G)}
    text = """s = f8e8m0(floor_pow2(max_over(abs(x[t, g, i]), i)) / 4)
              q[t, g, i] = x[t, g, i] / s
              scales[t, g] = s"""
    return formula({"t": "T", "g": G, "i": 32}, views, text, peer, T=T)


@job(T=128, G=8)
def nvfp4_tiled_scales(T: int = 16384, G: int = 448) -> Job:
    def peer(x: Any, factor: Any, **_: Any) -> Any:
        v = x.float().view(T, G, 16)
        s = to_fp8(factor * (absmax(v, 2) * (1 / 6)))
        return {
            "q": to_fp4(v * torch.where(s.float() > 0, factor / s.float(), 0)),
            "scales": tile(s.view(T, G)),
        }

    views = {
        "x": view("bf16", "T", G, 16),
        "factor": view("f32"),
        "q": view("f4e2m1", "T", G, 16),
        "scales": tiled_scales("f8e4m3", "T", G),
    }
    text = """s = f8e4m3(factor * (max_over(abs(x[t, g, i]), i) * (1 / 6)))
              q[t, g, i] = x[t, g, i] * where(s > 0, factor / s, 0)
              scales[t, g] = s"""
    return formula(
        {"t": "(T + 127) // 128 * 128", "g": G, "i": 16},
        views,
        text,
        peer,
        tables={"factor": np.array(431.7)},
        T=T,
    )


@job(N=70)
def mxfp4_dequantize(N: int = 1 << 22) -> Job:
    views = {"q": view("f4e2m1", N, 32), "scales": view("f8e8m0", N), "w": view("bf16", N, 32)}
    peer = lambda q, scales, **_: {"w": (from_fp4(q).view(N, 32) * from_e8m0(scales)[:, None]).to(BF16)}  # noqa: E731
    return formula({"n": N, "i": 32}, views, "w[n, i] = q[n, i] * scales[n]", peer)


@job(K=256, N=24)
def awq_dequantize(K: int = 4096, N: int = 28672) -> Job:
    def peer(q: Any, zeros: Any, scales: Any, **_: Any) -> Any:
        codes, zero = (
            nibbles(raw).view(K // 128, -1, N // 8, 2, 4).transpose(3, 4).flatten(2) for raw in (q, zeros)
        )
        return {"w": ((codes - zero).float() * scales.float()[:, None]).half()}

    order = "k n odd pair -> k (n pair odd)"
    views = {
        "q": view("uint4", K, N // 8, 2, 4, pattern=order),
        "zeros": view("uint4", K // 128, N // 8, 2, 4, pattern=order),
        "scales": view("f16", K // 128, N),
        "w": view("f16", K, N),
    }
    return formula(
        {"k": K, "n": N}, views, "w[k, n] = (q[k, n] - zeros[k // 128, n]) * scales[k // 128, n]", peer
    )


@job(K=32, N=128)
def marlin_repack(K: int = 8192, N: int = 57344) -> Job:
    """From GPTQ's order. It is a plain copy of a packed type."""

    def peer(src: Any, **_: Any) -> Any:
        codes = nibbles(src).view(K // 16, 2, N // 64, 4, 2, 8, 4, 2).permute(0, 2, 5, 6, 3, 7, 4, 1)
        return {"dst": (codes[..., 0] | codes[..., 1] << 4).to(torch.uint8).contiguous()}

    src = view("uint4", K // 16, 2, N // 64, 4, 2, 8, 4, 2, pattern="k h n j b c m e -> k n c m j e b h")
    return Job({"src": src}, {}, peer, {}, None, False)


@job(N=50)
def q8_0_quantize(N: int = 1 << 22) -> Job:
    """GGML's record of 34 bytes."""

    def peer(x: Any, **_: Any) -> Any:
        d = absmax(x.float(), 1) / x.new_full((), 127, dtype=torch.float32)
        v = x.float() * torch.where(d > 0, d.reciprocal(), 0)
        q = (v.trunc() + (v.frac() * 2).trunc()).to(torch.int8)
        return {"blocks": torch.cat([d.half().flatten().view(torch.int8).view(N, 2), q], 1)}

    views = {
        "x": view("f16", N, 32),
        "step": view("f16", N, buffer="blocks", strides=[17]),
        "q": view("i8", N, 32, buffer="blocks", strides=[34, 1], offset=2),
    }
    text = """d = max_over(abs(x[n, i]), i) / 127
              step[n] = d
              q[n, i] = round_away(x[n, i] * where(d > 0, 1 / d, 0))"""
    return formula({"n": N, "i": 32}, views, text, peer)


@job(M=70, N=48)
def cast_transpose_absmax(M: int = 16384, N: int = 8192) -> Job:
    def peer(x: Any, factor: Any, peak: Any, **_: Any) -> Any:
        q = to_fp8(x.float() * factor)
        return {"q": q, "q_t": q.t().contiguous(), "peak": torch.maximum(peak, x.float().abs().max())}

    views = {
        "x": view("bf16", M, N),
        "factor": view("f32"),
        "q": view("f8e4m3", M, N),
        "q_t": view("f8e4m3", N, M),
        "peak": view("f32"),
    }
    text = """q[m, n] = x[m, n] * factor
              q_t[n, m] = x[m, n] * factor
              peak max= abs(x[m, n])"""
    return formula({"m": M, "n": N}, views, text, peer)


# ---- Arithmetic on the way


@job(N=2, S=19)
def normalize_images(N: int = 256, S: int = 512) -> Job:
    views = {
        "image": view("u8", N, S, S, 3),
        "mean": view("f32", 3),
        "deviation": view("f32", 3),
        "y": view("bf16", N, 3, S, S),
    }

    def peer(image: Any, mean: Any, deviation: Any, **_: Any) -> Any:
        return {"y": ((image * (1 / 255) - mean) / deviation).to(BF16).permute(0, 3, 1, 2).contiguous()}

    return formula(
        {"n": N, "c": 3, "h": S, "w": S},
        views,
        "y[n, c, h, w] = (image[n, h, w, c] * (1 / 255) - mean[c]) / deviation[c]",
        peer,
    )


@job(N=7)
def transpose_alpha_beta(N: int = 80) -> Job:
    """What HPTT, hipTensor and cuTENSOR offer."""

    def peer(a: Any, b: Any) -> None:
        b.copy_(1.5 * a.permute(3, 0, 2, 1) + -0.3 * b)

    text = "b[i, j, k, l] = alpha * a[j, l, k, i] + beta * b[i, j, k, l]"
    return formula(
        dict.fromkeys("ijkl", N),
        {k: view("f64", N, N, N, N) for k in "ab"},
        text,
        peer,
        moved=24 * N**4,
        alpha=1.5,
        beta=-0.3,
    )


@job(M=33, N=70)
def conjugate_transpose(M: int = 6001, N: int = 5000) -> Job:
    def peer(a: Any, **_: Any) -> Any:
        parts = torch.view_as_real(a).transpose(0, 1)
        return {"b": torch.stack([parts[..., 0], -parts[..., 1]], 2)}

    return formula(
        {"m": M, "n": N}, {"a": view("c64", M, N), "b": view("c64", N, M)}, "b[n, m] = conj(a[m, n])", peer
    )


@job(T=6, G=2)
def silu_mul_fp8(T: int = 65536, G: int = 16) -> Job:
    def peer(x: Any, **_: Any) -> Any:
        gate, up = x.float().unbind(1)
        return dict(zip(("q", "scales"), group_fp8(gate / (1 + (-gate).exp()) * up), strict=True))

    views = {
        "x": view("bf16", "T", 2, G, 128),
        "q": view("f8e4m3", "T", G, 128),
        "scales": view("f32", "T", G),
    }
    text = """gate = x[t, 0, g, i]
              v = gate / (1 + exp(-gate)) * x[t, 1, g, i]
              s = max(max_over(abs(v), i), 1e-10) * (1 / 448)
              q[t, g, i] = v / s
              scales[t, g] = s"""
    return formula({"t": "T", "g": G, "i": 128}, views, text, peer, approximate=True, T=T)


@job(T=4, K=520)
def add_rms_norm_fp8(T: int = 8192, K: int = 8192) -> Job:
    def peer(x: Any, residual: Any, weight: Any, **_: Any) -> Any:
        z = x.float() + residual.float()
        residual.copy_(z)
        return dict(
            zip(
                ("q", "scales"),
                group_fp8(z * ((z * z).mean(1, keepdim=True) + 1e-5).rsqrt() * weight.float()),
                strict=False,
            )
        )

    views = {k: view("bf16", "T", K) for k in ("x", "residual")} | {
        "weight": view("bf16", K),
        "q": view("f8e4m3", "T", K),
        "scales": view("f32", "T"),
    }
    text = f"""z = x[t, k] + residual[t, k]
               residual[t, k] = z
               v = z * rsqrt(sum_over(z * z, k) / {K} + 1e-5) * weight[k]
               s = max(max_over(abs(v), k), 1e-10) * (1 / 448)
               q[t, k] = v / s
               scales[t] = s"""
    return formula({"t": "T", "k": K}, views, text, peer, moved=7 * T * K, approximate=True, T=T)


@job(T=5)
def rope_in_place(T: int = 16384) -> Job:
    """The 40 query and key heads of a fused projection of 48."""

    def peer(qkv: Any, angles: Any, positions: Any) -> None:
        (cos, sin), (a, b) = angles[positions, None].unbind(2), qkv[:, :40].float().unbind(2)
        qkv[:, :40] = torch.stack([a * cos - b * sin, b * cos + a * sin], 2).to(BF16)

    views = {
        "qkv": view("bf16", "T", 48, 2, 64),
        "angles": view("f32", 2 * T, 2, 64),
        "positions": view("i64", "T"),
    }
    text = """cos = angles[positions[t], 0, j]
              sin = angles[positions[t], 1, j]
              qkv[t, h, 0, j] = qkv[t, h, 0, j] * cos - qkv[t, h, 1, j] * sin
              qkv[t, h, 1, j] = qkv[t, h, 1, j] * cos + qkv[t, h, 0, j] * sin"""
    return formula(
        {"t": "T", "h": 40, "j": 64},
        views,
        text,
        peer,
        tables={"positions": shuffled(T, 2 * T)},
        moved=T * (40 * 512 + 512),
        T=T,
    )


@job(T=5, H=72)
def moe_weighted_combine(T: int = 4096, H: int = 7168) -> Job:
    views = {
        "y": view("bf16", "8 * T", H),
        "rows": view("i32", "T", 8),
        "weights": view("f32", "T", 8),
        "out": view("bf16", "T", H),
    }
    peer = lambda y, rows, weights, **_: {"out": (y[rows].float() * weights[..., None]).sum(1).to(BF16)}  # noqa: E731
    text = "out[t, h] = sum_over(weights[t, k] * y[rows[t, k], h], k)"
    return formula(
        {"t": "T", "k": 8, "h": H}, views, text, peer, tables={"rows": shuffled(8 * T)}, approximate=True, T=T
    )


@job(T=7)
def cache_write_dynamic_fp8(T: int = 131072) -> Job:
    def peer(k: Any, slots: Any, cache: Any, scales: Any) -> None:
        q, s = group_fp8(k.float())
        cache.view(torch.uint8)[slots], scales[slots] = q.view(torch.uint8), s[..., 0]

    views = {
        "k": view("bf16", "T", 8, 128),
        "slots": view("i64", "T"),
        "cache": view("f8e4m3", 2 * T, 8, 128),
        "scales": view("f32", 2 * T, 8),
    }
    text = """s = max(max_over(abs(k[t, h, d]), d), 1e-10) * (1 / 448)
              cache[slots[t], h, d] = k[t, h, d] / s
              scales[slots[t], h] = s"""
    return formula(
        {"t": "T", "h": 8, "d": 128},
        views,
        text,
        peer,
        tables={"slots": shuffled(T, 2 * T)},
        moved=T * 8 * 388,
        T=T,
    )


@job(N=45)
def lower_triangle(N: int = 12000) -> Job:
    text, views = "b[i, j] = where(j <= i, a[i, j], 0)", {k: view("f16", N, N) for k in "ab"}
    return formula({"i": N, "j": N}, views, text, lambda a, **_: {"b": a.tril()}, moved=3 * N * N)


# ---- Offsets, tables and counts in device memory


@job(B=4, S=9, H=40)
def pad_sequences(B: int = 32, S: int = 1024, H: int = 4096) -> Job:
    starts = offsets(B, S)

    def peer(x: Any, starts: Any, **_: Any) -> Any:
        at = starts[:-1, None] + torch.arange(S, device=x.device)
        return {"padded": torch.where((at < starts[1:, None])[..., None], x[at.clamp(max=len(x) - 1)], 0)}

    views = {"x": view("bf16", "T", H), "starts": view("i32", "B + 1"), "padded": view("bf16", "B", "S", H)}
    text = "padded[b, s, h] = where(starts[b] + s < starts[b + 1], x[starts[b] + s, h], 0)"
    return formula(
        {"b": "B", "s": "S", "h": H},
        views,
        text,
        peer,
        tables={"starts": starts},
        B=B,
        S=S,
        T=int(starts[-1]),
    )


@job(B=4, S=32)
def gather_pages(B: int = 64, S: int = 4096) -> Job:
    """Each sequence's cached rows, through its row of a block table, into packed tokens."""
    starts, pages = offsets(B, S), B * S // 16

    def peer(cache: Any, starts: Any, table: Any, out: Any) -> Any:
        t = torch.arange(len(out), device=out.device, dtype=torch.int32)
        b = torch.searchsorted(starts, t, right=True) - 1
        return {"out": cache[table[b, (t - starts[b]) // 16], (t - starts[b]) % 16]}

    views = {
        "cache": view("bf16", pages, 16, 576),
        "starts": view("i32", "B + 1"),
        "table": view("i32", "B", S // 16),
        "out": view("bf16", "T", 576),
    }
    text = """b = segment(starts, t)
              p = t - starts[b]
              out[t, d] = cache[table[b, p // 16], p % 16, d]"""
    T = int(starts[-1])
    return formula(
        {"t": "T", "d": 576},
        views,
        text,
        peer,
        tables={"starts": starts, "table": shuffled(pages)},
        moved=T * 2304,
        B=B,
        T=T,
    )


@job(B=3, S=32)
def append_to_pages(B: int = 32, S: int = 4096) -> Job:
    def peer(k: Any, batch: Any, position: Any, first_page: Any, pages: Any, cache: Any) -> None:
        cache[pages[first_page[batch] + position // 16], :, position % 16] = k

    T, count = B * S, B * S // 16
    tables = {
        "batch": np.arange(T) // S,
        "position": np.arange(T) % S,
        "first_page": np.arange(B) * S // 16,
        "pages": shuffled(count),
    }
    views = {
        "k": view("f16", "T", 8, 128),
        "batch": view("i32", "T"),
        "position": view("i32", "T"),
        "first_page": view("i32", B),
        "pages": view("i32", count),
        "cache": view("f16", count, 8, 16, 128),
    }
    text = "cache[pages[first_page[batch[t]] + position[t] // 16], h, position[t] % 16, d] = k[t, h, d]"
    return formula({"t": "T", "h": 8, "d": 128}, views, text, peer, tables=tables, T=T)


@job(E=3, C=6, H=24)
def gelu_mul_live_rows(E: int = 32, C: int = 2048, H: int = 2048) -> Job:
    """Only the first counts[e] rows of each expert are live."""
    counts = np.diff(offsets(E, C))

    def peer(x: Any, counts: Any, y: Any) -> None:
        gate, up = x.float().unbind(2)
        live = torch.arange(C, device=x.device)[:, None] < counts[:, None, None]
        y.copy_(torch.where(live, (torch.nn.functional.gelu(gate) * up).to(BF16), y))

    views = {"x": view("bf16", E, C, 2, H), "counts": view("i32", E), "y": view("bf16", E, C, H)}
    text = """gate = x[e, c, 0, h]
              if c < counts[e]: y[e, c, h] = 0.5 * gate * (1 + erf(gate * 0.70710678)) * x[e, c, 1, h]"""
    return formula(
        {"e": E, "c": C, "h": H},
        views,
        text,
        peer,
        tables={"counts": counts},
        moved=6 * H * int(counts.sum()),
        approximate=True,
    )


@job(L=3, P=2, E=40)
def copy_blocks_in_every_layer(L: int = 160, P: int = 48, E: int = 16384) -> Job:
    def peer(caches: Any, pairs: Any) -> None:
        for cache in caches:
            cache[pairs[:, 1]] = cache[pairs[:, 0]]

    views = {"caches": view("bf16", 3 * P, E, parts=L), "pairs": view("i64", "P", 2)}
    text = "caches[l, pairs[p, 1], e] = caches[l, pairs[p, 0], e]"
    return formula(
        {"l": L, "p": "P", "e": E},
        views,
        text,
        peer,
        tables={"pairs": shuffled(2 * P, 3 * P)},
        moved=4 * L * P * E,
        more={"assume_disjoint": True},
        P=P,
    )
