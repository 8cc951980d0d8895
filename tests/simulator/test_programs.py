"""Whole programs, unchanged, on the real HIP runtime and a simulated GPU."""

import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(params=["gfx942", "gfx950"])
def processor(request):
    return request.param


@pytest.fixture
def simulate(build, run, processor):
    return lambda *command: run(build / "rocm7/simulate", processor, *command).stdout


def test_the_c_example_on_its_own_stream(build, simulate, processor):
    assert (
        simulate(build / "rocm7/own_stream")
        == f"{processor}:sramecc+:xnack-: 0 of 100352 elements are wrong\n"
    )


def test_the_c_example_that_captures_a_graph(build, simulate):
    assert simulate(build / "rocm7/paged_kv_graph").count("the cache is right") == 4


def test_the_socket_example(root, simulate, processor):
    output = simulate(sys.executable, "-I", "-S", root / "examples/socket/client.py", processor)
    assert output.startswith(f"Transposed 37 x 48 on {processor}")


def test_the_python_package(simulate, processor):
    assert simulate(sys.executable, HERE / "use_package.py", processor) == "All is right.\n"


def test_the_serving_jobs(build, simulate):
    lines = simulate(sys.executable, HERE / "run_serving.py", build).splitlines()
    assert len(lines) >= 2 * 26
    assert [line for line in lines if not line.endswith(" right")] == []


def test_the_workloads_keep_within_their_counts(root, build, simulate):
    script, workloads = root / "bench/amd_counts.py", root / "bench/workloads/requests.jsonl"
    lines = simulate(sys.executable, script, workloads, "--blocks", 16, "--build", build).splitlines()
    assert len(lines) == 1 + len(workloads.read_text().splitlines())


def test_the_doctor(simulate, processor):
    report = simulate("weft", "doctor")
    assert f"1 of 1 right on {processor}" in report
    assert "Simulated AMD GPU" in report
