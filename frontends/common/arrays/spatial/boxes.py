"""Bounding boxes: their overlaps, and their codes relative to anchors.

A box is two corners, (x0, y0, x1, y1).
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.shapes import join_split
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.known import Known

_Corners = tuple[Value, Value]
"""The first and the second, each with (x, y) on the last axis."""


def corners_of(boxes: Value, rank: int = 2) -> _Corners:
    if boxes.rank != rank or boxes.shape[-1] != 4:
        raise bad_value(f"boxes need rank {rank} and 4 coordinates each, not {boxes.type}")
    first, second = ops.split(numeric.floats(boxes)[0], rank - 1, [2, 2])
    return first, second


def area_of(sides: Value) -> Value:
    width, height = join_split.unstack(sides, -1)
    return width * height


def shared_area(a: _Corners, b: _Corners, margin: int = 0) -> Value:
    return area_of(ops.maximum(ops.minimum(a[1], b[1]) - ops.maximum(a[0], b[0]) + margin, 0))


@numeric.in_float32
def overlaps(anchors: Value, truths: Value, mode: Literal["iou", "iof"] = "iou") -> Value:
    """For each truth and anchor, their intersection over their union, or over the truth.

    The boxes are of pixels, and include their second corner. The gradient is zero: detectors make
    their targets of overlaps, and count on that.
    """
    anchors, truths = map(ops.stop_gradient, numeric.floats(anchors, truths))
    a, (first, second) = corners_of(anchors), corners_of(truths)
    b = numeric.expand(first, 1), numeric.expand(second, 1)
    shared, whole = shared_area(a, b, 1), area_of(b[1] - b[0] + 1)
    if mode == "iou":
        whole = whole + area_of(a[1] - a[0] + 1) - shared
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
    return join_split.stack(starts, -2), join_split.stack(edges, -2), area_of(size)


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
    first, second = corners_of(boxes)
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
    shift, growth = corners_of(deltas * _four("stds", stds, deltas) + _four("means", means, deltas))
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
    first, second = corners_of(boxes)
    ends = numeric.flip(ops.narrow(image, 0, 0, 2), [0]) * ops.narrow(image, 0, 2, 1) - 1
    return ops.reduce_all((first >= 0) & (second <= ends), [1])
