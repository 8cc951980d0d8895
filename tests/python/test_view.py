"""Chains built by methods and by indexing, and the options of their copies."""

import itertools
import json

import numpy as np
import pytest
import torch

import weft


def test_pad_values_that_python_calls_equal_stay_apart():
    view = weft.view(np.ones(3, "f4")).pad(0, multiple=4)
    for value in (0.0, -0.0, float("-inf")):
        assert view.copy(pad_value=value).tobytes() == np.array([1, 1, 1, value], "f4").tobytes()


def test_assign_scatters_and_skips_entries_out_of_range(device):
    cache, new = torch.zeros(5, 4, device=device), torch.randn(3, 4, device=device)
    weft.view(cache).gather(0, torch.tensor([4, -1, 0], dtype=torch.int32, device=device)).assign(new)
    assert torch.equal(cache[[4, 0]], new[[0, 2]])
    assert not cache[1:4].any()


def test_an_error_numbers_the_transforms_as_the_caller_did():
    with pytest.raises(weft.RequestError) as caught:
        weft.view(np.zeros((8, 2), "f4").T[::-1]).flip(0).unmerge(1, [3, 3]).copy()
    assert caught.value.path == "src.chain[1].lengths"
    assert str(caught.value).startswith("unmerge(lengths=...) on shape [2, 8]: ")


def test_a_strided_table_is_refused():
    with pytest.raises(ValueError, match="table must be contiguous"):
        weft.view(np.zeros(8, "f4")).gather(0, np.arange(8)[::2]).copy()


def test_describe_gives_a_view_for_a_request():
    view = weft.view(np.zeros((3, 5), "f2").T).flip(0).describe()
    chain = [{"op": "permute", "order": [1, 0]}, {"op": "flip", "dim": 0}]
    assert json.loads(json.dumps(view)) == {"dtype": "f16", "shape": [3, 5], "chain": chain}
    assert "flip" in weft.explain({"src": view}, target="gfx942")


@pytest.mark.parametrize(
    "key",
    [
        np.s_[1, ..., 2:-1],
        np.s_[-2:, None, ::-2, -1],
        np.s_[5:1:-3, 99:, :-99],
        np.s_[..., -2:-99:-1, None],
    ],
)
def test_indexing_is_numpys(key):
    x = np.arange(4 * 5 * 6, dtype="i2").reshape(4, 5, 6)
    assert np.array_equal(weft.view(x)[key].copy(), x[key])


def test_every_slice_names_the_elements_that_python_does():
    x, ends = np.arange(5, dtype="i2"), [None, -7, -5, -2, 0, 3, 4, 5, 9]
    for begin, end, step in itertools.product(ends, ends, [None, 2, -1, -3]):
        assert weft.view(x)[begin:end:step].copy().tolist() == x[begin:end:step].tolist()


@pytest.mark.parametrize(
    ("key", "kind"), [(3, IndexError), ((0, 0, 0), IndexError), ([0], TypeError), (np.arange(2), TypeError)]
)
def test_a_bad_index_is_refused(key, kind):
    with pytest.raises(kind):
        weft.view(np.zeros((3, 2)))[key]


def test_a_view_is_assigned_to_a_slice_of_another():
    x, y = np.arange(6.0).reshape(2, 3), np.zeros((4, 2))
    weft.view(y)[1:] = weft.view(x).permute(1, 0)
    assert y.tolist() == [[0, 0], *x.T.tolist()]


def test_a_moving_slice_writes_no_request_and_is_still_checked(device, monkeypatch):
    cache, row = torch.zeros(2, 50, 3, device=device), torch.ones(2, 1, 3, device=device)

    def step(position):
        weft.view(cache).slice(1, position, position + 1).assign(row * position)
        return weft.view(cache).slice(1, 0, position + 1).copy()

    for position in range(1, 5):
        step(position)
    with monkeypatch.context() as patch:
        patch.setattr(json, "dumps", None)
        for position in range(5, 40):
            assert step(position)[1, :, 2].tolist() == list(range(position + 1))
    for begin, end in ((50, 51), (-1, 0), (9, 8), (0, 1 << 39)):
        with pytest.raises(weft.RequestError, match="slice"):
            weft.view(cache).slice(1, begin, end).copy()
        with pytest.raises(weft.RequestError, match="slice"):
            weft.view(cache).slice(1, begin, end).assign(row)
    with pytest.raises(ValueError, match="shape"):
        weft.view(cache).slice(1, 3, 5).assign(row)


def test_a_position_in_a_tensor_is_read_at_each_call():
    x, position = torch.arange(5), torch.tensor(0)
    for expected in range(3):
        assert weft.view(x).freeze(0, position).copy() == expected
        position += 1


@pytest.mark.parametrize("shape", [(), (6,), (4, 1)])
def test_an_array_as_scale_broadcasts(device, shape):
    w, scale = torch.randn(6, 4, device=device), torch.rand(shape, device=device).half() + 1
    assert torch.equal(weft.view(w).permute(1, 0).copy(scale=scale, scale_op="divide"), w.T / scale.float())


def test_a_scale_that_does_not_broadcast_is_refused():
    with pytest.raises(ValueError, match=r"shape \[3\], which does not broadcast to \[3, 2\]"):
        weft.view(np.ones((3, 2))).copy(scale=np.ones(3))


def test_scales_and_pad_values_need_one_kernel(compiles):
    view = weft.view(np.full(2, 3, "i2")).pad(0, right=1)
    for n in range(12):
        assert view.copy(scale=n, pad_value=-n).tolist() == [3 * n, 3 * n, -n]
    assert compiles() == 1
    with pytest.raises(weft.RequestError, match="pad_value"):
        view.copy(scale=1, pad_value=0.5)


@pytest.mark.parametrize(
    ("dtype", "value"), [("?", True), ("u8", 2**64 - 1), ("i8", 1 - 2**63), ("u8", 2**63), ("f4", 2**70)]
)
def test_any_value_of_a_type_can_pad(dtype, value):
    assert weft.view(np.zeros(1, dtype)).pad(0, right=1).copy(pad_value=value).tolist() == [0, value]


def test_pytorchs_names_for_pad_modes():
    view = weft.view(np.arange(3, dtype="u1"))
    assert view.pad(0, 2, mode="replicate").copy().tolist() == [0, 0, 0, 1, 2]
    assert view.pad(0, 2, mode="circular").copy().tolist() == [1, 2, 0, 1, 2]


def test_none_stands_for_a_default():
    view = weft.view(np.arange(5, dtype="i2"))
    assert view.slice(0, None, 3, None).copy().tolist() == [0, 1, 2]
    assert view.pad(0, None, 2, multiple=None, mode=None).shape == (7,)


@pytest.mark.parametrize("value", [1j, np.complex64(1j), "one", np.ones(2)])
def test_what_is_no_real_number_cannot_pad(value):
    with pytest.raises(TypeError, match="pad value must be a real number"):
        weft.view(np.ones(2, "f4")).pad(0, 1).copy(pad_value=value)


def test_calls_that_interrupt_each_other_keep_their_own_positions(monkeypatch):
    """As threads would, while the first call at a new position learns which numbers move."""
    view, numbers_of = weft.view(np.arange(7, dtype="i2")), weft._renumber.numbers_of
    waiting, results = [(4, 7), (1, 3)], []

    def interrupted(request):
        if waiting:
            with monkeypatch.context() as patch:
                patch.setattr(weft._renumber, "numbers_of", numbers_of)
                results.append(view.slice(0, *waiting.pop()).copy().tolist())
        return numbers_of(request)

    view.slice(0, 0, 2).copy()
    monkeypatch.setattr(weft._renumber, "numbers_of", interrupted)
    results.append(view.slice(0, 2, 4).copy().tolist())
    assert results == [[1, 2], [4, 5, 6], [2, 3]]
