"""Arrays of weft's types, and the arithmetic that the kernels share, in NumPy and ml_dtypes."""

import ml_dtypes
import numpy as np
from ml_dtypes import bfloat16 as bf16
from ml_dtypes import float4_e2m1fn as e2m1
from ml_dtypes import float8_e4m3fn as e4m3
from ml_dtypes import float8_e8m0fnu as e8m0

f32 = np.float32
PACKED_BITS = {e2m1: 4, ml_dtypes.int4: 4, ml_dtypes.uint4: 4, ml_dtypes.int2: 2, ml_dtypes.uint2: 2}


def to_bytes(array):
    """As weft's buffers hold it. ml_dtypes gives a packed element a byte of its own."""
    codes = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    bits = PACKED_BITS.get(array.dtype.type, 8)
    return np.packbits(
        np.unpackbits(codes[:, None], axis=1, count=bits, bitorder="little"), bitorder="little"
    )


def from_bytes(raw, like):
    bits = PACKED_BITS.get(like.dtype.type, 8)
    codes = np.packbits(np.unpackbits(raw, bitorder="little").reshape(-1, bits), axis=1, bitorder="little")
    return codes.reshape(-1).view(like.dtype)[: like.size].reshape(like.shape)


def saturated(x, dtype):
    largest = f32(ml_dtypes.finfo(dtype).max)
    return np.clip(x, -largest, largest).astype(dtype)


def peak(x, axis=-1):
    return np.abs(x.astype(f32)).max(axis, keepdims=True)


def power_above(x):
    return np.exp2(np.ceil(np.log2(x.astype(np.float64)))).astype(f32)


def fp8_groups(x):
    """With an f32 scale for each row of the last axis."""
    scales = np.maximum(peak(x), f32(1e-10)) * f32(1 / 448)
    return saturated(x.astype(f32) / scales, e4m3), scales[..., 0]


def microscaled(x, dtype=e4m3):
    """With a power of two for each row of the last axis, rounded up."""
    scales = power_above(peak(x) * f32(1 / float(ml_dtypes.finfo(dtype).max)))
    return saturated(x.astype(f32) / scales, dtype), scales[..., 0].astype(e8m0)


def tiled(scales):
    """Rows padded with zeros to a multiple of 128, in tiles of 128 x 4, as matrix products read them."""
    rows, columns = scales.shape
    out = np.zeros((rows + 127) // 128 * 128 * columns, np.uint8)
    r, c = np.indices(scales.shape)
    out[(r // 128 * (columns // 4) + c // 4) * 512 + r % 32 * 16 + r % 128 // 32 * 4 + c % 4] = scales.view(
        np.uint8
    )
    return out


def offsets(lengths):
    return np.cumsum([0, *lengths]).astype(np.int32)


def scattered(into, slots, rows):
    """A copy of `into` with rows at their slots, but for slot -1."""
    into = into.copy()
    into[slots[slots >= 0]] = rows[slots >= 0]
    return into


class Random:
    def __init__(self):
        self.generator = np.random.default_rng(1)

    def __call__(self, *shape, dtype=bf16):
        return self.generator.normal(0, 2, shape).astype(f32).astype(dtype)

    def integers(self, end, *shape, dtype=np.int32):
        return self.generator.integers(0, end, shape).astype(dtype)

    def slots(self, end, *shape, dtype=np.int64):
        """All different, and the second is -1."""
        slots = self.generator.permutation(end)[: np.prod(shape)].astype(dtype)
        slots[1] = -1
        return slots.reshape(shape)
