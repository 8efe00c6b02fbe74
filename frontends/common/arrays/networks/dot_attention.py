"""Scaled dot-product attention on (batch, heads, positions, features), and rotary positions."""

import functools
import math
from collections.abc import Sequence
from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.arrays.networks import dropping
from gradloom.frontends.common.arrays.shapes import join_split
from gradloom.frontends.common.script.location import bad_value

Layout = Literal["BSH", "SBH", "BSND", "BNSD"]
"""The order of batch, sequence, and heads (N) with their features (D), or those two joined (H)."""
_ORDERS = {"BSH": (0, 2, 1, 3), "SBH": (1, 2, 0, 3), "BSND": (0, 2, 1, 3), "BNSD": (0, 1, 2, 3)}


def split_heads(x: Value, layout: Layout, size: int) -> Value:
    """`size` is the number of features of one head."""
    if x.rank != len(layout) or not size or x.shape[-1] % size:
        raise bad_value(f"{x.type} is not in layout {layout}, with heads of {size} features")
    x = x if x.rank == 4 else ops.reshape(x, (*x.shape[:2], x.shape[2] // size, size))
    return x if layout == "BNSD" else ops.transpose(x, _ORDERS[layout])


def join_heads(x: Value, layout: Layout) -> Value:
    order = _ORDERS[layout]
    x = x if layout == "BNSD" else ops.transpose(x, [order.index(axis) for axis in range(4)])
    return x if len(layout) == 4 else ops.reshape(x, (*x.shape[:2], x.shape[2] * x.shape[3]))


def _for_each_head(x: Value, heads: int) -> Value:
    """Neighbouring heads of the query may share a key and a value."""
    batch, groups, *rest = x.shape
    if groups == heads:
        return x
    if not groups or heads % groups:
        raise bad_value(f"{heads} heads cannot share the {groups} of {x.type}")
    copies = ops.broadcast(numeric.expand(x, 2), (batch, groups, heads // groups, *rest))
    return ops.reshape(copies, (batch, heads, *rest))


def _bias(mask: Value, scores: Value) -> Value:
    if mask.rank > 4 or numeric.broadcast_shape(mask.shape, scores.shape) != scores.shape:
        raise bad_value(f"a mask of {mask.type} does not fit scores of shape {list(scores.shape)}")
    if mask.dtype.is_float:
        return ops.cast(mask, scores.dtype)
    return ops.select(numeric.truth(mask), numeric.as_value(-math.inf, scores.dtype), 0)


def _masked_softmax(scores: Value, masks: Sequence[Value]) -> Value:
    if not masks:
        return ops.softmax(scores, 3)
    bias = functools.reduce(ops.Add(), (_bias(mask, scores) for mask in masks))
    is_blind = ops.equal(
        numeric.reduce(ops.ReduceMax, ops.stop_gradient(bias), -1, True), -math.inf
    )
    return ops.select(is_blind, 0, ops.softmax(scores + ops.select(is_blind, 0, bias), 3))


def attend(
    query: Value,
    key: Value,
    value: Value,
    scale: Operand,
    masks: Sequence[Value],
    drop_rate: float,
    stream: RandomStream,
) -> tuple[Value, Value]:
    """The mixed values, and each key's share. A query that may see no key gets zeros.

    A mask of floats is added to the scaled scores. Any other hides a key where it is true.
    """
    fits = key.shape[:3] == value.shape[:3] and key.shape[::3] == query.shape[::3]
    if not fits:
        given = ", ".join(str(list(x.shape)) for x in (query, key, value))
        raise bad_value(f"the query, key and value do not match. By head they are {given}")
    dtype = numeric.promoted_type(query, key, value, 0.0)
    query, key, value = (numeric.widened(ops.cast(x, dtype)) for x in (query, key, value))
    key, value = (_for_each_head(x, query.shape[1]) for x in (key, value))
    scores = numeric.matmul(numeric.multiply(query, scale), key, transpose_b=True)
    shares = dropping.dropout(_masked_softmax(scores, masks), drop_rate, stream)
    return ops.cast(numeric.matmul(shares, value), dtype), ops.cast(shares, dtype)


def merge(
    prev_attn_out: Value,
    prev_softmax_max: Value,
    prev_softmax_sum: Value,
    cur_attn_out: Value,
    cur_softmax_max: Value,
    cur_softmax_sum: Value,
    layout: Literal["SBH", "TND"] = "SBH",
) -> tuple[Value, Value, Value]:
    """Attention to two sets of keys, from that to each and the statistics of its softmax."""
    top = ops.maximum(prev_softmax_max, cur_softmax_max)
    earlier = prev_softmax_sum * ops.exp(prev_softmax_max - top)
    later = cur_softmax_sum * ops.exp(cur_softmax_max - top)

    def part(out: Value, weight: Value) -> Value:
        share = ops.narrow(weight / (earlier + later), top.rank - 1, 0, 1)
        share = ops.transpose(share, (2, 0, 1, 3)) if layout == "SBH" else share
        by_head = numeric.reshape(out, (*share.shape[:-1], -1))
        return ops.reshape(numeric.multiply(by_head, share), out.shape)

    merged = part(prev_attn_out, earlier) + part(cur_attn_out, later)
    return ops.cast(merged, prev_attn_out.dtype), top, earlier + later


def outside_band(
    queries: int, keys: int, before: int | None, after: int, diagonal: Operand = 0
) -> Value:
    """A mask for all but the keys near each query's own, which is `diagonal` places on."""
    distance = ops.positions(keys, 3, 4, DType.I64) - ops.positions(queries, 2, 4, DType.I64)
    distance = numeric.subtract(distance, diagonal)
    return distance > after if before is None else (distance > after) | (distance < -before)


@numeric.in_float32
def rotate(x: Value, cos: Value, sin: Value, interleaved: bool = False) -> Value:
    """Turns pairs of features: neighbours, or else one from each half of the last axis."""
    x, cos, sin = numeric.floats(x, cos, sin)
    first, second = join_split.halves(x, -1)
    if interleaved:
        first, second = join_split.halves(ops.reshape(x, (*first.shape, 2)), -1)
    return x * cos + ops.reshape(ops.Concat(first.rank - 1)(-second, first), x.shape) * sin
