"""cat, stack, lists of arrays, pack and unpack."""

import random

import einops
import numpy as np
import pytest
import torch

import weft


def test_cat_takes_any_strides_empty_arrays_and_mixed_types(device):
    x = torch.randn(5, 4, device=device)
    arrays = [x.T, x[:0].T, x[:2].T.half(), x[1:, :1].expand(4, 3)]
    assert torch.equal(weft.cat(arrays, -1), torch.cat(arrays, -1))


def test_stack_converts_into_a_strided_out():
    arrays, whole = list(np.arange(18.0).reshape(3, 2, 3)), np.zeros((2, 6, 3), "i2")
    out = whole[:, ::2]
    assert weft.stack(arrays, 1, out=out) is out
    assert np.array_equal(out, np.stack(arrays, 1))
    assert not whole[:, 1::2].any()


def test_more_arrays_than_a_request_has_buffers(device, compiles):
    arrays = list(torch.randn(64 * 3 + 1, 2, device=device))
    assert torch.equal(weft.stack(arrays, 1), torch.stack(arrays, 1))
    assert compiles() == 2


def test_ragged_lengths_that_keep_changing_end_in_a_few_kernels(compiles):
    generator, counts = random.Random(0), []
    for _ in range(12):
        arrays = [np.full(generator.randint(2, 40), n, "u1") for n in range(24)]
        assert np.array_equal(weft.cat(arrays), np.concatenate(arrays))
        counts.append(compiles())
    assert counts[-1] == counts[6]


def test_lengths_that_happen_to_agree_keep_their_general_kernel(compiles):
    counts = []
    for widths in [(2, 3), (3, 5), (4, 3), (7, 7), (8, 8), (1, 1)]:
        arrays = [np.full((3, width), n, "i8") for n, width in enumerate(widths)]
        assert np.array_equal(weft.cat(arrays, 1), np.concatenate(arrays, 1))
        counts.append(compiles())
    assert counts[-1] == counts[2]


def test_many_arrays_whose_shape_keeps_changing(device):
    for shape in [(2, 5), (3, 7), (4, 16), (7, 3)]:  # the third gets a general kernel
        arrays = [torch.randn(shape, device=device) for _ in range(5)]
        stacked = torch.stack(arrays, 2)
        assert torch.equal(weft.stack(arrays, 2), stacked)
        assert torch.equal(weft.cat(arrays, 1), torch.cat(arrays, 1))
        assert all(map(torch.equal, weft.unpack(stacked, [()] * 5, "a b *"), arrays))


@pytest.mark.parametrize(
    ("verb", "pattern", "lengths"),
    [("rearrange", "(k j) ... c -> (c k) j ...", {"j": 2}), ("repeat", "k a b -> b (k 2) a", {})],
)
def test_a_list_is_an_array_with_a_leading_dimension(device, verb, pattern, lengths):
    arrays = [torch.randn(3, 2, device=device).T for _ in range(4)]
    assert torch.equal(*(getattr(module, verb)(arrays, pattern, **lengths) for module in (weft, einops)))


def test_pack_and_unpack(device):
    arrays = [torch.randn(2, *star, 3, device=device) for star in [(), (4, 2), (0,), (5,)]]
    (packed, shapes), expected = weft.pack(arrays, "b * c"), einops.pack(arrays, "b * c")
    assert torch.equal(packed, expected[0])
    assert shapes == expected[1]
    for piece, array in zip(weft.unpack(packed, [(), (-1, 2), (0,), (5,)], "b * c"), arrays, strict=True):
        assert piece.is_contiguous()
        assert torch.equal(piece, array)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: weft.cat([]), "at least one array"),
        (lambda x: weft.cat([x, x.T]), r"array 1 has shape \[3, 2\], which does not go with \[2, 3\]"),
        (lambda x: weft.cat([x, x[0]], 1), "too few dimensions"),
        (lambda x: weft.stack([x, x], 3), "dim=3"),
        (lambda x: weft.cat([x, x], out=x.copy()), r"the result has shape \[4, 3\], but out has \[2, 3\]"),
        (lambda x: weft.unpack(x, [(1,), (1,)], "a *"), "do not add up to the length 3"),
        (lambda x: weft.pack([x], "a b"), r'one "\*"'),
    ],
)
def test_what_does_not_fit_is_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(np.zeros((2, 3)))


def test_an_out_that_overlaps_another_launchs_arrays_is_refused():
    x = np.arange(128)
    with pytest.raises(weft.RequestError, match="overlaps array 0"):
        weft.cat(np.split(x, 128)[::-1], out=x)
    assert x.tolist() == list(range(128))


def test_fp4_is_unpacked_by_its_own_shape():
    raw = torch.arange(8, dtype=torch.uint8).view(2, 4)
    pieces = weft.unpack(raw.view(torch.float4_e2m1fn_x2), [(1,), (3,)], "a *")
    assert [piece.view(torch.uint8).tolist() for piece in pieces] == [[[0], [4]], [[1, 2, 3], [5, 6, 7]]]
    with pytest.raises(ValueError, match="fp4 a new last dimension"):
        weft.stack([pieces[0].to("meta")] * 2, -1)
