"""Counts what jobs execute on a simulated AMD GPU, at their full size. It runs under the simulator:

    build/rocm7/simulate gfx942 python3 bench/amd_counts.py bench/workloads/requests.jsonl

A sample of each job's blocks is executed. The columns are:

    valu   lane-operations for each byte moved: 64 for each vector ALU instruction, whichever lanes are active
    bytes  moved for each lane of a global load or store, active or not: 16 is whole vectors in full waves
    lds    LDS cycles, over what they would be with no bank conflict
    waves  that fit on a SIMD, by registers and by LDS
    l2     cache lines that the eight dies' L2 caches fetch, over the distinct lines (with --lines)

A line that ends in MISS is over a limit, and the exit status is then 1. These are counts, not times.
"""

import argparse
import ctypes
import importlib
import json
import os
import re
import sys
from collections.abc import Iterator
from ctypes import POINTER, byref, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

Json = dict[str, Any]

# An MI300X can do 8.6 lane-operations for each byte that it moves at 90% of its bandwidth.
MOST_VALU, MOST_VALU_OF_HEAVY_FORMULAS, MOST_LDS, LEAST_WAVES = 6, 8.6, 2, 4

# By processor: bytes of LDS on a compute unit, and the step in which they are given out.
LDS = {"gfx942": (64 << 10, 512), "gfx950": (160 << 10, 1280)}
SIMDS, MOST_WAVES, REGISTERS, LANES = 4, 8, 512, 64

WORKLOADS = Path(__file__).parent / "workloads"
PROCESS = ctypes.CDLL(None)  # which has HIP and the simulator


class Counts(ctypes.Structure):
    """SimulatorCounts, of tests/simulator/device/simulator.h."""

    _fields_ = tuple(
        (name, c_int64)
        for group in (
            "grid blocks vector scalar accesses",
            "lds_cycles lds_ideal lines die_lines",
            "registers lds scratch threads",
        )
        for name in group.split()
    )


class Error(ctypes.Structure):
    _fields_ = ("status", c_int), ("path", ctypes.c_char * 128), ("message", ctypes.c_char * 1024)


class BufferInfo(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("name", "dtype")),
        *((name, c_int) for name in ("element_bytes", "alignment")),
        *((name, c_bool) for name in ("read", "written", "is_table")),
        ("element_bits", c_int),
        *((name, c_bool) for name in ("is_record", "has_parts")),
    )


class Kernel:
    """Through libweft itself, since the jobs' buffers are bare memory."""

    def __init__(self, build: Path, request: Json, values: Json) -> None:
        self.library, self.handle = ctypes.CDLL(str(build / "lib/libweft.so")), c_void_p()
        self.library.weft_kernel_layout.restype = c_void_p
        self.library.weft_buffer_at.restype = POINTER(BufferInfo)
        self.call("weft_compile", json.dumps(request).encode(), None, byref(self.handle))
        self.layout = c_void_p(self.library.weft_kernel_layout(self.handle))
        numbers = range(self.library.weft_buffer_count(self.layout))
        self.buffers = [self.library.weft_buffer_at(self.layout, number).contents for number in numbers]
        packed = b"".join(
            bytes((c_double if about.get("type") == "float" else c_int64)(values[name]))
            for name, about in request.get("vars", {}).items()
        )
        self.values = packed, c_size_t(len(packed) // 8)

    def call(self, name: str, *arguments: Any) -> None:
        error = Error()
        if getattr(self.library, name)(*arguments, byref(error)):
            sys.exit(f"{name}: {error.path.decode()}: {error.message.decode()}")

    def size(self, buffer: int) -> tuple[int, int]:
        """Its parts, or 1, and the bytes in each."""
        parts, size = c_size_t(1), c_size_t()
        if self.buffers[buffer].has_parts:
            self.call("weft_buffer_parts", self.layout, buffer, *self.values, byref(parts), byref(size))
        else:
            self.call("weft_buffer_bytes", self.layout, buffer, *self.values, byref(size))
        return parts.value, size.value

    def run(self, addresses_and_sizes: list[tuple[int, int]]) -> None:
        buffers = np.array(addresses_and_sizes, "u8").tobytes(), c_size_t(len(addresses_and_sizes))
        self.call("weft_launch", self.handle, *buffers, *self.values, None, 0)
        PROCESS.hipDeviceSynchronize()


def allocate(size: int, owned: list[c_void_p]) -> Any:
    """The host can write the simulated device's memory, and pays only for the pages that are touched."""
    owned.append(c_void_p())
    if PROCESS.hipMalloc(byref(owned[-1]), c_size_t(max(size, 1))):
        sys.exit(f"cannot allocate {size} bytes")
    return np.frombuffer((ctypes.c_char * size).from_address(owned[-1].value or 0), "u1")


def fill(memory: Any, info: BufferInfo, job: Json) -> None:
    """Gives numbers to what may steer the code: tables, and the inputs of formulas."""
    table, dtype = job.get("tables", {}).get(info.name.decode()), info.dtype.decode()
    if table is not None or info.is_table:
        entries = memory.view(f"{dtype[0]}{info.element_bytes}")
        entries[:] = np.arange(len(entries)) if table is None else np.ravel(table)
    elif info.read and "formula" in job["request"]:
        memory[:] = 0x3C  # an ordinary number in every type


def count(kernel: Kernel, job: Json, runs: int, length: int) -> tuple[Counts, int]:
    """The counts, and the bytes in all the buffers."""
    counts, total, buffers = Counts(), 0, []
    owned: list[c_void_p] = []
    for number, info in enumerate(kernel.buffers):
        parts, size = kernel.size(number)
        memory = allocate(8 * parts if info.has_parts else size, owned)
        if info.has_parts:
            memory.view("u8")[:] = [allocate(size, owned).ctypes.data for _ in range(parts)]
        else:
            fill(memory, info, job)
        buffers.append((memory.ctypes.data, memory.nbytes))
        total += parts * size
    PROCESS.simulator_sample(runs, length, byref(counts))
    kernel.run(buffers)
    for address in owned:
        PROCESS.hipFree(address)
    return counts, total


def waves_of(counts: Counts) -> int:
    capacity, step = LDS[os.environ["WEFT_SIMULATE"]]
    blocks = capacity // max(-(-counts.lds // step) * step, 1)
    return int(min(MOST_WAVES, REGISTERS // counts.registers, blocks * -(-counts.threads // LANES) // SIMDS))


def valu_limit(request: Json) -> float:
    text, views = "\n".join(request.get("formula", [])), request.get("views", {})
    makes_f4 = any(
        view["dtype"] == "f4e2m1" and re.search(rf"^{name}\[.*\] =", text, re.MULTILINE)
        for name, view in views.items()
    )
    return MOST_VALU_OF_HEAVY_FORMULAS if makes_f4 or re.search(r"\b(exp|erf)\(", text) else MOST_VALU


def read_lines(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_text().splitlines() if line.strip()]


def jobs_in(path: Path) -> Iterator[Json]:
    """A job that needs only a part of a buffer has its bytes in a file of peers."""
    peers = WORKLOADS / ("small_peers.jsonl" if path.name == "small.jsonl" else "peers.jsonl")
    moved = (
        {peer["name"]: peer["bytes"] for peer in read_lines(peers)} if path.parent.samefile(WORKLOADS) else {}
    )
    for number, entry in enumerate(read_lines(path), 1):
        job = entry if "request" in entry else {"name": entry.get("name"), "request": entry}
        yield (
            {"bytes": moved.get(job.get("name"))} | job | {"name": job.get("name") or f"{path.name}:{number}"}
        )


def serving_jobs() -> Iterator[Json]:
    for name, (make, _) in importlib.import_module("serving_jobs").JOBS.items():  # which needs PyTorch
        yield {"name": name} | make()._asdict()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path, help="requests, as JSON Lines")
    parser.add_argument("--serving", action="store_true", help="the jobs of serving_jobs.py too")
    parser.add_argument("--only", default="", metavar="REGEX", help="the jobs whose names match")
    parser.add_argument("--blocks", type=int, default=64, help="in the sample (64)")
    parser.add_argument("--lines", action="store_true", help="sample consecutive blocks, to count lines too")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    options = parser.parse_args()
    if not hasattr(PROCESS, "simulator_sample"):
        parser.error("run this under build/rocm7/simulate")
    misses = 0
    print(
        f"{'job':30} {'valu':>6} {'bytes':>5} {'lds':>5} {'waves':>5} {'vgprs':>5} {'scratch':>7} {'l2':>5}"
    )
    jobs = [job for path in options.files for job in jobs_in(path)]
    jobs += serving_jobs() if options.serving else []
    for job in (job for job in jobs if re.search(options.only, job["name"])):
        kernel = Kernel(options.build, job["request"], job.get("values", {}))
        counts, total = count(kernel, job, *((1, options.blocks) if options.lines else (options.blocks, 1)))
        sampled = (job["bytes"] or total) * counts.blocks / max(counts.grid, 1) or 1
        valu, width = LANES * counts.vector / sampled, sampled / LANES / max(counts.accesses, 1)
        lds, waves = counts.lds_cycles / counts.lds_ideal if counts.lds_ideal else 1, waves_of(counts)
        l2 = f"{counts.die_lines / counts.lines:.2f}" if options.lines and counts.lines else "-"
        missed = (
            valu > valu_limit(job["request"]) or lds > MOST_LDS or waves < LEAST_WAVES or counts.scratch > 0
        )
        misses += missed
        print(
            f"{job['name']:30} {valu:6.2f} {width:5.1f} {lds:5.2f} {waves:5} {counts.registers:5}",
            f"{counts.scratch:7} {l2:>5}" + " MISS" * missed,
            flush=True,
        )
    return min(misses, 1)


if __name__ == "__main__":
    sys.exit(main())
