"""Bounding boxes: their overlaps, their codes, and non-maximum suppression.

A box is two corners, (x0, y0, x1, y1).
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value, dims
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.shapes import join_split
from gradloom.frontends.common.arrays.statistics import sorting
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.counts import counted
from gradloom.frontends.common.tracing.executables import contents
from gradloom.frontends.common.tracing.known import Known

_Corners = tuple[Value, Value]
"""The first and the second, each with (x, y) on the last axis."""


def _corners(boxes: Value, rank: int = 2) -> _Corners:
    if boxes.rank != rank or boxes.shape[-1] != 4:
        raise bad_value(f"boxes need rank {rank} and 4 coordinates each, not {boxes.type}")
    first, second = ops.split(numeric.floats(boxes)[0], rank - 1, [2, 2])
    return first, second


def _area(sides: Value) -> Value:
    width, height = join_split.unstack(sides, -1)
    return width * height


def _shared_area(a: _Corners, b: _Corners, margin: int = 0) -> Value:
    return _area(ops.maximum(ops.minimum(a[1], b[1]) - ops.maximum(a[0], b[0]) + margin, 0))


@numeric.in_float32
def overlaps(anchors: Value, truths: Value, mode: Literal["iou", "iof"] = "iou") -> Value:
    """For each truth and anchor, their intersection over their union, or over the truth.

    The boxes are of pixels, and include their second corner.
    """
    anchors, truths = numeric.floats(anchors, truths)
    a, (first, second) = _corners(anchors), _corners(truths)
    b = numeric.expand(first, 1), numeric.expand(second, 1)
    shared, whole = _shared_area(a, b, 1), _area(b[1] - b[0] + 1)
    if mode == "iou":
        whole = whole + _area(a[1] - a[0] + 1) - shared
    return shared / (whole + 1e-10)


def _outline(boxes: Value, by_corners: bool) -> tuple[Value, Value, Value]:
    """The starts of the four edges and the edges as vectors, anticlockwise; and the area."""
    first, second, degrees = ops.split(ops.cast(boxes, DType.F64), boxes.rank - 1, [2, 2, 1])
    centre, size = ((first + second) / 2, second - first) if by_corners else (first, second)
    cos, sin = (op(degrees * (math.pi / 180)) for op in (ops.Cos(), ops.Sin()))
    width, height = ops.split(size, boxes.rank - 1, [1, 1])
    join = ops.Concat(boxes.rank - 1)
    across, up = join(cos, sin) * width, join(-sin, cos) * height
    low = centre - (across + up) / 2
    starts, edges = (low, low + across, low + across + up, low + up), (across, up, -across, -up)
    return join_split.stack(starts, -2), join_split.stack(edges, -2), _area(size)


def _cross(a: Value, b: Value) -> Value:
    (a_x, a_y), (b_x, b_y) = join_split.unstack(a, -1), join_split.unstack(b, -1)
    return a_x * b_y - a_y * b_x


def _swept_inside(own: _Corners, other: _Corners, keeps_shared: bool) -> Value:
    """The area that the parts of one outline inside another sweep around the origin."""
    start, edge = (numeric.expand(x, 4) for x in own)
    corner, side = (numeric.expand(x, 3) for x in other)
    # Along an edge, the point at t is inside a side where depth + t * slope is positive.
    depth, slope = _cross(side, start - corner), _cross(side, edge)
    noise = ops.reduce_sum(side * side + edge * edge, [5]) * 1e-12
    enters, leaves = slope > noise, slope < -noise
    crossing = -depth / ops.select(enters | leaves, slope, 1)
    begin = ops.ReduceMax((4,))(ops.maximum(ops.select(enters, crossing, 0), 0))
    end = ops.ReduceMin((4,))(ops.minimum(ops.select(leaves, crossing, 1), 1))
    is_shared = (depth >= -noise) & (ops.reduce_sum(side * edge, [5]) > 0) & keeps_shared
    counts = ops.reduce_all(enters | leaves | (depth > noise) | is_shared, [4])
    length = ops.select(counts, ops.maximum(end - begin, 0), 0)
    return ops.reduce_sum(length * _cross(*own), [3]) / 2


def rotated_overlaps(x: Value, other: Value, by_corners: bool = False, mode: int = 0) -> Value:
    """For each pair of boxes of an image, their intersection over their union.

    A box is (x, y, width, height, degrees), or two corners and the degrees. Mode 1 divides by the
    first box's area instead.
    """
    if (x.rank, other.rank) != (3, 3) or not x.shape[::2] == other.shape[::2] == (x.shape[0], 5):
        raise bad_value(f"{x.type} and {other.type} are not (image, box, 5 numbers)")
    a_start, a_edge, a_area = _outline(numeric.expand(x, 2), by_corners)
    b_start, b_edge, b_area = _outline(numeric.expand(other, 1), by_corners)
    # By Green's theorem. An edge that both outlines have must count once.
    a, b = (a_start, a_edge), (b_start, b_edge)
    shared = _swept_inside(a, b, keeps_shared=True) + _swept_inside(b, a, keeps_shared=False)
    whole = a_area if mode == 1 else a_area + b_area - shared
    ratio = ops.select(a_area * b_area > 0, shared / ops.select(whole > 0, whole, 1), 0)
    return ops.cast(ratio, numeric.promoted_type(x, other, 0.0))


def _centres_and_sizes(boxes: Value) -> _Corners:
    first, second = _corners(boxes)
    return (first + second) * 0.5, second - first + 1


def _four(name: str, numbers: Sequence[float], like: Value) -> Value:
    if len(numbers) != 4:
        raise bad_value(f"'{name}' must be four numbers, not {numbers}")
    return ops.cast(Known(np.array(numbers, float)), like.dtype)


@numeric.in_float32
def encode(anchors: Value, truths: Value, means: Sequence[float], stds: Sequence[float]) -> Value:
    """Each truth's shift from its anchor and the logarithms of its relative sizes, standardized."""
    anchors, truths = numeric.floats(anchors, truths)
    (centre, size), (true_centre, true_size) = map(_centres_and_sizes, (anchors, truths))
    deltas = ops.Concat(1)((true_centre - centre) / size, ops.log(true_size / size))
    return (deltas - _four("means", means, deltas)) / _four("stds", stds, deltas)


@numeric.in_float32
def decode(
    anchors: Value,
    deltas: Value,
    max_shape: Sequence[int],
    means: Sequence[float],
    stds: Sequence[float],
    wh_ratio_clip: float,
) -> Value:
    """Undoes `encode`. Sizes change by a limited ratio, and the boxes stay in (height, width)."""
    anchors, deltas = numeric.floats(anchors, deltas)
    centre, size = _centres_and_sizes(anchors)
    shift, growth = _corners(deltas * _four("stds", stds, deltas) + _four("means", means, deltas))
    limit = abs(math.log(wh_ratio_clip))
    centre = centre + size * shift
    reach = (size * ops.exp(ops.Clamp()(growth, -limit, limit)) - 1) * 0.5
    ends = _four("max_shape", [*max_shape[1::-1]] * 2, deltas)
    return ops.minimum(ops.maximum(ops.Concat(1)(centre - reach, centre + reach), 0), ends)


@numeric.in_float32
def are_inside(boxes: Value, image: Value) -> Value:
    """Whether each box lies in an image, which is given as (height, width, scale)."""
    if image.shape != (3,):
        raise bad_value(f"the image must be given as a height, a width and a scale: {image.type}")
    boxes, image = numeric.floats(boxes, image)
    first, second = _corners(boxes)
    ends = numeric.flip(ops.narrow(image, 0, 0, 2), [0]) * ops.narrow(image, 0, 2, 1) - 1
    return ops.reduce_all((first >= 0) & (second <= ends), [1])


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
    first, second = _corners(ops.stop_gradient(boxes), 3)
    low, high = ops.minimum(first, second), ops.maximum(first, second)
    areas = _area(high - low)

    def with_box(place: Value) -> Value:
        both = ops.broadcast(numeric.expand(place, 2), (*place.shape, 2))
        own = numeric.take_along(low, both, 1), numeric.take_along(high, both, 1)
        shared = _shared_area((low, high), own)
        return numeric.less(threshold, shared / (areas + _area(own[1] - own[0]) - shared))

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
    best = numeric.take_along(taken, sorting.top_positions(keys, total, 1, True), 1)
    found = ops.Gather()(ops.reshape(boxes, (rows.shape[0], 4)), best)
    labels = ops.select(best < 0, 0, numeric.remainder(ops.FloorDiv()(best, length), classes))
    return (
        ops.Clamp()(found, 0, 1) if clip_boxes else found,
        ops.Gather()(rows, best),
        ops.cast(labels, rows.dtype),
        ops.reduce_sum(ops.cast(best >= 0, DType.I32), [1]),
    )
