"""Inputs, parameters, constants and placeholders, with inferred and free dimensions."""

# reference: cntk-2.7
import cntk as C
import numpy as np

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


x = C.input_variable((2, 3), needs_gradient=True, name="x")
w = C.parameter(init=data(1, 3, 4), name="w")
k = C.constant(data(2, 4), name="k")
hole = C.placeholder(name="hole")
feed = {x: data(3, 5, 2, 3)}
for v in (x, w, k, hole, C.times(x, w, name="product").output):
    record(
        v.name + "/kind", [v.is_input, v.is_parameter, v.is_constant, v.is_placeholder, v.is_output]
    )
    if not v.is_placeholder:
        record(
            v.name + "/facts",
            [str(v.shape), np.dtype(v.dtype).name, str(v.needs_gradient), str(len(v.dynamic_axes))],
        )
record("input needs no gradient by default", C.input_variable(3).needs_gradient)
record("scalar init", C.parameter((2, 3), init=0.5).value)
record("default init", C.parameter(3).value)
record("filled constant", C.constant(7, shape=(2, 2)).value)
record("scalar constant", C.constant(2.5).value)
record("integer array", C.constant(np.arange(3)).value)
record("special dimensions", [C.InferredDimension, C.FreeDimension])

y = C.times(x, w) + k
report("affine", y, feed)
w.value = data(4, 3, 4)
k.value = data(5, 4)
report("after assignment", y, feed)
w.value[0, 0] = 100
record("value is a copy", w.value)

pending = C.tanh(hole) * 2
record("placeholders before", len(pending.placeholders))
pending.replace_placeholders({hole: y.output})
record("placeholders after", len(pending.placeholders))
report("replaced", pending, feed)

inferred = C.parameter((C.InferredDimension, 2), init=0.25)
record("shape before use", inferred.shape)
z = C.times(x, inferred)
record("shape after use", inferred.shape)
report("inferred", z, feed)

free = C.input_variable((C.FreeDimension, 3), needs_gradient=True)
rows = C.times(free, w)
record("free shape", rows.shape)
for n in (2, 5):
    report("free %d" % n, rows, {free: data(n, 2, n, 3)})

wide = C.input_variable(3, dtype=np.float64)
exact = C.exp(wide).eval({wide: data(6, 2, 3).astype(np.float64)})
record("float64", exact, rtol=1e-5, atol=0)
record("float64 dtype", exact.dtype.name)
record("float64 data for a float32 input", y.eval({x: feed[x].astype(np.float64)}).dtype.name)
