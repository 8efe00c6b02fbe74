"""Seeded convolutions and matrix products, with ops before and after them and all gradients.

They are larger than those in `random_graphs`, so that blocks, chunks and several tasks occur.
"""

import math
import random

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType, build_region
from gradloom.compiler.ir.dims import hint, is_symbolic
from support.compare import trace
from support.random_ops import same_padding


def with_gradients(function, *shapes, dtype=DType.F32):
    """A graph of a function's result and its gradients, with a seed as the last operand."""
    types = [TensorType(dtype, shape) for shape in shapes]
    result = trace(function, *types).results[0].type

    def both(*values):
        region = build_region("forward", values[:-1], lambda params: [function(*params)])
        return ops.Grad(tuple(range(len(shapes)))).emit(*values, regions=[region])

    return trace(both, *types, result)


def convolution(image, filter, dtype=DType.F32, **geometry):
    """With a prologue, a bias and, through the bias's and scale's gradients, reductions."""

    def layer(x, scale, weights, bias):
        scaled = x * ops.along(scale, 1, 4)
        y = ops.Conv(**geometry)(scaled, weights * math.prod(filter[1:]) ** -0.5)
        return y + ops.along(bias, 1, 4)

    return with_gradients(layer, image, image[1:2], filter, filter[:1], dtype=dtype)


def random_convolution(seed, varied=int):
    """`varied` may put a symbol in the place of an extent."""
    rng = random.Random(seed)
    counts = [1, 2, 3, 5, 8, 16, 17, 24, 32, 40, 64, 100]
    groups, channels, columns = 1, rng.choice(counts), rng.choice(counts)
    if (kind := rng.random()) < 0.25:
        groups, channels, columns = rng.choice(counts), 1, rng.choice([1, 1, 1, 2, 3])
    elif kind < 0.4:
        groups, channels, columns = (
            rng.randint(2, 4),
            rng.choice(counts[:8]),
            rng.choice(counts[:8]),
        )
    kernel = rng.choice([(1, 1), (1, 1), (3, 3), (3, 3), (5, 5), (1, 7), (2, 3), (4, 1)])
    stride = rng.choice([(1, 1), (1, 1), (2, 2), (1, 2), (3, 2)])
    dilation = rng.choice([(1, 1), (1, 1), (1, 1), (2, 2), (3, 1)])
    padding = tuple((rng.randint(0, 3), rng.randint(0, 3)) for _ in kernel)
    if rng.random() < 0.6:
        padding = tuple((size // 2, size // 2) for size in kernel)
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]
    size = [max(rng.randint(1, 20), span - sum(p)) for span, p in zip(spans, padding, strict=True)]
    size = list(map(varied, size))
    if any(map(is_symbolic, size)) and rng.random() < 0.3:
        padding = tuple(map(same_padding, size, spans, stride))
    return convolution(
        (varied(rng.choice([1, 2, 3, 5])), groups * channels, *size),
        (groups * columns, channels, *kernel),
        DType.F64 if rng.random() < 0.1 else DType.F32,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
    )


def random_matmul(seed, varied=int):
    rng = random.Random(seed)
    rows, depth, columns = (varied(rng.choice([1, 2, 7, 16, 33, 64, 130, 600])) for _ in range(3))
    batch = tuple(map(varied, rng.choice([(), (), (), (3,), (2, 2)])))
    op = ops.Matmul(rng.random() < 0.5, rng.random() < 0.5)
    a = (depth, rows) if op.transpose_a else (rows, depth)
    b = (columns, depth) if op.transpose_b else (depth, columns)
    return with_gradients(
        lambda x, scale, y, bias: op(x * scale, y * hint(depth) ** -0.5) + bias,
        *((*batch, *a), a[-1:], (*batch, *b), (columns,)),
        dtype=DType.F64 if rng.random() < 0.1 else DType.F32,
    )


def random_integer_layer(seed):
    """A graph and its arguments, with the extremes that would saturate a 16-bit sum."""
    rng = random.Random(seed)
    if rng.random() < 0.7:
        (conv,) = [n for n in random_convolution(seed).walk() if isinstance(n.op, ops.Conv)]
        op, shapes = ops.ConvInteger(**vars(conv.op)), [*(x.shape for x in conv.inputs), ()]
    else:
        (product,) = [n for n in random_matmul(seed).walk() if isinstance(n.op, ops.Matmul)]
        op, shapes = ops.MatmulInteger(**vars(product.op)), [x.shape for x in product.inputs]
    draw = np.random.default_rng(rng.getrandbits(32))
    arguments = [
        np.asarray(draw.integers(low - 200, low + 456, shape).clip(low, low + 255), dtype)
        for shape, low, dtype in zip(shapes, (0, -128, 0), ["u1", "i1", "u1"], strict=False)
    ]
    return trace(op, *arguments), arguments
