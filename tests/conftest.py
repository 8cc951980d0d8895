"""What the pytest suites share. ctest sets WEFT_BUILD to the build folder, and PYTHONPATH to its package."""

import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BUILD = Path(os.environ.get("WEFT_BUILD", ROOT / "build")).resolve()


def _run(*command, check=True, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=580, **options)
    assert not check or result.returncode == 0, f"{command}:\n{result.stdout}\n{result.stderr}"
    return result


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def run():
    """Runs a command, and shows its output if it fails."""
    return _run


@contextlib.contextmanager
def _private_service():
    with tempfile.TemporaryDirectory(prefix="weft-") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("WEFT_SOCKET", f"{folder}/socket")
        patch.setenv("WEFT_CACHE_DIR", f"{folder}/cache")
        patch.delenv("WEFT_AUTOSTART", raising=False)
        patch.setenv("WEFT_TIERS", "0")  # so that timing does not decide what is compiled
        try:
            yield
        finally:
            _run(BUILD / "bin/weft", "stop", check=False)


@pytest.fixture(scope="session", autouse=True)
def service():
    """A socket and a cache for the session. The first client starts the daemon."""
    with _private_service():
        yield


@pytest.fixture
def own_service():
    """A socket that no daemon answers yet."""
    with _private_service():
        yield


@pytest.fixture
def compiles():
    """A function that tells how many kernels the daemon has compiled since the test began."""

    def total():
        return json.loads(_run(BUILD / "bin/weft", "stats", "--json").stdout)["compiles"]

    _run(BUILD / "bin/weftd", "--autostart")
    before = total()
    return lambda: total() - before


@pytest.fixture(scope="session")
def device():
    """Where PyTorch's tensors go: the GPU if there is one."""
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"
