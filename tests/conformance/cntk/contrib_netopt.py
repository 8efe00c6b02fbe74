"""Low-rank Dense layers, rounding to signs, and the training of a binary convolution."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from cntk.contrib.netopt import custom_convolution_ops as signs
from cntk.contrib.netopt import factorization, quantization
from probe import data, record, record_error


def blocks(model):
    found = C.logging.graph.depth_first_search(
        model, lambda f: isinstance(f, C.Function) and f.is_block
    )
    return [f.op_name for f in found]


def filled(model):
    for seed, p in enumerate(sorted(model.parameters, key=lambda p: (p.name, p.shape))):
        p.value = data(10 + seed, *p.shape, scale=0.6)
    return model


x, points = C.input_variable(6, needs_gradient=True), data(0, 3, 6, scale=2)
hidden = C.layers.Dense(5, name="hidden")(x)
z = filled(C.layers.Dense(2)(C.tanh(hidden)))
thin = factorization.factor_dense(z, lambda w: len(w) // 2, lambda f: f.name == "hidden")
record("factored", thin.eval(points))
record("factored/blocks", blocks(thin))
record("factored/parameters", sorted(f"{p.name} {p.shape}" for p in thin.parameters))
own = factorization.factor_dense(z, factor_function=lambda w, k: (w, 2 * np.eye(k, dtype="f")))
record("own_factors", own.eval(points))
record_error("no_rank", lambda: factorization.factor_dense(z))

for name, f in [
    ("sign", signs.CustomPySign(x)),
    ("two_bits", signs.CustomMultibit(x, 2)),
    ("bit_map", signs.CustomMultibit(x, [1, 2, 3, 1, 2, 3])),
]:
    record(name, [f.eval({x: points}), f.grad({x: points})])

image, images = C.input_variable((2, 5, 5)), data(4, 3, 2, 5, 5)
h = C.layers.Convolution2D(3, 3, C.tanh, pad=True, name="first")(image)
h = C.layers.Convolution2D(3, 4, C.relu, pad=True, strides=2)(h)
binary = filled(quantization.convert_to_binary_convolution(h, lambda f: f.name != "first"))
record("binary/blocks", blocks(binary))
parameters = sorted(binary.parameters, key=lambda p: (p.name, p.shape))
trainer = C.Trainer(binary, C.reduce_mean(binary * binary), C.sgd(parameters, 0.1))
for _ in range(2):
    trainer.train_minibatch({image: images})
record("binary/weights", np.hstack([p.value.ravel() for p in parameters]))

layer = quantization.binary_convolution((3, 3), 2, 2, data(7, 2, 2, 3, 3), strides=2)
record("binary/layer", layer(image).eval({image: images}))
