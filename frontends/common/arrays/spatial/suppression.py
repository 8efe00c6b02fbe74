"""Non-maximum suppression: a greedy choice of boxes that overlap no better one too much."""

import math
from collections.abc import Callable

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value, dims
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.shapes import join_split
from gradloom.frontends.common.arrays.spatial.boxes import area_of, corners_of, shared_area
from gradloom.frontends.common.arrays.statistics import sorting
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.counts import counted
from gradloom.frontends.common.tracing.executables import contents


def _chosen(scores: Value, free: Value, count: int, rules_out: Callable[[Value], Value]) -> Value:
    """For each row of scores, the positions that a greedy choice takes in turn, and then -1.

    Each turn compares only its own choice with the rest, so no table of all pairs is made.
    """
    scores, places = ops.stop_gradient(scores), ops.positions(scores.shape[1], 1, 2)
    largest, first = ops.ReduceMax((1,)), ops.ReduceMin((1,))

    def turn(carried: list[Value], _: list[Value]) -> tuple[list[Value], list[Value]]:
        (left,) = carried
        most = largest.keeping_axes(ops.select(left, scores, -math.inf))
        best = first.keeping_axes(ops.select(left & (scores >= most), places, scores.shape[1]))
        found = best < scores.shape[1]
        best = ops.select(found, best, 0)
        left = left & ~rules_out(best) & ~ops.equal(places, best)
        return [left], [ops.select(found, best, -1)]

    if count == 0 or scores.shape[1] == 0:
        return ops.full(places.type.with_shape((scores.shape[0], count)), -1)
    (taken,) = ops.scan(turn, [free], [], length=count)[1]
    return ops.transpose(ops.reshape(taken, taken.shape[:2]), (1, 0))


def _overlapping(boxes: Value, threshold: Operand) -> Callable[[Value], Value]:
    """Which of each row's boxes overlap one of them too much. Any two opposite corners serve."""
    first, second = corners_of(ops.stop_gradient(boxes), 3)
    low, high = ops.minimum(first, second), ops.maximum(first, second)
    areas = area_of(high - low)

    def with_box(place: Value) -> Value:
        both = ops.broadcast(numeric.expand(place, 2), (*place.shape, 2))
        own = indexing.take_along(low, both, 1), indexing.take_along(high, both, 1)
        shared = shared_area((low, high), own)
        return numeric.less(threshold, shared / (areas + area_of(own[1] - own[0]) - shared))

    return with_box


def suppress_with_mask(x: Value, iou_threshold: float = 0.5) -> tuple[Value, Value, Value]:
    """Rows of a box and a score: sorted by falling score, their numbers, and which of them stay."""
    if x.rank != 2 or x.shape[1] != 5:
        raise bad_value(f"NMSWithMask needs rows of 4 coordinates and a score, not {x.type}")
    count = x.shape[0]
    ranked = ops.Gather()(x, sorting.argsort(join_split.unstack(x, -1)[4], 0, True))
    boxes = numeric.expand(ops.narrow(numeric.widened(ranked), 1, 0, 4), 0)
    order = numeric.expand(-ops.cast(numbers := ops.Iota(count)(), DType.F32), 0)
    taken = _chosen(order, order <= 0, count, _overlapping(boxes, iou_threshold))
    return ranked, numbers, indexing.occurrences(taken, count) > 0


def _listed(
    scores: Value, most: int, score_threshold: Operand, rules_out: Callable[[Value], Value]
) -> Value:
    row = numeric.expand(numeric.widened(scores), 0)
    count = dims.minimum(max(most, 0), scores.shape[0])
    taken = contents(_chosen(row, numeric.less(score_threshold, row), count, rules_out))
    return counted(taken[taken >= 0])[0]


def suppress(
    boxes: Value,
    scores: Value,
    max_output_size: int,
    iou_threshold: Operand,
    score_threshold: Operand,
) -> Value:
    """The positions of the boxes that stay, by falling score."""
    if boxes.rank != 2 or scores.shape != boxes.shape[:1]:
        raise bad_value(f"{boxes.type} and {scores.type} are not boxes with a score each")
    rules_out = _overlapping(numeric.expand(numeric.widened(boxes), 0), iou_threshold)
    return _listed(scores, max_output_size, score_threshold, rules_out)


def suppress_by_overlaps(
    overlaps: Value,
    scores: Value,
    max_output_size: int,
    overlap_threshold: Operand,
    score_threshold: Operand,
) -> Value:
    """The positions that stay, by falling score. Row i has i's overlaps with the better ones."""
    if scores.rank != 1 or overlaps.shape != scores.shape * 2:
        raise bad_value(f"{overlaps.type} is not an overlap for each pair of {scores.type}")
    too_much = ops.transpose(numeric.less(overlap_threshold, overlaps), (1, 0))

    def rules_out(place: Value) -> Value:
        return ops.Gather()(too_much, ops.reshape(place, (1,)))

    return _listed(scores, max_output_size, score_threshold, rules_out)


def suppress_by_class(
    boxes: Value,
    scores: Value,
    max_output_size_per_class: int,
    max_total_size: int,
    iou_threshold: Operand,
    score_threshold: Operand,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> tuple[Value, Value, Value, Value]:
    """Each image's best boxes, their scores and their classes, padded with zeros; and their count.

    The scores are (image, box, class), and the boxes (image, box, class or 1, 4).
    """
    each, total = max_output_size_per_class, max_total_size
    if scores.rank != 3 or boxes.shape not in ((*scores.shape, 4), (*scores.shape[:2], 1, 4)):
        raise bad_value(f"{boxes.type} and {scores.type} are not boxes with scores for each class")
    if min(each, total) < 1:
        raise bad_value(f"the numbers of boxes to keep must be positive, not {each} and {total}")
    images, length, classes = scores.shape
    total = min(total, each * classes) if pad_per_class else total
    each = dims.minimum(each, length)
    boxes = numeric.move_axis(ops.broadcast(boxes, (*scores.shape, 4)), 2, 1)
    boxes = ops.reshape(boxes, (images * classes, length, 4))
    rows = ops.reshape(numeric.move_axis(scores, 2, 1), (images * classes, length))
    free = numeric.less(score_threshold, rows)
    taken = _chosen(rows, free, each, _overlapping(boxes, iou_threshold))

    # From here on a box goes by its position among all, and -1 gathers zeros.
    taken = ops.select(taken < 0, -1, ops.positions(images * classes, 0, 2) * length + taken)
    spare = [(0, 0), (0, dims.maximum(total - classes * each, 0))]
    taken = ops.pad(ops.reshape(taken, (images, classes * each)) + 1, spare) - 1
    rows = numeric.flat(rows)
    keys = ops.select(taken < 0, -math.inf, ops.Gather()(rows, taken))
    best = indexing.take_along(taken, sorting.top_positions(keys, total, 1, True), 1)
    found = ops.Gather()(ops.reshape(boxes, (rows.shape[0], 4)), best)
    labels = ops.select(best < 0, 0, numeric.remainder(ops.FloorDiv()(best, length), classes))
    return (
        ops.Clamp()(found, 0, 1) if clip_boxes else found,
        ops.Gather()(rows, best),
        ops.cast(labels, rows.dtype),
        ops.reduce_sum(ops.cast(best >= 0, DType.I32), [1]),
    )
