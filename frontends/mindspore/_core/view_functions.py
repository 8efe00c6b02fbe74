"""Which functions give a view of their first operand, and when that shares its memory.

MindSpore 2 has views in PyNative mode. Elsewhere only a chain of subscripts writes through.
"""

import functools
from collections.abc import Callable
from typing import Any

from gradloom.compiler.ir import Value
from gradloom.frontends.common.tracing.base_tensor import BaseTensor
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.common.tracing.views import Lens, ViewLink
from gradloom.frontends.mindspore._core import release

_RESHAPING = "reshape view view_as reshape_as flatten ravel Reshape"
_OTHERS = """broadcast_to chunk detach diagonal expand expand_as expand_dims moveaxis movedim narrow
    permute slice split squeeze strided_slice swapaxes swapdims t transpose unbind unsqueeze unstack
    BroadcastTo ExpandDims Slice Split Squeeze StridedSlice Transpose Unstack"""
_MAY_COPY = dict.fromkeys(_RESHAPING.split(), True) | dict.fromkeys(_OTHERS.split(), False)


def always() -> bool:
    return True


def never() -> bool:
    return False


def _has_views() -> bool:
    return release.is_2("whether a slice or a reshaped tensor shares memory")


def sharing() -> Callable[[], bool]:
    """The answer for a view that is made now."""
    frame = current_frame()
    return never if frame and not frame.trace.python else _has_views


def attach(part: Any, whole: BaseTensor, lens: Lens) -> Any:
    if part is not whole and isinstance(part, BaseTensor):
        part._look_through(ViewLink.onto(whole, lens))
    return part


def as_view(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function that scripts know by this name. The frontend's own calls need no views."""
    if name not in _MAY_COPY:
        return function

    @functools.wraps(function)
    def view(*args: Any, **kwargs: Any) -> Any:
        result, shares = function(*args, **kwargs), sharing()
        if shares is never or not args or not isinstance(args[0], BaseTensor):
            return result
        wrap, rest = args[0]._wrap, [tuple(x) if type(x) is list else x for x in args[1:]]

        def get(number: int | None, whole: Value) -> Value:
            parts = function(wrap(whole), *rest, **kwargs)
            value: Value = (parts if number is None else parts[number])._read()
            return value

        for number, part in enumerate(result) if isinstance(result, tuple) else [(None, result)]:
            lens = Lens(functools.partial(get, number), shares, shares, None, _MAY_COPY[name])
            attach(part, args[0], lens)
        return result

    return view


def give_views(namespace: dict[str, Any]) -> None:
    """`ops.flatten` always copies, unlike the method."""
    for name in (_MAY_COPY.keys() & namespace.keys()) - {"flatten"}:
        if not isinstance(namespace[name], type):
            namespace[name] = as_view(name, namespace[name])
