"""ONNX for ops that move or pick elements, and for those that count."""

from gradloom.compiler import ops
from gradloom.compiler.export.translator import Results, Translator, computing_type, translates
from gradloom.compiler.ir import DType, Node, Value, dims
from gradloom.compiler.ir.dims import Dim
from gradloom.compiler.ops.type_rules import replaced

_BEFORE_THE_START = -(2**63)


@translates(ops.Iota)
def iota(t: Translator, op: ops.Iota, node: Node) -> Results:
    return t.cast(t.counting(0, 1, op.length), DType.I64, op.dtype)


@translates(ops.Extent)
def extent(t: Translator, op: ops.Extent, node: Node) -> Results:
    return t.cast(t.size(op.length), DType.I64, op.dtype)


@translates(ops.Reshape)
def reshape(t: Translator, op: ops.Reshape, node: Node) -> Results:
    return t.reshape(t.name(node.inputs[0]), node.output.shape)


@translates(ops.Broadcast)
def broadcast(t: Translator, op: ops.Broadcast, node: Node) -> Results:
    return t.emit("Expand", t.name(node.inputs[0]), t.sizes(node.output.shape))


@translates(ops.Transpose)
def transpose(t: Translator, op: ops.Transpose, node: Node) -> Results:
    return t.emit("Transpose", t.name(node.inputs[0]), perm=op.order)


@translates(ops.Concat)
def concat(t: Translator, op: ops.Concat, node: Node) -> Results:
    return t.emit("Concat", *map(t.name, node.inputs), axis=op.axis)


def _windowed_axes(op: ops.Slice | ops.Pad, node: Node) -> list[int]:
    extents = zip(node.inputs[0].shape, node.output.shape, op.step, strict=True)
    return [axis for axis, (a, b, step) in enumerate(extents) if a != b or step < 0]


@translates(ops.Slice)
def window(t: Translator, op: ops.Slice, node: Node) -> Results:
    (x,), axes = node.inputs, _windowed_axes(op, node)
    ends = [_end(op.start[axis], op.step[axis], op.shape[axis], x.shape[axis]) for axis in axes]
    starts, steps = (t.sizes([numbers[axis] for axis in axes]) for numbers in (op.start, op.step))
    return t.emit("Slice", t.name(x), starts, t.sizes(ends), t.integers(axes), steps)


def _end(start: Dim, step: int, length: Dim, extent: Dim) -> Dim:
    """ONNX counts a negative end from the back, as Python does."""
    end = start + step * length
    if step > 0:
        return end
    if dims.is_symbolic(end):
        return dims.minimum(end - extent, -1)
    return end if end >= 0 else _BEFORE_THE_START


@translates(ops.Pad)
def pad(t: Translator, op: ops.Pad, node: Node) -> Results:
    (x,) = node.inputs
    axes, wide = _windowed_axes(op, node), computing_type(x.dtype)
    # A strided axis gains one zero, which is then gathered into the gaps.
    before = [op.start[axis] if op.step[axis] == 1 else 0 for axis in range(x.rank)]
    after = [
        op.shape[axis] - x.shape[axis] - before[axis] if op.step[axis] == 1 else int(axis in axes)
        for axis in range(x.rank)
    ]
    padded = t.emit("Pad", t.name_as(x, wide), t.sizes(before + after))
    for axis in (axis for axis in axes if op.step[axis] != 1):
        length = x.shape[axis]
        gaps = t.emit("Expand", t.size(length), t.sizes([op.shape[axis]]))
        places = t.counting(op.start[axis], op.step[axis], length)
        sources = t.emit("ScatterElements", gaps, places, t.counting(0, 1, length))
        padded = t.emit("Gather", padded, sources, axis=axis)
    return t.cast(padded, wide, x.dtype)


def _clipped(t: Translator, indices: Value, last: str) -> tuple[str, str]:
    """Indices brought into [0, last], and which of them were there already."""
    given = t.name_as(indices, DType.I64)
    clipped = t.emit("Clip", given, t.constant(0, DType.I64), last)
    return clipped, t.emit("Equal", clipped, given)


@translates(ops.Gather)
def gather(t: Translator, op: ops.Gather, node: Node) -> Results:
    x, indices = node.inputs
    known, length = t.known(indices), x.shape[op.axis]
    if known is not None and ((known >= 0) & (known < dims.bounds(length)[0])).all():
        return t.emit("Gather", t.name(x), t.constant(known, DType.I64), axis=op.axis)
    # Out of range, ONNX wraps or fails where `gather` reads zeros.
    safe, inside = _clipped(t, indices, t.size(length - 1))
    if later := x.rank - op.axis - 1:
        inside = t.emit("Unsqueeze", inside, t.integers(range(-later, 0)))
    wide = computing_type(x.dtype)
    taken = t.cast(t.emit("Gather", t.name(x), safe, axis=op.axis), x.dtype, wide)
    return t.cast(t.emit("Where", inside, taken, t.constant(0, wide)), wide, x.dtype)


@translates(ops.ScatterAdd, ops.ScatterReduce)
def scatter(t: Translator, op: ops.Scatter, node: Node) -> Results:
    slices, indices = node.inputs
    wide = DType.F32 if slices.dtype is DType.F16 else computing_type(slices.dtype)
    extents = node.output.shape
    safe, inside = _clipped(t, indices, t.size(op.length - 1))
    rows = replaced(extents, op.axis, indices.type.size)
    column = t.integers(-1 if axis == op.axis else 1 for axis in range(len(rows)))
    reduce = ops.reduction_of(op)
    identity = t.constant(reduce.identity(slices.dtype), wide)
    updates = t.reshape(t.name_as(slices, wide), rows)
    updates = t.emit("Where", t.emit("Reshape", inside, column), updates, identity)
    places = t.emit("Expand", t.emit("Reshape", safe, column), t.sizes(rows))
    start = t.emit("Expand", identity, t.sizes(extents))
    name = {"maximum": "max", "minimum": "min"}.get(reduce.combiner, reduce.combiner)
    total = t.emit("ScatterElements", start, places, updates, axis=op.axis, reduction=name)
    return t.cast(total, wide, slices.dtype)
