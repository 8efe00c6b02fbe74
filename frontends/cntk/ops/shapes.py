"""Operators that rearrange or reduce."""

from collections.abc import Callable
from typing import Any

from gradloom.frontends.cntk._graph.rules.shape_rules import (
    CONSTANT_PAD,
    REFLECT_PAD,
    SYMMETRIC_PAD,
)
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.ops import math_functions
from gradloom.frontends.cntk.ops.functions import Function, apply, as_variable, block
from gradloom.frontends.cntk.variables import UNKNOWN, as_shape
from gradloom.frontends.common.script.location import bad_value, unsupported

__all__ = [
    "argmax",
    "argmin",
    "expand_dims",
    "eye_like",
    "flatten",
    "gather",
    "log_softmax",
    "one_hot",
    "pad",
    "reconcile_dynamic_axes",
    "reduce_l1",
    "reduce_l2",
    "reduce_log_sum",
    "reduce_log_sum_exp",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_sum",
    "reduce_sum_square",
    "reshape",
    "slice",
    "softmax",
    "splice",
    "squeeze",
    "swapaxes",
    "to_batch",
    "to_sequence",
    "to_sequence_like",
    "top_k",
    "transpose",
    "unpack_batch",
]


def _axis(axis: Any) -> Any:
    """A static axis as an integer, and any other as it is."""
    if isinstance(axis, Axis):
        return axis.key if axis.is_static_axis else axis
    return int(axis)


def _several(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items]


def reshape(
    x: Any, shape: Any, begin_axis: Any = None, end_axis: Any = None, name: str = ""
) -> Function:
    edges = (0 if begin_axis is None else begin_axis, end_axis)
    # Here CNTK takes the new leading axis to lie past the last.
    begin, end = (None if n in (None, Axis.new_leading_axis()) else _axis(n) for n in edges)
    return apply("Reshape", x, name=name, shape=as_shape(shape), begin=begin, end=end)


def flatten(x: Any, axis: int | None = None, name: str = "") -> Function:
    return apply("Flatten", x, name=name, axis=0 if axis is None else _axis(axis))


def expand_dims(x: Any, axis: Any, name: str = "") -> Function:
    place = _axis(axis) + 1 or None  # The new axis comes after the one that is named.
    return apply("Reshape", x, name=name, shape=(1,), begin=place, end=place)


def squeeze(x: Any, axes: Any = None, name: str = "") -> Function:
    return apply(
        "Squeeze", x, name=name, which=None if axes is None else list(map(_axis, _several(axes)))
    )


def transpose(x: Any, perm: Any, name: str = "") -> Function:
    return apply("TransposeAxes", x, name=name, order=list(map(_axis, perm)))


def swapaxes(x: Any, axis1: Any = 0, axis2: Any = 1, name: str = "") -> Function:
    return apply("TransposeAxes", x, name=name, swap=[_axis(axis1), _axis(axis2)])


def slice(
    x: Any, axis: Any, begin_index: Any, end_index: Any, strides: Any = None, name: str = ""
) -> Function:
    axes = list(map(_axis, _several(axis)))
    steps = [1] * len(axes) if strides is None else _several(strides)
    columns = [list(map(int, _several(items))) for items in (begin_index, end_index, steps)]
    if any(len(column) != len(axes) for column in columns):
        raise bad_value("slice needs a begin, an end and a stride for each axis")
    return apply("Slice", x, name=name, cuts=list(zip(axes, *columns, strict=True)))


def splice(*inputs: Any, axis: Any = -1, name: str = "") -> Function:
    if isinstance(inputs[0], list | tuple):
        # The first releases took a list, and then the axis.
        inputs, axis = tuple(inputs[0]), inputs[1] if inputs[1:] else axis
    if isinstance(_axis(axis), Axis) and axis != Axis.new_leading_axis():
        raise unsupported(f"splicing along {axis.name}")
    return apply("Splice", *inputs, name=name, axis=_axis(axis))


def pad(
    x: Any, pattern: Any, mode: int = CONSTANT_PAD, constant_value: float = 0, name: str = ""
) -> Function:
    if mode not in (CONSTANT_PAD, REFLECT_PAD, SYMMETRIC_PAD):
        raise bad_value(f"there is no padding mode {mode!r}")
    pairs = [(int(before), int(after)) for before, after in pattern]
    return apply("Pad", x, name=name, pattern=pairs, mode=mode, fill=float(constant_value))


def gather(reference: Any, indices: Any, axis: Any = None, name: str = "") -> Function:
    if axis is None or _axis(axis) == 0:
        return apply("Gather", indices, reference, name=name)
    table, picks = as_variable(reference).shape, as_variable(indices).shape
    if UNKNOWN in (table, picks):
        raise unsupported(f"gather with axis={axis} on a placeholder")
    place, rest = _axis(axis) % len(table), range(len(picks), len(picks) + len(table) - 1)
    picked = gather(
        transpose(reference, [place, *(n for n in range(len(table)) if n != place)]), indices
    )
    return transpose(picked, [*rest[:place], *range(len(picks)), *rest[place:]], name)


def one_hot(
    x: Any, num_classes: int, sparse_output: bool = False, axis: Any = -1, name: str = ""
) -> Function:
    options = {"classes": int(num_classes), "axis": _axis(axis), "sparse": bool(sparse_output)}
    return apply("OneHotOp", x, name=name, **options)


def eye_like(x: Any, sparse_output: bool = True, name: str = "") -> Function:
    return apply("EyeLikeOp", x, name=name, sparse=bool(sparse_output))


def top_k(x: Any, k: int, axis: Any = -1, name: str = "") -> Function:
    """Two outputs: the largest elements, and their positions."""
    if _axis(axis) == -1:
        return apply("TopK", x, name=name, count=int(k), axis=-1)

    def along(x: Any) -> list[Function]:
        # CNTK's primitive takes only the last axis.
        return [swapaxes(y, axis, -1) for y in top_k(swapaxes(x, axis, -1), k).outputs]

    return block("TopK", along, x, name=name)


def reconcile_dynamic_axes(x: Any, dynamic_axes_as: Any, name: str = "") -> Function:
    return apply("ReconcileDynamicAxis", x, dynamic_axes_as, name=name)


def to_sequence(
    x: Any,
    sequence_lengths: Any = None,
    sequence_axis_name_prefix: str = "toSequence_",
    name: str = "",
) -> Function:
    lengths = [] if sequence_lengths is None else [sequence_lengths]
    return apply("ToSequence", x, *lengths, name=name, prefix=sequence_axis_name_prefix)


def to_sequence_like(x: Any, dynamic_axes_like: Any, name: str = "") -> Function:
    return apply("ToSequenceLike", x, dynamic_axes_like, name=name)


def to_batch(x: Any, name: str = "") -> Function:
    return apply("ToBatchAxis", x, name=name)


def unpack_batch(x: Any, name: str = "") -> Function:
    return apply("UnpackBatchAxis", x, name=name)


def _reduction(how: str) -> Callable[..., Function]:
    def reduce(x: Any, axis: Any = None, keepdims: Any = True, name: str = "") -> Function:
        if isinstance(keepdims, str):
            keepdims, name = True, keepdims
        axes = [_axis(a) for a in _several(Axis.all_static_axes() if axis is None else axis)]
        return apply("ReduceElements", x, name=name, how=how, axes=axes, keep=bool(keepdims))

    return reduce


reduce_sum, reduce_mean, reduce_prod = map(_reduction, ("Sum", "Mean", "Prod"))
reduce_max, reduce_min, reduce_log_sum_exp = map(_reduction, ("Max", "Min", "LogSum"))
argmax, argmin, reduce_log_sum = _reduction("Argmax"), _reduction("Argmin"), reduce_log_sum_exp


def _norm(op_name: str, inner: Any, outer: Any) -> Callable[..., Function]:
    def reduce(x: Any, axis: Any = None, keepdims: bool = True, name: str = "") -> Function:
        return block(op_name, lambda x: outer(reduce_sum(inner(x), axis, keepdims)), x, name=name)

    return reduce


reduce_l1 = _norm("ReduceL1", math_functions.abs, math_functions.alias)
reduce_l2 = _norm("ReduceL2", math_functions.square, math_functions.sqrt)
reduce_sum_square = _norm("ReduceSumSquare", math_functions.square, math_functions.alias)


def _less_largest(x: Any, axis: Any) -> Any:
    """Large scores would otherwise swallow the logarithm of the sum."""
    return x - math_functions.stop_gradient(reduce_max(x, axis))


def log_softmax(x: Any, axis: Any = None, name: str = "") -> Function:
    along = -1 if axis is None else axis

    def normalized(x: Any) -> Any:
        scores = _less_largest(x, along)
        return scores - math_functions.log(reduce_sum(math_functions.exp(scores), along))

    return block("LogSoftmax", normalized, x, name=name)


def softmax(x: Any, axis: Any = None, name: str = "") -> Function:
    def normalized(x: Any) -> Any:
        weights = math_functions.exp(_less_largest(x, axis))
        return weights / reduce_sum(weights, axis)

    return (
        apply("Softmax", x, name=name)
        if axis is None
        else block("Softmax", normalized, x, name=name)
    )
