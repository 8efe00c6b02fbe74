"""The order and names of parameters, constants and arguments, and finding nodes by name."""

# reference: cntk-2.7
import cntk as C
import numpy as np
from cntk.layers import BatchNormalization, Convolution2D, Dense, Label, MaxPooling, Sequential
from cntk.logging.graph import (
    depth_first_search,
    find_all_with_name,
    find_by_name,
    get_node_outputs,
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


def describe(variables):
    return ["%s %s" % (v.name, v.shape) for v in variables]


a, b, c, d = [C.parameter(init=data(i, 3, 3), name=name) for i, name in enumerate("abcd")]
u, v = C.input_variable((3, 3), name="u"), C.input_variable((3, 3), name="v")
for name, f in [
    ("chain", (a * u + b) * c - v),
    ("reversed chain", v - c * (b + u * a)),
    ("times", C.times(C.times(u, a), b) + C.times(c, C.times(d, v))),
    ("reused", (a * u + b) * (c * v + a)),
    ("splice", C.splice(b * v, a, d * u)),
    ("combine", C.combine([c * v, a * u])),
    ("loss", C.cross_entropy_with_softmax(a * u, v)),
    ("metric", C.classification_error(a * u, v)),
    ("squared error", C.squared_error(a * u, v)),
]:
    record(name + "/parameters", [p.name for p in f.parameters])
    record(name + "/arguments", [p.name for p in f.arguments])

image = C.input_variable((2, 6, 6), needs_gradient=True, name="image")
layers = Sequential(
    [
        Convolution2D(3, 4, pad=True, activation=C.relu, name="conv"),
        BatchNormalization(map_rank=1, name="norm"),
        MaxPooling((2, 2), strides=2, name="pool"),
        Label("features"),
        Dense(5, name="fc"),
        Dense(3, bias=False, name="out"),
    ]
)
record("before use", describe(layers.parameters))
model = fill(layers(image))
record("parameters", describe(model.parameters))
record("constants", describe(model.constants))
record("arguments", describe(model.arguments))
record("name", model.name)
record("attribute access", describe([model.conv.W, model.conv.b, model.norm.scale, model.fc.W]))
record("operation names", [model.find_by_name(n).op_name for n in ("conv", "norm", "pool", "fc")])
record("is_block", model.find_by_name("conv").is_block)
record("found input", model.find_by_name("image").is_input)
record("not found", model.find_by_name("absent") is None)
record("all named W", describe(find_all_with_name(model, "W")))
record("node outputs", [o.name for o in get_node_outputs(model) if o.name])
blocks = depth_first_search(model, lambda node: isinstance(node, C.Function) and node.is_block)
record("blocks", [block.name for block in blocks])
record_error("ambiguous name", lambda: model.find_by_name("W"))
record_error("unknown attribute", lambda: model.absent)

feed = {image: data(5, 3, 2, 6, 6)}
report("whole model", model, feed)
report("cut at a node", C.combine([find_by_name(model, "features").owner]), feed)

left, right = Dense(2, name="left")(image), Dense(4, name="right")(image)
record("two branches", describe(Dense(1)(C.splice(left, right)).parameters))
layer = Dense(3)
record("layer used twice", describe(layer(layer(C.input_variable(3))).parameters))
