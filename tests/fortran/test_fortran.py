"""The Fortran module, as it is installed."""

import re
import shutil
from pathlib import Path

import pytest

CONSUMER = Path(__file__).parent / "consumer"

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
    assert "weft: B: it has the mode 1 twice" in stopped.stderr


def test_its_constants_are_the_headers(root):
    header = (root / "client/weft.h").read_text()
    flags = {name: 1 << int(bit) for name, bit in re.findall(r"(WEFT_\w+) = 1 << (\d+)", header)}
    repeated = re.findall(r"(WEFT_\w+) = (\d+)", (root / "client/fortran/weft.f90").read_text())
    assert len(repeated) >= 8
    assert {name: int(value) for name, value in repeated}.items() <= flags.items()
