"""Convolution and its transpose: padding with even kernels and strides, groups, other ranks."""

# reference: cntk-2.7
import cntk as C
import numpy as np
from cntk.layers import (
    Convolution,
    Convolution1D,
    Convolution2D,
    Convolution3D,
    ConvolutionTranspose2D,
)

from probe import data, record, record_error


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


x = C.input_variable((2, 7, 8), needs_gradient=True)
small = C.input_variable((2, 3, 4), needs_gradient=True)
deep = C.input_variable((4, 5, 6), needs_gradient=True)
line = C.input_variable((2, 9), needs_gradient=True)
plane = C.input_variable((5, 6), needs_gradient=True)
volume = C.input_variable((2, 3, 4, 4), needs_gradient=True)
feed = {v: data(i, 2, *v.shape) for i, v in enumerate([x, small, deep, line, plane, volume])}

for kernel, stride, pad in [
    (3, 1, False),
    (3, 2, False),
    (2, 3, False),
    (1, 1, True),
    (1, 2, True),
    (1, 3, True),
    (2, 1, True),
    (2, 2, True),
    (3, 1, True),
    (3, 2, True),
    (3, 4, True),
    (4, 1, True),
    (4, 2, True),
    (5, 3, True),
    (7, 2, True),
]:
    layer = Convolution2D(kernel, 3, strides=stride, pad=pad)
    report("kernel %d stride %d pad %s" % (kernel, stride, pad), fill(layer(x)), feed)
report("1 by 7", fill(Convolution((1, 7), 2, pad=True, bias=False)(x)), feed)
report(
    "per axis",
    fill(Convolution((3, 2), 2, strides=(2, 1), pad=(True, False), activation=C.relu)(x)),
    feed,
)
report("one axis", fill(Convolution1D(3, 2, strides=2, pad=True)(line)), feed)
report("three axes", fill(Convolution3D((2, 3, 3), 2, pad=(False, True, True))(volume)), feed)
report("no channel axis", fill(Convolution2D(3, 2, reduction_rank=0, pad=True)(plane)), feed)

for name, shape, groups, stride, pad in [
    ("function", (3, 4, 3, 3), 1, 2, True),
    ("groups", (6, 2, 3, 3), 2, 1, True),
    ("depthwise", (4, 1, 3, 3), 4, 2, False),
]:
    kernel = C.parameter(init=data(10, *shape, scale=0.3))
    y = C.convolution(
        kernel, deep, strides=(stride, stride), auto_padding=[False, pad, pad], groups=groups
    )
    report(name, y, feed)

for kernel, stride, pad, shape in [
    (3, 1, False, None),
    (3, 2, False, None),
    (2, 2, False, None),
    (3, 2, True, None),
    (2, 1, True, None),
    (3, 2, True, (6, 8)),
    (4, 2, True, (6, 8)),
]:
    layer = ConvolutionTranspose2D(kernel, 3, strides=stride, pad=pad, output_shape=shape)
    report(
        "transpose kernel %d stride %d pad %s to %s" % (kernel, stride, pad, shape),
        fill(layer(small)),
        feed,
    )

record(
    "dilated shapes",
    [
        Convolution2D(3, 2, dilation=2, strides=s, pad=p)(x).shape
        for p in (False, True)
        for s in (1, 2)
    ],
)
record_error(
    "kernel larger than the image", lambda: Convolution2D(5, 2)(small).eval({small: feed[small]})
)
