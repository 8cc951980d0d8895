"""A kernel is for people to read too: it declares nothing that it does not use, and tests nothing twice."""

import re

import pytest

DECLARED = re.compile(r"^ +(?:const (?:i32|i64|bool)|i32|i64|Vec<.*?>|u\d+ \*const) (\w+)", re.MULTILINE)


@pytest.fixture(scope="module")
def kernels(root, build, run):
    sources = {
        path.stem: run(build / "bin/weft", "source", "--target", "sm_90", path).stdout
        for path in sorted((root / "examples/layouts").glob("*.json"))
    }
    assert len(sources) > 30
    return {
        name: source[source.index("{\n", source.index("weft_move(")) :] for name, source in sources.items()
    }


def rest_of_scope(kernel, start):
    depth = 0
    for brace in re.finditer(r"[{}]", kernel[start:]):
        depth += 1 if brace[0] == "{" else -1
        if depth < 0:
            return kernel[start : start + brace.start()]
    raise AssertionError("unbalanced braces")


def test_every_declared_name_is_used(kernels):
    unused = [
        f"{name}: {declared[1]}"
        for name, kernel in kernels.items()
        for declared in DECLARED.finditer(kernel)
        if not re.search(rf"\b{declared[1]}\b", rest_of_scope(kernel, declared.end()))
    ]
    assert unused == []


def repeated_tests(kernel):
    """Those that an `if` makes although one around it has."""
    named = {}
    around = []  # (indentation, tests)
    for line in kernel.splitlines():
        indentation = len(line) - len(line.lstrip())
        if found := re.match(r" +const bool (\w+) = (.*);", line):
            named[found[1]] = {test for part in found[2].split(" && ") for test in named.get(part, {part})}
        around = [scope for scope in around if scope[0] < indentation or line.startswith("#")]
        if found := re.match(r" +if \((.*?)\) (\{$|\w+(\[\w+\])? =)", line):
            tests = {test for part in found[1].split(" && ") for test in named.get(part, {part})}
            yield from (test for _, known in around for test in tests & known)
            around.append((indentation, tests))


def test_no_condition_is_tested_inside_itself(kernels):
    twice = "    const bool ok = a < 1 && b < 2;\n    if (ok) {\n        if (b < 2) x = 1;\n    }"
    assert list(repeated_tests(twice)) == ["b < 2"]
    assert [f"{name}: {test}" for name, kernel in kernels.items() for test in repeated_tests(kernel)] == []
