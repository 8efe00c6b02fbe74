"""ONNX for ops that move or pick elements, and for constants that follow the batch."""

import math

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.export.batch import Extents, FixedBatchError, PerSample
from gradloom.compiler.export.translator import Results, Translator, computing_type, translates
from gradloom.compiler.ir import DType, Node, Value

_BEFORE_THE_START = -(2**63)


def _count_up(t: Translator, like: Value) -> str:
    zero, one = (t.constant(x, DType.I64) for x in (0, 1))
    size = t.emit("ReduceProd", t.sizes(t.extents(like)), keepdims=0)
    counted = t.cast(t.emit("Range", zero, size, one), DType.I64, like.dtype)
    return t.reshape(counted, t.extents(like))


@translates(ops.Iota)
def iota(t: Translator, op: ops.Iota, node: Node) -> Results:
    return _count_up(t, node.output)


@translates(ops.Extent)
def extent(t: Translator, op: ops.Extent, node: Node) -> Results:
    return t.cast(t.size(op.length), DType.I64, op.dtype)


@translates(ops.Constant)
def constant(t: Translator, op: ops.Constant, node: Node) -> Results:
    if node in t.batching.counters:
        return _count_up(t, node.output)
    multiple = t.cast(t.sizes((t.batching.multiples[node],)), DType.I64, node.output.dtype)
    return t.reshape(multiple, node.output.shape)


@translates(ops.Reshape)
def reshape(t: Translator, op: ops.Reshape, node: Node) -> Results:
    return t.reshape(t.name(node.inputs[0]), t.extents(node.output))


@translates(ops.Broadcast)
def broadcast(t: Translator, op: ops.Broadcast, node: Node) -> Results:
    return t.emit("Expand", t.name(node.inputs[0]), t.sizes(t.extents(node.output)))


@translates(ops.Transpose)
def transpose(t: Translator, op: ops.Transpose, node: Node) -> Results:
    return t.emit("Transpose", t.name(node.inputs[0]), perm=op.order)


@translates(ops.Concat)
def concat(t: Translator, op: ops.Concat, node: Node) -> Results:
    return t.emit("Concat", *map(t.name, node.inputs), axis=op.axis)


def _windowed_axes(t: Translator, op: ops.Slice | ops.Pad, node: Node) -> list[int]:
    extents = zip(t.extents(node.inputs[0]), t.extents(node.output), op.step, strict=True)
    return [axis for axis, (a, b, step) in enumerate(extents) if a != b or step < 0]


@translates(ops.Slice)
def window(t: Translator, op: ops.Slice, node: Node) -> Results:
    axes, extents = _windowed_axes(t, op, node), t.extents(node.output)
    ends: list[int | PerSample] = []
    for axis in axes:
        start, step, extent = op.start[axis], op.step[axis], extents[axis]
        if isinstance(extent, int):
            end = start + step * extent
            ends.append(end if end >= 0 else _BEFORE_THE_START)
        elif 0 <= start < step:
            ends.append(PerSample(extent.count * step))
        else:
            raise FixedBatchError("a slice depends on the batch size", node.location)
    starts, steps = (t.integers(x[axis] for axis in axes) for x in (op.start, op.step))
    x = t.name(node.inputs[0])
    return t.emit("Slice", x, starts, t.sizes(tuple(ends)), t.integers(axes), steps)


@translates(ops.Pad)
def pad(t: Translator, op: ops.Pad, node: Node) -> Results:
    (x,) = node.inputs
    axes, wide = _windowed_axes(t, op, node), computing_type(x.dtype)
    if any(isinstance(t.extents(v)[axis], PerSample) for v in (x, node.output) for axis in axes):
        raise FixedBatchError("the batch axis is padded", node.location)
    # A strided axis gains one zero, which is then gathered into the gaps.
    before = [op.start[axis] if op.step[axis] == 1 else 0 for axis in range(x.rank)]
    after = [
        op.shape[axis] - x.shape[axis] - before[axis] if op.step[axis] == 1 else int(axis in axes)
        for axis in range(x.rank)
    ]
    padded = t.emit("Pad", t.name_as(x, wide), t.integers(before + after))
    for axis in (axis for axis in axes if op.step[axis] != 1):
        sources, taken = np.full(op.shape[axis], x.shape[axis]), np.arange(x.shape[axis])
        sources[op.start[axis] + taken * op.step[axis]] = taken
        padded = t.emit("Gather", padded, t.integers(sources), axis=axis)
    return t.cast(padded, wide, x.dtype)


def _clipped(t: Translator, indices: Value, last: str) -> tuple[str, str]:
    """Indices brought into [0, last], and which of them were there already."""
    given = t.name_as(indices, DType.I64)
    clipped = t.emit("Clip", given, t.constant(0, DType.I64), last)
    return clipped, t.emit("Equal", clipped, given)


@translates(ops.Gather)
def gather(t: Translator, op: ops.Gather, node: Node) -> Results:
    x, indices = node.inputs
    known, length = t.known(indices), t.extents(x)[op.axis]
    if known is not None and isinstance(length, int) and ((known >= 0) & (known < length)).all():
        return t.emit("Gather", t.name(x), t.constant(known, DType.I64), axis=op.axis)
    # Out of range, ONNX wraps or fails where `gather` reads zeros.
    safe, inside = _clipped(t, indices, t.emit("Sub", t.size(length), t.constant(1, DType.I64)))
    if later := x.rank - op.axis - 1:
        inside = t.emit("Unsqueeze", inside, t.integers(range(-later, 0)))
    wide = computing_type(x.dtype)
    taken = t.cast(t.emit("Gather", t.name(x), safe, axis=op.axis), x.dtype, wide)
    return t.cast(t.emit("Where", inside, taken, t.constant(0, wide)), wide, x.dtype)


@translates(ops.ScatterAdd)
def scatter_add(t: Translator, op: ops.ScatterAdd, node: Node) -> Results:
    slices, indices = node.inputs
    wide = DType.F32 if slices.dtype is DType.F16 else computing_type(slices.dtype)
    extents = t.extents(node.output)
    safe, inside = _clipped(
        t, indices, t.emit("Sub", t.size(extents[op.axis]), t.constant(1, DType.I64))
    )
    rows: Extents = (*extents[: op.axis], _total(t, indices, node), *extents[op.axis + 1 :])
    column = t.integers(-1 if axis == op.axis else 1 for axis in range(len(rows)))
    zero, updates = t.constant(0, wide), t.reshape(t.name_as(slices, wide), rows)
    updates = t.emit("Where", t.emit("Reshape", inside, column), updates, zero)
    places = t.emit("Expand", t.emit("Reshape", safe, column), t.sizes(rows))
    zeros = t.emit("Expand", zero, t.sizes(extents))
    total = t.emit("ScatterElements", zeros, places, updates, axis=op.axis, reduction="add")
    return t.cast(total, wide, slices.dtype)


def _total(t: Translator, x: Value, node: Node) -> int | PerSample:
    """How many elements x has."""
    free = sum(isinstance(extent, PerSample) for extent in t.extents(x))
    if free > 1:
        raise FixedBatchError("the batch is on two axes of the indices", node.location)
    count = math.prod(t.batching.shape_at(x, 1))
    return PerSample(count) if free else count
