"""Transposes a matrix with nothing but Python's standard library and a running weftd.

    python3 client.py            on the CPU
    python3 client.py gfx942     on an AMD GPU of that kind, or sm_90 for an NVIDIA one

docs/protocol.md has the messages.
"""

import array
import ctypes
import json
import os
import socket
import struct
import sys
import tempfile
from typing import Any

Json = dict[str, Any]

REQUEST = {
    "vars": {"rows": {"max": 65536}},
    "src": {"dtype": "i32", "shape": ["rows", 48], "chain": [{"op": "permute", "order": [1, 0]}]},
}


class Daemon:
    def __init__(self) -> None:
        runtime = os.environ.get("XDG_RUNTIME_DIR", "")
        folder = f"{runtime}/weft" if os.path.isdir(runtime) else f"/tmp/weft-{os.geteuid()}"
        path = os.environ.get("WEFT_SOCKET") or f"{folder}/weftd.sock"
        connection = socket.socket(socket.AF_UNIX)
        if connection.connect_ex(path):
            sys.exit(f"Nothing answers at {path}: run weftd --autostart")
        # Whoever answers supplies code that this process will run.
        _, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if user != os.geteuid():
            sys.exit(f"{path} is served by another user")
        self.stream = connection.makefile("rwb")

    def call(self, method: str, **fields: Any) -> tuple[Json, bytes]:
        self.stream.write(json.dumps({"method": method, **fields}).encode() + b"\n")
        self.stream.flush()
        reply = json.loads(self.stream.readline())
        if not reply["ok"]:
            sys.exit(": ".join(filter(None, (reply["error"]["path"], reply["error"]["message"]))))
        return reply, self.stream.read(reply.get("code_size", 0))


class Host:
    """A code object is a shared library, and memory is the process's own."""

    version = None

    def upload(self, data: "array.array[int]") -> int:
        return data.buffer_info()[0]

    def download(self, data: "array.array[int]", address: int) -> None:
        pass

    def launch(self, code: bytes, launch: Json, grid: int, arguments: Any) -> None:
        with tempfile.NamedTemporaryFile(suffix=".so") as file:
            file.write(code)
            file.flush()
            run = ctypes.CDLL(file.name).weft_host_launch
        run.restype = ctypes.c_char_p
        if fault := run(grid, launch["block"], arguments):
            sys.exit(fault.decode())


class Gpu:
    """HIP's module API and CUDA's driver API differ here only in their names."""

    def __init__(self, amd: bool) -> None:
        self.amd, self.library = amd, ctypes.CDLL("libamdhip64.so" if amd else "libcuda.so.1")
        self.call("hipInit", "cuInit", 0)
        context, version = ctypes.c_void_p(), ctypes.c_int()
        if not amd:
            self.call("", "cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
            self.call("", "cuCtxSetCurrent", context)
        self.call("hipRuntimeGetVersion", "cuDriverGetVersion", ctypes.byref(version))
        self.version = "{}.{}".format(*divmod(version.value // (100000 if amd else 10), 100))

    def call(self, hip: str, cuda: str, *arguments: Any) -> None:
        name = hip if self.amd else cuda
        if status := getattr(self.library, name)(*arguments):
            sys.exit(f"{name} failed with error {status}")

    def upload(self, data: "array.array[int]") -> int:
        address, raw = ctypes.c_void_p(), data.tobytes()
        self.call("hipMalloc", "cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(len(raw)))
        self.call("hipMemcpyHtoD", "cuMemcpyHtoD_v2", address, raw, ctypes.c_size_t(len(raw)))
        return address.value or 0

    def download(self, data: "array.array[int]", address: int) -> None:
        """It waits for the launch, which is on the same default stream."""
        to, size = ctypes.c_void_p(data.buffer_info()[0]), ctypes.c_size_t(len(data) * data.itemsize)
        self.call("hipMemcpyDtoH", "cuMemcpyDtoH_v2", to, ctypes.c_void_p(address), size)

    def launch(self, code: bytes, launch: Json, grid: int, arguments: Any) -> None:
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("hipModuleLoadData", "cuModuleLoadData", ctypes.byref(module), code)
        entry = launch["entry"].encode()
        self.call("hipModuleGetFunction", "cuModuleGetFunction", ctypes.byref(function), module, entry)
        places = [ctypes.addressof(arguments) + argument["offset"] for argument in launch["arguments"]]
        parameters = (ctypes.c_void_p * len(places))(*places)
        sizes = grid, 1, 1, launch["block"], 1, 1
        self.call("hipModuleLaunchKernel", "cuLaunchKernel", function, *sizes, 0, None, parameters, None)


def main(target: str = "host") -> None:
    rows, columns = 37, 48
    device = Host() if target == "host" else Gpu(amd=target.startswith("gfx"))
    daemon = Daemon()
    kernel, code = daemon.call("compile", request=REQUEST, target=target, runtime=device.version)
    bound, _ = daemon.call("bind", key=kernel["key"], values={"rows": rows})

    data = {"src": array.array("i", range(rows * columns)), "dst": array.array("i", [-1] * rows * columns)}
    addresses = {name: device.upload(each) for name, each in data.items()}
    launch, block = kernel["launch"], b""
    assert launch["version"] == 1
    for argument, size in zip(launch["arguments"], bound["buffer_bytes"], strict=False):  # buffers come first
        assert len(data[argument["name"]].tobytes()) >= size
        block += struct.pack("P", addresses[argument["name"]])
    block += bytes.fromhex(bound["scalars_hex"])
    if bound["grid"]:
        device.launch(code, launch, bound["grid"], ctypes.create_string_buffer(block))
    device.download(data["dst"], addresses["dst"])

    if list(data["dst"]) != [row * columns + column for column in range(columns) for row in range(rows)]:
        sys.exit("The result is wrong.")
    print(f"Transposed {rows} x {columns} on {target} with {len(code)} bytes of code.")


if __name__ == "__main__":
    main(*sys.argv[1:])
