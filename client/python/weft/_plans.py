"""The first call with given shapes and strides writes a request and keeps a plan. Later ones look it up."""

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from . import _native
from ._arrays import HOST, Device, Memory
from ._frameworks import DLPACK, Framework, framework_of
from ._service import Capsule, Json
from ._steps import Numbers
from ._tracing import is_tensor
from ._variables import family_of, numbers_of

# A kernel's values, in the order of declaration. None stands for the call's next real number, so that plans
# do not depend on those.
Values = tuple[float | None, ...]


class Buffer(NamedTuple):
    name: str
    dtype: str
    element_bytes: int
    written: bool


def buffers_of(layout: Capsule) -> list[Buffer]:
    found = (_native.buffer(layout, number) for number in itertools.count())
    return [Buffer(*buffer[:4]) for buffer in itertools.takewhile(bool, found) if buffer]


class Plan(NamedTuple):
    """Arrays are numbered as the call gave them, and the new ones follow."""

    code: Capsule
    values: Values
    device: Device
    framework: Framework  # that allocates, and whose stream is used
    current_stream: Callable[[], int] | None
    allocators: tuple[Callable[[], Any], ...]
    takes: tuple[
        tuple[int, int, int], ...
    ]  # for each buffer: its array, the bytes below its first item, its size
    were_written: Callable[[Sequence[Any]], None] | None  # takes all the arrays
    special: "Special | None"


class Parts(NamedTuple):
    name: str
    takes: tuple[tuple[int, int, int], ...]
    written: bool


class Special(NamedTuple):
    """What must be checked again at each launch. The tables of parts follow the call's arrays."""

    parts: tuple[Parts, ...]
    on_host: tuple[tuple[int, str], ...]  # arrays that a GPU must reach, and their names
    others: tuple[Parts, ...]  # the ordinary buffers, which parts must not overlap
    checked: dict[Any, Any]  # the parts that have passed, by their addresses


class Job(NamedTuple):
    """What a call does with arrays of given memory."""

    code_for: Callable[[Device, bool], tuple[Capsule, Values]]  # the flag asks for code with fixed numbers
    buffers: Mapping[str, int | range]  # each one's array, or those of its parts
    results: tuple[Memory, ...] = ()  # to be allocated
    renumber: Callable[[Plan, Numbers], Plan | None] | None = (
        None  # a quick way to the plan for other numbers
    )


Describe = Callable[[Any, Numbers, Sequence[Memory]], Job]


def implicit(
    request: Json, values: Values = (), branch: Hashable = None
) -> Callable[[Device, bool], tuple[Capsule, Values]]:
    """For a request that weft wrote, whose numbers become variables if they keep changing."""

    def code_for(device: Device, fixed: bool) -> tuple[Capsule, Values]:
        family = family_of(request, device, branch)
        code, more = (family.fixed if fixed else family.kernel_for)(numbers_of(request))
        return code, values + more

    return code_for


def allocators_for(
    framework: Framework, results: Sequence[Memory], device: Device
) -> tuple[Callable[[], Any], ...]:
    return tuple(framework.allocator(new.shape, framework.own_type(new.type.name), device) for new in results)


def _stream_reader(frameworks: Sequence[Framework], device: Device) -> Callable[[], int] | None:
    kinds = {type(framework): framework for framework in frameworks}.values()
    readers = [reader for framework in kinds if (reader := framework.stream_reader(device))]
    if len(readers) < 2:
        return readers[0] if readers else None

    def agreed() -> int:
        if len(streams := {reader() for reader in readers}) > 1:
            raise ValueError("the arrays' frameworks have different current streams: choose with stream=")
        return streams.pop()

    return agreed


def _write_marker(arrays: Sequence[Any], written: Sequence[int]) -> Callable[[Sequence[Any]], None] | None:
    tensors = [at for at in written if is_tensor(arrays[at])]
    if not tensors:
        return None
    mark, first = framework_of(arrays[tensors[0]]).were_written, tensors[0]
    if tensors == list(range(first, end := tensors[-1] + 1)):
        return lambda arrays: mark(arrays[first:end])
    return lambda arrays: mark([arrays[at] for at in tensors])


def make_plan(job: Job, arrays: Sequence[Any], memories: Sequence[Memory], fixed: bool) -> Plan:
    names: dict[int, str] = {}
    for name, at in job.buffers.items():
        names |= {at: name} if isinstance(at, int) else {each: f"{name}[{n}]" for n, each in enumerate(at)}
    first = next((at for at, memory in enumerate(memories) if memory.device != HOST), 0)
    device = memories[first].device
    for at, memory in enumerate(memories):
        if memory.device not in (device, HOST):
            raise ValueError(f"{names[at]} is on {memory.device}, but {names[first]} is on {device}")
    on_host = tuple(
        (at, f"{names[at]} is on the CPU, but {names[first]} is on {device}")
        for at, memory in enumerate(memories)
        if memory.device != device
    )
    frameworks = [
        framework_of(x) for x, memory in zip(arrays, memories, strict=True) if memory.device == device
    ]
    framework = next((each for each in frameworks if each is not DLPACK), DLPACK)
    allocators = allocators_for(frameworks[0], job.results, device)

    code, values = job.code_for(device, fixed)
    everything = [*memories, *job.results]
    takes, written, parts, others = [], [], list[Parts](), list[Parts]()
    for buffer in buffers_of(code):
        at = job.buffers[buffer.name]
        spans = tuple((each, *everything[each].span()) for each in ([at] if isinstance(at, int) else at))
        takes.append(spans[0] if isinstance(at, int) else (len(everything) + len(parts), 0, 8 * len(at)))
        (others if isinstance(at, int) else parts).append(Parts(buffer.name, spans, buffer.written))
        written += [each for each, _, _ in spans if buffer.written and each < len(memories)]
    for at in written:
        if not memories[at].writable:
            raise ValueError(f"{names[at]} is read-only")
    special = Special(tuple(parts), on_host, tuple(others), {}) if parts or on_host else None
    stream = _stream_reader(frameworks, device)
    return Plan(
        code,
        values,
        device,
        framework,
        stream,
        allocators,
        tuple(takes),
        _write_marker(arrays, written),
        special,
    )
