"""ONNX for pools and reductions."""

import math
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.export.translator import Results, Translator, computing_type, translates
from gradloom.compiler.ir import Array, DType, Node, Value
from gradloom.compiler.ir.dims import is_symbolic
from gradloom.compiler.ir.sizing import has_symbols


def pads(padding: ops.Padding) -> list[int]:
    """An attribute cannot be symbolic. See `padded`."""
    (top, bottom), (left, right) = ops.NO_PADDING if has_symbols(padding) else padding
    return [top, left, bottom, right]


def padded(t: Translator, image: str, padding: ops.Padding, *fill: str) -> str:
    """With the padding that `pads` leaves out."""
    if not has_symbols(padding):
        return image
    (top, bottom), (left, right) = padding
    return t.emit("Pad", image, t.sizes([0, 0, top, left, 0, 0, bottom, right]), *fill)


def _geometry(op: ops.Pool) -> dict[str, Any]:
    return {"kernel_shape": op.kernel, "strides": op.stride, "pads": pads(op.padding)}


@translates(ops.MaxPool)
def max_pool(t: Translator, op: ops.MaxPool, node: Node) -> Results:
    """Taps come from a second node, usually unused, since asking for indices slows a runtime."""
    (x,), places, size = node.inputs, t.fresh("indices"), node.inputs[0].shape[2:]
    image = padded(t, t.name(x), op.padding, t.constant(-np.inf, x.dtype))
    if has_symbols(op.padding):
        size = tuple(extent + sum(pair) for extent, pair in zip(size, op.padding, strict=True))
    t.add("MaxPool", [image], [t.fresh("maxima"), places], **_geometry(op))
    height, width = map(t.size, size)
    row, column = t.emit("Mod", t.emit("Div", places, width), height), t.emit("Mod", places, width)
    top, left = (
        t.counting(-pads(op.padding)[axis], op.stride[axis], node.outputs[0].shape[2 + axis])
        for axis in (0, 1)
    )
    down = t.emit("Sub", row, t.emit("Unsqueeze", top, t.integers([1])))
    taps = t.emit("Add", t.emit("Mul", down, t.size(op.kernel[1])), t.emit("Sub", column, left))
    return t.emit("MaxPool", image, **_geometry(op)), t.cast(taps, DType.I64, DType.I32)


@translates(ops.SumPool)
def sum_pool(t: Translator, op: ops.SumPool, node: Node) -> Results:
    image = padded(t, t.name(node.inputs[0]), op.padding)
    mean = t.emit("AveragePool", image, count_include_pad=1, **_geometry(op))
    return t.emit("Mul", mean, t.constant(math.prod(op.kernel), node.output.dtype))


@translates(ops.ReduceSum, ops.ReduceProd, ops.ReduceMax, ops.ReduceMin)
def reduce(t: Translator, op: ops.Reduce, node: Node) -> Results:
    (x,) = node.inputs
    wide = computing_type(x.dtype)
    reduced = t.emit(type(op).__name__, t.name_as(x, wide), t.integers(op.axes), keepdims=0)
    return t.cast(reduced, wide, x.dtype)


def as_mean(t: Translator, node: Node) -> str | None:
    """A product or quotient that turns a sum into a mean, as one op."""
    total, other = node.inputs
    if not total.dtype.is_float or total.shape != node.output.shape:
        return None
    summed = total.node.inputs[0] if total.node and isinstance(total.op, ops.Reshape) else total
    if summed.node is None or not isinstance(summed.op, ops.SumPool | ops.ReduceSum):
        return None
    (x,) = summed.node.inputs

    def divides_by(count: Array | int) -> bool:
        if is_symbolic(count):
            return isinstance(node.op, ops.Div) and other.op == ops.Extent(count, other.dtype)
        if (factor := t.known(other)) is None:
            return False
        wanted = count if isinstance(node.op, ops.Div) else 1 / count
        return bool((factor == np.asarray(wanted, factor.dtype)).all())

    if isinstance(summed.op, ops.SumPool):
        counts = _window_counts(summed.op, x)
        if summed is total and counts is not None and divides_by(counts):
            return t.emit("AveragePool", t.name(x), **_geometry(summed.op))
        return None
    if divides_by(math.prod(x.shape[axis] for axis in summed.op.axes)):
        return _mean(t, x, summed.op.axes, node.output)
    return None


def _window_counts(op: ops.SumPool, x: Value) -> Array | int | None:
    """How many of an image's pixels lie in each window, if that is known."""
    if op.padding == ops.NO_PADDING and not has_symbols(op.kernel):
        return math.prod(op.kernel)
    return None if has_symbols(x.shape[2:]) else op.reference(np.ones((1, 1, *x.shape[2:])))


def _mean(t: Translator, x: Value, axes: tuple[int, ...], result: Value) -> str:
    if x.rank == 4 and sorted(axes) == [2, 3]:
        mean = t.emit("GlobalAveragePool", t.name(x))
    else:
        mean = t.emit("ReduceMean", t.name(x), t.integers(axes))
    kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(x.shape))
    return mean if kept == result.shape else t.reshape(mean, result.shape)
