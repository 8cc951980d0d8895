"""Times the jobs of serving_jobs.py beside PyTorch and torch.compile, and checks weft's outputs.

Each line gives shares of a device copy of the same bytes, and the milliseconds from a new request to its
first launch. A time is the median of seven batches between events, which alternate with the copy's. Jobs
that fit in the cache are replayed from a graph, which leaves out the host's time. Without a GPU it only
checks, at small sizes. The exit status is 1 if an output differs from PyTorch's.
"""

import argparse
import functools
import inspect
import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from serving_jobs import JOBS, Job

import weft

Json = dict[str, Any]
Call = Callable[[], Any]

DECODE_TOKENS, LARGE_BYTES = 16, 250e6
TYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f8e4m3": torch.float8_e4m3fn,
    "c64": torch.complex64,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i32": torch.int32,
    "i64": torch.int64,
}
PACKED_BITS = {"f4e2m1": 4, "uint4": 4, "f8e8m0": 8}


def views_by_buffer(job: Job) -> dict[str, list[Json]]:
    request, found = job.request, dict[str, list[Json]]()
    views: Json = request.get("views") or dict.fromkeys(("src", "dst"), request["src"])
    for name, view in views.items():
        lengths = [view["parts"], *view["shape"]] if "parts" in view else view["shape"]
        shape = [eval(str(length), {}, dict(job.values)) for length in lengths]
        found.setdefault(view.get("buffer", name), []).append(view | {"shape": shape})
    return found


def random_buffer(views: list[Json], device: str) -> Any:
    """Of its shape and type, or of bytes where PyTorch has no such type."""
    dtype, shape = views[0]["dtype"], views[0]["shape"]
    if len(views) == 1 and dtype in TYPES:
        kind = TYPES[dtype]
        if kind.is_floating_point or kind.is_complex:
            return torch.randn(shape, dtype=kind if kind.itemsize > 1 else None, device=device).to(kind)
        return torch.randint(0, 127, shape, dtype=kind, device=device)
    bits = [PACKED_BITS.get(view["dtype"]) or 8 * TYPES[view["dtype"]].itemsize for view in views]
    size = sum(torch.Size(view["shape"]).numel() * each for view, each in zip(views, bits, strict=True)) // 8
    low, high = (118, 130) if dtype == "f8e8m0" else (0, 256)
    return torch.randint(low, high, [size], dtype=torch.uint8, device=device)


def inputs_of(job: Job, device: str) -> tuple[Json, Json]:
    """Two equal sets of arrays. A buffer with parts is a list."""
    first, second = Json(), Json()
    for name, views in views_by_buffer(job).items():
        x = random_buffer(views, device)
        if name in job.tables:
            x = torch.from_numpy(job.tables[name]).to(x).reshape(x.shape)
        for arrays in (first, second):
            arrays[name] = [part.clone() for part in x] if "parts" in views[0] else x.clone()
    return first, second


def bytes_of(x: Any) -> Any:
    return (torch.stack(x) if isinstance(x, list) else x).reshape(-1).view(torch.uint8)


def agrees(got: Any, wanted: Any, approximate: bool) -> bool:
    """An approximate result may be one step away, and a narrow one only now and then."""
    if torch.equal(bytes_of(got), bytes_of(wanted)):
        return True
    if not approximate or not got.is_floating_point():
        return False
    x, y = got.float().flatten(), wanted.float().flatten()
    step = max(torch.finfo(got.dtype).eps, 2e-5)
    is_near = (x - y).abs() <= step * torch.maximum(x.abs(), y.abs()) + 1e-5 * y.abs().max()
    return bool(is_near.all() and (got.element_size() == 4 or (x == y).float().mean() > 0.98))


def repeated(call: Call, count: int, in_a_graph: bool) -> Any:
    call()
    if not in_a_graph:
        return lambda: [call() for _ in range(count)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(count):
            call()
    return graph.replay


def shares(calls: dict[str, Call], size: int) -> dict[str, float]:
    a, b = torch.randint(0, 255, (2, max(256, size // 512 * 256)), dtype=torch.uint8, device="cuda")
    is_large, copy = size > LARGE_BYTES, functools.partial(b.copy_, a)
    runs = {
        name: repeated(call, 24 if is_large else 40, not is_large)
        for name, call in ({"copy": copy} | calls).items()
    }
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(8):
        for name, run in runs.items():
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            if is_large:
                copy()  # keeps the GPU busy while the first launch is prepared
            start.record()
            run()
            end.record()
            end.synchronize()
            times[name].append(start.elapsed_time(end))
    medians = {name: statistics.median(each[1:]) for name, each in times.items()}
    return {name: round(medians["copy"] / medians[name], 3) for name in calls}


def measure(job: Job, device: str, with_peers: bool) -> Json:
    ours, theirs = inputs_of(job, device)
    wanted = theirs | (job.peer(**theirs) or {})
    started = time.perf_counter()
    kernel = weft.compile(job.request, target="host" if device == "cpu" else None)
    calls: dict[str, Call] = {"weft": lambda: kernel(**(ours | job.values))}
    calls["weft"]()
    row: Json = {"first_ms": round(1e3 * (time.perf_counter() - started))}
    row["wrong"] = [name for name in ours if not agrees(ours[name], wanted[name], job.approximate)]
    if device == "cpu":
        return row
    if with_peers:
        torch.compiler.reset()
        compiled = torch.compile(job.peer, dynamic=False)
        calls |= {"compile": lambda: compiled(**theirs), "eager": lambda: job.peer(**theirs)}
    return row | shares(calls, job.bytes or sum(bytes_of(x).numel() for x in ours.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("only", nargs="?", default="", help="a regular expression for the jobs' names")
    parser.add_argument(
        "--decode", action="store_true", help=f"the jobs that have tokens, with {DECODE_TOKENS}"
    )
    parser.add_argument("--alone", action="store_true", help="do not time PyTorch and torch.compile")
    options, device, rows = parser.parse_args(), "cuda" if torch.cuda.is_available() else "cpu", []
    for name, (make, small) in JOBS.items():
        if not re.search(options.only, name) or (
            options.decode and "T" not in inspect.signature(make).parameters
        ):
            continue
        sizes = small if device == "cpu" else {"T": DECODE_TOKENS} if options.decode else {}
        rows.append(measure(make(**sizes), device, not options.alone))
        print(json.dumps({"name": name} | rows[-1]), flush=True)
    if not rows:
        parser.error(f"no job's name matches '{options.only}'")
    timed = [key for key in ("weft", "compile", "eager") if key in rows[0]]
    means = {key: round(statistics.geometric_mean(row[key] for row in rows), 3) for key in timed}
    print(json.dumps({"name": "all", "first_ms": statistics.median(row["first_ms"] for row in rows)} | means))
    sys.exit(any(row["wrong"] for row in rows))


if __name__ == "__main__":
    main()
