"""Kernels for requests that the caller writes."""

import itertools
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from . import _native
from ._arrays import HOST, Device, packed_strides
from ._launch import Facts, Launch
from ._service import Capsule, Json, Loaded, Options, Request, constant, load, request_text


class Buffer(NamedTuple):
    name: str
    dtype: str
    element_bytes: int
    written: bool


def buffers_of(layout: Capsule) -> list[Buffer]:
    found = (_native.buffer(layout, number) for number in itertools.count())
    return list(itertools.starmap(Buffer, filter(None, itertools.takewhile(bool, found))))


def _variables_of(layout: Capsule) -> tuple[str, ...]:
    found = (_native.variable(layout, number) for number in itertools.count())
    return tuple(filter(None, itertools.takewhile(bool, found)))


def _views_of(request: Json) -> Iterator[tuple[str, Json, str]]:
    """Each view as the caller wrote it, between its buffer's name and the path of its move's source."""
    for number, move in enumerate(request.get("moves", [request])):
        source = f"moves[{number}].src" if "moves" in request else "src"
        for role in ("src", "scale", "dst"):
            view = move.get(role, {} if role == "dst" else None)
            if isinstance(view, dict):
                yield view.get("buffer", role), view, source


def _device_of(loaded: Loaded) -> Device:
    if loaded.target == "host":
        return HOST
    return Device("hip" if loaded.target.startswith("gfx") else "cuda", loaded.device)


class Kernel:
    """A compiled request, from `weft.compile`. Call it with its buffers and variables, by name.

    `buffers` describes the arrays that it takes, and `variables` names its variables. `target`, `key` and
    `plan` are those of the code for its first device.
    """

    def __init__(self, text: str, options: Options) -> None:
        first = load(text, options)
        self._text, self._options, self._layout = text, options, first.code
        self._code = {_device_of(first): first.code}
        self._views = list(_views_of(json.loads(text.removeprefix("\ufeff"))))
        self.target, self.key, self.plan = first.target, first.key, first.plan
        self.buffers = tuple(buffers_of(first.code))
        self.variables = _variables_of(first.code)
        self._order = {buffer.name: buffer.written for buffer in self.buffers}
        self._written = {buffer.name for buffer in self.buffers if buffer.written}
        self._names = {*self._order, *self.variables}

    def __repr__(self) -> str:
        return f"<weft.Kernel({', '.join([*self._order, *self.variables])}) for {self.target}>"

    def shape(self, view: str = "dst", /, **values: float) -> tuple[int, ...]:
        """The lengths of a view ("src", "moves[1].dst") after its chain, at these values of the variables."""
        _expect(values.keys(), set(self.variables))
        return _native.shape(self._layout, view, tuple(values[name] for name in self.variables))

    @property
    def tiers(self) -> int:
        """How many tiers the kernel has: code for particular values, or for misaligned arrays."""
        return sum(_native.tier_count(code) for code in self._code.values())

    def specialize(self, arrays: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """Makes the tier for a call with these arguments, and waits for it. Without arrays it is for aligned
        ones, on every device that the kernel is on."""
        given = {**named, **(arrays or {})}
        has_arrays = not given.keys().isdisjoint(self._order)
        _expect(given.keys(), self._names if has_arrays else set(self.variables))
        values = tuple(constant(given[name]) for name in self.variables)
        if not has_arrays:
            for code in self._code.values():
                _native.specialize(code, values, ())
            return
        launch = Launch({name: given[name] for name in self._order}, self._written, None)
        held = (launch.arrays[name] for name in self._order)
        pointers = tuple(framework.pointer(array) - facts.below for framework, array, facts in held)
        _native.specialize(self._code.get(launch.device) or self._load(launch.device), values, pointers)

    def __call__(
        self,
        arrays: Mapping[str, Any] | None = None,
        /,
        *,
        stream: Any = None,
        allow_overlap: bool = False,
        **named: Any,
    ) -> None:
        """Checks the arrays and values, and launches on `stream` or the arrays' current stream.

        `arrays` is for buffers whose names cannot be keywords. `allow_overlap` lets a written array share
        memory with one that is read.
        """
        given = {**named, **arrays} if arrays else named
        _expect(given.keys(), self._names)
        values = {name: constant(named[name] if name in named else given[name]) for name in self.variables}
        launch = Launch({name: given[name] for name in self._order}, self._written, stream)
        for name, dtype, _, _ in self.buffers:
            facts = launch.facts(name)
            if facts.memory.type.name != dtype:
                raise TypeError(f"{name} holds {facts.memory.type.name}, but the request has {dtype}")
            if not facts.packed and not self._describes(name, facts, values):
                raise ValueError(
                    f"{name} is not contiguous, and the request does not describe it so: it has shape "
                    f"{list(facts.memory.shape)} and strides {list(facts.memory.strides)}"
                )
        code = self._code.get(launch.device) or self._load(launch.device)
        launch.run(code, self._order, tuple(values.values()), allow_overlap)

    def _describes(self, name: str, facts: Facts, values: Mapping[str, Any]) -> bool:
        """Whether every view of a buffer is this strided array, or its leading part."""
        memory = facts.memory

        def matches(view: Json, source: str) -> bool:
            lengths: Any = view["shape"] if "shape" in view else self.shape(source, **values)
            shape = [values.get(length, length) for length in lengths]
            strides = [values.get(step, step) for step in view.get("strides", packed_strides(shape))]
            offset = view.get("offset", 0)
            return (
                len(shape) == len(memory.shape)
                and all(wanted <= held for wanted, held in zip(shape, memory.shape, strict=True))
                and memory.has_strides(strides)
                and values.get(offset, offset) * memory.type.size == facts.below
            )

        views = (matches(view, source) for buffer, view, source in self._views if buffer == name)
        return not self._is_table(name) and all(views)

    def _is_table(self, name: str) -> bool:
        return any(step.get("table") == name for _, view, _ in self._views for step in view.get("chain", ()))

    def _load(self, device: Device) -> Capsule:
        first = next(iter(self._code))
        if self._options.target is not None and device.runtime != first.runtime:
            raise ValueError(f"the arrays are on {device}, but the kernel was compiled for {self.target}")
        options = self._options._replace(target=device.runtime, device=device.number)
        return self._code.setdefault(device, load(self._text, options).code)


def _expect(given: Any, names: set[str]) -> None:
    if given != names:
        faults = [f"{name} is missing" for name in sorted(names - given)]
        faults += [f"{name} is unknown" for name in sorted(given - names)]
        raise TypeError(f"{', '.join(faults)}; expected: {', '.join(sorted(names)) or 'nothing'}")


def compile(
    request: Request,
    *,
    target: str | None = None,
    device: int | None = None,
    cache_only: bool = False,
    timeout: float | None = None,
    plan: str | None = None,
    tiers: bool = False,
) -> Kernel:
    """Gets the kernel for a request (a dict, JSON text or a Path), and starts the daemon if none answers.

    It is loaded on `device`, by default the current GPU or else the CPU, and later wherever its arrays are.
    A `target` ("host", "hip", "cuda", "gfx942") holds it to that kind of device. With `cache_only`, a miss
    is an error. `timeout` is in seconds. With `tiers`, the values and the misaligned arrays that it is often
    called with get their own code, compiled in the background.
    """
    milliseconds = 0 if timeout is None else max(1, round(min(timeout, 2e6) * 1000))
    options = Options(target, -1 if device is None else device, plan, cache_only, milliseconds, tiers=tiers)
    return Kernel(request_text(request), options)


def wait_for_tiers() -> None:
    """Returns once the tiers that calls have asked for are made: for use before capturing or measuring."""
    _native.wait_for_tiers()


def prefetch(request: Request, *, target: str | None = None) -> None:
    """Has the daemon compile a request in the background, so that `compile` will find it in the cache."""
    _native.prefetch(request_text(request), Options(target))


def source(request: Request, *, target: str | None = None, index_function: bool = False) -> str:
    """The kernel's HIP source, or each view's offset and validity as a device function."""
    return _native.text(request_text(request), 2 if index_function else 0, Options(target))


def explain(request: Request, *, target: str | None = None) -> str:
    """The shape after each transform, the index expressions, and the schedule with its reasons."""
    return _native.text(request_text(request), 1, Options(target))
