"""Ready-made formulas. Each is one kernel and a few lines: to change its arithmetic, copy it.

They take PyTorch, CuPy and NumPy arrays, compile under `torch.compile`, and record no gradients.
"""

from ._block_scaled import (
    dequantize_mx,
    dequantize_nvfp4,
    quantize_mxfp4,
    quantize_mxfp8,
    quantize_nvfp4,
)
from ._fp8 import dequantize_fp8, dequantize_fp8_blocks, quantize_fp8, quantize_fp8_blocks
from ._images import normalize_images
from ._int4 import dequantize_awq, dequantize_gptq, quantize_awq, quantize_gptq
from ._pages import copy_pages, offload_pages, restore_pages, write_cache
from ._tokens import moe_combine, moe_permute, pad_sequences, rope, unpad_sequences

__all__ = [
    "copy_pages",
    "dequantize_awq",
    "dequantize_fp8",
    "dequantize_fp8_blocks",
    "dequantize_gptq",
    "dequantize_mx",
    "dequantize_nvfp4",
    "moe_combine",
    "moe_permute",
    "normalize_images",
    "offload_pages",
    "pad_sequences",
    "quantize_awq",
    "quantize_fp8",
    "quantize_fp8_blocks",
    "quantize_gptq",
    "quantize_mxfp4",
    "quantize_mxfp8",
    "quantize_nvfp4",
    "restore_pages",
    "rope",
    "unpad_sequences",
    "write_cache",
]
