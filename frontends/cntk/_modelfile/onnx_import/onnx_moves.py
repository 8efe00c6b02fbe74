"""ONNX's ops that make, move or pick elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, DType, Value, dims
from gradloom.compiler.ops.type_rules import broadcast_shapes, require
from gradloom.frontends.cntk._modelfile.onnx_import.onnx_calls import (
    ON_EXTENTS,
    OnnxCall,
    OnnxTensor,
    as_value,
    boxed,
    means,
    stored_array,
)
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.shapes import join_split, padding

_TO_THE_END = 2**31 - 1
_LONGEST_SHAPE = 64
_SCATTERS = {"add": numeric.add, "mul": numeric.multiply}
_SCATTERS |= {"max": numeric.maximum, "min": numeric.minimum}


@means("Identity")
def identity(_: OnnxCall, x: OnnxTensor) -> OnnxTensor:
    return x


@means("Constant")
def constant(call: OnnxCall) -> Array:
    for name, dtype in (("value_int", np.int64), ("value_float", np.float32)):
        if (found := call.get(name, call.get(f"{name}s"))) is not None:
            return np.array(found, dtype)
    return stored_array(call["value"])


@means("ConstantOfShape")
def filled(call: OnnxCall, shape: OnnxTensor) -> OnnxTensor:
    stored, extents = call.get("value"), call.numbers(shape)
    fill = (np.zeros((), np.float32) if stored is None else stored_array(stored)).reshape(())
    if not any(map(dims.is_symbolic, extents)) and math.prod(extents) <= _LONGEST_SHAPE:
        return np.full(extents, fill)
    return ops.broadcast(as_value(fill), tuple(extents))


@means("Shape")
def shape_of(call: OnnxCall, x: OnnxTensor) -> Array:
    return boxed(x.shape[call.get("start") : call.get("end")])


@means("Range")
def counting(call: OnnxCall, first: OnnxTensor, *others: OnnxTensor) -> Value:
    (start,), (stop,), (step,) = map(call.numbers, (first, *others))
    dtype = as_value(first).dtype
    count = math.ceil((stop - start) / step) if dtype.is_float else -((start - stop) // step)
    turns = ops.cast(ops.Iota(dims.maximum(count, 0))(), dtype)
    return numeric.add(turns * step, start)


def _reshaped(x: OnnxTensor, shape: Sequence[int]) -> OnnxTensor:
    if isinstance(x, Value) or any(map(dims.is_symbolic, shape)):
        return numeric.reshape(as_value(x), shape)
    return x.reshape(shape)


@means("Reshape")
def reshape(call: OnnxCall, x: OnnxTensor, shape: OnnxTensor | None = None) -> OnnxTensor:
    copies = not call.get("allowzero")
    extents = enumerate(call.numbers(shape, "shape"))
    return _reshaped(x, [x.shape[n] if copies and dims.same(e, 0) else e for n, e in extents])


@means("Flatten")
def flatten(call: OnnxCall, x: OnnxTensor) -> OnnxTensor:
    axis = call.get("axis", 1)
    return _reshaped(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@means("Squeeze")
def squeeze(call: OnnxCall, x: OnnxTensor, axes: OnnxTensor | None = None) -> OnnxTensor:
    ones = [n for n, extent in enumerate(x.shape) if dims.same(extent, 1)]
    dropped = [numeric.axis_of(n, len(x.shape)) for n in call.numbers(axes, "axes", ones)]
    return _reshaped(x, [extent for n, extent in enumerate(x.shape) if n not in dropped])


@means("Unsqueeze")
def unsqueeze(call: OnnxCall, x: OnnxTensor, axes: OnnxTensor | None = None) -> OnnxTensor:
    added, shape = call.numbers(axes, "axes"), list(x.shape)
    for axis in sorted(numeric.axis_of(n, len(x.shape) + len(added)) for n in added):
        shape.insert(axis, 1)
    return _reshaped(x, shape)


@means("Expand")
def expand(call: OnnxCall, x: OnnxTensor, shape: OnnxTensor) -> Value:
    return ops.broadcast(as_value(x), broadcast_shapes(x.shape, tuple(call.numbers(shape))))


@means("Tile")
def tile(call: OnnxCall, x: OnnxTensor, counts: OnnxTensor) -> Value:
    return join_split.tile(as_value(x), tuple(call.numbers(counts)))


@means("Transpose")
def transpose(call: OnnxCall, x: OnnxTensor) -> Value:
    return ops.transpose(as_value(x), call.get("perm", range(len(x.shape))[::-1]))


@means("Concat")
def concat(call: OnnxCall, *parts: OnnxTensor) -> Value:
    return join_split.concat(list(map(as_value, parts)), call["axis"])


@means("Concat", table=ON_EXTENTS)
def concat_extents(call: OnnxCall, *parts: Array) -> Array:
    return np.concatenate(parts, call["axis"])


@means("Split")
def split(call: OnnxCall, x: OnnxTensor, lengths: OnnxTensor | None = None) -> list[Value]:
    axis = numeric.axis_of(call.get("axis", 0), len(x.shape))
    count = call.get("num_outputs", len(call.node.output))
    require(count == len(call.node.output), f"{call} has not {count} outputs")
    each = dims.ceil_div(x.shape[axis], count)
    even = [each] * (count - 1) + [x.shape[axis] - each * (count - 1)]
    return list(ops.split(as_value(x), axis, call.numbers(lengths, "split", even)))


def _cuts(call: OnnxCall, *operands: OnnxTensor | None) -> list[tuple[int, int, int, int]]:
    """Each is (axis, start, end, step)."""
    given = zip([*operands, *[None] * 4], ("starts", "ends", "axes", "steps"), strict=False)
    starts, ends, axes, steps = (call.numbers(*pair) for pair in given)
    count = len(starts)
    return list(zip(axes or range(count), starts, ends, steps or [1] * count, strict=True))


def _edge(place: int, extent: int, least: int, most: int) -> int:
    """An edge that stands for either end must not be compared with a symbolic extent."""
    if not dims.is_symbolic(place) and abs(place) >= _TO_THE_END:
        return most if place > 0 else least
    return min(max(place + extent if place < 0 else place, least), most)


@means("Slice")
def window(call: OnnxCall, x: OnnxTensor, *operands: OnnxTensor | None) -> Value:
    shape = list(x.shape)
    starts, steps = [0] * len(shape), [1] * len(shape)
    for axis, start, end, step in _cuts(call, *operands):
        extent, back = shape[axis], int(step < 0)
        starts[axis], steps[axis] = _edge(start, extent, 0, extent - back), step
        span = _edge(end, extent, -back, extent - back) - starts[axis]
        shape[axis] = max(dims.ceil_div(-span if back else span, abs(step)), 0)
    return ops.Slice(tuple(starts), tuple(steps), tuple(shape))(as_value(x))


@means("Slice", table=ON_EXTENTS)
def window_of_extents(call: OnnxCall, x: Array, *operands: Array | None) -> Array | None:
    cuts = _cuts(call, *operands)
    if x.ndim != 1 or any(dims.is_symbolic(number) for cut in cuts for number in cut):
        return None
    ((_, start, end, step),) = cuts
    return x[start:end:step]


@means("Pad")
def pad(
    call: OnnxCall, x: OnnxTensor, pads: Any = None, fill: Any = None, axes: Any = None
) -> Value:
    margins, widths = call.numbers(pads, "pads"), [(0, 0)] * len(x.shape)
    chosen = call.numbers(axes, default=range(len(x.shape)))
    for axis, *pair in zip(chosen, margins[: len(chosen)], margins[len(chosen) :], strict=True):
        widths[axis] = pair[0], pair[1]
    value = call.get("value", 0) or 0 if fill is None else ops.reshape(as_value(fill), ())
    return padding.pad(as_value(x), sum(widths, ()), call.get("mode", "constant"), value)


@means("Gather")
def gather(call: OnnxCall, x: OnnxTensor, indices: OnnxTensor) -> Value:
    axis = numeric.axis_of(call.get("axis", 0), len(x.shape))
    places = indexing.checked_positions(as_value(indices), x.shape[axis], "Gather")
    return ops.Gather(axis)(as_value(x), places)


@means("Gather", table=ON_EXTENTS)
def gather_extents(call: OnnxCall, x: Array, indices: Array) -> Any:
    """An exported model says by the name of such a node what it needs of its inputs' sizes."""
    axis, places = call.get("axis", 0), indices.astype(np.int64)
    inside = (-x.shape[axis] <= places) & (places < x.shape[axis])
    require(bool(inside.all()), f"an index is out of range in {call}")
    return np.take(x, places, axis)


@means("ScatterElements")
def scatter(call: OnnxCall, x: OnnxTensor, indices: OnnxTensor, updates: OnnxTensor) -> Value:
    axis, how = numeric.axis_of(call.get("axis", 0), len(x.shape)), call.get("reduction", "none")
    places = numeric.flat(indexing.flat_positions(x.shape, as_value(indices), axis))
    old, new = numeric.flat(as_value(x)), numeric.flat(as_value(updates))
    if how == "none":
        return ops.reshape(indexing.put(old, places, new), x.shape)
    if how not in _SCATTERS:
        raise call.refusal(f"the reduction {how[:40]}")
    size, reduction = old.type.size, how.replace("mul", "prod")
    op = ops.ScatterAdd(size) if how == "add" else ops.ScatterReduce(size, 0, reduction)
    return ops.reshape(_SCATTERS[how](old, op(new, places)), x.shape)


@means("OneHot")
def one_hot(call: OnnxCall, x: OnnxTensor, depth: OnnxTensor, levels: OnnxTensor) -> Value:
    count, axis = int(*call.numbers(depth)), numeric.axis_of(call.get("axis", -1), len(x.shape) + 1)
    places = indexing.wrapped(ops.cast(as_value(x), DType.I64), count)
    off, on = join_split.unstack(as_value(levels), 0)
    return ops.select(ops.one_hot(places, count, axis), on, off)
