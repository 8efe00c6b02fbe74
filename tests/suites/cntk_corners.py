"""Prints small results on which Gradloom and CNTK 2.7 have differed, to compare line by line."""

import os
import tempfile

import cntk as C
import numpy as np

np.set_printoptions(precision=5, suppress=True, linewidth=200)
f32 = np.float32


def show(name, action):
    try:
        print("@", name, "=>", str(action()).replace("\n", ""), flush=True)
    except Exception as error:
        print(
            "@", name, "=> ERROR", type(error).__name__, str(error).split("\n")[0][:120], flush=True
        )


def first_row(learner):
    """Row 0 of an Embedding after minibatches of the words 0, 1, 1, 0. Each gradient is 1."""
    word = C.input_variable(3, is_sparse=True)
    z = C.layers.Embedding(1, init=0)(word)
    trainer, rows = C.Trainer(z, (z * 1, None), learner(z.parameters)), []
    for index in (0, 1, 1, 0):
        trainer.train_minibatch({word: C.Value.one_hot([index], 3)})
        rows.append(z.parameters[0].value[0, 0])
    return np.array(rows)


show("sparse momentum_sgd", lambda: first_row(lambda p: C.momentum_sgd(p, 1.0, 0.5)))
show("sparse nesterov", lambda: first_row(lambda p: C.nesterov(p, 1.0, 0.5)))
show("sparse adagrad", lambda: first_row(lambda p: C.adagrad(p, 1.0)))

v = C.input_variable(4, needs_gradient=True)
show(
    "softmax(axis) of equal large scores",
    lambda: [
        C.softmax(v, axis=0).eval(np.full((1, 4), n, f32))[0, 0] for n in (1e2, 1e4, 1e6, 1e8)
    ],
)
show(
    "softmax(axis) of a fully masked row",
    lambda: C.softmax(v, axis=0).eval(np.full((1, 4), -1e30, f32)),
)
show(
    "log_softmax of equal large scores",
    lambda: [C.log_softmax(v).eval(np.full((1, 4), n, f32))[0, 0] for n in (1e4, 1e8)],
)
show("gradient of log", lambda: C.log(v).grad({v: f32([[0, -1, 1e-38, 2]])}))
show("sqrt and its gradient", lambda: C.sqrt(v).grad({v: f32([[0, -1, 1e-38, 4]])}, outputs=None))
show(
    "binary_cross_entropy, sure and wrong",
    lambda: C.binary_cross_entropy(C.sigmoid(v), C.constant(f32([1, 1, 0, 0]))).grad(
        {v: f32([[-100, -20, 20, 10]])}
    ),
)


def normalized(channels):
    image = C.input_variable((channels, 1, 1), needs_gradient=True)
    values = np.arange(1, channels + 1, dtype=f32).reshape(1, channels, 1, 1)
    y = C.local_response_normalization(image, 1, 1.0, 0.5, 0.75)
    return y.eval(values).ravel(), y.grad({image: values}).ravel()


show("LRN of 2 channels", lambda: normalized(2))
show("LRN of 5 channels", lambda: normalized(5))

rows = C.input_variable((4, 2))
show("convolution without a channel axis", lambda: C.convolution(C.constant(1, (4, 1)), rows).shape)
show(
    "grouped convolution, default padding",
    lambda: (
        C.convolution(C.parameter((16, 1, 3, 3)), C.input_variable((16, 8, 8)), groups=16).shape
    ),
)
pair = C.input_variable((2, 3))
show(
    "cross_entropy_with_softmax of a matrix", lambda: C.cross_entropy_with_softmax(pair, pair).shape
)
show("parameter from a float64 array", lambda: np.dtype(C.parameter(init=np.ones(2)).dtype))
steps = C.sequence.input_variable(2)
show(
    "array with start flags",
    lambda: C.sequence.last(steps).eval({steps: (f32([[1, 2], [2, 3]]), [True, True])}),
)
words = C.sequence.input_variable((2, 6), is_sparse=True)
show(
    "one_hot of rank 2",
    lambda: np.shape(
        C.times(words, np.eye(6, dtype=f32)).eval(
            {words: C.Value.one_hot([[1, 3], [2, 4], [0, 2]], (2, 6))}
        )
    ),
)


def dropped(node):
    return node.forward(
        {node.arguments[0]: np.ones((1, *node.shape), f32)}, node.outputs, set(node.outputs)
    )[1][node.output]


wide = C.input_variable(100000, needs_gradient=True)
show(
    "dropout keeps",
    lambda: [round(float((dropped(C.dropout(wide, 0.5)) > 0).mean()), 2) for _ in range(3)],
)
show(
    "dropouts with one seed agree",
    lambda: np.array_equal(
        dropped(C.dropout(wide, 0.5, seed=1)), dropped(C.dropout(wide, 0.5, seed=1))
    ),
)
node = C.dropout(wide, 0.5)
show("a clone drops the same", lambda: np.array_equal(dropped(node.clone("clone")), dropped(node)))
layer = C.layers.Dense(2)
twin = layer.clone("clone")
show(
    "a layer cloned before its shape is known",
    lambda: np.array_equal(layer(v).W.value, twin(v).W.value),
)


def rmsprop(gradients, largest):
    w = C.parameter(1, init=0)
    learner, path = C.rmsprop([w], 1.0, gamma=0.1, inc=3.0, dec=0.1, max=largest, min=1e-8), []
    for g in gradients:
        learner.update({w: f32([g])}, 1)
        path.append(w.value[0])
    return np.array(path)


show("rmsprop, max=inf", lambda: rmsprop([1, 1, 0, -1, -1, 1], np.inf))
show("rmsprop, max=inf, 100 steps one way", lambda: rmsprop([1] * 100, np.inf)[[10, 50, 99]])


def noisy():
    weights = [C.parameter(3, init=0) for _ in range(2)]
    for w in weights:
        C.sgd([w], 1.0, gaussian_noise_injection_std_dev=0.5).update({w: np.zeros(3, f32)}, 1)
    return np.array_equal(weights[0].value, weights[1].value)


show("two learners add the same noise", noisy)
leading = C.Axis.new_leading_axis()
show("reshape at new_leading_axis", lambda: C.reshape(pair, (1, 1), leading, leading).shape)


def sequences_taken():
    """A minibatch of 4, from sequences of 3 and 1 samples in one stream and 1 and 3 in another."""
    path = os.path.join(tempfile.mkdtemp(), "two.ctf")
    with open(path, "w") as file:
        file.write("0 |a 1 |b 1\n0 |a 1\n0 |a 1\n1 |a 1 |b 1\n1 |b 1\n1 |b 1\n")
    streams = C.io.StreamDefs(a=C.io.StreamDef("a", 1), b=C.io.StreamDef("b", 1))
    source = C.io.MinibatchSource(C.io.CTFDeserializer(path, streams), randomize=False)
    return source.next_minibatch(4)[source.streams.a].num_sequences


show("sequences in a minibatch of two streams", sequences_taken)
