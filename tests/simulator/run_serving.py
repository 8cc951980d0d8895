"""The serving jobs at their small sizes, against PyTorch. test_programs.py runs this under the simulator."""

import sys
from pathlib import Path

import torch
from hip_arrays import DeviceArray

sys.path.insert(0, str(Path(__file__).parents[2] / "bench"))
import serving
from amd_counts import Kernel


def upload(x, skew):
    return [DeviceArray(part) for part in x] if isinstance(x, list) else DeviceArray(x, skew)


def place_of(x):
    if isinstance(x, list):
        x = DeviceArray(torch.tensor([part.address.value for part in x]))
    return x.address.value, x.size.value


def download(x):
    return [part.download() for part in x] if isinstance(x, list) else x.download()


torch.manual_seed(0)
for name, (make, small) in serving.JOBS.items():
    job = make(**small)
    inputs, theirs = serving.inputs_of(job, "cpu")
    wanted = theirs | (job.peer(**theirs) or {})
    kernel = Kernel(Path(sys.argv[1]), job.request, job.values)
    for skew in (0, 2):  # which suits a record's widest type too
        arrays = {buffer: upload(x, skew) for buffer, x in inputs.items()}
        kernel.run([place_of(arrays[info.name.decode()]) for info in kernel.buffers])
        wrong = [
            each
            for each, x in arrays.items()
            if not serving.agrees(download(x), wanted[each], job.approximate)
        ]
        print(
            name, "misaligned" if skew else "aligned", f"WRONG in {wrong}" if wrong else "right", flush=True
        )
