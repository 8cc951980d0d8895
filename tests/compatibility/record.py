"""Records what a release leaves behind, for test_compatibility.py to hold later builds to.

    python3 record.py CHECKOUT FOLDER       CHECKOUT is the release, built in build/

FOLDER gets the release's header and socket client, its example requests with a tuned plan for each, and a
cache and a bundle that hold those plans and a few kernels. Nothing in it is ever edited.
"""

import json
import lzma
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from wire import Json, buffers_of, call

DEVICE = "Recorded GPU"
TRANSPOSE = {
    "name": "transpose",
    "vars": {"T": {"max": 4096}},
    "src": {"dtype": "i32", "shape": ["T", 48], "chain": [{"op": "permute", "order": [1, 0]}]},
}


def example_requests(checkout: Path) -> Iterator[Json]:
    for file in sorted((checkout / "examples/layouts").glob("*.json")):
        yield {"name": file.stem, **json.loads(file.read_text())}
    for name in ("client/cli/self_test/conformance.jsonl", "bench/workloads/variables.jsonl"):
        for entry in map(json.loads, (checkout / name).read_text().splitlines()):
            yield {"name": entry["name"], **entry.get("request", entry)}


def tune(request: Json, target: str) -> Json:
    """Records a plan other than the planner's choice, where there is one."""
    plan = call("plans", request=request, target=target, most=3)["plans"][-1]
    call("record_plan", request=request, target=target, device=DEVICE, plan=plan)
    launch = call("source", request=request, target=target, device=DEVICE)["launch"]
    return {"request": request, "target": target, "plan": plan, "buffers": buffers_of(launch)}


def main(checkout: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    shutil.copy(checkout / "client/weft.h", folder)
    shutil.copy(checkout / "examples/socket/client.py", folder)
    weft = checkout / "build/bin/weft"
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(WEFT_SOCKET=f"{scratch}/socket", WEFT_CACHE_DIR=f"{scratch}/cache")
        subprocess.run([checkout / "build/bin/weftd", "--autostart"], check=True)
        try:
            requests = enumerate(example_requests(checkout))
            tuned = [tune(request, ("gfx942", "sm_90")[i % 2]) for i, request in requests]
            tuned.append(tune(TRANSPOSE, "host"))
            for target, device in (("gfx90a", None), ("host", None), ("host", DEVICE)):
                call("compile", request=TRANSPOSE, target=target, device=device)
            subprocess.run([weft, "cache", "export", f"{scratch}/bundle"], check=True)
        finally:
            subprocess.run([weft, "stop"], check=True)
        for file, name in (("cache/data.mdb", "data.mdb.xz"), ("bundle", "bundle.weft.xz")):
            (folder / name).write_bytes(lzma.compress(Path(scratch, file).read_bytes()))
    (folder / "tuned.jsonl").write_text("".join(json.dumps(each) + "\n" for each in tuned))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
