"""The forms of eval, forward, backward and grad, on one output and on several."""

# reference: cntk-2.7
import cntk as C

from probe import data, record, record_error

x = C.input_variable(3, needs_gradient=True, name="x")
shift = C.input_variable(2, name="shift")
w = C.parameter(init=data(1, 3, 2, scale=0.4), name="w")
hidden = C.tanh(C.times(x, w), name="hidden")
y = C.plus(hidden * hidden, shift, name="y")
xs, shifts = data(2, 4, 3), data(3, 4, 2)
feed = {x: xs, shift: shifts}

record("by variable", y.eval(feed))
record("by name", y.eval({"x": xs, "shift": shifts}))
record("bare array", hidden.eval(xs))
record("list of samples", hidden.eval({x: [xs[0], xs[1]]}))
record("one sample without a batch axis", hidden.eval({x: xs[0]}))
record("called with data", hidden(xs))
record("Value in", hidden.eval({x: C.Value(xs)}))
record("Value out", hidden.eval({x: xs}, as_numpy=False).asarray())
record("no inputs", (w * 2).eval())
record("result type", [type(y.eval(feed)).__name__, y.eval(feed).dtype.name])
first = hidden.eval(xs)
hidden.eval(xs * 2)
record("results are not overwritten", first)

both = C.combine([y, hidden])
record("output names", [o.name for o in both.outputs])
values = both.eval(feed)
record("combined result type", type(values).__name__)
for o in both.outputs:
    record("combined " + o.name, values[o])
record("one chosen output", both.eval(feed, outputs=[hidden.output]))

record("grad of the only differentiable input", y.grad(feed))
record("grad of a parameter", y.grad(feed, wrt=[w]))
grads, value = y.grad(feed, wrt=[x, w], outputs=[y.output])
record("grad x", grads[x])
record("grad w", grads[w])
record("value beside grads", value)

for step in range(2):
    state, values = y.forward(feed, [y.output], {y.output})
    grads = y.backward(state, {y.output: data(4 + step, 4, 2)}, {x, w})
    record("backward %d x" % step, grads[x])
    record("backward %d w" % step, grads[w])
state, values = y.forward(feed, [y.output])
record("no state unless asked", state is None)
state, values = both.forward(feed, both.outputs, {hidden.output})
record(
    "backward from one of two outputs", both.backward(state, {hidden.output: data(6, 4, 2)}, {w})[w]
)

record_error("missing input", lambda: y.eval({x: xs}))
record_error("wrong sample shape", lambda: hidden.eval({x: data(8, 4, 5)}))
record_error("unknown name", lambda: y.eval({"x": xs, "other": shifts}))
record_error("output of a combination", lambda: both.output)
record_error("gradient of a plain input", lambda: y.grad(feed, wrt=[shift]))
