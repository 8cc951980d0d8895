"""`rearrange` and `reduce` as PyTorch modules, with the arguments of `einops.layers.torch`."""

from typing import Any

import torch

from .. import operators
from .._einops import rearrange
from .._reduce import reduce

__all__ = ["Rearrange", "Reduce"]


class _Layer(torch.nn.Module):
    """TorchScript cannot read weft's Python, so each layer also holds its call as an operator's arguments."""

    def __init__(self, pattern: str, axes_lengths: dict[str, Any]) -> None:
        super().__init__()
        self.pattern, self.axes_lengths = pattern, axes_lengths
        self._numbers = " ".join(map(str, axes_lengths.values()))

    def _lengths(self) -> list[int]:
        return [int(length) for length in self._numbers.split()]

    def _arguments(self, *first: object) -> str:
        return ", ".join([*map(repr, first), *(f"{name}={n}" for name, n in self.axes_lengths.items())])


class Rearrange(_Layer):
    def __init__(self, pattern: str, **axes_lengths: int) -> None:
        super().__init__(pattern, axes_lengths)
        self._spec = operators.spec_text(((("rearrange", pattern, *axes_lengths),), (), None, None))

    def extra_repr(self) -> str:
        return self._arguments(self.pattern)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if torch.jit.is_scripting():
            no_reals = torch.jit.annotate(list[float], [])
            return torch.ops.weft.copy(input, [], self._spec, self._lengths(), no_reals)
        return self._call(input)

    @torch.jit.unused
    def _call(self, input: torch.Tensor) -> torch.Tensor:
        return rearrange(input, self.pattern, **self.axes_lengths)


class Reduce(_Layer):
    def __init__(self, pattern: str, reduction: str, **axes_lengths: int) -> None:
        super().__init__(pattern, axes_lengths)
        self.reduction, self._axes = reduction, " ".join(axes_lengths)

    def extra_repr(self) -> str:
        return self._arguments(self.pattern, self.reduction)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if torch.jit.is_scripting():
            return torch.ops.weft.reduce(input, self.pattern, self.reduction, self._axes, self._lengths())
        return self._call(input)

    @torch.jit.unused
    def _call(self, input: torch.Tensor) -> torch.Tensor:
        return reduce(input, self.pattern, self.reduction, **self.axes_lengths)
