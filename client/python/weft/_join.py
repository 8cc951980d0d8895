"""Many arrays into one and back, with a move for each: `cat`, `stack`, and einops' `pack` and `unpack`."""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from operator import index
from typing import Any, TypeVar

from ._arrays import PACKED_BITS, Memory, Shape, element_type, new_memory, regrouped
from ._errors import WAIVABLE, RequestError
from ._frameworks import framework_of, memory_of, overlapping, shape_of_array
from ._launch import launch
from ._moves import assign
from ._pattern import pattern_error, read_pattern, read_star
from ._plans import Job, implicit
from ._service import Json, remember
from ._steps import Numbers, Step, checked_shape, spell, view_of
from ._tracing import has_tensor, is_tensor, is_traced, operators

Array = TypeVar("Array")

# How pieces make a whole: ("cat", dim), ("stack", dim), or ("pack", dimensions before the "*", those after).
Layout = tuple[Any, ...]

_MOST_PIECES = 64  # in one launch
_MOST_RAGGED = 12  # whose lengths and positions can all be variables


def dimension_of(layout: Layout, rank: int) -> int:
    """Along which the pieces lie, given the rank of one."""
    if layout[0] == "pack":
        return int(layout[1])
    rank += layout[0] == "stack"
    if not -rank <= layout[1] < rank:
        raise ValueError(f"{layout[0]}() got dim={layout[1]}, but its result has {rank} dimensions")
    return int(layout[1] % rank)


def _as_pieces(layout: Layout, shapes: Sequence[Shape]) -> tuple[int, list[Shape]]:
    """The dimension, and each array's shape as a slice of the whole."""
    dim, pieces = dimension_of(layout, len(shapes[0])), list[Shape]()
    for number, shape in enumerate(shapes):
        end = len(shape) - layout[2] if layout[0] == "pack" else dim + (layout[0] == "cat")
        if not dim <= end <= len(shape):
            raise ValueError(
                f"array {number} has shape {list(shape)}, with too few dimensions for {layout[0]}()"
            )
        pieces.append((*shape[:dim], math.prod(shape[dim:end]), *shape[end:]))
        others = [(*piece[:dim], *piece[dim + 1 :]) for piece in (pieces[0], pieces[-1])]
        if others[0] != others[1]:
            raise ValueError(
                f"array {number} has shape {list(shape)}, which does not go with {list(shapes[0])}"
            )
    return dim, pieces


def joined_shape(layout: Layout, shapes: Sequence[Shape]) -> Shape:
    dim, pieces = _as_pieces(layout, shapes)
    return (*pieces[0][:dim], sum(piece[dim] for piece in pieces), *pieces[0][dim + 1 :])


_was_ragged: dict[Hashable, bool] = {}


def _count_as_equal(layout: Layout, whole: Memory, lengths: list[int]) -> bool:
    """Pieces that have differed are spelt apart even when they agree, so that their general kernel serves."""
    key, are_equal = (layout, whole.type, len(whole.shape), len(lengths)), len(set(lengths)) == 1
    if not are_equal and len(lengths) <= _MOST_RAGGED:
        remember(_was_ragged, key, True)
    return are_equal and key not in _was_ragged


def _pairs(layout: Layout, arrays: Sequence[Memory], whole: Memory) -> Iterator[tuple[Json, Json]]:
    """The views of each array and of its place in the whole."""
    dim, pieces = _as_pieces(layout, [array.shape for array in arrays])
    lengths = [piece[dim] for piece in pieces]
    are_equal = _count_as_equal(layout, whole, lengths)
    for number, (array, end) in enumerate(zip(arrays, itertools.accumulate(lengths), strict=True)):
        spanned = list(range(dim, dim + len(array.shape) - len(whole.shape) + 1))
        own: list[Json] = [{"op": "merge", "dims": spanned}] if len(spanned) > 1 else []
        freeze = {"op": "freeze", "dim": dim, "index": number if layout[0] == "stack" else end - 1}
        place: list[Json] = [{"op": "slice", "dim": dim, "begin": end - lengths[number], "end": end}]
        if not spanned:
            place = [freeze]
        elif are_equal:  # one length stands for all the positions
            place = [{"op": "unmerge", "dim": dim, "lengths": [len(lengths), lengths[0]]}]
            place.append({**freeze, "index": number})
        yield view_of(array, own), view_of(whole, place)


def _elements(memories: Sequence[Memory]) -> list[Memory]:
    return [memory.elements(memory.type) for memory in memories]


def _join_job(views: Iterator[tuple[Json, Json]], count: int, results: tuple[Memory, ...]) -> Job:
    moves = [{"src": {**src, "buffer": f"array{n}"}, "dst": dst} for n, (src, dst) in enumerate(views)]
    return Job(implicit({"moves": moves}), {**{f"array{n}": n for n in range(count)}, "dst": count}, results)


def _destination(
    shape: Shape, dtype: Any, memories: Sequence[Memory], has_out: bool
) -> tuple[Memory, tuple[Memory, ...]]:
    """Its elements, and the array to allocate if there is none."""
    if not has_out:
        new = new_memory(
            shape, memories[0].type if dtype is None else element_type(dtype), memories[0].device
        )
        return new.elements(new.type), (new,)
    out = memories[-1].elements(memories[-1].type)
    if dtype is not None and element_type(dtype) != out.type:
        raise TypeError(f"out holds {out.type.name}, but dtype is {element_type(dtype).name}")
    if out.shape != shape:
        raise ValueError(f"the result has shape {list(shape)}, but out has {list(out.shape)}")
    return out, ()


def _describe_join(spec: tuple[Layout, Any, bool], _: Numbers, memories: Sequence[Memory]) -> Job:
    layout, dtype, has_out = spec
    arrays = _elements(memories[: len(memories) - has_out])
    whole, results = _destination(joined_shape(layout, [x.shape for x in arrays]), dtype, memories, has_out)
    return _join_job(_pairs(layout, arrays, whole), len(arrays), results)


def _describe_pattern(spec: tuple[Step, Any, bool], numbers: Numbers, memories: Sequence[Memory]) -> Job:
    """The destination is seen through the pattern backwards, which makes it the stack of the arrays."""
    step, dtype, has_out = spec
    arrays = _elements(memories[: len(memories) - has_out])
    stacked = joined_shape(("stack", 0), [array.shape for array in arrays])
    (transform,) = spell((step,), iter(numbers), iter(()))
    whole, results = _destination(checked_shape(stacked, (step,), [transform]), dtype, memories, has_out)
    pattern = read_pattern(step[1], len(stacked))
    lengths = pattern.lengths(stacked, transform["lengths"])
    backwards = pattern._replace(left=pattern.right, right=pattern.left)
    chain = backwards.transforms(lengths)
    places = (view_of(whole, [*chain, {"op": "freeze", "dim": 0, "index": n}]) for n in range(len(arrays)))
    return _join_job(zip((view_of(x, []) for x in arrays), places, strict=True), len(arrays), results)


def _describe_split(
    spec: tuple[Layout, tuple[int, ...]], numbers: Numbers, memories: Sequence[Memory]
) -> Job:
    """`numbers` has, piece by piece, the lengths that stand for the "*", and the spec says how many."""
    layout, ranks = spec
    remaining, dim, own = iter(numbers), layout[1], memories[0].type
    # The caller's shapes count the array's own items, which for fp4 are bytes.
    whole = memories[0]._replace(type=element_type("u8")) if own.name in PACKED_BITS else memories[0]
    shapes = [
        (*whole.shape[:dim], *itertools.islice(remaining, rank), *whole.shape[dim + 1 :]) for rank in ranks
    ]
    results = tuple(new_memory(shape, whole.type, whole.device) for shape in shapes)
    pairs = enumerate(_pairs(layout, results, whole))
    moves = [{"src": src, "dst": {**dst, "buffer": f"piece{n}"}} for n, (dst, src) in pairs]
    buffers = {"src": 0, **{f"piece{n}": 1 + n for n in range(len(ranks))}}
    return Job(implicit({"moves": moves}), buffers, tuple(new._replace(type=own) for new in results))


_ragged: dict[Hashable, list[list[int]]] = {}


def _groups(lengths: list[int]) -> Iterator[tuple[slice, slice]]:
    """The pieces of each launch, and where they lie. Ragged ones that keep changing go a few at a time, since
    only so can one kernel serve them all."""
    size = _MOST_PIECES
    if len(lengths) > _MOST_RAGGED and len(set(lengths)) > 1:
        known = _ragged.get(len(lengths)) or remember(_ragged, len(lengths), [lengths])
        if len(known) < 2 and lengths not in known:
            known.append(lengths)
        size = size if lengths in known and len(lengths) <= size else _MOST_RAGGED
    starts = [0, *itertools.accumulate(lengths)]
    for first in range(0, len(lengths), size):
        last = min(first + size, len(lengths))
        yield slice(first, last), slice(starts[first], starts[last])


def _common_type(arrays: Sequence[Any], out: Any, dtype: Any) -> Any:
    if out is None and dtype is None and len({getattr(array, "dtype", None) for array in arrays}) > 1:
        if len({type(framework_of(array)) for array in arrays}) == 1:
            return framework_of(arrays[0]).promote(arrays)
        if len({memory_of(array).type for array in arrays}) > 1:
            raise TypeError("the arrays' frameworks and types differ: choose a type with dtype=")
    return dtype


def join_now(
    arrays: tuple[Any, ...],
    layout: Layout,
    out: Any,
    dtype: Any,
    stream: Any,
    overlap: bool,
    dispatched: bool,
) -> Any:
    """None if a tensor has to go through PyTorch's dispatcher."""
    dtype = _common_type(arrays, out, dtype)
    everything = arrays if out is None else (*arrays, out)
    if len(arrays) <= _MOST_RAGGED:
        spec = layout, dtype, out is not None
        results = launch(_describe_join, spec, (), (), everything, stream, overlap, dispatched)
        return results[0] if results else None if results is None else out
    if any(is_tensor(x) and framework_of(x).look(x, dispatched) is None for x in everything):
        return None
    out, groups = _in_groups(arrays, layout, out, dtype, stream, overlap)
    for group in groups:
        if launch(_describe_join, (layout, None, True), (), (), group, stream, overlap, dispatched) is None:
            return None
    return out


def _in_groups(
    arrays: tuple[Any, ...], layout: Layout, out: Any, dtype: Any, stream: Any, overlap: bool
) -> tuple[Any, list[tuple[Any, ...]]]:
    """The whole, and for each launch some of the arrays, followed by their part of it."""
    memories = [memory_of(array) for array in (arrays if out is None else (*arrays, out))]
    shapes = [memory.shape for memory in _elements(memories[: len(arrays)])]
    whole, new = _destination(joined_shape(layout, shapes), dtype, memories, out is not None)
    if new:
        framework, device = framework_of(arrays[0]), memories[0].device
        allocate = framework.allocator(new[0].shape, framework.own_type(new[0].type.name), device)
        with framework.using(stream, device):
            out = allocate()
    dim, pieces = _as_pieces(layout, shapes)
    groups = list(_groups([piece[dim] for piece in pieces]))
    if len(groups) == 1:
        return out, [(*arrays, out)]
    if not new and not overlap and (found := overlapping(arrays, [out])):  # a launch sees only its own
        message = f"it overlaps array {found[0]}; {WAIVABLE} with allow_overlap=True"
        raise RequestError("invalid_argument", "out", message)
    item_bits = 8 * whole.type.size
    bits = whole.type.bits if dim == len(whole.shape) - 1 else item_bits

    def part(place: slice) -> Any:
        begin, end = (regrouped((at,), bits, item_bits)[0] for at in (place.start, place.stop))
        return out[(slice(None),) * dim + (slice(begin, end),)]

    return out, [(*arrays[some], part(place)) for some, place in groups]


def split_now(
    x: Any, layout: Layout, stars: Sequence[Shape], stream: Any, dispatched: bool
) -> list[Any] | None:
    pieces: list[Any] = []
    for some, place in _groups([math.prod(star) for star in stars]):
        part = x if len(stars[some]) == len(stars) else x[(slice(None),) * layout[1] + (place,)]
        spec, numbers = (layout, tuple(map(len, stars[some]))), tuple(itertools.chain(*stars[some]))
        results = launch(_describe_split, spec, numbers, (), (part,), stream, False, dispatched)
        if results is None:
            return None
        pieces += results
    return pieces


def _join(arrays: Sequence[Any], layout: Layout, out: Any, dtype: Any, stream: Any, overlap: bool) -> Any:
    arrays = tuple(arrays)
    if not arrays:
        raise ValueError(f"{layout[0]}() needs at least one array")
    if not (is_traced() and has_tensor(arrays)):
        result = join_now(arrays, layout, out, dtype, stream, overlap, False)
        if result is not None:
            return result
    if out is None:
        return operators().join(arrays, layout, dtype, stream)
    joined = operators().join(arrays, layout, out.dtype if is_tensor(out) else None, stream)
    assign(((), (), dtype, ()), (), (), (joined, out), stream, overlap)
    return out


def cat(
    arrays: Sequence[Array],
    dim: int = 0,
    *,
    out: Any = None,
    dtype: Any = None,
    stream: Any = None,
    allow_overlap: bool = False,
) -> Array:
    """As `torch.cat`, for any number of arrays with any strides, converted on the way if `dtype` says so."""
    result: Array = _join(arrays, ("cat", index(dim)), out, dtype, stream, allow_overlap)
    return result


def stack(
    arrays: Sequence[Array],
    dim: int = 0,
    *,
    out: Any = None,
    dtype: Any = None,
    stream: Any = None,
    allow_overlap: bool = False,
) -> Array:
    """As `cat`, along a new dimension."""
    result: Array = _join(arrays, ("stack", index(dim)), out, dtype, stream, allow_overlap)
    return result


def rearrange_list(
    arrays: Sequence[Any], step: Step, numbers: Numbers, out: Any, dtype: Any, stream: Any, overlap: bool
) -> Any:
    """In one launch. None if the arrays have to be stacked first."""
    if step[0] != "rearrange" or not 0 < len(arrays) <= _MOST_PIECES or (is_traced() and has_tensor(arrays)):
        return None
    spec = step, _common_type(arrays, out, dtype), out is not None
    everything = arrays if out is None else (*arrays, out)
    results = launch(_describe_pattern, spec, numbers, (), everything, stream, overlap)
    return results[0] if results else None if results is None else out


def stack_for(arrays: Sequence[Any], out: Any, dtype: Any, stream: Any) -> Any:
    """Arrays of several types go straight to the result's, since their common one may hold less."""
    is_mixed = len({getattr(array, "dtype", None) for array in arrays}) > 1
    wanted = getattr(out, "dtype", None) if dtype is None else dtype
    return stack(arrays, dtype=wanted if is_mixed else None, stream=stream)


def pack(
    arrays: Sequence[Array], pattern: str, *, dtype: Any = None, stream: Any = None
) -> tuple[Array, list[Shape]]:
    """As `einops.pack`: joins arrays along "*", which stands for any dimensions, and gives those too."""
    before, after = read_star(pattern)
    shapes = [shape_of_array(array) for array in arrays]
    for number, shape in enumerate(shapes):
        if len(shape) < before + after:
            raise pattern_error(pattern, f"array {number} has shape {list(shape)}, with too few dimensions")
    stars = [tuple(shape[before : len(shape) - after]) for shape in shapes]
    return _join(arrays, ("pack", before, after), None, dtype, stream, False), stars


def _resolved(pattern: str, stars: Sequence[Sequence[int]], length: int) -> list[Shape]:
    """With any -1 worked out."""
    places = [(n, at) for n, star in enumerate(stars) for at, item in enumerate(star) if item < 0]
    lengths = [list(star) for star in stars]
    if len(places) > 1 or any(lengths[n][at] != -1 for n, at in places):
        raise pattern_error(pattern, f"the shapes {lengths} may hold one -1, and nothing else below 0")
    for n, at in places:
        rest = length - sum([math.prod(star) for number, star in enumerate(lengths) if number != n])
        lengths[n][at] = max(rest, 0) // max(-math.prod(lengths[n]), 1)
    if sum([math.prod(star) for star in lengths]) != length:
        raise pattern_error(
            pattern, f"the shapes {[list(s) for s in stars]} do not add up to the length {length}"
        )
    return [tuple(star) for star in lengths]


def unpack(x: Array, shapes: Sequence[Sequence[int]], pattern: str, *, stream: Any = None) -> list[Array]:
    """As `einops.unpack`, but the pieces are contiguous copies, made together."""
    before, after = read_star(pattern)
    shape = shape_of_array(x)
    if len(shape) != before + 1 + after:
        raise pattern_error(
            pattern, f"it has {before + 1 + after} dimensions, but the array has {len(shape)}"
        )
    layout, stars = ("pack", before, after), _resolved(pattern, shapes, shape[before])
    pieces = None if is_traced() and has_tensor([x]) else split_now(x, layout, stars, stream, False)
    return operators().split(x, before, stars, stream) if pieces is None else pieces
