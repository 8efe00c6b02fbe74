"""Batch normalization in training and inference, and its running statistics."""

# reference: cntk-2.7
import cntk as C
import numpy as np
from cntk.layers import BatchNormalization

from probe import data, record


def fill(model, scale=0.3):
    """Give every parameter fixed values; normalization scales stay near one."""
    for i, p in enumerate(model.parameters):
        p.value = data(100 + i, *p.shape, scale=scale) + np.float32(p.name == "scale")
    return model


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


def exercise(name, shape, **options):
    x = C.input_variable(shape, needs_gradient=True)
    y = fill(BatchNormalization(**options)(x))
    for step, size in enumerate([4, 7, 5]):
        report("%s/step %d" % (name, step), y, {x: data(step, size, *shape) * (step + 1) + step})
        for statistic in y.constants:
            record("%s/step %d/%s" % (name, step, statistic.name), statistic.value)
    record(name + "/inference", y.eval({x: data(5, 2, *shape)}))
    record(name + "/count after inference", y.aggregate_count.value)


exercise("default", (3, 2, 2), map_rank=1)
exercise(
    "time constant 8", (3, 2, 2), map_rank=1, normalization_time_constant=8, use_cntk_engine=True
)
exercise("last batch only", (3, 2, 2), map_rank=1, normalization_time_constant=0)
exercise("plain average", (3, 2, 2), map_rank=1, normalization_time_constant=-1)
exercise("large epsilon", (3, 2, 2), map_rank=1, normalization_time_constant=8, epsilon=0.5)
exercise("per element", (2, 1, 3), normalization_time_constant=8)
exercise("vector", (4,), normalization_time_constant=8)

x = C.input_variable((3, 2, 2), needs_gradient=True)
feed = {x: data(6, 4, 3, 2, 2)}
record("inference before any training", BatchNormalization(map_rank=1)(x).eval(feed))

scale, bias = C.parameter(init=data(7, 3)), C.parameter(init=data(8, 3))
mean, variance, count = C.constant(data(9, 3)), C.constant(data(10, 3) ** 2 + 0.5), C.constant(20)
y = C.batch_normalization(
    x, scale, bias, mean, variance, True, normalization_time_constant=10, running_count=count
)
record("given statistics", y.eval(feed))
frozen = y.clone("freeze", {x: x})
report("function", y, feed)
record("function/statistics", [mean.value, variance.value])
record("function/count", count.value)
record("frozen/inference", frozen.eval(feed))
record("frozen/training", frozen.forward(feed, [frozen.output], {frozen.output})[1][frozen.output])
record("frozen/inference afterwards", frozen.eval(feed))
