"""Streams, graphs, devices and CuPy. A slow producer makes a launch on the wrong stream read stale data."""

import numpy as np
import pytest
import torch

import weft

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

PATTERN = "a b -> b a"
REQUEST = {"src": {"dtype": "f32", "shape": [300, 500], "chain": [{"op": "rearrange", "pattern": PATTERN}]}}


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy", reason="needs CuPy")


@pytest.fixture
def x():
    """Zeros, with the kernels loaded already, so that a launch is prompt."""
    x = torch.zeros(300, 500, device="cuda")
    weft.compile(REQUEST)(src=x, dst=weft.rearrange(x, PATTERN))
    x.add_(0)
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    return x


def add_one_late(x, stream):
    with torch.cuda.stream(stream):
        torch.cuda._sleep(100_000_000)
        x.add_(1)


def all_ones(y):
    torch.cuda.synchronize()
    return bool((y == 1).all())


def test_the_current_stream(x):
    side, kernel, out = torch.cuda.Stream(), weft.compile(REQUEST), torch.empty_like(x)
    add_one_late(x, side)
    with torch.cuda.stream(side):
        y = weft.rearrange(x, PATTERN)
        kernel(src=x, dst=out)
    assert all_ones(y)
    assert all_ones(out)


@pytest.mark.parametrize("form", [lambda stream: stream, lambda stream: stream.cuda_stream])
def test_a_given_stream(x, form):
    side, kernel, out = torch.cuda.Stream(), weft.compile(REQUEST), torch.empty_like(x)
    add_one_late(x, side)
    y = weft.rearrange(x, PATTERN, stream=form(side))
    kernel(src=x, dst=out, stream=form(side))
    assert all_ones(y)
    assert all_ones(out)


def test_a_dlpack_producer_makes_our_stream_wait(x):
    class Producer:
        __dlpack__, __dlpack_device__ = x.__dlpack__, x.__dlpack_device__

    side, kernel, out = torch.cuda.Stream(), weft.compile(REQUEST), torch.empty_like(x)
    add_one_late(x, torch.cuda.current_stream())
    kernel(src=Producer(), dst=out, stream=side)
    assert all_ones(out)


def test_graph_capture_even_of_a_first_call(x):
    graph, kernel, out = torch.cuda.CUDAGraph(), weft.compile(REQUEST), torch.empty(500, 300, device="cuda")
    with torch.cuda.graph(graph):
        kernel(src=x, dst=out)
        y = weft.rearrange(out, "(a p) b -> b p a", p=5)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert torch.equal(y, x.view(300, 100, 5).transpose(1, 2))


def test_an_input_that_is_freed_at_once_lasts_until_its_stream_has_read_it(x):
    side, source = torch.cuda.Stream(), torch.ones_like(x)
    torch.cuda.synchronize()
    add_one_late(x, side)
    y = weft.rearrange(source, PATTERN, stream=side)
    del source
    torch.zeros_like(x)
    assert all_ones(y)


def test_pinned_memory_is_read_and_written_in_place_and_lasts(x):
    pinned, out = torch.ones(300, 500).pin_memory(), torch.zeros(500, 300).pin_memory()
    y = weft.rearrange(pinned, PATTERN, out=x.new_empty(500, 300)).zero_()
    add_one_late(x, torch.cuda.current_stream())
    weft.rearrange(pinned, PATTERN, out=y)
    del pinned
    torch.empty(300, 500, pin_memory=True).zero_()
    weft.contiguous(y, out=out.numpy())
    assert all_ones(out)


def test_a_scale_on_the_device_and_a_list_of_parts_are_captured(x):
    scale, parts, graph = x.new_ones(()), [x.new_zeros(8) for _ in range(3)], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = weft.view(x[:3, :8]).copy(scale=scale)
        weft.formula("parts[l, i] = y[l, i]", y=y, parts=parts)
    x.fill_(4)
    scale.fill_(0.25)
    graph.replay()
    assert all_ones(torch.stack(parts))


def test_torch_compile_replays_graphs(x):
    def step(x, parts):
        y = weft.rearrange(x + 1, PATTERN)
        weft.formula("parts[l, i] = parts[l, i] + y[l, i]", axes={"l": 2}, y=y, parts=parts)
        return y * 2

    parts, compiled = (
        [x.new_zeros(300), x.new_zeros(300)],
        torch.compile(step, mode="reduce-overhead", fullgraph=True),
    )
    for part in parts:
        torch._dynamo.mark_static_address(part)
    for number in range(4):
        assert all_ones(compiled(x + number, parts) - 2 * number - 1)
    assert all_ones(torch.stack(parts) - 9)
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def test_devices_are_checked(x):
    with pytest.raises(ValueError, match=r"dst is on the CPU, but src is on .* only if it is pinned"):
        weft.compile(REQUEST)(src=x, dst=np.empty((500, 300), "f4"))
    with pytest.raises(ValueError, match="compiled for host"):
        weft.compile(REQUEST, target="host")(src=x, dst=torch.empty_like(x))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_device_that_is_not_current():
    x = torch.randn(300, 500, device="cuda:1")
    y = x.new_empty(500, 300)
    weft.compile(REQUEST)(src=x, dst=y)
    assert torch.equal(y, x.T)
    assert torch.equal(weft.rearrange(x, PATTERN), y)
    assert torch.cuda.current_device() == 0


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_cupy_arrays_and_streams(cupy, x):
    side, array = cupy.cuda.Stream(non_blocking=True), cupy.from_dlpack(x)
    add_one_late(x, torch.cuda.ExternalStream(side.ptr))
    with side:
        results = [weft.rearrange(array, PATTERN)]
    results += [weft.rearrange(array, PATTERN, stream=stream) for stream in (side, side.ptr)]
    side.synchronize()
    assert all(type(y) is cupy.ndarray and (y.get() == 1).all() for y in results)

    numbers = np.arange(35, dtype="i2").reshape(5, 7)
    assert np.array_equal(weft.contiguous(cupy.asarray(numbers)[::-1, ::2]).get(), numbers[::-1, ::2])
    pinned = pytest.importorskip("cupyx").empty_pinned(numbers.shape, "i2")
    weft.contiguous(cupy.asarray(numbers), out=pinned)
    cupy.cuda.Device().synchronize()
    assert np.array_equal(pinned, numbers)
    with side, pytest.raises(ValueError, match="different current streams"):
        weft.contiguous(array, out=torch.empty_like(x))
