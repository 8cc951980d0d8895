"""Python's calls beside PyTorch's own way to do the same. It needs a GPU.

The first table is the host's time for a call. Its tensors are so small that the GPU keeps up. The second is
the time until the GPU has finished, on large ones. Contenders take turns, so that drift falls on both alike.
"""

import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import einops
import torch
import torch.nn.functional as F

import weft

Call = Callable[[], Any]
Pair = tuple[str, Call, Call]  # weft's, and the other

PATCHES = "b c (h p) (w q) -> b (h w) (p q c)"


def small_calls() -> Iterator[Pair]:
    x = torch.randn(1, 3, 28, 28, device="cuda")
    for label, t in (("", x), (" with a gradient", x.clone().requires_grad_())):
        yield (
            f"patches{label}, against einops",
            lambda t=t: weft.rearrange(t, PATCHES, p=14, q=14),  # type: ignore[misc]
            lambda t=t: einops.rearrange(t, PATCHES, p=14, q=14).contiguous(),  # type: ignore[misc]
        )
        yield (
            f"channels last{label}, against einops",
            lambda t=t: weft.rearrange(t, "b c h w -> b h w c"),  # type: ignore[misc]
            lambda t=t: einops.rearrange(t, "b c h w -> b h w c").contiguous(),  # type: ignore[misc]
        )
    yield (
        "roll, pad and permute",
        lambda: weft.view(x).roll(2, 3).pad(3, 1, 1).permute(0, 2, 3, 1).copy(),
        lambda: F.pad(x.roll(3, 2), (1, 1)).permute(0, 2, 3, 1).contiguous(),
    )

    cache, new = torch.zeros(1 << 15, 8, 16, device="cuda"), torch.randn(4, 8, 16, device="cuda")
    slots, ours, theirs = torch.tensor([7, 3, 99, 42], device="cuda"), itertools.count(), itertools.count()

    def write_slots() -> None:
        cache[slots] = new

    def write_slice() -> None:
        at = next(theirs)
        cache[at : at + 4] = new

    yield "gather().assign()", lambda: weft.view(cache).gather(0, slots).assign(new), write_slots
    yield (
        "reading a slice at a new position",
        lambda: weft.view(cache).slice(0, at := next(ours), at + 4).copy(),
        lambda: cache[(at := next(theirs)) : at + 4].clone(),
    )
    yield (
        "writing a slice at a new position",
        lambda: weft.view(cache).slice(0, at := next(ours), at + 4).assign(new),
        write_slice,
    )
    yield "cat of three", lambda: weft.cat([new, new, new], 1), lambda: torch.cat([new, new, new], 1)


def large_calls() -> Iterator[Pair]:
    kv = torch.randn(4, 8, 8192, 128, dtype=torch.bfloat16, device="cuda", requires_grad=True)
    gradient = torch.randn(4, 32, 8192, 128, dtype=torch.bfloat16, device="cuda")

    def both_ways(y: Any) -> Any:
        return torch.autograd.grad(y, kv, gradient)[0]

    yield (
        "repeat of KV heads, forward and backward",
        lambda: both_ways(weft.repeat(kv, "b h t d -> b (h g) t d", g=4)),
        lambda: both_ways(kv[:, :, None].expand(-1, -1, 4, -1, -1).flatten(1, 2)),
    )

    caches = [torch.randn(256, 2, 16, 8, 128, dtype=torch.bfloat16, device="cuda") for _ in range(80)]
    pages = torch.randperm(256, device="cuda")[:16]
    gathered = torch.stack([cache[pages] for cache in caches])
    host, other = (torch.empty(gathered.shape, dtype=gathered.dtype, pin_memory=True) for _ in range(2))

    def offload() -> Any:
        weft.ops.offload_pages(caches, pages, host)
        return host

    yield (
        "80 layers' pages to pinned memory, against one copy",
        offload,
        lambda: other.copy_(gathered, non_blocking=True),
    )


def microseconds(call: Call, count: int, wait: bool) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    if wait:
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / count * 1e6


def report(pairs: Iterator[Pair], count: int, wait: bool) -> None:
    for name, *calls in pairs:
        results = [call() for call in calls]
        torch.cuda.synchronize()
        torch.testing.assert_close(*results)
        rounds = [[microseconds(call, count, wait) for call in calls] for _ in range(21)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name:52} {ours:7.1f} us {theirs:7.1f} us {ours / theirs:5.2f}")


if __name__ == "__main__":
    print(
        f"{torch.cuda.get_device_name() + ', PyTorch ' + torch.__version__:52}    weft      PyTorch    ratio"
    )
    if "large" not in sys.argv:
        report(small_calls(), 300, wait=False)
    if "small" not in sys.argv:
        report(large_calls(), 20, wait=True)
