"""NumPy's subscripts on graph values, and the positions that index tensors hold."""

import math
import operator
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value, dims
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.requirements import require_all
from gradloom.frontends.common.script.location import bad_index, bad_type, bad_value
from gradloom.frontends.common.tracing.counts import adopted, counted, lengths
from gradloom.frontends.common.tracing.executables import contents
from gradloom.frontends.common.tracing.known import Known


def get_item(x: Value, key: object) -> Value:
    return _selected(x, *_parts(x, key))


def _selected(x: Value, parts: list[Any], from_masks: Container[Value]) -> Value:
    if not any(isinstance(part, Value) for part in parts):
        return _basic(x, parts)
    # Beside an index tensor a plain integer counts as one too, which decides where the axes go.
    parts = [numeric.as_value(part, DType.I64) if isinstance(part, int) else part for part in parts]
    x = _basic(x, [slice(None) if isinstance(part, Value) else part for part in parts])
    axes = [axis for axis, part in enumerate(parts) if isinstance(part, Value)]
    first = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    others = [axis for axis in range(x.rank) if axis not in axes]
    numeric.broadcast_shape(*(parts[axis].shape for axis in axes))
    flat, *rest = (
        parts[axis] if parts[axis] in from_masks else checked_positions(parts[axis], x.shape[axis])
        for axis in axes
    )
    for axis, places in zip(axes[1:], rest, strict=True):
        flat = flat * x.shape[axis] + places
    x = ops.transpose(x, [*others[:first], *axes, *others[first:]])
    end = first + len(axes)
    x = ops.reshape(x, (*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:]))
    return ops.Gather(first)(x, flat)


def set_item(x: Value, key: object, new: Value) -> Value:
    """A copy of x with the selected elements replaced."""
    if isinstance(key, Value) and key.dtype is DType.BOOL and dims.same(new.type.size, 1):
        mask = ops.reshape(key, key.shape + (1,) * (x.rank - key.rank))
        return ops.select(mask, ops.reshape(new, ()), x)
    parts, from_masks = _parts(x, key)
    if any(isinstance(part, Value) for part in parts):
        places = _selected(ops.reshape(ops.Iota(x.type.size)(), x.shape), parts, from_masks)
        return ops.reshape(put(numeric.flat(x), places, _fitted(new, places.shape)), x.shape)
    window, shape = _window(x, parts)
    spread = ops.Pad(window.start, window.step, x.shape)
    chosen = spread(ops.full(x.type.with_shape(window.shape), 1))
    new = spread(ops.reshape(_fitted(new, shape), window.shape))
    return ops.select(numeric.truth(chosen), new, x)


def put(x: Value, rows: Value, new: Value) -> Value:
    """x with some rows replaced. Of several for one row, the last counts."""
    count = rows.type.size
    if not count:
        return x
    rows, new = ops.reshape(rows, (count,)), ops.reshape(new, (count, *x.shape[1:]))
    # As a minimum, for which a GPU has an atomic instruction.
    source = -ops.ScatterReduce(x.shape[0], 0, "min")(-ops.Iota(count)(), rows)
    return ops.select(ops.along(source >= 0, 0, x.rank), ops.Gather()(new, source), x)


def occurrences(places: Value, length: int) -> Value:
    """How often each position below the length occurs, as int32."""
    ones = ops.broadcast(numeric.as_value(1, DType.I32), places.shape)
    return ops.ScatterAdd(length)(ones, places)


def _fitted(new: Value, shape: Sequence[int]) -> Value:
    while new.rank > len(shape) and new.shape[0] == 1:
        new = ops.reshape(new, new.shape[1:])
    return ops.broadcast(new, shape)


def take_along(x: Value, indices: Value, axis: int) -> Value:
    """As NumPy's `take_along_axis`, except that `indices` may be shorter on the other axes."""
    return ops.Gather()(numeric.flat(x), flat_positions(x.shape, indices, axis))


def flat_positions(shape: Shape, indices: Value, axis: int) -> Value:
    if indices.rank != len(shape):
        raise bad_value(f"the indices, {indices.type}, need the rank of shape {list(shape)}")
    if any(indices.shape[n] > extent for n, extent in enumerate(shape) if n != axis):
        raise bad_value(f"the indices, {indices.type}, reach outside shape {list(shape)}")
    flat: Value = Known(np.zeros((), np.int64))
    for other, extent in enumerate(shape):
        along = ops.positions(indices.shape[other], other, len(shape), DType.I64)
        flat = flat * extent + (wrapped(indices, extent) if other == axis else along)
    return flat


def positions_of(indices: Value) -> Value:
    if not indices.dtype.is_integer:
        raise bad_type(f"indices must be integers, not {indices.type}")
    return ops.cast(indices, DType.I64)


def wrapped(indices: Value, extent: int) -> Value:
    """Positions as int64, negative ones counting from the end."""
    wide = positions_of(indices)
    return ops.select(wide < 0, wide + extent, wide)


def checked_positions(indices: Value, extent: int, operator: str = "") -> Value:
    """As int64. Negative ones count from the end."""
    return strict_positions(wrapped(indices, extent), extent, operator)


def strict_positions(indices: Value, extent: int, operator: str = "") -> Value:
    """As int64. Negative ones are out of range."""
    places = positions_of(indices)
    axis = "its axis" if dims.is_symbolic(extent) else f"an axis of length {extent}"
    message = f"an index is out of range for {axis}"
    inside = (places >= 0) & (places < extent)
    require_inside(inside, f"{operator}: {message}" if operator else message)
    return places


def require_inside(inside: Value, message: str) -> None:
    require_all(inside, message, bad_index)


def _parts(x: Value, key: object) -> tuple[list[Any], Container[Value]]:
    """An integer, a slice or an integer tensor for each axis, and None for each new one.

    Also the tensors among them that masks have given, which are sure to be in range.
    """
    parts: list[Any] = []
    mask_extents: dict[Value, int] = {}
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, list | tuple) and any(map(dims.is_symbolic, part)):
            part = numeric.vector(part)
        elif isinstance(part, list | tuple | range | np.ndarray):
            part = adopted(Known(np.array(part, None if len(part) else np.int64)))
        elif isinstance(part, Value) and part.dtype is DType.BOOL and not part.rank:
            part = bool(contents(part))
        if isinstance(part, Value) and part.dtype is DType.BOOL:
            # The result's shape depends on the mask's contents.
            chosen = counted(*np.nonzero(contents(part)))
            mask_extents.update(zip(chosen, part.shape, strict=True))
            parts += chosen
        elif isinstance(part, bool):
            if not part:
                raise bad_index("a tensor cannot be indexed by False")
            parts.append(None)
        elif isinstance(part, slice):
            if type(part.step) is int and not part.step:
                raise bad_index("a slice's step cannot be 0")
            start, stop = lengths(part.start, part.stop)
            parts.append(slice(start, stop, part.step))
        elif part is None or part is ... or isinstance(part, Value):
            parts.append(part)
        elif isinstance(part, int | np.integer):
            parts += lengths(_bound(part))
        else:
            raise bad_index(f"a tensor cannot be indexed by {type(part).__name__}")
    spare = x.rank - sum(part is not None and part is not ... for part in parts)
    ellipses = [n for n, part in enumerate(parts) if part is ...]
    if spare < 0 or len(ellipses) > 1:
        raise bad_index(f"too many indices for {x.type}")
    at = ellipses[0] if ellipses else len(parts)
    parts = [*parts[:at], *[slice(None)] * spare, *parts[at + 1 :]]
    for axis, part in enumerate(part for part in parts if part is not None):
        if isinstance(part, Value) and mask_extents.get(part, x.shape[axis]) != x.shape[axis]:
            raise bad_index(f"a mask of {mask_extents[part]} does not fit axis {axis} of {x.type}")
    return parts, mask_extents


def _window(x: Value, parts: Sequence[Any]) -> tuple[ops.Slice, list[int]]:
    """The elements that integers and slices select, and the shape to give them."""
    spans, shape, extents = [], [], iter(x.shape)
    for part in parts:
        if part is None:
            shape.append(1)
            continue
        extent = next(extents)
        if isinstance(part, slice):
            spans.append(_span(part, extent))
            shape.append(spans[-1].length)
        elif -extent <= part < extent:
            spans.append(_Span(part + extent if part < 0 else part, 1, 1))
        else:
            raise bad_index(f"index {part} is out of range for axis {len(spans)} of {x.type}")
    return ops.Slice(*(tuple(span[n] for span in spans) for n in range(3))), shape


class _Span(NamedTuple):
    start: int
    step: int
    length: int


def _bound(number: Any) -> int:
    return number if dims.is_symbolic(number) else operator.index(number)


def _span(part: slice, extent: int) -> _Span:
    if not any(map(dims.is_symbolic, (extent, part.start, part.stop))):
        try:
            found = range(extent)[part]
        except TypeError:
            raise bad_type(f"a slice needs integers, not {part}") from None
        return _Span(found.start, found.step, len(found))
    step = slice(0, 0, part.step).indices(0)[2]
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def clamped(given: int | None, default: int) -> int:
        """This guards, since a table's first `t` rows must match other tensors of length `t`."""
        if given is None:
            return default
        place = _bound(given)
        return max(place + extent, low) if place < 0 else min(place, high)

    start = clamped(part.start, low if step > 0 else high)
    stop = clamped(part.stop, high if step > 0 else low)
    return _Span(start, step, max(-((start - stop) // step), 0))


def _basic(x: Value, parts: Sequence[Any]) -> Value:
    window, shape = _window(x, parts)
    whole = dims.same(window.shape, x.shape) and min(window.step, default=1) > 0
    return ops.reshape(x if whole else window(x), shape)
