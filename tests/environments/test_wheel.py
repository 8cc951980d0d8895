"""The wheel of scripts/wheel, in a fresh virtual environment on a machine with no GPU compiler of its own."""

import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from layouts import rocm_as_in_amds_wheel, rocm_as_in_pytorch, without_system_compilers

EM_CUDA, EM_AMDGPU = 190, 224

# The library and the command must agree on the compiler, so that the two make one entry.
PROGRAM = """
import pathlib, sys, weft
assert weft.__file__.startswith(sys.prefix), weft.__file__
weft.prefetch(pathlib.Path(sys.argv[1]), target=sys.argv[2])
"""


@pytest.fixture(scope="module")
def wheel(root, run, tmp_path_factory):
    """Without optimisation, which is several times quicker. WEFT_TEST_WHEEL names one to test instead."""
    if os.environ.get("WEFT_TEST_WHEEL"):
        return Path(os.environ["WEFT_TEST_WHEEL"])
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    folder = tmp_path_factory.mktemp("dist")
    run(root / "scripts/wheel", folder, "--config-settings=cmake.build-type=None")
    (wheel,) = folder.iterdir()
    return wheel


@pytest.fixture
def venv(wheel, run, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    install(run, "--no-index", wheel)
    return tmp_path / "venv"


def install(run, *packages):
    run(sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--no-compile", *packages)


def site_of(venv):
    return next(venv.glob("lib/python*/site-packages"))


def test_it_needs_only_glibc_2_28_and_holds_the_licences(wheel, venv, run):
    assert re.fullmatch(r"weft-[\d.]+-cp310-abi3-manylinux_2_28_\w+\.whl", wheel.name)
    names = zipfile.ZipFile(wheel).namelist()
    assert {"weft/py.typed", "weft/_native.pyi"} <= set(names)
    bundled = {re.search(r"libs/lib(\w+)-", name)[1] for name in names if ".libs/lib" in name}
    assert bundled == {"hiredis", "jansson", "lmdb", "sodium", "uv"}
    for library in (*bundled, "dlpack"):
        assert any(re.search(rf"dist-info/licenses/(lib)?{library}-[^/]+/.", name) for name in names), library

    site = site_of(venv)
    for program in (*site.glob("weft/bin/*"), *site.glob("weft/*.so"), *site.glob("weft.libs/*")):
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", run("readelf", "-V", program).stdout))) <= 28
        for line in run("ldd", program).stdout.splitlines():
            if "=>" in line and str(site) not in line:
                assert line.split(".so")[0].strip() in {"libc", "libm", "libdl", "libpthread", "librt"}
    assert "1 of 1 right on host" in run(venv / "bin/weft", "doctor", "--target", "host").stdout


@pytest.mark.parametrize(
    ("target", "compiler"),
    [
        ("sm_90", "nvidia-cuda-nvrtc"),
        ("gfx942", rocm_as_in_pytorch),
        ("gfx942", rocm_as_in_amds_wheel),
    ],
)
def test_it_compiles_with_a_compiler_from_a_wheel(target, compiler, venv, run, root):
    hidden = without_system_compilers()
    request = root / "examples/layouts/nchw_to_nhwc.json"
    command = *hidden, venv / "bin/weft", "compile", request, "--target", target, "-o", "code"
    assert "cannot be compiled" in run(*command, check=False).stderr

    # Doing what the error says is enough, with the same daemon.
    if callable(compiler):
        compiler(site_of(venv))
    else:
        install(run, compiler)
    run(*hidden, venv / "bin/python", "-c", PROGRAM, request, target)
    run(*command)
    assert Path("code").read_bytes()[18] == {"sm_90": EM_CUDA, "gfx942": EM_AMDGPU}[target]
    listing = run(venv / "bin/weft", "cache", "ls", "--json").stdout
    assert listing.count("\n") == 1 and str(site_of(venv)) in listing


def test_a_daemon_outlives_the_environment_that_started_it(venv, run, new_request):
    def pid():
        return re.search(r"pid (\d+)", run(venv / "bin/weft", "doctor", "--target", "host").stdout)[1]

    site = shutil.copytree(site_of(venv), "another")
    run(f"{site}/weft/bin/weftd", "--autostart")
    shutil.rmtree(site)
    first = pid()
    run(venv / "bin/weft", "compile", new_request(), "--target", "host", "-o", "code")
    assert pid() == first and Path(f"/proc/{first}/exe").readlink().name == "weftd (deleted)"
