"""einops' layers. `weft.layers.torch` is imported when it is first named, since it needs PyTorch."""

import importlib
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name != "torch":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.torch")
