"""Stable sorting and selection. NaN counts as the largest number, as in NumPy."""

import math

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Value, dims
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.trace import current_frame

_MOST_PICKED_ONE_BY_ONE = 16
_LONGEST_WRITTEN_OUT = 16
_LONGEST_SYMBOLIC = 1 << 29


def _power_of_two(length: int) -> int:
    size = 1 << max(dims.hint(length) - 1, 0).bit_length()
    # The comparisons hold, and are the guards for a symbolic length.
    return size if size // 2 < length <= size else 1


def _beyond_positions(length: int) -> int:
    """A power of two. For a symbolic length, the largest that leaves room in the ranks."""
    is_free = dims.is_symbolic(length) and length <= _LONGEST_SYMBOLIC
    return _LONGEST_SYMBOLIC if is_free else _power_of_two(length)


def _extended(keys: Value, size: int, fill: float) -> Value:
    """Along the last axis."""
    *batch, length = keys.shape
    if not dims.is_symbolic(length):
        filler = ops.full(keys.type.with_shape((*batch, size - length)), fill)
        return ops.Concat(len(batch))(keys, filler)
    padded = ops.pad(keys, [*[(0, 0)] * len(batch), (0, size - length)])
    return ops.select(ops.Iota(size)() < length, padded, fill)


def _ranked(keys: Value, axis: int, descending: bool) -> tuple[Value, Value]:
    """Keys without NaN, and ranks that break their ties, lowest first.

    A rank's low bits are its position. NaN becomes infinity, with a rank that puts it beyond that.
    """
    ranks = ops.broadcast(ops.positions(keys.shape[axis], axis, keys.rank), keys.shape)
    if not keys.dtype.is_float:
        return keys, ranks
    is_number, size = ops.equal(keys, keys), _beyond_positions(keys.shape[axis])
    beyond = ranks - size if descending else ranks + size
    return ops.select(is_number, keys, math.inf), ops.select(is_number, ranks, beyond)


def _exchanged(pairs: list[Value], partner: Value, flips: Value, descending: bool) -> list[Value]:
    """One stage of the network. Of two partners, the one that flips takes the later pair."""
    (keys, ranks), gather = pairs, ops.Gather(pairs[0].rank - 1)
    other, other_ranks = gather(keys, partner), gather(ranks, partner)
    ahead = other > keys if descending else other < keys
    swap = (ahead | (ops.equal(other, keys) & (other_ranks < ranks))) ^ flips
    return [ops.select(swap, other, keys), ops.select(swap, other_ranks, ranks)]


def _network(keys: Value, ranks: Value, descending: bool) -> Value:
    """The sorted ranks. In a graph a long network is a loop, or it would be slow to compile."""
    size, pairs = keys.shape[-1], [keys, ranks]
    stages = [(2 << n, 1 << n - m) for n in range(size.bit_length() - 1) for m in range(n + 1)]
    if size <= _LONGEST_WRITTEN_OUT or not current_frame():
        lanes = np.arange(size, dtype=np.int32)
        for block, gap in stages:
            flips = Known(((lanes & block) == 0) != ((lanes & gap) == 0))
            pairs = _exchanged(pairs, Known(lanes ^ np.int32(gap)), flips, descending)
        return pairs[1]

    def turn(pairs: list[Value], stage: list[Value]) -> tuple[list[Value], list[Value]]:
        lanes, (block, gap) = ops.Iota(size)(), stage
        flips = ops.equal(lanes & block, 0) ^ ops.equal(lanes & gap, 0)
        return _exchanged(pairs, lanes ^ gap, flips, descending), []

    columns = [Known(np.array(column, np.int32)) for column in zip(*stages, strict=True)]
    return ops.scan(turn, pairs, columns)[0][1]


def argsort(x: Value, axis: int, descending: bool) -> Value:
    """As int32. A bitonic network sorts (key, rank) pairs along the last axis."""
    keys = numeric.move_axis(ops.stop_gradient(numeric.numbers(x)[0]), axis, x.rank - 1)
    *batch, length = keys.shape
    size = _power_of_two(length)
    last = (ops.ReduceMax(()) if descending else ops.ReduceMin(())).identity(keys.dtype)
    last = math.nan if last == math.inf else last
    keys, ranks = _ranked(_extended(keys, size, last), len(batch), descending)
    ranks = _network(keys, ranks, descending)
    places = ops.narrow(ranks, len(batch), 0, length) & size - 1
    return numeric.move_axis(places, len(batch), axis)


def top_positions(x: Value, count: int, axis: int, largest: bool) -> Value:
    if not 0 < count <= x.shape[axis]:
        raise bad_value(f"cannot take the top {count} along axis {axis} of {x.type}")
    if dims.is_symbolic(count) or count > _MOST_PICKED_ONE_BY_ONE:
        return ops.narrow(argsort(x, axis, largest), axis, 0, count)
    extreme = (ops.ReduceMax if largest else ops.ReduceMin)((axis,))
    keys, ranks = _ranked(ops.stop_gradient(numeric.numbers(x)[0]), axis, largest)
    size, found = _beyond_positions(x.shape[axis]), []
    free: Value = Known(np.array(True))
    for _ in range(count):
        best = extreme.keeping_axes(ops.select(free, keys, extreme.identity(keys.dtype)))
        wins = free & ops.equal(keys, best)
        found.append(ops.ReduceMin((axis,)).keeping_axes(ops.select(wins, ranks, 2 * size)))
        free = free & ~ops.equal(ranks, found[-1])
    return ops.Concat(axis)(*found) & size - 1
