"""Running a request through `weft run`, on the GPU if there is one, and comparing what it writes."""

import json

import ml_dtypes
import numpy as np
import pytest
from numerics import Random, from_bytes, to_bytes


def assert_close(got, wanted):
    """For approximate functions and sums. A narrow type may now and then round the other way."""
    x, y = got.astype(np.float64), wanted.astype(np.float64)
    is_narrow = wanted.itemsize < 4
    step = float(ml_dtypes.finfo(wanted.dtype).eps) if is_narrow else 2e-5
    np.testing.assert_allclose(x, y, rtol=step, atol=1e-5 * np.abs(y).max())
    assert not is_narrow or (x == y).mean() > 0.99


@pytest.fixture
def check(build, run, tmp_path):
    """check(request, inputs, **expected), where `inputs` has arrays and the values of variables.

    A written buffer that is not among the inputs starts as noise.
    """

    def check(request, inputs, *, approximate=False, **expected):
        file = tmp_path / "request.json"
        file.write_text(json.dumps(request))
        command = [build / "bin/weft", "run", file]
        noise = {
            name: Random().integers(256, to_bytes(x).size, dtype=np.uint8) for name, x in expected.items()
        }
        for name, value in (noise | inputs).items():
            if isinstance(value, np.ndarray | np.generic):
                to_bytes(np.asarray(value)).tofile(tmp_path / f"{name}.in")
                command += ["--in", f"{name}={tmp_path}/{name}.in"]
            else:
                command += ["--var", f"{name}={value}"]
        for name in expected:
            command += ["--out", f"{name}={tmp_path}/{name}.out"]
        run(*command)
        for name, wanted in expected.items():
            raw = np.fromfile(tmp_path / f"{name}.out", np.uint8)
            if approximate:
                assert_close(from_bytes(raw, wanted), wanted)
            else:
                np.testing.assert_array_equal(raw, to_bytes(np.asarray(wanted)), f"the bytes of {name}")

    return check


@pytest.fixture
def example(request, root, check):
    """check() for the example that the test is named after."""
    file = root / f"examples/formulas/{request.node.originalname.removeprefix('test_')}.json"
    return lambda inputs, **expected: check(json.loads(file.read_text()), inputs, **expected)


@pytest.fixture
def random():
    return Random()
