"""How many edits turn one sequence of tokens into another."""

import math
from typing import NamedTuple

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType, Value
from gradloom.frontends.common.arrays import numeric


class Tokens(NamedTuple):
    columns: Value
    """(width, batch), of int32 that are not negative."""
    counts: Value


class Penalties(NamedTuple):
    substitution: float
    deletion: float
    insertion: float


def edits(first: Tokens, second: Tokens, penalties: Penalties) -> Value:
    """For each pair, on its cheapest alignment. Ties go to substitution, and then to insertion.

    Cell (i, j) of the usual table compares the first i tokens with the second's first j. The cells
    of one sum i + j do not depend on each other, so each turn makes such a diagonal, indexed by i.
    """
    width, batch = first.columns.shape
    own = ops.pad(ops.transpose(first.columns, (1, 0)), [(0, 0), (1, 0)])
    place, last_turn = ops.positions(width + 1, 1, 2), first.counts + second.counts

    def turn(carried: list[Value], slices: list[Value]) -> tuple[list[Value], list[Value]]:
        older_cost, older_count, cost, count, facing = carried
        facing = ops.select(place > 0, _moved(facing, 0), numeric.expand(slices[0], 1))
        is_same = ops.equal(own, facing) & (place > 0)
        across = _moved(older_cost, math.inf)
        replaced = across + penalties.substitution
        deleted, inserted = _moved(cost, math.inf) + penalties.deletion, cost + penalties.insertion
        replaces, deletes = (replaced <= deleted) & (replaced <= inserted), deleted < inserted

        def chosen(kept: Value, replacing: Value, deleting: Value, inserting: Value) -> Value:
            edited = ops.select(replaces, replacing, ops.select(deletes, deleting, inserting))
            return ops.select(is_same, kept, edited)

        so_far = _moved(older_count, 0)
        new_count = chosen(so_far, so_far + 1, _moved(count, 0) + 1, count + 1)
        new_count = ops.select(numeric.expand(slices[1] < last_turn, 1), new_count, count)
        return [cost, count, chosen(across, replaced, deleted, inserted), new_count, facing], []

    never = ops.full(TensorType(DType.F32, own.shape), math.inf)
    none = ops.full(own.type, 0)
    starts = [never, none, ops.select(place > 0, never, 0), none, none - 1]
    entering = ops.pad(second.columns, [(0, width), (0, 0)])
    (_, _, _, count, _), _ = ops.scan(turn, starts, [entering, ops.Iota(entering.shape[0])()])
    is_end = ops.equal(place, ops.reshape(first.counts, (batch, 1)))
    return ops.reduce_sum(ops.select(is_end, count, 0), [1])


def _moved(diagonal: Value, fill: float) -> Value:
    """At each i, the cell of i - 1."""
    return numeric.shifted(diagonal, 1, 1, fill)
