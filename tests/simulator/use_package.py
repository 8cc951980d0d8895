"""The Python package on HIP. test_programs.py runs this under the simulator."""

import ctypes
import sys

import numpy as np
from hip_arrays import DeviceArray, call

import weft

x = np.random.default_rng(0).normal(size=(5, 37, 48)).astype("f4")
source, stream = DeviceArray(x), ctypes.c_void_p()
call("hipStreamCreateWithFlags", ctypes.byref(stream), 1)

out = DeviceArray(np.zeros((48, 5 * 37), "f4"))
weft.rearrange(source, "a b c -> c (a b)", out=out, stream=stream.value)
assert np.array_equal(out.download(), x.reshape(-1, 48).T)

chain = [{"op": "permute", "order": [2, 0, 1]}]
view = {"dtype": "f32", "shape": ["A", 37, 48], "chain": chain}
kernel = weft.compile({"vars": {"A": {"max": 64}}, "src": view, "dst": {"dtype": "f16"}}, target="hip")
assert kernel.target.startswith(sys.argv[1])

# A captured launch runs at each replay, and not before.
out, graph, replay = DeviceArray(np.zeros((48, 5, 37), "f2")), ctypes.c_void_p(), ctypes.c_void_p()
call("hipStreamBeginCapture", stream, 0)
kernel(src=source, dst=out, A=5, stream=stream.value)
call("hipStreamEndCapture", stream, ctypes.byref(graph))
call("hipGraphInstantiateWithFlags", ctypes.byref(replay), graph, ctypes.c_ulonglong(0))
assert not out.download().any()
call("hipGraphLaunch", replay, stream)
assert np.array_equal(out.download(), x.transpose(2, 0, 1).astype("f2"))
print("All is right.")
