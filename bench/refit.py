"""Fits the cost models' weights to your own card: that of copies, and that of formulas.

    python3 bench/generate.py --seed 1 | cat - bench/workloads/formulas.jsonl > jobs.jsonl
    weft bench jobs.jsonl --plans 24 --untuned --json > timings.jsonl
    python3 bench/refit.py --target gfx942 --jobs jobs.jsonl --timings timings.jsonl --write

and build again. It uses the jobs that are one copy of fixed size or one formula, and keeps one in four out of
the fit. For those, and for the rest, it prints the share of a copy's speed that the model's choices reach,
before and after. A model with no timings is left as it is. It needs NumPy and SciPy.
"""

import argparse
import json
import re
import subprocess
import sys
import zlib
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

ROOT = Path(__file__).parent.parent
WEIGHT = re.compile(r"^WEIGHT\((\w+), ([^)]+)\)", re.MULTILINE)
MODELS = {"search": "copies", "formula": "formulas"}  # by the folder of jit/ that holds its weights

HELD_OUT = 4  # one job in so many
SOFTNESS = 0.02  # plans whose costs differ by about this share are both likely to be chosen
SHAPE_WEIGHT = 0.3  # of errors in how a job's plans compare, beside the time that is lost
LEVEL_WEIGHT = 0.03  # of errors in how jobs compare
INERTIA = 0.05  # of moving a weight by a factor of e, in jobs' worth of loss
NOISE = 0.002  # the share of their speed that the held-out jobs may lose
FURTHEST = 3.0  # that a weight's logarithm may move


class Models:
    """The program bench_model, which holds the plans that it has been asked about."""

    def __init__(self, program: Path, target: str) -> None:
        self.process = subprocess.Popen(
            [program, target], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self, **question: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(question), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline() or sys.exit("bench_model gave no answer"))

    def log_costs(self, name: str, weights: Any) -> Any:
        return np.log(self.ask(model=name, weights=list(weights))["times"])


class Job(NamedTuple):
    plans: slice  # of the model's
    log_times: Any
    log_copy_time: float
    is_held_out: bool


def read_lines(paths: list[Path]) -> list[Any]:
    return [json.loads(line) for path in paths for line in path.read_text().splitlines() if line.strip()]


def load_jobs(models: Models, entries: list[Any], timings: list[Any]) -> dict[str, list[Job]]:
    rows_of = defaultdict(list)
    for row in timings:
        if "us" in row:
            rows_of[row["name"]].append(row)
    jobs: dict[str, list[Job]] = defaultdict(list)
    counts = dict.fromkeys(MODELS, 0)
    for entry in entries:
        request = entry.get("request", entry)
        name = entry.get("name", request.get("name"))
        rows = rows_of.pop(name, [])
        model = models.ask(request=request)["model"] if rows else None
        if not model or (model == "search" and "vars" in request):
            continue
        known = models.ask(request=request, plans=[row["plan"] for row in rows])["known"]
        times = np.log([row["us"] for row, is_known in zip(rows, known, strict=True) if is_known])
        plans = slice(counts[model], counts[model] + len(times))
        counts[model] = plans.stop
        if len(times) > 1:
            copy_time = np.log(rows[0]["copy_us"])
            unit = copy_time if model == "formula" else 0
            is_held_out = zlib.crc32(name.encode()) % HELD_OUT == 0
            jobs[model].append(Job(plans, times - unit, copy_time - unit, is_held_out))
    return jobs


def loss(jobs: list[Job], log_costs: Any) -> float:
    """Above all the time lost by choosing what the model prefers, made smooth so that it has a slope."""
    total, levels = 0.0, []
    for job in jobs:
        costs, regrets = log_costs[job.plans], job.log_times - job.log_times.min()
        errors = costs - job.log_times
        total += softmax(-costs / SOFTNESS) @ regrets + SHAPE_WEIGHT * errors.var()
        levels.append(errors.mean())
    return float(total + LEVEL_WEIGHT * len(jobs) * np.var(levels))


def fit(log_costs: Callable[[Any], Any], jobs: list[Job], start: Any, rounds: int) -> Any:
    def objective(moves: Any) -> float:
        return loss(jobs, log_costs(start * np.exp(moves))) + INERTIA * float(moves @ moves)

    bounds = [(-FURTHEST, FURTHEST)] * len(start)
    options = {"maxiter": rounds, "eps": 1e-4}
    found = minimize(objective, np.zeros(len(start)), method="L-BFGS-B", bounds=bounds, options=options)
    return np.array([float(f"{weight:.3g}") for weight in start * np.exp(found.x)])


def mean_share(jobs: list[Job], log_costs: Any = None) -> float:
    """Of the plans that cost least, or without costs of the fastest."""
    picks = [(job.log_times if log_costs is None else log_costs[job.plans]).argmin() for job in jobs]
    logs = [job.log_copy_time - job.log_times[at] for job, at in zip(jobs, picks, strict=True)]
    return float(np.exp(np.mean(logs)))


def refit(log_costs: Callable[[Any], Any], label: str, jobs: list[Job], text: str, rounds: int) -> str:
    """Gives the text of a weights.def with the new weights, unless they do worse on the held-out jobs."""
    start = np.array([float(value) for _, value in WEIGHT.findall(text)])
    seen, unseen = [job for job in jobs if not job.is_held_out], [job for job in jobs if job.is_held_out]
    fitted = fit(log_costs, seen, start, rounds)
    before, after = log_costs(start), log_costs(fitted)
    for part, some in ((f"{label}, fitted", seen), (f"{label}, held out", unseen)):
        if some:
            shares = "".join(f"{mean_share(some, costs):9.3f}" for costs in (before, after, None))
            print(f"{part:20}{len(some):5}{shares}")
    if unseen and mean_share(unseen, after) < (1 - NOISE) * mean_share(unseen, before):
        print(f"The weights for {label} stay: the new ones are slower on the held-out jobs. Time more jobs.")
        return text
    values = iter(fitted)
    return WEIGHT.sub(lambda match: f"WEIGHT({match[1]}, {next(values):g})", text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--target", required=True, help="of the card that was timed")
    parser.add_argument(
        "--jobs", type=Path, nargs="+", required=True, help="JSON Lines, each job with a name"
    )
    parser.add_argument("--timings", type=Path, nargs="+", required=True)
    parser.add_argument("--jit", type=Path, default=ROOT / "jit", help="the folder that holds the weights")
    parser.add_argument("--model", type=Path, default=ROOT / "build/bench/bench_model")
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--write", action="store_true", help="put the new weights in their files")
    arguments = parser.parse_args()

    models = Models(arguments.model, arguments.target)
    jobs_of = load_jobs(models, read_lines(arguments.jobs), read_lines(arguments.timings))
    names = [name for name in MODELS if any(not job.is_held_out for job in jobs_of[name])]
    if not names:
        sys.exit(
            "too few jobs have timings of several plans: give `weft bench` --plans N, and check --target"
        )
    print(f"{'':20}{'jobs':>5}{'before':>9}{'after':>9}{'fastest':>9}")
    for name in names:
        path = arguments.jit / name / "weights.def"
        text = refit(
            partial(models.log_costs, name), MODELS[name], jobs_of[name], path.read_text(), arguments.rounds
        )
        if arguments.write:
            path.write_text(text)


if __name__ == "__main__":
    main()
