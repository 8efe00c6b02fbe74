"""The methods of Tensor that mirror a function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradloom.frontends.common.arrays import numeric
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.mindspore._core import checks, release
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore._core.view_functions import as_view, sharing
from gradloom.frontends.mindspore.ops import function as F

_AS_THE_FUNCTION = """
    abs absolute acos add addcdiv addcmul all amax amin any argmax argmin argsort asin atan atan2
    bitwise_and bitwise_or bitwise_xor bmm broadcast_to ceil chunk clamp clip cos cosh
    count_nonzero cumprod diag diagonal div divide dot eq equal erf erfc exp expand_dims
    expm1 flip floor floor_divide fmod gather_elements gather_nd ge greater greater_equal gt
    index_select isclose isfinite isinf isnan le lerp less less_equal log log10 log1p log2
    log_softmax logical_and logical_not logical_or logical_xor logit logsumexp lt masked_fill
    masked_select matmul maximum mean minimum mm moveaxis movedim mul multiply nan_to_num narrow ne
    neg negative nonzero norm not_equal outer permute pow prod reciprocal remainder
    reshape roll round rsqrt scatter sigmoid sign sin sinh softmax sort split
    sqrt square squeeze std sub subtract swapaxes swapdims tan tanh tile topk tril triu
    true_divide trunc unbind unsqueeze var xlogy
"""


def _extreme(alone: Callable[..., Tensor], with_position: Callable[..., Any]) -> Any:
    def method(x: Tensor, *args: Any, return_indices: bool = False, **named: Any) -> Any:
        """Late releases also take PyTorch's form, which gives the positions too."""
        by_position = bool(args) and isinstance(args[0], int)
        if "dim" in named or (
            by_position and release.is_2("the result of max(axis) and min(axis)")
        ):
            return_indices = True
        renamed = {{"dim": "axis", "keepdim": "keepdims"}.get(k, k): v for k, v in named.items()}
        return (with_position if return_indices else alone)(x, *args, **renamed)

    return method


def _sum(
    x: Tensor, axis: Any = None, dtype: Any = None, keepdims: bool = False, **named: Any
) -> Tensor:
    """Late releases also take PyTorch's form, whose second argument keeps the axes."""
    if isinstance(dtype, bool):
        dtype, keepdims = None, dtype
    return F.sum(x, axis, keepdims, dtype=dtype, **named)


def _cumsum(x: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
    narrow = x.dtype in (mstype.bool_, mstype.uint8, mstype.int8, mstype.int16)
    return F.cumsum(x, axis, dtype or (mstype.int32 if narrow else None))


def _astype(x: Tensor, dtype: Any, copy: bool = True) -> Tensor:
    return F.cast(x, dtype)


def _contiguous(x: Tensor) -> Tensor:
    """A view tells from the layout of a known value whether this copies."""
    value = x._read()
    return x._wrap(Known(np.asarray(value.array, order="C")) if type(value) is Known else value)


def _flatten(x: Tensor, *args: Any, **named: Any) -> Tensor:
    """Takes NumPy's order or, as late releases do, the first and last axes."""
    names = ("start_dim", "end_dim") if args and isinstance(args[0], int) else ("order",)
    return F.flatten(x, **{"start_dim": 0, **dict(zip(names, args, strict=False)), **named})


def _take(x: Tensor, indices: Any, axis: int | None = None, mode: str = "clip") -> Tensor:
    """In every mode, a negative index counts from the end."""
    x, axis = (F.reshape(x, -1), 0) if axis is None else (x, axis)
    extent = x.shape[numeric.axis_of(axis, x.ndim)]
    places = operation(numeric.positions_of)(Tensor(indices))
    mode = checks.choice("mode", mode, ("clip", "wrap", "raise"))
    if mode != "raise":
        places = places % extent if mode == "wrap" else F.clamp(places, -extent, extent - 1)
    return F.gather(x, places, axis)


def _transpose(x: Tensor, *axes: Any) -> Tensor:
    """Late releases also take two axes to swap. For a matrix, that could be an order too."""
    if len(axes) != 2:
        return F.transpose(x, *axes)
    reverses = [numeric.axis_of(axis, x.ndim) for axis in axes] == [1, 0]
    swaps = x.ndim != 2 or reverses or release.is_2("the meaning of transpose(0, 1) on a matrix")
    return (F.swapaxes if swaps else F.transpose)(x, *axes)


def _repeat(x: Tensor, *args: Any, **named: Any) -> Tensor:
    """NumPy's form repeats each element. Late releases take a count for each axis, and tile."""
    counts = () if named or any(arg is None for arg in args) else checks.integers(*args)
    could_tile = len(counts) >= max(x.ndim, 1) and all(count > 0 for count in counts)
    could_tile &= len(args) == 1 or len(args) == len(counts)
    tiles = could_tile and (len(args) > 2 or release.is_2("the meaning of Tensor.repeat"))
    return F.tile(x, counts) if tiles else F.repeat_interleave(x, *args, **named)


def _repeat_interleave(x: Tensor, repeats: Any, dim: int | None = None, **named: Any) -> Tensor:
    return F.repeat_interleave(x, repeats, **{"axis": dim, **named})


def _select(x: Tensor, *args: Any, **named: Any) -> Tensor:
    """Takes a condition and a second tensor or, as late releases do, an axis and a position."""

    def choose(condition: Any, y: Any) -> Tensor:
        return F.select(condition, x, y)

    def pick(dim: int, index: int) -> Tensor:
        return x[(slice(None),) * numeric.axis_of(dim, x.ndim) + (index,)]

    return (pick if _starts_with_axis(args, named) else choose)(*args, **named)


def _gather(x: Tensor, *args: Any, **named: Any) -> Tensor:
    """Takes indices and an axis or, as late releases do, an axis and indices of the same rank."""
    by_element = "index" in named or (len(args) == 2 and isinstance(args[1], Tensor))
    function = F.gather_elements if by_element and _starts_with_axis(args, named) else F.gather
    return function(x, *args, **named)


def _starts_with_axis(args: tuple[Any, ...], named: dict[str, Any]) -> bool:
    first = args[0] if args else named.get("dim")
    return isinstance(first, int | np.integer) and not isinstance(first, bool)


def _in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if x._view and sharing()() and not x._view.follows_root():
            x._view = None  # Only an assignment goes back through an index tensor.
        return x.assign_value(function(x, *args, **kwargs))

    return method


def _converter(dtype: mstype.Type) -> Callable[[Tensor], Tensor]:
    return lambda x: F.cast(x, dtype)


METHODS: dict[str, Callable[..., Any]] = {
    **{name: getattr(F, name) for name in _AS_THE_FUNCTION.split()},
    **{f"{name}_": _in_place(getattr(F, name)) for name in ("add", "sub", "mul", "div", "clamp")},
    "zero_": _in_place(F.zeros_like),
    "fill_": _in_place(F.full_like),
    "copy_": _in_place(lambda x, source: F.broadcast_to(source, x.shape)),
    "argmax_with_value": lambda x, axis=0, keep_dims=False: F.max(x, axis, keep_dims),
    "argmin_with_value": lambda x, axis=0, keep_dims=False: F.min(x, axis, keep_dims),
    "transpose": _transpose,
    "astype": _astype,
    "to": _astype,
    "type_as": lambda x, other: F.cast(x, other.dtype),
    "bool": _converter(mstype.bool_),
    "int": _converter(mstype.int32),
    "long": _converter(mstype.int64),
    "half": _converter(mstype.float16),
    "float": _converter(mstype.float32),
    "double": _converter(mstype.float64),
    "is_floating_point": lambda x: x.dtype in mstype.float_type,
    "clone": F.identity,
    "contiguous": _contiguous,
    "detach": F.stop_gradient,
    "view": F.reshape,
    "view_as": lambda x, other: F.reshape(x, other.shape),
    "reshape_as": lambda x, other: F.reshape(x, other.shape),
    "ravel": _flatten,
    "flatten": _flatten,
    "t": F.transpose,
    "expand": lambda x, *size: F.broadcast_to(x, size),
    "expand_as": lambda x, other: F.broadcast_to(x, other.shape),
    "repeat": _repeat,
    "repeat_interleave": _repeat_interleave,
    "gather": _gather,
    "cumsum": _cumsum,
    "take": _take,
    "fill": F.full_like,
    "new_ones": lambda x, size, dtype=None: F.ones(size, dtype or x.dtype),
    "new_zeros": lambda x, size, dtype=None: F.zeros(size, dtype or x.dtype),
    "select": _select,
    "where": lambda x, condition, y: F.select(condition, x, y),
    "sum": _sum,
    "max": _extreme(F.amax, F.max),
    "min": _extreme(F.amin, F.min),
}


def add_to_tensor() -> None:
    """On the class, since scripts also write `Tensor.float(x)`."""
    for name, function in METHODS.items():
        setattr(Tensor, name, as_view(name, function))
