"""From decoded images to a model's input."""

from collections.abc import Sequence
from typing import Any

from .._formula import formula
from .._view import view
from ._common import Array, empty, expect_dimensions, name_of


def _of_channel(name: str, values: Any, channels: int) -> tuple[str, dict[str, Any]]:
    """An expression for channel c's value, and its operands. Numbers need no array on the device."""
    if isinstance(values, (int, float)):
        return name, {name: float(values)}
    if not isinstance(values, (list, tuple)):
        return f"{name}[c]", {name: values}
    if len(values) != channels:
        raise ValueError(f"{name} has {len(values)} values, but the images have {channels} channels")
    text = f"{name}0"
    for c in range(1, len(values)):
        text = f"where(c == {c}, {name}{c}, {text})"
    return text, {f"{name}{c}": float(value) for c, value in enumerate(values)}


def normalize_images(
    images: Array,
    mean: Array | Sequence[float] | float,
    std: Array | Sequence[float] | float,
    *,
    dtype: Any = "f32",
) -> Array:
    """From bytes [..., height, width, channels] to [..., channels, height, width], as torchvision's
    `ToTensor` and then `Normalize`."""
    if name_of(images.dtype) != "u8":
        raise TypeError(f"images are bytes from 0 to 255, and these hold {name_of(images.dtype)}")
    expect_dimensions("images", images, 3)
    *leading, height, width, channels = images.shape
    y = empty(images, (*leading, channels, height, width), dtype)
    (centre, means), (spread, deviations) = (
        _of_channel("mean", mean, channels),
        _of_channel("std", std, channels),
    )
    x, planes = (
        view(images).rearrange("... h w c -> (...) (h w) c"),
        view(y).rearrange("... c h w -> (...) c (h w)"),
    )
    formula(f"y[n, c, p] = (x[n, p, c] / 255 - {centre}) / {spread}", x=x, y=planes, **means, **deviations)
    return y
