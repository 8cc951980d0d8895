"""weft's calls as PyTorch operators, in `torch.ops.weft`.

weft imports this module when PyTorch first has to see a call. Import it yourself before loading an exported
or scripted program that holds these operators. Their `spec` is a call's structure as JSON, and `numbers` has
its lengths and positions, which may be symbolic.
"""

import functools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from . import _autograd, _bases, _join, _kernel, _reduce
from ._arrays import ElementType, element_type, regrouped
from ._errors import WAIVABLE
from ._formula import describe_formula
from ._frameworks import overlapping
from ._launch import launch
from ._moves import describe_copy
from ._plans import Describe
from ._shapes import Lengths, hint, shape_after
from ._steps import Numbers, Steps, checked_shape, count_tables, element_of, spell, with_leading_dimension
from ._tracing import constant_when_traced, has_tangent, specialized
from ._transpose import TORCH, transpose_now

__all__: list[str] = []

_library = torch.library.Library("weft", "DEF")
_ops = torch.ops.weft
E8M0 = getattr(torch, "float8_e8m0fnu", None)
# A request may spell out strides, so the compiler must keep them.
_TAGS = (
    torch.Tag.pt2_compliant_tag,
    getattr(torch.Tag, "needs_exact_strides", torch.Tag.needs_fixed_stride_order),
)

# ---- What the operators share ----


def spec_text(spec: Any) -> str:
    return _json(specialized(spec) if torch.compiler.is_dynamo_compiling() else spec)


@constant_when_traced
def _json(spec: Any) -> str:
    return json.dumps(spec, default=lambda dtype: element_type(dtype).name)


@functools.lru_cache(maxsize=1024)
def _read(text: str) -> Any:
    def tuples(item: Any) -> Any:
        return tuple(map(tuples, item)) if isinstance(item, list) else item

    return tuples(json.loads(text))


def _done(result: Any, arrays: Sequence[Any]) -> Any:
    """Below the dispatcher, there is nobody else to hand a tensor to."""
    if result is not None:
        return result
    for x in arrays:
        if x.layout is not torch.strided:
            raise TypeError(f"weft takes strided tensors, not {x.layout}")
    raise ValueError(
        "a tensor's storage is smaller than its shape needs, as when it has been freed or resized"
    )


def needs_derivative(x: Any) -> bool:
    return bool(x.requires_grad and torch.is_grad_enabled()) or has_tangent(x)


def _define(
    schema: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    derive: Callable[..., Any],
    batch: Callable[..., Any],
) -> None:
    """`derive(compute, *arguments)` is called if some tensor needs a derivative."""
    name = _library.define(schema, tags=_TAGS)
    operator = getattr(_ops, name).default

    def with_autograd(keys: Any, *arguments: Any) -> Any:
        def below(*_: Any) -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

        def compute(*_: Any) -> Any:
            # A function's forward pass turns both modes off, but torch.func's outer levels still need them.
            with torch.set_grad_enabled(modes[0]), forward_ad._set_fwd_grad_enabled(modes[1]):
                return below()

        if not any(map(needs_derivative, _tensors_in(arguments))):
            return below()
        modes = torch.is_grad_enabled(), forward_ad._is_fwd_grad_enabled()
        with enable_single_level_autograd_function():
            return derive(compute, *arguments)

    _library.impl(name, untraced(run), "CompositeExplicitAutograd")
    _library.impl(name, untraced(with_autograd), "Autograd", with_keyset=True)
    torch.library.register_fake(operator, fake, lib=_library)
    torch.library.register_vmap(operator, batch, lib=_library)


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Past a graph break, torch.compile would read an operator's insides as if they were the user's."""
    wrapped: Callable[..., Any] = torch._disable_dynamo(function)
    return wrapped


def _tensors_in(arguments: Sequence[Any]) -> Iterator[Any]:
    for argument in arguments:
        yield from filter(torch.is_tensor, argument if isinstance(argument, list) else [argument])


def _element_shape(shape: Lengths, own: ElementType, steps: Steps = ()) -> tuple[Lengths, ElementType]:
    element = element_of(steps, own)
    return regrouped(tuple(shape), 8 * own.size, element.bits), element


def _chain_shape(shape: Lengths, steps: Steps, numbers: Numbers, tables: Lengths) -> Lengths:
    def chain(numbers: Numbers, tables: Lengths) -> Any:
        return spell(
            steps, iter(numbers), ({"table": f"t{n}", "length": size} for n, size in enumerate(tables))
        )

    hints: list[Any] = [tuple(map(hint, each)) for each in (shape, numbers, tables)]
    if not any(None in each for each in hints):
        checked_shape(hints[0], steps, chain(*hints[1:]))
    return shape_after(shape, chain(numbers, tables))


def _empty(like: Sequence[Any], shape: Lengths, element: ElementType) -> Any:
    device = next((x.device for x in like if x.device.type != "cpu"), like[0].device)
    items = regrouped(tuple(shape), element.bits, 8 * element.size)
    return like[0].new_empty(items, dtype=TORCH.own_type(element.name), device=device)


def _each_of_batch(size: int, dims: Any, argument: Any) -> list[Any]:
    if isinstance(argument, list) and dims is not None:
        columns = [_each_of_batch(size, dim, item) for dim, item in zip(dims, argument, strict=True)]
        return [[column[at] for column in columns] for at in range(size)]
    return [argument if dims is None else argument.select(dims, at) for at in range(size)]


def _one_by_one(operator: Any, info: Any, dims: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    columns = [_each_of_batch(info.batch_size, *pair) for pair in zip(dims, arguments, strict=True)]
    return [operator(*row) for row in zip(*columns, strict=True)]


# ---- A copy into a new tensor, and its transpose ----


def _copy(src: Any, more: list[Any], spec: str, numbers: list[int], reals: list[float]) -> Any:
    arrays = src, *more
    return _done(
        launch(describe_copy, _read(spec), tuple(numbers), tuple(reals), arrays, dispatched=True), arrays
    )[0]


def _copy_shape(
    shape: Lengths, own: Any, more: list[Any], spec: str, numbers: list[int]
) -> tuple[Lengths, ElementType]:
    """Of the copy of a source with this shape and dtype."""
    steps, _, dtype, _ = _read(spec)
    shape, element = _element_shape(shape, element_type(own), steps)
    tables = tuple(table.numel() for table in more[: count_tables(steps)])
    shape = _chain_shape(shape, steps, tuple(numbers), tables)
    if len(more) > len(tables) and more[-1].ndim > len(shape):
        raise ValueError(
            f"the scale has shape {list(more[-1].shape)}, which does not broadcast to {list(shape)}"
        )
    return shape, element if dtype is None else element_type(dtype)


def _fake_copy(src: Any, more: list[Any], spec: str, numbers: list[int], reals: list[float]) -> Any:
    return _empty([src, *more], *_copy_shape(src.shape, src.dtype, more, spec, numbers))


def _derive_copy(
    compute: Any, src: Any, more: list[Any], spec: str, numbers: list[int], reals: list[float]
) -> Any:
    if any(map(needs_derivative, more)):
        raise _autograd.refusal("the scale requires a gradient, which a copy does not give")
    _autograd.check_differentiable(src, _read(spec)[0], _read(spec)[2])
    return _autograd.apply_copy(src, compute, (_read(spec), tuple(numbers), tuple(reals), (src, *more)))


def _batch_copy(info: Any, dims: Sequence[Any], src: Any, more: list[Any], spec: str, *rest: Any) -> Any:
    """The batch is one more dimension of the chain, unless the tables or the scale have it too."""
    numbers, reals, *shape = rest  # only the transpose has a shape
    operator = _ops.copy_transposed if shape else _ops.copy
    if any(dim is not None for dim in dims[1] or ()):
        return torch.stack(_one_by_one(operator, info, dims, (src, more, spec, *rest))), 0
    src, (steps, *others) = src.movedim(dims[0], 0), _read(spec)
    if not shape:  # a dimension that a member lacks would be taken for the batch's
        _copy_shape(src.shape[1:], src.dtype, more, spec, numbers)
    text = spec_text((with_leading_dimension(steps), *others))
    return operator(src, more, text, numbers, reals, *[[info.batch_size, *each] for each in shape]), 0


def _transposed(
    x: Any, tables: list[Any], spec: str, numbers: list[int], reals: list[float], shape: Any
) -> Any:
    arrays = x, *tables
    return _done(transpose_now(_read(spec), tuple(numbers), tuple(reals), arrays, shape, True), arrays)


def _fake_transposed(x: Any, tables: list[Any], spec: str, numbers: Any, reals: Any, shape: Any) -> Any:
    return _empty([x], shape, element_type(_read(spec)[2]))


def _derive_transposed(
    compute: Any, x: Any, tables: list[Any], spec: str, numbers: Any, reals: Any, shape: Any
) -> Any:
    return _autograd.apply_transpose(
        x, compute, (_read(spec), tuple(numbers), tuple(reals), (x, *tables), shape)
    )


_CALL = "str spec, SymInt[] numbers, float[] reals"
_define(
    f"copy(Tensor src, Tensor[] tables_and_scale, {_CALL}) -> Tensor",
    *(_copy, _fake_copy, _derive_copy, _batch_copy),
)
_define(
    f"copy_transposed(Tensor gradient, Tensor[] tables, {_CALL}, SymInt[] shape) -> Tensor",
    *(_transposed, _fake_transposed, _derive_transposed, _batch_copy),
)

# ---- Joining and splitting ----


def _cat(arrays: list[Any], dim: int, dtype: str) -> Any:
    return _done(_join.join_now(tuple(arrays), ("cat", dim), None, _read(dtype), None, False, True), arrays)


def _fake_cat(arrays: list[Any], dim: int, dtype: str) -> Any:
    shapes = [_element_shape(x.shape, element_type(x.dtype))[0] for x in arrays]
    return _empty(
        arrays, _join.joined_shape(("cat", dim), shapes), element_type(_read(dtype) or TORCH.promote(arrays))
    )


def _derive_cat(compute: Any, arrays: list[Any], dim: int, dtype: str) -> Any:
    _autograd.check_differentiable(next(filter(needs_derivative, arrays)), (), _read(dtype))
    return _autograd.apply_cat(compute, dim, *arrays)


def _batch_cat(info: Any, dims: Sequence[Any], arrays: list[Any], dim: int, dtype: str) -> Any:
    pairs = zip(arrays, dims[0], strict=True)
    leading = [x.expand(info.batch_size, *x.shape) if at is None else x.movedim(at, 0) for x, at in pairs]
    return _ops.cat(leading, dim + (dim >= 0), dtype), 0


def _split(x: Any, lengths: list[int], dim: int) -> Any:
    return _done(
        _join.split_now(x, ("pack", dim, x.ndim - 1 - dim), [(n,) for n in lengths], None, True), [x]
    )


def _fake_split(x: Any, lengths: list[int], dim: int) -> Any:
    return [x.new_empty((*x.shape[:dim], length, *x.shape[dim + 1 :])) for length in lengths]


def _derive_split(compute: Any, x: Any, lengths: list[int], dim: int) -> Any:
    return list(_autograd.apply_split(compute, lengths, dim, x))


def _batch_split(info: Any, dims: Sequence[Any], x: Any, lengths: list[int], dim: int) -> Any:
    return _ops.split(x.movedim(dims[0], 0), lengths, dim + 1), [0] * len(lengths)


_define("cat(Tensor[] arrays, int dim, str dtype) -> Tensor", _cat, _fake_cat, _derive_cat, _batch_cat)
_define(
    "split(Tensor x, SymInt[] lengths, int dim) -> Tensor[]", _split, _fake_split, _derive_split, _batch_split
)

# ---- Writing into tensors ----

WRITERS: dict[str, Describe] = {
    "assign": describe_copy,
    "formula": describe_formula,
    "launch": _kernel.describe_kernel,
}


def _snapshot(x: Any) -> Any:
    """With the same strides, which a request may spell out."""
    raw = _bases.copyable(x)
    once = tuple(slice(None if stride else 1) for stride in x.stride())
    copy = raw.new_empty_strided(x.shape, x.stride())
    copy[once] = raw[once]
    return copy.view(x.dtype)


def _fake_write(reads: list[Any], writes: list[Any], *_: Any) -> None:
    if any(x.device.type == "meta" for x in reads + writes) and any(x.device.type != "meta" for x in writes):
        raise ValueError("a call with a meta tensor, which has no values, cannot write into a real one")


def _define_write(name: str, call: str) -> None:
    def run(
        reads: list[Any],
        writes: list[Any],
        spec: str,
        numbers: list[int],
        reals: list[float],
        places: list[int],
    ) -> None:
        own, written, overlap, in_place, disguised = _read(spec)
        if places:
            reads, writes = _bases.restore(reads, writes, places)
        arrays = list(reads)
        for at, array in zip(written, writes, strict=True):
            arrays.insert(at, array)
        for at in disguised:
            arrays[at] = arrays[at].view(E8M0)
        attempt = functools.partial(
            launch, WRITERS[name], own, tuple(numbers), tuple(reals), arrays, dispatched=True
        )
        try:
            _done(attempt(), arrays)
            return
        except ValueError as error:
            if WAIVABLE not in str(error):
                raise
        # A compiler takes an operator to read before it writes, and drops the clone that kept them apart.
        for at in overlapping(arrays, writes):
            if at not in written and at not in in_place:
                arrays[at] = _snapshot(arrays[at])
        _done(attempt(overlap=overlap), arrays)

    def derive(*_: Any) -> None:
        raise _autograd.refusal(f"a tensor requires a gradient, which {call} cannot record")

    def batch(info: Any, dims: Sequence[Any], reads: list[Any], writes: list[Any], *rest: Any) -> Any:
        if any(dim is None for dim in dims[1]):
            raise RuntimeError(
                f"vmap: {call} would write each member of a batch into one tensor that has none"
            )
        if name == "launch" and _kernel.is_for_packed_arrays(_read(rest[0])[0][0]):
            pairs = zip(reads, dims[0], strict=True)
            reads = [x if dim is None else x.movedim(dim, 0).contiguous().movedim(0, dim) for x, dim in pairs]
        _one_by_one(getattr(_ops, name), info, dims, (reads, writes, *rest))
        return None, None

    schema = f"{name}(Tensor[] reads, Tensor(a!)[] writes, {_CALL}, SymInt[] places) -> ()"
    _define(schema, run, _fake_write, derive, batch)
    _bases.write_through_bases(getattr(_ops, name).default, _library)


_define_write("assign", "assign() or out=")
_define_write("formula", "a formula")
_define_write("launch", "a kernel's call")

# ---- The older vmap, behind `vectorize=True` and `is_grads_batched=True` ----

_waiting: dict[int, Callable[[Any], Any]] = {}


def _member_by_member(operator: Any, x: Any, *rest: Any) -> Any:
    """PyTorch loops over such a batch, but not for an operator with a list. So it is shown one without."""

    def call(member: Any) -> Any:
        return operator(member, *rest)

    _waiting[id(call)] = call
    try:
        return _ops._member(x, id(call))
    finally:
        del _waiting[id(call)]


def _cat_of_batches(arrays: list[Any], dim: int, dtype: str) -> Any:
    whole = torch.cat(arrays, dim)
    return whole if _read(dtype) is None else whole.to(TORCH.own_type(element_type(_read(dtype)).name))


_library.define("_member(Tensor x, int call) -> Tensor")
_library.impl("_member", lambda x, call: _waiting[call](x), "CompositeImplicitAutograd")
_library.impl("copy", functools.partial(_member_by_member, _ops.copy), "Batched")
_library.impl("copy_transposed", functools.partial(_member_by_member, _ops.copy_transposed), "Batched")
_library.impl("cat", _cat_of_batches, "Batched")
_library.impl("split", lambda x, lengths, dim: [piece.clone() for piece in x.split(lengths, dim)], "Batched")

# ---- Operators made of others, so that neither torch.compile nor TorchScript reads their Python ----


def _composite(schema: str) -> Callable[[Callable[..., Any]], None]:
    def register(function: Callable[..., Any]) -> None:
        name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        for key in ("CompositeImplicitAutograd", "FuncTorchBatchedDecomposition"):
            _library.impl(name, untraced(function), key)

    return register


@_composite("reduce(Tensor x, str pattern, str reduction, str axes, SymInt[] lengths) -> Tensor")
def _reduce_by_pattern(x: Any, pattern: str, reduction: str, axes: str, lengths: list[int]) -> Any:
    return _reduce.reduce_now(x, pattern, reduction, dict(zip(axes.split(), lengths, strict=True)))


@_composite("view_shape(str spec, SymInt[] numbers) -> Tensor")
def _view_shape(spec: str, numbers: list[int]) -> Any:
    """A shape travels as that of a tensor with no memory."""
    steps, dtype, rank = _read(spec)
    end = rank + count_tables(steps)
    shape, _ = _element_shape(tuple(numbers[:rank]), element_type(dtype), steps)
    return torch.empty(
        _chain_shape(shape, steps, tuple(numbers[end:]), tuple(numbers[rank:end])), device="meta"
    )


@_composite("kernel_shape(str spec, SymInt[] values) -> Tensor")
def _kernel_shape(spec: str, values: list[int]) -> Any:
    request, view, names = _read(spec)
    return torch.empty(
        _kernel.symbolic_shape(request, view, dict(zip(names, values, strict=True))), device="meta"
    )
