"""The serving benchmark: that its jobs get good plans at full size, and that it notices a wrong output."""

import importlib
import json
import re
import statistics

import pytest
import torch


@pytest.fixture
def serving(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "bench")
    return importlib.import_module("serving")


# CDNA has fewer instructions to spend on a byte, so the model expects less there. Its least is for
# q8_0_quantize, whose two stores it charges as if neither filled the other's gaps.
@pytest.mark.parametrize(("target", "mean", "least"), [("sm_90", 0.9, 0.5), ("gfx942", 0.7, 0.4)])
def test_each_job_is_one_pass_with_wide_accesses(serving, build, run, tmp_path, target, mean, least):
    shares = {}
    for name, (make, _) in serving.JOBS.items():
        (tmp_path / "job.json").write_text(json.dumps(make().request))
        text = run(build / "bin/weft", "explain", tmp_path / "job.json", "--target", target).stdout
        assert text.count("plan: ") == 1 and "loops over" not in text, name
        assert max(map(float, re.findall(r"about ([\d.]+) bytes at a time", text))) >= 8, name
        shares[name] = float(re.search(r"the model expects ([\d.]+)", text)[1])
    assert statistics.geometric_mean(shares.values()) > mean and min(shares.values()) > least, shares


@pytest.mark.parametrize("name", ["q8_0_quantize", "silu_mul_fp8", "copy_blocks_in_every_layer"])
def test_the_benchmark_checks_what_it_times(serving, name):
    make, small = serving.JOBS[name]
    job = make(**small)
    assert serving.measure(job, "cpu", False)["wrong"] == []

    def peer_of_other_inputs(**arrays):
        for x in next(iter(arrays.values())):
            x.add_(torch.rand(x.shape).to(x.dtype))
        return job.peer(**arrays)

    assert serving.measure(job._replace(peer=peer_of_other_inputs), "cpu", False)["wrong"]
