"""The packed types and f8e8m0, bit for bit against ml_dtypes wherever the two define a result alike."""

import ml_dtypes
import numpy as np
from numerics import bf16, e2m1, e8m0, f32

INTEGERS = {name: getattr(ml_dtypes, name) for name in ("int4", "uint4", "int2", "uint2")}


def check_copies(check, *copies):
    """Each is the source's type, its array, the destination's type and what that must come to hold."""
    moves = [
        {
            "src": {"buffer": f"x{i}", "dtype": src, "shape": [x.size]},
            "dst": {"buffer": f"y{i}", "dtype": dst},
        }
        for i, (src, x, dst, _) in enumerate(copies)
    ]
    inputs = {f"x{i}": x for i, (_, x, _, _) in enumerate(copies)}
    check({"moves": moves}, inputs, **{f"y{i}": y for i, (*_, y) in enumerate(copies)})


def floats():
    """Every finite bf16, which takes in every tie of these types, and the f32 on either side of each."""
    x = np.arange(1 << 16, dtype=np.uint16).view(bf16).astype(f32)
    x = x[np.isfinite(x)]
    return np.concatenate([x, np.nextafter(x, f32(-np.inf)), np.nextafter(x, f32(np.inf))])


def test_reading_every_code(check):
    codes = np.arange(256, dtype=np.uint8)
    copies = [("f4e2m1", (codes % 16).view(e2m1)), ("f8e8m0", codes[:255].view(e8m0))]  # 255 is any NaN
    copies += [(name, codes.astype(dtype)) for name, dtype in INTEGERS.items()]
    check_copies(check, *[(name, x, "f32", x.astype(f32)) for name, x in copies])


def test_rounding_to_f4e2m1(check):
    x = np.append(floats(), [f32(np.inf), f32(-np.inf)])
    check_copies(check, ("f32", x, "f4e2m1", x.astype(e2m1)))


def test_rounding_to_f8e8m0(check):
    # ml_dtypes makes NaN of a sign, a zero and an overflow, and rounds a subnormal f32 up.
    x = floats()
    x = x[(x >= 2.0**-126) & (x < 1.5 * 2.0**127)]
    check_copies(check, ("f32", x, "f8e8m0", x.astype(e8m0)), ("f32", -x, "f8e8m0", x.astype(e8m0)))


def test_integers_wrap_and_floats_truncate(check):
    whole, copies = np.arange(-128, 128, dtype=np.int32), []
    for name, dtype in INTEGERS.items():
        limits = ml_dtypes.iinfo(dtype)
        x = np.linspace(limits.min - 0.99, limits.max + 0.99, 256, dtype=f32)  # ml_dtypes does not saturate
        copies += [("i32", whole, name, whole.astype(dtype)), ("f32", x, name, x.astype(dtype))]
    check_copies(check, *copies)
