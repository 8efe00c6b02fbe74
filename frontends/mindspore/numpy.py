"""The part of `mindspore.numpy` that networks use, with NumPy's argument names."""
# ruff: noqa: F401

import math
import numbers
from collections.abc import Sequence
from typing import Any

from gradloom.frontends.common.script.location import bad_type as _bad_type
from gradloom.frontends.common.tracing.shape_tensors import listed as _listed
from gradloom.frontends.mindspore._api import binder as _binder
from gradloom.frontends.mindspore._core.element_types import (
    bool_,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore._core.view_functions import give_views
from gradloom.frontends.mindspore.ops import function as _F
from gradloom.frontends.mindspore.ops._tensor_methods import _cumsum, _sum, _take
from gradloom.frontends.mindspore.ops.function import (
    abs,
    absolute,
    add,
    amax,
    amin,
    arccos,
    arcsin,
    arctan,
    arctan2,
    argmax,
    argmin,
    broadcast_to,
    ceil,
    cos,
    cosh,
    divide,
    dot,
    equal,
    exp,
    expand_dims,
    expm1,
    floor,
    floor_divide,
    greater,
    greater_equal,
    hstack,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    matmul,
    maximum,
    mean,
    meshgrid,
    minimum,
    moveaxis,
    multiply,
    negative,
    not_equal,
    ones,
    ones_like,
    outer,
    reciprocal,
    remainder,
    reshape,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    squeeze,
    stack,
    std,
    subtract,
    tan,
    tanh,
    transpose,
    true_divide,
    var,
    vstack,
    where,
    zeros,
    zeros_like,
)
from gradloom.frontends.mindspore.ops.function.array_func import _padded
from gradloom.frontends.mindspore.ops.function.math_func import _between

pi, e, inf, nan, newaxis = math.pi, math.e, math.inf, math.nan, None
max, min, power, around, concatenate = amax, amin, _F.pow, _F.round, _F.concat
repeat, sum, take = _F.repeat_interleave, _sum, _take


def array(obj: Any, dtype: Any = None) -> Tensor:
    """64-bit numbers become 32-bit ones unless a type is given."""
    made = Tensor(obj, dtype)
    if dtype is not None or isinstance(obj, Tensor):
        return made
    return Tensor(made, {float64: float32, int64: int32}.get(made.dtype))


asarray = array


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    made = _F.arange(start, stop, 1 if step is None else step)
    return Tensor(made, dtype or (int32 if made.dtype is int64 else None))


def linspace(start: Any, stop: Any, num: int = 50) -> Tensor:
    return _F.linspace(start, stop, num)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return _F.broadcast_to(array(fill_value, dtype), shape)


def eye(N: int, M: int | None = None, k: Any = 0, dtype: Any = float32) -> Tensor:
    if not isinstance(k, numbers.Integral):  # Gradloom's first releases had the type here.
        k, dtype = 0, k
    return Tensor(arange(N)[:, None] + k == arange(N if M is None else M), dtype or float32)


def clip(x: Tensor, xmin: Any, xmax: Any) -> Tensor:
    return _between(x, xmin, xmax)


def cumsum(x: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
    return _cumsum(x, axis, dtype)


def _renamed(given: dict[str, Any], **names: str) -> dict[str, Any]:
    """From NumPy's keywords to those of `ops`. Gradloom's first releases took only the latter."""
    renamed = {names.get(name, name): value for name, value in given.items()}
    if len(renamed) < len(given):
        raise _bad_type(f"one argument is given twice among {', '.join(given)}")
    return renamed


def tril(*args: Any, **named: Any) -> Tensor:
    return _F.tril(*args, **_renamed(named, m="input", k="diagonal"))


def triu(*args: Any, **named: Any) -> Tensor:
    return _F.triu(*args, **_renamed(named, m="input", k="diagonal"))


def swapaxes(*args: Any, **named: Any) -> Tensor:
    other = "axis0" if "axis1" in named else "axis1"  # Their order makes no difference.
    return _F.swapaxes(*args, **_renamed(named, x="input", axis2=other))


def tile(*args: Any, **named: Any) -> Tensor:
    return _F.tile(*args, **_renamed(named, a="input", reps="dims"))


def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    return Tensor(_F.bincount(x, weights, minlength), float32)


def flip(m: Tensor, axis: Any = None) -> Tensor:
    return _F.flip(m, axis)


def roll(a: Tensor, shift: Any, axis: Any = None) -> Tensor:
    return _F.roll(a, shift, axis)


def split(x: Tensor, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    if isinstance(indices_or_sections, int):
        return list(_F.split(x, axis=axis, output_num=indices_or_sections))
    ends = [*indices_or_sections, x.shape[axis]]
    return list(_F.split(x, [b - a for a, b in zip([0, *ends], ends, strict=False)], axis))


def pad(arr: Tensor, pad_width: Any, mode: str = "constant", constant_values: float = 0) -> Tensor:
    pairs = _listed(_F.broadcast_to(Tensor(pad_width), (arr.ndim, 2))._read())
    return _padded(arr, pairs, mode, constant_values)


_binder.offer(globals(), "numpy")
give_views(globals(), copying=("broadcast_to",))
