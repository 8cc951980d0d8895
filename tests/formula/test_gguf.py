"""The examples of GGML's blocks, bit for bit against the gguf package."""

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants
from numerics import f32

Q = GGMLQuantizationType


def weights(random):
    x = random(300, 32, dtype=f32) * np.exp2(random.integers(24, 300, 1) - 16).astype(f32)
    x[0] = 0
    x[1] = -0.0
    x[2, [3, 9]] = 1000, -1000  # the first of two largest magnitudes decides the sign of a Q4_0 step
    x[3, [3, 9]] = -1000, 1000
    x[4] = np.arange(32) - 15.5  # with a step of 1, these are all ties
    x[4, 0] = 127
    return x


def any_blocks(random, kind, count):
    """Random bits, but for steps that are ordinary numbers."""
    blocks = random.integers(256, count, GGML_QUANT_SIZES[kind][1], dtype=np.uint8)
    blocks[:, :4] = random(count, 2, dtype=np.float16).view(np.uint8)
    return blocks


def test_ggml_q8_quant(example, random):
    x = weights(random)
    example(dict(N=300, x=x), blocks=quants.quantize(x, Q.Q8_0))


def test_ggml_q4_q5_quant(example, random):
    x = weights(random)
    example(dict(N=300, x=x), blocks=quants.quantize(x, Q.Q4_0))


def test_ggml_q8_0_dequant(example, random):
    blocks = any_blocks(random, Q.Q8_0, 300)
    example(dict(N=300, blocks=blocks), x=quants.dequantize(blocks, Q.Q8_0))


def test_ggml_q4_q5_dequant(example, random):
    blocks, rows = any_blocks(random, Q.Q5_0, 7 * 128).reshape(7, -1), random.integers(7, 5)
    example(dict(V=7, T=5, blocks=blocks, rows=rows), x=quants.dequantize(blocks[rows], Q.Q5_0))


def test_ggml_kquant_iq_dequant(example, random):
    blocks = any_blocks(random, Q.Q4_K, 50)
    example(dict(N=50, blocks=blocks), x=quants.dequantize(blocks, Q.Q4_K))


def test_ggml_iq4_nl_dequant(example, random):
    blocks, codebook = any_blocks(random, Q.IQ4_NL, 300), np.array(quants.IQ4_NL.kvalues, np.int8)
    example(dict(N=300, blocks=blocks, codebook=codebook), x=quants.dequantize(blocks, Q.IQ4_NL))
