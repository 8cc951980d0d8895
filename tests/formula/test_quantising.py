"""The examples that quantise, dequantise and repack, each against NumPy."""

import numpy as np
from ml_dtypes import float8_e5m2, uint4
from numerics import (
    bf16,
    e2m1,
    e4m3,
    e8m0,
    f32,
    fp8_groups,
    microscaled,
    offsets,
    peak,
    saturated,
    tiled,
)


def test_per_token_quant(example, random):
    x = random(5, 4096)
    x[1] = 0
    scales = np.maximum(peak(x) / 448, f32(1 / (512 * 448)))
    example(dict(T=5, x=x), q=saturated(x / scales, e4m3), scales=scales)


def test_per_group_quant(example, random):
    x = random(5, 56, 128)
    x[1, 2] = 0
    q, scales = fp8_groups(x)
    example(dict(T=5, x=x), q=q, scales=scales.T)


def test_per_group_quant_ue8m0(example, random):
    x, before = random(5, 56, 128), random.integers(255, 14, 8, 4, dtype=np.uint8)
    q, scales = microscaled(x)
    words = before.copy()
    words[:, :5] = scales.view(np.uint8).reshape(5, 14, 4).transpose(1, 0, 2)
    example(dict(T=5, x=x, scales=before), q=q, scales=words)


def test_block_quant_128x128(example, random):
    w = random(192, 272)
    tiles = np.pad(w.astype(f32), [(0, 64), (0, 112)]).reshape(2, 128, 3, 128)
    scales = np.maximum(peak(tiles, (1, 3)), f32(1e-4)) / 448
    q = saturated(tiles * (1 / scales), e4m3).reshape(256, 384)[:192, :272]
    example(dict(N=192, K=272, w=w), q=q, scales=scales)


def test_per_tensor_amax(example, random):
    x = random(9, 4096)
    example(dict(T=9, x=x, peak=f32(0)), peak=peak(x, None))


def test_static_quant(example, random):
    x, scale = random(3, 4096), f32(0.011)
    example(dict(T=3, x=x, scale=scale), q=saturated(x.astype(f32) * (1 / scale), e4m3))


def test_asymmetric_int8_quant(example, random):
    x = random(5, 4096, dtype=np.float16) + 3
    low, high = x.min(1, keepdims=True).astype(f32), x.max(1, keepdims=True).astype(f32)
    scales = (high - low) / 255
    zeros = np.rint(-128 - low / scales)
    q = np.clip(np.rint(x / scales) + zeros, -128, 127)
    example(dict(T=5, x=x), q=q.astype(np.int8), scales=scales, zeros=zeros.astype(np.int32))


def test_smooth_quant(example, random):
    x, factors = random(5, 4096), random(4096, dtype=f32)
    scales = peak(x * factors) / 127
    example(dict(T=5, x=x, factors=factors), q=np.rint(x * factors / scales).astype(np.int8), scales=scales)


def test_mxfp8_quant(example, random):
    x = random(3, 224, 32)
    q, scales = microscaled(x)
    example(dict(T=3, x=x), q=q, scales=scales)


def test_two_axis_quant(example, random):
    x = random(96, 512)
    (q, scales), (q_t, scales_t) = microscaled(x.reshape(96, 16, 32)), microscaled(x.T.reshape(512, 3, 32))
    example(dict(M=96, x=x), q=q, scales=scales, q_t=q_t, scales_t=scales_t)


def test_mxfp4_quant(example, random):
    x = random(5, 90, 32)
    scales = np.exp2(np.floor(np.log2(peak(x))) - 2)
    example(dict(T=5, x=x), q=saturated(x / scales, e2m1), scales=scales.astype(e8m0))


def nvfp4(x, factor):
    """The values before they are rounded, and the scales."""
    scales = saturated(factor * (peak(x) * f32(1 / 6)), e4m3)
    return x * (factor / scales.astype(f32)), scales[..., 0]


def test_nvfp4_quant(example, random):
    x, factor = random(133, 64, 16), f32(231.7)
    values, scales = nvfp4(x, factor)
    example(dict(T=133, x=x, factor=factor), q=saturated(values, e2m1), scales=tiled(scales))


def test_stochastic_fp4_quant(example, random):
    x, factor = random(9, 64, 16), f32(231.7)
    values, scales = nvfp4(x, factor)
    bits = (np.arange(x.size, dtype=np.uint32).reshape(x.shape) + 77) * np.uint32(2654435761)
    bits = (bits ^ bits >> 16) * np.uint32(2246822519)
    bits = (bits ^ bits >> 13) * np.uint32(3266489917)
    gap = np.select([np.abs(values) < 2, np.abs(values) < 4], [f32(0.5), f32(1)], f32(2))
    q = saturated(np.floor(values / gap + (bits >> 16).astype(f32) / 65536) * gap, e2m1)
    example(dict(T=9, x=x, factor=factor, seed=np.int64(77)), q=q, scales=scales)
    assert abs(np.mean((q.astype(f32) - np.clip(values, -6, 6)) * np.sign(values))) < 0.02  # it has no bias


def test_requantise(example, random):
    x, old_scales = random(3, 56, 128, dtype=e4m3), np.abs(random(3, 56, 1, dtype=f32))
    q, scales = microscaled((x.astype(f32) * old_scales).reshape(3, 224, 32))
    example(dict(T=3, x=x, old_scales=old_scales), q=q, scales=scales)


def by_expert(scales, starts):
    return np.concatenate([tiled(part) for part in np.split(scales, starts[1:])[:-1]])


def test_per_expert_quant(example, random):
    x, starts, tile_rows = random(140, 16, 32), offsets([5, 0, 131]), offsets([128, 0])
    before = dict(q=random(140, 16, 32, dtype=e4m3), scales=np.zeros(3 * 128 * 16, np.uint8))
    q, scales = microscaled(x)
    q[136:] = before["q"][136:]
    inputs = dict(T=140, E=3, R=3, x=x, starts=starts, tile_rows=tile_rows, **before)
    example(inputs, q=q, scales=by_expert(scales, starts))


def test_hadamard_quant(example, random):
    x = (random.integers(64, 3, 64, 16) - 32).astype(bf16)  # whole numbers add alike in any order
    sylvester = np.array([[1, 1], [1, -1]], f32)
    rotated = x.astype(f32) @ np.kron(np.kron(sylvester, sylvester), np.kron(sylvester, sylvester)) / 4
    scales = saturated(peak(rotated) / 6, e4m3)
    example(dict(T=3, x=x), q=saturated(rotated * (1 / scales.astype(f32)), e2m1), scales=scales)


def test_cast_transpose_amax(example, random):
    x, factor = random(48, 1024), f32(97.3)
    q = saturated(x.astype(f32) * factor, e4m3)
    example(dict(M=48, x=x, factor=factor, peak=f32(1)), q=q, q_t=q.T, peak=peak(x, None))


def test_cast_dbias(example, random):
    x, dy, factor = random(37, 1024), random(37, 1024), f32(97.3)
    dx = np.where(x > 0, dy.astype(f32), 0)
    inputs = dict(M=37, x=x, dy=dy, factor=factor, dbias=np.zeros(1024, f32))
    example(inputs, q=saturated(dx * factor, float8_e5m2), dbias=dx.sum(0), approximate=True)


def test_mxfp8_dequant(example, random):
    q, exponents = random(3, 224, 32, dtype=e4m3), 100 + random.integers(50, 3, 224, 1)
    w = np.ldexp(q.astype(f32), exponents - 127).astype(bf16)
    example(dict(N=3, q=q, scales=exponents.astype(np.uint8)), w=w)


def test_fp4_dequant(example, random):
    q, scales, factor = random(3, 256, 16, dtype=e2m1), random(3, 256, 1, dtype=e4m3), f32(231.7)
    w = (q.astype(f32) * (scales.astype(f32) * (1 / factor))).astype(bf16)
    example(dict(N=3, q=q, scales=scales, factor=factor), w=w)


def test_int4_dequant(example, random):
    def words(nibbles):
        return nibbles.reshape(-1, 8)[:, [0, 2, 4, 6, 1, 3, 5, 7]].astype(uint4)

    q, zeros = random.integers(16, 2, 128, 512), random.integers(16, 2, 1, 512)
    scales = random(2, 1, 512, dtype=np.float16)
    example(
        dict(K=256, q=words(q), zeros=words(zeros), scales=scales), w=(q - zeros).astype(np.float16) * scales
    )


def test_int4_repack(example, random):
    w = random.integers(16, 32, 512, dtype=np.uint8)
    k_tile, n_tile, c, m, j, e, b, h = np.indices((2, 8, 8, 4, 4, 2, 2, 2))
    marlin = w[16 * k_tile + 8 * h + 2 * m + e, 64 * n_tile + 16 * j + 8 * b + c]
    example(dict(K=32, src=w.reshape(4, 8, 512).transpose(0, 2, 1).astype(uint4)), dst=marlin.astype(uint4))


def test_per_expert_scale_swizzle(example, random):
    scales, starts = random.integers(256, 140, 16, dtype=np.uint8), offsets([5, 0, 131, 1])
    inputs = dict(T=140, E=4, R=4, scales=scales, starts=starts, tiled=np.zeros(4 * 128 * 16, np.uint8))
    example(inputs, tiled=by_expert(scales, starts))


def test_pack_bits(example, random):
    mask = random(5003) > 0
    example(dict(A=5003, src=mask, dst=np.zeros(626, np.uint8)), dst=np.packbits(mask, bitorder="little"))
