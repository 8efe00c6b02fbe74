"""Reductions, and what is made of them."""

import math
from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.compiler.ops.type_rules import require
from gradloom.frontends.cntk._graph.rules.registry import Context, rule, static_axis
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.common.arrays.shapes.reshaping import as_rows

_PLAIN = {"Sum": ops.ReduceSum, "Mean": ops.ReduceSum, "Prod": ops.ReduceProd}
_EXTREMES: dict[str, type[ops.ReduceExtreme]] = {"Max": ops.ReduceMax, "Min": ops.ReduceMin}


@rule("ReduceElements")
def reduce(context: Context, x: Value, how: str, axes: Sequence[int | Axis], keep: bool) -> Value:
    everything = Axis.all_axes() in axes
    whole = everything or Axis.all_static_axes() in axes
    for axis in axes:
        require(not isinstance(axis, Axis) or not axis.is_sequence_axis, "use sequence.reduce_sum")
    static = range(1, x.rank) if whole else [static_axis(a, x) for a in axes if isinstance(a, int)]
    reduced = (*[0] * (everything or Axis.default_batch_axis() in axes), *sorted(set(static)))
    kept = [1 if n in reduced else extent for n, extent in enumerate(x.shape)]
    shape = [e for n, e in enumerate(kept) if n == 0 or n not in reduced or (keep and not whole)]
    return ops.reshape(_reduced(context, x, how, reduced), shape)


def _reduced(context: Context, x: Value, how: str, axes: tuple[int, ...]) -> Value:
    if how in _PLAIN:
        total = _PLAIN[how](axes)(x)
        return total / math.prod(x.shape[n] for n in axes) if how == "Mean" else total
    if how in ("Argmax", "Argmin"):
        require(len(axes) <= 1 or axes == tuple(range(1, x.rank)), "takes one axis, or all")
        flat, axis = (x, axes[0]) if len(axes) == 1 else (as_rows(x), 1)
        return ops.cast(ops.position_of(flat, _EXTREMES[how[3:].title()]((axis,))), x.dtype)
    require(how in (*_EXTREMES, "LogSum"), f"there is no reduction '{how}'")
    fixed, summing = ops.stop_gradient(x), ops.ReduceSum(axes)
    extreme = _EXTREMES.get(how, ops.ReduceMax)(axes).keeping_axes(fixed)
    if how == "LogSum":
        return extreme + ops.log(summing.keeping_axes(ops.exp(x - extreme)))
    if not context.training:
        return extreme
    # This adds zero, and gives every tied extreme the whole gradient.
    return extreme + summing.keeping_axes(ops.select(ops.equal(fixed, extreme), x - fixed, 0))


@rule("Softmax")
def softmax(_: Context, x: Value) -> Value:
    return ops.reshape(ops.softmax(as_rows(x), 1), x.shape)


@rule("LogSoftmax")
def log_softmax(_: Context, x: Value) -> Value:
    return ops.reshape(ops.LogSoftmax(1)(as_rows(x)), x.shape)


@rule("Hardmax")
def hardmax(_: Context, x: Value) -> Value:
    rows = as_rows(x)
    first = ops.one_hot(ops.position_of(rows, ops.ReduceMax((1,))), rows.shape[1], 1)
    return ops.reshape(ops.cast(first, x.dtype), x.shape)


def cosine(a: Value, b: Value) -> Value:
    """Along the last axis. It is 0 beside a vector of zeros."""
    both, first, second = (ops.reduce_sum(x * y, [a.rank - 1]) for x, y in ((a, b), (a, a), (b, b)))
    is_void = ops.equal(first, 0) | ops.equal(second, 0)
    first, second = (ops.sqrt(ops.select(is_void, 1, x)) for x in (first, second))
    return ops.select(is_void, 0, both / (first * second))


@rule("CosDistance")
def cosine_of_samples(_: Context, a: Value, b: Value) -> Value:
    return cosine(as_rows(a), as_rows(b))


@rule("CrossEntropyWithSoftmax", axes=lambda _: ())
def total_cross_entropy(context: Context, scores: Value, labels: Value) -> Value:
    """Of the whole batch. Only models that were converted from BrainScript have it."""
    scores, labels = as_rows(scores), as_rows(labels)
    normalizer = reduce(context, scores, "LogSum", [0], True)
    return ops.reshape(ops.reduce_sum(labels * (normalizer - scores)), (1,))


@rule("SquaredError", axes=lambda _: ())
def total_squared_error(_: Context, x: Value, target: Value) -> Value:
    """Of the whole batch, likewise."""
    gap = as_rows(x) - as_rows(target)
    return ops.reshape(ops.reduce_sum(gap * gap), (1,))


@rule("ClassificationError")
def top_errors(_: Context, scores: Value, labels: Value, top: Value | None = None) -> Value:
    """How many of the batch's labels are not among the highest scores."""
    scores, labels = as_rows(scores), as_rows(labels)
    wanted = ops.reshape(ops.position_of(labels, ops.ReduceMax((1,))), (labels.shape[0], 1))
    place, summing = ops.positions(scores.shape[1], 1, 2), ops.ReduceSum((1,))
    own = summing.keeping_axes(ops.select(ops.equal(place, wanted), scores, 0))
    ahead = (scores > own) | (ops.equal(scores, own) & (place < wanted))
    misses = summing(ops.cast(ahead, scores.dtype)) >= (ops.reshape(top, ()) if top else 1)
    return ops.reshape(ops.reduce_sum(ops.cast(misses, scores.dtype)), (1,))
