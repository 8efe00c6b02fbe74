"""Reductions over static axes, several axes, the batch axis and everything."""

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


x = C.input_variable((2, 3, 4), needs_gradient=True)
feed = {x: data(1, 3, 2, 3, 4)}
batch = C.Axis.default_batch_axis()

for name in ("sum", "mean", "max", "min", "log_sum_exp", "prod"):
    reduce = getattr(C, "reduce_" + name)
    for label, axis in [("default", None), ("0", 0), ("-1", -1), ("0 and 2", [0, 2])]:
        report("%s %s" % (name, label), reduce(x, axis=axis), feed)
for name in ("l1", "l2", "sum_square"):
    report(name, getattr(C, "reduce_" + name)(x, axis=1), feed)
report("without keepdims", C.reduce_sum(x, axis=1, keepdims=False), feed)
report("all static axes", C.reduce_mean(x, axis=C.Axis.all_static_axes()), feed)
report("Axis object", C.reduce_sum(x, axis=C.Axis(1)), feed)

for name, y in [
    ("batch sum", C.reduce_sum(x, axis=batch)),
    ("batch mean", C.reduce_mean(x, axis=batch)),
    ("centred on the batch", x - C.reduce_mean(x, axis=batch)),
    ("all axes", C.reduce_mean(x, axis=C.Axis.all_axes())),
]:
    record(name + "/shape", str(y.shape))
    record(name + "/dynamic axes", len(y.dynamic_axes))
    record(name, y.eval(feed))
    record(name + "/grad", C.square(y).grad(feed, [x]))

record("argmax", C.argmax(x, axis=1).eval(feed))
record("argmin", C.argmin(x, axis=-1).eval(feed))
record("argmax of the whole sample", C.argmax(x).eval(feed))
tied = C.input_variable(4, needs_gradient=True)
ties = {tied: np.array([[1, 3, 3, 0]], np.float32)}
record("argmax of a tie", C.argmax(tied, axis=0).eval(ties))
record("max gradient of a tie", C.reduce_max(tied).grad(ties, [tied]))
record("without a batch axis", C.reduce_sum(C.constant(data(2, 2, 3)), axis=0).eval())
