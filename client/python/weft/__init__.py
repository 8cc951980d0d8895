"""Any layout at the speed of a plain copy, compiled once.

>>> patches = weft.rearrange(images, "b c (h p) (w q) -> b (h w) (p q c)", p=14, q=14)
>>> padded = weft.view(x).pad(1, left=1, right=1).permute(1, 0).copy()
>>> kernel = weft.compile(request)
>>> kernel(src=x, dst=y, T=37)
"""

from . import _native
from ._errors import Error, RequestError
from ._kernel import Kernel, compile, explain, prefetch, source, wait_for_tiers
from ._view import View, contiguous, rearrange, repeat, view

__version__ = _native.version()
__all__ = [
    "Error",
    "Kernel",
    "RequestError",
    "View",
    "compile",
    "contiguous",
    "explain",
    "prefetch",
    "rearrange",
    "repeat",
    "source",
    "view",
    "wait_for_tiers",
]
