"""Region pooling: rounding, scales, tiny, overlapping and overhanging boxes."""

# reference: cntk-2.7
import cntk as C
import numpy as np

from probe import data, record


def report(name, y, feed):
    """Record y in training mode, and the gradients of a weighted sum of it."""
    feed = {v: feed[v] for v in feed if v in y.arguments}
    wrt = [v for v in feed if v.needs_gradient] + list(y.parameters)
    state, values = y.forward(feed, [y.output], {y.output})
    value = values[y.output]
    record(name, value, atol=5e-5)
    grads = y.backward(state, {y.output: data(99, *value.shape)}, set(wrt))
    for i, v in enumerate(wrt):
        record("%s/grad%d" % (name, i), grads[v], rtol=1e-3, atol=2e-4)


features = C.input_variable((2, 7, 9), needs_gradient=True)
boxes = C.input_variable((4, 4))
maps = data(1, 2, 2, 7, 9) - 0.5

for name, shape, scale, corners in [
    ("whole cells", (2, 3), 1.0, [[0, 0, 8, 6], [1, 1, 5, 3], [2, 0, 6, 6], [1, 1, 5, 3]]),
    (
        "halves round up",
        (2, 2),
        0.5,
        [[1, 1, 5, 5], [3, 5, 13, 9], [0.8, 1.2, 8.9, 9.1], [5, 1, 9, 11]],
    ),
    (
        "one sixteenth",
        (3, 3),
        1 / 16,
        [[0, 0, 127, 95], [23, 25, 100, 71], [40, 8, 88, 56], [7, 9, 60, 90]],
    ),
    (
        "smaller than the grid",
        (4, 4),
        1.0,
        [[2, 2, 2, 2], [0, 0, 0, 0], [3, 1, 4, 3], [8, 0, 8, 6]],
    ),
    ("overhanging", (2, 3), 1.0, [[5, 3, 12, 9], [7, 0, 10, 6], [0, 5, 8, 8], [20, 20, 30, 30]]),
]:
    corners = np.array([corners, corners[::-1]], np.float32)
    report(
        name,
        C.roipooling(features, boxes, C.MAX_POOLING, shape, scale),
        {features: maps, boxes: corners},
    )

any_size = C.input_variable((2, C.FreeDimension, C.FreeDimension), needs_gradient=True)
any_boxes = C.input_variable((C.FreeDimension, 4))
pooled = C.roipooling(any_size, any_boxes, C.MAX_POOLING, (2, 2), 1.0)
record("free shape", pooled.shape)
corners = np.array([[[0, 0, 4, 3], [1, 2, 3, 4], [2, 0, 4, 4]]], np.float32)
report("free 5 by 5", pooled, {any_size: data(2, 1, 2, 5, 5), any_boxes: corners[:, :2]})
report("free 6 by 8", pooled, {any_size: data(3, 1, 2, 6, 8), any_boxes: corners})
