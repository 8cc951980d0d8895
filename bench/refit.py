"""Fits the cost model's weights to your own card.

    python3 bench/generate.py --seed 1 > jobs.jsonl
    weft bench jobs.jsonl --plans 24 --untuned --json > timings.jsonl
    python3 bench/refit.py --target gfx942 --jobs jobs.jsonl --timings timings.jsonl --write

and build again. It uses the jobs that are one move of fixed size, and keeps one in four out of the fit. For
those, and for the rest, it prints the share of a copy's speed that the model's choices reach, before and
after. It needs NumPy and SciPy.
"""

import argparse
import json
import re
import subprocess
import sys
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

ROOT = Path(__file__).parent.parent
WEIGHT = re.compile(r"^WEIGHT\((\w+), ([^)]+)\)", re.MULTILINE)

HELD_OUT = 4  # one job in so many
SOFTNESS = 0.02  # plans whose costs differ by about this share are both likely to be chosen
SHAPE_WEIGHT = 0.3  # of errors in how a job's plans compare, beside the time that is lost
LEVEL_WEIGHT = 0.03  # of errors in how jobs compare
INERTIA = 0.05  # of moving a weight by a factor of e, in jobs' worth of loss
FURTHEST = 3.0  # that a weight's logarithm may move


class Model:
    """The program bench_model, which holds the plans that it has been asked about."""

    def __init__(self, program: Path, target: str) -> None:
        self.process = subprocess.Popen(
            [program, target], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self, **question: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(question), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline() or sys.exit("bench_model gave no answer"))

    def log_cycles(self, weights: Any) -> Any:
        return np.log(self.ask(weights=list(weights))["cycles"])


class Job(NamedTuple):
    plans: slice  # of the model's
    log_times: Any
    log_copy_time: float
    is_held_out: bool


def read_lines(paths: list[Path]) -> list[Any]:
    return [json.loads(line) for path in paths for line in path.read_text().splitlines() if line.strip()]


def load_jobs(model: Model, entries: list[Any], timings: list[Any]) -> list[Job]:
    rows_of = defaultdict(list)
    for row in timings:
        if "us" in row:
            rows_of[row["name"]].append(row)
    jobs, count = [], 0
    for entry in entries:
        request = entry.get("request", entry)
        name = entry.get("name", request.get("name"))
        rows = rows_of.pop(name, [])
        if not rows or "vars" in request:
            continue
        known = model.ask(request=request, plans=[row["plan"] for row in rows])["known"]
        times = [row["us"] for row, is_known in zip(rows, known, strict=True) if is_known]
        if len(times) > 1:
            is_held_out = zlib.crc32(name.encode()) % HELD_OUT == 0
            jobs.append(
                Job(slice(count, count + len(times)), np.log(times), np.log(rows[0]["copy_us"]), is_held_out)
            )
        count += len(times)
    return jobs


def loss(jobs: list[Job], log_cycles: Any) -> float:
    """Above all the time lost by choosing what the model prefers, made smooth so that it has a slope."""
    total, levels = 0.0, []
    for job in jobs:
        costs, regrets = log_cycles[job.plans], job.log_times - job.log_times.min()
        errors = costs - job.log_times
        total += softmax(-costs / SOFTNESS) @ regrets + SHAPE_WEIGHT * errors.var()
        levels.append(errors.mean())
    return float(total + LEVEL_WEIGHT * len(jobs) * np.var(levels))


def fit(model: Model, jobs: list[Job], start: Any, rounds: int) -> Any:
    def objective(moves: Any) -> float:
        return loss(jobs, model.log_cycles(start * np.exp(moves))) + INERTIA * float(moves @ moves)

    bounds = [(-FURTHEST, FURTHEST)] * len(start)
    options = {"maxiter": rounds, "eps": 1e-4}
    found = minimize(objective, np.zeros(len(start)), method="L-BFGS-B", bounds=bounds, options=options)
    return np.array([float(f"{weight:.3g}") for weight in start * np.exp(found.x)])


def report(label: str, jobs: list[Job], before: Any, after: Any) -> None:
    def share(picks: list[Any]) -> float:
        return float(
            np.exp(
                np.mean([job.log_copy_time - job.log_times[at] for job, at in zip(jobs, picks, strict=True)])
            )
        )

    if jobs:
        shares = [share([costs[job.plans].argmin() for job in jobs]) for costs in (before, after)]
        shares.append(share([job.log_times.argmin() for job in jobs]))
        print(f"{label:10}{len(jobs):5}" + "".join(f"{each:9.3f}" for each in shares))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--target", required=True, help="of the card that was timed")
    parser.add_argument(
        "--jobs", type=Path, nargs="+", required=True, help="JSON Lines, each job with a name"
    )
    parser.add_argument("--timings", type=Path, nargs="+", required=True)
    parser.add_argument("--weights", type=Path, default=ROOT / "jit/search/weights.def")
    parser.add_argument("--model", type=Path, default=ROOT / "build/bench/bench_model")
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--write", action="store_true", help="put the new weights in their file")
    arguments = parser.parse_args()

    text = arguments.weights.read_text()
    start = np.array([float(value) for _, value in WEIGHT.findall(text)])
    model = Model(arguments.model, arguments.target)
    jobs = load_jobs(model, read_lines(arguments.jobs), read_lines(arguments.timings))
    seen, unseen = [job for job in jobs if not job.is_held_out], [job for job in jobs if job.is_held_out]
    if not seen:
        sys.exit(
            "too few jobs have timings of several plans: give `weft bench` --plans N, and check --target"
        )
    fitted = fit(model, seen, start, arguments.rounds)

    before, after = model.log_cycles(start), model.log_cycles(fitted)
    print(f"{'':10}{'jobs':>5}{'before':>9}{'after':>9}{'fastest':>9}")
    report("fitted", seen, before, after)
    report("held out", unseen, before, after)
    if arguments.write:
        values = iter(fitted)
        arguments.weights.write_text(WEIGHT.sub(lambda match: f"WEIGHT({match[1]}, {next(values):g})", text))


if __name__ == "__main__":
    main()
