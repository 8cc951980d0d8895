"""Plans for the same copy at other positions, as when a slice moves on with each call, made without JSON."""

import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from ._arrays import Device, Memory, Shape, new_memory
from ._plans import Plan, allocators_for
from ._service import Json, remember
from ._shapes import shape_after
from ._steps import Numbers
from ._variables import Family, General, family_of, numbers_of

_MARK = (1 << 39) + 12345
_POSITIONS = {"freeze": "index", "roll": "shift", "embed": "offset"}  # which leave the shape as it is


class Original(NamedTuple):
    """The call from which the others are derived."""

    numbers: Numbers
    request_for: Callable[[Numbers], Json]
    chain_for: Callable[[Numbers], list[Json]]  # the source's
    src_shape: Shape
    shape: Shape
    result: Memory | None


def _picker(indices: Sequence[int]) -> Callable[[Numbers], Numbers]:
    return itemgetter(*indices) if len(indices) > 1 else lambda row: tuple([row[at] for at in indices])


class _Roles(NamedTuple):
    """Each of a call's numbers fills one of its family's places, or else must stay as it is."""

    family: Family
    places: Numbers  # the original's
    moving: dict[int, int]  # the number that fills a place
    fixed: list[int]
    reals: tuple[None, ...]
    shape_follows: bool  # whether the destination takes the source's shape, so that no launch compares them


def _learn(original: Original, device: Device) -> _Roles:
    """By seeing where a mark turns up."""
    numbers, request_for = original[:2]
    request = request_for(numbers)
    places, moving = numbers_of(request), {}
    for at in range(len(numbers)):
        marked = numbers_of(request_for((*numbers[:at], _MARK, *numbers[at + 1 :])))
        if len(marked) == len(places) and marked.count(_MARK) == 1:
            moving[marked.index(_MARK)] = at
    fixed = [at for at in range(len(numbers)) if at not in moving.values()]
    reals = (None,) * len(request.get("vars", ()))
    return _Roles(family_of(request, device), places, moving, fixed, reals, "shape" not in request["dst"])


class Renumbering:
    """Threads share one, so each attribute is only ever given a finished value."""

    def __init__(self, original: Original) -> None:
        self._original = original
        self._roles: _Roles | None = None
        self._plans: dict[Numbers, Plan] = {}
        self._slide: Callable[[Numbers], Plan | None] | None = None

    def __call__(self, plan: Plan, numbers: Numbers) -> Plan | None:
        if self._slide and (moved := self._slide(numbers)):
            return moved
        if known := self._plans.get(numbers):
            return known
        roles = self._roles = self._roles or _learn(self._original, plan.device)
        if any(numbers[at] != self._original.numbers[at] for at in roles.fixed):
            return None
        resized = self._resized(plan, numbers) if roles.shape_follows else plan
        if resized is None:
            return None
        places = list(roles.places)
        for place, at in roles.moving.items():
            places[place] = numbers[at]
        try:
            code, values = roles.family.kernel_for(tuple(places))
        except ValueError:  # the long way has the better message
            return None
        if values and resized is plan and (general := roles.family.general_for(tuple(places))):
            self._slide = self._slider(plan, roles, general)
        return remember(self._plans, numbers, Plan(code, roles.reals + values, *resized[2:]))

    def _resized(self, plan: Plan, numbers: Numbers) -> Plan | None:
        """The launch checks the chain. Until then a faulty one must not make a huge or impossible array."""
        _, _, chain_for, src_shape, known, old = self._original
        try:
            shape = shape_after(src_shape, chain_for(numbers))
            if shape == known:
                return plan
            if not old or min(shape) < 0 or math.prod(shape) > max(math.prod(src_shape), math.prod(known)):
                return None
            new = new_memory(shape, old.type, plan.device)
        except (ArithmeticError, ValueError):
            return None
        takes = (*plan.takes[:-1], (plan.takes[-1][0], 0, math.prod(new.shape) * new.type.size))
        return plan._replace(allocators=allocators_for(plan.framework, (new,), plan.device), takes=takes)

    def _slider(self, plan: Plan, roles: _Roles, general: General) -> Callable[[Numbers], Plan | None]:
        """All of the above for numbers that keep the shape and suit this kernel, as picks from one tuple: the
        call's numbers, followed by those that it is compared with."""
        numbers, chain_for = self._original.numbers, self._original.chain_for
        known: list[Any] = []

        def constant(number: Any) -> int:
            known.append(number)
            return len(numbers) + len(known) - 1

        at = [roles.moving[n] if n in roles.moving else constant(old) for n, old in enumerate(roles.places)]
        kept, slices = set(roles.fixed), []
        if roles.shape_follows:
            chain = chain_for(tuple(range(len(numbers))))  # which has each number's index in its place
            slices = [
                (t["begin"], t["end"]) for t in chain if t["op"] == "slice" and {"begin", "end"} <= t.keys()
            ]
            free = {t.get(_POSITIONS[t["op"]]) for t in chain if t["op"] in _POSITIONS}.union(*slices)
            kept |= set(range(len(numbers))) - free
        lengths = [(begin, end, numbers[end] - numbers[begin]) for begin, end in slices]
        equal = [(n, constant(numbers[n])) for n in kept]
        equal += [(at[place], constant(number)) for place, number in general.constants]
        equal += [(at[place], at[leader]) for place, leader in general.followers]
        left, right = (_picker([0, 0, *(pair[side] for pair in equal)]) for side in (0, 1))
        values = _picker([*map(constant, roles.reals), *(at[place] for place in general.variables)])
        tail, code, rest = tuple(known), general.code, plan[2:]

        def slide(new: Numbers) -> Plan | None:
            for begin, end, length in lengths:
                if new[end] - new[begin] != length:
                    return None
            row = new + tail
            return tuple.__new__(Plan, (code, values(row), *rest)) if left(row) == right(row) else None

        return slide
