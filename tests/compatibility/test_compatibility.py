"""Programs, caches and bundles of release 0.1.0 work with this build. record.py made the files in 0.1.0/."""

import array
import json
import lzma
import os
import platform
import re
import sys
from pathlib import Path

import pytest
from record import DEVICE, TRANSPOSE
from wire import buffers_of, call

HERE = Path(__file__).parent
RELEASED = HERE / "0.1.0"
TUNED = [json.loads(line) for line in (RELEASED / "tuned.jsonl").read_text().splitlines()]
KERNELS = ["gfx90a", "host", "host"]

# What the released libweft reads. It refuses a launch description with anything else in these places.
STEPS = "const var add sub mul div mod min max xor eq lt le shift magic32 magic64 wrap_add wrap_mul"
STEPS += " encode_int encode_float float_fits"
MOST_STEPS, MOST_ARGUMENT_BYTES, MOST_THREADS, MOST_DETAILS = 8192, 4096, 1024, 4

pytestmark = pytest.mark.usefixtures("own_service")


def unpack(name, path):
    path.write_bytes(lzma.decompress((RELEASED / name).read_bytes()))
    return path


@pytest.fixture
def weft(build, run):
    return lambda *words: run(build / "bin/weft", *words).stdout


@pytest.fixture(params=["cache", "imported", "base"])
def start(request, build, run, weft, tmp_path):
    """Starts a daemon that has the release's data, in each of the three ways that it can come."""

    def start(*options):
        bundle = unpack("bundle.weft.xz", tmp_path / "bundle.weft")
        if request.param == "cache":
            folder = Path(os.environ["WEFT_CACHE_DIR"])
            folder.mkdir(mode=0o700)
            unpack("data.mdb.xz", folder / "data.mdb").chmod(0o600)
        run(build / "bin/weftd", "--autostart", *options, *["--base", bundle] * (request.param == "base"))
        if request.param == "imported":
            weft("cache", "import", bundle)

    return start


def check_transpose(weft, folder, *options):
    (folder / "request.json").write_text(json.dumps(TRANSPOSE))
    (folder / "src").write_bytes(array.array("i", range(37 * 48)))
    files = f"--in=src={folder}/src", f"--out=dst={folder}/dst"
    weft("run", folder / "request.json", "--target=host", "--var=T=37", *files, *options)
    wanted = [row * 48 + column for column in range(48) for row in range(37)]
    assert list(array.array("i", (folder / "dst").read_bytes())) == wanted


def test_c_program(build, run, tmp_path):
    library = f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lweft"
    run("cc", "-std=c11", f"-I{RELEASED}", HERE / "program.c", *library, "-o", tmp_path / "program")
    assert run(tmp_path / "program").stdout.startswith("works with ")

    # A program that was linked against the release names the library, and each function's version.
    functions = set(re.findall(r"^WEFT_API .*?(weft_\w+)\(", (RELEASED / "weft.h").read_text(), re.MULTILINE))
    assert functions == set(
        re.findall(r" U (weft_\w+)@WEFT_0\.1$", run("nm", tmp_path / "program").stdout, re.M)
    )
    assert "[libweft.so.0]" in run("readelf", "-d", tmp_path / "program").stdout


def test_c_program_builds_with_the_present_header(build, run):
    run("cc", "-std=c11", "-Wall", "-Werror", "-fsyntax-only", f"-I{build}/include", HERE / "program.c")


def test_socket_client(build, run):
    run(build / "bin/weftd", "--autostart")
    assert run(sys.executable, "-I", "-S", RELEASED / "client.py").stdout.startswith("Transposed 37 x 48")


def test_stored_data_opens_whole(start, weft, tmp_path):
    start()
    entries = call("cache_list", requests=True)["entries"]
    assert sorted(entry["target"] for entry in entries) == KERNELS
    assert all(entry["name"] == "transpose" and entry["release"] == "0.1.0" for entry in entries)
    assert call("cache_verify")["damaged"] == 0

    def plan_of(tuned):
        return call("source", request=tuned["request"], target=tuned["target"], device=DEVICE)["plan"]

    assert [plan_of(tuned) for tuned in TUNED] == [tuned["plan"] for tuned in TUNED]
    assert call("compile", request=TRANSPOSE, target="host", device=DEVICE)["tuned"]
    check_transpose(weft, tmp_path, "--plan", TUNED[-1]["plan"], "--cache-only")
    stats = call("stats")["stats"]
    assert not stats["damaged"]
    assert not stats.get("cache_note")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the recorded host kernels are for x86-64")
def test_released_kernels_run_where_nothing_compiles(start, weft, tmp_path, monkeypatch):
    monkeypatch.setenv("WEFT_HOST_CXX", str(tmp_path / "no-compiler"))
    start("--any-generator")
    check_transpose(weft, tmp_path)
    assert call("stats")["stats"]["compiles"] == 0


def test_released_clients_can_read_the_launch_descriptions(build, run):
    run(build / "bin/weftd", "--autostart")
    for tuned in TUNED:
        request, name = tuned["request"], tuned["request"]["name"]
        launch = call("source", request=request, target=tuned["target"])["launch"]
        assert launch["version"] == 1, name
        assert buffers_of(launch) == tuned["buffers"], name
        assert {each["name"] for each in launch["variables"]} <= set(request.get("vars", ())), name
        assert launch["block"] <= MOST_THREADS, name
        assert launch["argument_bytes"] <= MOST_ARGUMENT_BYTES, name
        scalars = launch["arguments"][len(tuned["buffers"]) :]
        assert all(each["kind"] == "scalar" and each["size"] in (4, 8) for each in scalars), name
        outputs = launch["program"] if launch["variables"] else launch
        assert (len(outputs["buffer_bytes"]), len(outputs["scalars"])) == (
            len(tuned["buffers"]),
            len(scalars),
        )
        if launch["variables"]:
            assert len(outputs["steps"]) <= MOST_STEPS, name
            assert {step[0] for step in outputs["steps"]} <= set(STEPS.split()), name
            assert all(len(guard["details"]) <= MOST_DETAILS for guard in outputs["guards"]), name
