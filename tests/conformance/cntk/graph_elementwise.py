"""Operators, activations, broadcasting, and the values CNTK gives outside a function's domain."""

# reference: cntk-2.7
import cntk as C
import numpy as np

from probe import data, record, record_error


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


a = C.input_variable((2, 3), needs_gradient=True)
b = C.input_variable(3, needs_gradient=True)
column = C.parameter(init=data(1, 2, 1))
feed = {a: data(2, 4, 2, 3), b: data(3, 4, 3)}
positive = b * b + 0.5

functions = [
    ("plus", a + b),
    ("minus", column - b),
    ("times", a * column),
    ("divide", a / positive),
    ("numbers", (2 - a) * 3 + 1 / positive),
    ("array", a * data(4, 3)),
    ("negate", -a),
    ("plus of three", C.plus(a, b, column)),
    ("element_times", C.element_times(0.00390625, a)),
    ("element_divide", C.element_divide(column, positive)),
    ("element_max", C.element_max(a, b)),
    ("element_min", C.element_min(a, column)),
    ("log_add_exp", C.log_add_exp(a, b)),
    ("clip", C.clip(a, -0.5, 0.75)),
    ("select", C.element_select(C.less(a, 0), a * 2, b)),
    ("stop_gradient", a * C.stop_gradient(a)),
    ("log", C.log(positive)),
    ("sqrt", C.sqrt(positive)),
    ("reciprocal", C.reciprocal(positive)),
    ("leaky_relu 0.2", C.leaky_relu(a, 0.2)),
    ("param_relu", C.param_relu(column, a)),
    ("softmax axis 0", C.softmax(a, axis=0)),
    ("softmax axis -1", C.softmax(a, axis=-1)),
]
functions += [
    (name, getattr(C, name)(a))
    for name in (
        "relu",
        "leaky_relu",
        "elu",
        "selu",
        "sigmoid",
        "tanh",
        "softplus",
        "exp",
        "abs",
        "square",
        "sin",
        "cos",
        "softmax",
        "log_softmax",
    )
]
for name, y in functions:
    report(name, y, feed)
record("pow", C.pow(positive, a * 0.5).eval(feed))

steps = C.input_variable(6, needs_gradient=True)
halves = {steps: np.array([[-1.5, -0.5, 0, 0.5, 1.5, 2.5]], np.float32)}
for name in ("less", "less_equal", "equal", "not_equal", "greater", "greater_equal"):
    record(name, getattr(C, name)(steps, 0.5).eval(halves))
for name in ("floor", "ceil", "round", "hardmax", "log", "sqrt", "reciprocal"):
    record(name + " of halves", getattr(C, name)(steps).eval(halves))
record("divide by zero", (1 / steps).eval(halves))
for name, y in [("relu", C.relu(steps)), ("abs", C.abs(steps)), ("clip", C.clip(steps, -0.5, 1.5))]:
    record(name + " slope at corners", y.grad(halves, [steps]))
record("softmax of large values", C.softmax(steps * 100).eval(halves))
record_error(
    "shapes that do not broadcast", lambda: (a + C.constant(data(5, 4))).eval({a: feed[a]})
)
