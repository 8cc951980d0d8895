"""Turns the numbers that keep changing between requests into variables.

Requests that differ only in numbers for which a variable may stand are one family, and those numbers are its
places. A family's first two members get kernels of their own, since constants give the best code. The third
gets a general kernel in which every place is a variable of any size, so that no later member waits for a
compiler. A faster one, which keeps the numbers that have not changed, is compiled at the same time.
libweft then gives the values that are launched often their own code, in the background.
"""

import contextlib
import json
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from . import _native
from ._errors import Error, RequestError
from ._service import Capsule, Json, Options, load, remember
from ._steps import Numbers

_MOST_FIXED = 2
_MOST_VARIABLES = 32
LARGEST = 1 << 40

_NATURAL: Json = {"max": LARGEST}
_SIGNED: Json = {"min": -LARGEST, "max": LARGEST}

_NATURAL_FIELDS = ["shape", "strides", "offset", "lengths", "length", "coefficients", "axes", "parts"]
_NATURAL_FIELDS += ["left", "right", "begin", "end", "step", "index"]
_DECLARATIONS = dict.fromkeys(_NATURAL_FIELDS, _NATURAL) | {"shift": _SIGNED}
_KEYED_BY_USER = ("lengths", "axes", "views")
# A step of 0 or 1 is a layout's form rather than its size: without it the planner would find no vectors.
_STEP_FIELDS = ("strides", "coefficients", "step")


def _is_place(field: str, number: Any) -> bool:
    declaration = _DECLARATIONS.get(field)
    if declaration is None or type(number) is not int or (field in _STEP_FIELDS and number <= 1):
        return False
    return bool(declaration.get("min", 0) <= number <= LARGEST)


def _replace(node: Any, change: Callable[[int, Json], Any], field: str = "") -> Any:
    """A copy of `node` with `change` applied to each place's number and its declaration."""
    if isinstance(node, list | tuple):
        return [_replace(item, change, field) for item in node]
    if not isinstance(node, dict):
        return change(node, _DECLARATIONS[field]) if _is_place(field, node) else node
    if field in ("vars", "skew"):
        return node
    if field in _KEYED_BY_USER:
        return {key: _replace(item, change, "" if field == "views" else field) for key, item in node.items()}
    return {key: _replace(item, change, key) for key, item in node.items()}


def numbers_of(request: Json) -> Numbers:
    """The numbers at a request's places, in a fixed order."""
    numbers: list[int] = []
    _replace(request, lambda number, _: numbers.append(number))
    return tuple(numbers)


class General(NamedTuple):
    """A kernel with variables. Each place has a constant, or follows the place whose variable it shares."""

    code: Capsule
    variables: tuple[int, ...]  # the first place of each
    constants: tuple[tuple[int, int], ...]
    followers: tuple[tuple[int, int], ...]

    def serves(self, numbers: Numbers) -> bool:
        for place, constant in self.constants:
            if numbers[place] != constant:
                return False
        return all(numbers[place] == numbers[leader] for place, leader in self.followers)


# For each place, the first place that has its variable, or None if it is constant.
_Sharing = Sequence[int | None]


class Family:
    """The kernels for requests that differ only in their places. Values are for the variables made here,
    which are declared after the request's own."""

    def __init__(self, request: Json, device: Any) -> None:
        self._request = request
        self._declarations: list[Json] = []
        _replace(request, lambda _, declaration: self._declarations.append(declaration))
        # Another kernel may add in another order, so timing must not decide which one serves.
        self._repeats_exactly = "sum_over" in json.dumps(request)
        self._options = Options(device.runtime, device.number, tiers=not self._repeats_exactly)
        self._fixed: dict[Numbers, Capsule] = {}
        self._general: list[General] = []
        self._compiled_for: list[Numbers] = []
        self._refused: set[tuple[int | None, ...]] = set()

    def kernel_for(self, numbers: Numbers) -> tuple[Capsule, Numbers]:
        """A kernel for the member with these numbers, and its values."""
        if numbers in self._fixed:
            return self.fixed(numbers)
        general = self.general_for(numbers)
        if general is None and len(self._fixed) >= _MOST_FIXED:
            general = self._generalize(numbers)
        if general is None:
            return self.fixed(numbers)
        return general.code, tuple([numbers[place] for place in general.variables])

    def general_for(self, numbers: Numbers) -> General | None:
        return next((each for each in self._general if each.serves(numbers)), None)

    def fixed(self, numbers: Numbers) -> tuple[Capsule, Numbers]:
        """The member's own kernel. It is also for a launch that a general kernel refuses: the rule against
        clashes that a launch checks is stricter than the proof for fixed numbers."""
        code = self._fixed.get(numbers)
        if code is None:
            code = load(self._text(numbers, [None] * len(numbers)), self._options).code
            remember(self._fixed, numbers, code)
            if len(self._compiled_for) < _MOST_FIXED:
                self._compiled_for.append(numbers)
        return code, ()

    def _generalize(self, numbers: Numbers) -> General | None:
        history = [*self._compiled_for, numbers]
        changed = self._share(history, keep_constants=True)
        apart = list(range(len(numbers)))
        room = _MOST_VARIABLES - len(self._request.get("vars", ()))
        # Places that have changed in step are most likely one length, and the planner gains by knowing it.
        # In case they are not, the kernel that keeps them apart is compiled at the same time.
        in_step = [place if leader is None else leader for place, leader in enumerate(changed)]
        if "formula" in self._request:  # whose schedule needs to know its groups' and rows' lengths
            choices: list[_Sharing] = [changed]
        elif len(apart) <= room:
            choices = [in_step, apart, changed]
        else:
            choices = [self._share(history, keep_constants=False), changed]
        for sharing in choices:
            if len(set(sharing) - {None}) > room or tuple(sharing) in self._refused:
                continue
            others: list[_Sharing] = [apart] if sharing is in_step and in_step != apart else []
            # Shuffles, pages and whole tiles need constants, and a graph may be captured before any tier.
            if changed not in (sharing, *others):
                others.append(changed)
            try:
                self._load_together(sharing, others, numbers)
            except RequestError:  # a clash that only numbers rule out, or a field that takes no variable
                self._refused.add(tuple(sharing))
                continue
            self._compiled_for.append(numbers)
            return self.general_for(numbers)
        return None

    def _share(self, history: list[Numbers], keep_constants: bool) -> list[int | None]:
        """Places share a variable if they have always been equal."""
        leaders: dict[Hashable, int] = {}
        sharing: list[int | None] = []
        for place, past in enumerate(zip(*history, strict=True)):
            if keep_constants and len(set(past)) == 1:
                sharing.append(None)
            else:
                sharing.append(leaders.setdefault((past, self._declarations[place] is _SIGNED), place))
        return sharing

    def _load_together(self, wanted: _Sharing, others: list[_Sharing], numbers: Numbers) -> None:
        for sharing in others:
            with contextlib.suppress(Error):
                _native.prefetch(self._text(numbers, sharing), self._options)
        self._load(wanted, numbers)
        for sharing in others:
            with contextlib.suppress(RequestError):
                self._load(sharing, numbers)

    def _load(self, sharing: _Sharing, numbers: Numbers) -> None:
        places = list(enumerate(sharing))
        general = General(
            load(self._text(numbers, sharing), self._options).code,
            tuple(place for place, leader in places if leader == place),
            tuple((place, numbers[place]) for place, leader in places if leader is None),
            tuple((place, leader) for place, leader in places if leader is not None and leader != place),
        )
        # The first that serves is taken, and the fewer its variables, the better its code.
        self._general = sorted([*self._general, general], key=lambda each: len(each.variables))

    def _text(self, numbers: Numbers, sharing: _Sharing) -> str:
        declared = dict(self._request.get("vars", {}))
        places = zip(numbers, sharing, strict=True)

        def change(_: int, declaration: Json) -> Any:
            number, leader = next(places)
            if leader is None:
                return number
            declared[f"weft_{leader}"] = declaration
            return f"weft_{leader}"

        request = _replace(self._request, change)
        return json.dumps({**request, "vars": declared} if declared else request)


_families: dict[Hashable, Family] = {}


def family_of(request: Json, device: Any, branch: Hashable = None) -> Family:
    """Requests of different `branch` are kept apart."""
    key = device, branch, json.dumps(_replace(request, lambda *_: None))
    return _families.get(key) or remember(_families, key, Family(request, device))
