"""The JSON Schema against the parser: it accepts all that the parser does, and nothing malformed."""

import copy
import itertools
import json
import re
from pathlib import Path

import jsonschema
import pytest

import weft
from weft import _native

HERE = Path(__file__).parent
DOCS = HERE.parent.parent / "docs"
SCHEMA = json.loads((DOCS / "request.schema.json").read_text())
CASES = [json.loads(line) for line in (HERE / "cases.jsonl").read_text().splitlines()]
PAGE = (DOCS / "requests.md").read_text()
FORMULAS = (DOCS / "formulas.md").read_text()
# What is wrong inside a statement, which has a column, is beyond a schema.
MALFORMED = re.compile(r"^(?!column ).*(unknown |is missing|expected (an?|true) |belongs to|a move needs)")

fits = jsonschema.Draft202012Validator(SCHEMA).is_valid


def complaint(request):
    try:
        _native.parse(json.dumps(request))
    except weft.RequestError as error:
        return error.message
    return None


def test_it_is_a_schema():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)


def test_it_refuses_just_the_malformed_cases():
    assert [case for case in CASES if fits(case["request"]) == case.get("malformed", False)] == []


def shown_in(page):
    blocks = re.findall(r"^```json\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert blocks
    return [json.loads(block) for block in blocks]


def test_it_accepts_the_examples(root):
    paths = [*root.glob("examples/layouts/*.json"), *root.glob("examples/formulas/*.json")]
    requests = [json.loads(path.read_text()) for path in paths]
    assert len(requests) > 100
    for request in [*requests, *shown_in(PAGE), *shown_in(FORMULAS)]:
        assert complaint(request) is None and fits(request), request


def test_the_page_on_formulas_teaches_from_the_examples_as_they_are(root):
    named = [request for request in shown_in(FORMULAS) if "name" in request]
    assert len(named) == 3
    for request in named:
        assert request == json.loads((root / f"examples/formulas/{request['name']}.json").read_text())


def test_the_parser_the_schema_and_the_page_know_the_same_ops():
    message = complaint({"src": {"dtype": "u8", "shape": [], "chain": [{"op": "?" * 20}]}})
    ops = message.partition("one of: ")[2].split(", ")
    assert ops == SCHEMA["$defs"]["transform"]["properties"]["op"]["enum"]
    fields = {field for op in ops for field in SCHEMA["$defs"][op]["properties"]}
    assert [name for name in [*ops, *fields] if f"`{name}`" not in PAGE] == []


@pytest.mark.parametrize("prefix", ["", "torch.", "NumPy.", "np.", "jax."])
def test_type_names(prefix):
    stems = ["f", "bf", "i", "u", "c", "fp", "float", "bfloat", "int", "UInt", "complex", "cfloat"]
    sizes = ["", "8", "16", "32", "64", "128"]
    small = itertools.product(["f8", "float8_"], ["e4m3", "e5m2"], ["", "fn", "fnuz"])
    words = ["bool", "bool_", "half", "single", "double", "cdouble", "short", "long", "byte"]
    for name in [*map("".join, [*itertools.product(stems, sizes), *small]), *words]:
        request = {"src": {"dtype": prefix + name, "shape": []}}
        assert fits(request) == (complaint(request) is None), name


def mutations(request):
    """The request with one member, at any depth, left out, renamed or of another kind."""

    def paths(node):
        members = (
            node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
        )
        for key, value in members:
            yield (key,)
            yield from ((key, *rest) for rest in paths(value))

    for *way, key in paths(request):
        for other in ("absent", "renamed", None, True, 1.5, [], {}):
            changed = node = copy.deepcopy(request)
            for step in way:
                node = node[step]
            if other not in ("absent", "renamed"):
                node[key] = other
            elif isinstance(node, dict):
                value = node.pop(key)
                if other == "renamed" and way[-1:] != ["lengths"]:
                    node[f"{key}_x"] = value
            else:
                continue
            yield changed


def test_they_agree_on_mutations():
    def outline(case):
        return frozenset(re.findall(r'"\w+":|"op": "\w+"', json.dumps(case["request"])))

    seeds = {outline(case): case["request"] for case in CASES if complaint(case["request"]) is None}
    verdicts = []
    for request in itertools.chain.from_iterable(map(mutations, seeds.values())):
        message = complaint(request)
        if message is None or MALFORMED.search(message):
            assert fits(request) == (message is None), (request, message)
            verdicts.append(message is None)
    assert verdicts.count(True) > 50 and verdicts.count(False) > 1000
