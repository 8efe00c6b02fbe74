"""Losses that sum over the alignments of labels with frames, and the best such alignment."""

import math

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.requirements import check_all, checked_lengths
from gradloom.frontends.common.arrays.losses import ctc
from gradloom.frontends.common.arrays.losses.loss_reduction import Reduction, reduced
from gradloom.frontends.common.arrays.networks import recurrence
from gradloom.frontends.common.arrays.shapes import join_split
from gradloom.frontends.common.script.location import bad_type, bad_value


def _checked_scores(scores: object) -> Value:
    if not isinstance(scores, Value) or not scores.dtype.is_float:
        raise bad_type("CTC needs its scores as a tensor of floats")
    if scores.rank != 3:
        raise bad_value(f"CTC needs scores of (frames, batch, classes), not {scores.type}")
    return numeric.widened(scores)


@numeric.in_float32
def padded_loss(
    log_probs: Value,
    targets: Value,
    frames: Value,
    counts: Value,
    blank: int,
    reduction: Reduction,
    zero_infinity: bool,
) -> tuple[Value, Value]:
    """The losses, and the forward weights as (batch, frames, states).

    The mean is that of each loss divided by its number of labels.
    """
    wide = _checked_scores(log_probs)
    steps, batch, classes = wide.shape
    if not 0 <= blank < classes:
        raise bad_value(f"'blank' is {blank}, but there are {classes} classes")
    if targets.rank != 2 or targets.shape[0] != batch:
        raise bad_value(f"the targets, {targets.type}, need a row for each of {batch} sequences")
    frames = checked_lengths("input_lengths", frames, batch, steps)
    counts = checked_lengths("target_lengths", counts, batch, targets.shape[1])
    is_padding = ~ops.transpose(recurrence.within(counts, targets.shape[1]), (1, 0))
    check_all(is_padding | _is_below(targets, classes), "a target is not one of the classes")
    paths = ctc.padded_lattice(ops.cast(targets, DType.I32), counts, frames, blank)
    loss = ctc.loss(wide, paths)
    loss = ops.select(ops.equal(loss, math.inf), 0, loss) if zero_infinity else loss
    weights = ctc.forward_weights(ops.stop_gradient(wide), paths)
    weights = ops.reshape(weights, (steps, batch, 2 * targets.shape[1] + 1))
    loss = numeric.divide(loss, ops.maximum(counts, 1)) if reduction == "mean" else loss
    return reduced(loss, reduction), ops.transpose(weights, (1, 0, 2))


def _is_below(labels: Value, limit: int) -> Value:
    wide = indexing.positions_of(labels)
    return (wide >= 0) & (wide < limit)


def _checked_owners(indices: Value, labels: Value, batch: int) -> Value:
    """The sequence that each label belongs to. Within one, only the labels' order counts."""
    if labels.rank != 1 or indices.shape != (labels.shape[0], 2):
        given = f"{indices.type} and {labels.type}"
        raise bad_value(f"CTCLoss needs a (sequence, step) pair for each label, not {given}")
    owners = ops.reshape(ops.narrow(indices, 1, 0, 1), labels.shape)
    is_valid = _is_below(owners, batch) & (numeric.shifted(owners, 0, 1) <= owners)
    check_all(is_valid, "'labels_indices' must name the batch's sequences in ascending order")
    return ops.cast(owners, DType.I32)


def listed_loss(
    logits: Value,
    indices: Value,
    labels: Value,
    frames: Value,
    collapses: bool,
    merges: bool,
    ignores_longer: bool,
) -> tuple[Value, Value]:
    """The losses and their gradient. The last class is the blank, and it or any other pads."""
    log_probs = ops.LogSoftmax(2)(_checked_scores(logits))
    steps, batch, classes = log_probs.shape
    frames = checked_lengths("sequence_length", frames, batch, steps)
    owners, kept = _checked_owners(indices, labels, batch), _is_below(labels, classes - 1)
    goes_on = ops.equal(numeric.shifted(owners, 0, 1, -1), owners)
    follows_padding = goes_on & ~numeric.shifted(kept, 0, 1)
    check_all(~(kept & follows_padding), "a label follows a blank, which may only pad the labels")
    labels, starts = ops.cast(labels, DType.I32), ctc.counts_before(owners, batch)
    if collapses:
        kept = kept & ~(goes_on & ops.equal(numeric.shifted(labels, 0, 1), labels))
        labels = ctc.compacted(labels, kept)
        starts = ctc.counts_before(ops.select(kept, owners, batch), batch)
    counts = ctc.count_by_owner(kept, owners, batch)
    if ignores_longer:
        frames, counts = (ops.select(counts <= frames, x, 0) for x in (frames, counts))
    else:
        hint = "ignore_longer_outputs_than_inputs=True skips those"
        check_all(counts <= frames, f"a sequence has more labels than frames; {hint}")
    paths = ctc.lattice(labels, starts, counts, frames, classes - 1, merges)
    loss, slope = ctc.loss(log_probs, paths), ctc.slope(ops.stop_gradient(log_probs), paths)
    return ops.cast(loss, logits.dtype), ops.cast(slope, logits.dtype)


def best_path(scores: Value, frames: Value, merge_repeated: bool = True) -> tuple[Value, ...]:
    """The (sequence, place) of each emitted class, and those classes. The last is the blank.

    Then the decoded shape, and minus the sum of each path's scores.
    """
    wide = _checked_scores(scores)
    steps, batch, classes = wide.shape
    inside = recurrence.within(checked_lengths("sequence_length", frames, batch, steps), steps)
    best = ops.cast(ops.position_of(wide, ops.ReduceMax((2,))), DType.I64)
    kept = inside & _is_below(best, classes - 1)
    if merge_repeated:
        kept = kept & ~ops.equal(best, numeric.shifted(best, 0, 1, -1))
    counts = numeric.running(ops.Add(), ops.cast(kept, DType.I64), 0, 0)
    longest = numeric.expand(ops.ReduceMax((0, 1))(counts), 0)
    total = ops.reduce_sum(ops.select(inside, ops.ReduceMax((2,))(wide), 0), [0])
    owners = ops.broadcast(ops.positions(batch, 1, 2, DType.I64), best.shape)
    table = join_split.stack([owners, counts - 1, best], 2)
    emitted = indexing.get_item(ops.transpose(table, (1, 0, 2)), ops.transpose(kept, (1, 0)))
    return (
        ops.narrow(emitted, 1, 0, 2),
        indexing.get_item(emitted, (slice(None), 2)),
        ops.Concat(0)(numeric.vector([batch]), longest),
        ops.cast(numeric.expand(-total, 1), scores.dtype),
    )
