"""Losses of scores for classes, whose targets are class numbers or shares."""

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value, dims
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.arrays.basics.requirements import check_all
from gradloom.frontends.common.arrays.losses.loss_reduction import Reduction, reduced, weighted
from gradloom.frontends.common.arrays.networks.nonlinearities import log_softmax, relu
from gradloom.frontends.common.arrays.statistics import sorting
from gradloom.frontends.common.arrays.statistics.reductions import total
from gradloom.frontends.common.script.location import bad_value


def class_mask(logits: Value, labels: Value, axis: int, ignored: int | None = None) -> Value:
    """One-hot, in the logits' shape. A label that names no class stops the run."""
    axis = numeric.axis_of(axis, logits.rank)
    if not logits.rank or labels.shape != logits.shape[:axis] + logits.shape[axis + 1 :]:
        raise bad_value(f"labels of {labels.type} do not match logits of {logits.type}")
    classes = logits.shape[axis]
    hot = ops.one_hot(labels, classes, axis)
    valid = ops.cast(labels, DType.U64) < classes  # A negative label becomes a huge one.
    if ignored is not None:
        valid = valid | ops.equal(ops.cast(labels, DType.I64), ignored)
    message = f"a label is negative or {classes} or more, but the network gives {classes} classes"
    if dims.is_symbolic(classes):
        message = "a label is negative, or beyond the classes that the network gives"
    check_all(valid, message)
    return hot


def class_targets(logits: Value, labels: Value, ignored: int | None = None) -> Value:
    """Shares along the last axis."""
    return ops.cast(class_mask(logits, labels, -1, ignored), logits.dtype)


def softmax_cross_entropy(logits: Value, targets: Value) -> Value:
    """Along the last axis. One row of targets may serve the whole batch."""
    wide = numeric.widened(logits)
    targets = ops.cast(targets, wide.dtype)
    if logits.rank and targets.shape != logits.shape and targets.shape == (1, *logits.shape[1:]):
        targets = ops.broadcast(targets, logits.shape)
    return ops.cast(ops.SoftmaxCrossEntropy(logits.rank - 1)(wide, targets), logits.dtype)


def _class_axis(x: Value) -> int:
    if not x.rank:
        raise bad_value(f"the scores, {x.type}, have no axis of classes")
    return min(1, x.rank - 1)


def _class_weights(x: Value, weight: Value | None) -> Value:
    """In a shape that broadcasts to the scores."""
    if weight is None:
        return numeric.as_value(1, x.dtype)
    axis = _class_axis(x)
    if weight.type.size != x.shape[axis] and weight.type.size != 1:
        raise bad_value(f"the weights, {weight.type}, do not match the classes of {x.type}")
    return ops.reshape(weight, (weight.type.size, *(1,) * (x.rank - axis - 1)))


class _Labels:
    """Class numbers, for scores whose classes lie along their second or only axis."""

    def __init__(self, scores: Value, labels: Value, ignored: int | None = None) -> None:
        self._axis, self._ignored = _class_axis(scores), ignored
        is_single = scores.rank == 1 and labels.shape == (1,)
        self._labels = ops.reshape(labels, ()) if is_single else labels
        self.mask = class_mask(scores, self._labels, self._axis, ignored)

    def pick(self, x: Value) -> Value:
        """For each label, that class's element of what broadcasts to the scores. 0 if ignored."""
        picked = ops.reduce_sum(ops.select(self.mask, x, 0), (self._axis,))
        if self._ignored is None:
            return picked
        return ops.select(ops.equal(ops.cast(self._labels, DType.I64), self._ignored), 0, picked)


@numeric.in_float32
def negative_likelihood(
    x: Value,
    target: Value,
    weight: Value | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Value:
    """Of logarithms of probabilities. The mean over class numbers divides by their weights."""
    if not 0 <= label_smoothing <= 1:
        raise bad_value(f"'label_smoothing' must be from 0 to 1, not {label_smoothing}")
    (x,) = numeric.floats(x)
    axis, weights = _class_axis(x), _class_weights(x, weight)
    spread = numeric.divide(numeric.as_value(label_smoothing, x.dtype), x.shape[axis])
    if target.dtype.is_float and target.shape == x.shape:
        shares = numeric.add(weighted(target, 1 - label_smoothing), spread)
        # A class without a share must not turn a logarithm of minus infinity into NaN.
        terms = weighted(weighted(ops.select(ops.equal(shares, 0), 0, x), shares), weights)
        return reduced(-total(terms, (axis,)), reduction)
    labels, terms = _Labels(x, target, ignore_index), weighted(x, weights)
    losses = -labels.pick(terms)
    if label_smoothing != 0:
        is_ignored = ops.equal(labels.pick(numeric.as_value(1, x.dtype)), 0)
        everywhere = ops.select(is_ignored, 0, total(terms, (axis,)))
        losses = weighted(losses, 1 - label_smoothing) - weighted(everywhere, spread)
    if reduction != "mean":
        return reduced(losses, reduction)
    count = total(labels.pick(weights))
    return numeric.divide(total(losses), ops.select(ops.equal(count, 0), 1, count))


def total_weight(x: Value, target: Value, weight: Value, ignore_index: int) -> Value:
    """What the mean of `negative_likelihood` divides by."""
    return total(_Labels(x, target, ignore_index).pick(_class_weights(x, weight)))


@numeric.in_float32
def cross_entropy(
    x: Value,
    target: Value,
    weight: Value | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Value:
    """Of logits. The mean over class numbers divides by their weights."""
    logarithms = log_softmax(x, (_class_axis(x),))
    return negative_likelihood(logarithms, target, weight, ignore_index, reduction, label_smoothing)


@numeric.in_float32
def focal(
    x: Value,
    target: Value,
    weight: Value | None = None,
    gamma: float = 2.0,
    reduction: Reduction = "mean",
) -> Value:
    """The target is (batch, 1, ...) class numbers, or shares in the logits' shape."""
    if x.rank < 2 or target.rank != x.rank or target.shape[1] not in (1, x.shape[1]):
        raise bad_value(f"labels of {target.type} do not match logits of {x.type}")
    x, target = (numeric.reshape(part, (*part.shape[:2], -1)) for part in (x, target))
    logarithms = log_softmax(x, (1,))
    weights = _class_weights(logarithms, weight)
    if are_numbers := target.shape[1] == 1:
        places = indexing.strict_positions(ops.cast(target, DType.I32), x.shape[1], "FocalLoss")
        logarithms = indexing.take_along(logarithms, places, 1)
        weights = indexing.take_along(ops.broadcast(weights, x.shape), places, 1)
    terms = weighted(-numeric.power(-ops.Expm1()(logarithms), gamma) * logarithms, weights)
    losses = numeric.mean(terms if are_numbers else weighted(terms, target), -1, False)
    return reduced(ops.reshape(losses, x.shape[:1]) if are_numbers else losses, reduction)


@numeric.in_float32
def multi_margin(
    x: Value,
    target: Value,
    p: int = 1,
    margin: float = 1.0,
    weight: Value | None = None,
    reduction: Reduction = "mean",
) -> Value:
    """By how much the other classes come within `margin` of the labelled one, to the power p."""
    if p not in (1, 2):
        raise bad_value(f"'p' must be 1 or 2, not {p}")
    (x,) = numeric.floats(x)
    axis, labels = _class_axis(x), _Labels(x, target)
    excess = relu(numeric.add(x - numeric.expand(labels.pick(x), axis), margin))
    terms = ops.select(labels.mask, 0, excess if p == 1 else excess * excess)
    losses = numeric.mean(terms, axis, False)
    return reduced(weighted(losses, weight and labels.pick(_class_weights(x, weight))), reduction)


def _label_counts(target: Value) -> Value:
    """How often each class is listed, before the first negative number of its row."""
    last, classes = target.rank - 1, target.shape[-1]
    labels, place = indexing.positions_of(target), ops.positions(classes, last, target.rank)
    is_listed = place < ops.ReduceMin((last,)).keeping_axes(ops.select(labels < 0, place, classes))
    indexing.require_inside(~is_listed | (labels < classes), "a label is beyond the classes")
    hot = ops.one_hot(labels, classes, last + 1) & numeric.expand(is_listed, last + 1)
    return total(hot, (last,))


@numeric.in_float32
def multilabel_margin(
    x: Value, target: Value, reduction: Reduction = "mean"
) -> tuple[Value, Value]:
    """The hinge loss of each listed class against each other one, and which are listed."""
    if x.rank not in (1, 2) or target.shape != x.shape:
        raise bad_value(f"labels of {target.type} do not match scores of {x.type}")
    (x,), last, counts = numeric.floats(x), x.rank - 1, _label_counts(target)
    excess = relu(1 - numeric.expand(x, last + 1) + numeric.expand(x, last))
    against = total(ops.select(numeric.expand(counts > 0, last), 0, excess), (-1,))
    losses = numeric.mean(weighted(against, counts), -1, False)
    return reduced(losses, reduction), ops.cast(counts > 0, DType.I32)


def uniform_candidates(
    count: int, classes: int, shunned: Value | None, stream: RandomStream
) -> Value:
    """Distinct classes. The shunned ones are drawn only once no others are left."""
    keys = stream.uniform((classes,))
    if shunned is not None:
        places = indexing.strict_positions(numeric.flat(shunned), classes)
        keys = keys + ops.cast(indexing.occurrences(places, classes), keys.dtype)
    return sorting.top_positions(keys, count, 0, largest=False)


@numeric.in_float32
def sampled_softmax(
    x: Value,
    weights: Value,
    biases: Value,
    labels: Value,
    candidates: Value,
    expected_counts: tuple[Value, Value] | None = None,
) -> Value:
    """Cross entropy of an output layer, among each row's true classes and the candidates.

    The expected counts, of the true classes and of the candidates, cancel if all are equal.
    """
    if x.rank != 2 or weights.rank != 2 or biases.shape != weights.shape[:1]:
        given = f"{weights.type} and {biases.type}"
        raise bad_value(f"an output layer of {given} does not fit inputs of {x.type}")
    x, weights, biases = numeric.floats(x, weights, biases)
    labels = numeric.reshape(labels, (x.shape[0], -1))
    true, drawn = (indexing.strict_positions(n, biases.shape[0]) for n in (labels, candidates))
    take = ops.Gather()
    logits = [
        total(take(weights, true) * numeric.expand(x, 1), (2,)) + take(biases, true),
        numeric.matmul(x, take(weights, drawn), transpose_b=True) + take(biases, drawn),
    ]
    if expected_counts:
        of_true, of_drawn = (ops.log(ops.cast(n, x.dtype)) for n in expected_counts)
        logits = [logits[0] - ops.reshape(of_true, true.shape), logits[1] - of_drawn]
    logarithms = ops.LogSoftmax(1)(ops.Concat(1)(*logits))
    return -numeric.mean(ops.narrow(logarithms, 1, 0, true.shape[1]), 1, False)
