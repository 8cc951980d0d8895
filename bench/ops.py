"""Each of weft.ops on a large input, as a share of the speed of a plain copy. It needs a
GPU.

With --changing, three other token counts come first, so that the kernels measured are the general ones.
"""

import statistics
import sys
from collections.abc import Callable
from typing import Any

import torch

from weft import ops

Call = Callable[[], Any]


def size(*tensors: Any) -> int:
    return sum(x.numel() * x.element_size() for x in tensors)


def calls(tokens: int) -> dict[str, tuple[Call, int]]:
    """Each with the bytes that it moves besides its results."""
    x = torch.randn(tokens, 8192, dtype=torch.bfloat16)
    heads, order = x.view(tokens, 64, 128), torch.randperm(tokens)
    cos_sin, weights = torch.randn(tokens, 128), torch.rand(tokens // 8, 8)
    caches = torch.empty(2, tokens // 16, 16, 32, 128, dtype=torch.float8_e4m3fn).unbind()
    starts, images = torch.arange(0, tokens + 1, 128), x.view(torch.uint8)[:, :3072].reshape(-1, 256, 256, 3)
    found: dict[str, tuple[Call, int]] = {}

    def add(name: str, function: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
        found[name] = lambda: function(*arrays, **options), size(*arrays)
        return found[name][0]()

    add("fp8 by token", ops.quantize_fp8, x)
    add("  and back", ops.dequantize_fp8, *add("fp8 by group", ops.quantize_fp8, x, group=128))
    add("  blocks back", ops.dequantize_fp8_blocks, *add("fp8 by block", ops.quantize_fp8_blocks, x))
    add("MXFP8, tiled", ops.quantize_mxfp8, x, rule="rceil", tiled=True)
    add("  MXFP4 back", ops.dequantize_mx, *add("MXFP4", ops.quantize_mxfp4, x))
    add(
        "  NVFP4 back",
        ops.dequantize_nvfp4,
        *add("NVFP4, tiled", ops.quantize_nvfp4, x, tiled=True),
        tiled=True,
    )
    add("  AWQ back", ops.dequantize_awq, *add("AWQ", ops.quantize_awq, x))
    add("  GPTQ back", ops.dequantize_gptq, *add("GPTQ", ops.quantize_gptq, x))
    add("write_cache", ops.write_cache, heads[:, :32], heads[:, 32:], *caches, order)
    add("rope", ops.rope, heads, cos_sin, order)
    add("moe_permute", ops.moe_permute, x[: tokens // 8], order.view(-1, 8))
    add("moe_combine", ops.moe_combine, x, order.view(-1, 8), weights)
    padded = add("pad_sequences", ops.pad_sequences, x, starts, length=128)
    add("unpad_sequences", ops.unpad_sequences, padded, starts, tokens=tokens)
    add("normalize_images", ops.normalize_images, images, mean=(0.5, 0.4, 0.3), std=(0.2, 0.2, 0.2))
    return found


def microseconds(call: Call) -> float:
    graph, times = torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph):
        for _ in range(5):
            call()
    for _ in range(7):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 200)
    return float(statistics.median(times))


def main() -> None:
    with torch.device("cuda"):
        for tokens in (1024, 2048, 3072) if "--changing" in sys.argv else ():
            calls(tokens)
        measured = calls(16384)
        a, b = torch.empty(2, 192 << 20, dtype=torch.uint8)
    copy_rate = size(a, b) / microseconds(lambda: b.copy_(a))
    for name, (call, read) in measured.items():
        results = call()
        moved = read + size(
            *(results if isinstance(results, tuple) else [] if results is None else [results])
        )
        ours = microseconds(call)
        print(f"{name:18} {ours:7.1f} us {moved / ours / copy_rate:5.2f}")


if __name__ == "__main__":
    main()
