"""The ops' NumPy meanings, which are the oracle for all else, against plain loops and examples."""

import math
import random

import numpy as np
import pytest
from support.compare import evaluate

from gradloom.compiler import ops
from gradloom.compiler.errors import CheckError
from gradloom.compiler.ir import DType


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)


def window_reads(size, kernel, stride, padding, dilation=(1, 1)):
    """For each output position, the (tap, input position) pairs that lie inside the image."""

    def along(axis):
        reads, start = [], -padding[axis][0]
        while start + (kernel[axis] - 1) * dilation[axis] < size[axis] + padding[axis][1]:
            taps = [(k, start + k * dilation[axis]) for k in range(kernel[axis])]
            reads.append([(k, at) for k, at in taps if 0 <= at < size[axis]])
            start += stride[axis]
        return reads

    return {
        (i, j): [((ky, kx), (y, x)) for ky, y in rows for kx, x in columns]
        for i, rows in enumerate(along(0))
        for j, columns in enumerate(along(1))
    }


def output_size(reads):
    return tuple(n + 1 for n in max(reads))


def pair(rng, low, high):
    return rng.randint(low, high), rng.randint(low, high)


@pytest.mark.parametrize("seed", range(12))
def test_convolution_and_its_adjoints(seed):
    rng = random.Random(seed)
    size, kernel, stride, dilation = (pair(rng, *r) for r in [(5, 6), (1, 3), (1, 3), (1, 2)])
    padding = pair(rng, 0, 3), pair(rng, 0, 3)
    groups, inputs, outputs = rng.randint(1, 3), *pair(rng, 1, 2)
    reads = window_reads(size, kernel, stride, padding, dilation)
    image, filter = (
        normal(0, 2, groups * inputs, *size),
        normal(1, groups * outputs, inputs, *kernel),
    )
    grad = normal(2, 2, groups * outputs, *output_size(reads))

    result, by_image, by_filter = map(np.zeros_like, (grad, image, filter))
    for n, o, i, j in np.ndindex(grad.shape):
        for c in range(inputs):
            for tap, at in reads[i, j]:
                pixel, weight = (n, o // outputs * inputs + c, *at), (o, c, *tap)
                result[n, o, i, j] += image[pixel] * filter[weight]
                by_image[pixel] += grad[n, o, i, j] * filter[weight]
                by_filter[weight] += grad[n, o, i, j] * image[pixel]

    op = ops.Conv(stride, padding, dilation, groups)

    def all_three(x, w, g):
        return op(x, w), op.to_image(g, w, x), op.to_filter(x, g, w)

    found = evaluate(all_three, image, filter, grad)
    for got, expected in zip(found, (result, by_image, by_filter), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-12, strict=True)


@pytest.mark.parametrize("seed", range(12))
def test_pools(seed):
    rng = random.Random(seed)
    size, kernel, stride = pair(rng, 3, 6), pair(rng, 1, 3), pair(rng, 1, 3)
    padding = tuple(pair(rng, 0, k - 1) for k in kernel)
    reads = window_reads(size, kernel, stride, padding)
    # All negative and with ties, to show that padding is never chosen and the first tap wins.
    image = -np.ceil(np.abs(normal(seed, 2, 2, *size)) * 2)
    grad = normal(1, 2, 2, *output_size(reads))

    largest, total, mean, chosen = np.zeros((4, *grad.shape))
    to_largest, to_all = np.zeros((2, *image.shape))
    for here in np.ndindex(grad.shape):
        window = [(tap, (*here[:2], *at)) for tap, at in reads[here[2:]]]
        tap, best = max(window, key=lambda read: image[read[1]])
        largest[here], chosen[here] = image[best], tap[0] * kernel[1] + tap[1]
        to_largest[best] += grad[here]
        for _, at in window:
            total[here] += image[at]
            mean[here] += image[at] / len(window)
            to_all[at] += grad[here]

    def pools(x, g):
        geometry = kernel, stride, padding
        top, taps = ops.MaxPool(*geometry).emit(x)
        forward = ops.PickPool(*geometry)(x, taps), ops.SumPool(*geometry)(x)
        backward = ops.MaxUnpool(*geometry, size)(g, taps), ops.SumUnpool(*geometry, size)(g)
        return top, taps, *forward, ops.average_pool(x, *geometry), *backward

    expected = largest, chosen, largest, total, mean, to_largest, to_all
    for got, wanted in zip(evaluate(pools, image, grad), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-12)


@pytest.mark.parametrize(("shape", "axis"), [((3, 2, 2, 2), 1), ((4, 3), 0), ((1, 1, 2), 2)])
def test_batch_norm(shape, axis):
    x, (gamma, beta) = normal(0, *shape) + 5, normal(1, 2, shape[axis])
    y, (mean, variance) = np.zeros(shape), np.zeros((2, shape[axis]))
    for c in range(shape[axis]):
        places = [at for at in np.ndindex(shape) if at[axis] == c]
        mean[c] = sum(x[at] for at in places) / len(places)
        variance[c] = sum((x[at] - mean[c]) ** 2 for at in places) / len(places)
        for at in places:
            y[at] = (x[at] - mean[c]) / math.sqrt(variance[c] + 0.1) * gamma[c] + beta[c]

    found = evaluate(ops.BatchNorm(axis, 0.1).emit, x, gamma, beta)
    found += evaluate(ops.BatchNormInference(axis, 0.1), x, gamma, beta, mean, variance)
    for got, expected in zip(found, (y, mean, variance, y), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-12)


def test_decomposed_batch_norm_survives_a_large_mean():
    x, ones = (normal(0, 500, 2) + 3000).astype(np.float32), np.ones(2, np.float32)
    variance = evaluate(ops.BatchNorm().decompose, x, ones, ones)[2]
    np.testing.assert_allclose(variance, x.astype(float).var(axis=0), rtol=1e-5)


@pytest.mark.parametrize(("size", "expected"), [(5, (1, 1)), (6, (0, 1)), (1, (1, 1))])
def test_same_padding_puts_the_odd_element_after(size, expected):
    assert ops.same_padding((size, size), (3, 3), (2, 2)) == (expected, expected)


f32, i32 = np.float32, np.int32
EXAMPLES = {
    "cast saturates": (ops.Cast(DType.I8), [f32([-1e9, -1.9, np.nan, 200])], [-128, -1, 0, 127]),
    "cast to i64": (ops.Cast(DType.I64), [f32([np.inf, -np.inf])], [2**63 - 1, -(2**63)]),
    "integers wrap": (ops.Cast(DType.U8), [i32([-1, 257])], [255, 1]),
    "floor_div": (ops.FloorDiv(), [i32([-7, 7, 7]), i32([2, -2, 0])], [-4, -4, 0]),
    "shift_right": (ops.ShiftRight(), [i32([-8, 8]), i32([1, 33])], [-4, 4]),
    "round to even": (ops.Round(), [f32([0.5, 1.5, -2.5])], [0, 2, -2]),
    "sigmoid of extremes": (ops.Sigmoid(), [f32([-1e4, 0, 1e4])], [0, 0.5, 1]),
    "log_softmax of extremes": (ops.LogSoftmax(0), [f32([1e4, 0])], [0, -1e4]),
    "gather outside": (ops.Gather(), [f32([5, 6]), i32([1, -1, 2])], [6, 0, 0]),
    "scatter_reduce": (ops.ScatterReduce(2, 0, "prod"), [f32([3, 2, 4]), i32([1, 1, 2])], [1, 6]),
    "scatter_add": (ops.ScatterAdd(2), [f32([1, 2, 4, 8]), i32([1, 1, -1, 2])], [0, 3]),
    "slice backwards": (ops.Slice((4,), (-2,), (3,)), [i32([0, 1, 2, 3, 4])], [4, 2, 0]),
    "one_hot": (lambda x: ops.one_hot(x, 2, 1), [i32([1, 2])], [[False, True], [False, False]]),
    "first maximum": (lambda x: ops.position_of(x, ops.ReduceMax((0,))), [f32([1, 3, 3])], 1),
    "nan is extreme": (lambda x: ops.position_of(x, ops.ReduceMin((0,))), [f32([1, np.nan])], 1),
    "maximum of nothing": (ops.ReduceMax((0,)), [f32([])], -np.inf),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name):
    function, operands, expected = EXAMPLES[name]
    assert evaluate(function, *operands)[0].tolist() == expected


def test_random_uniform_is_uniform_and_depends_on_its_whole_key():
    keys = [(1, 0), (1, 1), (2, 0), (0, 1)]
    draws = [evaluate(ops.RandomUniform((20000,)), *np.uint32(key))[0] for key in keys]
    for values in draws:
        assert values.min() >= 0 and values.max() < 1
        assert np.abs(np.histogram(values, 10, (0, 1))[0] - 2000).max() < 200
    neighbours = [np.roll(draws[0], 1), np.roll(draws[1], 1)]
    assert np.abs(np.corrcoef(draws + neighbours) - np.eye(6)).max() < 0.03


def test_a_failed_check_stops_the_run():
    assert evaluate(ops.Check("bad label").emit, np.array(True)) == []
    with pytest.raises(CheckError, match="bad label"):
        evaluate(ops.Check("bad label").emit, np.array(False))
