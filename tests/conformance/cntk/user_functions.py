"""Functions written in Python, with several inputs and outputs and sizes that depend on the data."""

# reference: cntk-2.7
import cntk as C
import numpy as np
from cntk.ops.functions import UserFunction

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


def one_hot(indices, classes):
    return np.eye(classes, dtype=np.float32)[np.array(indices)]


class Cube(UserFunction):
    def __init__(self, x, name="cube"):
        super().__init__([x], name=name)

    def infer_outputs(self):
        x = self.inputs[0]
        return [C.output_variable(x.shape, x.dtype, x.dynamic_axes)]

    def forward(self, argument, device=None, outputs_to_retain=None):
        return argument.copy(), argument**3

    def backward(self, state, root_gradients):
        return 3 * state**2 * root_gradients

    def clone(self, cloned_inputs):
        return Cube(cloned_inputs[0], self.name)


class ProductAndGap(UserFunction):
    def __init__(self, a, b):
        super().__init__([a, b], name="pair")

    def infer_outputs(self):
        a = self.inputs[0]
        return [
            C.output_variable(a.shape, a.dtype, a.dynamic_axes, name=name)
            for name in ("product", "gap")
        ]

    def forward(self, arguments, outputs, device=None, outputs_to_retain=None):
        a, b = arguments
        outputs[self.outputs[0]], outputs[self.outputs[1]] = a * b, a - b
        return a.copy(), b.copy()

    def backward(self, state, root_gradients, variables):
        a, b = state
        product, gap = (root_gradients[o] for o in self.outputs)
        for variable, gradient in zip(self.inputs, [product * b + gap, product * a - gap]):
            if variable in variables:
                variables[variable] = gradient


class Proposals(UserFunction):
    """Keeps the boxes of one image whose score is positive, and gives each a target."""

    def __init__(self, scores, boxes):
        super().__init__([scores, boxes], name="proposals")

    def infer_outputs(self):
        scores = self.inputs[0]
        return [
            C.output_variable(
                (C.FreeDimension, width),
                scores.dtype,
                scores.dynamic_axes,
                name=name,
                needs_gradient=False,
            )
            for name, width in [("rois", 4), ("targets", 2)]
        ]

    def forward(self, arguments, outputs, device=None, outputs_to_retain=None):
        scores, boxes = arguments
        keep = np.flatnonzero(scores[0] > 0)
        outputs[self.outputs[0]] = np.ascontiguousarray(boxes[:, keep])
        outputs[self.outputs[1]] = one_hot([keep % 2], 2)

    def backward(self, state, root_gradients, variables):
        pass


x = C.input_variable(3, needs_gradient=True)
w = C.parameter(init=data(1, 3, 3, scale=0.5))
feed = {x: data(2, 4, 3)}
cubed = C.tanh(C.user_function(Cube(C.times(x, w))))
record("inference", cubed.eval(feed))
report("one input", cubed, feed)
report("cloned", cubed.clone("clone", {x: x * 0.5}), feed)

pair = C.user_function(ProductAndGap(C.times(x, w), C.tanh(x)))
record("output names", [o.name for o in pair.outputs])
values = pair.eval(feed)
for o in pair.outputs:
    record(o.name, values[o])
report("two outputs", C.sin(pair.outputs[0]) * pair.outputs[1], feed)

image = C.input_variable((2, 6, 6), needs_gradient=True)
prior, anchors = C.input_variable(5), C.input_variable((5, 4))
objectness = prior + 0.01 * C.times(image, C.parameter(init=data(3, 2, 6, 6, 5)))
rois, targets = C.user_function(Proposals(objectness, anchors)).outputs
record("proposal shape", rois.shape)
pooled = C.roipooling(image, rois, C.MAX_POOLING, (2, 2), 1.0)
scores = C.times(pooled, C.parameter(init=data(4, 2, 2, 2, 2, scale=0.3)))
loss = C.reduce_sum(C.cross_entropy_with_softmax(scores, targets, axis=1)) + C.reduce_sum(
    C.square(objectness)
)
corners = np.array(
    [[[0, 0, 5, 5], [1, 1, 3, 4], [2, 0, 5, 3], [0, 2, 2, 5], [3, 3, 4, 4]]], np.float32
)
for step, signs in enumerate([[1, -1, -1, 1, -1], [1, 1, -1, 1, 1]]):
    feed = {
        image: data(5 + step, 1, 2, 6, 6),
        prior: np.array([signs], np.float32),
        anchors: corners,
    }
    report("detector %d" % step, loss, feed)
