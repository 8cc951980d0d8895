"""einops' own tests, which it installs, with weft in its place.

They compile about a thousand kernels. So only a few run, unless WEFT_TEST_ALL_EINOPS is set.
"""

import importlib
import os

import einops.layers.torch
import pytest
import torch

import weft

QUICK = {
    "test_ops": ["test_collapsed_ellipsis_errors_out", "test_anonymous_axes", "test_list_inputs"],
    "test_packing": ["test_numpy_trivial"],
    "test_layers": ["test_torch_layers_scripting"],
    "test_examples": [],
}
# These test einops' insides, or frameworks that weft does not take.
NOT_OURS = ("array_api", "symbolic", "keras", "flax", "einmix", "tiling", "enumerating")
NAMES = ["rearrange", "repeat", "reduce", "pack", "unpack"]


def load(module):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EINOPS_TEST_BACKENDS", "numpy,torch")
        loaded = importlib.import_module(f"einops.tests.{module}")
        einops.tests.parse_backends_to_test()  # which remembers
    return loaded


def chosen():
    for module, quick in QUICK.items():
        every = [name for name in vars(load(module)) if name.startswith("test_") and "cases" not in name]
        for name in every if "WEFT_TEST_ALL_EINOPS" in os.environ else quick:
            if not any(word in name for word in NOT_OURS):
                yield module, name


@pytest.mark.parametrize(("module", "name"), list(chosen()))
def test_einops(module, name, monkeypatch):
    tests = load(module)
    for replaced in vars(tests).keys() & NAMES:
        monkeypatch.setattr(tests, replaced, getattr(weft, replaced))
    monkeypatch.setattr(tests, "EinopsError", ValueError, raising=False)
    for layer in ("Rearrange", "Reduce"):
        monkeypatch.setattr(einops.layers.torch, layer, getattr(weft.layers.torch, layer))
    # TorchScript knows operators by their addresses, also those that importing torchao frees. A list that is
    # allocated there is then taken for one.
    find = torch.jit._recursive._find_builtin
    monkeypatch.setattr(torch.jit._recursive, "_find_builtin", lambda x: find(x) if callable(x) else None)
    getattr(tests, name)()
