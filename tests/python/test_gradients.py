"""Chains and their derivatives, against PyTorch."""

import os
import random

import pytest
import torch
import torch.nn.functional as F

import weft
from weft._adjoint import Sum, route_of


def rows(x):
    return torch.tensor([3, 0, 3, 1], device=x.device)


def swizzled(x):
    row, column = torch.arange(4, device=x.device)[:, None], torch.arange(8, device=x.device)
    return x[row, column ^ row]


# On a 4 x 8 matrix: weft's chain, and the same in PyTorch.
CHAINS = {
    "pad": (lambda v, x: v.pad(1, 1, 2).permute(1, 0), lambda x: F.pad(x, (1, 2)).T),
    "reflect": (lambda v, x: v.pad(-1, 3, 2, mode="reflect"), lambda x: F.pad(x, (3, 2), "reflect")),
    "slice": (
        lambda v, x: v.slice(1, 1, step=3).flip(0).roll(1, -1),
        lambda x: x[:, 1::3].flip(0).roll(-1, 1),
    ),
    "merge": (
        lambda v, x: v.unmerge(1, [-1, 2]).merge([2, 0]).vectorize(1, 2),
        lambda x: x.view(4, 4, 2).permute(2, 0, 1).reshape(8, 4)[:, ::2],
    ),
    "embed": (lambda v, x: v.embed(1, [3, 4], [2, 1]), lambda x: x.unfold(1, 4, 2)),
    "insert": (lambda v, x: v.freeze(0, 2).insert(0, 3).modulo(1, 16), lambda x: x[2].repeat(3, 2)),
    "xor": (lambda v, x: v.xor(0, 1), swizzled),
    "fragment": (
        lambda v, x: v.fragment(1, 1, 2),
        lambda x: x.view(4, 2, 2, 2).transpose(1, 2).reshape(4, 2, 4),
    ),
    "gather": (lambda v, x: v.gather(0, rows(x)).rearrange("a b -> (b a)"), lambda x: x[rows(x)].T.flatten()),
    "repeat": (lambda v, x: v.repeat("a b -> (a n) b", n=3), lambda x: x.repeat_interleave(3, 0)),
}


@pytest.mark.parametrize("name", CHAINS)
def test_values_and_gradients(device, name):
    chain, reference = CHAINS[name]
    x = torch.randn(4, 8, device=device, requires_grad=True)
    view, expected = chain(weft.view(x), x), reference(x)
    assert view.shape == expected.shape
    result = view.copy()
    assert torch.equal(result, expected)
    weights = torch.randint_like(result, 1, 100)  # whole numbers add exactly in any order
    assert torch.equal(*(torch.autograd.grad(y, x, weights)[0] for y in (result, expected)))


def test_a_gradient_is_scaled_converted_and_summed_in_full_precision(device):
    x = torch.ones(2, dtype=torch.bfloat16, device=device, requires_grad=True)
    weft.view(x).insert(0, 1024).copy(dtype="f32", scale=4, scale_op="divide").sum().backward()
    assert x.grad.tolist() == [256, 256]  # a sum in bf16 would stop at 64


def test_a_gradient_is_never_silently_lost():
    x, out = torch.randn(3, 4, requires_grad=True), torch.empty(3, 4)
    kernel = weft.compile({"src": {"dtype": "f32", "shape": [3, 4]}}, target="host")
    for call in (
        lambda: weft.contiguous(x, out=out),
        lambda: weft.contiguous(out, out=x),
        lambda: weft.contiguous(x, dtype=torch.int32),
        lambda: weft.view(out).assign(x),
        lambda: weft.view(out).copy(scale=x[0, 0]),
        lambda: kernel(src=x, dst=out),
        lambda: kernel(src=x, dst=out.numpy()),
        lambda: weft.view(x, "i32").copy(),
        lambda: weft.formula("out[i, j] = x[i, j]", x=x, out=out),
    ):
        with pytest.raises(RuntimeError, match="requires a gradient"):
            call()
    with torch.no_grad():
        assert torch.equal(weft.contiguous(x, out=out), x)
        assert not weft.contiguous(x).requires_grad


def random_chain(generator, view):
    for _ in range(generator.randint(2, 4)):
        shape = view.shape
        dim = generator.randrange(len(shape))
        n, pick = shape[dim], generator.randint
        steps = [generator.choice([-2, -1, 0, 1, 1, 2, 3]) for _ in range(2)]
        mode = generator.choice(["constant", "edge", "wrap", "reflect", "symmetric"])
        view = generator.choice(
            [
                view.embed(dim, [pick(1, 5), pick(1, 4)], steps, pick(-1, n), mask=True),
                view.pad(dim, pick(0, n - 1), pick(0, n - 1), mode=mode),
                view.modulo(dim, pick(1, 9), pick(1, n)),
                view.insert(dim - len(shape), pick(1, 3)).merge(dim + 1, dim),
                view.pad(dim, multiple=2).unmerge(dim, [-1, 2]).flip(dim),
                view.slice(dim, pick(0, n - 1), step=pick(1, 3)).roll(dim, pick(-9, 9)),
                view.insert(0, 2).freeze(dim + 1, pick(0, n - 1)),
                view.repeat("a ... -> ... (2 a)"),
            ]
        )
    return view


@pytest.mark.parametrize("seed", range(int(os.environ.get("WEFT_TEST_CHAINS", 12))))
def test_the_gradient_of_a_random_chain_sums_the_places_that_read_each_element(device, seed):
    x = torch.arange(1.0, 21, device=device).view(4, 5).requires_grad_()
    view = random_chain(random.Random(seed), weft.view(x))
    result = view.copy()  # each element's number, or 0 in padding
    weights = torch.randint_like(result, 1, 100)
    expected = x.new_zeros(21).index_add_(0, result.detach().long().flatten(), weights.flatten())[1:]
    assert torch.equal(torch.autograd.grad(result, x, weights)[0].flatten(), expected)
    assert random_chain(random.Random(seed), weft.view(x.to("meta"))).copy().shape == view.shape


@pytest.mark.parametrize("name", ["embed", "insert", "reflect", "repeat"])
def test_repeats_and_windows_need_no_atomics(name):
    view = CHAINS[name][0](weft.view(torch.empty(4, 8)), None)
    assert isinstance(route_of(view._steps, view._numbers, (4, 8)), Sum)


def test_a_few_long_sums_are_made_in_pieces(device):
    x, weights = (
        torch.ones(2, 3, device=device, requires_grad=True),
        torch.randint(9, (3, 1031, 2), device=device),
    )
    weft.repeat(x, "a b -> b n a", n=1031).backward(weights.float())
    assert torch.equal(x.grad, weights.sum(1).T.float())


def test_a_table_is_summed_in_order_when_pytorch_asks_for_determinism(device, monkeypatch):
    x, table = (
        torch.ones(3, 2, device=device, requires_grad=True),
        torch.randint(-1, 3, (5000,), device=device),
    )
    result = weft.view(x).gather(0, table).copy(scale=2)
    weights = torch.randn_like(result)
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    first, second = (torch.autograd.grad(result, x, weights, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, second)
    expected = x.new_zeros(4, 2).index_put_((table,), 2 * weights, accumulate=True)[:3]
    torch.testing.assert_close(first, expected, rtol=0, atol=1e-2)


def test_complex_gradients(device):
    x = torch.tensor([1 + 2j, 3 - 1j], device=device, requires_grad=True)
    weft.repeat(x, "n -> n 3").backward(torch.full((2, 3), 1 - 1j, device=device).conj())
    assert x.grad.tolist() == [3 + 3j, 3 + 3j]


def test_a_gradient_with_no_storage(device):
    x = torch.randn(4, 8, device=device, requires_grad=True)
    weft.rearrange(x, "a b -> b a").sgn().sum().backward()
    assert torch.equal(x.grad, torch.zeros_like(x))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: weft.view(x).pad(0, 1, 0).embed(0, [2, 2], [1, 1]).copy(scale=3, pad_value=7),
        lambda x: weft.view(x).copy(scale=torch.tensor([2.0, 4, 8], device=x.device), scale_op="divide"),
        lambda x: weft.unpack(weft.cat([x, torch.ones_like(x), x], 1), [(4,), (1, -1)], "a *")[1],
    ],
)
def test_forward_mode_and_second_derivatives(device, call):
    x = torch.randn(2, 3, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(call, x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(call, x, check_fwd_over_rev=True, check_batched_grad=True)


def test_hessians_by_every_road(device):
    def cubes(x):
        return (weft.repeat(x, "n -> n 2") ** 3).sum()

    x, func = torch.tensor([1.0, 2.0], device=device), torch.func
    roads = func.hessian(cubes), func.jacrev(func.jacrev(cubes)), func.jacfwd(func.jacfwd(cubes))
    for hessian in (torch.autograd.functional.hessian(cubes, x), *(road(x) for road in roads)):
        assert hessian.tolist() == [[12, 0], [0, 24]]


def test_overwriting_a_saved_tensor_fails_the_backward_pass():
    x, factor = torch.ones(3, 4, requires_grad=True), torch.ones(3, 4)
    loss = (x * factor).sum()
    weft.contiguous(torch.zeros(3, 4), out=factor)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_position_that_moves_on_does_not_move_the_gradient():
    x, position = torch.zeros(3, requires_grad=True), torch.tensor(0)
    picked = weft.view(x).freeze(0, position).copy()
    position += 2
    picked.backward()
    assert x.grad.tolist() == [1, 0, 0]


def test_a_number_with_a_tangent_is_refused():
    view, one = weft.view(torch.ones(2)).pad(0, 1), torch.ones(())
    with pytest.raises(RuntimeError, match="requires a gradient"):
        torch.func.jvp(lambda value: view.copy(pad_value=value), (one,), (one,))


def test_a_chain_with_more_numbers_than_a_formula_takes_is_added_atomically():
    view = weft.view(torch.empty([2] * 6))
    for dim in reversed(range(6)):
        view = view.pad(dim, 1, 1).embed(dim, [2, 2], [2, 1])
    view = view.merge(*range(12)).roll(0, 1)
    assert route_of(view._steps, view._numbers, (2,) * 6) == "atomic"
