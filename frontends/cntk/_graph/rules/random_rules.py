"""Dropout, random tensors, and random choices among classes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, TensorType, Value
from gradloom.compiler.ops.type_rules import require
from gradloom.frontends.cntk._graph.rules.registry import Context, rule
from gradloom.frontends.common.arrays.basics.requirements import check_all
from gradloom.frontends.common.arrays.sampling.random_choices import multinomial

_BELOW_ALL_DRAWS = 2.0**-25
"""It stands in for a draw of 0, whose logarithm is infinite."""
_BISECTIONS, _WIDEST_LOG_RATIO = 28, 64.0


@rule("Dropout")
def dropout(context: Context, x: Value, rate: float, seed: int | None) -> Value:
    if not context.training or not rate:
        return x
    return ops.select(context.uniform(x.shape) >= rate, x * (1 / (1 - rate)), 0)


def _normal(context: Context, shape: Shape) -> Value:
    """By the Box-Muller transform, of neighbours in the stream."""
    pairs = ops.split(context.uniform((*shape, 2)), len(shape), [1, 1])
    radius, angle = (ops.reshape(x, shape) for x in pairs)
    return ops.sqrt(ops.log(1 - radius) * -2) * ops.Cos()(angle * math.tau)


def _gumbel(context: Context, shape: Shape) -> Value:
    return -ops.log(-ops.log(ops.maximum(context.uniform(shape), _BELOW_ALL_DRAWS)))


_STANDARD: dict[str, Callable[[Context, Shape], Value]] = {"normal": _normal, "gumbel": _gumbel}


@rule("RandomDistribution")
def distribution(
    context: Context, *like: Value, kind: str, args: Sequence[float], shape: Shape = (), **_: Any
) -> Value:
    shape, dtype = like[0].shape if like else (1, *shape), DType.of(context.node.outputs[0].dtype)
    if kind == "bernoulli":
        return ops.cast(context.uniform(shape) < args[0], dtype)
    if kind == "uniform":
        low, high = args
        drawn = ops.cast(context.uniform(shape), dtype) * (high - low) + low
        return ops.select(drawn < high, drawn, low)  # Rounding may have taken it there.
    require(kind in _STANDARD, f"there is no distribution '{kind}'")
    location, scale = args
    return ops.cast(_STANDARD[kind](context, shape), dtype) * scale + location


def _row_sums(x: Value) -> Value:
    return ops.ReduceSum((1,)).keeping_axes(x)


def _chances(weights: Value, count: int, duplicates: bool) -> Value:
    """That each class comes up in one draw, as a float64 row for each sample."""
    rows, classes = weights.shape[0], weights.shape[-1]
    require(weights.rank > 1 and math.prod(weights.shape[1:-1]) == 1, "needs a vector of weights")
    require(count > 0, "num_samples must be positive")
    require(duplicates or count <= classes, f"cannot draw {count} distinct classes of {classes}")
    weights = ops.cast(ops.stop_gradient(ops.reshape(weights, (rows, classes))), DType.F64)
    positive = _row_sums(ops.cast(weights > 0, DType.I32))
    check_all(
        (weights >= 0) & (positive >= (1 if duplicates else count)),
        "the sampling weights must not be negative, and must be positive for enough classes",
    )
    return weights / _row_sums(weights)


@rule("RandomSample")
def sample(context: Context, weights: Value, count: int, duplicates: bool, **_: Any) -> Value:
    drawn = multinomial(context.stream(), _chances(weights, count, duplicates), count, duplicates)
    return context.one_hot(drawn, weights.shape[-1])


@rule("RandomSampleInclusionFrequency")
def inclusion(_: Context, weights: Value, count: int, duplicates: bool, **unused: Any) -> Value:
    chances = _chances(weights, count, duplicates)
    expected = chances * count if duplicates else _among_distinct(chances, count)
    return ops.reshape(ops.cast(expected, weights.dtype), weights.shape)


def _among_distinct(chances: Value, count: int) -> Value:
    """That each class comes up in as many draws as are expected to give `count` distinct ones.

    The logarithm of that number is found by bisection.
    """
    log_missed = ops.Log1p()(-chances)

    def seen(log_draws: Value) -> Value:
        return -ops.Expm1()(log_missed * ops.exp(log_draws))

    def halve(bounds: list[Value], _: list[Value]) -> tuple[list[Value], list[Value]]:
        low, width = bounds[0], bounds[1] / 2
        is_too_few = _row_sums(seen(low + width)) < count
        return [ops.select(is_too_few, low + width, low), width], []

    column = TensorType(DType.F64, (chances.shape[0], 1))
    start = [ops.full(column, x) for x in (math.log(count), _WIDEST_LOG_RATIO)]
    (log_draws, _), _ = ops.scan(halve, start, [], length=_BISECTIONS)
    return seen(log_draws)
