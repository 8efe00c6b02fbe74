"""Narrow networks shaped like AlexNet, with hand-written response normalization, and like VGG."""

# reference: cntk-2.7
import cntk as C
import numpy as np
from cntk.layers import (
    Activation,
    Convolution2D,
    Dense,
    Dropout,
    For,
    MaxPooling,
    Sequential,
    default_options,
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


def response_normalization(radius, alpha, beta):
    x = C.placeholder()
    span = 2 * radius + 1
    window = C.constant(alpha / span, (1, span, 1, 1))
    energy = C.convolution(window, C.reshape(C.square(x), (1, C.InferredDimension), 0, 1))
    energy = C.reshape(energy, C.InferredDimension, 0, 2)
    return C.element_divide(x, C.exp(beta * C.log(1 + energy)))


def examine(name, layers, size):
    image, label = C.input_variable((3, size, size)), C.input_variable(6)
    scores = fill(layers(C.minus(image, C.constant([[[0.4]], [[0.5]], [[0.3]]]))), scale=0.25)
    feed = {image: data(1, 2, 3, size, size), label: one_hot([5, 1], 6)}
    record(name + "/shapes", [str(p.shape) for p in scores.parameters])
    record(name + "/scores", scores.eval({image: feed[image]}), atol=5e-5)
    report(name + "/loss", C.cross_entropy_with_softmax(scores, label), feed)


with default_options(activation=None, pad=True, bias=True):
    alexnet = Sequential(
        [
            Convolution2D((11, 11), 5, pad=False, strides=(4, 4)),
            Activation(C.relu),
            response_normalization(2, 0.1, 0.75),
            MaxPooling((3, 3), (2, 2)),
            Convolution2D((5, 5), 6),
            Activation(C.relu),
            response_normalization(2, 0.1, 0.75),
            MaxPooling((3, 3), (2, 2)),
            For(range(3), lambda: [Convolution2D((3, 3), 5), Activation(C.relu)]),
            MaxPooling((3, 3), (2, 2)),
            For(range(2), lambda: [Dense(12), Activation(C.relu), Dropout(0.0)]),
            Dense(6),
        ]
    )
    vgg = Sequential(
        [
            For(
                [(2, 4), (2, 5), (3, 6)],
                lambda stage: [
                    For(
                        range(stage[0]), lambda: Convolution2D((3, 3), stage[1], activation=C.relu)
                    ),
                    MaxPooling((2, 2), (2, 2)),
                ],
            ),
            For(range(2), lambda: [Dense(12, activation=C.relu), Dropout(0.0)]),
            Dense(6),
        ]
    )
examine("alexnet", alexnet, 47)
examine("vgg", vgg, 14)
