"""Tells whether PyTorch has to see a call, without importing it.

A plain eager call launches at once. Whatever traces, transforms or intercepts tensors gets the operators of
`weft.operators` instead. torch.compile reads the public functions as far as that choice, so on the way there
they only rearrange tuples.
"""

from collections.abc import Callable, Sequence
from operator import index
from sys import modules
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def is_traced() -> bool:
    """torch.func is not asked about, since the tensors that it wraps have no memory to look at."""
    torch = modules.get("torch")
    if torch is None:
        return False
    try:
        if torch.compiler.is_dynamo_compiling():
            return True
        state = torch._C
        return bool(
            state._len_torch_dispatch_stack()  # make_fx, fake tensors, FLOP counters
            or state._is_tracing()  # torch.jit.trace
            or torch.autograd.forward_ad._current_level >= 0
            or (
                state._is_torch_function_mode_enabled()
                and torch._ops._len_torch_dispatch_stack_pre_dispatch()
            )
        )
    except AttributeError:  # a PyTorch too old for the operators still has eager calls
        return False


def is_tensor(array: Any) -> bool:
    torch = modules.get("torch")
    return torch is not None and (isinstance(array, torch.Tensor) or hasattr(array, "__torch_function__"))


def has_tangent(tensor: Any) -> bool:
    forward = modules["torch"].autograd.forward_ad
    return getattr(forward, "_current_level", -1) >= 0 and forward.unpack_dual(tensor).tangent is not None


def has_tensor(arrays: Sequence[Any]) -> bool:
    return any(is_tensor(array) for array in arrays)


def operators() -> Any:
    """The module that calls the operators. Importing it registers them."""
    try:
        from . import _dispatch
    except (ImportError, AttributeError) as error:
        raise RuntimeError(
            "a tensor here requires a gradient, is being traced or is not plain memory, and weft's operators "
            "for such tensors need PyTorch 2.5"
        ) from error
    return _dispatch


def constant_when_traced(function: _Function) -> _Function:
    """As torch.compiler.assume_constant_result: the compiler calls the function rather than reading it."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def specialized(item: Any) -> Any:
    """For such a function's argument. With dynamic shapes, any number from outside the graph is symbolic."""
    if isinstance(item, (tuple, list)):
        return tuple([specialized(each) for each in item])
    if isinstance(item, dict):
        return {key: specialized(each) for key, each in item.items()}
    if isinstance(item, float):
        return float.fromhex(item.hex())
    return index(item) if isinstance(item, int) and not isinstance(item, bool) else item
