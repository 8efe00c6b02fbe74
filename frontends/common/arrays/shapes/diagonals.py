"""Diagonals, triangles and bands of matrices."""

import itertools
import math
from typing import Literal

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, DType, Value
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.frontends.common.arrays.basics import grids, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.basics.numeric import Operand, as_value
from gradloom.frontends.common.arrays.basics.requirements import require_lengths, require_rank
from gradloom.frontends.common.arrays.shapes import creation, join_split, reshaping
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.known import Known

Alignment = Literal["RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"]
"""Where the shorter diagonals lie in their rows: those above the main one, then those below."""


def _masked(mask: Value, x: Value, other: Operand = 0) -> Value:
    return ops.select(mask, x, as_value(other, x.dtype))


def triangle(x: Value, offset: int = 0, upper: bool = False) -> Value:
    """Zeros outside it. A vector stands for each row of a square."""
    require_rank(x, 1)
    rows, columns = (x.shape * 2)[-2:]
    lower = grids.lower_triangle(rows, columns, offset - 1 if upper else offset)
    return ops.select(lower, as_value(0, x.dtype), x) if upper else _masked(lower, x)


def triangle_positions(
    rows: int, columns: int | None, offset: int, upper: bool, dtype: DType = DType.I64
) -> Value:
    """The rows of its elements, above their columns."""
    rows, columns = int(rows), int(rows if columns is None else columns)
    require_lengths(rows, columns)
    places = (np.triu_indices if upper else np.tril_indices)(rows, int(offset), columns)
    return Known(np.array(places, dtype.numpy))


def triangle_positions_in(x: Value, offset: int, upper: bool, dtype: DType) -> Value:
    if x.rank != 2:
        raise bad_value(f"a matrix is needed, not {x.type}")
    return triangle_positions(x.shape[0], x.shape[1], offset, upper, dtype)


def band(x: Value, below: Operand, above: Operand) -> Value:
    """Keeps so many diagonals on each side of the main one. A negative count keeps all."""
    require_rank(x, 2)
    rows, columns = map(creation.counting, x.shape[-2:])
    offsets = columns - numeric.expand(rows, 1)
    low, high = as_value(below, DType.I64), as_value(above, DType.I64)
    return _masked(((low < 0) | (-offsets <= low)) & ((high < 0) | (offsets <= high)), x)


def diagonal(x: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """As the last axis."""
    require_rank(x, 2)
    x = reshaping.move_axes(x, (axis1, axis2), (-2, -1))
    (rows, columns), row, column = x.shape[-2:], max(-offset, 0), max(offset, 0)
    count, first = max(min(rows - row, columns - column), 0), row * columns + column
    flat, lead = reshaping.flatten(x, -2), x.rank - 2
    if has_symbols((columns, first)):  # A slice's step must be a number.
        return ops.Gather(lead)(flat, creation.counting(count) * (columns + 1) + first)
    start, step = (*[0] * lead, first if count else 0), (*[1] * lead, columns + 1)
    return ops.Slice(start, step, (*x.shape[:lead], count))(flat)


def embed_diagonal(x: Value, offset: int = 0, axis1: int = -2, axis2: int = -1) -> Value:
    """Squares of zeros, with x's last axis on a diagonal."""
    require_rank(x, 1)
    side = x.shape[-1] + abs(offset)
    if offset:
        x = ops.pad(x, [*[(0, 0)] * (x.rank - 1), (max(offset, 0), max(-offset, 0))])
    squares = _masked(creation.eye(side, side, offset, DType.BOOL), numeric.expand(x, x.rank - 1))
    return reshaping.move_axes(squares, (-2, -1), (axis1, axis2))


def embed_flattened(x: Value, offset: int = 0) -> Value:
    return embed_diagonal(numeric.flat(x), offset)


def to_or_from_diagonal(x: Value, offset: int = 0) -> Value:
    """A square from a vector, or a vector from a matrix."""
    if x.rank not in (1, 2):
        raise bad_value(f"a vector or a matrix is needed, not {x.type}")
    return embed_diagonal(x, offset) if x.rank == 1 else diagonal(x, offset)


def embed_whole(x: Value) -> Value:
    """Has x's axes twice, and x's elements where the two sets of positions are equal."""
    return ops.reshape(embed_flattened(x), x.shape * 2)


def whole_diagonal(x: Value) -> Value:
    """The inverse of `embed_whole`."""
    half = x.shape[: x.rank // 2]
    if x.shape != half * 2:
        raise bad_value(f"the two halves of the shape of {x.type} differ")
    return ops.reshape(diagonal(ops.reshape(x, (math.prod(half),) * 2)), half)


def block_diagonal(*tensors: Value) -> Value:
    """Vectors count as rows."""
    if not tensors or any(x.rank > 2 for x in tensors):
        raise bad_value("the blocks of a diagonal must be one or more tensors of rank 2 or less")
    blocks = [reshaping.with_rank(x, 2) for x in tensors]
    ends = list(itertools.accumulate(x.shape[1] for x in blocks))
    rows = [
        ops.pad(x, [(0, 0), (end - x.shape[1], ends[-1] - end)])
        for x, end in zip(blocks, ends, strict=True)
    ]
    return join_split.concat(rows)


def _offset_range(offsets: Integers) -> tuple[int, int]:
    if len(offsets) not in (1, 2) or offsets[0] > offsets[-1]:
        raise bad_value(f"diagonals are one offset, or the lowest and the highest; not {offsets}")
    return offsets[0], offsets[-1]


def _packing(shape: Integers, offsets: Integers, align: str) -> tuple[Array, Integers]:
    """Where each element of a matrix lies among its packed diagonals, or -1; and their shape.

    The diagonals are rows of one length, the highest first. A single one is a vector.
    """
    (rows, columns), (low, high) = map(int, shape), _offset_range(offsets)
    if not all(-rows < offset < columns or offset == 0 for offset in (low, high)):
        raise bad_value(f"a matrix of {rows} by {columns} has no diagonals {low} to {high}")
    row, column = np.indices((rows, columns))
    offset = column - row
    longest = min(rows + min(high, 0), columns - max(low, 0))
    length = np.minimum(rows + np.minimum(offset, 0), columns - np.maximum(offset, 0))
    is_right = np.where(offset > 0, align.startswith("RIGHT"), align.endswith("RIGHT"))
    places = (high - offset) * longest + is_right * (longest - length) + np.minimum(row, column)
    packed = (longest,) if low == high else (high - low + 1, longest)
    return np.where((low <= offset) & (offset <= high), places, -1), packed


def _picked(x: Value, axes: int, places: Array, other: Operand) -> Value:
    """Elements of the last axes by their flat positions, and `other` for a position of -1."""
    found = ops.Gather(x.rank - axes)(reshaping.flatten(x, -axes), Known(np.maximum(places, 0)))
    return _masked(Known(places >= 0), found, other)


def pack_diagonals(
    x: Value, offsets: Integers = (0,), value: Operand = 0, align: Alignment = "RIGHT_LEFT"
) -> Value:
    """A range of each matrix's diagonals, the shorter ones padded with the value."""
    require_rank(x, 2)
    places, shape = _packing(x.shape[-2:], offsets, align)
    sources = np.full(math.prod(shape), -1)
    sources[places[places >= 0]] = np.flatnonzero(places >= 0)
    return _picked(x, 2, sources.reshape(shape), value)


def set_diagonals(
    x: Value, packed: Value, offsets: Integers = (0,), align: Alignment = "RIGHT_LEFT"
) -> Value:
    require_rank(x, 2)
    places, shape = _packing(x.shape[-2:], offsets, align)
    if packed.shape != (wanted := (*x.shape[:-2], *shape)):
        raise bad_value(f"these diagonals of {x.type} have shape {list(wanted)}, not {packed.type}")
    return _picked(ops.cast(packed, x.dtype), len(shape), places, x)


def unpack_diagonals(
    packed: Value,
    offsets: Integers = (0,),
    rows: int = -1,
    columns: int = -1,
    value: Operand = 0,
    align: Alignment = "RIGHT_LEFT",
) -> Value:
    """Matrices that have the value elsewhere. An extent of -1 is the least; two make a square."""
    low, high = _offset_range(offsets)
    require_rank(packed, axes := 1 if low == high else 2)
    least = packed.shape[-1] - min(high, 0), packed.shape[-1] + max(low, 0)
    if rows == columns == -1:
        rows = columns = max(least)
    sides = least[0] if rows == -1 else rows, least[1] if columns == -1 else columns
    background = creation.full((*packed.shape[:-axes], *sides), value, packed.dtype)
    return set_diagonals(background, packed, offsets, align)
