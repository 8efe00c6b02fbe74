"""Losses and metrics on vectors, and along one axis of a matrix."""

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


def one_hot(indices, classes):
    return np.eye(classes, dtype=np.float32)[np.array(indices)]


z = C.input_variable(5, needs_gradient=True)
t = C.input_variable(5)
feed = {z: data(1, 6, 5, scale=2), t: one_hot([0, 3, 4, 4, 1, 2], 5)}
soft = {z: feed[z], t: np.abs(data(2, 6, 5)) / 4}

report("cross entropy", C.cross_entropy_with_softmax(z, t), feed)
report("cross entropy, labels not summing to one", C.cross_entropy_with_softmax(z, t), soft)
record("cross entropy, large scores", C.cross_entropy_with_softmax(z * 50, t).eval(feed), atol=1e-3)
report("squared error", C.squared_error(z, t), soft)
report("binary cross entropy", C.binary_cross_entropy(C.sigmoid(z * 0.5), t), feed)
report("cosine distance", C.cosine_distance(z, t), soft)
record("error", C.classification_error(z, t).eval(feed))
many = {z: data(4, 20, 5), t: one_hot(np.arange(20) % 5, 5)}
for n in (2, 3):
    record("top %d errors in the batch" % n, C.classification_error(z, t, topN=n).eval(many))
record("error on a tie", C.classification_error(z, t).eval({z: feed[z] * 0, t: feed[t]}))

scores = C.input_variable((3, 4), needs_gradient=True)
labels = C.input_variable((3, 4))
rows = {scores: data(1, 2, 3, 4), labels: one_hot([[0, 1, 2], [3, 3, 1]], 4)}
for axis in (0, 1):
    report(
        "cross entropy, axis %d" % axis,
        C.cross_entropy_with_softmax(scores, labels, axis=axis),
        rows,
    )
    record("error, axis %d" % axis, C.classification_error(scores, labels, axis=axis).eval(rows))
report("matrix squared error", C.squared_error(scores, labels), rows)

rows[labels][0, 0] = 0
report("row without a label", C.cross_entropy_with_softmax(scores, labels, axis=1), rows)
record("error of a row without a label", C.classification_error(scores, labels, axis=1).eval(rows))
