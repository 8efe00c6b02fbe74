"""Max, average and global pooling, with padding, rounding up and ties."""

# reference: cntk-2.7
import cntk as C
import numpy as np
from cntk.layers import (
    AveragePooling,
    GlobalAveragePooling,
    GlobalMaxPooling,
    MaxPooling,
    MaxUnpooling,
)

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


x = C.input_variable((2, 7, 8), needs_gradient=True)
feed = {x: data(1, 2, 2, 7, 8) - 1}

for name, layer in [("max", MaxPooling), ("average", AveragePooling)]:
    for window, stride, pad in [
        (2, 2, False),
        (3, 2, False),
        (3, 1, True),
        (3, 2, True),
        (2, 2, True),
        (2, 1, True),
        (3, 3, True),
        (2, 4, True),
    ]:
        y = layer((window, window), strides=stride, pad=pad)(x)
        report("%s window %d stride %d pad %s" % (name, window, stride, pad), y, feed)
    report(name + " default stride", layer((3, 2))(x), feed)
    report(name + " per axis", layer((3, 2), strides=(2, 3), pad=(True, False))(x), feed)
report("global max", GlobalMaxPooling()(x), feed)
report("global average", GlobalAveragePooling()(x), feed)

report(
    "padding counted",
    C.pooling(x, C.AVG_POOLING, (3, 3), (2, 2), auto_padding=[True], include_pad=True),
    feed,
)
report("max rounded up", C.pooling(x, C.MAX_POOLING, (3, 3), (2, 2), ceil_out_dim=True), feed)
report("average rounded up", C.pooling(x, C.AVG_POOLING, (3, 3), (3, 3), ceil_out_dim=True), feed)
report(
    "rounded up, padding counted",
    C.pooling(x, C.AVG_POOLING, (3, 3), (3, 3), ceil_out_dim=True, include_pad=True),
    feed,
)
report("ties", MaxPooling((3, 3), strides=2, pad=True)(x), {x: np.round(feed[x])})
record("unpooling", MaxUnpooling((2, 2), strides=2)(MaxPooling((2, 2), strides=2)(x), x).eval(feed))
