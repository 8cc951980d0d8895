"""Launches a call's plan. Every line counts: a call has about as long as PyTorch takes to start a copy."""

import collections
import functools
from collections.abc import Callable, Hashable, Sequence
from operator import index
from typing import Any

from . import _native
from ._arrays import HOST
from ._errors import WAIVABLE, RequestError
from ._frameworks import DLPACK, UNKNOWN_ROOM, Exported, Look, device_of, framework_of, stream_handle
from ._parts import tables_for
from ._plans import Describe, Plan, make_plan
from ._service import constant, remember
from ._steps import Numbers

Reals = tuple[float, ...]


class _Plans(dict[Numbers, Plan]):
    """Of one call on arrays of one signature, by its numbers."""

    renumber: Callable[[Numbers], Plan | None] | None = None


_plans: dict[Hashable, _Plans] = {}


def launch(
    describe: Describe,
    spec: Hashable,
    numbers: Numbers,
    reals: Reals,
    arrays: Sequence[Any],
    stream: Any = None,
    overlap: bool = False,
    dispatched: bool = False,
) -> list[Any] | None:
    """Gives the new arrays; or None, with nothing done, if a tensor must go through PyTorch's dispatcher."""
    seen = _native.look(arrays, dispatched) or _look(arrays, dispatched)
    if seen is None:
        if not any(map(_is_foreign, arrays)):
            return None
        return launch(describe, spec, numbers, reals, _exported(arrays, stream), stream, overlap, dispatched)
    signature, looks = seen
    plans = _plans.get(key := (describe, spec, signature))
    if plans is None:
        plans = remember(_plans, key, _Plans())
    try:
        plan = plans.get(numbers)
    except TypeError:  # a number that cannot be hashed
        plan = None
    if plan is None:
        numbers = as_integers(numbers)
        plan = plans.get(numbers) or (plans.renumber(numbers) if plans.renumber else None)
        plan = plan or _plan(plans, describe, spec, numbers, arrays, fixed=False)
    try:
        if stream is None and plan.special is None:
            return _run(plan, arrays, looks, reals, None, overlap)
        return _run_with_care(plan, arrays, looks, reals, stream, overlap, dispatched)
    except RequestError as error:
        if WAIVABLE in error.message:
            error.message += " with allow_overlap=True"
        if error.code != "invalid_request":
            raise
        refusal = error
    # The rule against clashes that a launch checks is stricter than the proof for fixed numbers.
    if _plan(plans, describe, spec, numbers, arrays, fixed=True).code is plan.code:
        raise refusal
    return launch(describe, spec, numbers, reals, arrays, stream, overlap, dispatched)


def _look(arrays: Sequence[Any], dispatched: bool) -> tuple[Hashable, list[Look]] | None:
    looks = []
    for array in arrays:
        look = framework_of(array).look(array, dispatched)
        if look is None:
            return None
        looks.append(look)
    return tuple([look[0] for look in looks]), looks


def _run(
    plan: Plan, arrays: Sequence[Any], looks: list[Look], reals: Reals, stream: int | None, overlap: bool
) -> list[Any] | None:
    code, values, device, framework, current_stream, allocators, takes, were_written, _ = plan
    if stream is None:
        stream = current_stream() if current_stream else 0
    results = []
    for allocate in allocators:
        results.append(result := allocate())
        looks.append((None, framework.pointer(result), UNKNOWN_ROOM))
    if not _native.launch(code, device[1], stream, overlap, values, reals, takes, looks):
        return None
    if were_written:
        were_written(arrays)
    return results


def as_integers(numbers: Numbers) -> Numbers:
    """Whatever outlives a call holds only Python's own, since a tensor's value may change."""
    try:
        return tuple(map(index, numbers))
    except TypeError:
        wrong = constant(next(number for number in numbers if not isinstance(number, int)))
        raise TypeError(f"lengths, positions and int variables are integers, not {wrong!r}") from None


def _plan(
    plans: _Plans, describe: Describe, spec: Hashable, numbers: Numbers, arrays: Sequence[Any], fixed: bool
) -> Plan:
    memories = [framework_of(array).memory(array) for array in arrays]
    job = describe(spec, numbers, memories)
    plan = remember(plans, numbers, make_plan(job, arrays, memories, fixed))
    if job.renumber and not fixed:
        plans.renumber = functools.partial(job.renumber, plan)
    return plan


def _is_foreign(array: Any) -> bool:
    return not isinstance(array, Exported) and framework_of(array) is DLPACK


def _exported(arrays: Sequence[Any], stream: Any) -> list[Any]:
    """Producers are told the stream, so that it waits for their work."""
    handle = 0 if stream is None else stream_handle(stream)
    for array in arrays if stream is None else ():
        if reader := framework_of(array).stream_reader(device_of(array)):
            handle = reader()
    return [DLPACK.export(array, handle) if _is_foreign(array) else array for array in arrays]


def _run_with_care(
    plan: Plan,
    arrays: Sequence[Any],
    looks: list[Look],
    reals: Reals,
    stream: Any,
    overlap: bool,
    dispatched: bool,
) -> list[Any] | None:
    """For another stream than the current one, pinned host memory, and parts."""
    framework, special = plan.framework, plan.special
    if stream is None:
        handle = plan.current_stream() if plan.current_stream else 0
    elif (handle := stream_handle(stream)) and plan.device == HOST:
        raise ValueError("stream= is for arrays on a GPU, and these are on the CPU")
    if plan.device == HOST:
        return _run_with_parts(plan, arrays, looks, reals, 0, overlap, keep_tables=False)
    for at, mismatch in special.on_host if special else ():
        if looks[at][1] and not framework.is_pinned(arrays[at], looks[at][1]):
            raise ValueError(f"{mismatch}, which can reach host memory only if it is pinned")
    with framework.using(stream, plan.device):
        is_captured = framework.is_capturing()
        # A graph would outlive a table that is kept here, and torch.compile may be preparing one.
        results = _run_with_parts(
            plan, arrays, looks, reals, handle, overlap, not (is_captured or dispatched)
        )
        if framework is not DLPACK and not is_captured:
            lent = (
                arrays if stream is not None else [arrays[at] for at, _ in special.on_host] if special else []
            )
            _keep_until_done(plan, lent)
    return results


def _run_with_parts(
    plan: Plan,
    arrays: Sequence[Any],
    looks: list[Look],
    reals: Reals,
    stream: int,
    overlap: bool,
    keep_tables: bool,
) -> list[Any] | None:
    tables = tables_for(plan, looks, stream, overlap, keep_tables)
    if tables is None:
        return None
    looks += [(None, plan.framework.pointer(table), UNKNOWN_ROOM) for table in tables]
    return _run(plan, arrays, looks, reals, stream, overlap)


_in_use: collections.deque[tuple[Callable[[], bool], list[Any]]] = collections.deque()


def _keep_until_done(plan: Plan, arrays: Sequence[Any]) -> None:
    """An allocator would hand a freed array out again while the kernel still waits for its turn."""
    framework = plan.framework
    for _ in range(len(_in_use)):
        try:
            is_done, kept = _in_use.popleft()
        except IndexError:  # another thread took it
            break
        if not is_done():
            _in_use.appendleft((is_done, kept))
            break
    kept = [x for x in arrays if not (type(framework_of(x)) is type(framework) and framework.lend(x))]
    if kept:
        _in_use.append((framework.mark(), kept))
