"""A stream of shapes compiles a handful of kernels, and every result is right."""

import random

import einops
import numpy as np
import pytest
import torch

import weft
from weft import _variables


def test_a_thousand_token_counts(device, compiles):
    x = torch.randn(1000, 3, 4, device=device)
    for count in range(1, 1001):
        assert torch.equal(weft.rearrange(x[:count], "t h d -> h t d"), x[:count].transpose(0, 1))
    assert compiles() == 4  # two fixed, one for any count, and one for any shape


def test_several_lengths_and_strides_changing_at_once(device, compiles):
    generator, pattern = random.Random(1), "(h p) w -> w p h"
    for _ in range(100):
        h, w, spare = generator.randint(2, 30), generator.randint(2, 30), generator.randint(1, 9)
        x = torch.randn(h * 3, w + spare, device=device)[:, :w]
        assert torch.equal(weft.rearrange(x, pattern, p=3), einops.rearrange(x, pattern, p=3))
    assert compiles() == 4


def test_numbers_in_the_chain_and_the_scale(device, compiles):
    x = torch.randn(41, device=device)
    for n in range(1, 41):
        result = weft.view(x).roll(0, -n).slice(0, end=n).repeat("a -> a n", n=n).copy(scale=n / 7)
        assert torch.equal(result, (x.roll(-n)[:n, None] * (n / 7)).expand(n, n))
    # The slice's end and the new axis have been equal, which a further kernel does not assume.
    assert compiles() == 5


def test_a_strided_destination_whose_strides_change(device, compiles):
    for n in range(2, 30):
        x, whole = torch.randn(n, n, device=device), torch.zeros(n, 2 * n + 1, device=device)
        weft.contiguous(x, out=whole[:, :n])
        assert torch.equal(whole[:, :n], x)
        assert not whole[:, n:].any()
    assert compiles() == 4


def test_a_destination_that_is_free_of_clashes_only_at_its_own_strides(device):
    x = torch.randn(3, 2, device=device)
    for scale in (2, 3, 5, 7):
        out = torch.zeros(8 * scale, device=device).as_strided((3, 2), (2 * scale, 3 * scale))
        assert torch.equal(weft.contiguous(x, out=out), x)


def test_no_call_compiles_once_there_is_a_general_kernel(device, compiles):
    def check(*shape):
        x = torch.randint(0, 99, shape, dtype=torch.int16, device=device)
        assert torch.equal(weft.rearrange(x, "n h w -> w n h"), x.permute(2, 0, 1))

    for side in (8, 16, 32):
        check(2, side, side)
    before = compiles()
    for shape in ((2, 8, 24), (5, 3, 7), (1, 1, 1), (1, 70001, 2), (3, 0, 3)):
        check(*shape)
    assert compiles() == before


def test_numbers_too_large_for_a_variable_and_zeros_of_both_signs():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    for shift in (1, 2, 4, 2**63 - 1):
        assert np.array_equal(weft.view(x).roll(1, shift).copy(), np.roll(x, shift % 3, 1))
    for zero in (0.0, -0.0):
        assert np.signbit(weft.view(x + 1).copy(scale=zero)).all() == np.signbit(zero)


def test_a_hot_shape_gets_its_own_kernel(device, compiles, monkeypatch):
    monkeypatch.delenv("WEFT_TIERS")
    for rows in [3, 4] + [5] * 300:
        x = torch.randint(0, 99, (rows, 7), dtype=torch.int8, device=device)
        assert torch.equal(weft.rearrange(x, "hot shape -> shape hot"), x.t())
    weft.wait_for_tiers()
    assert compiles() == 5
    assert torch.equal(weft.rearrange(x, "hot shape -> shape hot"), x.t())


def test_a_compiled_kernel_is_specialised_on_request(device):
    kernel = weft.compile({"vars": {"n": {"max": 99}}, "src": {"dtype": "f32", "shape": ["n"]}})
    x, y = torch.randn(41, device=device)[1:], torch.zeros(40, device=device)
    kernel.specialize(src=x, dst=y, n=40)
    kernel.specialize(src=x, dst=y, n=40)
    kernel(src=x, dst=y, n=40)
    assert (kernel.tiers, torch.equal(x, y)) == (1, True)


def test_a_cache_write_never_compiles_in_mid_generation(device, compiles):
    cache, token = torch.zeros(2, 70000, 4, device=device), torch.randn(2, 1, 4, device=device)

    def write(position):
        weft.view(cache).slice(1, begin=position, end=position + 1).assign(token)
        assert torch.equal(cache[:, position : position + 1], token)

    for position in range(3):
        write(position)
    before = compiles()
    for position in (1023, 1024, 1025, 69999):
        write(position)
    assert compiles() == before


@pytest.fixture
def served(monkeypatch):
    """The plan of each kernel that a new set of families hands out."""
    load, kernel_for, plans, served = _variables.load, _variables.Family.kernel_for, {}, []

    def noting_load(*arguments):
        loaded = load(*arguments)
        plans[loaded.code] = loaded.plan
        return loaded

    def noting_kernel_for(*arguments):
        code, values = kernel_for(*arguments)
        served.append(plans[code])
        return code, values

    monkeypatch.setattr(_variables, "_families", {})
    monkeypatch.setattr(_variables, "load", noting_load)
    monkeypatch.setattr(_variables.Family, "kernel_for", noting_kernel_for)
    return served


def join_channels(x):
    arrays = [x, x[:, :1].clone()]
    return weft.cat(arrays, 1), torch.cat(arrays, 1)


def pick_columns(x):
    columns = torch.randperm(x.shape[1], device=x.device)[1:]
    return weft.view(x).gather(1, columns).copy(), x[:, columns]


def write_pages(x):
    cache = x.new_zeros(9, x.shape[1] // 4, 16, 4)
    slots = torch.randperm(9 * 16, device=x.device)[: len(x)]
    weft.view(cache).rearrange("p d t x -> (p t) (d x)").gather(0, slots).assign(x)
    return einops.rearrange(cache, "p d t x -> (p t) (d x)")[slots], x


def add_columns(x):
    sums = x.new_zeros(len(x))
    weft.view(sums).insert(1, x.shape[1]).assign(x, add=True)
    return sums, x.sum(1)


@pytest.mark.parametrize(
    ("call", "width", "schedule"),
    [
        (join_channels, 3, "shuffle=join"),
        (pick_columns, 48, "shuffle=gather"),
        (write_pages, 32, "page=16"),
        (add_columns, 12, "terms=12"),
    ],
)
def test_a_changing_count_of_rows_keeps_a_schedule_that_needs_their_width(
    device, compiles, served, call, width, schedule
):
    def check(*shape):
        assert torch.equal(*call(torch.randint(0, 99, shape, device=device).float()))

    for rows in (70, 71, 73, 90):
        check(rows, width)
    assert schedule in served[-1]
    before = compiles()
    check(60, width + 4)
    assert compiles() == before
