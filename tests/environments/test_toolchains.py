"""Each client gets its own compiler, whoever started the daemon."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from layouts import installed, rocm_as_in_amds_wheel, rocm_as_in_pytorch

SOCKET_CLIENT = """
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as daemon:
    daemon.connect(os.environ["WEFT_SOCKET"])
    daemon.sendall(sys.argv[1].encode() + b"\\n" + sys.argv[2].encode().replace(b"|", b"\\0"))
    print(daemon.makefile("rb").readline().decode())
"""


@pytest.fixture
def ask(run):
    """A client with only a socket, in a process of its own. A | in `data` is a zero byte."""

    def ask(data="", **call):
        return json.loads(run(sys.executable, "-c", SOCKET_CLIENT, json.dumps(call), data).stdout)

    return ask


def copy_to(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, destination)


def test_two_rocms_side_by_side(compiler_for, weft):
    rocm6 = installed("WEFT_TEST_ROCM6")
    system = compiler_for("gfx90a")
    assert str(rocm6) in compiler_for("gfx942", WEFT_HIPRTC=rocm6 / "lib/libhiprtc.so.6")
    assert str(rocm6) in compiler_for("gfx942", ROCM_PATH=rocm6)
    assert compiler_for("gfx90a") == system
    assert json.loads(weft("stats", "--json").stdout)["compiles"] == 4, "one daemon served them all"


@pytest.mark.parametrize(
    ("variable", "target"), [("WEFT_HIPRTC", "gfx90a"), ("WEFT_NVRTC", "sm_90"), ("WEFT_HOST_CXX", "host")]
)
def test_a_bad_first_client_fails_alone(
    variable, target, weft, new_request, compiler_for, stand_in, tmp_path
):
    copy_to(stand_in, tmp_path / "cuda/lib/libnvrtc.so")
    for _ in range(2):
        failed = weft("compile", new_request(), "--target", target, check=False, **{variable: "/no/such"})
        assert failed.returncode == 1 and f"{variable}=/no/such" in failed.stderr
        assert compiler_for(target, CUDA_HOME="cuda")


def test_relative_folders_in_a_search_path_are_the_clients(weft, new_request, tmp_path):
    compiler = tmp_path / "tools/c++"
    compiler.parent.mkdir()
    compiler.write_text("#!/bin/sh\necho the compiler of this project >&2; exit 1\n")
    compiler.chmod(0o700)
    path = f"/no/such::tools:{os.environ['PATH']}"
    failed = weft("compile", new_request(), "--target", "host", check=False, PATH=path)
    assert "the compiler of this project" in failed.stderr


def test_a_client_that_sends_no_toolchain_outlives_a_bad_first_one(weft, ask, stand_in, monkeypatch):
    weft("stats", WEFT_NVRTC="/no/such")
    monkeypatch.setenv("WEFT_NVRTC", str(stand_in))
    reply = ask(method="compile", target="sm_90", request={"src": {"dtype": "u8", "shape": [1]}})
    assert reply["ok"] and "stand_in" in reply["compiler"]["name"]


def test_a_socket_client_sends_its_toolchain(weft, ask, stand_in):
    weft("stats")
    toolchain = f"WEFT_NVRTC={stand_in}|LD_PRELOAD=/is/no/setting|"
    reply = ask(toolchain, method="compilers", target="sm_90", data_size=len(toolchain))
    assert "stand_in" in reply["compilers"][0]["name"]
    assert "LD_PRELOAD" not in Path(os.environ["WEFT_SOCKET"] + ".log").read_text()
    assert "zero byte" in ask("A=1", method="compilers", target="sm_90", data_size=3)["error"]["message"]
    assert ask("A=1|", method="compilers", data_size=4)["error"]["path"] == "target"


def test_a_compiler_is_deleted_installed_or_upgraded(weft, compiler_for, new_request, stand_in, tmp_path):
    old = copy_to(stand_in, tmp_path / "old/libnvrtc.so")
    assert "old" in compiler_for("sm_90", WEFT_NVRTC=old)
    os.remove(old)
    assert (
        "No such file"
        in weft("compile", new_request(), "--target", "sm_90", check=False, WEFT_NVRTC=old).stderr
    )

    site = tmp_path / "site"
    wheel = copy_to(stand_in, site / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    assert compiler_for("sm_90", WEFT_PYTHON_PATH=site).startswith(f"NVRTC 12.0 ({site}")
    os.remove(wheel)
    wheel.write_text("an upgrade that went wrong")
    failed = weft("compile", new_request(), "--target", "sm_90", check=False, WEFT_PYTHON_PATH=site)
    assert "cannot load this program's own NVRTC" in failed.stderr


def test_many_toolchains_keep_few_workers(weft, new_request, stand_in):
    request = new_request()
    for number in range(80):
        settings = {"WEFT_NVRTC": stand_in, "LD_LIBRARY_PATH": f"/job/{number % 70}", "WEFT_WORKERS": 1}
        weft("compile", request, "--target", "sm_90", **settings)
    stats = json.loads(weft("stats", "--json").stdout)
    assert stats["compiles"] == 1 and stats["workers"] <= 5


def test_an_operators_daemon_chooses_for_clients_that_do_not(build, compiler_for, weft, stand_in, tmp_path):
    operators, own = (copy_to(stand_in, tmp_path / name) for name in ("operators.so", "own.so"))
    environment = {**os.environ, "WEFT_NVRTC": str(operators)}
    with subprocess.Popen([build / "bin/weftd"], env=environment, stderr=subprocess.PIPE) as daemon:
        try:
            assert b"listens" in daemon.stderr.readline()
            assert "operators.so" in compiler_for("sm_90")
            assert "own.so" in compiler_for("sm_90", WEFT_NVRTC=own.name)
        finally:
            daemon.terminate()


@pytest.mark.parametrize("lay_out", [rocm_as_in_pytorch, rocm_as_in_amds_wheel])
def test_python_finds_rocm_among_its_packages(lay_out, run, new_request, entry_of, tmp_path, monkeypatch):
    lay_out(tmp_path / "s")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "s"), prepend=os.pathsep)
    request = new_request()
    run(sys.executable, "-m", "weft", "compile", request, "--target", "gfx942")
    assert f"{tmp_path}/s/" in entry_of(request)["compiler"]


LOADS_THEN_COMPILES = """
import ctypes, pathlib, sys, weft
target, request, *libraries = sys.argv[1:]
for library in libraries:
    ctypes.CDLL(library)
weft.prefetch(pathlib.Path(request), target=target)
"""


@pytest.fixture
def compiler_of_program(run, weft, new_request, entry_of):
    """The compiler for a Python program that has loaded `libraries`."""

    def compiler_of_program(target, *libraries):
        request = new_request()
        run(sys.executable, "-c", LOADS_THEN_COMPILES, target, request, *libraries)
        while f"n{request.stem}" not in weft("cache", "ls").stdout:
            assert json.loads(weft("stats", "--json").stdout)["compile_failures"] == 0
        return entry_of(request)["compiler"]

    return compiler_of_program


def test_the_loaded_hip_runtime_decides(compiler_of_program, tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(installed("WEFT_TEST_ROCM6")))
    folder = rocm_as_in_amds_wheel(tmp_path)
    assert f"{folder}/" in compiler_of_program("gfx942", folder / "libamdhip64.so.6")


@pytest.mark.parametrize(
    ("runtime", "nvrtc"),
    [
        ("nvidia/cuda_runtime/lib/libcudart.so.12", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"),
        ("nvidia/cu13/lib/libcudart.so.13", "nvidia/cu13/lib/libnvrtc.so.13"),
        ("torch/lib/libcudart-d0da41ae.so.11.0", "torch/lib/libnvrtc-672ee683.so.11.2"),
        ("any/libnvrtc.so.12", "any/libnvrtc.so.12"),
    ],
)
def test_the_loaded_cuda_runtime_decides(runtime, nvrtc, compiler_of_program, stand_in, tmp_path):
    for name in (runtime, nvrtc, "nvidia/cuda_nvrtc/lib/libnvrtc.so.13"):
        copy_to(stand_in, tmp_path / name)
    assert compiler_of_program("sm_90", tmp_path / runtime).endswith(f"{os.path.basename(nvrtc)})")


@pytest.mark.parametrize("missing", ["libneeded.so", "libamd_comgr.so"])
def test_a_missing_library_is_named_and_can_be_put_back(
    missing, run, weft, new_request, compiler_for, tmp_path
):
    folder = rocm_as_in_pytorch(tmp_path)
    comgr = shutil.copy(folder / "libamd_comgr.so", tmp_path / "copy")
    run(Path(sys.executable).with_name("patchelf"), "--add-needed", "libneeded.so", comgr)
    comgr.replace(folder / "libamd_comgr.so")
    (folder / "libneeded.so").symlink_to(folder / "libz.so.1")
    (folder / missing).rename(tmp_path / missing)
    settings = {"WEFT_HIPRTC": folder / "libhiprtc.so"}
    failed = weft("compile", new_request(), "--target", "gfx942", check=False, **settings)
    assert failed.returncode == 1 and missing in failed.stderr and "died" not in failed.stderr
    assert weft("doctor", check=False, **settings).returncode == 1
    (tmp_path / missing).rename(folder / missing)
    assert "hipRTC" in compiler_for("gfx942", **settings)


def test_what_keeps_nvrtcs_companion_from_loading_is_named(weft, new_request, stand_in, tmp_path):
    nvrtc = copy_to(stand_in, tmp_path / "libnvrtc.so.12")
    (tmp_path / "libnvrtc-builtins.so.12.0").write_text("cut")
    failed = weft("compile", new_request(), "--target", "sm_90", check=False, WEFT_NVRTC=nvrtc)
    assert "libnvrtc-builtins.so.12.0: file too short" in failed.stderr


@pytest.mark.parametrize("target", ["sm_89", "sm_90"])
def test_fp8_with_an_nvrtc_from_before_12_1(target, weft, tmp_path, entry_of):
    request = tmp_path / "0.json"
    moves = [
        {"src": {"buffer": f"s{i}", "dtype": src, "shape": [4096]}, "dst": {"buffer": f"d{i}", "dtype": dst}}
        for i, (src, dst) in enumerate([("f32", "f8e4m3"), ("f8e5m2", "f16")])
    ]
    request.write_text(json.dumps({"name": "n0", "moves": moves}))
    weft("compile", request, "--target", target, WEFT_PYTHON_PATH=installed("WEFT_TEST_NVRTC12"))
    assert entry_of(request)["compiler"].startswith("NVRTC 12.0")


def test_a_pinned_rank_starts_a_daemon_for_the_whole_job(weft):
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        pytest.skip("needs two cores")
    weft("stats", under=["taskset", "-c", min(cores)])
    words = weft("doctor", "--target", "none", check=False).stdout.partition(", pid ")[2].split()
    assert os.sched_getaffinity(int(words[0].rstrip(","))) >= cores and int(words[1]) >= min(len(cores), 8)


def test_what_the_first_client_preloads_is_not_the_others_compiler(weft, compiler_for):
    rocm6 = installed("WEFT_TEST_ROCM6")
    weft("stats", LD_PRELOAD=rocm6 / "lib/libhiprtc.so.6", ASAN_OPTIONS="verify_asan_link_order=0")
    assert str(rocm6) not in compiler_for("gfx90a")


def test_the_first_clients_soft_limits_are_lifted(weft, compiler_for):
    weft("stats", under=["sh", "-c", 'ulimit -S -f 8; exec "$@"', "sh"])
    assert compiler_for("host")
