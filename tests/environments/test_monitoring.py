"""`weft stats --prometheus`, as Prometheus's own tool reads it."""

import json

from layouts import installed


def test_prometheus(weft, run, new_request, stand_in, monkeypatch, tmp_path):
    promtool = installed("WEFT_TEST_PROMETHEUS") / "bin/promtool"
    monkeypatch.setenv("WEFT_CACHE_DIR", str(tmp_path / 'a "b" \\c\nd'))
    run(promtool, "check", "metrics", input=weft("stats", "--prometheus").stdout)
    request = new_request()
    for _ in range(3):
        weft("compile", request, "--target", "sm_90", WEFT_NVRTC=stand_in)
    text = weft("stats", "--prometheus").stdout
    run(promtool, "check", "metrics", input=text)
    assert run(promtool, "check", "metrics", input=text.replace("\\n", "\n"), check=False).returncode

    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    stats = json.loads(weft("stats", "--json").stdout)
    assert [samples[f"weft_{name}_total"] for name in ("hits", "misses", "compiles")] == ["2", "1", "1"]
    assert int(samples["weft_cache_used_bytes"]) == stats["bytes"] > 0
    assert round(float(samples["weft_compile_duration_seconds_sum"]) * 1e6) == stats["compile_us_total"] > 0
    assert r'a \"b\" \\c\nd"} 1' in text
