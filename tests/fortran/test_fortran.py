"""The Fortran module, as it is installed."""

import re
import shutil
from pathlib import Path

import pytest

CONSUMER = Path(__file__).parent / "consumer"
NO_GPU = {"CUDA_VISIBLE_DEVICES": -1, "HIP_VISIBLE_DEVICES": -1}  # the arrays are in host memory
PROGRAM = """
use, intrinsic :: iso_c_binding
use weft
type(weft_kernel) :: kernel
double precision, target :: a(2, 3, 4), b(4, 2, 3)
call random_number(a)
CALLS
print *, all([(((b(k, i, j) == a(i, j, k), i=1, 2), j=1, 3), k=1, 4)])
end
"""

pytestmark = pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")


def test_a_program_finds_and_uses_it(build, run, tmp_path):
    run("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    strict = "-DCMAKE_Fortran_FLAGS=-std=f2018 -Wall -Wextra -Werror -fcheck=all"
    found = "-DCMAKE_Fortran_COMPILER=gfortran", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix"
    run("cmake", "-G", "Ninja", "-S", CONSUMER, "-B", tmp_path / "build", strict, *found)
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/checks").stdout == "all is well\n"

    stopped = run(tmp_path / "build/checks", "without stat", check=False)
    assert stopped.returncode != 0
    assert "weft: the order must hold each of 1 to 2 once" in stopped.stderr


def test_the_guides_example_with_pkg_config(root, build, run, tmp_path, monkeypatch):
    run("cmake", "--install", build, "--prefix", tmp_path)
    folder = next(tmp_path.rglob("pkgconfig"))
    for name, value in {"PKG_CONFIG_PATH": folder, "LD_LIBRARY_PATH": folder.parent, **NO_GPU}.items():
        monkeypatch.setenv(name, str(value))
    guide = (root / "docs/porting.md").read_text()
    calls = re.search(r"```fortran\nuse weft\n(.*?)```", guide, re.DOTALL)[1]
    (tmp_path / "main.f90").write_text(PROGRAM.replace("CALLS", calls))
    run("sh", "-c", re.search(r"`(gfortran .*?)`", guide)[1], cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout.split() == ["T"]


def test_its_constants_are_the_headers(root):
    header = (root / "client/weft.h").read_text()
    flags = {name: 1 << int(bit) for name, bit in re.findall(r"(WEFT_\w+) = 1 << (\d+)", header)}
    repeated = re.findall(r"(WEFT_\w+) = (\d+)", (root / "client/fortran/weft.f90").read_text())
    assert len(repeated) >= 8
    assert {name: int(value) for name, value in repeated}.items() <= flags.items()
