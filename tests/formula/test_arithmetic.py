"""The examples that do arithmetic on the way, each against NumPy."""

import numpy as np
from numerics import bf16, e4m3, f32, fp8_groups, scattered


def swiglu(x, axis):
    gate, up = np.moveaxis(x.astype(f32), axis, 0)
    return gate / (1 + np.exp(-gate)) * up


def normalised(x, axis, epsilon):
    return x / np.sqrt(np.mean(np.square(x, dtype=f32), axis, keepdims=True) + f32(epsilon))


def rotated(x, angles):
    """Of [token, head, half, j], by [token, cosine or sine, j]."""
    (u, v), (cos, sin) = np.moveaxis(x.astype(f32), 2, 0), np.moveaxis(angles[:, None], 2, 0)
    return np.stack([u * cos - v * sin, v * cos + u * sin], 2).astype(bf16)


def test_gated_activation(example, random):
    x = random(5, 2, 2048)
    example(dict(T=5, x=x), y=swiglu(x, 1).astype(bf16), approximate=True)


def test_gated_activation_quant(example, random):
    x = random(5, 2, 16, 128)
    q, scales = fp8_groups(swiglu(x, 1))
    example(dict(T=5, x=x), q=q, scales=scales.T, approximate=True)


def test_masked_activation_quant(example, random):
    x, counts = random(3, 4, 2, 16, 128), np.array([3, 0, 4], np.int32)
    before = dict(q=random(3, 4, 16, 128, dtype=e4m3), scales=random(3, 4, 16, dtype=f32))
    q, scales = fp8_groups(swiglu(x, 2))
    dead = np.arange(4) >= counts[:, None]
    q[dead], scales[dead] = before["q"][dead], before["scales"][dead]
    example(dict(E=3, C=4, x=x, counts=counts, **before), q=q, scales=scales, approximate=True)


def test_rmsnorm_quant(example, random):
    x, residual, weight = random(5, 4096), random(5, 4096), random(4096)
    z = x.astype(f32) + residual
    q, scales = fp8_groups(normalised(z, 1, 1e-5) * weight)
    inputs = dict(T=5, epsilon=1e-5, x=x, residual=residual, weight=weight)
    example(inputs, residual=z.astype(bf16), q=q, scales=scales, approximate=True)


def test_rope(example, random):
    qkv, angles, positions = (
        random(5, 48, 2, 64),
        random(9, 2, 64, dtype=f32),
        random.integers(9, 5, dtype=np.int64),
    )
    after = np.concatenate([rotated(qkv[:, :40], angles[positions]), qkv[:, 40:]], 1)
    example(dict(T=5, S=9, qkv=qkv, angles=angles, positions=positions), qkv=after)


def check_rotation_into_cache(example, random, prepare, approximate=False, **weights):
    arrays = {name: random(5, heads, 2, 64) for name, heads in dict(q=32, k=8, v=8).items()}
    arrays |= {name: random(12, 8, 2, 64) for name in ("k_cache", "v_cache")}
    angles, positions = random(9, 2, 64, dtype=f32), random.integers(9, 5, dtype=np.int64)
    slots = random.slots(12, 5)
    q, k = (rotated(prepare(name, arrays[name]), angles[positions]) for name in "qk")
    example(
        dict(T=5, S=9, P=12, angles=angles, positions=positions, slots=slots, **arrays, **weights),
        q=q,
        k_cache=scattered(arrays["k_cache"], slots, k),
        v_cache=scattered(arrays["v_cache"], slots, arrays["v"]),
        approximate=approximate,
    )


def test_rope_cache_write(example, random):
    check_rotation_into_cache(example, random, lambda name, x: x)


def test_qknorm_rope_cache(example, random):
    weights = dict(q_weight=random(2, 64), k_weight=random(2, 64))

    def prepare(name, x):
        return normalised(x.astype(f32), (2, 3), 1e-6) * weights[f"{name}_weight"]

    check_rotation_into_cache(example, random, prepare, approximate=True, **weights)


def test_broadcast_arithmetic(example, random):
    x, scale, shift = (random(2, 64, n, dtype=np.float16) for n in (49, 1, 1))
    y = (x * (1 + scale.astype(f32)) + shift).astype(np.float16)
    example(dict(B=2, S=49, x=x, scale=scale, shift=shift), y=y.transpose(0, 2, 1))


def test_bilinear_resize(example, random):
    def weights(new, old):
        at = (np.arange(new) + 0.5) * old / new - 0.5
        return np.stack([np.interp(at, np.arange(old), row) for row in np.eye(old)], 1)

    x = random(3, 7, 16, dtype=f32)
    y = (weights(20, 7) @ x @ weights(11, 16).T).astype(f32)
    example(dict(C=3, H=7, W=16, Y=20, X=11, x=x), y=y, approximate=True)


def test_triangular_mask(example, random):
    x = random(19, 70, dtype=f32)
    example(dict(T=19, S=70, x=x), y=np.where(np.tri(19, 70, 51, bool), x, -np.inf))


def test_moe_weighted_unpermute(example, random):
    y, rows, weights = random(40, 2048), random.slots(40, 5, 8, dtype=np.int32), random(5, 8, dtype=f32)
    out = np.einsum("tk,tkh->th", weights * (rows >= 0), y.astype(f32)[rows]).astype(bf16)
    example(dict(T=5, R=40, y=y, rows=rows, weights=weights), out=out, approximate=True)
