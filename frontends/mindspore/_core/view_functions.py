"""Which functions give a view of their first operand, and when that shares its memory.

MindSpore 2 has views in PyNative mode. Elsewhere only a chain of subscripts writes through.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from gradloom.compiler.ir import Value
from gradloom.compiler.ir.dims import Sizes
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import BaseTensor, is_tensor
from gradloom.frontends.common.tracing.extents import for_compiler
from gradloom.frontends.common.tracing.shape_tensors import is_shape_tensor, listed
from gradloom.frontends.common.tracing.symbols import symbols_of, with_numbers
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.common.tracing.views import Lens, ViewLink
from gradloom.frontends.mindspore._core import release
from gradloom.frontends.mindspore._core.element_types import Type

_RESHAPING = """reshape reshape_ view view_as reshape_as flatten ravel contiguous Flatten Reshape
    Unflatten"""
_OTHERS = """broadcast_to chunk detach diagonal expand expand_as expand_dims moveaxis movedim narrow
    permute slice split squeeze stop_gradient strided_slice swapaxes swapdims t transpose unbind
    unsqueeze unstack array_split dsplit hsplit tensor_split vsplit atleast_1d atleast_2d atleast_3d
    adjoint rollaxis BroadcastTo ExpandDims Slice Split Squeeze StopGradient StridedSlice
    Transpose TransposeExtView TransposeView Unpack Unstack"""
_CASTS = """astype bfloat16 bool byte cast double float half identity int long move_to short to type
    type_as Cast TypeAs"""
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


def _trace_has_symbols() -> bool:
    frame = current_frame()
    return bool(frame and frame.trace.symbols.sizes)


def has_extents(arguments: Any) -> bool:
    return _trace_has_symbols() and bool(symbols_of(arguments))


def attach(part: Any, whole: BaseTensor, lens: Lens) -> Any:
    if part is not whole and isinstance(part, BaseTensor):
        part._look_through(ViewLink.onto(whole, lens))
    return part


def alias_of(whole: Any, result: Any) -> Any:
    """Makes the result the same memory, if both are tensors of one type."""
    shares = sharing()
    if shares is never or not (is_tensor(whole) and is_tensor(result)):
        return result
    if result._type != whole._type:
        return result
    return attach(result, whole, Lens(lambda x: x, shares, shares, lambda _, new: new))


def _is_more_than_a_view(name: str, args: Sequence[Any]) -> bool:
    if name == "adjoint":
        return bool(args[0]._type.dtype.is_complex)
    return name.startswith("atleast") and len(args) > 1


def as_view(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function that scripts know by this name. The frontend's own calls need no views."""
    if name not in _MAY_COPY:
        return _as_alias(name, function) if name in _CASTS.split() else function

    @functools.wraps(function)
    def view(*args: Any, **kwargs: Any) -> Any:
        result, shares = function(*args, **kwargs), sharing()
        if shares is never or not args or not isinstance(args[0], BaseTensor):
            return result
        if name == "view" and any(isinstance(x, Type) for x in (*args, *kwargs.values())):
            return alias_of(args[0], result)
        if _is_more_than_a_view(name, args):
            return result
        wrap, rest = args[0]._wrap, [tuple(x) if type(x) is list else x for x in args[1:]]
        given = rest, list(kwargs.items())
        if _trace_has_symbols():
            # The lens may outlive the trace, and its stand-ins and tensors.
            given = trees.map_leaves(lambda x: listed(x._read()), given, is_shape_tensor)
            given = for_compiler(given)

        def lens(number: int | None, given: Any) -> Lens:
            def get(whole: Value) -> Value:
                parts = function(wrap(whole), *given[0], **dict(given[1]))
                value: Value = (parts if number is None else parts[number])._read()
                return value

            def at_sizes(sizes: Sizes) -> Lens:
                return lens(number, with_numbers(given, sizes))

            resize = at_sizes if has_extents(given) else None
            return Lens(get, shares, shares, None, _MAY_COPY[name], resize)

        is_many = isinstance(result, tuple | list)
        for number, part in enumerate(result) if is_many else [(None, result)]:
            attach(part, args[0], lens(number, given))
        return result

    return view


def _as_alias(name: str, cast: Callable[..., Any]) -> Callable[..., Any]:
    """A cast to the type that a tensor has gives the same memory."""

    @functools.wraps(cast)
    def alias(*args: Any, **kwargs: Any) -> Any:
        result = cast(*args, **kwargs)
        # `astype` has the same keyword, but MindSpore shares there all the same.
        is_copy = not args or (name == "to" and kwargs.get("copy"))
        return result if is_copy else alias_of(args[0], result)

    return alias
