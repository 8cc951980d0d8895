"""examples/pytorch at a small size. They run in this process, which has imported PyTorch already."""

import runpy

import torch
from safetensors.torch import load_file, save_file

import weft


def test_the_decoder_layer(root, capsys):
    main = runpy.run_path(root / "examples/pytorch/decoder_layer.py")["main"]
    main(["--small", "--tokens", "21", "--backend", "aot_eager"])
    assert "weft, compiled     differs from the first by 0." in capsys.readouterr().out


def test_converting_a_checkpoint(root, tmp_path, capsys):
    w, kept = (
        torch.randn(6, 64).bfloat16(),
        {"embed.weight": torch.randn(3, 64), "norm.weight": torch.ones(64)},
    )
    save_file({"up.weight": w, **kept}, tmp_path / "model.safetensors")
    main = runpy.run_path(root / "examples/pytorch/convert_checkpoint.py")["main"]
    assert main([str(tmp_path), str(tmp_path / "out"), "--compare"]) == 0
    output = capsys.readouterr()
    assert output.out.count("384 weights converted") == output.out.count("; 0 bytes differ") == 2
    assert "3/3" in output.err
    for kind, dequantize, error in (
        ("fp8", weft.ops.dequantize_fp8, 0.04),
        ("mxfp4", weft.ops.dequantize_mx, 0.2),
    ):
        tensors = load_file(tmp_path / "out" / kind / "model.safetensors")
        back = dequantize(tensors.pop("up.weight"), tensors.pop("up.weight_scale"))
        assert (back - w).norm() < error * w.norm()
        torch.testing.assert_close(tensors, kept, rtol=0, atol=0)
