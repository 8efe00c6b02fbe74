"""Losses that keep scores or embeddings a margin apart."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.losses.loss_reduction import Reduction, reduced
from gradloom.frontends.common.arrays.networks.nonlinearities import relu, softplus
from gradloom.frontends.common.arrays.statistics.norms import cosine_similarity, vector_norm
from gradloom.frontends.common.script.location import bad_value


@numeric.in_float32
def cosine_embedding(
    a: Value, b: Value, target: Value, margin: float = 0.0, reduction: Reduction = "mean"
) -> Value:
    """A target of 1 draws two rows together, and one of -1 pushes their cosine below `margin`."""
    if not -1 <= margin <= 1:
        raise bad_value(f"'margin' must be from -1 to 1, not {margin}")
    cosine = cosine_similarity(a, b, (min(1, a.rank - 1),))
    apart = ops.select(numeric.equal(target, -1), relu(numeric.subtract(cosine, margin)), 0)
    return reduced(ops.select(numeric.equal(target, 1), 1 - cosine, apart), reduction)


@numeric.in_float32
def margin_ranking(
    a: Value, b: Value, target: Operand, margin: float = 0.0, reduction: Reduction = "mean"
) -> Value:
    """The target is 1 where the first should be larger, and -1 where the second should."""
    a, b, target, gap = numeric.floats(a, b, target, margin)
    return reduced(relu(gap - target * (a - b)), reduction)


@numeric.in_float32
def soft_margin(x: Value, target: Value, reduction: Reduction = "mean") -> Value:
    """The logistic loss, for targets of 1 and -1."""
    x, target = numeric.floats(x, target)
    return reduced(softplus(-target * x), reduction)


@numeric.in_float32
def hinge_embedding(
    x: Value, target: Value, margin: float = 1.0, reduction: Reduction = "mean"
) -> Value:
    """Of distances, which a target of 1 shrinks and one of -1 pushes beyond `margin`."""
    x, target, gap = numeric.floats(x, target, margin)
    return reduced(ops.select(target > 0, x, ops.select(target < 0, relu(gap - x), 0)), reduction)


@numeric.in_float32
def triplet_hinge(
    near: Value, far: Value, other_far: Value | None, margin: Operand, reduction: Reduction
) -> Value:
    """From the distances to the positive sample and to the negative one, the lesser of two."""
    far = far if other_far is None else numeric.minimum(far, other_far)
    return reduced(relu(numeric.add(numeric.subtract(near, far), margin)), reduction)


def pair_distance(a: Value, b: Value, p: float = 2, epsilon: float = 1e-6) -> Value:
    """Along the last axis."""
    return vector_norm(numeric.add(ops.Sub()(*numeric.floats(a, b)), epsilon), p, (-1,))


@numeric.in_float32
def triplet_margin(
    anchor: Value,
    positive: Value,
    negative: Value,
    margin: Operand = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: Reduction = "mean",
) -> Value:
    """With `swap`, the positive sample stands for the anchor if it is nearer to the negative."""
    near, far = (pair_distance(anchor, x, p, epsilon) for x in (positive, negative))
    other_far = pair_distance(positive, negative, p, epsilon) if swap else None
    return triplet_hinge(near, far, other_far, margin, reduction)
