"""Plans for the same copy at other positions, as when a slice moves on with each call, made without JSON."""

import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from ._arrays import Memory, Shape, new_memory
from ._plans import Plan, allocators_for
from ._service import Json, remember
from ._shapes import shape_after
from ._steps import Numbers
from ._variables import General, family_of, numbers_of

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


class Renumbering:
    """Each of a call's numbers fills one of its family's places, or else must stay as it is."""

    def __init__(self, original: Original) -> None:
        self._original = original
        self._family: Any = None
        self._plans: dict[Numbers, Plan] = {}
        self._slide: Callable[[Numbers], Plan | None] | None = None

    def _learn(self, plan: Plan) -> None:
        """By seeing where a mark turns up."""
        numbers, request_for = self._original[:2]
        request = request_for(numbers)
        self._reals = (None,) * len(request.get("vars", ()))
        self._shape_follows = "shape" not in request["dst"]
        self._places, self._moving = numbers_of(request), {}
        for at in range(len(numbers)):
            places = numbers_of(request_for((*numbers[:at], _MARK, *numbers[at + 1 :])))
            if len(places) == len(self._places) and places.count(_MARK) == 1:
                self._moving[places.index(_MARK)] = at
        self._fixed = [at for at in range(len(numbers)) if at not in self._moving.values()]
        self._family = family_of(request, plan.device)

    def __call__(self, plan: Plan, numbers: Numbers) -> Plan | None:
        if self._slide and (moved := self._slide(numbers)):
            return moved
        if known := self._plans.get(numbers):
            return known
        if self._family is None:
            self._learn(plan)
        if any(numbers[at] != self._original.numbers[at] for at in self._fixed):
            return None
        resized = self._resized(plan, numbers) if self._shape_follows else plan
        if resized is None:
            return None
        places = list(self._places)
        for place, at in self._moving.items():
            places[place] = numbers[at]
        try:
            code, values = self._family.kernel_for(tuple(places))
        except ValueError:  # the long way has the better message
            return None
        if values and resized is plan:
            self._slide = self._slider(plan, self._family.general_for(tuple(places)))
        return remember(self._plans, numbers, Plan(code, self._reals + values, *resized[2:]))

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

    def _slider(self, plan: Plan, general: General) -> Callable[[Numbers], Plan | None]:
        """All of the above for numbers that keep the shape and suit this kernel, as picks from one tuple: the
        call's numbers, followed by those that it is compared with."""
        numbers, chain_for = self._original.numbers, self._original.chain_for
        known: list[Any] = []

        def constant(number: Any) -> int:
            known.append(number)
            return len(numbers) + len(known) - 1

        at = [self._moving[n] if n in self._moving else constant(old) for n, old in enumerate(self._places)]
        kept, slices = set(self._fixed), []
        if self._shape_follows:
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
        values = _picker([*map(constant, self._reals), *(at[place] for place in general.variables)])
        tail, code, rest = tuple(known), general.code, plan[2:]

        def slide(new: Numbers) -> Plan | None:
            for begin, end, length in lengths:
                if new[end] - new[begin] != length:
                    return None
            row = new + tail
            return tuple.__new__(Plan, (code, values(row), *rest)) if left(row) == right(row) else None

        return slide
