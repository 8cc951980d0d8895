"""Each way of getting weft, tried outside the checkout: a request is compiled, launched and checked.

Every test starts with no daemon, so it also shows that the client finds the one that came with it. What has
to be built again is built without optimisation, which is several times quicker.
"""

import configparser
import os
import re
import shlex
import shutil
import socket
import struct
import sys
from pathlib import Path

import pytest

CONSUMER = Path(__file__).parent / "consumer"
TRANSPOSED = "0 3 1 4 2 5 "
QUICKLY = "--config-settings=cmake.build-type=None"
PYTHON_JOB = """
import numpy, sys, weft
assert weft.__file__.startswith(sys.argv[1]), weft.__file__
print(*weft.rearrange(numpy.arange(6).reshape(2, 3), "a b -> (b a)"), end=" ")
"""


@pytest.fixture(autouse=True)
def outside(own_service, monkeypatch, tmp_path):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("CMAKE_GENERATOR", "Ninja")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def git_url(root, run, tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    repository = tmp_path_factory.mktemp("repository")
    if not (root / ".git").exists():
        pytest.skip("needs a git checkout")
    for name in run("git", "-C", root, "ls-files", "-z", "-co", "--exclude-standard").stdout.split("\0"):
        if (root / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, repository / name)
    git = "git", "-C", repository, "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"
    for command in ("init -b main", "add .", "commit -m snapshot"):
        run(*git, *command.split())
    return repository.as_uri()


def daemon_program():
    """The file that the running daemon was started from."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ["WEFT_SOCKET"])
        pid, _, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return Path(f"/proc/{pid}/exe").readlink()


def compiles_for_amd(run, root, weft):
    run(weft, "compile", root / "examples/layouts/nchw_to_nhwc.json", "--target", "gfx90a", "-o", "code")
    return b"amdgcn-amd-amdhsa--gfx90a" in Path("code").read_bytes()


def test_cmake_install_with_pkg_config(build, run, tmp_path, monkeypatch):
    prefix = tmp_path / "prefix"
    run("cmake", "--install", build, "--prefix", prefix)
    monkeypatch.setenv("PKG_CONFIG_PATH", str(next(prefix.rglob("pkgconfig"))))
    libdir = run("pkg-config", "--variable=libdir", "weft").stdout.strip()
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "weft").stdout)
    run("cc", CONSUMER / "main.c", *flags, f"-Wl,-rpath,{libdir}", "-o", "main")
    assert run("./main").stdout == TRANSPOSED
    assert daemon_program() == prefix / "bin/weftd"

    assert "[libweft.so.0]" in run("readelf", "-d", f"{libdir}/libweft.so").stdout
    symbols = run("nm", "-D", "--defined-only", f"{libdir}/libweft.so").stdout.splitlines()
    assert {line.split()[2][:5] for line in symbols if line.split()[1] != "A"} == {"weft_"}


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_no_link_in_the_installed_docs_is_dead(build, run, tmp_path):
    run("cmake", "--install", build, "--prefix", tmp_path)
    docs = tmp_path / "share/doc/weft"
    links = [
        (page, name, anchor)
        for page in docs.rglob("*.md")
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text())
    ]
    assert len(links) > 50
    dead = []
    for page, name, anchor in links:
        target = (page.parent / name).resolve() if name else page
        if not (target.is_relative_to(docs) and target.exists()) or (
            anchor and anchor not in anchors(target)
        ):
            dead.append(f"{page.relative_to(docs)}: {name}#{anchor}")
    assert not dead, "\n".join(dead)


def test_debian_package_with_find_package(root, build, run, tmp_path, monkeypatch):
    """It is unpacked rather than installed, so that the tests change nothing on the machine."""
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", "package")
    (package,) = Path("package").glob("weft_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    assert all(name in depends for name in ("libuv1", "liblmdb0", "libjansson4", "libsodium", "libhiredis"))
    run("dpkg-deb", "--extract", package, "unpacked")
    usr = tmp_path / "unpacked/usr"

    unit = configparser.ConfigParser()
    unit.read(usr / "share/systemd/user/weftd.service")
    assert shlex.split(unit["Service"]["ExecStart"]) == ["/usr/bin/weftd"]
    assert next(usr.rglob("weft.pc")).read_text().startswith("prefix=/usr\n")

    run("cmake", "-S", CONSUMER, "-B", "consumer", f"-DCMAKE_PREFIX_PATH={usr}")
    run("cmake", "--build", "consumer")
    assert compiles_for_amd(run, root, usr / "bin/weft")
    assert daemon_program() == usr / "bin/weftd"
    assert run("consumer/with_shared").stdout == run("consumer/with_static").stdout == TRANSPOSED


def test_fetch_content(git_url, run, tmp_path):
    run("cmake", "-S", CONSUMER, "-B", "consumer", f"-DWEFT_URL={git_url}")
    run("cmake", "--build", "consumer")
    assert run("consumer/with_shared").stdout == TRANSPOSED
    assert daemon_program().is_relative_to(tmp_path)


def check_python_package(root, run, site):
    environment = {**os.environ, "PYTHONPATH": str(site)}
    assert run(sys.executable, "-c", PYTHON_JOB, site, env=environment).stdout == TRANSPOSED
    assert daemon_program().is_relative_to(site)
    assert compiles_for_amd(lambda *command: run(*command, env=environment), root, site / "bin/weft")


def test_pip_install_from_git(git_url, root, run, tmp_path):
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", QUICKLY, "--target", site, f"git+{git_url}")
    check_python_package(root, run, site)
