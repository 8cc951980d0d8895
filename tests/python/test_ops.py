"""weft.ops, against the packages whose conventions it follows, or else the format written out in PyTorch."""

import importlib.util
import runpy
from pathlib import Path

import pytest
import torch
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, nvfp4_quantize
from torchao.prototype.mx_formats.utils import to_blocked
from torchao.quantization import quant_primitives

from weft import ops

FP8, FP4 = torch.float8_e4m3fn, torch.float4_e2m1fn_x2


def values(*shape):
    """Of very different sizes from row to row, and with a row of zeros."""
    x = torch.randn(shape) * 2.0 ** torch.randint(-12, 12, (*shape[:-1], 1))
    x.view(-1, shape[-1])[1] = 0
    return x.bfloat16()


def assert_bits(got, expected):
    assert torch.equal(*(x.cpu().contiguous().view(torch.uint8).flatten() for x in (got, expected)))


def torchao_fp8(x, block):
    scales = quant_primitives._choose_scale_float8(x.float(), block, hp_value_lb=1e-12)
    q = quant_primitives._quantize_affine_float8(x, scales)
    return q, scales, quant_primitives._dequantize_affine_float8(q, scales, torch.bfloat16)


@pytest.mark.parametrize(
    ("shape", "options"), [((2, 3, 96), {}), ((5, 96), {"group": 32, "column_major": True})]
)
def test_fp8_by_token_and_group(device, shape, options):
    x = values(*shape)
    q, scales = ops.quantize_fp8(x.to(device), **options)
    assert scales.is_contiguous() != ("column_major" in options)
    expected = torchao_fp8(x, [1] * (x.ndim - 1) + [options.get("group", 96)])
    for pair in zip((q, scales, ops.dequantize_fp8(q, scales)), expected, strict=True):
        assert_bits(*pair)


def test_fp8_by_block_with_partial_blocks(device):
    w = values(2, 20, 40)
    q, scales = ops.quantize_fp8_blocks(w.to(device), block=(16, 32))
    whole_q, expected_scales, whole_w = torchao_fp8(torch.nn.functional.pad(w, (0, 24, 0, 12)), [1, 16, 32])
    assert_bits(q, whole_q[:, :20, :40])
    assert_bits(scales, expected_scales)
    assert_bits(ops.dequantize_fp8_blocks(q, scales, block=(16, 32)), whole_w[:, :20, :40])


@pytest.mark.parametrize(
    ("dtype", "rule", "tiled"),
    [(FP8, "floor", False), (FP8, "rceil", True), (torch.float8_e5m2, "ceil", False), (FP4, "even", True)],
)
def test_mx(device, dtype, rule, tiled):
    x = values(130, 160)
    quantize = (
        ops.quantize_mxfp4 if dtype == FP4 else lambda *a, **k: ops.quantize_mxfp8(*a, dtype=dtype, **k)
    )
    q, scales = quantize(x.to(device), rule=rule, tiled=tiled)
    expected_scales, expected = to_mx(x, dtype, 32, ScaleCalculationMode(rule))
    assert (q.dtype, scales.dtype) == (dtype, torch.float8_e8m0fnu)
    assert_bits(q, expected)
    assert_bits(scales, to_blocked(expected_scales) if tiled else expected_scales)
    scales = scales.flatten() if tiled else scales  # as torchao has them
    back = ops.dequantize_mx(q, scales, tiled=tiled, dtype=torch.float32)
    assert torch.equal(back.cpu(), to_dtype(expected, expected_scales, dtype, 32, torch.float32))


def test_a_nan_survives_fp4_in_its_groups_scale(device):
    x = torch.ones(1, 64, device=device)
    x[0, 3] = torch.nan
    assert ops.dequantize_mx(*ops.quantize_mxfp4(x)).isnan().tolist() == [[True] * 32 + [False] * 32]
    assert ops.dequantize_nvfp4(*ops.quantize_nvfp4(x)).isnan().tolist() == [[True] * 16 + [False] * 48]


@pytest.mark.parametrize("tiled", [False, True])
def test_nvfp4(device, tiled):
    x = values(130, 80)
    whole = x.abs().max().float() / (448 * 6)
    q, scales = ops.quantize_nvfp4(x.to(device), whole.to(device), tiled=tiled)
    expected_scales, expected = nvfp4_quantize(x, 16, whole)
    assert_bits(q, expected)
    assert_bits(scales, to_blocked(expected_scales) if tiled else expected_scales)
    back = ops.dequantize_nvfp4(q, scales, whole.to(device), tiled=tiled, dtype=torch.float32)
    assert torch.equal(back.cpu(), NVFP4Tensor.to_nvfp4(x, per_tensor_scale=whole).dequantize(torch.float32))


def nibbles(words):
    return words.cpu()[..., None] >> torch.arange(0, 32, 4) & 15


def assert_nearest(back, w, scales):
    """Within half a step, and a little for the scale's own rounding."""
    steps = scales.cpu().float().repeat_interleave(len(w) // len(scales), 0)
    assert ((back.cpu() - w).abs() <= 0.52 * steps).all()


def test_awq(device):
    w = torch.randn(32, 24)
    qweight, qzeros, scales = ops.quantize_awq(w.to(device), group=16)
    q, z = (nibbles(words)[..., [0, 4, 1, 5, 2, 6, 3, 7]].flatten(1) for words in (qweight, qzeros))
    expected = ((q.view(2, 16, 24) - z[:, None]) * scales.cpu().float()[:, None]).view(32, 24)
    assert_nearest(expected, w, scales)
    assert_bits(ops.dequantize_awq(qweight, qzeros, scales), expected.half())


def test_awq_is_autoawqs(device):
    """One file of the package is run, since the whole needs transformers."""
    package = importlib.util.find_spec("awq") or pytest.skip("needs autoawq")
    autoawq = runpy.run_path(Path(package.origin).parent / "utils/packing_utils.py")
    packed = ops.quantize_awq(torch.randn(32, 24, device=device), group=16)
    assert_bits(ops.dequantize_awq(*packed), autoawq["dequantize_gemm"](*packed, 4, 16))


@pytest.mark.parametrize("version", [1, 2])
def test_gptq(device, version):
    w, in_order = torch.randn(32, 24), torch.arange(32) // 16
    w[:, 0] = w[:, 0].abs()  # its zero point would be 0, which version 1 cannot store
    qweight, qzeros, scales = ops.quantize_gptq(w.to(device), group=16, version=version)
    q, z = nibbles(qweight).transpose(1, 2).flatten(0, 1), nibbles(qzeros).flatten(1) + (version == 1)

    def expected(groups):
        return (q - z[groups]) * scales.cpu().float()[groups]

    assert_nearest(expected(in_order), w, scales)
    assert_bits(ops.dequantize_gptq(qweight, qzeros, scales, version=version), expected(in_order).half())
    shuffled = in_order[torch.randperm(32)].int()
    back = ops.dequantize_gptq(qweight, qzeros, scales, shuffled.to(device), version=version)
    assert_bits(back, expected(shuffled).half())


def test_write_cache(device):
    key, value = torch.randn(3, 2, 2, 8, device=device).bfloat16().unbind(1)
    cache = torch.zeros(3, 2, 2, 4, 8, device=device).to(FP8)  # pages, keys and values, heads, tokens, size
    slots, scale = torch.tensor([9, -1, 2], device=device), torch.tensor(0.25, device=device)
    ops.write_cache(key, value, *cache.transpose(2, 3).unbind(1), slots, key_scale=scale, value_scale=2.0)
    expected = torch.zeros(cache.shape, device=device)
    for token, (page, offset) in {0: (2, 1), 2: (0, 2)}.items():
        expected[page, :, :, offset] = torch.stack([key[token] * 4, value[token] / 2])
    assert_bits(cache, expected.to(FP8))


def test_pages_are_copied_offloaded_and_restored_bit_for_bit(device):
    before = torch.randint(256, (3, 5, 4, 8), dtype=torch.uint8, device=device)
    caches = [layer.clone().view(torch.float8_e5m2) for layer in before]
    ops.copy_pages(caches, torch.tensor([[0, 3], [-1, 2], [1, 4]], device=device))
    assert_bits(torch.stack(caches), before[:, [0, 1, 2, 0, 1]])

    saved = torch.empty(3, 2, 4, 8, dtype=torch.float8_e5m2, pin_memory=device == "cuda")
    ops.offload_pages(caches, torch.tensor([2, 0], device=device), saved)
    ops.restore_pages(caches, torch.tensor([1, -1], device=device), saved)
    assert_bits(torch.stack(caches), before[:, [0, 2, 2, 0, 1]])
    assert_bits(saved, before[:, [2, 0]])


@pytest.mark.parametrize(("interleaved", "in_place"), [(False, True), (True, False)])
def test_rope_is_onnxs(device, interleaved, in_place):
    qkv, angles, positions = torch.randn(2, 3, 5, 12), torch.randn(9, 4), torch.randint(9, (2, 3))
    options = {"interleaved": interleaved, "rotary_embedding_dim": 8}
    expected = qkv.clone()
    heads_first = qkv[:, :, :4].transpose(1, 2)
    rotated = torch.onnx.ops.rotary_embedding(heads_first, angles.cos(), angles.sin(), positions, **options)
    expected[:, :, :4] = rotated.transpose(1, 2)
    qkv, table = qkv.to(device), torch.cat([angles.cos(), angles.sin()], 1).to(device)
    y = ops.rope(qkv[:, :, :4], table, positions.to(device), interleaved=interleaved, in_place=in_place)
    assert torch.equal(qkv.cpu() if in_place else y.cpu(), expected if in_place else expected[:, :, :4])
    assert (
        ops.rope(y, table, positions.to(device) + 9, interleaved=interleaved, in_place=in_place)[..., :8]
        .isnan()
        .all()
    )


def test_moe(device):
    x, weights = torch.randn(3, 16, device=device), torch.rand(3, 2, device=device)
    rows = torch.tensor([[4, 0], [-1, 2], [1, 3]], device=device)
    y = ops.moe_permute(x, rows)
    assert torch.equal(y[:5], x[[0, 2, 1, 2, 0]])
    torch.testing.assert_close(
        ops.moe_combine(y, rows, weights), x * (weights * (rows >= 0)).sum(1, keepdim=True)
    )


def test_sequences(device):
    x, starts = (
        torch.randn(7, 2, 3, device=device),
        torch.tensor([0, 4, 4, 7], dtype=torch.int32, device=device),
    )
    padded = ops.pad_sequences(x, starts, 4, value=-torch.inf)
    assert torch.equal(padded, torch.nn.utils.rnn.pad_sequence(x.split([4, 0, 3]), True, -torch.inf))
    assert torch.equal(ops.unpad_sequences(padded, starts, 7), x)


def test_images_of_numpy_and_torch(device):
    images, mean, std = (
        torch.randint(256, (2, 5, 7, 3), dtype=torch.uint8),
        (0.485, 0.456, 0.406),
        torch.rand(3) + 1,
    )
    expected = ((images / 255 - torch.tensor(mean)) / std).permute(0, 3, 1, 2)
    assert torch.equal(ops.normalize_images(images.to(device), mean, std.to(device)).cpu(), expected)
    assert (ops.normalize_images(images.numpy(), mean, std.numpy()) == expected.numpy()).all()


def test_arrays_that_do_not_go_together_are_refused():
    x = torch.ones(4, 48)
    for call in (
        lambda: ops.quantize_mxfp4(x),
        lambda: ops.quantize_fp8(x, group=32),
        lambda: ops.dequantize_fp8(x.to(FP8), x[:3, :1]),
        lambda: ops.moe_permute(x, torch.zeros(5, 2, dtype=torch.int32)),
        lambda: ops.rope(x.view(4, 2, 24), x, torch.arange(4)),
        lambda: ops.quantize_awq(x),
        lambda: ops.copy_pages([x], torch.zeros(2, 1, dtype=torch.int32)),
        lambda: ops.copy_pages([], torch.zeros(1, 2, dtype=torch.int32)),
        lambda: ops.unpad_sequences(x, torch.ones(4, dtype=torch.int32), 4),  # lengths, for offsets
        lambda: ops.moe_permute(x, torch.arange(4)),
        lambda: ops.quantize_gptq(x.T[:, :1].expand(48, 8), group=-1),
        lambda: ops.quantize_fp8_blocks(x, block=(0, 4)),
        lambda: ops.dequantize_fp8_blocks(x.to(FP8), x[:1], block=(0, 4)),
        lambda: ops.normalize_images(x.byte(), [0], [1]),
        lambda: ops.rope(x, x[:, :8], torch.arange(4)),  # no heads
        lambda: ops.rope(x.view(3, 2, 4, 8), x[:, :8], torch.zeros(2, 3, dtype=torch.int32)),
        lambda: ops.dequantize_fp8(x.view(2, 3, 32).to(FP8), torch.ones(3, 2, 1)),
        lambda: ops.dequantize_fp8_blocks(x.view(2, 3, 32).to(FP8), torch.ones(3, 2, 1), block=(1, 32)),
        lambda: ops.dequantize_mx(x.view(2, 3, 32).to(FP8), torch.ones(3, 2, 1, dtype=torch.uint8)),
        lambda: ops.quantize_nvfp4(x, torch.ones(2)),
    ):
        with pytest.raises(ValueError, match=r"length|shape"):
            call()


def test_one_number_may_come_in_any_form():
    x, images = values(2, 16), torch.arange(12, dtype=torch.uint8).view(2, 2, 3)
    for pair in zip(ops.quantize_nvfp4(x, torch.full((1,), 0.5)), ops.quantize_nvfp4(x, 0.5), strict=True):
        assert_bits(*pair)
    assert torch.equal(ops.normalize_images(images, 0.5, 2), ops.normalize_images(images, [0.5] * 3, [2] * 3))


def test_bytes_are_not_taken_for_numbers_nor_one_format_for_another():
    x, raw, words = (
        torch.ones(1, 1, 32),
        torch.ones(8, 32, dtype=torch.uint8),
        torch.ones(8, 1, dtype=torch.int32),
    )
    for call in (
        lambda: ops.dequantize_fp8(raw, words.float()),
        lambda: ops.dequantize_fp8_blocks(raw.view(FP8), raw[:1, :1]),
        lambda: ops.dequantize_mx(raw.view(FP8), words.to(FP8)),
        lambda: ops.dequantize_nvfp4(raw[:, :8].view(FP8), words.to(FP8)),
        lambda: ops.dequantize_awq(words.float(), words[:1], raw[:1, :8].half()),
        lambda: ops.write_cache(x, x, *raw.view(2, 2, 2, 1, 32), words[0]),
    ):
        with pytest.raises(TypeError, match="must hold one of"):
            call()


def test_column_major_scales_of_a_batch():
    _, scales = ops.quantize_fp8(torch.empty(2, 3, 5, 8, device="meta"), group=2, column_major=True)
    assert scales.shape == (2, 3, 5, 4)
    assert scales.mT.is_contiguous()


def test_mx_under_vmap():
    _, scales = torch.vmap(ops.quantize_mxfp4)(torch.empty(2, 3, 64, device="meta"))
    assert (scales.shape, scales.dtype) == ((2, 3, 2), torch.float8_e8m0fnu)


def test_every_op_compiles_into_one_graph(device):
    def everything(x, index, caches):
        tokens, starts = x.shape[0], index[:3] * 2
        heads = x.view(tokens, 2, 32)
        ops.write_cache(heads, heads, *caches, index)
        ops.copy_pages(caches, index[None, :2])
        saved = x.new_empty(2, 2, *caches[0].shape[1:])
        ops.offload_pages(caches, index[:2], saved)
        ops.restore_pages(caches, index[1:3], saved)
        return (
            ops.dequantize_fp8(*ops.quantize_fp8(x, group=32)),
            ops.dequantize_fp8_blocks(*ops.quantize_fp8_blocks(x)),
            ops.dequantize_mx(*ops.quantize_mxfp8(x, tiled=True), tiled=True),
            ops.dequantize_mx(*ops.quantize_mxfp4(x)),
            ops.dequantize_nvfp4(*ops.quantize_nvfp4(x, tiled=True), tiled=True),
            ops.dequantize_awq(*ops.quantize_awq(x[:8], group=8)),
            ops.dequantize_gptq(*ops.quantize_gptq(x[:8], group=8)),
            ops.rope(heads, x[:, :16], index),
            ops.moe_combine(ops.moe_permute(x, index[:, None]), index[:, None], x[:, :1]),
            ops.unpad_sequences(ops.pad_sequences(x, starts, 3), starts, 4),
            ops.normalize_images(heads.transpose(1, 2).byte(), (0.5, 0.25), (2, 4)),
        )

    def arguments(device):
        x = torch.randn(9, 64, generator=torch.Generator().manual_seed(0))
        return (
            x.to(device),
            torch.arange(9, device=device),
            [torch.zeros(3, 4, 2, 32, device=device) for _ in "kv"],
        )

    compiled = torch.compile(
        everything, fullgraph=True, dynamic=True, backend="inductor" if device == "cuda" else "eager"
    )
    place = device if device == "cuda" else "meta"  # the CPU would spend its time compiling kernels
    ours, theirs = arguments(place), arguments(place)
    torch.testing.assert_close((compiled(*ours), ours[2]), (everything(*theirs), theirs[2]), rtol=0, atol=0)
