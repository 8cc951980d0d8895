"""Any layout at the speed of a plain copy, compiled once.

>>> patches = weft.rearrange(images, "b c (h p) (w q) -> b (h w) (p q c)", p=14, q=14)
>>> padded = weft.view(x).pad(1, left=1, right=1).permute(1, 0).copy()
>>> weft.formula("y[n, c] = (x[c, n] - mean[c]) * k", x=x, y=y, mean=mean, k=0.5)
>>> q, scales = weft.ops.quantize_fp8(x, group=128)
>>> kernel = weft.compile(request)
>>> kernel(src=x, dst=y)
"""

from . import _native, layers, ops
from ._einops import contiguous, rearrange, repeat
from ._errors import Error, RequestError
from ._formula import formula
from ._join import cat, pack, stack, unpack
from ._kernel import Kernel, compile, explain, prefetch, source, wait_for_tiers
from ._reduce import reduce
from ._view import View, view

__version__ = _native.version()
__all__ = [
    "Error",
    "Kernel",
    "RequestError",
    "View",
    "cat",
    "compile",
    "contiguous",
    "explain",
    "formula",
    "layers",
    "ops",
    "pack",
    "prefetch",
    "rearrange",
    "reduce",
    "repeat",
    "source",
    "stack",
    "unpack",
    "view",
    "wait_for_tiers",
]
