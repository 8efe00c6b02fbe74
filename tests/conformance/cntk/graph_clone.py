"""Cloning that shares, copies or freezes parameters, with substitutions."""

# reference: cntk-2.7
import cntk as C
import numpy as np
from cntk.layers import Dense
from cntk.ops.functions import CloneMethod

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


x = C.input_variable(4, needs_gradient=True, name="x")
hidden = Dense(3, activation=C.tanh, name="hidden")(x)
model = fill(Dense(2, name="out")(hidden))
xs = data(1, 5, 4)

clones = [
    ("share", model.clone(CloneMethod.share)),
    ("clone", model.clone(CloneMethod.clone)),
    ("freeze", model.clone("freeze")),
]
model.hidden.W.value = data(2, 4, 3)
for name, twin in clones:
    record(name + "/counts", [len(twin.parameters), len(twin.constants), len(twin.arguments)])
    record(name + "/shares parameters", any(p in model.parameters for p in twin.parameters))
    record(name + "/same input", twin.arguments[0] == x)
    record(name + "/input name", twin.arguments[0].name)
    report(name, twin, {twin.arguments[0]: xs})

other = C.input_variable(4, needs_gradient=True, name="other")
report("input replaced by an expression", model.clone("share", {x: other * 2 - 1}), {other: xs})
report(
    "parameter replaced",
    model.clone("clone", {x: other, model.out.b: C.constant(data(3, 2))}),
    {other: xs},
)

body = C.combine([model.find_by_name("hidden").owner]).clone("freeze", {x: C.placeholder()})
head = model.clone("clone", {model.find_by_name("hidden"): C.placeholder()})
record("head parameters", [str(p.shape) for p in head.parameters])
report("frozen body under a new head", head(C.relu(body(other))), {other: xs})
report("head applied twice", head(body(other)) * head(body(-other)), {other: xs})
report("original", model, {x: xs})
