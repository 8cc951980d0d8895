"""Includes point one way, so that each folder and each file can be understood from those below it."""

import graphlib
import re
from pathlib import PurePosixPath

import pytest

# A file may include its own folder, and those to the left of it.
LAYERS = {
    "protocol": ["base", "element", "program", "request", "launch", "wire"],
    "jit": ["expr", "clash", "nest", "schedule", "search", "formula", "emit", "compiler", ""],
    "daemon": ["base", "server", "workers", "methods", ""],
}
USES = {"protocol": set(), "jit": {"protocol"}, "daemon": {"protocol", "jit", "cache"}}


@pytest.fixture(scope="module")
def includes(root):
    return [
        (PurePosixPath(file.relative_to(root)), PurePosixPath(header))
        for part in LAYERS
        for file in sorted((root / part).rglob("*.[ch]"))
        for header in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)
    ]


def layer(path):
    part, *folders, _ = path.parts
    return LAYERS[part].index(folders[0] if folders else "")


def points_down(file, header):
    if file.parts[0] != header.parts[0]:
        return header.parts[0] in USES[file.parts[0]]
    return layer(header) <= layer(file)


def test_includes_point_down_the_folders(includes):
    assert len(includes) > 200
    assert [f"{file} includes {header}" for file, header in includes if not points_down(file, header)] == []


def test_no_files_include_each_other_in_a_circle(includes):
    modules = graphlib.TopologicalSorter()
    for file, header in includes:
        if file.with_suffix("") != header.with_suffix(""):
            modules.add(str(file.with_suffix("")), str(header.with_suffix("")))
    try:
        modules.prepare()
    except graphlib.CycleError as error:
        pytest.fail(" is included by ".join(error.args[1]))
