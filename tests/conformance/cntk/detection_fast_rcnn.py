"""A Fast R-CNN head on the frozen and the copied parts of a saved classifier."""

# reference: cntk-2.7
import os

import cntk as C
import numpy as np
from cntk.logging.graph import find_by_name
from cntk.ops.functions import CloneMethod

from probe import FILES, data, record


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


def one_hot(indices, classes):
    return np.eye(classes, dtype=np.float32)[np.array(indices)]


def section(model, start, end, method):
    return C.combine([find_by_name(model, end).owner]).clone(
        method, {find_by_name(model, start): C.placeholder()}
    )


classifier = C.load_model(os.path.join(FILES, "cntk_classifier.model"))
trunk = section(classifier, "features", "conv2", CloneMethod.freeze)
top = section(classifier, "pool2", "fc2", CloneMethod.clone)

image, boxes = C.input_variable((3, 20, 24)), C.input_variable((5, 4))
labels, targets = C.input_variable((5, 3)), C.input_variable((5, 4))
hidden = top(C.roipooling(trunk(image - 0.5), boxes, C.MAX_POOLING, (3, 3), 0.5))
scores = C.times(hidden, C.parameter(init=data(1, 8, 3, scale=0.3))) + C.parameter(init=data(2, 3))
offsets = C.times(hidden, C.parameter(init=data(3, 8, 4, scale=0.3)))
gap = C.abs(offsets - targets)
smooth_l1 = C.reduce_sum(C.element_select(C.less(gap, 1), 0.5 * gap * gap, gap - 0.5))

corners = [[0, 0, 22, 18], [2, 4, 12, 14], [8, 2, 20, 10], [10, 10, 14, 16], [0, 0, 0, 0]]
feed = {
    image: data(4, 2, 3, 20, 24),
    boxes: np.array([corners, corners[::-1]], np.float32),
    labels: one_hot([[0, 2, 1, 1, 0], [0, 0, 2, 1, 2]], 3),
    targets: data(5, 2, 5, 4),
}

record("trained shapes", [str(p.shape) for p in scores.parameters])
record("scores", scores.eval({image: feed[image], boxes: feed[boxes]}), atol=5e-5)
report("class loss", C.cross_entropy_with_softmax(scores, labels, axis=1), feed)
report("box loss", smooth_l1, feed)
record(
    "error",
    C.classification_error(scores, labels, axis=1).eval(
        {v: feed[v] for v in (image, boxes, labels)}
    ),
)
