"""Paged KV caches, by vLLM's conventions. A cache's first dimension counts pages, and any strides will do.

A slot or a page that is out of range, such as -1, is skipped.
"""

from collections.abc import Sequence
from typing import Any

from .._formula import formula
from .._view import View, view
from ._common import FLOATS, Array, Operands, expect, name_of, one_number


def write_cache(
    key: Array,
    value: Array,
    key_cache: Array,
    value_cache: Array,
    slots: Array,
    *,
    key_scale: Array | float | None = None,
    value_scale: Array | float | None = None,
) -> None:
    """As vLLM's `reshape_and_cache_flash`: token t goes to `slots[t]`, which is page * page size + offset.

    `key` and `value` are [tokens, heads, size], and the caches [pages, page size, heads, size]; pass a cache
    of another order permuted to this one. A scale is a number or an array of one, and divides.
    """
    for new, cache in ((key, key_cache), (value, value_cache)):
        if new.dtype != cache.dtype and name_of(new.dtype) in FLOATS:
            expect("a cache for floats (view vLLM's bytes as their fp8 type)", cache, FLOATS)
    scales: Operands = {
        name: one_number(name, s)
        for name, s in (("key_scale", key_scale), ("value_scale", value_scale))
        if s is not None
    }
    by_key, by_value = (f" / {name}" if name in scales else "" for name in ("key_scale", "value_scale"))
    text = f"""key_cache[slots[t], h, d] = key[t, h, d]{by_key}
               value_cache[slots[t], h, d] = value[t, h, d]{by_value}"""
    caches: Operands = {
        "key_cache": view(key_cache).merge(0, 1),
        "value_cache": view(value_cache).merge(0, 1),
    }
    formula(text, key=key, value=value, slots=slots, **caches, **scales)


def _pages(arrays: Any) -> View[Any]:
    """As [layers, pages, elements], and as integers, so that every bit is kept."""
    is_list = isinstance(arrays, (list, tuple))
    if is_list and len(arrays) == 0:
        raise ValueError("caches is a list of length 0")
    dtype = arrays[0].dtype if is_list else arrays.dtype
    return view(arrays, f"i{8 * dtype.itemsize}").rearrange("l p ... -> l p (...)")


def copy_pages(caches: Sequence[Array], pairs: Array) -> None:
    """As vLLM's `copy_blocks`: in each cache, page `pairs[p, 0]` is copied to page `pairs[p, 1]`.

    No destination may be another pair's source or destination.
    """
    text = (
        "if pairs[p, 0] >= 0 and pairs[p, 0] < count: caches[l, pairs[p, 1], e] = caches[l, pairs[p, 0], e]"
    )
    if len(pairs.shape) != 2 or pairs.shape[1] != 2:
        raise ValueError(f"pairs has shape {list(pairs.shape)}, not [count, 2]")
    pages, count = _pages(caches), caches[0].shape[0]
    formula(text, caches=pages, pairs=pairs, count=count, assume_disjoint=True)


def _staging(staging: Array, caches: Sequence[Array]) -> View[Any]:
    if name_of(staging.dtype) != name_of(caches[0].dtype):
        raise TypeError(
            f"the caches hold {name_of(caches[0].dtype)}, but the buffer {name_of(staging.dtype)}"
        )
    return _pages(staging)


def offload_pages(caches: Sequence[Array], pages: Array, out: Array) -> None:
    """Copies page `pages[p]` of each layer's cache to `out[layer, p]`, which may be pinned host memory.

    A page that is out of range gives zeros. Wait for the stream before reading `out` on the host.
    """
    text = "out[l, p, e] = caches[l, pages[p], e]"
    formula(text, caches=_pages(caches), pages=pages, out=_staging(out, caches))


def restore_pages(caches: Sequence[Array], pages: Array, saved: Array) -> None:
    """The inverse of `offload_pages`."""
    text = "caches[l, pages[p], e] = saved[l, p, e]"
    formula(text, caches=_pages(caches), pages=pages, saved=_staging(saved, caches))
