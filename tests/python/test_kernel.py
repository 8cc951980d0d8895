"""weft.compile and the call of a kernel: its checks, and the kinds of array that it takes."""

import copy
import json
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import weft

REQUEST = {
    "vars": {"T": {"max": 4096}, "S": {"max": 4096}},
    "src": {
        "dtype": "f32",
        "shape": ["T", 8],
        "strides": ["S", 1],
        "chain": [{"op": "permute", "order": [1, 0]}],
    },
}


class Producer:
    """An array of some other framework."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.fixture(scope="module")
def kernel():
    return weft.compile(REQUEST)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: x.numpy(), Producer, OldProducer])
def test_each_kind_of_array(kernel, wrap):
    x, y = torch.randn(37, 20)[:, 4:12], torch.empty(8, 37)
    kernel(src=wrap(x), dst=wrap(y), T=37, S=20)
    assert torch.equal(y, x.T)


def test_dlpack_producers_need_out(device):
    x, y = torch.randn(3, 5, device=device).bfloat16(), torch.empty(5, 3, dtype=torch.bfloat16, device=device)
    weft.rearrange(Producer(x), "a b -> b a", out=Producer(y))
    assert torch.equal(y, x.T)
    with pytest.raises(TypeError, match="pass out="):
        weft.rearrange(Producer(x), "a b -> b a")


def test_one_kernel_serves_every_value_from_many_threads(kernel, device):
    def transposes(count):
        x = torch.randn(count, 8, device=device)
        y = x.new_empty(kernel.shape(T=count, S=8))
        kernel(src=x, dst=y, T=np.int64(count), S=8)
        return torch.equal(y, x.T)

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(transposes, range(100)))


def test_a_strided_destination_that_takes_its_shape_from_the_source():
    kernel = weft.compile({"src": {"dtype": "f32", "shape": [2, 3]}, "dst": {"strides": [5, 1]}})
    whole = np.zeros((2, 5), "f4")
    kernel(src=np.ones(6, "f4"), dst=whole[:, :3])
    assert whole.tolist() == [[1, 1, 1, 0, 0]] * 2


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("change", "kind", "cause"),
    [
        ({"src": np.ones((4, 8), "f8")}, TypeError, "src holds f64, but the request has f32"),
        ({"src": np.ones((3, 8), "f4")}, weft.RequestError, "src"),
        ({"dst": np.ones(31, "f4")}, weft.RequestError, "dst"),
        ({"src": np.ones((8, 4), "f4").T}, ValueError, r"src is not contiguous.*strides \[1, 4\]"),
        ({"src": np.ones((4, 9), "f4")[:, :8]}, ValueError, "src is not contiguous"),
        ({"src": np.ones((5, 9), "f4")[:, :7], "S": 9}, ValueError, "src is not contiguous"),
        ({"dst": np.ones((8, 8), "f4")[:, :4]}, ValueError, "dst is not contiguous"),
        ({"dst": read_only(np.ones((8, 4), "f4"))}, ValueError, "dst is read-only"),
        ({"T": 5000}, weft.RequestError, "4096"),
        ({"T": 4.5}, TypeError, "integer"),
        ({"T": torch.tensor(4.0, requires_grad=True)}, RuntimeError, "requires a gradient"),
        ({"T": 2**70}, OverflowError, None),
        ({"t": 4}, TypeError, "t is unknown; expected: S, T, dst, src"),
        ({"stream": 5}, ValueError, "on the CPU"),
    ],
)
def test_a_bad_call_is_refused_and_writes_nothing(kernel, change, kind, cause):
    arguments = {"src": np.zeros((4, 8), "f4"), "dst": np.ones((8, 4), "f4"), "T": 4, "S": 8, **change}
    with pytest.raises(kind, match=cause):
        kernel(**arguments)
    assert arguments["dst"].all()


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs NumPy 2.1")
def test_dlpack_tells_what_is_read_only(kernel):
    frozen = Producer(read_only(np.ones((4, 8), "f4")))
    kernel(src=frozen, dst=np.empty(32, "f4"), T=4, S=8)
    with pytest.raises(ValueError, match="dst is read-only"):
        kernel(src=np.empty(32, "f4"), dst=frozen, T=4, S=8)


def test_overlap_is_refused_unless_allowed(kernel):
    memory = np.arange(32, dtype="f4")
    with pytest.raises(weft.RequestError, match="overlap"):
        kernel(src=memory, dst=memory[8:], T=2, S=24)
    kernel(src=memory, dst=memory[8:], T=2, S=24, allow_overlap=True)
    assert memory[8:12].tolist() == [0, 24, 1, 25]


def test_a_buffer_named_like_an_option_and_a_float_variable():
    view = {"buffer": "stream", "dtype": torch.float64, "shape": (3,)}
    kernel, out = weft.compile({"vars": {"V": {"type": "float"}}, "dst": view, "value": "V"}), np.zeros(3)
    kernel({"stream": out}, V=-1.5)
    assert out.tolist() == [-1.5] * 3
    assert (kernel.buffers, kernel.variables) == ((("stream", "f64", 8, True),), ("V",))


def test_a_dict_text_and_a_file_are_one_request(kernel, tmp_path):
    (tmp_path / "request.json").write_text(json.dumps(REQUEST, indent=1), encoding="utf-16")
    assert weft.compile(json.dumps(REQUEST)).key == weft.compile(tmp_path / "request.json").key == kernel.key


def test_an_error_has_its_code_and_field_and_crosses_processes():
    with pytest.raises(weft.RequestError) as caught:
        weft.compile(
            {"src": {"dtype": "f32", "shape": [8], "chain": [{"op": "unmerge", "dim": 0, "lengths": [3, 3]}]}}
        )
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.path) == ("invalid_request", "src.chain[0].lengths")
    assert str(error).startswith("src.chain[0].lengths: ")


def test_cache_only_misses_until_a_prefetch_has_finished(compiles):
    request = {"src": {"dtype": "u8", "shape": [4321]}}
    with pytest.raises(weft.Error) as caught:
        weft.compile(request, target="host", cache_only=True)
    assert caught.value.code == "not_cached"
    weft.prefetch(request, target="host")
    while not compiles():  # ctest bounds the wait
        os.sched_yield()
    assert weft.compile(request, target="host").target == "host"
    assert compiles() == 1


def test_source_needs_no_gpu():
    assert "WEFT_KERNEL" in weft.source(REQUEST, target="gfx942")
    assert "WEFT_KERNEL" not in weft.source(REQUEST, target="gfx942", index_function=True)


def test_a_loaded_kernel_needs_no_daemon(kernel, monkeypatch):
    x, y = np.arange(16, dtype="f4"), np.empty((8, 2), "f4")
    kernel(src=x, dst=y, T=0, S=8)
    monkeypatch.setenv("WEFT_SOCKET", os.environ["WEFT_SOCKET"] + "-unused")
    monkeypatch.setenv("WEFT_AUTOSTART", "0")
    kernel(src=x, dst=y, T=2, S=8)
    assert np.array_equal(y, x.reshape(2, 8).T)
    with pytest.raises(weft.Error) as caught:
        weft.compile({"src": {"dtype": "u8", "shape": [1234]}})
    assert caught.value.code == "no_daemon"


def test_importing_weft_imports_no_framework(run):
    modules = run(sys.executable, "-c", "import sys, weft; print(*sys.modules)").stdout.split()
    assert "weft._native" in modules
    assert not {"torch", "numpy", "cupy"} & set(modules)


def test_variables_are_inferred_from_shapes_and_strides(kernel):
    x, y = torch.randn(37, 20)[:, 4:12], torch.empty(8, 37)
    kernel(src=x, dst=y)
    assert torch.equal(y, x.T)


def test_inference_solves_derived_lengths_and_refuses_to_guess():
    variables = {"B": {"max": 99}, "T": {"max": 999}}
    moves = [
        {"dst": {"buffer": "a", "dtype": "u8", "shape": ["B + 1", "(T + 3) // 4"]}, "value": "T"},
        {"dst": {"buffer": "b", "dtype": "u8", "shape": ["T", 2, 3]}, "value": "B"},
    ]
    kernel, a, b = (
        weft.compile({"vars": variables, "moves": moves}),
        np.zeros((5, 2), "u1"),
        np.zeros((7, 6), "u1"),
    )
    kernel(a=a, b=b)
    assert (set(a.flat), set(b.flat)) == ({7}, {4})
    with pytest.raises(ValueError, match="b gives T=3, but a has 2 where the request then has 1"):
        kernel(a=a, b=b[:3])
    kernel(a=a, b=b, B=4, T=3)  # an array may be larger than a value that is given needs
    with pytest.raises(ValueError, match="has 4 where the request then has 2"):
        kernel(a=a, b=np.zeros((7, 4, 3), "u1"))
    with pytest.raises(TypeError, match="T is missing, and the arrays' shapes do not tell it"):
        kernel(a=a, b=np.zeros(7, "u1"))


def test_arrays_are_named(kernel):
    for arguments in [(np.zeros(3),), (np.zeros(3), np.zeros(3))]:
        with pytest.raises(TypeError, match=r"by name: kernel\(src=..., dst=...\)"):
            kernel(*arguments)


def test_a_kernel_is_copied_and_works_in_another_process(kernel, run):
    assert copy.deepcopy(kernel).key == kernel.key
    program = f"""import pickle, numpy
y = numpy.zeros((8, 2), "f4")
pickle.loads({pickle.dumps(kernel)!r})(src=numpy.arange(16, dtype="f4").reshape(2, 8), dst=y)
print(y[1])"""
    assert run(sys.executable, "-c", program).stdout == "[1. 9.]\n"


def test_a_column_major_request_takes_fortran_ordered_arrays():
    src = {"dtype": "f64", "shape": ["M", "N"], "column_major": True, "chain": [{"op": "flip", "dim": 0}]}
    kernel = weft.compile({"vars": {"M": {"max": 9}, "N": {"max": 9}}, "src": src})
    x, y = np.asfortranarray(np.arange(6.0).reshape(2, 3)), np.zeros((2, 3), order="F")
    kernel(src=x, dst=y)
    assert np.array_equal(y, x[::-1])
    with pytest.raises(TypeError, match="M is missing"):
        kernel(src=x.T, dst=y)
    for arrays in ({"src": x, "dst": np.zeros((2, 3))}, {"src": x.copy("C"), "dst": y}):
        with pytest.raises(ValueError, match=r"row-major array of shape \[2, 3\]"):
            kernel(**arrays, M=2, N=3)


@pytest.mark.parametrize("shape", [(8, 4), (3, 8), (25,)])
def test_a_destination_must_fit_what_is_inferred(kernel, shape):
    with pytest.raises(ValueError, match=r"inferred variables give it \[8, 3\]"):
        kernel(src=np.ones((3, 8), "f4"), dst=np.zeros(shape, "f4"))
