"""Making, reshaping, joining and indexing tensors."""

import builtins
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.compiler.ir.dims import same
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.compiler.ops.type_rules import replaced
from gradloom.frontends.common.arrays import grids, indexing, numeric
from gradloom.frontends.common.arrays.numeric import Operand, axis_of
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.common.tracing.counts import adopted, counted, shaped_like
from gradloom.frontends.common.tracing.extents import for_script, is_stand_in
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.shape_tensors import listed
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.checks import integers
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.lookups import sparse_lookup
from gradloom.frontends.mindspore._core.tensors import Tensor, operation, wrap


def shape(input_x: Tensor) -> Shape:
    return input_x.shape


def dtype(x: Tensor) -> mstype.Type:
    return x.dtype


def rank(input_x: Tensor) -> int:
    return input_x.ndim


def size(input_x: Tensor) -> int:
    return input_x.numel()


def cast(input_x: Any, dtype: Any) -> Tensor:
    return Tensor(input_x, dtype)


def identity(x: Any) -> Any:
    return trees.map_leaves(Tensor, x, is_tensor)


def tuple_to_array(input_x: Sequence[float]) -> Tensor:
    return Tensor(input_x, mstype.int32 if isinstance(input_x[0], int) else mstype.float32)


def scalar_to_tensor(input_x: float, dtype: Any = mstype.float32) -> Tensor:
    return Tensor(input_x, dtype)


def scalar_to_array(input_x: float) -> Tensor:
    return tuple_to_array([input_x])[0]


def scalar_cast(input_x: Any, input_y: mstype.Type) -> Any:
    return mstype.dtype_to_pytype(input_y)(input_x)


@operation
def tensor_shape(input_x: Value) -> Value:
    return numeric.vector(input_x.shape)


dyn_shape = tensor_shape


@operation
def fill(type: Any, shape: Any, value: Operand) -> Value:
    element = ops.reshape(numeric.as_value(value, mstype._element(type)), ())
    return ops.broadcast(element, checks.extents(shape))


def full(size: Any, fill_value: Any, *, dtype: Any = None) -> Tensor:
    default = mstype.float32 if isinstance(fill_value, float) else Tensor(fill_value).dtype
    return fill(dtype or default, size, fill_value)


def ones(shape: Any, dtype: Any = None) -> Tensor:
    return fill(dtype or mstype.float32, shape, 1)


def zeros(size: Any, dtype: Any = None) -> Tensor:
    return fill(dtype or mstype.float32, size, 0)


def full_like(input: Tensor, fill_value: Any, *, dtype: Any = None) -> Tensor:
    return fill(dtype or input.dtype, input.shape, fill_value)


def ones_like(input: Tensor, *, dtype: Any = None) -> Tensor:
    return full_like(input, 1, dtype=dtype)


def zeros_like(input: Tensor, *, dtype: Any = None) -> Tensor:
    return full_like(input, 0, dtype=dtype)


def eye(n: int, m: int | None = None, dtype: Any = None) -> Tensor:
    sides: Shape = (n, n if m is None else m)
    if current_frame() and has_symbols(sides := checks.extents(sides)):
        return cast(operation(grids.identity)(*sides), dtype or mstype.float32)
    return Tensor(np.eye(n, m), dtype or mstype.float32)


def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None) -> Tensor:
    limits = (0, start, step) if end is None else (start, end, step)
    if current_frame() and (numbers := _symbolic_range(*map(_limit, limits))) is not None:
        return cast(numbers, dtype) if dtype else numbers
    values = np.arange(*(np.asarray(limit).item() for limit in limits))
    return Tensor(values, dtype or (mstype.float32 if values.dtype.kind == "f" else mstype.int64))


def _symbolic_range(start: Any, end: Any, step: Any) -> Tensor | None:
    if all(isinstance(limit, int) for limit in (start, end, step)):
        limits = checks.extents(start, end, step)
        return _counted(*limits) if has_symbols(limits) else None
    if is_stand_in(end) and isinstance(end, int) and _are_whole((start, step)):
        return cast(_counted(int(start), end, int(step)), mstype.float32)
    return None


def _limit(given: Any) -> Any:
    if isinstance(given, Tensor) and given._type.dtype.is_integer and not given.ndim:
        return for_script(listed(given._read()))
    return given.item() if isinstance(given, np.integer) else given


def _are_whole(numbers: Sequence[Any]) -> bool:
    return all(type(x) in (int, float) and float(x).is_integer() for x in numbers)


@operation
def _counted(start: int, end: int, step: int) -> Value:
    places = ops.Iota(max(-((start - end) // step), 0), DType.I64)()
    places = places if same(step, 1) else places * step
    return places if same(start, 0) else places + start


def linspace(start: Any, end: Any, steps: int) -> Tensor:
    if is_stand_in(steps) and steps > 1 and not (is_tensor(start) or is_tensor(end)):
        places = cast(_counted(0, steps, 1), mstype.float64)
        return cast(places * ((end - start) / (steps - 1)) + start, mstype.float32)
    return Tensor(np.linspace(float(start), float(end), steps), mstype.float32)


@operation
def reshape(input: Value, *extents: Any, shape: Any = ()) -> Value:
    return numeric.reshape(input, checks.extents(*extents, shape))


@operation
def flatten(input: Value, order: str = "C", *, start_dim: int = 1, end_dim: int = -1) -> Value:
    checks.only_default("flatten", order=(order, "C"))
    if input.rank < 2:
        return ops.reshape(input, (input.type.size,))
    first, last = axis_of(start_dim, input.rank), axis_of(end_dim, input.rank) + 1
    extents = input.shape
    return ops.reshape(input, (*extents[:first], math.prod(extents[first:last]), *extents[last:]))


@operation
def expand_dims(input_x: Value, axis: int) -> Value:
    return numeric.expand(input_x, axis_of(axis, input_x.rank + 1))


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    return expand_dims(input, dim)


@operation
def squeeze(input: Value, axis: Any = None) -> Value:
    axes = numeric.axes_of(axis, input.rank)
    if axis not in (None, (), []) and any(input.shape[n] != 1 for n in axes):
        raise bad_value(f"axis {axis} of {input.type} cannot be squeezed")
    return ops.reshape(input, [e for n, e in enumerate(input.shape) if n not in axes or e != 1])


@operation
def transpose(input: Value, *axes: Any, input_perm: Any = (), dims: Any = ()) -> Value:
    order = integers(*axes, input_perm, dims) or range(input.rank)[::-1]
    return ops.transpose(input, [axis_of(axis, input.rank) for axis in order])


permute = transpose


def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    order, a, b = list(range(input.ndim)), axis_of(axis0, input.ndim), axis_of(axis1, input.ndim)
    order[a], order[b] = b, a
    return transpose(input, order)


swapdims = swapaxes


@operation
def movedim(x: Value, source: int, destination: int) -> Value:
    return numeric.move_axis(x, axis_of(source, x.rank), axis_of(destination, x.rank))


moveaxis = movedim


@operation
def broadcast_to(input: Value, shape: Any) -> Value:
    extents = checks.extents(shape)
    aligned = (1,) * (len(extents) - input.rank) + input.shape
    return ops.broadcast(input, [aligned[n] if e == -1 else e for n, e in enumerate(extents)])


def _repeated(x: Value, counts: Sequence[int], *, whole: bool) -> Value:
    """Repeat each axis as a whole, or each of its elements."""
    pairs = [(n, e) if whole else (e, n) for n, e in zip(counts, x.shape, strict=True)]
    thin = [(1, e) if whole else (e, 1) for e in x.shape]
    spread = ops.broadcast(ops.reshape(x, integers(thin)), integers(pairs))
    return ops.reshape(spread, [a * b for a, b in pairs])


@operation
def tile(input: Value, *counts: Any, dims: Any = (), multiples: Any = ()) -> Value:
    counts = checks.extents(*counts, dims, multiples)
    x = ops.reshape(input, (1,) * (len(counts) - input.rank) + input.shape)
    return _repeated(x, (1,) * (x.rank - len(counts)) + counts, whole=True)


@operation
def repeat_interleave(input: Value, repeats: Any, axis: int | None = None) -> Value:
    x = ops.reshape(input, (input.type.size,)) if axis is None else input
    axis, counts = axis_of(axis or 0, x.rank), integers(repeats)
    if len(counts) > 1:
        return ops.Gather(axis)(x, Known(np.repeat(np.arange(x.shape[axis]), counts)))
    return _repeated(x, replaced((1,) * x.rank, axis, *counts), whole=False)


def repeat_elements(x: Tensor, rep: int, axis: int = 0) -> Tensor:
    return repeat_interleave(x, rep, axis)


def meshgrid(*inputs: Tensor, indexing: str = "xy") -> tuple[Tensor, ...]:
    axes = list(range(len(inputs)))
    if checks.choice("indexing", indexing, ("xy", "ij")) == "xy":
        axes[:2] = axes[1::-1]
    extents = [inputs[axis].numel() for axis in axes]
    lines = [reshape(x, replaced((1,) * len(axes), axes[n], -1)) for n, x in enumerate(inputs)]
    return tuple(broadcast_to(line, extents) for line in lines)


@operation
def concat(tensors: Sequence[Value], axis: int = 0) -> Value:
    if not isinstance(tensors, tuple | list) or not tensors:
        raise bad_value("concat needs a tuple or list with at least one tensor")
    return ops.Concat(axis_of(axis, tensors[0].rank))(*numeric.promote(*tensors))


cat = concat


def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concat([expand_dims(x, axis) for x in tensors], axis)


pack = stack


@operation
def split(
    tensor: Value, split_size_or_sections: Any = None, axis: int = 0, output_num: int | None = None
) -> list[Value]:
    """By the length of each part or, as in early releases, by their number."""
    axis, sizes = axis_of(axis, tensor.rank), split_size_or_sections
    extent = tensor.shape[axis]
    if output_num is not None:
        if extent % checks.whole("output_num", output_num):
            raise bad_value(f"axis {axis} of {tensor.type} does not split into {output_num} parts")
        sizes = [extent // output_num] * output_num
    elif isinstance(sizes, int):
        sizes = _lengths_of_parts(extent, checks.whole("size", sizes))
    if sum(sizes) != extent:
        raise bad_value(f"parts of {list(sizes)} do not make up axis {axis} of {tensor.type}")
    return ops.split(tensor, axis, sizes)


def _lengths_of_parts(extent: int, size: int) -> list[int]:
    parts = []
    while extent > size:
        parts.append(size)
        extent -= size
    return [*parts, extent] if extent else parts


def chunk(input: Tensor, chunks: int, axis: int = 0) -> tuple[Tensor, ...]:
    return split(input, -(-input.shape[axis] // chunks), axis)


def unstack(input_x: Tensor, axis: int = 0) -> tuple[Tensor, ...]:
    return tuple(squeeze(part, axis) for part in split(input_x, 1, axis))


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return unstack(input, dim)


@operation
def narrow(input: Value, axis: int, start: int, length: int) -> Value:
    return ops.narrow(input, axis_of(axis, input.rank), *checks.extents(start, length))


@operation
def slice(input_x: Value, begin: Any, size: Any) -> Value:
    starts = integers(begin)
    triples = zip(starts, checks.extents(size), input_x.shape, strict=False)
    extents = tuple(extent - at if count == -1 else count for at, count, extent in triples)
    return ops.Slice(starts, (1,) * len(starts), extents)(input_x)


def strided_slice(
    input_x: Tensor,
    begin: Any,
    end: Any,
    strides: Any,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    def part(bit: int, start: int, stop: int, step: int) -> Any:
        if (ellipsis_mask | new_axis_mask) & bit:
            return ... if ellipsis_mask & bit else None
        if shrink_axis_mask & bit:
            return start
        return builtins.slice(
            None if begin_mask & bit else start, None if end_mask & bit else stop, step
        )

    bits = (1 << n for n in itertools.count())
    return input_x[tuple(map(part, bits, integers(begin), integers(end), integers(strides)))]


@operation
def flip(input: Value, dims: Any) -> Value:
    return numeric.flip(input, numeric.axes_of(dims, input.rank))


def reverse(x: Tensor, axis: Any) -> Tensor:
    return flip(x, axis)


def roll(input: Tensor, shifts: Any, dims: Any = None) -> Tensor:
    if dims is None:
        return reshape(roll(reshape(input, -1), shifts, 0), input.shape)
    for distance, axis in zip(integers(shifts), integers(dims), strict=True):
        extent = input.shape[axis]
        # A symbolic extent keeps its form this way, where a remainder would divide by it.
        moved = distance + extent * (distance < 0) if abs(distance) < extent else distance % extent
        input = concat(split(input, [extent - moved, moved], axis)[::-1], axis)
    return input


@operation
def _padded(x: Value, pairs: Sequence[Sequence[int]], mode: str, fill: Operand = 0) -> Value:
    """`mode` is one of NumPy's. Negative padding crops."""
    if len(pairs) != x.rank:
        raise bad_value(f"{len(pairs)} pairs of padding are given for {x.type}")
    crop = [builtins.slice(-a if a < 0 else 0, b if b < 0 else None) for a, b in pairs]
    x, pairs = indexing.get_item(x, tuple(crop)), [(max(a, 0), max(b, 0)) for a, b in pairs]
    if mode != "constant":
        for axis, (before, after) in enumerate(pairs):
            if not same((before, after), (0, 0)):
                x = ops.Gather(axis)(x, grids.padded_positions(x.shape[axis], before, after, mode))
        return x
    if not isinstance(fill, Value) and fill == 0:
        return ops.pad(x, pairs)
    inside = numeric.truth(ops.pad(ops.full(x.type, 1), pairs))
    return ops.select(inside, ops.pad(x, pairs), numeric.as_value(fill, x.dtype))


def pad(input_x: Tensor, padding: Any, mode: str = "constant", value: Any = None) -> Tensor:
    """Flat padding starts from the last axis. Nested pairs, as in 1.x, cover every axis."""
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    flat = integers(padding)
    pairs = list(zip(flat[::2], flat[1::2], strict=True))
    if len(flat) == len(padding):
        pairs = [(0, 0)] * (input_x.ndim - len(pairs)) + pairs[::-1]
    return _padded(input_x, pairs, modes[checks.choice("mode", mode, modes)], value or 0)


@operation
def select(condition: Operand, input: Operand, other: Operand) -> Value:
    return ops.select(numeric.truth(condition), *numeric.promote(input, other))


where = select


def masked_fill(input_x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return select(mask, cast(value, input_x.dtype), input_x)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    return input[broadcast_to(mask, input.shape)]


def nonzero(input: Tensor, as_tuple: bool = False) -> Any:
    places = wrap(*counted(np.argwhere(input._contents())))
    return unstack(places, 1) if as_tuple else places


def unique(input: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct elements in the order in which they first occur, and each element's rank."""
    _, firsts, inverse = np.unique(input._contents(), True, True, equal_nan=False)
    ranks = np.argsort(np.argsort(firsts))[inverse].astype(np.int32)
    return reshape(input, -1)[wrap(*counted(np.sort(firsts)))], wrap(
        shaped_like(input._type, ranks)
    )


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    if input.ndim != 1 or input._type.dtype.is_float:
        raise bad_value(f"bincount takes a vector of integers, not {input._type}")
    length = max(int(input._contents().max(initial=-1)) + 1, minlength)
    added = ones(input.shape) if weights is None else weights
    return scatter_nd(expand_dims(input, 1), added, (length,))


_lower_triangle = operation(grids.lower_triangle)


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    return select(_lower_triangle(input.shape[-2], input.shape[-1], diagonal), input, False)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    return select(_lower_triangle(input.shape[-2], input.shape[-1], diagonal - 1), False, input)


@operation
def gather(input_params: Value, input_indices: Any, axis: Any, batch_dims: int = 0) -> Value:
    checks.only_default("gather", batch_dims=(batch_dims, 0))
    axis = axis_of(axis, input_params.rank)
    places = _places(input_indices, input_params.shape[axis], "Gather")
    return ops.Gather(axis)(input_params, places)


def _places(indices: Any, extent: int, operator: str) -> Value:
    given = indices if isinstance(indices, Value) else adopted(Known(np.array(indices)))
    return indexing.checked_positions(given, extent, operator)


def _sparse_gather(input_params: Tensor, input_indices: Any, axis: Any) -> Tensor:
    axis = axis_of(axis, input_params.ndim)
    places = operation(_places)(input_indices, input_params.shape[axis], "SparseGatherV2")
    if axis:
        return operation(ops.Gather(axis).__call__)(input_params, places)
    return sparse_lookup(input_params, places)


def index_select(input: Tensor, axis: int, index: Tensor) -> Tensor:
    return gather(input, index, axis)


@operation
def gather_elements(input: Value, dim: int, index: Value) -> Value:
    axis = axis_of(dim, input.rank)
    return numeric.take_along(input, _places(index, input.shape[axis], "GatherD"), axis)


gather_d = gather_elements


def _as_rows(extents: Shape, indices: Value, operator: str) -> tuple[Shape, Value]:
    """The shape with the indexed axes merged, and the rows that the indices' last axis names."""
    depth, places = indices.shape[-1], numeric.positions_of(indices)
    if depth > len(extents):
        raise bad_value(f"{operator}: {indices.type} indexes more axes than {list(extents)} has")
    inside = (places >= 0) & (places < numeric.vector(extents[:depth]))
    shown = "its tensor" if has_symbols(extents[:depth]) else list(extents[:depth])
    indexing.require_inside(inside, f"{operator}: an index is out of range for {shown}")
    steps = numeric.vector([math.prod(extents[n + 1 : depth]) for n in range(depth)])
    rows = ops.reduce_sum(places * steps, [indices.rank - 1])
    return (math.prod(extents[:depth]), *extents[depth:]), rows


@operation
def gather_nd(input_x: Value, indices: Value) -> Value:
    merged, rows = _as_rows(input_x.shape, indices, "GatherNd")
    return ops.Gather()(ops.reshape(input_x, merged), rows)


@operation
def scatter_nd(indices: Value, updates: Value, shape: Any) -> Value:
    merged, rows = _as_rows(integers(shape), indices, "ScatterNd")
    return ops.reshape(ops.ScatterAdd(merged[0])(updates, rows), integers(shape))


def tensor_scatter_add(input_x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return input_x + scatter_nd(indices, updates, input_x.shape)


@operation
def tensor_scatter_update(input_x: Value, indices: Value, updates: Value) -> Value:
    merged, rows = _as_rows(input_x.shape, indices, "TensorScatterUpdate")
    return ops.reshape(indexing.put(ops.reshape(input_x, merged), rows, updates), input_x.shape)


@operation
def scatter(input: Value, axis: int, index: Value, src: Operand) -> Value:
    axis = axis_of(axis, input.rank)
    places = numeric.flat_positions(input.shape, _places(index, input.shape[axis], "Scatter"), axis)
    new = ops.broadcast(numeric.as_value(src, input.dtype), index.shape)
    flat = ops.reshape(input, (input.type.size,))
    return ops.reshape(indexing.put(flat, places, new), input.shape)


@operation
def one_hot(
    indices: Value, depth: Any, on_value: Operand = 1, off_value: Operand = 0, axis: int = -1
) -> Value:
    hot = ops.one_hot(indices, integers(depth)[0], axis_of(axis, indices.rank + 1))
    return ops.select(hot, *numeric.promote(on_value, off_value))


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    (n, _, h, w), r = input.shape, upscale_factor
    blocks = transpose(reshape(input, n, -1, r, r, h, w), 0, 1, 4, 2, 5, 3)
    return reshape(blocks, n, -1, h * r, w * r)


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    (n, c, h, w), r = input.shape, downscale_factor
    blocks = transpose(reshape(input, n, c, h // r, r, w // r, r), 0, 1, 3, 5, 2, 4)
    return reshape(blocks, n, -1, h // r, w // r)


def channel_shuffle(x: Tensor, groups: int) -> Tensor:
    return reshape(swapaxes(reshape(x, x.shape[0], groups, -1, x.shape[2:]), 1, 2), x.shape)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    return concat(tensors, min(1, tensors[0].ndim - 1))


def vstack(inputs: Sequence[Tensor]) -> Tensor:
    return concat([x if x.ndim > 1 else reshape(x, 1, -1) for x in inputs])


def diag(input: Tensor) -> Tensor:
    flat = reshape(input, -1)
    return reshape(select(eye(flat.numel(), None, mstype.bool_), flat, False), input.shape * 2)


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    axes = axis_of(dim1, input.ndim), axis_of(dim2, input.ndim)
    x = transpose(input, [n for n in range(input.ndim) if n not in axes], axes)
    row, column = max(-offset, 0), max(offset, 0)
    places = arange(max(min(x.shape[-2] - row, x.shape[-1] - column), 0))
    return x[..., places + row, places + column]


def sequence_mask(lengths: Tensor, maxlen: int | None = None) -> Tensor:
    return arange(lengths._contents().max() if maxlen is None else maxlen) < lengths[..., None]


def space_to_batch_nd(input_x: Tensor, block_size: Any, paddings: Any) -> Tensor:
    x = _padded(input_x, [(0, 0), (0, 0), *paddings], "constant")
    (n, c, h, w), (r, s) = x.shape, checks.pair("block_size", block_size)
    blocks = transpose(reshape(x, n, c, h // r, r, w // s, s), 3, 5, 0, 1, 2, 4)
    return reshape(blocks, -1, c, h // r, w // s)


def batch_to_space_nd(input_x: Tensor, block_shape: Any, crops: Any) -> Tensor:
    (_, c, h, w), (r, s) = input_x.shape, checks.pair("block_shape", block_shape)
    blocks = transpose(reshape(input_x, r, s, -1, c, h, w), 2, 3, 4, 0, 5, 1)
    cuts = [(0, 0), (0, 0), *((-before, -after) for before, after in crops)]
    return _padded(reshape(blocks, -1, c, h * r, w * s), cuts, "constant")


publish(globals())
