"""A Llama decoder layer whose memory-bound steps are weft's, beside the same layer in plain PyTorch.

It checks that the two agree and that weft's compiles as one graph. On a GPU it then times both, eager and
compiled.
"""

import argparse
import functools
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import weft

EPSILON, PAGE = 1e-5, 16


class Sizes(NamedTuple):
    hidden: int
    heads: int
    kv_heads: int
    feed_forward: int


LLAMA_3_8B, SMALL = Sizes(4096, 32, 8, 14336), Sizes(64, 4, 2, 96)


class Layer(torch.nn.Module):
    """One sequence's prefill: it updates `residual` in place, and writes its keys and values to a paged fp8
    cache."""

    def __init__(self, sizes: Sizes, longest: int) -> None:
        super().__init__()
        self.sizes, size = sizes, sizes.hidden // sizes.heads

        def linear(inputs: int, outputs: int) -> torch.nn.Linear:
            return torch.nn.Linear(inputs, outputs, bias=False, dtype=torch.bfloat16)

        self.qkv = linear(sizes.hidden, (sizes.heads + 2 * sizes.kv_heads) * size)
        self.out = linear(sizes.hidden, sizes.hidden)
        self.gate_up = linear(sizes.hidden, 2 * sizes.feed_forward)
        self.down = linear(sizes.feed_forward, sizes.hidden)
        self.gains = torch.nn.Parameter(torch.rand(2, sizes.hidden, dtype=torch.bfloat16) + 0.5)
        angles = torch.outer(torch.arange(longest), 500000.0 ** (torch.arange(0, size, 2) / -size))
        self.register_buffer("cos_sin", torch.cat([angles.cos(), angles.sin()], 1))
        for name in ("keys", "values"):
            pages = torch.zeros(-(-longest // PAGE), PAGE, sizes.kv_heads, size, dtype=torch.float8_e4m3fn)
            self.register_buffer(name, pages)

    def forward(self, x: Tensor, residual: Tensor, positions: Tensor, slots: Tensor) -> Tensor:
        heads, kv_heads = self.sizes.heads, self.sizes.kv_heads
        qkv = self.qkv(self.add_and_norm(x, residual, self.gains[0])).unflatten(1, (heads + 2 * kv_heads, -1))
        q, k = self.rotate(qkv[:, : heads + kv_heads], positions).split([heads, kv_heads], 1)
        v = qkv[:, heads + kv_heads :]
        self.write_cache(k, v, slots)
        q, k, v = (each.transpose(0, 1)[None] for each in (q, k, v))
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = self.add_and_norm(self.out(attended[0].transpose(0, 1).flatten(1)), residual, self.gains[1])
        return self.down(self.activate(self.gate_up(x)))

    def add_and_norm(self, x: Tensor, residual: Tensor, gain: Tensor) -> Tensor:
        z = x.float() + residual.float()
        residual.copy_(z)
        return (z * (z.square().mean(1, keepdim=True) + EPSILON).rsqrt() * gain).to(x.dtype)

    def rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        (cos, sin), (a, b) = self.cos_sin[positions, None].chunk(2, 2), x.float().chunk(2, 2)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], 2).to(x.dtype)

    def write_cache(self, k: Tensor, v: Tensor, slots: Tensor) -> None:
        for cache, new in ((self.keys, k), (self.values, v)):
            cache.flatten(0, 1)[slots] = new.clamp(-448, 448).to(cache.dtype)

    def activate(self, gate_up: Tensor) -> Tensor:
        gate, up = gate_up.chunk(2, 1)
        return F.silu(gate) * up


class WeftLayer(Layer):
    """Two steps are ready-made, and two are formulas written here."""

    def add_and_norm(self, x: Tensor, residual: Tensor, gain: Tensor) -> Tensor:
        y = torch.empty_like(x)
        text = """z = x[t, k] + residual[t, k]
                  residual[t, k] = z
                  y[t, k] = z * rsqrt(sum_over(z * z, k) / width + epsilon) * gain[k]"""
        weft.formula(text, x=x, residual=residual, gain=gain, y=y, width=x.shape[1], epsilon=EPSILON)
        return y

    def rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        return weft.ops.rope(x, self.cos_sin, positions)

    def write_cache(self, k: Tensor, v: Tensor, slots: Tensor) -> None:
        weft.ops.write_cache(k, v, self.keys, self.values, slots)

    def activate(self, gate_up: Tensor) -> Tensor:
        gate, up = gate_up.chunk(2, 1)
        y = gate.new_empty(gate.shape)
        weft.formula("y[t, k] = gate[t, k] / (1 + exp(-gate[t, k])) * up[t, k]", y=y, gate=gate, up=up)
        return y


def replayed(step: Callable[[], object]) -> Callable[[], float]:
    """A function that gives the step's time on the GPU in microseconds, from a graph, so that the host's is
    left out."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(10):
            step()

    def time() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 100

    return time


@torch.no_grad()
def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=4096)
    parser.add_argument("--small", action="store_true", help="a tiny layer, for a CPU")
    parser.add_argument("--backend", default="inductor", help="of torch.compile")
    options = parser.parse_args(arguments)
    device, sizes = "cuda" if torch.cuda.is_available() else "cpu", SMALL if options.small else LLAMA_3_8B
    with torch.device(device):
        plain, ours = Layer(sizes, options.tokens), WeftLayer(sizes, options.tokens)
        x, residual = torch.randn(2, options.tokens, sizes.hidden, dtype=torch.bfloat16)
        positions, slots = torch.arange(options.tokens), torch.randperm(options.tokens)
    ours.load_state_dict(plain.state_dict())

    layers: dict[str, Any] = {"PyTorch, eager": plain, "weft, eager": ours}
    layers["weft, compiled"] = torch.compile(ours, fullgraph=True, backend=options.backend)
    if device == "cuda":
        layers["PyTorch, compiled"] = torch.compile(plain, fullgraph=True, backend=options.backend)
    expected = None
    for name, layer in layers.items():
        layer.keys.zero_()
        layer.values.zero_()
        updated = residual.clone()
        results = [layer(x, updated, positions, slots), updated, layer.keys, layer.values]
        results = [result.float() for result in results]
        expected = expected or results
        error = max(float((a - b).norm() / b.norm()) for a, b in zip(results, expected, strict=True))
        print(f"{name:18} differs from the first by {error:.2%}")
        if not error < 0.05:  # they round at different places, which shows most in fp8
            raise SystemExit("the layers disagree")

    if device == "cuda":
        updated = residual.clone()
        timers = {
            name: replayed(functools.partial(layer, x, updated, positions, slots))
            for name, layer in layers.items()
        }
        rounds = [[timer() for timer in timers.values()] for _ in range(9)]
        print(f"{options.tokens} tokens on {torch.cuda.get_device_name()}")
        for name, times in zip(timers, zip(*rounds, strict=True), strict=True):
            print(f"{name:18} {statistics.median(times):8.1f} us")


if __name__ == "__main__":
    main()
