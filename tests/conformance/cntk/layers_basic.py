"""Dense, Embedding, Dropout and normalization layers, and the ways to compose layers."""

# reference: cntk-2.7
import cntk as C
import numpy as np
from cntk.layers import (
    Activation,
    Dense,
    Dropout,
    Embedding,
    For,
    LayerNormalization,
    ResNetBlock,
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


vector = C.input_variable(4, needs_gradient=True)
cube = C.input_variable((5, 2, 3), needs_gradient=True)
feed = {vector: data(1, 3, 4), cube: data(2, 3, 5, 2, 3)}

report("dense", fill(Dense(3, activation=C.sigmoid)(vector)), feed)
report("dense on a tensor", fill(Dense(2)(cube)), feed)
report("dense to a matrix", fill(Dense((2, 3), bias=False)(vector)), feed)
report("map_rank", fill(Dense(4, map_rank=1)(cube)), feed)
report("input_rank", fill(Dense(4, input_rank=1)(cube)), feed)
report("fixed init", Dense(2, init=0.5, init_bias=data(4, 2))(vector), feed)
report("embedding", fill(Embedding(3)(vector)), feed)
report("fixed embedding", Embedding(weights=data(5, 4, 3))(vector), feed)
report("layer normalization", fill(LayerNormalization()(vector)), feed)
report("layer normalization of a tensor", fill(LayerNormalization(epsilon=0.5)(cube)), feed)
report("local response", C.local_response_normalization(cube, 1, 2.0, 0.9, 0.75), feed)
report("wide local response", C.local_response_normalization(cube, 2, 1.0, 0.5, 0.5), feed)

record("dropout in inference", Dropout(0.5)(vector).eval({vector: feed[vector]}))
many = C.input_variable(10000, needs_gradient=True)
ones = np.ones((2, 10000), np.float32)
dropped = Dropout(0.25)(many)
slope, kept = dropped.grad({many: ones}, wrt=[many], outputs=[dropped.output])
record("dropout values in training", np.unique(kept))
record("dropout share", (kept == 0).mean(), rtol=0, atol=0.02)
record("dropout gradient uses the same mask", np.allclose(slope, kept))

with default_options(activation=C.tanh, init=0.1, init_bias=0.2):
    outer = Dense(3)
    with default_options(activation=C.relu, bias=False):
        inner = Dense(3)
    explicit = Dense(2, activation=None)
report("default options", Sequential([outer, inner, explicit, Dense(2, init=0.3)])(vector), feed)
report(
    "For with an index",
    fill(For(range(3), lambda i: Dense(4 - i, activation=C.tanh))(vector)),
    feed,
)
report(
    "For with lists",
    fill(Sequential([For(range(2), lambda: [Dense(3), Activation(C.tanh)]), C.exp])(vector)),
    feed,
)
report("shift operator", fill((Dense(3) >> C.tanh >> Dense(2))(vector)), feed)
report("parallel branches", fill(Sequential([(Dense(2), Dense(3)), C.splice])(vector)), feed)
report("residual", fill(ResNetBlock(Dense(4, activation=C.tanh))(vector)), feed)
shared = Dense(4, activation=C.tanh)
report("shared layer", fill(shared(shared(vector))), feed)
