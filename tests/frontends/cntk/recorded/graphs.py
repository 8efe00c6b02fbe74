"""Graphs whose values and gradients `graphs.npz` holds, as CNTK 2.7 computes them.

    graphs.py record       records them again; run it on that release
    graphs.py save FOLDER  saves each as a model file
    graphs.py load FOLDER  checks that those files give the recorded values

CNTK's own gradients of `tan` and `unpooling` are wrong, so those two are not compared.
Saving on one implementation and loading on the other checks the file format both ways.
"""
# A table reads best with an entry on each line.
# ruff: noqa: E501
# fmt: off

import sys
from pathlib import Path

import cntk as C
import numpy as np
from cntk import layers as L

RECORD = Path(__file__).with_suffix(".npz")
BATCH, EVERY = C.Axis.default_batch_axis(), C.Axis.all_axes()


def normal(seed, *shape):
    return np.random.RandomState(seed).standard_normal(shape).astype(np.float32)


def w(*shape):
    return C.parameter(shape)


def x(*shape, **options):
    return C.input_variable(shape, needs_gradient=True, **options)


def steps(*shape):
    return C.sequence.input_variable(shape, needs_gradient=True)


def index(count, *shape):
    return C.stop_gradient(C.floor(C.sigmoid(x(*shape)) * count))


def twice(function, operand):
    return function(operand, operand * operand)


def unpooled(image):
    return C.unpooling(C.pooling(image, C.MAX_POOLING, (2, 2), (2, 2)), image, C.MAX_UNPOOLING, (2, 2), (2, 2))


def nce(features):
    """Only one class can be drawn."""
    return C.nce_loss(w(3, 4), w(3, 1), features, C.hardmax(x(3)), np.float32([1e-20, 1e-9, 1]), 5)


def cropped_back(image):
    small = L.MaxPooling((3, 3), 2, pad=True)(L.Convolution2D(3, 2, C.tanh, pad=True, strides=2)(image))
    return C.crop_automatic(L.ConvolutionTranspose2D((8, 6), 1, strides=4)(small), image)


def cropped_alike(image, other):
    return C.crop_automatic_with_ancestors(image, C.pooling(other, C.AVG_POOLING, (5, 3)), image, other)


def in_block(a, b):
    left, right = C.placeholder(), C.placeholder()
    return C.as_block(C.tanh(left) * right + w(4), [(left, a), (right, b)], "Gate", "gate")


def centred(sequence):
    return sequence - C.sequence.broadcast_as(C.sequence.first(sequence), sequence)


GRAPHS = {
    "expand first": lambda: C.expand_dims(x(2, 3, 4), 0),
    "expand last": lambda: C.expand_dims(x(2, 3, 4), -1),
    "expand before": lambda: C.expand_dims(x(2, 3, 4), -4),
    "flatten": lambda: C.flatten(x(2, 3, 4), 1),
    "flatten negative": lambda: C.flatten(x(2, 3, 4), -1),
    "squeeze": lambda: C.squeeze(x(2, 1, 4, 1)),
    "squeeze one": lambda: C.squeeze(x(2, 1, 4, 1), 1),
    "reshape part": lambda: C.reshape(x(2, 3, 4), (6,), 0, 2),
    "reshape inferred": lambda: C.reshape(x(2, 3, 4), (-1, 2), 1),
    "reshape negative": lambda: C.reshape(x(2, 3, 4), (1, -1), -2, -1),
    "transpose": lambda: C.transpose(x(2, 3, 4), (1, 2, 0)),
    "swap": lambda: C.swapaxes(x(2, 3, 4), 0, -1),
    "slices": lambda: C.slice(x(2, 3, 6), [0, 2], [0, 1], [1, 6], [1, 2]),
    "slice backwards": lambda: C.slice(x(2, 5), 1, 1, 4, -1),
    "indexing": lambda: x(3, 4, 5)[1, ..., -3:],
    "index list": lambda: x(3, 4)[[0, 2]],
    "splice": lambda: C.splice(x(2, 3), w(1, 3), axis=0),
    "stack": lambda: C.splice(x(2, 3), x(2, 3), axis=C.Axis.new_leading_axis()),
    "pad": lambda: C.pad(x(2, 3), [(0, 1), (2, 0)], constant_value=0.5),
    "reflect": lambda: C.pad(x(3, 4), [(1, 2), (2, 0)], C.REFLECT_PAD),
    "mirror": lambda: C.pad(x(3, 4), [(1, 2), (2, 0)], C.SYMMETRIC_PAD),
    "one hot": lambda: C.one_hot(index(5, 2, 3), 5, axis=1) * w(1),
    "gather": lambda: C.gather(w(5, 2), index(5, 3)),
    "gather columns": lambda: C.gather(w(2, 5), index(5, 3), axis=1),
    "sum": lambda: C.reduce_sum(x(2, 3, 4)),
    "sum dropping": lambda: C.reduce_sum(x(2, 3, 4), 1, keepdims=False),
    "sum of two": lambda: C.reduce_sum(x(2, 3, 4), [0, 2]),
    "max of two dropping": lambda: C.reduce_max(x(2, 3, 4), [0, 2], keepdims=False),
    "sum of everything": lambda: C.reduce_sum(x(2, 3), EVERY),
    "batch mean": lambda: C.reduce_mean(x(2, 3), BATCH),
    "batch and row mean": lambda: C.reduce_mean(x(2, 3), [BATCH, 1]),
    "product": lambda: C.reduce_prod(x(2, 3), 0),
    "norms": lambda: C.reduce_l1(x(2, 3), 1) + C.reduce_l2(x(2, 3), 1) + C.reduce_sum_square(x(2, 3), 1),
    "argmin": lambda: C.argmin(x(2, 3), 0) * w(1),
    "softmax": lambda: C.softmax(x(2, 3, 4), 1) + C.log_softmax(x(2, 3, 4)),
    "squared error": lambda: C.squared_error(x(2, 3), x(2, 3)),
    "cosine": lambda: C.cosine_distance(x(5), x(5)),
    "cross entropy": lambda: C.cross_entropy_with_softmax(x(5), C.softmax(x(5))),
    "cross entropy of rows": lambda: C.cross_entropy_with_softmax(x(3, 5), x(3, 5), axis=1),
    "weighted logistic": lambda: C.weighted_binary_cross_entropy(C.sigmoid(x(1)), index(2, 1), C.stop_gradient(C.exp(x(1)))),
    "errors": lambda: C.classification_error(x(4), C.hardmax(x(4))) * w(1),
    "activations": lambda: C.elu(x(6), 0.5) + C.selu(x(6)) + C.softplus(x(6)) + C.softsign(x(6)) + C.hard_sigmoid(x(6), 0.3, 0.5),
    "steep softplus": lambda: C.softplus(x(6), steepness=3),
    "parametric relu": lambda: C.param_relu(w(3, 1), x(3, 4)),
    "trigonometry": lambda: C.stop_gradient(C.tan(x(6) * 0.3)) + C.sinh(x(6)) + C.cosh(x(6)),
    "inverse trigonometry": lambda: C.asin(C.tanh(x(6)) * 0.9) + C.acos(C.tanh(x(6)) * 0.9) + C.atan(x(6) * 3),
    "inverse hyperbolics": lambda: C.asinh(x(6)) + C.atanh(C.tanh(x(6)) * 0.9),
    "extremes": lambda: C.element_max(x(4), x(4), x(4)) * C.element_min(x(4), 0.2),
    "many operands": lambda: C.plus(x(3), x(3), x(3)) * C.mean(x(3), x(3)) * C.sum(x(3), x(3)),
    "same operand": lambda: twice(C.element_divide, C.exp(x(3))),
    "cast": lambda: C.cast(C.tanh(C.cast(x(3), np.float64)), np.float32),
    "times of matrices": lambda: C.times(x(2, 3), x(3, 4)),
    "times transposed": lambda: C.times_transpose(x(4), w(5, 4)),
    "times of higher rank": lambda: C.times(x(2, 3), w(2, 3, 4, 2), output_rank=2),
    "dense": lambda: L.Dense((3, 2), activation=C.tanh)(x(2, 3, 4)),
    "dense of rows": lambda: L.Dense(3, map_rank=1)(x(2, 3, 4)),
    "embedding": lambda: L.Embedding(3)(x(5)),
    "convolution": lambda: L.Convolution((3, 2), 4, strides=(2, 1), pad=True)(x(2, 6, 6)),
    "convolution half padded": lambda: L.Convolution((3, 3), 4, pad=(True, False))(x(2, 6, 6)),
    "convolution without channels": lambda: L.Convolution((3, 3), 4, reduction_rank=0)(x(6, 6)),
    "convolution along one axis": lambda: L.Convolution1D(3, 4, strides=2, pad=True)(x(2, 7)),
    "convolution along three axes": lambda: L.Convolution3D((2, 3, 2), 3, strides=(2, 1, 1), pad=True)(x(2, 4, 5, 3)),
    "convolution op": lambda: C.convolution(w(4, 2, 3, 3), x(2, 6, 6), auto_padding=[False, True, True]),
    "convolution in groups": lambda: C.convolution(w(4, 2, 3, 3), x(4, 6, 6), groups=2, auto_padding=[False, True, True]),
    "transposed": lambda: L.ConvolutionTranspose((3, 2), 4, strides=2)(x(2, 4, 3)),
    "transposed volume": lambda: L.ConvolutionTranspose3D((3, 2, 2), 2, strides=(2, 1, 2))(x(2, 2, 3, 2)),
    "transposed padded volume": lambda: L.ConvolutionTranspose3D(3, 2, strides=2, pad=True, output_shape=(4, 5, 4))(x(3, 2, 3, 2)),
    "transposed to a size": lambda: L.ConvolutionTranspose2D(3, 3, strides=2, pad=True, output_shape=(8, 6))(x(2, 4, 3)),
    "pooling": lambda: L.MaxPooling((3, 2), strides=2, pad=True)(x(2, 6, 5)),
    "pooling along one axis": lambda: L.AveragePooling((3,), strides=2, pad=True)(x(2, 7)),
    "pooling along three axes": lambda: L.MaxPooling((2, 2, 2), strides=2)(x(2, 4, 4, 6)),
    "pooling up": lambda: C.pooling(x(2, 6, 6), C.AVG_POOLING, (3, 3), (2, 2), ceil_out_dim=True),
    "global pooling": lambda: L.GlobalAveragePooling()(x(2, 4, 5)) + L.GlobalMaxPooling()(x(2, 3, 3)),
    "unpooling": lambda: C.stop_gradient(unpooled(x(2, 4, 4))) * w(1),
    "regions": lambda: C.roipooling(x(2, 6, 6), C.reconcile_dynamic_axes(C.constant(np.float32([[0, 0, 5, 5], [1, 2, 4, 3]])), x(1)), C.MAX_POOLING, (2, 3), 1.0),
    "batch norm": lambda: L.BatchNormalization(map_rank=1)(x(2, 3, 3)) + L.BatchNormalization()(x(2, 3, 3)),
    "layer norm": lambda: L.LayerNormalization()(x(2, 4)),
    "response norm": lambda: C.local_response_normalization(x(5, 3, 3), 1, 1.0, 0.1, 0.75),
    "block": lambda: in_block(x(4), x(4)),
    "residual block": lambda: L.ResNetBlock(L.Dense(4, activation=C.relu))(x(4)),
    "loop of layers": lambda: L.For(range(2), lambda n: [L.Dense(3 + n), L.Activation(C.tanh)])(x(4)),
    "clique": lambda: L.SequentialClique([L.Dense(4), L.Dense(4), L.Dense(4)])(x(4)),
    "depth and space": lambda: C.space_to_depth(C.depth_to_space(x(8, 3, 3), 2) * w(2, 6, 6), 3),
    "crop": lambda: C.crop_manual(x(2, 6, 7), C.constant(0, (2, 3, 4)), 2, 1),
    "image scaler": lambda: C.image_scaler(x(3, 2, 2), 2.0, [1, 2, 3]),
    "standardized": lambda: C.mean_variance_normalization(x(2, 3, 3)) + C.mean_variance_normalization(x(2, 3, 3), 0.1, True),
    "given statistics": lambda: C.per_dim_mean_variance_normalize(x(3), C.constant(normal(1, 3)), C.constant(normal(2, 3))),
    "f-measure": lambda: C.fmeasure(C.sigmoid(x(2, 3, 3)), C.sigmoid(x(2, 3, 3)), 2),
    "filled": lambda: C.ones_like(x(3)) * w(3) + C.zeros_like(x(3)),
    "last step": lambda: C.sequence.last(L.Dense(2)(steps(3))),
    "sum of steps": lambda: C.sequence.reduce_sum(C.tanh(steps(2, 3))),
    "steps less the first": lambda: centred(steps(3)),
    "top two": lambda: C.splice(*C.top_k(x(3, 5), 2).outputs),
    "top rows": lambda: C.splice(*C.top_k(x(4, 3), 2, axis=0).outputs),
    "eye": lambda: twice(lambda a, b: C.eye_like(a, False) * b, x(5)),
    "straight through": lambda: C.straight_through_impl(x(6)),
    "negative samples": lambda: C.cosine_distance_with_negative_samples(x(4), x(4), 2, 3),
    "expected counts": lambda: C.random_sample_inclusion_frequency(np.float32([1, 2, 5]), 4, True) * x(3),
    "certain noise": lambda: nce(x(4)),
    "certain draws": lambda: twice(lambda a, b: C.random.bernoulli_like(a, 1) * b + C.random.normal(3, mean=2, scale=0), x(3)),
    "not": lambda: twice(lambda a, b: C.element_not(a) * b, x(6)),
    "sum and mean": lambda: C.sum([x(3), w(3)]) * C.mean([x(3), w(3), x(3)]),
    "rows standardized": lambda: C.mean_variance_normalization(x(2, 5)),
    "crop to ancestor": lambda: cropped_back(x(1, 7, 9)),
    "crop to stand-in": lambda: cropped_alike(x(2, 8, 7), C.constant(0, (2, 8, 7))),
    "filter without maps": lambda: C.convolution(w(2, 2), x(3, 4), reduction_rank=0),
    "product over steps": lambda: C.times(steps(1), steps(4), infer_input_rank_to_map=-2),
}


def build(name):
    graph = C.combine([GRAPHS[name]()])
    for number, parameter in enumerate(graph.parameters):
        parameter.value = normal(number, *parameter.shape)
    return graph


def evaluate(graph):
    """The value in training, and the gradients of a weighted sum of it."""
    feed = {}
    for number, v in enumerate(graph.arguments):
        parts = [normal(50 + 5 * number + n, n, *v.shape) for n in (2, 4, 3)]
        feed[v] = parts if len(v.dynamic_axes) > 1 else parts[2]
    state, values = graph.forward(feed, [graph.output], {graph.output})
    value = values[graph.output]
    seed = [normal(9, *y.shape) for y in value] if isinstance(value, list) else normal(9, *value.shape)
    wanted = list(graph.arguments) + list(graph.parameters)
    grads = graph.backward(state, {graph.output: seed}, set(wanted))
    return [np.concatenate(y) if isinstance(y, list) else np.asarray(y) for y in [value] + [grads[v] for v in wanted]]


def check(name, graph):
    recorded, results = np.load(str(RECORD)), evaluate(graph)
    assert len(results) == sum(key.startswith(name + "/") for key in recorded)
    for number, result in enumerate(results):
        expected = recorded[f"{name}/{number}"]
        assert result.shape == expected.shape, (number, result.shape, expected.shape)
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)


def main(action, folder=None):
    if action == "record":
        np.savez_compressed(str(RECORD), **{f"{name}/{n}": y for name in GRAPHS for n, y in enumerate(evaluate(build(name)))})
        return
    for name in GRAPHS:
        path = str(Path(folder, name + ".model"))
        if action == "save":
            build(name).save(path)
        else:
            check(name, C.load_model(path))
    print(f"{action}: {len(GRAPHS)} models")


if __name__ == "__main__":
    main(*sys.argv[1:])
