"""Kernels for requests that the caller writes."""

import functools
import itertools
import json
import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native
from ._arrays import HOST, PACKED_BITS, Device, Memory
from ._binding import describes, infer, is_in_the_wrong_order, shape_of, shapeless, takes_bytes, views_of
from ._frameworks import extent_of, memory_of
from ._launch import launch
from ._plans import Buffer, Job, buffers_of
from ._service import Capsule, Loaded, Options, Request, load, real_number, request_text
from ._steps import Numbers
from ._tracing import constant_when_traced, has_tensor, is_traced, operators, specialized

# The request's text and the options that mean the same in any process, which is all that a kernel is.
Identity = tuple[str, str | None, str | None, bool, int, bool]
# A call's spec: the kernel, the int variables that are given, and each buffer's number of parts, or None.
Call = tuple[Identity, tuple[str, ...], tuple[int | None, ...]]


def _options(identity: Identity, device: int) -> Options:
    _, target, plan, cache_only, timeout_ms, tiers = identity
    return Options(target, device, plan, cache_only, timeout_ms, tiers=tiers)


def _device_of(loaded: Loaded) -> Device:
    if loaded.target == "host":
        return HOST
    return Device("hip" if loaded.target.startswith("gfx") else "cuda", loaded.device)


class _Parsed:
    """A request, and its code on each device that it has run on."""

    def __init__(self, identity: Identity) -> None:
        self.identity, self.layout = identity, _native.parse(identity[0])
        request = json.loads(identity[0].removeprefix("\ufeff"))
        self.views, self.declared = list(views_of(request)), request.get("vars", {})
        self.reals = tuple(name for name, fields in self.declared.items() if fields.get("type") == "float")
        self.code: dict[Device, Capsule] = {}

    def load(self, number: int) -> Loaded:
        loaded = load(self.identity[0], _options(self.identity, number))
        self.code.setdefault(_device_of(loaded), loaded.code)
        return loaded

    def code_on(self, device: Device) -> Capsule:
        text, target = self.identity[:2]
        if device not in self.code and target is not None:
            if not self.code:
                self.load(device.number)
            if device.runtime != next(iter(self.code)).runtime:
                raise ValueError(f"the arrays are on {device}, but the kernel was compiled for {target}")
        if device not in self.code:
            options = _options(self.identity, device.number)._replace(target=device.runtime)
            self.code[device] = load(text, options).code
        return self.code[device]

    def values(self, given: Mapping[str, int], arrays: Mapping[str, Sequence[Memory]]) -> dict[str, Any]:
        """In the order of declaration, with 0 for each real."""
        values = {**given, **dict.fromkeys(self.reals, 0)}
        is_complete = len(values) == len(self.declared)
        values = values if is_complete else infer(self.views, self.declared, arrays, values)
        values = {name: values[name] for name in self.declared}
        for buffer, source, memory in () if is_complete else shapeless(self.views, arrays):
            shape = _native.shape(self.layout, source, tuple(values.values()))
            if math.prod(shape) != math.prod(memory.shape) or (
                len(shape) == len(memory.shape) and shape != memory.shape
            ):
                raise ValueError(
                    f"{buffer} has shape {list(memory.shape)}, but the inferred variables give it "
                    f"{list(shape)}: if that is meant, pass them"
                )
        return values

    def check(self, number: int, arrays: Sequence[Memory], is_list: bool, values: Mapping[str, Any]) -> None:
        """What a launch cannot: types and strides, and all about parts."""
        buffer = _native.buffer(self.layout, number)
        assert buffer is not None
        name, dtype, _, _, is_record, has_parts = buffer
        if is_list != has_parts:
            raise TypeError(f"{name} must be {'a list of arrays, its parts' if has_parts else 'one array'}")
        count, size = _native.parts(self.layout, number, tuple(values.values())) if has_parts else (1, 0)
        if len(arrays) != count:
            raise ValueError(f"{name} has {len(arrays)} parts, but the request has {count}")
        for at, memory in enumerate(arrays):
            label, is_own_type = f"{name}[{at}]" if has_parts else name, memory.type.name == dtype
            if not is_own_type and not takes_bytes(dtype, is_record):
                raise TypeError(f"{label} holds {memory.type.name}, but the request has {dtype}")
            has_elements = is_own_type and not is_record and dtype not in PACKED_BITS
            if not memory.is_packed() and not (has_elements and describes(self.views, name, memory, values)):
                raise ValueError(
                    f"{label} is not contiguous, and the request does not describe it so: it has shape "
                    f"{list(memory.shape)} and strides {list(memory.strides)}"
                )
            if has_elements and is_in_the_wrong_order(self.views, name, memory, values):
                raise ValueError(
                    f"{label} is a row-major array of shape {list(memory.shape)}, but the request's view "
                    f"of that shape is column-major: pass it in Fortran's order, or flat"
                )
            if memory.span()[1] < size:
                raise ValueError(f"{label} has {memory.span()[1]} bytes, but a part needs {size}")


_parsed = functools.cache(_Parsed)  # never dropped, as its code is never unloaded


def describe_kernel(spec: Call, numbers: Numbers, memories: Sequence[Memory]) -> Job:
    identity, given, parts = spec
    parsed = _parsed(identity)
    names = [buffer.name for buffer in buffers_of(parsed.layout)]
    ends = list(itertools.accumulate(1 if count is None else count for count in parts))
    spans = [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]
    arrays = {name: [memories[at] for at in span] for name, span in zip(names, spans, strict=True)}
    values = parsed.values(dict(zip(given, numbers, strict=True)), arrays)
    for number, name in enumerate(names):
        parsed.check(number, arrays[name], parts[number] is not None, values)
    launched = tuple(None if name in parsed.reals else value for name, value in values.items())
    buffers = {
        name: span.start if count is None else span
        for name, span, count in zip(names, spans, parts, strict=True)
    }
    return Job(lambda device, _: (parsed.code_on(device), launched), buffers)


def is_for_packed_arrays(identity: Identity) -> bool:
    return not any(view.fields.keys() & {"strides", "column_major"} for view in _parsed(identity).views)


def symbolic_shape(identity: Identity, path: str, values: Mapping[str, Any]) -> tuple[Any, ...]:
    views = _parsed(identity).views
    for view in views:
        if view.path == path:
            return shape_of(views, view, values, True)
    raise ValueError(f"the request has no view '{path}'")


@constant_when_traced
def _load(identity: Identity, device: int) -> tuple[Any, ...]:
    """A kernel's attributes, as plain values."""
    parsed = _parsed(identity)
    first, buffers = parsed.load(device), tuple(map(tuple, buffers_of(parsed.layout)))
    return first.target, first.key, first.plan, buffers, tuple(parsed.declared), parsed.reals


class Kernel:
    """A compiled request, from `weft.compile`. Call it with its buffers and variables, by name.

    `buffers` describes the arrays that it takes, and `variables` names its variables. `target`, `key` and
    `plan` are those of the code for its first device. A pickled kernel is its request, compiled again on
    loading.
    """

    target: str
    key: str
    plan: str
    variables: tuple[str, ...]

    def __init__(self, identity: Identity, device: int) -> None:
        self._identity, self._device = identity, device
        self.target, self.key, self.plan, self._buffers, self.variables, self._reals = _load(identity, device)
        self._integers = tuple([name for name in self.variables if name not in self._reals])
        self._needed = tuple([buffer[0] for buffer in self._buffers]) + self._reals

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self._identity, self._device)

    def __repr__(self) -> str:
        names = [*(buffer.name for buffer in self.buffers), *self.variables]
        return f"<weft.Kernel({', '.join(names)}) for {self.target}>"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return tuple([Buffer(*buffer) for buffer in self._buffers])

    def shape(self, view: str = "dst", /, **values: float) -> tuple[int, ...]:
        """The lengths of a view ("src", "moves[1].dst", "views.x") after its chain, at these values."""
        _expect(values, self._integers, self.variables)
        if is_traced():
            integers = {name: values[name] for name in self._integers}
            shape: tuple[int, ...] = operators().kernel_shape(self._identity, view, integers)
            return shape
        ordered = tuple(values.get(name, 0) for name in self.variables)
        return _native.shape(_parsed(self._identity).layout, view, ordered)

    @property
    def tiers(self) -> int:
        """How many tiers the kernel has: code for particular values, or for misaligned arrays."""
        return sum(_native.tier_count(code) for code in _parsed(self._identity).code.values())

    def specialize(self, arrays: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """Makes the tier for a call with these arguments, and waits for it. Without arrays it is for aligned
        ones, on every device that the kernel is on."""
        given, parsed = {**named, **(arrays or {})}, _parsed(self._identity)
        names = [buffer.name for buffer in self.buffers]
        has_arrays = not given.keys().isdisjoint(names)
        _expect(given, names if has_arrays else self._integers, (*names, *self.variables))
        lists = {
            n: given[n] if isinstance(given[n], (list, tuple)) else [given[n]] for n in names if has_arrays
        }
        memories = {name: [memory_of(array) for array in each] for name, each in lists.items()}
        values = parsed.values({name: given[name] for name in self._integers if name in given}, memories)
        codes, pointers = list(parsed.code.values()), []
        for name in lists:
            is_whole = not isinstance(given[name], (list, tuple))
            pointers.append(extent_of(given[name]).start if is_whole else 0)
        if has_arrays:
            devices = [memory.device for each in memories.values() for memory in each]
            codes = [parsed.code_on(next((device for device in devices if device != HOST), HOST))]
        for code in codes:
            _native.specialize(code, tuple(values.values()), tuple(pointers))

    def __call__(
        self,
        arrays: Mapping[str, Any] | None = None,
        /,
        *stray: Any,
        stream: Any = None,
        allow_overlap: Any = False,
        **named: Any,
    ) -> None:
        """Checks the arrays and values, and launches on `stream` or the arrays' current stream.

        An int variable that is left out is inferred from the arrays' shapes. A buffer in parts is a list of
        arrays. `arrays` is for buffers whose names cannot be keywords. `allow_overlap` lets a written array
        share memory with one that is read.
        """
        if stray or (arrays is not None and not isinstance(arrays, Mapping)):
            example = ", ".join([f"{buffer[0]}=..." for buffer in self._buffers])
            raise TypeError(f"a kernel takes its arrays by name: kernel({example})")
        given = {**named, **arrays} if arrays else named
        integers = tuple([name for name in self._integers if name in given])
        if len(given) != len(integers) + len(self._needed) or [n for n in self._needed if n not in given]:
            _expect(given, self._needed, (*self._needed, *self._integers))
        flat: list[Any] = []
        parts, written = [], []
        for name, _, _, is_written in self._buffers:
            array, start = given[name], len(flat)
            is_list = isinstance(array, (list, tuple))
            flat += array if is_list else (array,)
            parts.append(len(array) if is_list else None)
            if is_written:
                written += list(range(start, len(flat)))
        spec, numbers = (self._identity, integers, tuple(parts)), tuple([given[name] for name in integers])
        reals = tuple([float(real_number(name, given[name])) for name in self._reals])
        if (is_traced() and has_tensor(flat)) or (
            launch(describe_kernel, spec, numbers, reals, flat, stream, allow_overlap) is None
        ):
            operators().write("launch", spec, numbers, reals, flat, tuple(written), stream, allow_overlap)


def _expect(given: Mapping[str, Any], needed: Sequence[str], known: Sequence[str]) -> None:
    faults = [f"{name} is missing" for name in sorted(needed) if name not in given]
    faults += [f"{name} is unknown" for name in sorted(given) if name not in known]
    if faults:
        raise TypeError(f"{', '.join(faults)}; expected: {', '.join(sorted(known)) or 'nothing'}")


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
    identity = (
        _text_of(specialized(request) if is_traced() else request),
        target,
        plan,
        cache_only,
        milliseconds,
        tiers,
    )
    return Kernel(identity, -1 if device is None else device)


@constant_when_traced
def _text_of(request: Request) -> str:
    return request_text(request)


def wait_for_tiers() -> None:
    """Returns once the tiers that calls have asked for are made: for use before capturing or measuring."""
    waiter = threading.Thread(target=_native.wait_for_tiers, daemon=True)  # so that Ctrl-C is felt here
    waiter.start()
    waiter.join()


def prefetch(request: Request, *, target: str | None = None) -> None:
    """Has the daemon compile a request in the background, so that `compile` will find it in the cache."""
    _native.prefetch(request_text(request), Options(target))


def source(request: Request, *, target: str | None = None, index_function: bool = False) -> str:
    """The kernel's HIP source, or each view's offset and validity as a device function."""
    return _native.text(request_text(request), 2 if index_function else 0, Options(target))


def explain(request: Request, *, target: str | None = None) -> str:
    """The shape after each transform, the index expressions, and the schedule with its reasons."""
    return _native.text(request_text(request), 1, Options(target))
