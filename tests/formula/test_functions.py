"""The operations that kernels compute in their own way, against NumPy, on numbers chosen to be hard."""

import json
import math

import numpy as np
import pytest

F32 = np.float32


def hard_floats(count):
    """Every exponent with its least, greatest and halfway fractions, in both signs; then random bits."""
    fractions = [0, 1, 0x1FFFFF, 0x200000, 0x3FFFFF, 0x400000, 0x400001, 0x5FFFFF, 0x600000, 0x7FFFFF]
    edges = (np.arange(512, dtype=np.uint32)[:, None] << 23 | np.array(fractions, np.uint32)).ravel()
    return np.append(edges, np.random.default_rng(0).integers(1 << 32, size=count, dtype="u4"))[:count].view(
        F32
    )


def ordinary_floats(seed, shape):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=shape) * 2.0 ** rng.integers(-20, 20, shape)).astype(F32)


@pytest.fixture
def evaluate(build, run, tmp_path):
    """evaluate(axes, statements, {output: (dtype, shape)}, **f32 inputs) gives the outputs' bytes."""

    def evaluate(axes, statements, outputs, **inputs):
        views = {name: ("f32", x.shape) for name, x in inputs.items()} | outputs
        views = {name: {"dtype": dtype, "shape": shape} for name, (dtype, shape) in views.items()}
        (tmp_path / "request.json").write_text(
            json.dumps({"axes": axes, "views": views, "formula": statements})
        )
        command = [build / "bin/weft", "run", tmp_path / "request.json"]
        for name, x in inputs.items():
            x.tofile(tmp_path / name)
            command += ["--in", f"{name}={tmp_path / name}"]
        run(*command, *(word for name in outputs for word in ("--out", f"{name}={tmp_path / name}")))
        return {name: np.fromfile(tmp_path / name, np.uint8) for name in outputs}

    return evaluate


def assert_same_floats(raw, wanted):
    got, wanted = raw.view(wanted.dtype), wanted.ravel()
    bits = f"u{wanted.itemsize}"
    np.testing.assert_array_equal(np.isnan(got), np.isnan(wanted))
    np.testing.assert_array_equal(got[~np.isnan(got)].view(bits), wanted[~np.isnan(got)].view(bits))


def test_batched_divisions_give_the_bits_of_single_ones(evaluate):
    """One odd number sends its batch down the slow path, so most rows have one at most."""
    rows, hard = 3 * 8192, hard_floats(8192)
    x, d, e = ordinary_floats(1, (rows, 32)), ordinary_floats(2, rows), ordinary_floats(3, (rows, 32))
    x[::3, 5], d[1::3], e[1::3, 7] = hard, hard, hard
    x[2::3, 3], x[2::3, 4] = 0.0, -0.0
    d[2::6] = (d[2::6].view("u4") | 0x7FFFFF).view(F32)  # the fraction whose reciprocal is least exact
    statements = ["a[i, j] = x[i, j] / d[i]", "b[i, j] = x[i, j] / e[i, j]", "c[i, j] = -x[i, j] / d[i]"]
    statements += ["f[i, j] = x[i, j] / abs(e[i, j])", "g[i, j] = x[i, j] / max(d[i], abs(d[i]) / abs(d[i]))"]
    outputs = {name: ("f16" if name == "c" else "f32", x.shape) for name in "abcfg"}
    got = evaluate({"i": rows, "j": 32}, statements, outputs, x=x, d=d, e=e)
    with np.errstate(all="ignore"):
        assert_same_floats(got["a"], x / d[:, None])
        assert_same_floats(got["b"], x / e)
        assert_same_floats(got["f"], x / np.abs(e))
        assert_same_floats(
            got["g"], x / np.fmax(d, np.abs(d) / np.abs(d))[:, None]
        )  # -inf, though it looks positive
        assert_same_floats(got["c"], (-x / d[:, None]).astype(np.float16))


def test_exact_functions(evaluate):
    x = hard_floats(1 << 15)
    with np.errstate(all="ignore"):
        wide = x.astype(np.float64)
        fraction, exponent = np.frexp(np.abs(wide))
        is_ordinary = np.isfinite(x) & (x != 0)
        wanted = {
            "sqrt": np.sqrt(wide),
            "round_away": np.copysign(np.floor(np.abs(wide) + 0.5), wide),
            "floor_pow2": np.where(is_ordinary, np.ldexp(0.5, exponent), np.abs(wide)),
            "ceil_pow2": np.where(is_ordinary, np.ldexp(0.5, exponent + (fraction > 0.5)), np.abs(wide)),
        }
        codes = {name: np.clip(np.log2(wanted[name]) + 127, 0, 254) for name in ("floor_pow2", "ceil_pow2")}
        statements = [f"of_{name}[i] = {name}(x[i])" for name in wanted]
        statements += [f"code_{name}[i] = {name}(x[i])" for name in codes]
        outputs = {f"of_{name}": ("f32", x.shape) for name in wanted}
        outputs |= {f"code_{name}": ("f8e8m0", x.shape) for name in codes}
        got = evaluate({"i": x.size}, statements, outputs, x=x)
        for name, values in wanted.items():
            assert_same_floats(got[f"of_{name}"], values.astype(F32))
    for name, values in codes.items():
        np.testing.assert_array_equal(got[f"code_{name}"], np.nan_to_num(values, nan=255), name)


def test_approximate_functions_keep_their_bounds(evaluate):
    x = np.concatenate(
        [hard_floats(1 << 13), np.linspace(-6, 6, 1 << 16), np.linspace(-90, 90, 1 << 13)], dtype=F32
    )
    x = x[(np.abs(x) >= 2.0**-126) | (x == 0) | np.isnan(x)]  # subnormals may flush
    with np.errstate(all="ignore"):
        wide = x.astype(np.float64)
        bounds = {  # the function, and its relative and absolute error
            "exp": (np.exp(wide), 2e-6 * (1 + np.abs(wide)), 2.0**-126),
            "log": (np.log(wide), 2e-6, 2e-7),
            "tanh": (np.tanh(wide), 2e-6, 2e-7),
            "erf": (np.vectorize(math.erf)(wide), 2e-6, 2e-7),
            "rsqrt": (1 / np.sqrt(wide), 2e-6, 0),
        }
        statements = [f"of_{name}[i] = {name}(x[i])" for name in bounds]
        results = evaluate(
            {"i": x.size}, statements, {f"of_{name}": ("f32", x.shape) for name in bounds}, x=x
        )
        for name, (wanted, relative, absolute) in bounds.items():
            got = results[f"of_{name}"].view(F32)
            is_near = np.isfinite(wanted) & (np.abs(got - wanted) <= relative * np.abs(wanted) + absolute)
            is_right = (is_near | (got == wanted.astype(F32))) & (np.signbit(got) == np.signbit(wanted))
            is_right |= np.isnan(got) & np.isnan(wanted)
            assert is_right.all(), f"{name}({x[~is_right][0]}) gave {got[~is_right][0]}"
