"""Losses."""

from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value, dims
from gradloom.frontends.common.arrays import numeric
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.ops.function import math_func, reduce_func
from gradloom.frontends.mindspore.ops.function._precision import in_float32
from gradloom.frontends.mindspore.ops.function.activation_func import log_softmax, relu, softplus
from gradloom.frontends.mindspore.ops.function.array_func import cast, reshape, select

_REDUCTIONS = ("none", "mean", "sum")


def _reduced(loss: Tensor, reduction: str) -> Tensor:
    chosen = checks.choice("reduction", reduction, _REDUCTIONS)
    if chosen == "none":
        return loss
    return reduce_func.mean(loss) if chosen == "mean" else reduce_func.sum(loss)


@operation
def _class_mask(logits: Value, labels: Value, axis: int, ignored: int | None = None) -> Value:
    """One-hot, in the logits' shape. A label that names no class stops the run."""
    axis = numeric.axis_of(axis, logits.rank)
    classes = logits.shape[axis]
    if labels.shape != logits.shape[:axis] + logits.shape[axis + 1 :]:
        raise bad_value(f"labels of {labels.type} do not match logits of {logits.type}")
    hot = ops.one_hot(labels, classes, axis)
    valid = ops.cast(labels, DType.U64) < classes  # A negative label becomes a huge one.
    if ignored is not None:
        valid = valid | ops.equal(ops.cast(labels, DType.I64), ignored)
    message = f"a label is negative or {classes} or more, but the network gives {classes} classes"
    if dims.is_symbolic(classes):
        message = "a label is negative, or beyond the classes that the network gives"
    ops.Check(message).emit(ops.reduce_all(valid))
    return hot


def _class_targets(logits: Tensor, labels: Tensor, axis: int) -> Tensor:
    return cast(_class_mask(logits, labels, axis), logits.dtype)


@operation
def _at_labels(x: Value, mask: Value, labels: Value, axis: int, ignored: int) -> Value:
    """For each label, that class's element of what broadcasts to its mask. 0 if it is ignored."""
    picked = ops.reduce_sum(ops.select(mask, x, 0), (axis,))
    return ops.select(ops.equal(ops.cast(labels, DType.I64), ignored), 0, picked)


@operation
def _softmax_cross_entropy(logits: Value, targets: Value) -> Value:
    wide = numeric.widened(logits)
    targets = ops.cast(targets, wide.dtype)
    if (
        targets.rank == logits.rank
        and targets.shape[1:] == logits.shape[1:]
        and targets.shape != logits.shape
        and targets.shape[:1] == (1,)
    ):
        targets = ops.broadcast(targets, logits.shape)
    return ops.cast(ops.SoftmaxCrossEntropy(logits.rank - 1)(wide, targets), logits.dtype)


def _class_loss(
    logarithms: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Tensor:
    axis = min(1, logarithms.ndim - 1)
    one = Tensor(1, logarithms.dtype)
    weights = one if weight is None else reshape(weight, -1, (1,) * (logarithms.ndim - axis - 1))
    spread = smoothing / logarithms.shape[axis]
    if target._type.dtype.is_float and target.shape == logarithms.shape:
        shares = target * (1 - smoothing) + spread
        # A class without a share must not turn a logarithm of minus infinity into NaN.
        terms = select(shares == 0, 0, logarithms) * shares * weights
        return _reduced(-reduce_func.sum(terms, axis), reduction)
    labels = _class_mask(logarithms, target, axis, ignore_index), target, axis, ignore_index
    terms = logarithms * weights
    losses = -_at_labels(terms, *labels)
    if smoothing != 0:
        everywhere = select(_at_labels(one, *labels) == 0, 0, reduce_func.sum(terms, axis))
        losses = losses * (1 - smoothing) - everywhere * spread
    if reduction != "mean":
        return _reduced(losses, reduction)
    total = reduce_func.sum(_at_labels(weights, *labels))
    return reduce_func.sum(losses) / select(total == 0, 1, total)


@in_float32
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    logarithms = log_softmax(input, min(1, input.ndim - 1))
    return _class_loss(logarithms, target, weight, ignore_index, reduction, label_smoothing)


@in_float32
def nll_loss(
    inputs: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    return _class_loss(inputs, target, weight, ignore_index, reduction, label_smoothing)


@operation
def _difference(input: Value, target: Value) -> Value:
    """As floats, since integers could wrap around."""
    return ops.Sub()(*numeric.floats(input, target))


@in_float32
def mse_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    return _reduced(math_func.square(_difference(input, target)), reduction)


@in_float32
def l1_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    return _reduced(abs(_difference(input, target)), reduction)


@in_float32
def smooth_l1_loss(
    input: Tensor, target: Tensor, beta: float = 1.0, reduction: str = "none"
) -> Tensor:
    gap = abs(_difference(input, target))
    return _reduced(select(gap < beta, gap * gap * (0.5 / beta), gap - 0.5 * beta), reduction)


@in_float32
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    return smooth_l1_loss(input, target, delta, reduction) * delta


@in_float32
def binary_cross_entropy(
    logits: Tensor, labels: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    """The first argument holds probabilities, whatever its name."""
    true, false = (math_func.log(x + 1e-12) for x in (logits, 1 - logits))
    losses = -(labels * true + (1 - labels) * false)
    return _reduced(losses if weight is None else losses * weight, reduction)


@in_float32
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    pos_weight: Any = None,
    reduction: str = "mean",
) -> Tensor:
    positive = target if pos_weight is None else target * pos_weight
    losses = positive * softplus(-input) + (1 - target) * softplus(input)
    return _reduced(losses if weight is None else losses * weight, reduction)


@in_float32
def kl_div(logits: Tensor, labels: Tensor, reduction: str = "mean") -> Tensor:
    # A class without a share adds nothing, even where its logarithm is minus infinity.
    absent = labels <= 0
    losses = labels * (math_func.log(select(absent, 1, labels)) - select(absent, 0, logits))
    if reduction == "batchmean":
        return reduce_func.sum(losses) / logits.shape[0]
    return _reduced(losses, reduction)


@in_float32
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    lengths = reduce_func.norm(x1, dim=dim) * reduce_func.norm(x2, dim=dim)
    return reduce_func.sum(x1 * x2, dim) / math_func.maximum(lengths, eps)


@in_float32
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    cosine = cosine_similarity(input1, input2)
    apart = select(target == -1, relu(cosine - margin), 0)
    return _reduced(select(target == 1, 1 - cosine, apart), reduction)


@in_float32
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    return _reduced(relu(margin - target * (input1 - input2)), reduction)


@in_float32
def soft_margin_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    return _reduced(softplus(-target * input), reduction)


@in_float32
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: Any = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    def distance(a: Tensor, b: Tensor) -> Tensor:
        return reduce_func._vector_norm(a - b + eps, p, -1, False)

    far = distance(anchor, negative)
    far = math_func.minimum(far, distance(positive, negative)) if swap else far
    return _reduced(relu(distance(anchor, positive) - far + margin), reduction)


publish(globals())
