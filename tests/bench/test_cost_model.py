"""The cost model's verdict on generated jobs, which needs no GPU, and its refit."""

import json
import re
import statistics
import sys

import numpy as np
import pytest


@pytest.fixture
def generate(root, run):
    def jobs(seed, count):
        text = run(sys.executable, root / "bench/generate.py", "--seed", seed, "--count", count).stdout
        return [json.loads(line) for line in text.splitlines()]

    return jobs


def lines(entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def ask_model(run, build, questions):
    answers = run(build / "bench/bench_model", "sm_90", input=lines(questions)).stdout
    return [json.loads(line) for line in answers.splitlines()]


def test_the_model_sees_few_cliffs_in_generated_jobs(generate, run, build):
    """Its shares count every byte of every index, so they are lower than those against sectors."""
    jobs = generate(seed=100, count=200)
    answers = ask_model(run, build, [{"request": job["request"]} for job in jobs])
    verdicts = sorted((a["share"], job["name"]) for a, job in zip(answers, jobs, strict=True) if a["share"])
    shares = [share for share, _ in verdicts]
    assert len(shares) >= 130
    assert statistics.geometric_mean(shares) >= 0.80, verdicts[:10]
    assert shares[len(shares) // 10] >= 0.55, verdicts[:20]
    assert shares[0] >= 0.15, verdicts[:3]


def test_a_refit_learns_a_card_whose_instructions_are_dear(generate, root, run, build, tmp_path):
    pytest.importorskip("scipy")
    weights = tmp_path / "weights.def"
    weights.write_text((root / "jit/search/weights.def").read_text())

    def read_weights():
        return {
            name: float(value) for name, value in re.findall(r"WEIGHT\((\w+), ([^)]+)\)", weights.read_text())
        }

    jobs = [job for job in generate(seed=101, count=60) if "values" not in job and " copy " in job["name"]]
    rows = []
    for job in jobs:
        explained = run(
            build / "bin/weft", "explain", "-", "--target", "sm_90", input=json.dumps(job["request"])
        )
        job["plans"] = re.findall(r"^    \d\.\d\d  (.*)$", explained.stdout, re.MULTILINE)
    before = read_weights()
    card = before | {"INSTRUCTION": 4 * before["INSTRUCTION"]}
    *answers, timed = ask_model(run, build, [*jobs, {"weights": list(card.values())}])
    times = iter(np.array(timed["cycles"]) / 1700)
    for job, answer in zip(jobs, answers, strict=True):
        known = [plan for plan, is_known in zip(job["plans"], answer["known"], strict=True) if is_known]
        rows += [{"name": job["name"], "plan": plan, "us": next(times), "copy_us": 100} for plan in known]
    (tmp_path / "jobs").write_text(lines(jobs))
    (tmp_path / "timings").write_text(lines(rows))

    options = ["--jobs", tmp_path / "jobs", "--timings", tmp_path / "timings", "--weights", weights]
    options += ["--model", build / "bench/bench_model", "--target", "sm_90", "--rounds", 15, "--write"]
    table = run(sys.executable, root / "bench/refit.py", *options).stdout
    _, _, was, now, fastest = table.splitlines()[1].split()
    assert float(was) < float(now) <= float(fastest)
    assert "held out" in table
    assert read_weights().keys() == before.keys()
    assert read_weights()["INSTRUCTION"] > 1.2 * before["INSTRUCTION"]
