"""Saving and loading keeps structure, names, shared weights and running statistics."""

# reference: cntk-2.7
import os

import cntk as C
import numpy as np
from cntk.layers import BatchNormalization, Convolution2D, Dense, MaxPooling, Sequential

from probe import FILES, data, record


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


image = C.input_variable((2, 6, 5), needs_gradient=True, name="image")
twice = Dense(4, activation=C.tanh)
model = fill(
    Sequential(
        [
            Convolution2D(3, 3, pad=True, strides=(2, 1), bias=False, name="conv"),
            BatchNormalization(map_rank=1, normalization_time_constant=6, name="norm"),
            C.relu,
            MaxPooling((2, 2), strides=2, pad=True),
            Dense(4),
            twice,
            twice,
            Dense(3, name="scores"),
        ]
    )(image * 0.5)
)
images = data(1, 4, 2, 6, 5)
report("before saving", model, {image: data(2, 5, 2, 6, 5)})
model.save("saved.model")

loaded = C.load_model("saved.model")
record("parameters", ["%s %s" % (p.name, p.shape) for p in loaded.parameters])
record("names", [loaded.arguments[0].name, loaded.output.name, loaded.find_by_name("norm").op_name])
record(
    "weights are exact",
    all(np.array_equal(p.value, q.value) for p, q in zip(model.parameters, loaded.parameters)),
)
record("inference", loaded.eval(images))
report("training", loaded, {loaded.arguments[0]: images})
record("running variance", loaded.norm.aggregate_variance.value)
loaded.conv.W.value = data(3, 3, 2, 3, 3)
record("the original is separate", model.eval(images))

fill(model, scale=0.1)
record("overwritten", model.eval(images))
model.restore("saved.model")
record("restored", model.eval(images))

C.load_model(os.path.join(FILES, "cntk_residual.model")).save("again.model")
record("saved again", C.Function.load("again.model").eval(data(4, 2, 2, 8, 7)), atol=5e-5)
