"""A file that the generator's hash missed could change, and the cache would go on serving the old kernels."""

import re
import shutil

import pytest


@pytest.fixture
def fingerprint(root, run, tmp_path):
    def of(tree):
        output = tmp_path / "generator.c"
        run("cmake", f"-DROOT={tree}", f"-DOUTPUT={output}", "-P", root / "cmake/fingerprint.cmake")
        return re.search(r'"(\w+)"', output.read_text())[1]

    return of


@pytest.fixture
def tree(root, tmp_path):
    for folder in ("jit", "protocol"):
        shutil.copytree(root / folder, tmp_path / "tree" / folder)
    return tmp_path / "tree"


def test_the_daemon_has_the_hash_of_its_sources(build, fingerprint, tree):
    assert fingerprint(tree).encode() in (build / "bin/weftd").read_bytes()


def test_every_folder_and_kind_of_file_counts(fingerprint, tree):
    samples = {(file.parent, file.suffix): file for file in tree.rglob("[!.]*[!~]") if file.is_file()}
    seen = {fingerprint(tree)}
    for file in samples.values():
        file.write_text(file.read_text() + "\n")
        seen.add(fingerprint(tree))
    assert len(seen) == len(samples) + 1


def test_a_file_counts_wherever_it_is_moved(fingerprint, tree):
    before = fingerprint(tree)
    (tree / "jit/new/deeper").mkdir(parents=True)
    moved = (tree / "jit/jit.c").rename(tree / "jit/new/deeper/jit.c")
    after = fingerprint(tree)
    moved.write_text("")
    assert len({before, after, fingerprint(tree)}) == 3
