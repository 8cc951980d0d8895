"""The programs in examples/hpc, which check their own results, under real MPI on shared memory."""

import json
import shutil
from pathlib import Path

import pytest

# Open MPI's settings for a container with few cores, and for using nothing beyond it. MPICH needs none.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
}


@pytest.fixture
def mpirun(build, run, own_service, monkeypatch):
    """The ranks find no daemon, so they also race to start one."""
    if not shutil.which("mpirun") or not (build / "examples/hpc_pencil").exists():
        pytest.skip("needs MPI")
    for name, value in OPEN_MPI.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(build / "bin"), prepend=":")
    return lambda ranks, name: run("mpirun", "-n", ranks, build / f"examples/hpc_{name}").stdout


@pytest.fixture
def compiled(build, run):
    return lambda: json.loads(run(build / "bin/weft", "stats", "--json").stdout)["compiles"]


def test_pencil_transposes_compile_each_kernel_once(mpirun, compiled):
    assert mpirun(4, "pencil") == "4 ranks: 0 of 9361 elements are wrong\n"
    assert compiled() == 2
    assert mpirun(3, "pencil") == "3 ranks: 0 of 9361 elements are wrong\n"
    assert compiled() == 2


def test_halo_exchange(mpirun, compiled):
    assert mpirun(4, "halo") == "4 ranks: 0 of 24960 cells are wrong\n"
    assert compiled() == 2


def test_indexed_type(mpirun, compiled):
    assert mpirun(1, "indexed").count("as MPI has them") == 2
    assert compiled() == 2


def test_structs(build, run, monkeypatch):
    monkeypatch.setenv("PATH", str(build / "bin"), prepend=":")
    assert run(build / "examples/hpc_structs").stdout == "0 of 1001 particles are wrong\n"


@pytest.mark.skipif(not Path("/usr/include/hip/hip_runtime_api.h").exists(), reason="needs HIP's headers")
def test_the_gpu_branch_compiles(root, build, run):
    flags = "-fsyntax-only", "-Wall", "-Werror", "-DON_GPU", "-D__HIP_PLATFORM_AMD__", f"-I{build}/include"
    run("cc", *flags, root / "examples/hpc/structs.c")
