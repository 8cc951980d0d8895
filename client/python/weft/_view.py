"""Layouts for people who write no request: chains of transforms, built method by method."""

import builtins
import json
from collections.abc import Sequence
from operator import index as _index
from typing import Any, Generic, Literal, TypeVar

from ._arrays import Memory
from ._frameworks import framework_of, memory_of
from ._join import stack
from ._moves import assign, copy, fields_of
from ._service import Json, plain
from ._steps import (
    Numbers,
    Step,
    Steps,
    checked_shape,
    element_of,
    is_list,
    spell,
    step_of,
    table_fields,
    view_of,
)
from ._tracing import is_tensor, is_traced, operators

Array = TypeVar("Array")

_PAD_MODES = {"replicate": "edge", "circular": "wrap"}  # PyTorch's names


def view(x: Array, /, dtype: Any = None) -> "View[Array]":
    """The start of a chain of transforms over `x`. For a formula, `x` may be a list of arrays: its parts.

    With a `dtype`, the array's bytes are read as that type, and its last dimension grows or shrinks to match.
    """
    if isinstance(x, (list, tuple)):
        if not x:
            raise ValueError("a list of no arrays has no type or shape")
    elif not is_tensor(x):
        framework_of(x)
    return View(x, () if dtype is None else (("bits", dtype),), (), ())


def _numbers(arguments: tuple[Any, ...]) -> Any:
    """So that f(1, 0) and f([1, 0]) are the same."""
    return arguments[0] if len(arguments) == 1 and is_list(arguments[0]) else arguments


class View(Generic[Array]):
    """An array seen through a chain of transforms, which docs/requests.md defines.

    Each method returns a new view. Nothing is checked or moved until `shape`, `copy` or `assign`.
    """

    __slots__ = ("_array", "_numbers", "_steps", "_tables")

    def __init__(self, array: Array, steps: Steps, numbers: Numbers, tables: tuple[Any, ...]) -> None:
        self._array: Any = array
        self._steps, self._numbers, self._tables = steps, numbers, tables

    def __repr__(self) -> str:
        return f"<weft.View {json.dumps(self.describe())}>"

    def _spelled(self) -> tuple[Memory, list[Json]]:
        tables = (table_fields(f"table{n}", memory_of(table)) for n, table in enumerate(self._tables))
        memory = memory_of(self._array[0] if isinstance(self._array, (list, tuple)) else self._array)
        chain: list[Json] = plain(spell(self._steps, iter(self._numbers), tables))
        return memory.elements(element_of(self._steps, memory.type)), chain

    @property
    def shape(self) -> tuple[int, ...]:
        has_parts = isinstance(self._array, (list, tuple))
        array, parts = (self._array[0], (len(self._array),)) if has_parts else (self._array, ())
        if is_tensor(array) and not self._steps and not has_parts and array.element_size() > 1:
            return tuple(array.shape)
        if is_traced() and is_tensor(array):
            shape: tuple[int, ...] = operators().shape(array, parts, self._steps, self._numbers, self._tables)
            return shape
        memory, chain = self._spelled()
        return checked_shape((*parts, *memory.shape), self._steps, chain)

    def describe(self) -> Json:
        """The view as it stands in a request, for `weft.explain({"src": view.describe()})`."""
        if isinstance(self._array, (list, tuple)):
            return {**view_of(*self._spelled(), leading=1), "parts": len(self._array)}
        return view_of(*self._spelled())

    def _source(self, stream: Any) -> Any:
        """Only a formula reads parts where they lie."""
        if not isinstance(self._array, (list, tuple)):
            return self._array
        return stack(self._array, stream=stream)

    def copy(
        self,
        *,
        out: Any = None,
        dtype: Any = None,
        pad_value: float | None = None,
        scale: Any = None,
        scale_op: Literal["multiply", "divide"] | None = None,
        round: Literal["trunc", "nearest"] | None = None,
        stream: Any = None,
        allow_overlap: bool = False,
    ) -> Array:
        """The view's elements, in `out` or a new contiguous array, with `pad_value` where it is invalid.

        `scale` is a number, or an array that broadcasts to the view's shape and is read on the device.
        """
        src = self._source(stream)
        fields, reals, scales = fields_of(src, pad_value, scale, scale_op, round)
        arrays = (src, *self._tables, *scales)
        if out is None:
            out = copy((self._steps, fields, dtype, None), self._numbers, reals, arrays, stream)
        else:
            assign(
                (self._steps, fields, dtype, ()), self._numbers, reals, (*arrays, out), stream, allow_overlap
            )
        result: Array = out
        return result

    def assign(
        self,
        src: Any,
        /,
        *,
        add: bool = False,
        scale: Any = None,
        scale_op: Literal["multiply", "divide"] | None = None,
        round: Literal["trunc", "nearest"] | None = None,
        stream: Any = None,
        allow_overlap: bool = False,
    ) -> None:
        """Writes or adds an array or view of this shape to the viewed array, skipping invalid places."""
        steps: Steps = ()
        numbers, arrays = self._numbers, (src,)
        if type(src) is View:
            steps, numbers, arrays = src._steps, src._numbers + numbers, (src._source(stream), *src._tables)
        fields: Step = ()
        reals: tuple[float, ...] = ()
        if scale is not None or scale_op is not None or round is not None:
            fields, reals, scales = fields_of(arrays[0], None, scale, scale_op, round)
            arrays += scales
        spec = steps, (*fields, "mode", "add") if add else fields, None, self._steps
        assign(spec, numbers, reals, (*arrays, self._array, *self._tables), stream, allow_overlap)

    def __getitem__(self, key: Any) -> "View[Array]":
        """As NumPy's basic indexing: integers, slices, `None` and `...`."""
        items, shape = key if isinstance(key, tuple) else (key,), self.shape
        spare = len(shape) - len([item for item in items if item is not None and item is not Ellipsis])
        if spare < 0 or len([item for item in items if item is Ellipsis]) > 1:
            raise IndexError(f"too many indices for a view of shape {list(shape)}")
        result, dim, at = self, 0, 0  # `dim` counts the result's dimensions, and `at` this view's
        for item in items:
            if item is Ellipsis:
                dim, at = dim + spare, at + spare
            elif item is None:
                result, dim = result.insert(dim, 1), dim + 1
            elif isinstance(item, builtins.slice):
                result, dim, at = result._sliced(dim, item, shape[at]), dim + 1, at + 1
            elif isinstance(item, (bool, float, str)) or is_list(item):
                raise TypeError(
                    "a view is indexed by integers, slices, None and ...; for a table, use gather()"
                )
            elif -shape[at] <= item < shape[at]:
                result, at = result.freeze(dim, item + shape[at] if item < 0 else item), at + 1
            else:
                raise IndexError(f"index {item} is outside dimension {at}, of length {shape[at]}")
        return result

    def _sliced(self, dim: int, item: builtins.slice, length: int) -> "View[Array]":
        begin, end, step = item.start, item.stop, 1 if item.step is None else item.step
        if step < 0:  # position p of the flipped dimension is -1 - p
            begin, end = None if begin is None else -1 - begin, None if end is None else -1 - end
            return self.flip(dim)._sliced(dim, builtins.slice(begin, end, -step), length)
        if begin is None and end is None and step == 1:
            return self
        begin = 0 if begin is None else max(begin + length, 0) if begin < 0 else min(begin, length)
        if end is not None:
            end = max(begin, end + length) if end < 0 else max(begin, min(end, length))
        return self.slice(dim, begin, end, step)

    def __setitem__(self, key: Any, src: Any) -> None:
        self[key].assign(src)

    def _then(self, step: Step, numbers: Numbers = ()) -> "View[Array]":
        return View(self._array, (*self._steps, step), self._numbers + numbers, self._tables)

    def transform(self, op: str, /, **fields: Any) -> "View[Array]":
        """Any transform but `gather`, by its fields in a request."""
        if "table" in fields or op == "gather":
            raise TypeError("a table is an array: use gather()")
        return self._then(*step_of(op, fields))

    def rearrange(self, pattern: str, /, **lengths: int) -> "View[Array]":
        return self._then(("rearrange", pattern, *lengths), tuple(lengths.values()))

    def repeat(self, pattern: str, /, **lengths: int) -> "View[Array]":
        return self._then(("repeat", pattern, *lengths), tuple(lengths.values()))

    def permute(self, *order: int | Sequence[int]) -> "View[Array]":
        return self._then(("permute", "order", tuple([_index(dim) for dim in _numbers(order)])))

    def pad(
        self,
        dim: int,
        left: int = 0,
        right: int = 0,
        *,
        multiple: int = 1,
        mode: Literal[
            "constant", "edge", "replicate", "wrap", "circular", "reflect", "symmetric"
        ] = "constant",
    ) -> "View[Array]":
        if left is None or right is None or multiple is None or mode is None:
            fields = {"left": left, "right": right, "multiple": multiple, "mode": _PAD_MODES.get(mode, mode)}
            return self.transform("pad", dim=dim, **fields)
        fixed = "multiple", _index(multiple), "mode", _PAD_MODES.get(mode, mode)
        return self._then(("pad", "dim", _index(dim), "left", None, "right", None, *fixed), (left, right))

    def slice(
        self, dim: int, begin: int | None = 0, end: int | None = None, step: int | None = 1
    ) -> "View[Array]":
        if begin is None or step is None:
            begin, step = 0 if begin is None else begin, 1 if step is None else step
        if end is None:
            return self._then(("slice", "dim", _index(dim), "begin", None, "step", None), (begin, step))
        return self._then(
            ("slice", "dim", _index(dim), "begin", None, "end", None, "step", None), (begin, end, step)
        )

    def merge(self, *dims: int | Sequence[int]) -> "View[Array]":
        return self._then(("merge", "dims", tuple([_index(dim) for dim in _numbers(dims)])))

    def unmerge(self, dim: int, lengths: Sequence[int]) -> "View[Array]":
        return self._then(("unmerge", "dim", _index(dim), "lengths", (None,) * len(lengths)), tuple(lengths))

    def embed(
        self,
        dim: int,
        lengths: Sequence[int],
        coefficients: Sequence[int],
        offset: int = 0,
        *,
        mask: bool = False,
    ) -> "View[Array]":
        return self.transform(
            "embed", dim=dim, lengths=lengths, coefficients=coefficients, offset=offset, mask=mask
        )

    def freeze(self, dim: int, index: int) -> "View[Array]":
        return self._then(("freeze", "dim", _index(dim), "index", None), (index,))

    def insert(self, dim: int, length: int) -> "View[Array]":
        return self._then(("insert", "dim", _index(dim), "length", None), (length,))

    def vectorize(self, dim: int, size: int) -> "View[Array]":
        return self.transform("vectorize", dim=dim, size=size)

    def modulo(self, dim: int, length: int, modulus: int | None = None) -> "View[Array]":
        return self.transform("modulo", dim=dim, length=length, modulus=modulus)

    def xor(self, *dims: int | Sequence[int], modulo: bool = True, mask: bool = False) -> "View[Array]":
        return self.transform("xor", dims=_numbers(dims), modulo=modulo, mask=mask)

    def flip(self, dim: int) -> "View[Array]":
        return self._then(("flip", "dim", _index(dim)))

    def roll(self, dim: int, shift: int) -> "View[Array]":
        return self._then(("roll", "dim", _index(dim), "shift", None), (shift,))

    def fragment(
        self,
        dim: int,
        rows: int,
        columns: int,
        *,
        steps: int = 2,
        width: int = 2,
        interleave: int | None = None,
    ) -> "View[Array]":
        return self.transform(
            "fragment", dim=dim, rows=rows, columns=columns, steps=steps, width=width, interleave=interleave
        )

    def gather(self, dim: int, table: Any) -> "View[Array]":
        """Picks along `dim` by a one-dimensional array of i32 or i64. An entry out of range is invalid."""
        steps = (*self._steps, ("gather", "dim", _index(dim)))
        return View(self._array, steps, self._numbers, (*self._tables, table))
