"""Every entry point under PyTorch's compiler, tracers and transforms."""

import io
import sys

import numpy as np
import pytest
import torch
import torch._inductor.config
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode

import weft

REQUEST = {
    "vars": {"T": {"max": 64}, "k": {"type": "float"}},
    "src": {"dtype": "f32", "shape": ["T", 6], "chain": [{"op": "pad", "dim": 0, "right": "T % 2 + 1"}]},
    "scale": "k",
}


def linear(x):
    """The calls that have derivatives, on [T, 6]."""
    heads = weft.rearrange(x, "t (h d) -> h t d", h=2)
    windows = weft.view(heads)[:, 1:].pad(1, 1, x.shape[0]).embed(2, [2, 2], [1, 1])
    packed, shapes = weft.pack([windows.copy(scale=0.5), weft.repeat(heads, "h t d -> h (2 t) d")], "h t *")
    first, second = weft.unpack(packed, shapes, "h t *")
    pooled = weft.reduce(weft.stack([second, second * 2], -1), "h t d s -> t h", "max")
    return weft.cat([pooled, weft.contiguous(first[0, :, 0], dtype=torch.float64)], 1)


def writing(x, cache, kernel):
    """Those that write into arrays."""
    slots = torch.arange(x.shape[0], device=x.device) * 2
    weft.view(cache[1:]).gather(0, slots).assign(x, scale=x[0])
    padded = x.new_empty(kernel.shape(T=x.shape[0]))
    kernel(src=x, dst=padded, k=2.0)
    turned = x.new_empty(weft.view(padded).permute(1, 0).shape)
    weft.rearrange(padded, "t c -> c t", out=turned)
    weft.formula("y[c, t] = y[c, t] - max_over(x[u, c], u) * k + n", x=x, y=turned, k=0.5, n=x.shape[0])
    return turned


@pytest.fixture(scope="module")
def everything():
    kernel = weft.compile(REQUEST)
    return lambda x, cache: (linear(x), writing(x, cache, kernel))


def arguments(device, tokens):
    return torch.randn(tokens, 6, device=device), torch.zeros(20, 6, device=device)


def assert_same(traced, everything, device, tokens):
    x, cache = arguments(device, tokens)
    other = cache.clone()
    torch.testing.assert_close((*traced(x, cache), cache), (*everything(x, other), other), rtol=0, atol=0)
    assert cache.any()


def backend(device):
    """Inductor would spend most of the suite's time in the C++ compiler."""
    return "inductor" if device == "cuda" else "aot_eager"


def test_one_graph_serves_every_length(everything, device):
    counter = CompileCounterWithBackend(backend(device))
    compiled = torch.compile(everything, fullgraph=True, dynamic=True, backend=counter)
    for tokens in (5, 8, 9):
        assert_same(compiled, everything, device, tokens)
    assert counter.frame_count == 1


def write_two_views(cache, x):
    weft.formula(
        "keys[t] = x[t]\rvalues[t] = 2 * x[t]", x=x, keys=cache[0], values=cache[1, 1:], axes={"t": 2}
    )


def write_and_keep_the_old(cache, x):
    old = cache.clone()
    weft.contiguous(x, out=cache[1])
    return old * 2


@pytest.mark.parametrize(
    ("write", "dynamic"), [(write_two_views, False), (write_two_views, True), (write_and_keep_the_old, False)]
)
@torch._inductor.config.patch(force_disable_caches=True)
def test_inductor_writes_a_view_of_a_view_in_its_place(device, write, dynamic):
    compiled = torch.compile(write, fullgraph=True, dynamic=dynamic)
    x, layers = torch.randn(5, device=device), torch.randn(6, 3, 5, device=device)
    expected = layers.clone()
    for layer in (1, 2):
        torch.testing.assert_close(compiled(layers[layer], x), write(expected[layer], x), rtol=0, atol=0)
        assert torch.equal(layers, expected)


def test_a_compiled_write_into_a_view_of_another_type(device):
    def write(z, x):
        weft.contiguous(x, out=torch.view_as_real(z)[1, :, 1])

    x, z = torch.randn(3, device=device), torch.zeros(2, 3, dtype=torch.complex64, device=device)
    torch.compile(write, fullgraph=True, backend="aot_eager")(z, x)
    assert torch.equal(z[1], x * 1j) and not z[0].any()


def test_a_compiled_backward_pass(device):
    compiled = torch.compile(linear, fullgraph=True, dynamic=True, backend=backend(device))
    for tokens in (5, 8):
        x = torch.randn(tokens, 6, device=device, requires_grad=True)
        torch.testing.assert_close(*(torch.autograd.grad(f(x).square().sum(), x) for f in (compiled, linear)))


def test_the_first_call_of_a_process_may_be_compiled(run):
    program = """import weft, torch
def f(x):
    y = torch.empty_like(x)
    weft.compile({"src": {"dtype": "i64", "shape": [2], "chain": [{"op": "flip", "dim": 0}]}})(src=x, dst=y)
    return y
print(torch.compile(f, fullgraph=True, backend="eager")(torch.arange(2)))"""
    assert run(sys.executable, "-c", program).stdout == "tensor([1, 0])\n"


@pytest.mark.parametrize("strict", [False, True])
def test_export(everything, device, strict):
    class Model(torch.nn.Module):
        def forward(self, x, cache):
            return everything(x, cache)

    shapes = {"x": {0: torch.export.Dim.DYNAMIC}, "cache": None}
    exported, file = (
        torch.export.export(Model(), arguments(device, 5), dynamic_shapes=shapes, strict=strict),
        io.BytesIO(),
    )
    torch.export.save(exported, file)
    assert_same(torch.export.load(file).module(), everything, device, 8)


@pytest.mark.parametrize("options", [{}, {"pre_dispatch": True}, {"tracing_mode": "symbolic"}])
def test_make_fx(everything, device, options):
    everything(*arguments(device, 5))  # a plan that is at hand must not be launched unseen
    graph = make_fx(everything, **options)(*arguments(device, 5))
    assert_same(graph, everything, device, 8 if "tracing_mode" in options else 5)


def test_meta_and_fake_tensors_have_the_real_shapes(everything, device):
    def outline(results):
        return [(y.shape, y.stride(), y.dtype) for y in results]

    expected = outline(everything(*arguments(device, 5)))
    assert outline(everything(*arguments("meta", 5))) == expected
    with FakeTensorMode():
        assert outline(everything(*arguments(device, 5))) == expected
        with pytest.raises(weft.RequestError, match=r"on shape \[6\]"):
            weft.rearrange(torch.empty(6), "(a b) -> a b", b=7)


def test_vmap(everything, device):
    x, cache = torch.randn(5, 3, 6, device=device), torch.zeros(3, 20, 6, device=device)
    other = cache.clone()
    expected = [
        torch.stack(each)
        for each in zip(*map(everything, x.transpose(0, 1).contiguous(), other), strict=True)
    ]
    torch.testing.assert_close((*torch.vmap(everything, (1, 0))(x, cache), cache), (*expected, other))
    with pytest.raises(RuntimeError, match="into one tensor"):
        torch.vmap(everything, (1, None))(x, cache[0])


def test_vmap_over_tables(device):
    x, tables = torch.randn(5, 2, device=device), torch.randint(5, (3, 4), device=device)
    assert torch.equal(torch.vmap(lambda table: weft.view(x).gather(0, table).copy())(tables), x[tables])


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "weft" and "shape" not in operator.__name__:
            self.calls.setdefault(operator, args)
        return operator(*args, **(kwargs or {}))


def test_opcheck(everything, device):
    x, cache = arguments(device, 5)
    with Recorder() as recorder:
        everything(x, cache)
        linear(x.requires_grad_()).sum().backward()
    names = {operator.__name__.removesuffix(".default") for operator in recorder.calls}
    assert names == {"copy", "copy_transposed", "cat", "split", "assign", "formula", "launch"}
    for operator, args in recorder.calls.items():
        learns = not operator._schema.is_mutable
        fresh = torch.utils._pytree.tree_map_only(
            torch.Tensor, lambda t, learns=learns: t.detach().clone().requires_grad_(learns), args
        )
        torch.library.opcheck(operator, fresh)


def test_a_wrapper_subclass_gets_the_operator(device):
    a, b = torch.randn(2, 3, 4, device=device)
    result = weft.rearrange(TwoTensor(a[1:], b.clone()[:2].as_strided((2, 4), (4, 1), 4)), "a b -> b a")
    assert torch.equal(result.a, a[1:].T)
    assert torch.equal(result.b, b[1:].T)


def test_a_plain_subclass_keeps_its_type(device):
    class Tagged(torch.Tensor):
        pass

    x = torch.randn(3, 4, device=device)
    result = weft.rearrange(x.as_subclass(Tagged), "a b -> b a")
    assert type(result) is Tagged
    assert torch.equal(result, x.T)


def test_a_functional_collectives_result_is_waited_for(tmp_path):
    from torch.distributed import _functional_collectives as collectives

    torch.distributed.init_process_group("gloo", init_method=f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        x = torch.randn(3, 4)
        reduced = collectives.all_reduce(x, "sum", torch.distributed.group.WORLD)
        assert torch.equal(weft.rearrange(reduced[1:], "a b -> b a"), x[1:].T)
    finally:
        torch.distributed.destroy_process_group()


def test_lazy_conjugates_and_negations_are_resolved(device):
    x = torch.randn(3, dtype=torch.complex64, device=device)
    for lazy in (x, x.conj(), x.imag, x.conj().imag):
        assert torch.equal(weft.contiguous(lazy), lazy)


def test_layers_are_scripted_and_traced(device):
    layers = weft.layers.torch
    model = torch.nn.Sequential(
        layers.Rearrange("b (c d) -> d b c", d=2), layers.Reduce("d b c -> c d", "sum")
    )
    x, other = torch.randn(2, 3, 4, device=device)
    assert repr(model[0]) == "Rearrange('b (c d) -> d b c', d=2)"
    for form in (
        model,
        torch.jit.script(model),
        torch.jit.trace(model, other),
        torch.fx.symbolic_trace(model[0]),
    ):
        y = form(x)
        torch.testing.assert_close(y if y.ndim == 2 else model[1](y), x.view(3, 2, 2).sum(0))


def test_integers_may_be_symbolic_wherever_they_stand():
    def call(x, n, rest):
        view = weft.view(x)[n].modulo(0, 2 * n).embed(0, [2, 4], [1, 1], n, mask=True).merge(rest)
        kernel = weft.compile({"src": {"dtype": "f32", "shape": [n, 4]}})
        return view.unmerge(1, [rest, 2]).copy().shape, kernel.shape()

    compiled = torch.compile(call, fullgraph=True, dynamic=True, backend="eager")
    assert compiled(torch.empty(5, 3, device="meta"), 3, -1) == ((2, 2, 2), (3, 4))


@pytest.mark.parametrize("waived", [False, True])
def test_an_operator_reads_before_it_writes(waived):
    """Inductor drops the clone in `assign(x.clone())`, and hands the operator one tensor twice."""
    graph = make_fx(lambda x, y: weft.view(y).flip(0).assign(x, allow_overlap=waived))(*torch.zeros(2, 900))
    x = torch.arange(900.0)
    graph(x, x)
    assert torch.equal(x, torch.arange(900.0).flip(0))


def test_numpys_arrays_stay_numpys_under_the_compiler():
    def call(x):
        (piece,) = weft.unpack(weft.stack([x]), [(1,)], "* a")
        return weft.contiguous(piece), weft.reduce(x, "a -> a", lambda y, dims: y.sum(dims))

    x = np.ones(3, "f4")
    results = torch.compile(call, fullgraph=True, backend="eager")(x)
    assert [(type(y), y.tolist()) for y in results] == [(np.ndarray, [[1, 1, 1]]), (np.ndarray, [1, 1, 1])]


def test_a_numpy_array_goes_with_a_subclass_or_a_mode_but_not_into_a_graph():
    class Tagged(torch.Tensor):
        pass

    x, out = torch.ones(3), np.zeros(3, "f4")
    assert weft.contiguous(x.as_subclass(Tagged), out=out).tolist() == [1, 1, 1]
    with Recorder():
        assert weft.contiguous(2 * x, out=out).tolist() == [2, 2, 2]
    for call in (
        make_fx(lambda x: weft.contiguous(x, out=out)),
        lambda x: weft.contiguous(TwoTensor(x, x), out=out),
    ):
        with pytest.raises(TypeError, match="takes no ndarray"):
            call(x)


def test_mixed_types_go_straight_to_the_results():
    arrays, out = [torch.tensor([4099]), torch.ones(1).half()], torch.zeros(2, dtype=torch.int64)
    with Recorder():
        assert weft.cat(arrays, out=out).tolist() == [4099, 1]
        assert weft.rearrange(arrays, "k n -> k n", dtype=out.dtype).tolist() == [[4099], [1]]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: torch.vmap(lambda row: weft.view(row).flip(-2).copy())(x), "no dimension -2"),
        (lambda x: torch.vmap(lambda row: weft.view(row).copy(scale=x))(x), "does not broadcast"),
        (lambda x: weft.contiguous(x.to("meta"), out=x), "meta tensor"),
        (lambda x: torch.jit.trace(lambda y: weft.contiguous(y, out=y + 1), x), "would drop"),
        (lambda x: torch.jit.trace(lambda y: weft.view(y).roll(0, y.size(0)).copy(), x), "cannot record"),
        (lambda x: make_fx(lambda y: weft.view(y).pad(0, 1).copy(pad_value=y[0, 0]))(x), "get value out"),
    ],
)
def test_what_a_transform_would_get_wrong_is_refused(call, cause):
    with pytest.raises((RuntimeError, ValueError), match=cause):
        call(torch.ones(2, 3))


def test_another_frameworks_array_breaks_the_graph():
    class Producer:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

        __dlpack__ = None

    def call(x, producer):
        return weft.contiguous(producer, out=x + 1) + x

    assert (
        torch.compile(call, backend="eager")(torch.ones(3), Producer(np.full(3, 5, "f4"))).tolist() == [6] * 3
    )
