"""Losses that compare each element with its target."""

import math
from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.losses.loss_reduction import Reduction, reduced, weighted
from gradloom.frontends.common.arrays.networks.nonlinearities import softplus
from gradloom.frontends.common.arrays.statistics.reductions import total
from gradloom.frontends.common.script.location import bad_value

_HALF_LOG_TAU = math.log(math.tau) / 2


def _difference(x: Operand, target: Operand) -> Value:
    """As floats, since integers could wrap around."""
    return ops.Sub()(*numeric.floats(x, target))


@numeric.in_float32
def squared_error(x: Value, target: Operand, reduction: Reduction = "mean") -> Value:
    gap = _difference(x, target)
    return reduced(gap * gap, reduction)


@numeric.in_float32
def root_mean_squared_error(x: Value, target: Operand) -> Value:
    return ops.sqrt(squared_error(x, target))


@numeric.in_float32
def absolute_error(x: Value, target: Operand, reduction: Reduction = "mean") -> Value:
    return reduced(ops.Abs()(_difference(x, target)), reduction)


@numeric.in_float32
def smooth_l1(x: Value, target: Operand, beta: float = 1.0, reduction: Reduction = "none") -> Value:
    """Quadratic within `beta` of the target, and linear with slope 1 beyond."""
    if beta < 0:
        raise bad_value(f"'beta' must be at least 0, not {beta}")
    gap = ops.Abs()(_difference(x, target))
    if beta == 0:
        return reduced(gap, reduction)
    near, far = numeric.multiply(gap * gap, 0.5 / beta), numeric.subtract(gap, 0.5 * beta)
    return reduced(ops.select(numeric.less(gap, beta), near, far), reduction)


@numeric.in_float32
def huber(x: Value, target: Operand, reduction: Reduction = "mean", delta: float = 1.0) -> Value:
    """Half the square within `delta` of the target, and linear beyond."""
    if delta <= 0:
        raise bad_value(f"'delta' must be above 0, not {delta}")
    return numeric.multiply(smooth_l1(x, target, delta, reduction), delta)


@numeric.in_float32
def binary_cross_entropy(
    x: Value, target: Operand, weight: Operand | None = None, reduction: Reduction = "mean"
) -> Value:
    """Of probabilities."""
    x, target = numeric.floats(x, target)
    true, false = (ops.log(share + 1e-12) for share in (x, 1 - x))
    return reduced(weighted(-(target * true + (1 - target) * false), weight), reduction)


@numeric.in_float32
def sigmoid_cross_entropy(
    x: Value,
    target: Operand,
    weight: Operand | None = None,
    pos_weight: Operand | None = None,
    reduction: Reduction = "mean",
) -> Value:
    """Binary cross entropy of logits. `pos_weight` scales the term of the positive class."""
    x, target = numeric.floats(x, target)
    positive = numeric.multiply(weighted(target, pos_weight), softplus(-x))
    return reduced(weighted(numeric.add(positive, (1 - target) * softplus(x)), weight), reduction)


@numeric.in_float32
def multilabel_soft_margin(
    x: Value, target: Value, weight: Value | None = None, reduction: Reduction = "mean"
) -> Value:
    """Each sample's loss is the mean binary cross entropy of its logits."""
    losses = sigmoid_cross_entropy(x, target, weight, reduction="none")
    return reduced(numeric.mean(losses, -1, False), reduction)


@numeric.in_float32
def kl_divergence(
    x: Value,
    target: Value,
    reduction: Literal["none", "mean", "sum", "batchmean"] = "mean",
    log_target: bool = False,
) -> Value:
    """Of logarithms of probabilities from the target's probabilities."""
    x, target = numeric.floats(x, target)
    shares = ops.exp(target) if log_target else target
    # A class without a share adds nothing, even where its logarithm is minus infinity.
    absent = shares <= 0
    logarithms = (
        ops.select(absent, 0, target) if log_target else ops.log(ops.select(absent, 1, target))
    )
    losses = shares * (logarithms - ops.select(absent, 0, x))
    if reduction == "batchmean":
        return numeric.divide(total(losses), x.shape[0] if x.rank else 1)
    return reduced(losses, reduction)


@numeric.in_float32
def gaussian_likelihood(
    x: Value,
    target: Value,
    var: Value,
    full: bool = False,
    epsilon: float = 1e-6,
    reduction: Reduction = "mean",
) -> Value:
    """Minus its logarithm. `var` may lack the last axis, and `full` adds the constant term."""
    x, target, var = numeric.floats(x, target, var)
    var = numeric.expand(var, var.rank) if x.rank and var.shape == x.shape[:-1] else var
    var, gap = numeric.maximum(var, epsilon), x - target
    losses = 0.5 * (ops.log(var) + gap * gap / var)
    return reduced(losses + _HALF_LOG_TAU if full else losses, reduction)


@numeric.in_float32
def poisson_likelihood(
    x: Value,
    target: Value,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-8,
    reduction: Reduction = "mean",
) -> Value:
    """Minus its logarithm. `full` adds Stirling's estimate of log(target!)."""
    x, target = numeric.floats(x, target)
    losses = ops.exp(x) - target * x if log_input else x - target * ops.log(x + epsilon)
    if full:
        count = ops.select(target > 1, target, 1)
        stirling = (count + 0.5) * ops.log(count) - count + _HALF_LOG_TAU
        losses = losses + ops.select(target > 1, stirling, 0)
    return reduced(losses, reduction)


@numeric.in_float32
def dice(x: Value, target: Value, smooth: float = 1e-5, axes: tuple[int, ...] = ()) -> Value:
    """One less the overlap over some axes, by default all."""
    x, target = numeric.floats(x, target)
    if x.type.size != target.type.size:
        raise bad_value(f"the labels, {target.type}, do not match {x.type}")
    target = ops.reshape(target, x.shape)
    sizes = total(x * x, axes) + total(target * target, axes)
    return 1 - 2 * total(x * target, axes) / (sizes + smooth)
