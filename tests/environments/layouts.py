"""Compilers laid out as in the wheels that carry them, and a machine whose own are out of reach."""

import os
import subprocess
from pathlib import Path

import pytest


def installed(variable):
    if not os.environ.get(variable):
        pytest.skip(f"needs {variable}, which scripts/test sets")
    return Path(os.environ[variable])


def _link_rocm(folder, names):
    """ROCm 6's libraries under `names`, with all that they need but no other name of theirs."""
    source = installed("WEFT_TEST_ROCM6") / "lib"
    folder.mkdir(parents=True)
    for library in source.glob("lib*.so.*"):
        if not library.name.startswith(("libhiprtc.", "libamd_comgr.", "libamdhip64.")):
            (folder / library.name).symlink_to(library)
    for name in names:
        (folder / name).symlink_to(source / f"{name.partition('.')[0]}.so")
    return folder


def rocm_as_in_pytorch(site):
    return _link_rocm(site / "torch/lib", ["libhiprtc.so", "libamd_comgr.so", "libamdhip64.so"])


def rocm_as_in_amds_wheel(site):
    return _link_rocm(
        site / "_rocm_sdk_core/lib", ["libhiprtc.so.6", "libamd_comgr.so.2", "libamdhip64.so.6"]
    )


def in_own_mounts(script):
    """The words that run a command after `script` has changed the mounts that it sees."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make a mount namespace")
    return ["unshare", "--mount", "sh", "-ec", f'{script}\nexec "$@"', "sh"]


def without_system_compilers():
    return in_own_mounts(
        """
        for folder in /usr/local/cuda* /opt/rocm*; do
            [ ! -d "$folder/" ] || mount -t tmpfs none "$folder/"
        done
        for file in /usr/lib/*/libamd_comgr.so* /usr/lib/*/libamdhip64.so* /usr/lib/*/libnvrtc*; do
            [ ! -f "$file" ] || mount --bind /dev/null "$file"
        done
        """
    )
