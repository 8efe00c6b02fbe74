"""Padding with a constant, with a tensor's own elements, or with what is computed from them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.compiler.ir.dims import same
from gradloom.compiler.ops.type_rules import replaced
from gradloom.frontends.common.arrays.basics import grids, indexing, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.basics.requirements import require_lengths
from gradloom.frontends.common.arrays.shapes import creation
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.shape_tensors import listed

Mode = Literal["constant", "reflect", "symmetric", "edge", "replicate", "wrap", "circular"]
_NUMPY_NAMES = {"replicate": "edge", "circular": "wrap"}
_Pairs = Sequence[tuple[int, int]]


def pad(x: Value, widths: Integers, mode: Mode = "constant", value: Operand = 0) -> Value:
    """By the widths before and after each axis in turn. A negative one crops."""
    if len(widths) != 2 * x.rank:
        raise bad_value(f"{len(widths) / 2:g} pairs of padding are given for {x.type}")
    pairs, rule = list(zip(widths[::2], widths[1::2], strict=True)), _NUMPY_NAMES.get(mode, mode)
    added = [(max(before, 0), max(after, 0)) for before, after in pairs]
    if rule == "constant":
        return _filled(_cropped(x, pairs), added, value)
    if rule == "wrap":
        return _repeating(_cropped(x, pairs), added, rule)
    # A mirror still shows what is cropped from the far end.
    return _cropped(_repeating(x, added, rule), pairs)


def pad_last_axes(x: Value, widths: Integers, mode: Mode = "constant", value: Operand = 0) -> Value:
    """The first two widths are for the last axis, the next two for the one before, and so on."""
    if len(widths) % 2:
        raise bad_value(f"padding comes in pairs, and {list(widths)} does not")
    ordered = tuple(widths[n + side] for n in range(0, len(widths), 2)[::-1] for side in (0, 1))
    return pad(x, (0,) * (2 * x.rank - len(widths)) + ordered, mode, value)


def pad_sides(x: Value, widths: Integers, axes: int, mode: Mode, value: Operand = 0) -> Value:
    """As `pad_last_axes`, for at most so many axes. A single width is for all their sides."""
    if len(widths) > 2 * axes:
        raise bad_value(f"at most {2 * axes} widths of padding can be given, not {len(widths)}")
    return pad_last_axes(x, widths * (2 * axes if len(widths) == 1 else 1), mode, value)


def pad_to_length(x: Value, length: int) -> Value:
    """With zeros at the end of the last axis."""
    if not x.rank or x.shape[-1] > length:
        raise bad_value(f"the last axis of {x.type} cannot be padded to {length}")
    return pad_last_axes(x, (0, length - x.shape[-1]))


def _cropped(x: Value, pairs: _Pairs) -> Value:
    for axis, pair in enumerate(pairs):
        if (cut := -sum(width for width in pair if width < 0)) and cut > x.shape[axis]:
            raise bad_value(f"{cut} elements cannot be cropped from axis {axis} of {x.type}")
    spans = (slice(-a if a < 0 else 0, b if b < 0 else None) for a, b in pairs)
    return indexing.get_item(x, tuple(spans))


def _filled(x: Value, pairs: _Pairs, value: Operand) -> Value:
    if not isinstance(value, Value) and value == 0:
        return ops.pad(x, pairs)
    inside = numeric.truth(ops.pad(ops.full(x.type, 1), pairs))
    return ops.select(inside, ops.pad(x, pairs), numeric.as_value(value, x.dtype))


def _repeating(x: Value, pairs: _Pairs, rule: str) -> Value:
    for axis, (before, after) in enumerate(pairs):
        if not same((before, after), (0, 0)):
            _require_elements(x, axis)
            x = ops.Gather(axis)(x, grids.padded_positions(x.shape[axis], before, after, rule))
    return x


def _require_elements(x: Value, axis: int) -> None:
    if x.shape[axis] == 0:
        raise bad_value(f"axis {axis} of {x.type} is empty, so only a constant can pad it")


def pad_as_numpy(
    x: Value,
    widths: Value,
    mode: Literal[Mode, "empty", "linear_ramp", "maximum", "mean", "minimum"] = "constant",
    stat_length: Value | None = None,
    constant_values: Operand = 0,
    end_values: Operand = 0,
    reflect_type: Literal["even", "odd"] = "even",
) -> Value:
    """Each setting is one number, a pair for before and after, or a pair for each axis."""
    pairs = listed(ops.broadcast(widths, (x.rank, 2)))
    require_lengths(*(flat := tuple(width for pair in pairs for width in pair)))
    if mode == "constant" and isinstance(constant_values, Value):
        return _bordered(x, pairs, constant_values, _constant_border)
    if mode == "linear_ramp":
        return _bordered(x, pairs, numeric.as_value(end_values, DType.F64), _ramp_border)
    if mode == "maximum" or mode == "mean" or mode == "minimum":
        counts = stat_length or ops.reshape(numeric.vector(x.shape), (x.rank, 1))
        return _bordered(x, pairs, counts, partial(_statistic_border, mode))
    if reflect_type == "odd" and mode in ("reflect", "symmetric"):
        for axis, (before, after) in enumerate(pairs):
            x = _point_reflected(x, axis, before, after, skipped=int(mode == "reflect"))
        return x
    return pad(x, flat) if mode == "empty" else pad(x, flat, mode, constant_values)


def _bordered(
    x: Value, pairs: _Pairs, settings: Value, border: Callable[[Value, int, int, Value], Value]
) -> Value:
    """Axis by axis. `border` gives what lies before an axis, so it sees the far end flipped."""
    settings = ops.broadcast(settings, (x.rank, 2))
    for axis, pair in enumerate(pairs):
        parts = [x]
        for side, width in enumerate(pair):
            if width:
                flips, setting = [axis] * side, indexing.get_item(settings, (axis, side))
                edge = ops.cast(border(numeric.flip(x, flips), axis, width, setting), x.dtype)
                edge = numeric.flip(ops.broadcast(edge, replaced(x.shape, axis, width)), flips)
                parts.insert(side * len(parts), edge)
        x = ops.Concat(axis)(*parts)
    return x


def _constant_border(x: Value, axis: int, width: int, value: Value) -> Value:
    return value


def _ramp_border(x: Value, axis: int, width: int, end: Value) -> Value:
    _require_elements(x, axis)
    rise = ops.cast(ops.narrow(x, axis, 0, 1), DType.F64) - end
    return end + rise * ops.along(creation.counting(width, DType.F64), axis, x.rank) / width


def _statistic_border(name: str, x: Value, axis: int, width: int, count: Value) -> Value:
    _require_elements(x, axis)
    if (length := min(listed(count), x.shape[axis])) < 1:
        raise bad_value(f"the {name} of {length} elements cannot pad an axis")
    part = ops.narrow(x, axis, 0, length)
    if name == "mean":
        return numeric.mean(part, axis, True)
    return numeric.reduce(ops.ReduceMax if name == "maximum" else ops.ReduceMin, part, axis, True)


def _point_reflected(x: Value, axis: int, before: int, after: int, skipped: int) -> Value:
    """Through each end, a period at a time. `skipped` is 1 if the end itself is not repeated."""
    period = x.shape[axis] - skipped
    if period < 1:
        return _repeating(
            x, [(before, after) if n == axis else (0, 0) for n in range(x.rank)], "edge"
        )
    for missing in (before, after):
        while (width := min(missing, period)) > 0:
            mirrored = numeric.flip(ops.narrow(x, axis, skipped, width), [axis])
            x = ops.Concat(axis)(ops.narrow(x, axis, 0, 1) * 2 - mirrored, x)
            missing -= width
        x = numeric.flip(x, [axis])
    return x
