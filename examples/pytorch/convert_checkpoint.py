"""Converts a safetensors checkpoint's linear weights to fp8 and to MXFP4, on the GPU if there is one.

For each FILE.safetensors it writes OUT/fp8/FILE.safetensors, with an f32 scale for each row, and the same
under OUT/mxfp4, with an f8e8m0 scale for each 32 values. A weight's scales are named as it is, with "_scale"
added. Embeddings, the output head and everything that is not a matrix are kept as they are.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor
from tqdm import tqdm

import weft

Quantize = Callable[[Tensor], tuple[Tensor, Tensor]]

FORMATS: dict[str, Quantize] = {"fp8": weft.ops.quantize_fp8, "mxfp4": weft.ops.quantize_mxfp4}


def torchao_fp8(w: Tensor) -> tuple[Tensor, Tensor]:
    from torchao.quantization import Float8Tensor, PerRow

    quantized = Float8Tensor.from_hp(w.float(), granularity=PerRow(), hp_value_lb=1e-12)
    return quantized.qdata, quantized.scale


def torchao_mxfp4(w: Tensor) -> tuple[Tensor, Tensor]:
    from torchao.prototype.mx_formats.mx_tensor import to_mx

    scales, q = to_mx(w.float(), torch.float4_e2m1fn_x2, 32)
    return q, scales


TORCHAO: dict[str, Quantize] = {"fp8": torchao_fp8, "mxfp4": torchao_mxfp4}


def is_linear(name: str, tensor: Tensor) -> bool:
    is_matrix = tensor.ndim == 2 and tensor.dtype in (torch.float32, torch.float16, torch.bfloat16)
    return (
        is_matrix
        and tensor.shape[1] % 32 == 0
        and name.endswith(".weight")
        and not ("embed" in name or "lm_head" in name)
    )


def convert(source: Path, out: Path, compare: bool) -> int:
    """Gives the number of bytes that differ from torchao's."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    converted: dict[str, dict[str, Tensor]] = {kind: {} for kind in FORMATS}
    weights, differing = 0, dict.fromkeys(FORMATS, 0)
    with safe_open(source, "pt") as checkpoint:
        metadata = checkpoint.metadata()
        for name in tqdm(checkpoint.keys(), source.name, unit="tensor"):
            tensor = checkpoint.get_tensor(name)
            if not is_linear(name, tensor):
                for tensors in converted.values():
                    tensors[name] = tensor
                continue
            weights, on_device = weights + tensor.numel(), tensor.to(device)
            for kind, quantize in FORMATS.items():
                pair = [each.cpu() for each in quantize(on_device)]
                converted[kind] |= {name: pair[0], f"{name}_scale": pair[1]}
                for ours, theirs in zip(pair, TORCHAO[kind](tensor), strict=True) if compare else ():
                    differing[kind] += int((ours.view(torch.uint8) != theirs.view(torch.uint8)).sum())
    for kind, tensors in converted.items():
        path = out / kind / source.name
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file(tensors, path, metadata)
        sizes = f"{source.stat().st_size / 1e6:.1f} MB to {path.stat().st_size / 1e6:.1f} MB"
        verdict = f"; {differing[kind]} bytes differ from torchao's" if compare else ""
        print(f"{path}: {weights:,} weights converted, {sizes}{verdict}")
    return sum(differing.values())


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a .safetensors file, or a folder of them")
    parser.add_argument("out", type=Path, help="a folder")
    parser.add_argument("--compare", action="store_true", help="check every byte against torchao")
    options = parser.parse_args(arguments)
    files = (
        sorted(options.checkpoint.glob("*.safetensors"))
        if options.checkpoint.is_dir()
        else [options.checkpoint]
    )
    if not files or not files[0].is_file():
        parser.error(f"no .safetensors file is at {options.checkpoint}")
    return int(sum(convert(file, options.out, options.compare) for file in files) > 0)


if __name__ == "__main__":
    raise SystemExit(main())
