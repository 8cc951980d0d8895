"""weft.formula and weft.reduce, and formula requests in weft.compile: packed types, records and parts."""

import einops
import numpy as np
import pytest
import torch

import weft


def test_axes_come_from_subscripts_and_numbers_become_variables(device, compiles):
    x, mean, y = (
        torch.randn(3, 5, device=device),
        torch.randn(3, device=device),
        torch.empty(5, 3, device=device),
    )
    for k in (0.5, -0.0, 3.0, np.float32(7)):
        weft.formula("y[n, c] = (x[c, n] - mean[c]) * k", x=x, y=y, mean=mean, k=k)
        assert torch.equal(y, (x.T - mean) * float(k))
    assert compiles() == 1


def test_integers_are_compiled_in_twice_and_then_are_variables(compiles):
    x, y = np.arange(40, dtype="i4"), np.empty(4, "i4")
    for start in range(12):
        weft.formula(["y[i] = x[start + 2 * i]"], x=x, y=y, start=start)
        assert y.tolist() == x[start : start + 8 : 2].tolist()
    assert compiles() == 3
    for start in (-3, 2**50):
        weft.formula(["y[i] = x[start + 2 * i]"], x=x, y=y, start=start)
        assert y.tolist() == ([0, 0, 1, 3] if start < 0 else [0] * 4)


def test_views_given_axes_and_pad_values():
    x, rows, y = -np.arange(1.0, 16).reshape(5, 3).T, np.array([2, 0]), np.empty((2, 3))
    text = """
        # a comment may say x[g, r]
        v = x[r, 2 * g + i]
        y[r, g] = max_over(v, i)
    """
    weft.formula(text, axes={"i": 2}, pad_values={"x": -np.inf}, x=weft.view(x).gather(0, rows), y=y)
    assert np.array_equal(y, x[rows, ::2])


def test_one_array_under_two_names_is_worked_on_in_place():
    a = np.arange(3.0)
    weft.formula("y[i] = x[i] - max_over(x[i], i)", x=a, y=a)
    assert a.tolist() == [-2, -1, 0]
    weft.formula("y = 3 * x", **dict.fromkeys("xy", a[0, ...]))
    assert a.tolist() == [-6, -1, 0]


def test_a_record_is_several_views_of_one_array():
    x, blocks = np.array([[1.0, -2], [8, 4]], "f4"), np.zeros((2, 4), "u1")
    text = "d = max_over(abs(x[n, i]), i) / 4\nstep[n] = d\nq[n, i] = x[n, i] / d"
    weft.formula(text, x=x, step=weft.view(blocks, "f16")[:, 0], q=weft.view(blocks, "i8")[:, 2:])
    assert blocks.view("f2")[:, 0].tolist() == [0.5, 2]
    assert blocks.view("i1")[:, 2:].tolist() == [[2, -4], [4, 2]]


@pytest.mark.parametrize(
    ("text", "operands", "kind", "cause"),
    [
        ("y[i] = x[i]", {"x": np.zeros(4)}, ValueError, "the axis i has length 3 in y, but 4 in x"),
        (
            "v = x[i]\n\ny[i] = v * kk",
            {"k": 2},
            weft.RequestError,
            r"^formula\[1\]: column 12 of .y\[i\] = v \* kk",
        ),
        ("y[i] = x[i]", {"z": np.zeros(3)}, weft.RequestError, "^z: "),
        ("y[i] = x[i] * k", {"k": "2"}, TypeError, "k must be an array"),
        ("y[i] = x[i]", {"pad_values": {"z": 1}}, ValueError, "pad_values names z"),
        (
            "y[i] = x[l, i]",
            {"x": [np.zeros(3), np.zeros(3, "f4")]},
            ValueError,
            r"x\[1\] differs from x\[0\]",
        ),
        ("y[i] = y[2 - i] + x[i]", {}, weft.RequestError, "clash"),
    ],
)
def test_a_bad_call_is_refused_in_the_callers_terms(text, operands, kind, cause):
    y = np.ones(3)
    with pytest.raises(kind, match=cause):
        weft.formula(text, **{"x": np.zeros(3), "y": y, **operands})
    assert y.all()


def test_torchs_fp4_and_e8m0(device):
    x = torch.tensor([[0.5, -6, 1, 2], [4, 0, -1.5, 3]], device=device)
    q = weft.contiguous(x, dtype=torch.float4_e2m1fn_x2)
    assert (q.dtype, q.view(torch.uint8).tolist()) == (torch.float4_e2m1fn_x2, [[0xF1, 0x42], [0x06, 0x5B]])
    assert weft.view(q).shape == (2, 4)
    scale = weft.contiguous(torch.tensor([2.0, 0.25], device=device), dtype=torch.float8_e8m0fnu)
    assert scale.view(torch.uint8).tolist() == [128, 125]
    turned = weft.rearrange(q, "a b -> b a")
    assert torch.equal(weft.view(turned).copy(dtype="f32", scale=scale), x.T * scale.float())
    with pytest.raises(ValueError, match="last dimension must be contiguous"):
        weft.contiguous(q.view(torch.uint8).T.view(q.dtype))
    with pytest.raises(ValueError, match="whole 8-bit"):
        weft.contiguous(x[:, :3], dtype="f4e2m1")


PARTS = {
    "vars": {"L": {"max": 99}, "N": {"max": 99}},
    "axes": {"l": "L", "n": "N"},
    "views": {
        "codes": {"dtype": "uint4", "shape": ["N"]},
        "y": {"dtype": "f32", "shape": ["N"], "parts": "L"},
    },
    "formula": "y[l, n] = codes[n] + 16 * l",
}


def test_a_kernel_takes_parts_as_a_list_and_packed_types_as_any_bytes(device):
    kernel, codes = weft.compile(PARTS), torch.tensor([0x4321], dtype=torch.int16, device=device)
    for count in (40, 2):
        parts = [torch.zeros(4, device=device) for _ in range(count)]
        kernel(codes=codes, y=parts)
        assert [part.tolist() for part in parts] == [[16 * n + k for k in (1, 2, 3, 4)] for n in range(count)]


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (lambda x: x[:2], "y must be a list of arrays"),
        (lambda x: [x[0]], "y has 1 parts, but the request has 2"),
        (lambda x: [x[0], x[1, :3]], r"y\[1\] has 12 bytes, but a part needs 16"),
        (lambda x: [x[0], x[1].view(torch.int32)], r"y\[1\] holds i32"),
        (lambda x: [x[0], x[:, 0]], r"y\[1\] is not contiguous"),
        (lambda x: [x[0], x.view(-1)[5:9]], r"y\[1\] is not aligned to 16 bytes"),
        (lambda x: [x[1], x[1]], r"y\[0\] and y\[1\] overlap"),
        (lambda x: [x[0], x[3]], r"codes and y\[1\] overlap"),
    ],
)
def test_parts_are_checked(parts, cause):
    x = torch.ones(4, 4)
    with pytest.raises((TypeError, ValueError), match=cause):
        weft.compile(PARTS)(codes=x[3, :1], y=parts(x), L=2, N=4)
    assert (x == 1).all()


@pytest.mark.parametrize(
    ("reduction", "dtype"),
    [
        ("sum", torch.int8),
        ("mean", torch.float64),
        ("max", torch.float16),
        ("all", torch.bool),
        ("prod", torch.int64),
    ],
)
def test_reduce(device, reduction, dtype):
    x, pattern = torch.randint(-3, 100, (2, 6, 3, 2), device=device).to(dtype), "a (b 2) ... c -> (b a) 1 c"
    if dtype.is_floating_point:
        x[0, 0, 0, 0] = torch.nan
    results = (module.reduce(x, pattern, reduction) for module in (weft, einops))
    torch.testing.assert_close(*results, equal_nan=True)


def test_a_models_widths_stay_constants_while_its_tokens_change(compiles):
    for tokens in range(2, 8):
        for width in (512, 576):
            x, y = np.ones((tokens, width), "u1"), np.empty(tokens, "i4")
            weft.formula("y[t] = sum_over(x[t, k], k)", x=x, y=y)
            assert y.tolist() == [width] * tokens
    assert compiles() == 2 * 3


def test_an_axis_of_reduce_may_be_called_x():
    assert weft.reduce(np.arange(6), "(x y) -> y", "prod", x=2).tolist() == [0, 4, 10]
