"""Expands each `reduce_quantized` bucket into rounding, bit packing and byte collectives.

Packing and unpacking are ordinary ops, which fuse into kernels. A bucket makes two trips: stripes
go to their owners, and their sums come back. Each trip is one message of packed codes, and one of
the columns' levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Node, Shape, Value
from gradloom.compiler.ops.quantized_sum import DEVIATIONS, Sheet
from gradloom.compiler.passes.rewrite import Outcome, RuleSet

quantize_allreduce = RuleSet()


@dataclass(frozen=True)
class _Rounded:
    codes: Value
    """i32, in the shape of the stripes."""
    levels: list[Value]
    """For each column: at one bit the two values, and otherwise the radius."""


@quantize_allreduce.on(ops.ReduceQuantized)
def exchange_packed(op: ops.ReduceQuantized, node: Node) -> Outcome:
    if op.ranks == 1:
        return node.inputs
    grads, carried = node.inputs[: op.count], node.inputs[op.count :]
    sheets = op.sheets([grad.shape for grad in grads])
    own = [
        _striped(sheet, [grads[number] for number in sheet.members]) + error
        for sheet, error in zip(sheets, carried[::2], strict=True)
    ]
    arrived, own_errors = _trip(ops.AllToAll(**op.group), op.bits, sheets, own)
    totals = [
        ops.ReduceSum((0,)).keeping_axes(stripes) + error
        for stripes, error in zip(arrived, carried[1::2], strict=True)
    ]
    shared, total_errors = _trip(ops.AllGather(**op.group), op.bits, sheets, totals)
    sums: dict[int, Value] = {}
    for sheet, stripes in zip(sheets, shared, strict=True):
        shapes = [grads[number].shape for number in sheet.members]
        sums.update(zip(sheet.members, _unstriped(sheet, stripes, shapes), strict=True))
    errors = [error for pair in zip(own_errors, total_errors, strict=True) for error in pair]
    return [*(sums[number] for number in range(op.count)), *errors]


def _trip(
    collective: ops.Collective, bits: int, sheets: Sequence[Sheet], values: Sequence[Value]
) -> tuple[list[Value], list[Value]]:
    """What arrives for each sheet, and what rounding took from what was sent."""
    sent = [_round(x, sheet.axis, bits) for sheet, x in zip(sheets, values, strict=True)]
    errors = [x - _restore(rounded, bits) for x, rounded in zip(values, sent, strict=True)]
    packed = _send(collective, [_pack(rounded.codes, bits) for rounded in sent])
    levels = iter(_send(collective, [level for rounded in sent for level in rounded.levels]))
    arrived = [
        _Rounded(_unpack(data, bits, own.codes.shape[2]), [next(levels) for _ in own.levels])
        for data, own in zip(packed, sent, strict=True)
    ]
    return [_restore(rounded, bits) for rounded in arrived], errors


def _send(collective: ops.Collective, parts: Sequence[Value]) -> list[Value]:
    """One message for all the parts, whose first axis counts stripes."""
    rows = [ops.reshape(x, (x.shape[0], x.shape[1] * x.shape[2])) for x in parts]
    pieces = ops.split(collective(_join(rows, 1)), 1, [row.shape[1] for row in rows])
    return [
        ops.reshape(piece, (collective.ranks, *x.shape[1:]))
        for piece, x in zip(pieces, parts, strict=True)
    ]


def _round(x: Value, axis: int, bits: int) -> _Rounded:
    total, length = ops.ReduceSum((axis,)).keeping_axes, x.shape[axis]
    if bits == 1:
        high = x >= 0
        highs = total(ops.cast(high, x.dtype))
        low_mean = total(ops.minimum(x, 0)) / ops.maximum(length - highs, 1)
        high_mean = total(ops.maximum(x, 0)) / ops.maximum(highs, 1)
        return _Rounded(ops.cast(high, DType.I32), [low_mean, high_mean])
    radius = ops.sqrt(total(x * x) / length) * DEVIATIONS
    step = _step(radius, bits)
    position = ops.Floor()((x + radius) / ops.select(step > 0, step, 1))
    return _Rounded(ops.cast(ops.Clamp()(position, 0, 2**bits - 1), DType.I32), [radius])


def _step(radius: Value, bits: int) -> Value:
    return radius * (2 / ((1 << bits) - 1))


def _restore(rounded: _Rounded, bits: int) -> Value:
    if bits == 1:
        return ops.select(rounded.codes > 0, rounded.levels[1], rounded.levels[0])
    (radius,) = rounded.levels
    return (ops.cast(rounded.codes, radius.dtype) + 0.5) * _step(radius, bits) - radius


def _pack(codes: Value, bits: int) -> Value:
    """A byte holds one code from each equal part of the last axis, so vectors need no shuffle."""
    parts = 8 // bits
    size = -(-codes.shape[2] // parts)
    packed, *others = ops.split(_filled(codes, 2, parts * size), 2, [size] * parts)
    for number, part in enumerate(others, 1):
        packed = packed | part * (1 << bits * number)
    return ops.cast(packed, DType.U8)


def _unpack(packed: Value, bits: int, length: int) -> Value:
    stripes, rows, size = packed.shape
    parts = 8 // bits
    wide = ops.reshape(ops.cast(packed, DType.I32), (stripes, rows, 1, size))
    codes = (wide >> ops.positions(parts, 2, 4) * bits) & (2**bits - 1)
    return ops.narrow(ops.reshape(codes, (stripes, rows, parts * size)), 2, 0, length)


def _striped(sheet: Sheet, grads: Sequence[Value]) -> Value:
    """Short columns are taken with their axes reversed, which is nearly how filters are stored."""
    pairs, room = zip(grads, sheet.counts, strict=True), sheet.ranks * sheet.width
    if not sheet.is_short:
        columns = _join([ops.reshape(x, (count, sheet.length)) for x, count in pairs], 0)
        return ops.reshape(_filled(columns, 0, room), sheet.striped(sheet.ranks))
    columns = _join([ops.reshape(_reversed(x), (sheet.length, count)) for x, count in pairs], 1)
    stripes = ops.reshape(_filled(columns, 1, room), (sheet.length, sheet.ranks, sheet.width))
    return ops.transpose(stripes, (1, 0, 2))


def _unstriped(sheet: Sheet, stripes: Value, shapes: Sequence[Shape]) -> list[Value]:
    room = sheet.ranks * sheet.width
    if not sheet.is_short:
        parts = ops.split(ops.reshape(stripes, (room, sheet.length)), 0, sheet.counts)
        return [ops.reshape(x, shape) for x, shape in zip(parts, shapes, strict=True)]
    columns = ops.reshape(ops.transpose(stripes, (1, 0, 2)), (sheet.length, room))
    parts = ops.split(columns, 1, sheet.counts)
    return [_reversed(ops.reshape(x, shape[::-1])) for x, shape in zip(parts, shapes, strict=True)]


def _reversed(x: Value) -> Value:
    return ops.transpose(x, range(x.rank)[::-1])


def _join(parts: Sequence[Value], axis: int) -> Value:
    return parts[0] if len(parts) == 1 else ops.Concat(axis)(*parts)


def _filled(x: Value, axis: int, length: int) -> Value:
    extra = length - x.shape[axis]
    return ops.pad(x, [(0, extra * (n == axis)) for n in range(x.rank)]) if extra else x
