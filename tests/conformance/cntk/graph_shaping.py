"""Reshaping, slicing, splicing, padding, transposing and gathering."""

# reference: cntk-2.7
import cntk as C
import numpy as np

from probe import data, record, record_error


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


x = C.input_variable((2, 3, 4), needs_gradient=True)
row = C.input_variable((2, 1, 4), needs_gradient=True)
index = C.input_variable(3)
table = C.parameter(init=data(1, 5, 2))
feed = {
    x: data(2, 2, 2, 3, 4),
    row: data(3, 2, 2, 1, 4),
    index: np.array([[4, 0, 4], [1, 2, 4]], np.float32),
}

for name, y in [
    ("reshape", C.reshape(x, (6, 4))),
    ("reshape inferred", C.reshape(x, (-1, 3))),
    ("reshape leading axes", C.reshape(x, (6,), 0, 2)),
    ("reshape last axis", C.reshape(x, (2, 2), begin_axis=2)),
    ("flatten", C.flatten(x, 2)),
    ("expand_dims", C.expand_dims(x, 1)),
    ("squeeze", C.squeeze(row)),
    ("slice", C.slice(x, 1, 1, 3)),
    ("slice to the end", C.slice(x, -1, 1, 0)),
    ("slice negative", C.slice(x, 2, -3, -1)),
    ("slice two axes", C.slice(x, [0, 2], [1, 0], [2, 3])),
    ("slice stride", C.slice(x, 2, 0, 4, strides=2)),
    ("integer index keeps its axis", x[1]),
    ("mixed index", x[:, 1:, 2]),
    ("ellipsis", x[..., :2]),
    ("splice default", C.splice(x, x * 2)),
    ("splice axis 1", C.splice(row, x, row, axis=1)),
    ("splice broadcasts", C.splice(x, row, axis=0)),
    ("splice a parameter", C.splice(x, C.parameter(init=data(4, 1, 3, 4)), axis=0)),
    ("splice new axis", C.splice(x, -x, axis=C.Axis.new_leading_axis())),
    ("pad", C.pad(x, [(0, 0), (1, 0), (1, 2)], constant_value=1.5)),
    ("pad reflect", C.pad(x, [(0, 0), (0, 0), (2, 1)], mode=C.ops.REFLECT_PAD)),
    ("pad symmetric", C.pad(x, [(0, 0), (1, 2), (0, 0)], mode=C.ops.SYMMETRIC_PAD)),
    ("transpose", C.transpose(x, (1, 2, 0))),
    ("swapaxes", C.swapaxes(x, 0, 2)),
    ("gather", C.gather(table, index)),
    ("alias", C.alias(x, name="same")),
]:
    report(name, y, feed)

record("one_hot", C.one_hot(index, 5).eval({index: feed[index]}))
record("one_hot axis 0", C.one_hot(index, 5, axis=0).eval({index: feed[index]}))
record_error("reshape to another size", lambda: C.reshape(x, (5, 5)).eval({x: feed[x]}))
