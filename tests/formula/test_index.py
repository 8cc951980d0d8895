"""Every example is listed with who needs it, fits the schema and has a test."""

import json
import re
from pathlib import Path

import jsonschema


def test_every_example_is_listed_and_tested(root):
    folder = root / "examples/formulas"
    names = {file.stem for file in folder.glob("*.json")}
    links = re.findall(r"\(([\w./]+)\.json\)", (folder / "README.md").read_text())
    assert {link for link in links if "/" not in link} == names
    assert all((folder / f"{link}.json").exists() for link in links)
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("test_*.py"))
    assert set(re.findall(r"def test_(\w+)\(example\b", tests)) == names


def test_every_example_fits_the_schema(root):
    validator = jsonschema.Draft202012Validator(json.loads((root / "docs/request.schema.json").read_text()))
    for file in (root / "examples/formulas").glob("*.json"):
        validator.validate(json.loads(file.read_text()))
