"""Dilated convolution, which CNTK 2.7 runs only on a GPU."""

# reference: model
import cntk as C
from cntk.layers import Convolution2D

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


x = C.input_variable((2, 9, 8), needs_gradient=True)
feed = {x: data(1, 2, 2, 9, 8)}
for i, (dilation, stride, pad) in enumerate(
    [((2, 2), 1, False), ((2, 2), 2, False), ((2, 3), 1, True)]
):
    y = Convolution2D(3, 3, dilation=dilation, strides=stride, pad=pad, bias=False)(x)
    y.W.value = data(2, 3, 2, 3, 3, scale=0.3)
    report("case %d" % i, y, feed)
