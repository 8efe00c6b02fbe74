"""A narrow BN-Inception: a stem, a mixing block, a reducing block and an auxiliary head."""

# reference: cntk-2.7
import cntk as C
import numpy as np
from cntk.layers import (
    AveragePooling,
    BatchNormalization,
    Convolution2D,
    Dense,
    GlobalAveragePooling,
    MaxPooling,
)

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


def one_hot(indices, classes):
    return np.eye(classes, dtype=np.float32)[np.array(indices)]


def unit(x, size, width, stride=1):
    x = Convolution2D(size, width, pad=True, strides=stride, bias=False)(x)
    return C.relu(BatchNormalization(map_rank=1, normalization_time_constant=4096)(x))


def mixing(x):
    pooled = AveragePooling((3, 3), strides=1, pad=True)(x)
    return C.splice(
        unit(x, 1, 2),
        unit(unit(x, 1, 2), 3, 3),
        unit(unit(unit(x, 1, 2), (1, 3), 3), (3, 1), 2),
        unit(pooled, 1, 2),
        axis=0,
    )


def reducing(x):
    return C.splice(
        unit(unit(x, 1, 3), 3, 4, 2),
        unit(unit(unit(x, 1, 2), 3, 3), 3, 3, 2),
        MaxPooling((3, 3), strides=2, pad=True)(x),
        axis=0,
    )


image, label = C.input_variable((3, 22, 22)), C.input_variable(7)
middle = mixing(MaxPooling((3, 3), strides=2, pad=True)(unit(image, 7, 4, 2)))
scores = Dense(7)(GlobalAveragePooling()(reducing(middle)))
auxiliary = Dense(7)(AveragePooling((5, 5), strides=3)(middle))
loss = fill(
    C.cross_entropy_with_softmax(scores, label)
    + 0.3 * C.cross_entropy_with_softmax(auxiliary, label)
)
feed = {image: data(1, 3, 3, 22, 22), label: one_hot([6, 0, 2], 7)}

record("shapes", [str(p.shape) for p in loss.parameters])
report("loss", loss, feed)
record("inference", scores.eval({image: data(2, 2, 3, 22, 22)}), atol=1e-4)
record("top 5 error", C.classification_error(scores, label, topN=5).eval(feed))
