"""A buffer in parts: a list of arrays to the caller, and a device array of their addresses to the kernel."""

import bisect
import functools
import itertools
import json
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from . import _native
from ._arrays import Device
from ._errors import WAIVABLE
from ._frameworks import DLPACK, UNKNOWN_ROOM, Look
from ._plans import Parts, Plan
from ._service import Capsule, Options, load, remember

_ALIGNMENT = 16
_AT_ONCE = 32  # a request's most variables

_tables: dict[Hashable, Any] = {}


def tables_for(plan: Plan, looks: Sequence[Look], stream: int, overlap: bool, keep: bool) -> list[Any] | None:
    """Checks the parts. None if one's storage is shorter than its shape."""
    if plan.special is None or not plan.special.parts:
        return []
    if plan.framework is DLPACK:
        raise TypeError("a call with parts needs a PyTorch, CuPy or NumPy array on its device")
    parts, _, others, checked = plan.special
    key = (overlap, *[tuple(looks[takes[0][0] : takes[-1][0] + 1]) for _, takes, _ in parts if takes])
    known = checked.get(key)
    if known is None:
        if (known := _check(parts, looks, overlap)) is None:
            return None
        remember(checked, key, known)
    for _, ((at, below, size),), _ in () if overlap else others:
        start = looks[at][1] - below
        if known.ends[bisect.bisect_left(known.starts, start + size)] > start:
            _refuse_overlaps(parts, others, looks)
    return [_table(plan, each, stream, keep) for each in known.addresses]


class _Checked(NamedTuple):
    addresses: list[tuple[int, ...]]  # of each buffer's parts
    starts: list[int]  # of all parts, ascending
    ends: list[int]  # how far those before each reach


def _check(parts: Sequence[Parts], looks: Sequence[Look], overlap: bool) -> _Checked | None:
    addresses, spans = [], []
    for name, takes, _ in parts:
        addresses.append(tuple([looks[at][1] - below for at, below, _ in takes]))
        for number, (address, (at, below, size)) in enumerate(zip(addresses[-1], takes, strict=True)):
            if size and looks[at][2] < size - below:
                return None
            if size and address % _ALIGNMENT:
                raise ValueError(f"{name}[{number}] is not aligned to {_ALIGNMENT} bytes, as a part must be")
            spans.append((address, address + size))
    if not overlap:
        _refuse_overlaps(parts, (), looks)
    spans.sort()
    ends = itertools.accumulate((end for _, end in spans), max, initial=0)
    return _Checked(addresses, [start for start, _ in spans], list(ends))


def _refuse_overlaps(parts: Sequence[Parts], others: Sequence[Parts], looks: Sequence[Look]) -> None:
    spans = sorted(
        (looks[at][1] - below, size, name, number if is_part else -1, written)
        for is_part, buffers in ((True, parts), (False, others))
        for name, takes, written in buffers
        for number, (at, below, size) in enumerate(takes)
        if size
    )
    reaching: list[tuple[int, int, str, int, bool]] = []
    for span in spans:
        reaching = [each for each in reaching if each[0] + each[1] > span[0]]
        for earlier in reaching:
            if (earlier[4] or span[4]) and max(earlier[3], span[3]) >= 0:
                first, second = (f"{name}[{n}]" if n >= 0 else name for _, _, name, n, _ in (earlier, span))
                raise ValueError(
                    f"{first} and {second} overlap, and one is written; if no element is written twice, or "
                    f"both written and read, {WAIVABLE} with allow_overlap=True"
                )
        reaching.append(span)


@functools.cache
def _filler(device: Device) -> Capsule:
    variables = {f"a{at}": {"max": 1 << 62} for at in range(_AT_ONCE)}
    moves = [
        {"dst": {"dtype": "i64", "shape": [], "offset": at}, "value": f"a{at}"} for at in range(_AT_ONCE)
    ]
    return load(json.dumps({"vars": variables, "moves": moves}), Options(device.runtime, device.number)).code


def _table(plan: Plan, addresses: tuple[int, ...], stream: int, keep: bool) -> Any:
    """The addresses travel as a kernel's arguments, which needs no wait and can be captured in a graph.

    A table is allocated, filled and used on one stream, so it may be dropped at any time.
    """
    key = addresses, stream, plan.device, plan.framework.module
    table = _tables.get(key) if keep else None
    if table is not None:
        return table
    padded = addresses + (0,) * (-len(addresses) % _AT_ONCE)
    table = plan.framework.allocator((len(padded),), plan.framework.own_type("i64"), plan.device)()
    for at in range(0, len(padded), _AT_ONCE):
        look = None, plan.framework.pointer(table) + 8 * at, UNKNOWN_ROOM
        values, takes = padded[at : at + _AT_ONCE], ((0, 0, 8 * _AT_ONCE),)
        _native.launch(_filler(plan.device), plan.device.number, stream, False, values, (), takes, [look])
    return remember(_tables, key, table) if keep else table
