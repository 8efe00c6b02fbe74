"""Random orders, and random choices among classes or positions."""

import math

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType, Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extent
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.arrays.basics.requirements import require_all, require_count, whole
from gradloom.frontends.common.arrays.sampling.distributions import open_uniform
from gradloom.frontends.common.arrays.statistics import cumulative, searching, sorting
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.counts import counted
from gradloom.frontends.common.tracing.executables import contents


def permutation(stream: RandomStream, n: Extent, dtype: DType = DType.I64) -> Value:
    whole("n", n, 0)
    return ops.cast(sorting.argsort(stream.uniform((n,)), 0, descending=False), dtype)


def shuffled(stream: RandomStream, x: Value) -> Value:
    """Along the first axis."""
    return ops.Gather()(x, permutation(stream, x.shape[0], DType.I32)) if x.rank else x


def _true_ones_first(stream: RandomStream, mask: Value, count: int) -> Value:
    """Positions in a vector: those where it is true in a random order, and then the others."""
    keys = ops.select(mask, stream.uniform(mask.shape), 2)
    return sorting.top_positions(keys, count, 0, largest=False)


def padded_permutation(
    stream: RandomStream, n: Value, max_length: int, pad: int, dtype: DType
) -> Value:
    """Of as many numbers as a tensor says, followed by `pad`."""
    whole("max_length", max_length)
    n = ops.reshape(indexing.positions_of(n), ())
    require_all((n >= 0) & (n <= max_length), f"'n' must be from 0 to {max_length}")
    is_used = ops.Iota(max_length, DType.I64)() < n
    return ops.cast(ops.select(is_used, _true_ones_first(stream, is_used, max_length), pad), dtype)


def among_true(stream: RandomStream, x: Value, count: int) -> tuple[Value, Value]:
    """Coordinates of distinct true elements, a row for each, and which rows have one."""
    whole("count", count)
    if not x.rank:
        raise bad_value("the mask must have at least one axis")
    mask = numeric.flat(numeric.truth(x))
    mask = ops.pad(mask, [(0, count - x.type.size)]) if x.type.size < count else mask
    places = _true_ones_first(stream, mask, count)
    is_found = ops.Gather()(mask, places)
    places = numeric.expand(ops.select(is_found, places, 0), 1)
    strides = (math.prod(x.shape[axis + 1 :]) for axis in range(x.rank))
    columns = (
        numeric.remainder(numeric.floor_divide(places, stride), extent)
        for stride, extent in zip(strides, x.shape, strict=True)
    )
    return ops.Concat(1)(*columns), is_found


def _arrivals(stream: RandomStream, weights: Value) -> Value:
    """When each class would first be drawn, if draws came at random times, at its weight's rate.

    Their order is that of drawing without replacement.
    """
    return -ops.log(open_uniform(stream, weights.shape)) / ops.Abs()(weights)


def _with_replacement(stream: RandomStream, weights: Value, count: int) -> Value:
    bounds = cumulative.cumulative_sum(weights, -1)
    total = ops.narrow(bounds, bounds.rank - 1, bounds.shape[-1] - 1, 1)
    points = open_uniform(stream, (*weights.shape[:-1], count)) * total
    return searching.search_sorted(bounds, points, right=True)


def multinomial(
    stream: RandomStream,
    weights: Value,
    count: Extent,
    replacement: bool = True,
    dtype: DType = DType.I32,
) -> Value:
    """Classes, drawn in proportion to a vector of weights or to each row of a matrix."""
    require_count("number of samples", count)
    if weights.rank not in (1, 2) or not weights.shape[-1]:
        raise bad_value(f"the weights must be a vector or a matrix, not {weights.type}")
    weights, axis = ops.stop_gradient(ops.cast(weights, DType.F64)), weights.rank - 1
    total = ops.ReduceSum((axis,)).keeping_axes(weights)
    require_all(
        (weights >= 0) & (total > 0) & (total < math.inf),
        "the weights must be finite and not negative, and have a positive sum",
    )
    if replacement:
        return ops.cast(_with_replacement(stream, weights, count), dtype)
    if count > weights.shape[-1]:
        raise bad_value(f"cannot draw {count} of {weights.shape[-1]} classes without replacement")
    return ops.cast(sorting.top_positions(_arrivals(stream, weights), count, axis, False), dtype)


def categorical(
    stream: RandomStream, logits: Value, count: Extent, dtype: DType = DType.I64
) -> Value:
    """Classes, drawn with replacement by the softmax of each row."""
    if logits.rank != 2:
        raise bad_value(f"the logits must be a matrix, not {logits.type}")
    logits = ops.cast(logits, DType.F64)
    weights = ops.exp(logits - ops.ReduceMax((1,)).keeping_axes(logits))
    return multinomial(stream, weights, count, dtype=dtype)


def _require_labels(true_classes: Value, num_true: int) -> None:
    if true_classes.rank != 2 or true_classes.shape[1] != num_true:
        raise bad_value(f"the true classes must have {num_true} columns, not {true_classes.type}")


def candidates(
    stream: RandomStream,
    true_classes: Value,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    remove_accidental_hits: bool = False,
    log_uniform: bool = False,
) -> tuple[Value, Value, Value]:
    """Classes for a sampled loss, and how often the true ones and those are expected to be drawn.

    With `log_uniform`, the chance of class n is in proportion to log((n + 2) / (n + 1)).
    """
    _require_labels(true_classes, num_true)
    whole("range_max", range_max, num_sampled if unique else 1)
    whole("num_sampled", num_sampled)

    def chance(classes: Value) -> Value:
        if not log_uniform:
            return ops.full(TensorType(DType.F64, classes.shape), 1 / range_max)
        return ops.Log1p()(1 / (ops.cast(classes, DType.F64) + 1)) / math.log(range_max + 1)

    weights = chance(ops.Iota(range_max)())
    if remove_accidental_hits:
        hits = indexing.occurrences(indexing.positions_of(true_classes), range_max)
        weights = ops.select(hits > 0, 0, weights)
    if unique and log_uniform:
        arrivals = _arrivals(stream, weights)
        drawn = sorting.top_positions(arrivals, num_sampled, 0, largest=False)
        draws = ops.ReduceMax((0,))(ops.Gather()(arrivals, drawn))
        counts = (-ops.Expm1()(-chance(x) * draws) for x in (true_classes, drawn))
    else:
        drawn = multinomial(stream, weights, num_sampled, replacement=not unique)
        counts = (chance(x) * num_sampled for x in (true_classes, drawn))
    of_true, of_drawn = (ops.cast(x, DType.F32) for x in counts)
    return ops.cast(drawn, true_classes.dtype), of_true, of_drawn


def accidental_hits(true_classes: Value, sampled: Value, num_true: int = 1) -> list[Value]:
    """For each candidate that is a true class: the row, its position and a logit that masks it."""
    _require_labels(true_classes, num_true)
    if sampled.rank != 1:
        raise bad_value(f"the candidates must be a vector, not {sampled.type}")
    rows, _, positions = np.nonzero(contents(true_classes)[..., None] == contents(sampled))
    logits = np.full(len(rows), np.finfo(np.float32).min, np.float32)
    return counted(rows.astype(np.int32), positions.astype(sampled.dtype.numpy), logits)
