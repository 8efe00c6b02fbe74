"""Model files written by CNTK 2.7: structure, values, gradients and further training."""

# reference: cntk-2.7
import os

import cntk as C

from probe import FILES, data, record, record_error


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


def load(name):
    model = C.load_model(os.path.join(FILES, "cntk_%s.model" % name))
    for kind in ("arguments", "outputs", "parameters"):
        record("%s/%s" % (name, kind), ["%s %s" % (v.name, v.shape) for v in getattr(model, kind)])
    return model


classifier = load("classifier")
feed = {classifier.arguments[0]: data(1, 2, 3, 12, 12)}
record("classifier", classifier.eval(feed), atol=5e-5)
record(
    "layer kinds",
    [classifier.find_by_name(name).op_name for name in ("conv1", "pool1", "drop", "fc1")],
)
record("weights", classifier.conv1.W.value, rtol=0, atol=0)
report("below the dropout", C.combine([classifier.find_by_name("fc2").owner]), feed)

residual = load("residual")
feed = {residual.arguments[0]: data(2, 3, 2, 8, 7)}
record("residual/inference", residual.eval(feed), atol=5e-5)
report("residual/training", residual, feed)
record(
    "residual/statistics",
    [residual.norm1.aggregate_mean.value, residual.norm1.aggregate_variance.value],
)
record("residual/count", residual.norm1.aggregate_count.value)
record("residual/inference afterwards", residual.eval(feed), atol=5e-5)

operations = load("operations")
feed = {v: data(3 + len(v.name), 2, *v.shape) for v in operations.arguments}
values = operations.eval(feed)
for output in operations.outputs:
    record("operations/" + output.name, values[output], atol=5e-5)
report("operations/training", C.combine([operations.find_by_name("loss").owner]), feed)

with open(os.path.join(FILES, "cntk_classifier.model"), "rb") as file:
    record("from bytes", C.Function.load(file.read()).eval(data(1, 2, 3, 12, 12)), atol=5e-5)
record_error("missing file", lambda: C.load_model("absent.model"))
