"""Kernels that include the output of `weft source --index-function`."""

import os
import re
import shutil

import pytest
import torch

COMPILERS = {"c++": ["-x", "c++", "-Wall", "-Werror"], "hipcc": [], "nvcc": ["-x", "cu", "-arch=native"]}


@pytest.fixture
def source(root, build, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = root / "examples/index_function"
    header = run(build / "bin/weft", "source", folder / "windows.json", "--index-function").stdout
    (tmp_path / "windows.h").write_text(header)
    return folder / "max_pool.hip"


def test_it_pools_as_pytorch_does(source, device, run):
    compiler = "c++" if device == "cpu" else "hipcc" if torch.version.hip else "nvcc"
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    run(compiler, "-I.", *COMPILERS[compiler], source, "-o", "max_pool")
    image = (-1.0 - torch.arange(600) * 37 % 101).view(1, 20, 30)
    expected = torch.nn.functional.max_pool2d(image, 3, stride=2, padding=1)
    assert [float(number) for number in run("./max_pool").stdout.split()] == expected.flatten().tolist()


@pytest.mark.skipif(not shutil.which("hipcc"), reason="needs hipcc")
def test_it_builds_for_an_amd_gpu(source, run, tmp_path):
    run(
        "hipcc",
        "-I.",
        "--offload-arch=gfx90a",
        source,
        "-o",
        "max_pool",
        env={**os.environ, "HIP_PLATFORM": "amd"},
    )
    assert b"amdgcn-amd-amdhsa--gfx90a" in (tmp_path / "max_pool").read_bytes()


@pytest.fixture
def convolve(root, build, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = root / "examples/index_function"
    header = run(build / "bin/weft", "source", folder / "patches.json", "--index-function").stdout
    (tmp_path / "patches.h").write_text(header)
    return folder / "convolve.hip"


def test_one_program_convolves_at_any_size(convolve, run):
    run("c++", "-I.", *COMPILERS["c++"], "-Wextra", "-fsanitize=undefined", convolve, "-o", "convolve")
    for channels, height, width, taps, stride, pad in (
        (3, 9, 14, 3, 1, 1),
        (5, 17, 8, 4, 3, 2),
        (1, 6, 6, 1, 2, 0),
    ):
        image = (torch.arange(height * width * channels) * 37 % 11.0).view(height, width, channels)
        weights = (torch.arange(taps * taps * channels) % 5.0 - 2).view(taps, taps, channels)
        image, weights = (each.permute(2, 0, 1)[None] for each in (image, weights))
        expected = torch.nn.functional.conv2d(image, weights, stride=stride, padding=pad)
        result = run("./convolve", channels, height, width, taps, stride, pad)
        assert [float(number) for number in result.stdout.split()] == expected.flatten().tolist()
        assert not result.stderr


# An AMD GPU has no instruction that divides. It multiplies by a reciprocal, or by a multiplier's high half.
RECIPROCAL, HIGH_HALF = r"v_rcp", r"mul_hi|mad_[ui]64"


@pytest.mark.skipif(not shutil.which("hipcc"), reason="needs hipcc")
def test_a_stepping_loop_has_no_division_in_its_machine_code(convolve, run, tmp_path):
    (tmp_path / "both.hip").write_text(f"""#include "{convolve}"
        __global__ void plain(long long *v) {{
            weft_src_index(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v + threadIdx.x);
        }}""")
    flags = "-I.", "--offload-arch=gfx90a", "--cuda-device-only", "-O2", "-S"
    run("hipcc", *flags, "both.hip", "-o", "both.s", env={**os.environ, "HIP_PLATFORM": "amd"})
    kernels = dict(
        re.findall(
            r"^_Z\d+(convolve|plain)\w+:(.*?)\.Lfunc_end", (tmp_path / "both.s").read_text(), re.M | re.S
        )
    )
    blocks = re.split(r"^(?=\.LBB|; %bb)", kernels["convolve"], flags=re.M)
    loop = "".join(block for block in blocks if "Loop" in block)
    assert "global_load" in loop
    assert not re.search(f"{RECIPROCAL}|{HIGH_HALF}", loop)
    # Placing the coordinate uses multipliers, where the plain function has to divide.
    assert re.search(HIGH_HALF, kernels["convolve"])
    assert not re.search(RECIPROCAL, kernels["convolve"])
    assert re.search(RECIPROCAL, kernels["plain"])
