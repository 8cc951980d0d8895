"""rearrange, repeat and contiguous, against einops, PyTorch and NumPy."""

import einops
import numpy as np
import pytest
import torch

import weft


@pytest.mark.parametrize(
    ("verb", "shape", "pattern", "lengths"),
    [
        ("rearrange", (2, 3, 28, 42), "b c (h p) (w q) -> b (h w) (p q c)", {"p": 14, "q": 14}),
        ("rearrange", (2, 5, 24), "b t (qkv h d) -> qkv b h t d", {"qkv": 3, "h": 2}),
        ("rearrange", (2, 3, 4, 5), "b ... c -> c (...) b", {}),
        ("rearrange", (3, 1, 5), "a () c -> 1 c () a", {}),
        ("rearrange", (1, 1), "() () ->", {}),
        ("rearrange", (0, 6), "t (h d) -> h t d", {"h": 2}),
        ("rearrange", (4, 6), "x op -> op x", {"x": 4, "op": 6}),
        ("repeat", (2, 3, 5), "b h d -> b (h group) d", {"group": 4}),
        ("repeat", (4, 5), "h w -> (2 h) (w 3) c", {"c": 3}),
    ],
)
def test_patterns_mean_what_they_do_in_einops(device, verb, shape, pattern, lengths):
    x = torch.randn(shape, device=device)
    result = getattr(weft, verb)(x, pattern, **lengths)
    assert result.is_contiguous()
    assert result.device == x.device
    assert torch.equal(result, getattr(einops, verb)(x, pattern, **lengths))


@pytest.mark.parametrize(
    ("pattern", "lengths"),
    [
        ("a b -> a", {}),
        ("a b -> a b c", {"c": 2}),
        ("a b c -> c b a", {}),
        ("a a -> a", {}),
        ("(a c) b -> a b c", {"c": 3}),
        ("(a c) b -> a b c", {}),
        ("a b -> b a", {"a": 5}),
        ("a b -> b a", {"z": 5}),
        ("a (b -> b a", {}),
        ("a b", {}),
    ],
)
def test_what_einops_refuses_is_refused(pattern, lengths):
    x = np.zeros((4, 6), "f4")
    with pytest.raises((einops.EinopsError, ValueError)):
        einops.rearrange(x, pattern, **lengths)
    with pytest.raises(weft.RequestError) as caught:
        weft.rearrange(x, pattern, **lengths)
    assert caught.value.path.startswith("src.chain[0]")
    assert str(caught.value).startswith(f"rearrange({pattern!r}) on shape [4, 6]: ")


def test_an_option_of_copy_is_not_taken_for_an_axis():
    with pytest.raises(TypeError, match=r"scale=0.5 as an axis's length.*weft.view\(x\).copy"):
        weft.rearrange(np.zeros((4, 6)), "a b -> b a", scale=0.5)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.bool, torch.int64, torch.complex128])
def test_element_types(device, dtype):
    x = torch.randint(3, (5, 7), device=device).to(dtype)
    result = weft.rearrange(x, "a b -> b a")
    assert result.dtype == dtype
    assert torch.equal(result, x.T)


def test_dtype_converts_under_any_of_its_names(device):
    x = torch.randn(9, 11, device=device)
    for dtype in (torch.float16, "f16", "float16", np.float16, np.half, np.dtype("f2")):
        assert torch.equal(weft.rearrange(x, "a b -> b a", dtype=dtype), x.T.half())
    assert weft.contiguous(np.array([1, -2], np.int32), dtype=np.longlong).tolist() == [1, -2]
    with pytest.raises(TypeError, match="fp8"):
        weft.contiguous(x, dtype="fp8")


def test_out_may_be_strided_and_nothing_else_is_written(device):
    x, whole = torch.randn(4, 6, device=device), torch.zeros(6, 9, dtype=torch.float64, device=device)
    expected = whole.clone()
    expected[:, 1::2] = x.T
    out = whole[:, 1::2]
    assert weft.rearrange(x, "a b -> b a", out=out) is out
    assert torch.equal(whole, expected)


def test_a_wrong_out_is_refused():
    x = torch.ones(4, 6)
    with pytest.raises(ValueError, match=r"\[6, 4\].*\[4, 6\]"):
        weft.rearrange(x, "a b -> b a", out=torch.empty(4, 6))
    with pytest.raises(TypeError, match="out holds f32, but dtype is f16"):
        weft.contiguous(x, out=torch.empty(4, 6), dtype="f16")
    with pytest.raises(weft.RequestError, match="overlap"):
        weft.rearrange(x, "a b -> b a", out=x.view(6, 4))
    with pytest.raises(weft.RequestError, match="dst"):
        weft.contiguous(x, out=torch.empty(6).expand(4, 6))


def test_overlap_can_be_allowed_wherever_there_is_an_out():
    calls = [
        lambda x, **options: weft.contiguous(x, **options),
        lambda x, **options: weft.rearrange(x, "a b -> a b", **options),
        lambda x, **options: weft.repeat(x, "a b -> a b", **options),
        lambda x, **options: weft.view(x).copy(**options),
        lambda x, **options: weft.cat([x], **options),
        lambda x, out, **options: weft.view(out).assign(x, **options),
    ]
    for call in calls:
        a = np.arange(24.0).reshape(4, 6)
        with pytest.raises(weft.RequestError, match="allow_overlap=True"):
            call(a[:, :3], out=a[:, 3:])
        call(a[:, :3], out=a[:, 3:], allow_overlap=True)
        assert a.tolist() == [[6 * row + column % 3 for column in range(6)] for row in range(4)]


@pytest.mark.parametrize(
    "stride",
    [
        lambda x: x.permute(2, 0, 1),
        lambda x: x[1:, ::2, 3:].transpose(0, 2),
        lambda x: x[:, :1].expand(4, 3, 7),
        lambda x: x.unfold(2, 3, 2),
        lambda x: x[1, 2, 3],
    ],
)
def test_contiguous(device, stride):
    x = stride(torch.randn(4, 6, 7, device=device))
    result = weft.contiguous(x)
    assert result.is_contiguous()
    assert torch.equal(result, x)
    assert result.data_ptr() != x.data_ptr()


def test_numpy_with_negative_strides_on_both_sides():
    x = np.arange(4 * 6 * 7, dtype="u2").reshape(4, 6, 7)[::-1, 1:, ::-2].T
    result = weft.rearrange(x, "a b c -> (c a) b")
    assert type(result) is np.ndarray
    assert np.array_equal(result, einops.rearrange(x, "a b c -> (c a) b"))
    out = np.zeros(x.shape, "u2")[:, ::-1]
    assert np.array_equal(weft.contiguous(x, out=out), x)


def with_storage_of(size):
    """As FSDP leaves the parameters that it has freed."""
    whole = torch.ones(4, dtype=torch.complex64)
    tail = whole[1:]
    whole.untyped_storage().resize_(size)
    return tail


@pytest.mark.parametrize(
    ("make", "kind", "cause"),
    [
        (lambda: [1, 2], TypeError, "not int"),
        (lambda: np.zeros(3, ">f4"), TypeError, "byte order"),
        (lambda: np.zeros(3, object), TypeError, "object"),
        (lambda: np.zeros(3, "f4,u1")["f0"], ValueError, "whole elements"),
        (lambda: np.zeros(9, "u1")[1:].view("f4"), ValueError, "align"),
        (lambda: np.ma.masked_all(3), TypeError, "mask"),
        (lambda: torch.ones(3).to_sparse(), TypeError, "sparse"),
        (lambda: torch.nested.nested_tensor([torch.ones(2)], layout=torch.jagged), TypeError, "not nested"),
        (lambda: with_storage_of(0), ValueError, "storage is smaller"),
        (lambda: with_storage_of(16), ValueError, "storage is smaller"),
    ],
)
def test_arrays_whose_memory_would_mislead_are_refused(make, kind, cause):
    weft.contiguous(torch.ones(3, dtype=torch.complex64))  # a plan for a look-alike must not be reused
    with pytest.raises(kind, match=cause):
        weft.contiguous(make())


def test_pytorchs_narrow_integers_are_not_taken_for_bytes():
    x = torch.arange(6, dtype=torch.uint8).view(2, 3)
    for _ in range(2):  # neither may use the other's plan
        with pytest.raises(TypeError, match="takes a byte for each element"):
            weft.contiguous(x.view(torch.uint4))
        assert torch.equal(weft.contiguous(x), x)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: weft.reduce(x, "a ->", "sum"),
        lambda x: weft.pack([x], "*"),
        lambda x: weft.unpack(x, [], "*"),
    ],
)
def test_what_is_no_array_is_named(call):
    with pytest.raises(TypeError, match="not int"):
        call(3)
