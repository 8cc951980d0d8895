"""The cost model's verdict on generated jobs, which needs no GPU, and its refit."""

import itertools
import json
import re
import shutil
import statistics
import sys
import zlib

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
    assert len(shares) >= 145
    assert statistics.geometric_mean(shares) >= 0.80, verdicts[:10]
    assert shares[len(shares) // 10] >= 0.55, verdicts[:20]
    assert shares[0] >= 0.15, verdicts[:3]


def read_weights(jit, model):
    text = (jit / model / "weights.def").read_text()
    return {name: float(value) for name, value in re.findall(r"WEIGHT\((\w+), ([^)]+)\)", text)}


@pytest.fixture
def timings_of_card(run, build, root):
    """Times the jobs' best plans on a card that is the model, with some weights multiplied."""

    def timings(jobs, model, **factors):
        for job in jobs:
            request = json.dumps(job["request"])
            explained = run(build / "bin/weft", "explain", "-", "--target", "sm_90", input=request).stdout
            job["plans"] = re.findall(r"^    \d\.\d\d  (.*)$", explained, re.MULTILINE)
        card = [value * factors.get(name, 1) for name, value in read_weights(root / "jit", model).items()]
        *answers, timed = ask_model(run, build, [*jobs, {"model": model, "weights": card}])
        times, rows = iter(timed["times"]), []
        for job, answer in zip(jobs, answers, strict=True):
            if answer["model"] == model:
                own = {plan: next(times) for plan in itertools.compress(job["plans"], answer["known"])}
                copy = min(own.values(), default=1) if model == "search" else 1
                rows += [
                    {"name": job["name"], "plan": plan, "us": us, "copy_us": copy} for plan, us in own.items()
                ]
        return rows

    return timings


@pytest.fixture
def refit(run, build, root, tmp_path):
    """Refits copies of the weights, in tmp_path."""
    pytest.importorskip("scipy")
    for model in ("search", "formula"):
        (tmp_path / model).mkdir()
        shutil.copy(root / "jit" / model / "weights.def", tmp_path / model)

    def table(jobs, timings):
        (tmp_path / "jobs").write_text(lines(jobs))
        (tmp_path / "timings").write_text(lines(timings))
        options = ["--jobs", tmp_path / "jobs", "--timings", tmp_path / "timings", "--jit", tmp_path]
        options += ["--model", build / "bench/bench_model", "--target", "sm_90", "--rounds", 15, "--write"]
        return run(sys.executable, root / "bench/refit.py", *options).stdout

    return table


@pytest.fixture
def jobs_of(generate, root):
    copies = [job for job in generate(seed=101, count=60) if "values" not in job and " copy " in job["name"]]
    formulas = (root / "bench/workloads/formulas.jsonl").read_text().splitlines()
    return {"search": copies, "formula": [json.loads(line) for line in formulas]}


@pytest.mark.parametrize(
    ("model", "other", "weight", "factor"),
    [("search", "formula", "INSTRUCTION", 4), ("formula", "search", "touched_line", 4)],
)
def test_a_refit_learns_another_card(
    jobs_of, timings_of_card, refit, root, tmp_path, model, other, weight, factor
):
    table = refit(jobs_of[model], timings_of_card(jobs_of[model], model, **{weight: factor}))
    was, now, fastest = table.splitlines()[1].split()[-3:]
    assert float(was) < float(now) <= float(fastest)
    assert "held out" in table
    before, after = read_weights(root / "jit", model), read_weights(tmp_path, model)
    assert after.keys() == before.keys()
    assert after[weight] > 1.2 * before[weight]
    assert read_weights(tmp_path, other) == read_weights(root / "jit", other)


def test_a_refit_that_slows_the_held_out_jobs_is_not_written(jobs_of, timings_of_card, refit, root, tmp_path):
    jobs = jobs_of["formula"]
    unseen = [job for job in jobs if zlib.crc32(job["name"].encode()) % 4 == 0]
    seen = [job for job in jobs if job not in unseen]
    timings = timings_of_card(seen, "formula", touched_line=4) + timings_of_card(unseen, "formula")
    assert "The weights for formulas stay" in refit(jobs, timings)
    assert read_weights(tmp_path, "formula") == read_weights(root / "jit", "formula")
