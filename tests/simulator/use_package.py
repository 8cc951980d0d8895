"""The Python package on HIP. test_programs.py runs this under the simulator."""

import ctypes
import sys

import torch
from hip_arrays import DeviceArray, call

import weft

x = torch.randn(5, 37, 48)
source, stream = DeviceArray(x), ctypes.c_void_p()
call("hipStreamCreateWithFlags", ctypes.byref(stream), 1)

out = DeviceArray(torch.zeros(48, 5 * 37))
weft.rearrange(source, "a b c -> c (a b)", out=out, stream=stream.value)
assert torch.equal(out.download(), x.reshape(-1, 48).T)

chain = [{"op": "permute", "order": [2, 0, 1]}]
view = {"dtype": "f32", "shape": ["A", 37, 48], "chain": chain}
kernel = weft.compile({"vars": {"A": {"max": 64}}, "src": view, "dst": {"dtype": "f16"}}, target="hip")
assert kernel.target.startswith(sys.argv[1])

# A captured launch runs at each replay, and not before.
out, graph, replay = DeviceArray(torch.zeros(48, 5, 37).half()), ctypes.c_void_p(), ctypes.c_void_p()
call("hipStreamBeginCapture", stream, 0)
kernel(src=source, dst=out, A=5, stream=stream.value)
call("hipStreamEndCapture", stream, ctypes.byref(graph))
call("hipGraphInstantiateWithFlags", ctypes.byref(replay), graph, ctypes.c_ulonglong(0))
assert not out.download().any()
call("hipGraphLaunch", replay, stream)
assert torch.equal(out.download(), x.permute(2, 0, 1).half())
print("All is right.")
