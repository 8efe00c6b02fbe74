"""ONNX for pools and reductions."""

import math
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.export.translator import Results, Translator, computing_type, translates
from gradloom.compiler.ir import Array, DType, Node, Value


def pads(padding: ops.Padding) -> list[int]:
    (top, bottom), (left, right) = padding
    return [top, left, bottom, right]


def _geometry(op: ops.Pool) -> dict[str, Any]:
    return {"kernel_shape": op.kernel, "strides": op.stride, "pads": pads(op.padding)}


@translates(ops.MaxPool)
def max_pool(t: Translator, op: ops.MaxPool, node: Node) -> Results:
    """Taps come from a second node, usually unused, since asking for indices slows a runtime."""
    (image,) = node.inputs
    places = t.fresh("indices")
    t.add("MaxPool", [t.name(image)], [t.fresh("maxima"), places], **_geometry(op))
    height, width = (t.size(extent) for extent in t.extents(image)[2:])
    row, column = t.emit("Mod", t.emit("Div", places, width), height), t.emit("Mod", places, width)
    top, left = (
        np.arange(node.outputs[0].shape[2 + axis]) * op.stride[axis] - op.padding[axis][0]
        for axis in (0, 1)
    )
    taps = t.emit("Add", t.emit("Mul", row, t.size(op.kernel[1])), column)
    taps = t.emit("Sub", taps, t.constant(top[:, None] * op.kernel[1] + left, DType.I64))
    return t.emit("MaxPool", t.name(image), **_geometry(op)), t.cast(taps, DType.I64, DType.I32)


@translates(ops.SumPool)
def sum_pool(t: Translator, op: ops.SumPool, node: Node) -> Results:
    mean = t.emit("AveragePool", t.name(node.inputs[0]), count_include_pad=1, **_geometry(op))
    return t.emit("Mul", mean, t.constant(math.prod(op.kernel), node.output.dtype))


@translates(ops.ReduceSum, ops.ReduceProd, ops.ReduceMax, ops.ReduceMin)
def reduce(t: Translator, op: ops.Reduce, node: Node) -> Results:
    (x,) = node.inputs
    wide = computing_type(x.dtype)
    reduced = t.emit(type(op).__name__, t.name_as(x, wide), t.integers(op.axes), keepdims=0)
    return t.cast(reduced, wide, x.dtype)


def as_mean(t: Translator, node: Node) -> str | None:
    """A product or quotient that turns a sum into a mean, as one op."""
    total, factor = node.inputs[0], t.known(node.inputs[1])
    if factor is None or not total.dtype.is_float or total.shape != node.output.shape:
        return None
    summed = total.node.inputs[0] if total.node and isinstance(total.op, ops.Reshape) else total
    if summed.node is None or not isinstance(summed.op, ops.SumPool | ops.ReduceSum):
        return None
    (x,) = summed.node.inputs

    def divides_by(count: Array | int) -> bool:
        wanted = count if isinstance(node.op, ops.Div) else 1 / count
        return bool((factor == np.asarray(wanted, factor.dtype)).all())

    if isinstance(summed.op, ops.SumPool):
        if summed is total and divides_by(summed.op.reference(np.ones((1, 1, *x.shape[2:])))):
            return t.emit("AveragePool", t.name(x), **_geometry(summed.op))
        return None
    fixed = all(isinstance(t.extents(x)[axis], int) for axis in summed.op.axes)
    if fixed and divides_by(math.prod(x.shape[axis] for axis in summed.op.axes)):
        return _mean(t, x, summed.op.axes, node.output)
    return None


def _mean(t: Translator, x: Value, axes: tuple[int, ...], result: Value) -> str:
    if x.rank == 4 and sorted(axes) == [2, 3]:
        mean = t.emit("GlobalAveragePool", t.name(x))
    else:
        mean = t.emit("ReduceMean", t.name(x), t.integers(axes))
    kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(t.extents(x)))
    return mean if kept == t.extents(result) else t.reshape(mean, t.extents(result))
